package controllers_test

import (
	"crypto/x509"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/inprocess"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// These tests count what one tenant costs the others. e2e/tenants measures memory and real time.

// shrunk is a fifth of the number under -short.
func shrunk(n int) int {
	if testing.Short() {
		return n / 5
	}
	return n
}

// queueCopies makes a request, and n-1 more with the same CSR.
func queueCopies(ns *harness.Namespace, issuer *harness.Issuer, n int, edits ...func(*harness.Request)) {
	spec := issuer.Request("copy", edits...).Spec
	for i := 1; i < n; i++ {
		ns.RequestAs("tenant", &cmapi.CertificateRequest{ObjectMeta: ns.Meta(fmt.Sprint("copy-", i)), Spec: spec})
	}
}

// wantBystanderServedWithin has a new namespace make one request to a cluster issuer.
func wantBystanderServedWithin(t *testing.T, cluster *harness.Cluster, shared *harness.Issuer, limit time.Duration) {
	t.Helper()
	ns := cluster.Namespace(t)
	own := ns.NewIssuer(v1alpha1.IssuerKind, ns.CA())
	request := own.Request("bystander", func(r *harness.Request) { r.Spec.IssuerRef = shared.Ref() })
	time.Sleep(limit)
	synctest.Wait()
	if ready, events := request.Ready(), ns.Events(request); len(request.Status.Certificate) == 0 || len(events) > 1 {
		t.Errorf("after %s the bystander has %+v, and the Events %+v", limit, ready, events)
	}
}

func TestLongQueueDelaysAnotherNamespaceByUnderASecond(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		queued := shrunk(5000)
		ca := ns.CA(func(b *testca.Behavior) { b.Latency, b.LeanLedger = 100*time.Millisecond, true })
		shared := ns.ClusterIssuer(ca)
		queueCopies(ns, shared, queued)
		wantBystanderServedWithin(t, ns.Cluster, shared, time.Second)
		if issued := len(ca.Ledger.Certificates()); issued < 10 || issued > queued/2 {
			t.Errorf("the queue should be moving and still long, but %d are issued", issued)
		}
	})
}

func TestErrorsOfOneNamespaceAreNeitherShownToAnotherNorHoldIt(t *testing.T) {
	harness.EachInProcess(t, map[string]testca.Hook{
		"HTTP 413":             func(x *testca.Exchange) { x.HTTPError(http.StatusRequestEntityTooLarge, 0) },
		"HTTP 403 for an hour": func(x *testca.Exchange) { x.HTTPError(http.StatusForbidden, time.Hour) },
		"HTTP 500":             func(x *testca.Exchange) { x.HTTPError(http.StatusInternalServerError, 0) },
		"a broken connection":  (*testca.Exchange).Drop,
		"notAuthorized":        func(x *testca.Exchange) { x.Fail(pkicmp.NotAuthorized, "not you") },
	}, func(t *testing.T, ns *harness.Namespace, refuse testca.Hook) {
		const marker = "offending.example.com"
		ca := ns.CA(harness.Before(func(x *testca.Exchange) {
			if strings.Contains(string(x.Request.Raw), marker) {
				refuse(x)
			}
		}))
		shared := ns.ClusterIssuer(ca)
		queueCopies(ns, shared, 50, func(r *harness.Request) {
			r.Spec.Request = ns.CSR(r.Key, &x509.CertificateRequest{DNSNames: []string{marker}})
		})
		time.Sleep(time.Minute)
		if len(ca.Ledger.Messages()) < 5 {
			t.Fatal("the tenant's requests were not sent")
		}
		wantBystanderServedWithin(t, ns.Cluster, shared, time.Second)
	})
}

