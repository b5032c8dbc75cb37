package main

import (
	"crypto/fips140"
	"errors"
	"fmt"
	"net/http"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/internal/lease"
)

// commonOptions are the flags that both processes take.
type commonOptions struct {
	Namespace, HealthAddress string
	LeaderElect              bool
	LeaderElectionID         string
	metrics                  metricsOptions

	// lock is set by newManager, if there is an election.
	lock *lease.Lock
}

func (o *commonOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.Namespace, "namespace", "cmp-issuer-system", "the namespace where cmp-issuer is installed")
	flags.StringVar(&o.HealthAddress, "health-address", ":8081", "host:port for /healthz and /readyz")
	o.metrics.addFlags(flags)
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
	metrics, runnables := o.metrics.server(config, o.Namespace)
	options.Metrics = metrics
	if o.LeaderElect {
		if err := o.elect(config, &options); err != nil {
			return nil, err
		}
		runnables = append(runnables, o.lock)
	}

	manager, err := ctrl.NewManager(config, options)
	if err != nil {
		return nil, err
	}
	for _, runnable := range runnables {
		if err := manager.Add(runnable); err != nil {
			return nil, err
		}
	}
	ctrl.Log.Info("Starting", "version", version, "fips140", fips140.Enabled(), "fips140Only", fips140.Enforced(), "fips140Module", fips140.Version())
	return manager, errors.Join(
		manager.AddHealthzCheck("ping", healthz.Ping),
		manager.AddReadyzCheck("caches", func(probe *http.Request) error {
			if !manager.GetCache().WaitForCacheSync(probe.Context()) {
				return errors.New("still listing objects")
			}
			return nil
		}))
}
