package resilience

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// chaos draws faults from one seed. Which request meets which still depends on timing.
type chaos struct {
	mu     sync.Mutex
	random *rand.Rand
	// lost holds the transactions of which the CA served a message whose response did not arrive.
	lost  map[string]bool
	kills []time.Time

	apiFaults, caFaults atomic.Int64
	// leader is the replica that last wrote for a request.
	leader atomic.Int64
}

func (c *chaos) roll(n int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.random.IntN(n)
}

// api fails one request in twenty: half of them before the API server acts, half after.
func (c *chaos) api(replica int64) middleware {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if kind, _ := writeIn(r); kind != "" {
				c.leader.Store(replica)
			}
			roll := c.roll(40)
			if roll > 1 || !strings.Contains(r.URL.Path, "/namespaces/t-") {
				next.ServeHTTP(w, r)
				return
			}
			if c.apiFaults.Add(1); roll == 0 {
				applyUnheard(next, r)
			}
			http.Error(w, "chaos", http.StatusInternalServerError)
		})
	}
}

func (c *chaos) ca(b *testca.Behavior) {
	b.Latency = 20 * time.Millisecond
	b.Before = func(x *testca.Exchange) {
		switch c.roll(100) {
		case 0:
			x.HTTPError(http.StatusServiceUnavailable, 0)
		case 1:
			x.HTTPError(http.StatusTooManyRequests, time.Second)
		case 2:
			x.Fail(pkicmp.SystemUnavail, "chaos")
		default:
			return
		}
		c.caFaults.Add(1)
	}
	b.After = func(x *testca.Exchange) {
		switch c.roll(100) {
		case 0:
			x.Drop()
		case 1:
			x.HTTPError(http.StatusBadGateway, 0)
		case 2:
			x.Response.Header.RecipNonce = pkicmp.NewNonce()
		default:
			return
		}
		c.caFaults.Add(1)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.lost[x.TransactionID()] = true
	}
}

// excuses reports whether a response was dropped, or a kill came while the request was with the CA.
func (c *chaos) excuses(request *cmapi.CertificateRequest, status *v1alpha1.TransactionStatus) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lost[status.TransactionID] || slices.ContainsFunc(c.kills, func(at time.Time) bool {
		return !at.Before(status.SentAt.Time) && at.Before(request.Status.FailureTime.Add(time.Second))
	})
}

// lostResponse reports whether a transaction's response was dropped, or may have been on its way at a kill.
func (c *chaos) lostResponse(transactionID string, cas []*harness.CA) bool {
	const onItsWay = 20 * time.Second // A busy machine takes its time over the write that follows.
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, ca := range cas {
		for _, message := range ca.Ledger.Transaction(transactionID) {
			if slices.ContainsFunc(c.kills, func(at time.Time) bool { return at.Sub(message.At) > -time.Second && at.Sub(message.At) < onItsWay }) {
				return true
			}
		}
	}
	return c.lost[transactionID]
}

// A lane is an issuer with a CA of its own.
type lane struct {
	name   string
	ca     *harness.CA
	issuer *harness.Issuer
	// recovers is true if every response can be had again.
	recovers bool
}

