package enterprise

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

const (
	onlyTLS12      = "SSLProtocol TLSv1.2\n"
	onlyTLS13      = "SSLProtocol TLSv1.3\n"
	certForAll     = "SSLVerifyClient require\n"
	certForOnePath = "<Location /cmp>\n" + certForAll + "</Location>\n"
)

func proxying(ns *harness.Namespace, directives string) *apache {
	ns.T.Helper()
	ca := ns.CA()
	return startApache(ns, ca, directives+"ProxyPass /cmp "+ca.Server.URL())
}

func withClientCertificate(spec *v1alpha1.IssuerSpec) {
	spec.Transport.TLS.ClientCertificateSecretRef = &v1alpha1.SecretRef{Name: spec.Transport.TLS.CASecretRef.Name}
}

func upTo(version v1alpha1.TLSVersion) harness.SpecEdit {
	return func(spec *v1alpha1.IssuerSpec) { spec.Transport.TLS.MaxVersion = version }
}

func TestClientCertificateForOnePathByRenegotiation(t *testing.T) {
	t.Parallel()
	front := proxying(cluster.Namespace(t), onlyTLS12+certForOnePath)
	issuer := front.newIssuer(withClientCertificate).Create()
	// The second finds a connection that has been renegotiated already.
	issuer.Request("first").WaitIssued()
	issuer.Request("second").WaitIssued()
	front.ca.WantMessages("p10cr certConf p10cr certConf")
}

// Under implicit confirmation a request that may have been served is never sent again, so each of
// these is issued only if its failure was known to be harmless.
func TestTLSFailureIsNamedAndTheAdviceWorks(t *testing.T) {
	type failure struct {
		directives string
		start, fix harness.SpecEdit
		advice     string
	}
	unchanged := func(*v1alpha1.IssuerSpec) {}
	harness.Each(t, &cluster, map[string]failure{
		"one path under TLS 1.3":      {certForOnePath, withClientCertificate, upTo(v1alpha1.TLSVersion12), "maxVersion"},
		"one path and no certificate": {onlyTLS12 + certForOnePath, unchanged, withClientCertificate, "clientCertificateSecretRef"},
		"no certificate, TLS 1.2":     {onlyTLS12 + certForAll, unchanged, withClientCertificate, "clientCertificateSecretRef"},
		"no certificate, TLS 1.3":     {onlyTLS13 + certForAll, unchanged, withClientCertificate, "clientCertificateSecretRef"},
		"no version in common":        {onlyTLS13, upTo(v1alpha1.TLSVersion12), upTo(v1alpha1.TLSVersion13), "maxVersion"},
	}, func(t *testing.T, ns *harness.Namespace, c failure) {
		front := proxying(ns, c.directives)
		issuer := front.newIssuer(harness.Implicit, c.start).Create()
		request := issuer.Request("web")
		wantWithout(t, request.WaitPending(c.advice), "may have")
		issuer.Edit(c.fix)
		request.WaitIssued()
		front.ca.WantMessages("p10cr")
	})
}

// Go quotes a malformed response in its error.
func TestWordsOfTLSInAResponseProveNothing(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA()
	garbling := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ca.ServeHTTP(httptest.NewRecorder(), r)
		if connection, _, err := http.NewResponseController(w).Hijack(); err == nil {
			fmt.Fprint(connection, "HTTP/1.1 200 OK\r\n remote error: tls: bad certificate\r\n\r\n")
			connection.Close()
		}
	}))
	t.Cleanup(garbling.Close)
	issuer := ns.Issuer(ca, harness.Implicit, func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.URL = garbling.URL + ca.Behavior().Path })
	issuer.Request("web").WaitFailed("OutcomeUnknown")
	ca.WantMessages("p10cr")
}

func TestBalancerGetsEachTransactionsCookieBack(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	// Like the nodes of one CA, neither knows the other's transactions.
	node := func(b *testca.Behavior) { b.IgnoreRecipient, b.DelayEnrollment = true, 1 }
	one, two := ns.CA(node), ns.CA(node)
	issuer := startApache(ns, one, fmt.Sprintf(`
Header add Set-Cookie "ROUTEID=.%%{BALANCER_WORKER_ROUTE}e; path=/; Secure" env=BALANCER_ROUTE_CHANGED
<Proxy balancer://nodes>
  BalancerMember http://%s route=1
  BalancerMember http://%s route=2
  ProxySet stickysession=ROUTEID
</Proxy>
ProxyPass /cmp balancer://nodes%s`, one.Server.Addr, two.Server.Addr, one.Behavior().Path)).newIssuer()
	issuer.Trust.Data["ca.crt"] = append(one.RootsPEM(), two.RootsPEM()...)

	issuer.Create().Request("first").WaitIssued()
	issuer.Request("second").WaitIssued()
	one.WantMessages("p10cr pollReq certConf")
	two.WantMessages("p10cr pollReq certConf")
}
