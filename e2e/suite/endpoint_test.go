package suite

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

func sendTo(url string) harness.SpecEdit {
	return func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.URL = url }
}

// webServer serves plain HTTP until the test ends.
func webServer(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestTLSFaultIsNamedAndMended(t *testing.T) {
	type fault struct {
		edit harness.SpecEdit
		says string
	}
	harness.Each(t, &cluster, map[string]fault{
		"no client certificate": {func(spec *v1alpha1.IssuerSpec) { spec.Transport.TLS.ClientCertificateSecretRef = nil }, "clientCertificateSecretRef"},
		"client certificate of another CA": {func(spec *v1alpha1.IssuerSpec) {
			spec.Transport.TLS.ClientCertificateSecretRef.Name = spec.Protection.PasswordBasedMac.SecretRef.Name
		}, "clientCertificateSecretRef"},
		"no TLS anchor":            {func(spec *v1alpha1.IssuerSpec) { spec.Transport.TLS.CASecretRef = nil }, "transport.tls.caSecretRef"},
		"CMP anchor as TLS anchor": {func(spec *v1alpha1.IssuerSpec) { spec.Transport.TLS.CASecretRef = spec.CMPTrust.CASecretRef }, "transport.tls.caSecretRef"},
	}, func(_ *testing.T, ns *harness.Namespace, c fault) {
		ca := ns.Serve(testca.New(testca.Options{}), testca.MutualTLS)
		var right v1alpha1.Transport
		issuer := ns.Issuer(ca, func(spec *v1alpha1.IssuerSpec) { right = *spec.Transport.DeepCopy() }, c.edit)
		request := issuer.Request("web")
		request.WaitPending(c.says)
		ca.WantMessages("")
		issuer.Edit(func(spec *v1alpha1.IssuerSpec) { spec.Transport = right })
		request.WaitIssued()
		ca.WantMessages("p10cr certConf")
	})
}

func TestBackupURLServesAnUndeliveredRequest(t *testing.T) {
	harness.Each(t, &cluster, map[string]func(*harness.Namespace) string{
		"connection refused": func(ns *harness.Namespace) string {
			closed := ns.CA().Server
			closed.Close()
			return closed.URL()
		},
		"handshake failed": func(ns *harness.Namespace) string {
			return ns.Serve(testca.New(testca.Options{}), testca.HTTPS).Server.URL()
		},
	}, func(t *testing.T, ns *harness.Namespace, primary func(*harness.Namespace) string) {
		backup := ns.CA(func(b *testca.Behavior) { b.DelayEnrollment = 1 })
		issuer := ns.Issuer(backup, harness.Implicit, sendTo(primary(ns)), func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.BackupURL = backup.Server.URL() })
		request := issuer.Request("web")
		request.WaitIssued()
		backup.WantMessages("p10cr pollReq")
		if url := request.Transaction().Status.URL; url != backup.Server.URL() {
			t.Errorf("the transaction records %s, want the backup", url)
		}
	})
}

func TestRequestThatMayHaveBeenServedStaysWithItsEndpoint(t *testing.T) {
	harness.Each(t, &cluster, map[string]testca.Hook{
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
	t.Parallel()
	ns := cluster.Namespace(t)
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
}

func TestRetryAfterHoldsBackItsOwnIssuerAlone(t *testing.T) {
	statuses := map[string]int{"429": http.StatusTooManyRequests, "503": http.StatusServiceUnavailable}
	harness.Each(t, &cluster, statuses, func(_ *testing.T, ns *harness.Namespace, status int) {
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
	harness.Each(t, &cluster, map[string]refusal{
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
	harness.Each(t, &cluster, statuses, func(_ *testing.T, ns *harness.Namespace, status int) {
		ca := ns.CA(harness.After(testca.OnEnrollment(func(x *testca.Exchange) { x.Status = status })))
		issuer := ns.Issuer(ca)
		issuer.Request("granted").WaitIssued()
		ca.Configure(harness.Before(func(x *testca.Exchange) { x.Reject(pkicmp.BadCertTemplate, "no such profile") }))
		issuer.Request("rejected").WaitFailed("badCertTemplate", "no such profile")
		ca.WantMessages("p10cr certConf p10cr")
	})
}

func TestAnswerThatIsNoCMPIsDescribedPlainly(t *testing.T) {
	type page struct {
		status            int
		contentType, says string
	}
	harness.Each(t, &cluster, map[string]page{
		"wrong alias":     {http.StatusNotFound, "text/html", "alias"},
		"login page":      {http.StatusOK, "text/html", "not a CMP message"},
		"API gateway":     {http.StatusForbidden, "application/json", "TLS client certificate"},
		"moved":           {http.StatusMovedPermanently, "text/html", "redirects are not followed"},
		"moved with body": {http.StatusTemporaryRedirect, "text/html", "redirects are not followed"},
	}, func(t *testing.T, ns *harness.Namespace, c page) {
		ca := ns.CA()
		url := webServer(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", ca.Server.URL())
			w.Header().Set("Content-Type", c.contentType+"; charset=utf-8")
			w.WriteHeader(c.status)
			fmt.Fprint(w, "<html>private page</html>")
		}) + "/cmp/alias"
		issuer := ns.Issuer(ca, sendTo(url+"?token=private"))
		request := issuer.Request("web")
		if message := request.WaitPending(url, fmt.Sprint("HTTP ", c.status), c.contentType, c.says); strings.Contains(message, "private") {
			t.Errorf("the message quotes the page or the URL's query: %s", message)
		}
		ca.WantMessages("")
		issuer.Edit(sendTo(ca.Server.URL()))
		request.WaitIssued()
	})
}

func TestAnswerOverMaxResponseSizeIsFetchedOnceTheLimitIsRaised(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA()
	issuer := ns.Issuer(ca, func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.MaxResponseSize = new(int32(1024)) })
	request := issuer.Request("web")
	request.WaitPending("1024 bytes", "maxResponseSize")
	issuer.Edit(func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.MaxResponseSize = nil })
	request.WaitIssued()
	ca.WantCertificates(testca.Confirmed)
}