func TestChaos(t *testing.T) {
	const rounds, bareEachRound, certificatesEachRound = 10, 70, 15 // Each Certificate is also renewed: 1,000 requests.
	ns := cluster.Namespace(t)
	c := &chaos{random: rand.New(rand.NewPCG(9483, 9810)), lost: map[string]bool{}}
	newLane := func(name string, temper temper, delay int, edits ...harness.SpecEdit) *lane {
		ca := ns.CA(c.ca, temper.apply, func(b *testca.Behavior) { b.DelayEnrollment, b.DelayConfirmation = delay, delay/2 })
		issuer := ns.Issuer(ca, append(edits, harness.Inventory)...)
		return &lane{name, ca, issuer, temper != strict && issuer.GetSpec().Protocol.Confirmation != v1alpha1.ConfirmationImplicit}
	}
	renewing := newLane("renewing", reissuing, 0, harness.IR)
	lanes := []*lane{
		newLane("replaying", replaying, 0), newLane("reissuing", reissuing, 0, harness.Signature), newLane("strict", strict, 0),
		newLane("polled", replaying, 2), newLane("strictpolled", strict, 2), newLane("implicit", reissuing, 0, harness.Implicit),
	}
	messages := func() (n int) {
		for _, lane := range append(lanes, renewing) {
			n += lane.ca.Ledger.Stats().Messages
		}
		return n
	}

	replicas := []*sandbox.Replica{cluster.Controller, cluster.Controller.NewReplica()}
	starts := [][]sandbox.StartOption{restartThrough(ns, c.api(0), "--leader-elect=true"), nil}
	proxy, err := cluster.NewProxy(c.api(1))
	ns.Must(err)
	starts[1] = []sandbox.StartOption{sandbox.Through(proxy), sandbox.WithArgs("--leader-elect=true")}
	ns.Must(replicas[1].Start(t.Context(), starts[1]...))
	defer replicas[1].Kill()

	var unrenewed []*harness.Certificate
	leaders := map[int64]bool{}
	for round := range rounds {
		// The leader goes at a random point of this round's traffic.
		depose, done := messages()+20+c.roll(100), make(chan error)
		go func() {
			for messages() < depose && t.Context().Err() == nil {
				time.Sleep(time.Millisecond)
			}
			leader := c.leader.Load()
			leaders[leader] = true
			done <- c.depose(t.Context(), replicas[leader], starts[leader], round%4 != 3)
		}()
		for i := range certificatesEachRound {
			unrenewed = append(unrenewed, renewing.issuer.Certificate(fmt.Sprintf("renewing-%d-%d", round, i)))
		}
		for i := range bareEachRound {
			lane := lanes[c.roll(len(lanes))]
			lane.issuer.Request(fmt.Sprintf("%s-%d-%d", lane.name, round, i))
		}
		ns.Must(<-done)
		unrenewed = slices.DeleteFunc(unrenewed, func(certificate *harness.Certificate) bool {
			if ns.Get(certificate.Certificate); certificate.Status.Revision != nil {
				renew(ns, certificate)
			}
			return certificate.Status.Revision != nil
		})
	}
	for _, certificate := range unrenewed {
		certificate.WaitRevision(1)
		renew(ns, certificate)
	}

	unknown := 0
	for name, request := range awaitFinal(ns, rounds*(bareEachRound+2*certificatesEachRound)) {
		served := renewing
		if i := slices.IndexFunc(lanes, func(l *lane) bool { return strings.HasPrefix(name, l.name+"-") }); i >= 0 {
			served = lanes[i]
		}
		if audit(ns, served.ca, request); !isUnknown(request) {
			continue
		}
		unknown++
		transaction := &v1alpha1.CMPTransaction{ObjectMeta: ns.Meta(string(request.UID))}
		if ns.Get(transaction); served.recovers || !c.excuses(request, &transaction.Status) {
			t.Errorf("%s could have had its response: %s", name, readyOf(request).Message)
		}
	}
	var cas []*harness.CA
	for _, lane := range append(lanes, renewing) {
		cas = append(cas, lane.ca)
	}
	auditInventory(ns, func(id string) bool { return c.lostResponse(id, cas) }, cas...)
	if len(leaders) < 2 || c.apiFaults.Load() == 0 || c.caFaults.Load() == 0 {
		t.Errorf("too little chaos: leaders %v, %d API errors, %d CA faults", leaders, c.apiFaults.Load(), c.caFaults.Load())
	}
	t.Logf("%d kills, %d API errors, %d CA faults; %d outcomes unknown", len(c.kills), c.apiFaults.Load(), c.caFaults.Load(), unknown)
}

// depose ends the leader and starts it again.
func (c *chaos) depose(ctx context.Context, leader *sandbox.Replica, start []sandbox.StartOption, kill bool) error {
	if !kill {
		return leader.Restart(ctx, start...)
	}
	leader.Kill()
	c.mu.Lock()
	c.kills = append(c.kills, time.Now())
	c.mu.Unlock()
	// Spares the test the wait until the Lease runs out.
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: "cmp-issuer-controller"}}
	if err := cluster.Client.Delete(ctx, lease); err != nil {
		return err
	}
	time.Sleep(time.Duration(c.roll(3)) * 2 * time.Second) // Often long enough for the standby to win.
	return leader.Start(ctx, start...)
}

// A leader that is paused past its Lease overlaps with the next. The transaction is the lock then.
func TestTwoControllersAtOnceConfirmOneCertificate(t *testing.T) {
	const requests = 100
	ns := cluster.Namespace(t)
	second := cluster.Controller.NewReplica()
	ns.Must(second.Start(t.Context()))
	defer second.Kill()
	repeated := make(chan struct{})
	ca := ns.CA(reissuing.apply, func(b *testca.Behavior) { b.Latency = 50 * time.Millisecond },
		harness.After(testca.OnEnrollment(testca.Times(2, func(x *testca.Exchange) { x.Wait(repeated) }))))
	issuer := ns.Issuer(ca)
	// Each controller gets a certificate of its own for the first request, at the same moment.
	issuer.Request("first")
	ns.Await("the other controller to repeat the request", func() bool { return len(ca.Ledger.Certificates()) == 2 })
	close(repeated)
	for i := range requests - 1 {
		issuer.Request(fmt.Sprint("request-", i))
	}
	for _, request := range awaitFinal(ns, requests) {
		if audit(ns, ca, request); isUnknown(request) {
			t.Errorf("%s: %s", request.Name, readyOf(request).Message)
		}
	}
}
