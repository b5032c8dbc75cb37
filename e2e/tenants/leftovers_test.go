package tenants

import (
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// metricsOf returns a function that scrapes the series about the namespace.
func metricsOf(ns *harness.Namespace) func() string {
	ns.Create(&corev1.ServiceAccount{ObjectMeta: ns.Meta("prometheus")})
	ns.Create(&rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: ns.Name}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: sandbox.Release + "-metrics-reader"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: ns.Name, Name: "prometheus"}},
	})
	account, err := cluster.ServiceAccountConfig(ns.T.Context(), ns.Name, "prometheus")
	ns.Must(err)
	request, err := http.NewRequestWithContext(ns.T.Context(), http.MethodGet, "https://"+cluster.Controller.MetricsAddress+"/metrics", nil)
	ns.Must(err)
	request.Header.Set("Authorization", "Bearer "+account.BearerToken)
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	return func() string {
		var body []byte
		ns.Await("the metrics", func() bool {
			response, err := transport.RoundTrip(request)
			if err != nil {
				return false
			}
			defer response.Body.Close()
			body, err = io.ReadAll(response.Body)
			return err == nil && response.StatusCode == http.StatusOK
		})
		var series strings.Builder
		for line := range strings.Lines(string(body)) {
			if strings.Contains(line, ns.Name) {
				series.WriteString(line)
			}
		}
		return series.String()
	}
}

func TestDeletedIssuerLeavesNoMetrics(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca, scrape := ns.CA(), metricsOf(ns)
	issuer := ns.Issuer(ca)
	issuer.Request("issued").WaitIssued()
	ca.Configure(func(b *testca.Behavior) { b.DelayEnrollment = testca.Forever })
	issuer.Request("polling").WaitPending()
	if scrape() == "" {
		t.Fatal("the issuer has no series")
	}
	ns.Delete(issuer.Issuer)
	// Nor does a name that no issuer has make a series, or a tenant could make any number.
	issuer.Request("misdirected", func(r *harness.Request) { r.Spec.IssuerRef.Name = "absent" }).WaitPending("absent")
	ns.Eventually(func() error {
		if series := scrape(); series != "" {
			return errors.New(series)
		}
		return nil
	})
}

func TestDeletingARequestOrItsIssuerEndsItsExchange(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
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
	ns.Await("both connections to close", func() bool { return hanging.Load() == 0 })
}

func TestRequestThatWaitsForApprovalSaysSo(t *testing.T) {
	withoutCertManager(t)
	ns := cluster.Namespace(t)
	ca, scrape := ns.CA(), metricsOf(ns)
	request := ns.Issuer(ca).Request("web")
	ns.WaitEvent(request, "WaitingForApproval")
	ns.Await("the request to be counted", func() bool { return strings.Contains(scrape(), `"WaitingForApproval"} 1`) })
	ca.WantMessages("")
	request.Decide(cmapi.CertificateRequestConditionApproved)
	request.WaitIssued()
	ns.Await("it to be counted no more", func() bool { return !strings.Contains(scrape(), `"WaitingForApproval"} 1`) })
}
