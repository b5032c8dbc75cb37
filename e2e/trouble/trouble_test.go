// Package trouble counts what a CA in trouble is sent, on the real clock. Its tests mostly wait.
package trouble

import (
	"fmt"
	"sync"
	"testing"
	"time"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

var cluster harness.Cluster

func TestMain(m *testing.M) {
	harness.Timeout = 5 * time.Minute
	harness.Main(m, &cluster, sandbox.Options{})
}

// together runs a table's cases at once, however few the cores.
func together[Case any](t *testing.T, cases map[string]Case, run func(*testing.T, *harness.Namespace, Case)) {
	t.Parallel()
	var running sync.WaitGroup
	for name, c := range cases {
		running.Go(func() { t.Run(name, func(t *testing.T) { run(t, cluster.Namespace(t), c) }) })
	}
	running.Wait()
}

func TestCAThatLosesEachResponseIssuesAtMostTwiceInFiftySeconds(t *testing.T) {
	together(t, harness.LostResponses, func(t *testing.T, ns *harness.Namespace, lose testca.Hook) {
		ca := ns.CA(harness.IssuingAgain, harness.After(testca.OnEnrollment(lose)))
		request := ns.Issuer(ca).Request("web")
		first := ca.WaitMessages(2)[0].At
		time.Sleep(time.Until(first.Add(50 * time.Second)))
		if sent := sentBetween(ca, first, first.Add(50*time.Second)); sent != 2 {
			t.Errorf("the CA was sent %d requests", sent)
		}
		ca.Configure(harness.After(nil))
		request.WaitIssued()
		ca.WantOneCertificateForEachRequest()
	})
}

func TestAThousandRequestsBehindOneFault(t *testing.T) {
	const requests = 1000
	faults := map[string]harness.SharedFault{"wrong password": harness.WrongPassword, "systemUnavail": harness.SystemUnavail}
	together(t, faults, func(t *testing.T, ns *harness.Namespace, fault harness.SharedFault) {
		ca := ns.CA(func(b *testca.Behavior) { b.LeanLedger = true })
		issuer := ns.NewIssuer(v1alpha1.IssuerKind, ca)
		fix, seen := fault(ca, issuer), watchRequests(ns)
		// The requests come first, since one that is new hastens the next probe.
		for i := range requests {
			issuer.Request(fmt.Sprint("web-", i))
		}
		ns.Await("each request to miss its issuer", func() bool { return seen.count().pending >= requests })
		before := seen.count().pending
		issuer.Create()

		first := ca.WaitMessages(1)[0].At
		time.Sleep(time.Until(first.Add(2 * time.Minute)))
		early, late := sentBetween(ca, first, first.Add(time.Minute)), sentBetween(ca, first.Add(time.Minute), first.Add(2*time.Minute))
		writes := seen.count().pending - before
		if early > 20 || late > 2 || writes < requests || writes > requests+early+late {
			t.Errorf("%d messages in the first minute, %d in the second, and %d status writes", early, late, writes)
		}

		fixed := time.Now()
		fix()
		ns.Await("each request to be issued", func() bool { return seen.count().issued == requests })
		t.Logf("%d and %d messages, %d status writes, all issued %s after the fix", early, late, writes, time.Since(fixed).Round(time.Second))
		if issued := len(ca.Ledger.Certificates()); issued != requests {
			t.Errorf("the CA issued %d certificates", issued)
		}
	})
}

func sentBetween(ca *harness.CA, from, to time.Time) (count int) {
	for _, message := range ca.Ledger.Messages() {
		if !message.At.Before(from) && message.At.Before(to) {
			count++
		}
	}
	return count
}

// statusWrites counts the changes of the requests' Ready condition.
type statusWrites struct{ pending, issued int }

type requestWatcher struct {
	mu   sync.Mutex
	seen statusWrites
}

func watchRequests(ns *harness.Namespace) *requestWatcher {
	w, shown := &requestWatcher{}, map[string]string{}
	ns.OnRequest(func(request *cmapi.CertificateRequest) {
		ready := apiutil.GetCertificateRequestCondition(request, cmapi.CertificateRequestConditionReady)
		if ready == nil || shown[request.Name] == ready.Message {
			return
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		if shown[request.Name] = ready.Message; len(request.Status.Certificate) > 0 {
			w.seen.issued++
		} else {
			w.seen.pending++
		}
	})
	return w
}

func (w *requestWatcher) count() statusWrites {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.seen
}
