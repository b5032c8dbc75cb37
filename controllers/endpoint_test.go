package controllers_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

func TestBackupURLServesAnUndeliveredRequest(t *testing.T) {
	harness.EachInProcess(t, map[string]func(*harness.Namespace) string{
		"connection refused": func(ns *harness.Namespace) string {
			closed := ns.CA().Server
			closed.Close()
			return closed.URL()
		},
	}, func(t *testing.T, ns *harness.Namespace, primary func(*harness.Namespace) string) {
		backup := ns.CA(func(b *testca.Behavior) { b.DelayEnrollment = 1 })
		issuer := ns.Issuer(backup, harness.Implicit, harness.SendTo(primary(ns)), func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.BackupURL = backup.Server.URL() })
		request := issuer.Request("web")
		request.WaitIssued()
		backup.WantMessages("p10cr pollReq")
		if url := request.Transaction().Status.URL; url != backup.Server.URL() {
			t.Errorf("the transaction records %s, want the backup", url)
		}
	})
}

func TestRequestThatMayHaveBeenServedStaysWithItsEndpoint(t *testing.T) {
	harness.EachInProcess(t, map[string]testca.Hook{
		"broken connection": (*testca.Exchange).Drop,
		"bare 500":          func(x *testca.Exchange) { x.HTTPError(http.StatusInternalServerError, 0) },
		"bare 502":          func(x *testca.Exchange) { x.HTTPError(http.StatusBadGateway, 0) },
		"bare 504":          func(x *testca.Exchange) { x.HTTPError(http.StatusGatewayTimeout, 0) },
	}, func(_ *testing.T, ns *harness.Namespace, lose testca.Hook) {
		primary, other := ns.CA(harness.After(lose)), ns.CA()
		issuer := ns.Issuer(primary, func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.BackupURL = other.Server.URL() })
		request := issuer.Request("web")
		request.WaitPending("NoAnswer", "may have reached")
		primary.Server.Close()
		request.WaitPending("Unreachable", "may have reached")
		primary.Configure(harness.After(nil))
		primary.Reopen()
		request.WaitIssued()
		primary.WantCertificates(testca.Confirmed)

		primary.Configure(harness.After(lose))
		moved := issuer.Request("moved")
		moved.WaitPending("NoAnswer", "may have reached")
		issuer.Edit(func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.URL, spec.Endpoint.BackupURL = other.Server.URL(), "" })
		moved.WaitFailed("OutcomeUnknown", "no longer names", primary.Server.URL())
		other.WantMessages("")
	})
}

func TestReachableReportsAndGatesNothing(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA()
		ca.Server.Close()
		issuer := ns.Issuer(ca)
		issuer.WaitCondition(v1alpha1.ConditionReachable, metav1.ConditionFalse, "Unreachable", ca.Server.URL())
		request := issuer.WaitReady().Request("web")
		request.WaitPending("Unreachable", ca.Server.URL())
		ca.Reopen()
		request.WaitIssued()
		issuer.WaitCondition(v1alpha1.ConditionReachable, metav1.ConditionTrue, "")
		ca.WantMessages("p10cr certConf")
	})
}

func TestRetryAfterHoldsBackItsOwnIssuerAlone(t *testing.T) {
	statuses := map[string]int{"429": http.StatusTooManyRequests, "503": http.StatusServiceUnavailable}
	harness.EachInProcess(t, statuses, func(_ *testing.T, ns *harness.Namespace, status int) {
		busy := ns.CA(harness.Before(testca.Times(1, func(x *testca.Exchange) { x.HTTPError(status, time.Hour) })))
		first, second := ns.Issuer(busy), ns.Issuer(busy)
		first.Request("first").WaitPending("Overloaded", fmt.Sprint(status))
		first.Request("second").WaitPending("Overloaded")
		second.Request("third").WaitIssued()
		busy.WantMessages("p10cr p10cr certConf")
	})
}

func TestTurnedAwayRequestIsSentAgain(t *testing.T) {
	type refusal struct {
		refuse testca.Hook
		// newID is set if the refusal uses the transaction ID up.
		newID bool
	}
	bare := func(status int, retryAfter time.Duration) refusal {
		return refusal{refuse: func(x *testca.Exchange) { x.HTTPError(status, retryAfter) }}
	}
	protected := func(status int, failInfo pkicmp.FailInfo) refusal {
		return refusal{newID: true, refuse: func(x *testca.Exchange) { x.Fail(failInfo, "not now"); x.Status = status }}
	}
	harness.EachInProcess(t, map[string]refusal{
		"429":                  bare(http.StatusTooManyRequests, 0),
		"503":                  bare(http.StatusServiceUnavailable, 0),
		"503 with Retry-After": bare(http.StatusServiceUnavailable, time.Second),
		"systemUnavail in 503": protected(http.StatusServiceUnavailable, pkicmp.SystemUnavail),
		"transactionIdInUse":   protected(http.StatusOK, pkicmp.TransactionIDInUse),
	}, func(t *testing.T, ns *harness.Namespace, c refusal) {
		ca := ns.CA(harness.Before(testca.Times(1, c.refuse)))
		// Implicit confirmation never repeats a request that may have been served.
		ns.Issuer(ca, harness.Implicit).Request("web").WaitIssued()
		ca.WantMessages("p10cr p10cr")
		ca.WantCertificates(testca.Implicit)
		if sent := ca.Ledger.Messages(); (sent[0].TransactionID != sent[1].TransactionID) != c.newID {
			t.Errorf("the transaction IDs are %s and %s; want a new one: %t", sent[0].TransactionID, sent[1].TransactionID, c.newID)
		}
	})
}

func TestCMPBodyIsReadWhateverTheHTTPStatus(t *testing.T) {
	statuses := map[string]int{"400": http.StatusBadRequest, "500": http.StatusInternalServerError, "503": http.StatusServiceUnavailable}
	harness.EachInProcess(t, statuses, func(_ *testing.T, ns *harness.Namespace, status int) {
		ca := ns.CA(harness.After(testca.OnEnrollment(func(x *testca.Exchange) { x.Status = status })))
		issuer := ns.Issuer(ca)
		issuer.Request("granted").WaitIssued()
		ca.Configure(harness.Before(func(x *testca.Exchange) { x.Reject(pkicmp.BadCertTemplate, "no such profile") }))
		issuer.Request("rejected").WaitFailed("badCertTemplate", "no such profile")
		ca.WantMessages("p10cr certConf p10cr")
	})
}

func TestResponseOverMaxResponseSizeIsFetchedOnceTheLimitIsRaised(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA()
		issuer := ns.Issuer(ca, func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.MaxResponseSize = new(int32(1024)) })
		request := issuer.Request("web")
		request.WaitPending("1024 bytes", "maxResponseSize")
		issuer.Edit(func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.MaxResponseSize = nil })
		request.WaitIssued()
		ca.WantCertificates(testca.Confirmed)
	})
}
