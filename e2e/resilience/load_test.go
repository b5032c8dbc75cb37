package resilience

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// tally counts the controller's API requests in one namespace, as "METHOD resource".
type tally struct {
	namespace string

	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) middleware(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, rest, ok := strings.Cut(r.URL.Path, "/namespaces/"+t.namespace+"/"); ok {
			resource, _, _ := strings.Cut(rest, "/")
			t.mu.Lock()
			t.counts[r.Method+" "+resource]++
			t.mu.Unlock()
		}
		next.ServeHTTP(w, r)
	})
}

// take returns the counts since the last call, less the issuer's own status and the reads of Secrets, which it returns apart.
func (t *tally) take() (counts map[string]int, issuerWrites, secretReads int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	counts, t.counts = t.counts, map[string]int{}
	issuerWrites, secretReads = counts["PUT cmpissuers"], counts["GET secrets"]
	delete(counts, "PUT cmpissuers")
	delete(counts, "GET secrets")
	return counts, issuerWrites, secretReads
}

func TestWritesPerCertificate(t *testing.T) {
	const n = 40
	ns := cluster.Namespace(t)
	calls := &tally{namespace: ns.Name, counts: map[string]int{}}
	start := restartThrough(ns, calls.middleware)
	ca := ns.CA()
	explicit, implicit := ns.Issuer(ca), ns.Issuer(ca, harness.Implicit)

	for _, c := range []struct {
		issuer *harness.Issuer
		want   map[string]int
	}{
		{explicit, map[string]int{"POST cmptransactions": n, "PUT cmptransactions": n, "PUT certificaterequests": n, "POST events": n}},
		{implicit, map[string]int{"POST cmptransactions": n, "PUT certificaterequests": n, "POST events": n}},
	} {
		first := c.issuer.Request(c.issuer.GetName())
		ns.WaitEvent(first, "Issued")
		c.issuer.WaitCondition(v1alpha1.ConditionLifetimesCapped, "False", "")
		calls.take()
		var requests []*harness.Request
		for i := range n {
			requests = append(requests, c.issuer.Request(fmt.Sprint(c.issuer.GetName(), "-", i)))
		}
		for _, request := range requests {
			ns.WaitEvent(request, "Issued")
		}
		counts, issuerWrites, secretReads := calls.take()
		if !maps.Equal(counts, c.want) || issuerWrites > 0 {
			t.Errorf("%d certificates took %v and %d issuer writes, want %v", n, counts, issuerWrites, c.want)
		}
		if secretReads >= n {
			t.Errorf("%d certificates took %d reads of the issuer's Secrets, which they should share", n, secretReads)
		}
	}
	if connections := ca.Ledger.Stats().Connections; connections > n {
		t.Errorf("%d messages took %d connections", ca.Ledger.Stats().Messages, connections)
	}

	// A restart writes nothing, though a request waits and an issuer is not Ready.
	broken := ns.NewIssuer(v1alpha1.IssuerKind, ca)
	broken.Trust = nil
	waiting := broken.Create().Request("waiting")
	ns.WaitEvent(waiting, "SecretNotFound")
	ns.WaitEvent(broken, "SecretNotFound")
	time.Sleep(2 * time.Second) // For the issuers' last status writes.
	calls.take()
	ns.Must(cluster.Controller.Restart(t.Context(), start...))
	// Longer than the interval at which what is not Ready is looked at again.
	time.Sleep(7 * time.Second)
	if counts, issuerWrites, secretReads := calls.take(); len(counts) > 0 || issuerWrites > 0 || secretReads == 0 {
		t.Errorf("an idle restart made %v, %d issuer writes and %d reads of Secrets", counts, issuerWrites, secretReads)
	}
}

func TestHungCAsStarveNobodyAndKeepTheirLimit(t *testing.T) {
	const hungIssuers, limit, each = 4, 3, 8
	ns := cluster.Namespace(t)
	// Far fewer workers than hung exchanges.
	restartThrough(ns, func(next http.Handler) http.Handler { return next }, "--workers=2")
	release := make(chan struct{})
	var hung []*harness.CA
	for range hungIssuers {
		ca := ns.CA(func(b *testca.Behavior) { b.Before = func(x *testca.Exchange) { x.Wait(release) } })
		issuer := ns.Issuer(ca, func(spec *v1alpha1.IssuerSpec) {
			spec.Endpoint.Timeout, spec.Endpoint.MaxConcurrentRequests = "10m", new(int32(limit))
		})
		for i := range each {
			issuer.Request(fmt.Sprint(issuer.GetName(), "-", i))
		}
		hung = append(hung, ca)
	}
	for _, ca := range hung {
		ca.WaitMessages(limit)
	}

	ns.Issuer(ns.CA()).Request("healthy").WaitIssued()
	if n := len(ns.Transactions()); n != hungIssuers*limit+1 {
		t.Errorf("%d transactions exist, but only %d requests can have been sent", n, hungIssuers*limit+1)
	}
	close(release)
	for _, request := range awaitFinal(ns, hungIssuers*each+1) {
		if ready := readyOf(request); ready.Reason != "Issued" {
			t.Errorf("%s: %s", request.Name, ready.Message)
		}
	}
	for _, ca := range hung {
		if peak := ca.Ledger.Stats().PeakInFlight; peak != limit {
			t.Errorf("a CA had %d exchanges at once; maxConcurrentRequests is %d", peak, limit)
		}
	}
}
