package controllers_test

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/hex"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

var (
	oidCMCCA = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 3, 27}
	oidCMCRA = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 3, 28}
)

func signResponses(b *testca.Behavior) { b.SignMACResponses = true }

func respondAs(responder *testca.Identity) harness.BehaviorEdit {
	return func(b *testca.Behavior) { b.Responder, b.SignMACResponses = responder, true }
}

// listSigners gives the issuer a signerCertificatesSecretRef.
func listSigners(ns *harness.Namespace, issuer *harness.Issuer, certificates ...*x509.Certificate) {
	ns.T.Helper()
	ns.Create(&corev1.Secret{ObjectMeta: ns.Meta("signers"), Data: map[string][]byte{"ca.crt": testca.PEM(certificates...)}})
	issuer.Edit(func(spec *v1alpha1.IssuerSpec) {
		spec.CMPTrust.SignerCertificatesSecretRef = &v1alpha1.SecretKeyRef{Name: "signers"}
	})
}

func TestAuthorizedSignerIsAccepted(t *testing.T) {
	// Each case acts on a CA whose issuer exists already.
	harness.EachInProcess(t, map[string]func(*harness.CA, *harness.Issuer){
		"the CA under a new name": func(ca *harness.CA, _ *harness.Issuer) { ca.RotateIntermediate(365 * 24 * time.Hour) },
		"an RA with cmcRA": func(ca *harness.CA, _ *harness.Issuer) {
			ca.Configure(respondAs(ca.NewResponder("RA", testca.Ed25519)))
		},
		"an RA with cmcCA": func(ca *harness.CA, _ *harness.Issuer) {
			ca.Configure(respondAs(ca.NewClient("RA", testca.ECDSA, func(c *x509.Certificate) { c.UnknownExtKeyUsage = []asn1.ObjectIdentifier{oidCMCCA} })))
		},
		"the recipient": func(ca *harness.CA, issuer *harness.Issuer) {
			ca.Configure(respondAs(ca.NewClient("Gateway", testca.ECDSA)))
			issuer.Edit(func(spec *v1alpha1.IssuerSpec) { spec.Protocol.Recipient = ca.Recipient() })
			issuer.WaitReady()
		},
		"an RA that sends its certificate only once": func(ca *harness.CA, _ *harness.Issuer) {
			ca.Configure(edited(respondAs(ca.NewResponder("RA", testca.ECDSA)), func(b *testca.Behavior) { b.BareFollowUps = true }))
		},
	}, func(_ *testing.T, ns *harness.Namespace, arrange func(*harness.CA, *harness.Issuer)) {
		ca := ns.CA(signResponses)
		issuer := ns.Issuer(ca)
		arrange(ca, issuer)
		issuer.Request("web").WaitIssued()
		ca.WantMessages("p10cr certConf")
		ca.WantCertificates(testca.Confirmed)
	})
}

func TestResponseOfAnUnknownSignerIsKeptUntilTheSignerIsListed(t *testing.T) {
	harness.EachInProcess(t, map[string]harness.BehaviorEdit{
		"an ordinary certificate": harness.AsIs[testca.Behavior],
		"one that is not sent":    func(b *testca.Behavior) { b.OmitSigner = true },
	}, func(t *testing.T, ns *harness.Namespace, habit harness.BehaviorEdit) {
		ca := ns.CA(habit)
		issuer, gateway := ns.Issuer(ca), ca.NewClient("Gateway", testca.ECDSA)
		ca.Configure(respondAs(gateway))
		request := issuer.Request("web")
		request.WaitPending("UnverifiedAnswer", "CN=Gateway", "signerCertificatesSecretRef")
		ca.WantCertificates(testca.Unconfirmed)
		listSigners(ns, issuer, gateway.Certificate())
		request.WaitIssued()
		ca.WantCertificates(testca.Confirmed)
		if sent := len(ca.Ledger.Enrollments()); sent != 1 {
			t.Errorf("the request was sent %d times", sent)
		}
	})
}

func TestListedSignerIsPinnedAndIsNoAnchor(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca, stranger := ns.CA(), testca.New(testca.Options{Name: "Stranger"})
		issuer, responder := ns.Issuer(ca), stranger.NewResponder("Stranger RA", testca.ECDSA)
		listSigners(ns, issuer, responder.Certificate(), stranger.Intermediate().Certificate(), stranger.Root())
		ca.Configure(respondAs(responder))
		issuer.WaitReady().Request("pinned").WaitIssued()

		ca.Configure(respondAs(stranger.NewResponder("Unlisted RA", testca.ECDSA)))
		issuer.Request("unlisted").WaitPending("UnverifiedAnswer", "CN=Unlisted RA", "CN=Stranger Root CA 1")

		ca.Configure(edited(respondAs(responder), responding(func(r *pkicmp.CertResponse) {
			issued, err := x509.ParseCertificate(r.Certificate)
			ns.Must(err)
			forged, err := stranger.Intermediate().Sign(issued)
			ns.Must(err)
			r.Certificate = forged.Raw
		})))
		issuer.Request("forged").WaitPending("UntrustedCertificate", "CN=Stranger Root CA 1", "cmpTrust.caSecretRef")
		ca.WantMessages("p10cr certConf p10cr p10cr")
	})
}

