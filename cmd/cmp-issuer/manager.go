package main

import (
	"errors"
	"fmt"
	"net/http"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

// commonOptions are the flags that both processes take.
type commonOptions struct {
	Namespace, HealthAddress, MetricsAddress string
	LeaderElect                              bool
	LeaderElectionID                         string
}

func (o *commonOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.Namespace, "namespace", "cmp-issuer-system", "the namespace where cmp-issuer is installed")
	flags.StringVar(&o.HealthAddress, "health-address", ":8081", "host:port for /healthz and /readyz")
	flags.StringVar(&o.MetricsAddress, "metrics-address", ":8443", "host:port for /metrics, over HTTPS with authentication; 0 turns it off")
	flags.BoolVar(&o.LeaderElect, "leader-elect", false, "reconcile only while holding a Lease, as more than one replica requires")
	flags.StringVar(&o.LeaderElectionID, "leader-election-id", "", "the name of that Lease, in --namespace")
}

// newManager completes the options with what both processes share, and connects to the cluster of
// KUBECONFIG, or else the one it runs in. There is no client-side rate limit.
func (o *commonOptions) newManager(options ctrl.Options) (ctrl.Manager, error) {
	config, err := ctrl.GetConfig()
	if err != nil {
		return nil, fmt.Errorf("finding the cluster: %w", err)
	}
	config.UserAgent = "cmp-issuer/" + version

	options.Scheme = runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, cmapi.AddToScheme, v1alpha1.AddToScheme)
	if err := kinds.AddToScheme(options.Scheme); err != nil {
		return nil, err
	}
	options.HealthProbeBindAddress = o.HealthAddress
	options.Metrics = metricsserver.Options{
		BindAddress:    o.MetricsAddress,
		SecureServing:  true,
		FilterProvider: filters.WithAuthenticationAndAuthorization,
	}
	options.LeaderElection = o.LeaderElect
	options.LeaderElectionID = o.LeaderElectionID
	options.LeaderElectionNamespace = o.Namespace
	options.LeaderElectionReleaseOnCancel = true

	manager, err := ctrl.NewManager(config, options)
	if err != nil {
		return nil, err
	}
	ctrl.Log.Info("Starting", "version", version)
	return manager, errors.Join(
		manager.AddHealthzCheck("ping", healthz.Ping),
		manager.AddReadyzCheck("caches", func(probe *http.Request) error {
			if !manager.GetCache().WaitForCacheSync(probe.Context()) {
				return errors.New("still listing objects")
			}
			return nil
		}))
}
