package controllers_test

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

var sharedFaults = map[string]harness.SharedFault{
	"wrong password": harness.WrongPassword, "systemUnavail": harness.SystemUnavail,
	"dead CA": harness.DeadCA, "untrusted root": harness.UntrustedRoot,
}

// cost is what a stretch of time took of the CA and of the API server.
type cost struct{ messages, statusWrites, events, otherCalls int }

// backlog is an issuer whose requests all meet one fault.
type backlog struct {
	ns       *harness.Namespace
	ca       *harness.CA
	fix      func()
	messages int
}

func newBacklog(ns *harness.Namespace, fault harness.SharedFault, requests int) *backlog {
	b := &backlog{ns: ns, ca: ns.CA(func(b *testca.Behavior) { b.LeanLedger, b.Latency = true, 50*time.Millisecond })}
	issuer := ns.NewIssuer(v1alpha1.IssuerKind, b.ca)
	b.fix = fault(b.ca, issuer)
	first := issuer.Create().WaitReady().Request("web")
	for i := 1; i < requests; i++ {
		ns.Create(&cmapi.CertificateRequest{ObjectMeta: ns.Meta(fmt.Sprint("web-", i)), Spec: first.Spec})
	}
	return b
}

func (b *backlog) costOf(period time.Duration) (c cost) {
	time.Sleep(period)
	synctest.Wait()
	for call, count := range b.ns.Cluster.Memory.TakeCalls() {
		switch call {
		case "update CertificateRequest":
			c.statusWrites = count
		case "create Event":
			c.events = count
		default:
			c.otherCalls += count
		}
	}
	total := b.ca.Ledger.Stats().Messages
	c.messages, b.messages = total-b.messages, total
	return c
}

func TestADayOfTroubleCostsTheSameForTenThousandRequestsAsForTen(t *testing.T) {
	t.Parallel()
	crowd, period := 10_000, 24*time.Hour
	if testing.Short() {
		crowd, period = 500, time.Hour
	}
	for name, fault := range sharedFaults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var costsMu sync.Mutex
			costs := map[int]cost{}
			t.Cleanup(func() {
				few, many := costs[10], costs[crowd]
				t.Logf("ten requests cost %+v, and %d cost %+v", few, crowd, many)
				// A kept response is never asked for again, so ten requests run out where more go on probing.
				const probesInADay = 24*4 + 20
				if many.messages > max(2*few.messages, 2*probesInADay) || many.otherCalls > 2*few.otherCalls {
					t.Error("that is not about the same")
				}
				if many.statusWrites > crowd+probesInADay || many.events > crowd+2*probesInADay {
					t.Error("that is more than a status write and an Event each")
				}
			})
			for _, requests := range []int{10, crowd} {
				t.Run(fmt.Sprint(requests), func(t *testing.T) {
					harness.InProcess(t, func(_ *testing.T, ns *harness.Namespace) {
						c := newBacklog(ns, fault, requests).costOf(period)
						costsMu.Lock()
						defer costsMu.Unlock()
						costs[requests] = c
					})
				})
			}
		})
	}
}

func TestBacklogCostsFewMessagesAndIsIssuedWithinAMinuteOfTheFix(t *testing.T) {
	const requests = 300
	harness.EachInProcess(t, sharedFaults, func(t *testing.T, ns *harness.Namespace, fault harness.SharedFault) {
		b := newBacklog(ns, fault, requests)
		if first := b.costOf(time.Minute); first.messages > 20 {
			t.Errorf("the first minute cost %+v", first)
		}
		for minute := 2; minute <= 60; minute++ {
			if later := b.costOf(time.Minute); later.messages > 2 {
				t.Errorf("minute %d cost %+v", minute, later)
			}
		}
		b.fix()
		b.costOf(time.Minute)
		var list cmapi.CertificateRequestList
		ns.Must(ns.Cluster.Client.List(t.Context(), &list, client.InNamespace(ns.Name)))
		for _, request := range list.Items {
			if len(request.Status.Certificate) == 0 {
				t.Fatalf("%s is not issued: %+v", request.Name, request.Status.Conditions)
			}
		}
		if issued := len(b.ca.Ledger.Certificates()); issued != requests {
			t.Errorf("the CA issued %d certificates for %d requests", issued, requests)
		}
	})
}