func TestMissingIntermediateIsAskedForOnce(t *testing.T) {
	harness.EachInProcess(t, map[string]harness.BehaviorEdit{
		"of the certificate": harness.AsIs[testca.Behavior],
		"of the signer":      edited(signResponses, func(b *testca.Behavior) { b.OmitSigner = true }),
	}, func(t *testing.T, ns *harness.Namespace, habit harness.BehaviorEdit) {
		ca := ns.CA(habit, func(b *testca.Behavior) { b.OmitChain = true })
		issuer := ns.Issuer(ca)
		for _, name := range []string{"first", "second"} {
			if chain := issuer.Request(name).WaitIssued().Chain; len(chain) != 2 || !chain[1].Equal(ca.Intermediate().Certificate()) {
				t.Errorf("request %s got %d certificates, want the leaf and the intermediate", name, len(chain))
			}
		}
		ca.WantMessages("p10cr genm certConf p10cr certConf")
	})
}

func TestIntermediateThatTheCAWillNotGiveCanBeListed(t *testing.T) {
	harness.EachInProcess(t, map[string]harness.BehaviorEdit{
		"empty response": func(b *testca.Behavior) { b.NoCACerts = true },
		"no genm":        func(b *testca.Behavior) { b.Unsupported = []pkicmp.BodyType{pkicmp.TypeGenM} },
	}, func(_ *testing.T, ns *harness.Namespace, habit harness.BehaviorEdit) {
		ca := ns.CA(habit, func(b *testca.Behavior) { b.OmitChain = true })
		issuer := ns.Issuer(ca)
		request := issuer.Request("web")
		request.WaitPending("UntrustedCertificate", "CN=Test Issuing CA 1", "signerCertificatesSecretRef")
		listSigners(ns, issuer, ca.Intermediate().Certificate())
		request.WaitIssued()
		ca.WantCertificates(testca.Confirmed)
	})
}

// pssSigner signs with RSASSA-PSS, SHA-256 and a salt of 32 bytes.
type pssSigner struct{ *pkicmp.Signer }

func (p pssSigner) Identify(m *pkicmp.Message) (err error) {
	if err = p.Signer.Identify(m); err == nil {
		m.Header.ProtectionAlg, err = hex.DecodeString("304106092a864886f70d01010a3034a00f300d06096086480165030402010500" +
			"a11c301a06092a864886f70d010108300d06096086480165030402010500a203020120")
	}
	return err
}

func (p pssSigner) Protect(_, protectedPart []byte) ([]byte, error) {
	digest := sha256.Sum256(protectedPart)
	return p.Key.Sign(rand.Reader, digest[:], &rsa.PSSOptions{Hash: crypto.SHA256, SaltLength: sha256.Size})
}

func TestRSAPSSResponsesAndCertificates(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.Serve(testca.New(testca.Options{Key: testca.RSA}), testca.HTTP)
		ca.Configure(func(b *testca.Behavior) {
			b.Template = func(_ *testca.Exchange, c *x509.Certificate) { c.SignatureAlgorithm = x509.SHA384WithRSAPSS }
			b.After = func(x *testca.Exchange) { x.Protect(pssSigner{ca.Intermediate().Signer()}) }
		})
		ns.Issuer(ca).Request("web").WaitIssued()
		ca.WantMessages("p10cr certConf")
		ca.WantCertificates(testca.Confirmed)
	})
}

func TestCertificateThatCouldRespondForTheCAIsNeverRequested(t *testing.T) {
	withUsage := func(usage asn1.ObjectIdentifier) *x509.CertificateRequest {
		value, err := asn1.Marshal([]asn1.ObjectIdentifier{usage})
		if err != nil {
			t.Fatal(err)
		}
		return &x509.CertificateRequest{Subject: pkix.Name{CommonName: "web"}, ExtraExtensions: []pkix.Extension{{Id: asn1.ObjectIdentifier{2, 5, 29, 37}, Value: value}}}
	}
	harness.EachInProcess(t, map[string]*x509.CertificateRequest{
		"the recipient's name":           {Subject: pkix.Name{Organization: []string{"Example"}, CommonName: "Test Issuing CA 1"}},
		"the recipient's name respelled": {Subject: pkix.Name{Organization: []string{"EXAMPLE"}, CommonName: "test  issuing ca 1"}},
		"cmcRA":                          withUsage(oidCMCRA),
		"cmcCA":                          withUsage(oidCMCCA),
	}, func(_ *testing.T, ns *harness.Namespace, csr *x509.CertificateRequest) {
		ca := ns.CA()
		ns.Issuer(ca).Request("web", func(r *harness.Request) { r.Spec.Request = ns.CSR(r.Key, csr) }).WaitFailed("NotPermitted")
		ca.WantMessages("")
	})
}
