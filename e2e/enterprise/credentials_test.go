package enterprise

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

const password = "open-sesame"

// Each form of a file is tested in signer/keyfile. These show that an issuer reads them.
func TestCredentialsAsCAsHandThemOut(t *testing.T) {
	const export = "pkcs12 -export -in tls.crt -inkey tls.key -passout pass:" + password
	type form struct {
		signature v1alpha1.SignatureProtection
		// commands make the Secret's entries, and passwordKey is where the password goes.
		commands    map[string]string
		passwordKey string
	}
	harness.Each(t, &cluster, map[string]form{
		"PKCS 12":     {v1alpha1.SignatureProtection{PKCS12Key: "me.p12"}, map[string]string{"me.p12": export}, "password"},
		"old PKCS 12": {v1alpha1.SignatureProtection{PKCS12Key: "me.pfx", PasswordKey: "pin"}, map[string]string{"me.pfx": export + " -legacy"}, "pin"},
		"an encrypted key and PKCS 7": {v1alpha1.SignatureProtection{}, map[string]string{
			"tls.key": "pkcs8 -topk8 -in tls.key -passout pass:" + password, "tls.crt": "crl2pkcs7 -nocrl -certfile tls.crt",
		}, "password"},
	}, func(t *testing.T, ns *harness.Namespace, c form) {
		ca := ns.CA()
		issuer := ns.NewIssuer(v1alpha1.IssuerKind, ca)
		c.signature.SecretRef.Name = issuer.Credentials.Name
		issuer.GetSpec().Protection = v1alpha1.Protection{Signature: &c.signature}
		issuer.Credentials.Data = map[string][]byte{}
		for key, command := range c.commands {
			issuer.Credentials.Data[key] = files{"tls.crt": ca.Client.ChainPEM(), "tls.key": ca.Client.KeyPEM()}.openssl(ns, command)
		}
		issuer.Create().WaitCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, "InvalidCredentials", "passwordKey")

		request := issuer.Request("web")
		ns.SetKey(issuer.Credentials, c.passwordKey, []byte("not-"+password))
		wantWithout(t, request.WaitPending("the password does not open it"), password)

		ns.SetKey(issuer.Credentials, c.passwordKey, []byte(password+"\n"))
		request.WaitIssued()
		ca.WantCertificates(testca.Confirmed)
		if signer := ca.Ledger.Messages()[0].Signer; !signer.Equal(ca.Client.Certificate()) {
			t.Errorf("the request was signed by %s", signer.Subject)
		}
	})
}