func TestThreeFailingNamespacesHoldAnotherForThirtySecondsAtMost(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(harness.Before(testca.OnEnrollment(func(x *testca.Exchange) {
			if !strings.Contains(string(x.Request.Raw), "bystander") {
				x.Fail(pkicmp.NotAuthorized, "not you")
			}
		})))
		shared := ns.ClusterIssuer(ca)
		for range 3 {
			tenant := ns.Cluster.Namespace(t)
			queueCopies(tenant, tenant.NewIssuer(v1alpha1.IssuerKind, ca), 10, func(r *harness.Request) { r.Spec.IssuerRef = shared.Ref() })
		}
		time.Sleep(time.Hour)
		ca.WaitMessages(len(ca.Ledger.Messages()) + 1) // The worst moment is just after a probe.
		request, began := shared.Request("bystander"), time.Now()
		if message := request.WaitPending("paused"); strings.Contains(message, "not you") {
			t.Errorf("the bystander is shown another's error: %s", message)
		}
		if request.WaitIssued(); time.Since(began) > 31*time.Second {
			t.Errorf("the bystander waited %s", time.Since(began))
		}
	})
}

func TestNamespacePollsFiftyTimesASecondAtMost(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(func(b *testca.Behavior) { b.DelayEnrollment, b.CheckAfter, b.LeanLedger = testca.Forever, 0, true })
		var issuers []*harness.Issuer
		for i := range 32 {
			issuers = append(issuers, ns.Issuer(ca, func(spec *v1alpha1.IssuerSpec) {
				spec.Transaction.MinimumPollInterval, spec.Transaction.MaximumPollInterval = "1ms", "1ms"
			}))
			for j := range 2 {
				issuers[i].Request(fmt.Sprint("request-", i, "-", j))
			}
		}
		messagesIn := func(period time.Duration) int {
			synctest.Wait()
			before := len(ca.Ledger.Messages())
			time.Sleep(period)
			return len(ca.Ledger.Messages()) - before
		}
		messagesIn(2 * time.Second)
		if polls := messagesIn(10 * time.Second); polls < 400 || polls > 550 {
			t.Errorf("%d polls in 10 s", polls)
		}
		for _, issuer := range issuers {
			ns.Delete(issuer.Issuer)
		}
		if polls := messagesIn(time.Minute); polls > 0 {
			t.Errorf("%d polls after the issuers were deleted", polls)
		}
		// The deleted ones no longer count against the namespace.
		ns.Issuer(ca, func(spec *v1alpha1.IssuerSpec) { spec.Transaction.MaximumPollInterval = "1s" }).Request("alone")
		if polls := messagesIn(time.Minute); polls < 55 {
			t.Errorf("%d polls in a minute", polls)
		}
	})
}

func TestIssuersWithMissingSecretsAreReadTenTimesASecondAtMost(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		spec := ns.NewIssuer(v1alpha1.IssuerKind, ns.CA()).GetSpec()
		for i := range shrunk(2000) {
			ns.Create(&v1alpha1.CMPIssuer{ObjectMeta: ns.Meta(fmt.Sprint("missing-", i)), Spec: *spec})
		}
		time.Sleep(200 * time.Second)
		ns.Cluster.Memory.TakeCalls()
		time.Sleep(400 * time.Second)
		const secretsOfEach = 2
		if calls := ns.Cluster.Memory.TakeCalls(); len(calls) != 1 || calls["get Secret"] == 0 || calls["get Secret"] > 10*400*secretsOfEach {
			t.Errorf("the calls in 400 s are %v", calls)
		}
	})
}

func TestDeletingARequestOrItsIssuerEndsItsExchange(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		var hanging atomic.Int32
		ca := ns.CA(harness.Before(func(x *testca.Exchange) {
			hanging.Add(1)
			defer hanging.Add(-1)
			x.Hang()
		}))
		forAYear := func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.Timeout = "8760h" }
		request, issuer := ns.Issuer(ca, forAYear).Request("deleted"), ns.Issuer(ca, forAYear)
		issuer.Request("kept")
		ns.Await("two exchanges", func() bool { return hanging.Load() == 2 })
		ns.Delete(request.CertificateRequest)
		ns.Delete(issuer.Issuer)
		if time.Sleep(31 * time.Second); hanging.Load() > 0 {
			t.Errorf("%d exchanges go on", hanging.Load())
		}
	})
}

