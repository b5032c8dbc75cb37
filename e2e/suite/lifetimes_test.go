package suite

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
)

func asksForDuration(spec *v1alpha1.IssuerSpec) {
	harness.IR(spec)
	spec.Protocol.RequestedValidity = v1alpha1.ValidityDuration
}

func lastingHours(hours int) harness.CertificateEdit {
	return func(c *cmapi.Certificate) {
		c.Spec.Duration = &metav1.Duration{Duration: time.Duration(hours) * time.Hour}
	}
}

func TestLifetimeCappedByCA(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.Serve(testca.New(testca.Options{IntermediateLifetime: 22 * 24 * time.Hour}), testca.HTTP)
	issuer := ns.Issuer(ca, asksForDuration)
	wantIssuingCA := func(name string) {
		t.Helper()
		end := ca.Intermediate().Certificate().NotAfter
		if got := issuer.GetStatus().IssuingCA; got == nil || !strings.Contains(got.Subject, name) || !got.NotAfter.Time.Equal(end) {
			t.Errorf("status.issuingCA is %+v, want %s until %s", got, name, end)
		}
		ns.Await("the CA's expiry in the metrics", func() bool { return caExpiryMetric(ns, issuer) == end.Unix() })
	}

	short := issuer.Certificate("short", lastingHours(24))
	short.WaitRevision(1)
	issuer.WaitCondition(v1alpha1.ConditionLifetimesCapped, metav1.ConditionFalse, "")
	wantIssuingCA("Test Issuing CA 1")

	long := issuer.Certificate("long", lastingHours(720))
	leaf := long.WaitRevision(1).Certificate()
	expiry := lifetime.Timestamp(ca.Intermediate().Certificate().NotAfter)
	for _, object := range []metav1.Object{long, long.Request(1)} {
		event := ns.WaitEvent(object, "LifetimeCappedByCA",
			"Asked for 30d", "granted "+lifetime.Format(leaf.NotAfter.Sub(leaf.NotBefore)), "Test Issuing CA 1", expiry)
		if event.Type != corev1.EventTypeWarning {
			t.Errorf("the Event is of type %s, want a Warning", event.Type)
		}
	}
	capped := issuer.WaitCondition(v1alpha1.ConditionLifetimesCapped, metav1.ConditionTrue, "", "Test Issuing CA 1", expiry)
	ns.WaitEvent(issuer, capped.Reason, "cuts certificates short")
	for _, event := range ns.Events(short) {
		if strings.HasPrefix(event.Reason, "Lifetime") {
			t.Errorf("a certificate that got all it asked for has the Event %s: %s", event.Reason, event.Message)
		}
	}

	ca.RotateIntermediate(365 * 24 * time.Hour)
	long.Renew()
	long.WaitRevision(2)
	issuer.WaitCondition(v1alpha1.ConditionLifetimesCapped, metav1.ConditionFalse, "")
	wantIssuingCA("Test Issuing CA 2")
}

func TestLifetimeCappedByPolicy(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	issuer := ns.Issuer(ns.CA(func(b *testca.Behavior) { b.MaxLifetime = 7 * 24 * time.Hour }), asksForDuration)
	certificate := issuer.Certificate("web", lastingHours(720))
	certificate.WaitRevision(1)
	ns.WaitEvent(certificate, "LifetimeCappedByPolicy", "Asked for 30d", "granted 7d", "policy")
	issuer.WaitCondition(v1alpha1.ConditionLifetimesCapped, metav1.ConditionFalse, "")
}

// caExpiryMetric is zero while the issuer has no such series.
func caExpiryMetric(ns *harness.Namespace, issuer *harness.Issuer) int64 {
	ns.T.Helper()
	request, err := http.NewRequestWithContext(ns.T.Context(), http.MethodGet, "https://"+cluster.Controller.MetricsAddress+"/metrics", nil)
	ns.Must(err)
	request.Header.Set("Authorization", "Bearer "+cluster.Config.BearerToken)
	selfSigned := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	response, err := selfSigned.RoundTrip(request)
	ns.Must(err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	ns.Must(err)
	_, rest, _ := strings.Cut(string(page), fmt.Sprintf("cmp_issuer_ca_expiry_timestamp_seconds{issuer=%q} ", ns.Name+"/"+issuer.GetName()))
	value, _, _ := strings.Cut(rest, "\n")
	seconds, _ := strconv.ParseFloat(value, 64)
	return int64(seconds)
}
