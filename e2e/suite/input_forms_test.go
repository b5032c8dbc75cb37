package suite

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

func TestRecipientAsPeoplePasteIt(t *testing.T) {
	harness.Each(t, &cluster, map[string]string{
		"RFC 4514 reversed": "O=Example,CN=Test Issuing CA 1",
		"spaced":            "O = Example, CN = Test Issuing CA 1",
		"spaced reversed":   "CN = Test Issuing CA 1, O = Example",
		"OpenSSL 3.2":       "subject=O=Example, CN=Test Issuing CA 1\n",
		"slashes":           "/O=Example/CN=Test Issuing CA 1",
		"slashes reversed":  "/CN=Test Issuing CA 1/O=Example",
		"lower case":        "cn=Test Issuing CA 1,o=Example",
		"multiline":         "subject=\n    organizationName          = Example\n    commonName                = Test Issuing CA 1\n",
	}, func(t *testing.T, ns *harness.Namespace, recipient string) {
		ca := ns.CA()
		ns.Issuer(ca, func(spec *v1alpha1.IssuerSpec) { spec.Protocol.Recipient = recipient }).Request("web").WaitIssued()
		if got := ca.Ledger.Messages()[0].Request.Header.Recipient.String(); got != ca.Recipient() {
			t.Errorf("the first message went to %q, want %q", got, ca.Recipient())
		}
	})
}

// Each form of a file is tested in signer/keyfile. These show that every Secret is read that way.
func TestSecretsAsPeopleHaveThem(t *testing.T) {
	windows := func(text []byte) []byte {
		annotated := bytes.ReplaceAll(text, []byte("-----BEGIN"), []byte("Bag Attributes\n    friendlyName: x\n-----BEGIN"))
		return append([]byte("\ufeff"), bytes.ReplaceAll(annotated, []byte("\n"), []byte("\r\n"))...)
	}
	harness.Each(t, &cluster, map[string]func(*harness.Namespace, *harness.CA, *harness.Issuer){
		"line ends after the password": func(_ *harness.Namespace, _ *harness.CA, issuer *harness.Issuer) {
			issuer.Credentials.Data["reference"], issuer.Credentials.Data["secret"] = []byte(testca.Reference+"\n"), []byte(testca.Password+"\r\n")
		},
		"PEM from Windows": func(_ *harness.Namespace, _ *harness.CA, issuer *harness.Issuer) {
			harness.Signature(issuer.GetSpec())
			for _, data := range []map[string][]byte{issuer.Credentials.Data, issuer.Trust.Data, issuer.TLS.Data} {
				for key := range data {
					data[key] = windows(data[key])
				}
			}
		},
		"DER under other keys": func(ns *harness.Namespace, ca *harness.CA, issuer *harness.Issuer) {
			spec := issuer.GetSpec()
			harness.Signature(spec)
			signature := spec.Protection.Signature
			signature.CertificateKey, signature.PrivateKeyKey, signature.ChainKey, spec.CMPTrust.CASecretRef.Key = "me.cer", "me.der", "chain.cer", "root.cer"
			key, err := x509.MarshalECPrivateKey(ca.Client.Key.(*ecdsa.PrivateKey))
			ns.Must(err)
			issuer.Credentials.Data = map[string][]byte{"me.cer": ca.Client.Chain[0].Raw, "me.der": key, "chain.cer": ca.Client.Chain[1].Raw}
			issuer.Trust.Data = map[string][]byte{"root.cer": ca.Root().Raw}
		},
		"chain with the root first": func(_ *harness.Namespace, ca *harness.CA, issuer *harness.Issuer) {
			harness.Signature(issuer.GetSpec())
			issuer.Credentials.Data["tls.crt"] = slices.Concat(ca.RootsPEM(), testca.PEM(ca.Client.Chain[1], ca.Client.Chain[0]))
			issuer.TLS.Data["tls.crt"] = testca.PEM(ca.TLSRoot(), ca.TLSClient().Certificate())
		},
	}, func(t *testing.T, ns *harness.Namespace, save func(*harness.Namespace, *harness.CA, *harness.Issuer)) {
		ca := ns.Serve(testca.New(testca.Options{}), testca.MutualTLS)
		issuer := ns.NewIssuer(v1alpha1.IssuerKind, ca)
		save(ns, ca, issuer)
		issuer.Create().Request("web").WaitIssued()
		ca.WantMessages("p10cr certConf")
		sent := ca.Ledger.Messages()[0].Request.ExtraCerts
		if signed := issuer.GetSpec().Protection.Signature != nil; signed && !bytes.HasPrefix(bytes.Join(sent, nil), slices.Concat(ca.Client.Chain[0].Raw, ca.Client.Chain[1].Raw)) {
			t.Error("extraCerts does not start with the signer and its issuer")
		}
	})
}

func TestUnusableKeyIsNamedWithItsFix(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	issuer := ns.NewIssuer(v1alpha1.IssuerKind, ns.CA(), harness.Signature)
	issuer.Credentials.Data["tls.key"] = pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: []byte("sealed")})
	issuer.Create().WaitCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, "InvalidCredentials", issuer.Credentials.Name, "tls.key", "encrypted")
}
