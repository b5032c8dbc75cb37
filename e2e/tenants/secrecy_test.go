package tenants

import (
	"crypto/x509"
	"encoding/base64"
	"strings"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

func TestViewerSeesNeitherTheIssuersSecretsNorARefusedCertificate(t *testing.T) {
	t.Parallel()
	const token = "token-in-the-query"
	ns := cluster.Namespace(t)
	ca := ns.CA()
	shared := ns.ClusterIssuer(ca, func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.URL += "?key=" + token })
	shared.Request("issued").WaitIssued()
	ca.Configure(func(b *testca.Behavior) {
		b.Template = func(_ *testca.Exchange, c *x509.Certificate) { c.IsCA, c.BasicConstraintsValid = true, true }
	})
	shared.Request("refused").WaitFailed("revoke")
	refused := ca.Ledger.Certificates()[1]
	ca.Server.Close()
	shared.Request("unreachable").WaitPending("connect")

	seen, ok := newUser(ns, "view").kubectl("", "get", "cmptransactions,certificaterequests,events", "--output=json")
	if !ok || !strings.Contains(seen, "CMPTransaction") || !strings.Contains(seen, ca.Server.URL()) {
		t.Fatal(seen)
	}
	hidden := map[string]string{"the token": token, "the password": testca.Password, "the reference": `"` + testca.Reference + `"`}
	for shift := range 3 { // Base64 has three spellings of the same bytes.
		hidden["the refused certificate"+strings.Repeat(" ", shift)] = base64.StdEncoding.EncodeToString(refused.Signature[shift : shift+30])
	}
	for what, text := range hidden {
		if strings.Contains(seen, text) {
			t.Errorf("the viewer sees %s", what)
		}
	}
}
