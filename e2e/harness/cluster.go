// Package harness gives end-to-end tests their fixtures. Each fails the test when a step fails, so
// call it from the test's own goroutine. A failed test prints its namespace's conditions and
// Events, the CA's ledger and the controller's log lines.
//
//	ns := cluster.Namespace(t)
//	ca := ns.CA()
//	certificate := ns.Issuer(ca, harness.IR).Certificate("web")
//	first := certificate.WaitRevision(1)
//	certificate.Renew()
//	second := certificate.WaitRevision(2)
package harness

import (
	"context"
	"flag"
	"fmt"
	"os"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/inprocess"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
)

// parallelTests is more than go test's one per core, since these tests mostly wait.
const parallelTests = "8"

// Cluster is a sandbox with an administrator's client, which has no cache.
type Cluster struct {
	*sandbox.Sandbox
	Client client.WithWatch
	// Memory takes the place of the Sandbox in a test that runs [InProcess].
	Memory *inprocess.Cluster
}

// Start starts a sandbox. The caller stops it.
func Start(ctx context.Context, options sandbox.Options) (*Cluster, error) {
	silenceLog()
	box, err := sandbox.Start(ctx, options)
	if err != nil {
		return nil, err
	}
	admin, err := NewClient(box.Config)
	if err != nil {
		box.Stop()
		return nil, err
	}
	return &Cluster{Sandbox: box, Client: admin}, nil
}

// Main is a TestMain that runs a package's tests against one sandbox, which it stores in cluster.
// It also fails if the controller or the webhook, built with -race, reported a data race.
func Main(m *testing.M, cluster *Cluster, options sandbox.Options) {
	_ = flag.Set("test.parallel", parallelTests) // The command line is parsed later, and wins.
	flag.Parse()
	started, err := Start(context.Background(), options)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	*cluster = *started
	code := m.Run()
	if err := started.DataRaces(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	started.Stop()
	os.Exit(code)
}

// scheme has the kinds of Kubernetes, cert-manager and cmp-issuer.
var scheme = func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, cmapi.AddToScheme, v1alpha1.AddToScheme)
	utilruntime.Must(builder.AddToScheme(scheme))
	return scheme
}()

// NewClient knows those kinds.
func NewClient(config *rest.Config) (client.WithWatch, error) {
	return client.NewWithWatch(config, client.Options{Scheme: scheme})
}
