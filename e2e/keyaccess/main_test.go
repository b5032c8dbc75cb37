// Package keyaccess tests when the controller uses a workload's private key, and for which operation.
//
// cert-manager's controllers are stopped, since they would mend what these tests break. The tests
// stage each Certificate, Secret and request themselves, and watch what the controller reads.
package keyaccess

import (
	"context"
	"net/http"
	"sync"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
)

var (
	cluster harness.Cluster
	proxy   *sandbox.Proxy
	// paths holds each API path that the controller has asked for.
	paths sync.Map
)

func TestMain(m *testing.M) { harness.Main(m, &cluster, sandbox.Options{}) }

var takeOverOnce = sync.OnceValue(func() error { return takeOver(context.Background()) })

func takeOver(ctx context.Context) (err error) {
	cluster.CertManager.StopControllers()
	proxy, err = cluster.NewProxy(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			paths.Store(r.URL.Path, true)
			next.ServeHTTP(w, r)
		})
	})
	if err != nil {
		return err
	}
	return restartController(ctx)
}

func restartController(ctx context.Context) error {
	return cluster.Controller.Restart(ctx, sandbox.Through(proxy))
}

func wasRead(namespace, secret string) bool {
	_, read := paths.Load("/api/v1/namespaces/" + namespace + "/secrets/" + secret)
	return read
}
