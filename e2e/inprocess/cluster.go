// Package inprocess runs the real controllers on an API server and a network in memory, inside a
// testing/synctest bubble, so that a test of a day takes milliseconds. cert-manager is only imitated,
// and there is no admission and no RBAC: tests of those need the sandbox.
package inprocess

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/controllers"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// Cluster is an API server, a network, cert-manager's stand-in and the controller.
type Cluster struct {
	API         *API
	Network     *testca.Network
	CertManager *CertManager
	// Options are those of the controller's next start.
	Options controllers.Options
	// Verbosity is 1 for debug level, from the controller's next start.
	Verbosity int
	// Metrics are those of its current run.
	Metrics *prometheus.Registry

	t         *testing.T
	processes []*process
	stale     atomic.Pointer[func(client.Object) client.Object]

	mu        sync.Mutex
	log       []string
	calls     map[string]int
	intercept Interceptor
}

// Call is one of the controller's calls to the API server. Reads from its cache are none.
type Call struct {
	// Verb is get, create, update or delete.
	Verb, Kind string
	Object     client.Object
}

// Interceptor stands between the controller and the API server. do carries the call out.
type Interceptor func(call Call, do func() error) error

// Start starts a cluster in the caller's bubble, until the test ends.
func Start(t *testing.T, scheme *runtime.Scheme, namespace string) *Cluster {
	c := &Cluster{API: newAPI(scheme), Network: &testca.Network{}, t: t, calls: map[string]int{}}
	c.Options = controllers.Options{Namespace: namespace, CertManagerNamespace: "cert-manager", CertManagerServiceAccount: "cert-manager", Workers: 128}
	c.Options.MaxRecords = controllers.DefaultMaxRecords
	t.Cleanup(func() {
		for _, p := range c.processes {
			p.stop()
			p.running.Wait()
		}
		time.Sleep(time.Minute) // For the last probe.
	})
	for _, object := range []client.Object{
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem}}, CertificateCRD(),
	} {
		if err := c.API.Create(t.Context(), object); err != nil {
			t.Fatal(err)
		}
	}
	c.CertManager = startCertManager(t.Context(), c.API)
	c.StartController()
	return c
}

// CertificateCRD stands for cert-manager's CustomResourceDefinition of Certificates. Deleting it deletes none of them.
func CertificateCRD() client.Object {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{Kind: "CustomResourceDefinition"}, ObjectMeta: metav1.ObjectMeta{Name: controllers.CertificateCRD}}
}

// StartController starts a controller, beside any that runs.
func (c *Cluster) StartController() {
	p := &process{cluster: c, trim: c.Options.Cache().DefaultTransform, indexes: map[string]client.IndexerFunc{}}
	p.logger = funcr.NewJSON(func(line string) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.log = append(c.log, line)
	}, funcr.Options{Verbosity: c.Verbosity})
	p.ctx, p.stop = context.WithCancel(c.t.Context())
	c.processes, c.Metrics = append(c.processes, p), prometheus.NewRegistry()
	options := c.Options
	options.Records = liveClient{c.API, p}
	options.Metrics, options.Transport = c.Metrics, roundTripFunc(func(request *http.Request) (*http.Response, error) {
		if p.killed.Load() {
			return nil, errKilled
		}
		response, err := c.Network.RoundTrip(request)
		if p.killed.Load() {
			return nil, errKilled
		}
		return response, err
	})
	if err := controllers.Setup(p.ctx, p, options); err != nil {
		c.t.Fatal(err)
	}
	for _, runnable := range p.runnables {
		p.running.Go(func() {
			if err := runnable.Start(p.ctx); err != nil {
				c.t.Error(err)
			}
		})
	}
	synctest.Wait()
}

// KillController cuts every controller off from the API server and the network.
func (c *Cluster) KillController() {
	for _, p := range c.processes {
		p.killed.Store(true)
		p.stop()
	}
}

// RestartController kills the controller, and starts one that remembers nothing.
func (c *Cluster) RestartController() {
	c.KillController()
	c.StartController()
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// Intercept sets the Interceptor, or removes it.
func (c *Cluster) Intercept(intercept Interceptor) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.intercept = intercept
}

// SpoilCache has the controller's cache return what stale makes of each object that is got from it. nil is none.
func (c *Cluster) SpoilCache(stale func(client.Object) client.Object) { c.stale.Store(&stale) }

func (c *Cluster) observe(call Call, do func() error) error {
	c.mu.Lock()
	c.calls[call.Verb+" "+call.Kind]++
	intercept := c.intercept
	c.mu.Unlock()
	if intercept == nil {
		return do()
	}
	return intercept(call, do)
}

// TakeCalls returns the controller's API calls since it was last called, counted as "VERB KIND".
func (c *Cluster) TakeCalls() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer clear(c.calls)
	return maps.Clone(c.calls)
}

// Log returns the controller's log lines, in JSON.
func (c *Cluster) Log() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.log)
}

// Metric returns the sum of the counters or gauges of this name that have each of the label values.
func (c *Cluster) Metric(name string, values ...string) (sum float64) {
	families, err := c.Metrics.Gather()
	if err != nil {
		c.t.Fatal(err)
	}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			missing := slices.Clone(values)
			for _, label := range metric.GetLabel() {
				missing = slices.DeleteFunc(missing, func(value string) bool { return value == label.GetValue() })
			}
			if family.GetName() == name && len(missing) == 0 {
				sum += metric.GetCounter().GetValue() + metric.GetGauge().GetValue()
			}
		}
	}
	return sum
}
