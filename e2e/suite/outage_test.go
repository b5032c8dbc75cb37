package suite

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// This test cuts off the controller, so it has a sandbox of its own. It waits for most of its time.
func TestTheLeaderRidesOutAMinuteWithoutTheAPIServer(t *testing.T) {
	t.Parallel()
	const burst, beforeTheOutage = 60, 20
	own, err := harness.Start(t.Context(), sandbox.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(own.Stop)
	ns := own.Namespace(t)

	var down atomic.Bool
	proxy, err := own.NewProxy(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if down.Load() {
				panic(http.ErrAbortHandler)
			}
			next.ServeHTTP(w, r)
		})
	})
	ns.Must(err)
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: "cmp-issuer-controller"}}
	holds := func(name string) func() bool {
		return func() bool { return ns.TryGet(lease) == nil && *lease.Spec.HolderIdentity == name }
	}
	leader, standby := own.Controller, own.Controller.NewReplica()
	ns.Must(leader.Restart(t.Context(), sandbox.Through(proxy)))
	ns.Await("the Lease", holds("controller"))
	ns.Must(standby.Start(t.Context())) // It is not cut off, and so sees the Lease grow old.

	// The outage begins while the CA holds a certificate that it counts as confirmed.
	var served atomic.Int64
	outage := make(chan struct{})
	ca := ns.CA(func(b *testca.Behavior) { b.Latency = 200 * time.Millisecond }, harness.After(func(*testca.Exchange) {
		if served.Add(1) == beforeTheOutage {
			down.Store(true)
			proxy.BreakConnections()
			time.AfterFunc(time.Minute, func() { down.Store(false); close(outage) })
		}
	}))
	issuer := ns.Issuer(ca, harness.Implicit)
	var requests []*harness.Request
	for i := range burst {
		requests = append(requests, issuer.Request(fmt.Sprint("request-", i)))
	}
	ns.Await("the outage to begin", func() bool { return served.Load() >= beforeTheOutage })
	<-outage
	for _, request := range requests {
		request.WaitIssued()
	}
	if issued := len(ca.Ledger.Certificates()); issued != burst {
		t.Errorf("the CA issued %d certificates for %d requests", issued, burst)
	}
	if !leader.Running() || !holds("controller")() {
		t.Fatalf("the leader did not keep its Lease: %+v", lease.Spec)
	}

	t.Log("a leader that finds its Lease taken exits")
	ns.Update(lease, func() { lease.Spec.HolderIdentity = new("another") })
	ns.Await("the deposed leader to exit", func() bool { return !leader.Running() })
	log, err := os.ReadFile(leader.LogPath())
	ns.Must(err)
	if !strings.Contains(string(log), "another replica has taken the Lease") || !holds("another")() {
		t.Errorf("it did not say why, or did not leave the Lease alone: %+v", lease.Spec)
	}
}