func TestDeletedIssuerLeavesNoMetrics(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		series := func() (found []string) {
			families, err := ns.Cluster.Memory.Metrics.Gather()
			ns.Must(err)
			for _, family := range families {
				if strings.Contains(family.String(), ns.Name) {
					found = append(found, family.GetName())
				}
			}
			return found
		}
		ca := ns.CA()
		issuer := ns.Issuer(ca)
		issuer.Request("issued").WaitIssued()
		ca.Configure(func(b *testca.Behavior) { b.DelayEnrollment = testca.Forever })
		issuer.Request("polling").WaitPending()
		if len(series()) == 0 {
			t.Fatal("the issuer has no series")
		}
		ns.Delete(issuer.Issuer)
		// Nor does a name that no issuer has make a series, or a tenant could make any number.
		issuer.Request("misdirected", func(r *harness.Request) { r.Spec.IssuerRef.Name = "absent" }).WaitPending("absent")
		if time.Sleep(2 * time.Minute); len(series()) > 0 {
			t.Errorf("%v are left", series())
		}
	})
}

func TestRequestThatWaitsForApprovalSaysSo(t *testing.T) {
	harness.InProcess(t, func(_ *testing.T, ns *harness.Namespace) {
		memory, ca := ns.Cluster.Memory, ns.CA()
		memory.CertManager.Stop()
		request := ns.Issuer(ca).Request("web")
		ns.WaitEvent(request, "WaitingForApproval")
		ns.Await("the request to be counted", func() bool { return memory.Metric("cmp_issuer_requests_pending", "WaitingForApproval") == 1 })
		ca.WantMessages("")
		request.Decide(cmapi.CertificateRequestConditionApproved)
		request.WaitIssued()
		ns.Await("it to be counted no more", func() bool { return memory.Metric("cmp_issuer_requests_pending") == 0 })
	})
}

func TestRequestsThatClaimOneCertificateReadItAFewAtATime(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		issuer := ns.Issuer(ns.CA())
		certificate := issuer.Certificate("web")
		certificate.WaitRevision(1)
		var reading, reads, most atomic.Int32
		ns.Cluster.Memory.Intercept(func(call inprocess.Call, do func() error) error {
			if call.Kind == "Certificate" {
				reads.Add(1)
				most.Store(max(most.Load(), reading.Add(1)))
				defer reading.Add(-1)
				time.Sleep(10 * time.Millisecond)
			}
			return do()
		})
		for i := range 100 {
			issuer.Request(fmt.Sprint("claim-", i), func(r *harness.Request) { r.OwnerReferences = controlledBy(certificate.Certificate) })
		}
		if time.Sleep(time.Minute); reads.Load() < 100 || most.Load() > 4 {
			t.Errorf("%d reads, up to %d at once", reads.Load(), most.Load())
		}
	})
}

func TestNamespaceWhoseTurnsAllHangLeavesItsPlacesAtASharedIssuerToOthers(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca, hung := ns.CA(func(b *testca.Behavior) { b.Latency = 100 * time.Millisecond }), ns.CA(harness.Before((*testca.Exchange).Hang))
		var own []*harness.Issuer
		for range 70 { // Each starts with four exchanges.
			own = append(own, ns.Issuer(hung, func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.Timeout = "10m" }))
		}
		shared := ns.ClusterIssuer(ca)
		queueCopies(ns, shared, 200)
		synctest.Wait()
		for i := range 4 * len(own) {
			own[i/4].Request(fmt.Sprint("hung-", i))
		}
		time.Sleep(time.Minute)
		if issued := len(ca.Ledger.Certificates()); issued > 100 {
			t.Fatalf("the tenant should be stuck, but has %d certificates", issued)
		}
		wantBystanderServedWithin(t, ns.Cluster, shared, time.Second)
	})
}

// Large objects make the API server slow for one namespace alone.
func TestSlowWritesOfOneNamespaceDoNotHoldEveryWorker(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		shared := ns.ClusterIssuer(ns.CA())
		ns.Cluster.Memory.Intercept(func(call inprocess.Call, do func() error) error {
			if call.Object.GetNamespace() == ns.Name {
				time.Sleep(20 * time.Second)
			}
			return do()
		})
		queueCopies(ns, shared, 300, func(r *harness.Request) { r.Spec.IssuerRef.Name = "absent" })
		synctest.Wait()
		wantBystanderServedWithin(t, ns.Cluster, shared, 2*time.Second)
	})
}
