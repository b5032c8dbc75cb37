package suite

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// webServer serves plain HTTP until the test ends.
func webServer(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestTLSFaultIsNamedAndFixed(t *testing.T) {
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

func TestResponseThatIsNoCMPIsDescribedPlainly(t *testing.T) {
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
		issuer := ns.Issuer(ca, harness.SendTo(url+"?token=private"))
		request := issuer.Request("web")
		if message := request.WaitPending(url, fmt.Sprint("HTTP ", c.status), c.contentType, c.says); strings.Contains(message, "private") {
			t.Errorf("the message quotes the page or the URL's query: %s", message)
		}
		ca.WantMessages("")
		issuer.Edit(harness.SendTo(ca.Server.URL()))
		request.WaitIssued()
	})
}

func TestBackupURLServesAfterAFailedHandshake(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	untrusted, backup := ns.Serve(testca.New(testca.Options{}), testca.HTTPS), ns.CA()
	ns.Issuer(backup, harness.SendTo(untrusted.Server.URL()), func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.BackupURL = backup.Server.URL() }).Request("web").WaitIssued()
	backup.WantMessages("p10cr certConf")
}
