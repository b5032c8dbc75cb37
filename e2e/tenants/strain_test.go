package tenants

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/tenants/strain"
)

// newScene has a twentieth of the benchmark's objects, to keep the suite short.
func newScene(t *testing.T) *strain.Scene {
	scene, err := strain.NewScene(t.Context(), &cluster)
	must(t, err)
	scene.Divisor = 20
	t.Cleanup(func() {
		defer scene.Close()
		must(t, scene.Clear(context.WithoutCancel(t.Context())))
	})
	return scene
}

func wantBystandersServed(t *testing.T, scene *strain.Scene) {
	t.Helper()
	for _, bystander := range []*strain.Party{scene.Neighbor, scene.Sharer} {
		took, err := bystander.TimeRequest(t.Context())
		must(t, err)
		t.Logf("%s waited %s", bystander.Namespace, took.Issued)
	}
	memory, err := strain.PeakMemory(t.Context(), &cluster)
	must(t, err)
	for _, process := range memory {
		if t.Logf("the %s peaked at %d MiB", process.Component, process.Peak>>20); process.Peak > process.Limit/2 {
			t.Errorf("the %s took over half of its limit of %d MiB", process.Component, process.Limit>>20)
		}
	}
}

func TestEachStrainLeavesBystandersServed(t *testing.T) {
	withoutCertManager(t)
	scene := newScene(t)
	for _, act := range strain.Acts {
		t.Run(act.Name, func(t *testing.T) {
			must(t, act.Do(t.Context(), scene.Tenant))
			wantBystandersServed(t, scene)
			must(t, scene.Clear(t.Context()))
		})
	}
}

func TestAllStrainsAtOnceLeaveBystandersServed(t *testing.T) {
	withoutCertManager(t)
	restartController(t)
	scene := newScene(t)
	must(t, scene.DoAll(t.Context()))
	wantBystandersServed(t, scene)

	// Both must also start amid it all, where the API server cannot stream its lists.
	withoutStreaming := sandbox.WithEnv("KUBE_FEATURE_WatchListClient=false")
	restartController(t, withoutStreaming)
	must(t, cluster.Webhook.Restart(t.Context(), withoutStreaming))
	wantBystandersServed(t, scene)
}

// With writes this slow, a request is due to poll again as soon as its state is saved.
func TestSlowWritesOfPollingRequestsHoldNoBystander(t *testing.T) {
	withoutCertManager(t)
	scene := newScene(t)
	proxy, err := cluster.NewProxy(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if request.Method != http.MethodGet && strings.Contains(request.URL.Path, scene.Tenant.Namespace+"/cmptransactions") {
				time.Sleep(1100 * time.Millisecond)
			}
			next.ServeHTTP(w, request)
		})
	})
	must(t, err)
	restartController(t, sandbox.Through(proxy), sandbox.WithArgs("--workers=16"))
	must(t, strain.PollByDefault(t.Context(), scene.Tenant, 32))
	wantBystandersServed(t, scene)
}
