package controllers_test

import (
	"bytes"
	"crypto"
	"encoding/asn1"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// edited applies several edits as one.
func edited[T any](edits ...func(*T)) func(*T) {
	return func(value *T) {
		for _, edit := range edits {
			edit(value)
		}
	}
}

func enrollByCR(spec *v1alpha1.IssuerSpec) { spec.Protocol.InitialEnrollment = v1alpha1.OperationCR }

func raVerified(spec *v1alpha1.IssuerSpec) {
	spec.Protocol.ProofOfPossession = v1alpha1.ProofRAVerified
}

func TestCREnrollsAndKURRenewsWithTheProfile(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA()
		harness.IssueAndRenew(ns.Issuer(ca, enrollByCR, harness.Signature, func(spec *v1alpha1.IssuerSpec) { spec.Protocol.CertProfile = "TLS server ü" }))
		ca.WantMessages("cr certConf kur certConf")
		for _, message := range ca.Ledger.Enrollments() {
			request := harness.CRMFOf(message)
			if profile := message.Request.Header.CertProfile(); profile != "TLS server ü" || request.RAVerified || !request.Template.NotAfter.IsZero() {
				t.Errorf("the %s has profile %q, raVerified %t and notAfter %s; want the profile, a proof and no validity",
					message.Type, profile, request.RAVerified, request.Template.NotAfter)
			}
		}
	})
}

func TestRAVerifiedServesARequestWithoutOwner(t *testing.T) {
	harness.EachInProcess(t, map[string]harness.SpecEdit{"ir": harness.IR, "cr": enrollByCR}, func(t *testing.T, ns *harness.Namespace, operation harness.SpecEdit) {
		ca := ns.CA(func(b *testca.Behavior) { b.RAVerified = testca.RAVerifiedNever })
		request := ns.Issuer(ca, operation, raVerified).Request("web")
		request.WaitPending("badPOP", "raVerified")
		ca.Configure(func(b *testca.Behavior) { b.RAVerified = testca.RAVerifiedAlways })
		request.WaitIssued()
		ca.WantCertificates(testca.Confirmed)
		if sent := harness.CRMFOf(ca.Ledger.Enrollments()[0]); !sent.RAVerified || sent.Proof != nil {
			t.Error("the request was not raVerified")
		}
	})
}

func TestRefusedRAVerifiedIsFixedByASignedProof(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(func(b *testca.Behavior) { b.RAVerified = testca.RAVerifiedNever })
		issuer := ns.Issuer(ca, harness.IR, raVerified)
		certificate := issuer.Certificate("web")
		request := certificate.Request(1)
		request.WaitPending("badPOP")
		issuer.Edit(func(spec *v1alpha1.IssuerSpec) { spec.Protocol.ProofOfPossession = v1alpha1.ProofSignature })
		certificate.WaitRevision(1)
		ca.WantCertificates(testca.Confirmed)
		if request.Transaction().Spec.ConfigurationDigest == "" {
			t.Error("the transaction is not bound to the key that it used")
		}
	})
}

func TestMACSuiteIsSentAsConfigured(t *testing.T) {
	type suite struct {
		edit harness.SpecEdit
		want pkicmp.MACSuite
	}
	harness.EachInProcess(t, map[string]suite{
		"PBM default": {harness.AsIs[v1alpha1.IssuerSpec], pkicmp.MACSuite{Derivation: crypto.SHA256, HMAC: crypto.SHA256, Iterations: 1024}},
		"PBM chosen": {func(spec *v1alpha1.IssuerSpec) {
			spec.Protection.PasswordBasedMac.Algorithm = v1alpha1.PasswordBasedMacAlgorithm{OWF: v1alpha1.SHA512, MAC: v1alpha1.HMACSHA384, IterationCount: new(int32(500))}
		}, pkicmp.MACSuite{Derivation: crypto.SHA512, HMAC: crypto.SHA384, Iterations: 500}},
		"PBMAC1 default": {harness.PBMAC1, pkicmp.MACSuite{PBMAC1: true, Derivation: crypto.SHA256, HMAC: crypto.SHA256, Iterations: 1024}},
		"PBMAC1 chosen": {edited(harness.PBMAC1, func(spec *v1alpha1.IssuerSpec) {
			spec.Protection.PBMAC1.Algorithm = v1alpha1.PBMAC1Algorithm{PRF: v1alpha1.HMACSHA384, MAC: v1alpha1.HMACSHA512, IterationCount: new(int32(2000))}
		}), pkicmp.MACSuite{PBMAC1: true, Derivation: crypto.SHA384, HMAC: crypto.SHA512, Iterations: 2000}},
	}, func(_ *testing.T, ns *harness.Namespace, c suite) {
		// Servers respond with a suite of their own, as OpenSSL's does with this one.
		ca := ns.CA(func(b *testca.Behavior) {
			b.ResponseSuite = &pkicmp.MACSuite{Derivation: crypto.SHA256, HMAC: crypto.SHA1, Iterations: 500}
		})
		ns.Issuer(ca, c.edit).Request("web").WaitIssued()
		ca.WantMessages("p10cr certConf")
		wantOnlySuite(ns, ca, c.want)
	})
}

func wantOnlySuite(ns *harness.Namespace, ca *harness.CA, want pkicmp.MACSuite) {
	ns.T.Helper()
	for _, message := range ca.Ledger.Messages() {
		got, err := message.Request.MACSuite()
		if got.KeyLength = 0; err != nil || got != want {
			ns.T.Errorf("the %s came with %v (%v), want %v", message.Type, got, err, want)
		}
	}
}

func TestSenderOfAMACRequest(t *testing.T) {
	type sender struct{ configured, want string }
	harness.EachInProcess(t, map[string]sender{
		"default":    {"", "CN=" + testca.Reference},
		"configured": {"CN=Cluster 7,O=Example", "CN=Cluster 7,O=Example"},
	}, func(t *testing.T, ns *harness.Namespace, c sender) {
		ca := ns.CA()
		ns.Issuer(ca, func(spec *v1alpha1.IssuerSpec) { spec.Protocol.Sender = c.configured }).Request("web").WaitIssued()
		if got := ca.Ledger.Messages()[0].Request.Header.Sender.String(); got != c.want {
			t.Errorf("the sender is %q, want %q", got, c.want)
		}
	})
}

func TestRequestedValidityIsTheCertificatesDuration(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		const duration = 49 * time.Hour
		ca := ns.CA()
		issuer := ns.Issuer(ca, harness.IR, func(spec *v1alpha1.IssuerSpec) { spec.Protocol.RequestedValidity = v1alpha1.ValidityDuration })
		harness.IssueAndRenew(issuer, func(c *cmapi.Certificate) { c.Spec.Duration = &metav1.Duration{Duration: duration} })
		ca.WantMessages("ir certConf kur certConf")
		for _, issued := range ca.Ledger.Certificates() {
			if got := issued.NotAfter.Sub(issued.NotBefore); got != duration {
				t.Errorf("the %s got a lifetime of %s, want %s", issued.Operation, got, duration)
			}
		}
	})
}

func TestSignatureDigestGovernsProtectionAndProof(t *testing.T) {
	type digest struct {
		configured v1alpha1.Digest
		client     testca.KeyType
		key        cmapi.CertificatePrivateKey
		want       asn1.ObjectIdentifier
	}
	p384 := cmapi.CertificatePrivateKey{Algorithm: cmapi.ECDSAKeyAlgorithm, Size: 384}
	harness.EachInProcess(t, map[string]digest{
		"follows a P-384 key": {"", testca.ECDSAP384, p384, asn1.ObjectIdentifier{1, 2, 840, 10045, 4, 3, 3}},
		"SHA256 with P-384":   {v1alpha1.SHA256, testca.ECDSAP384, p384, asn1.ObjectIdentifier{1, 2, 840, 10045, 4, 3, 2}},
		"SHA512 with RSA":     {v1alpha1.SHA512, testca.RSA, cmapi.CertificatePrivateKey{Algorithm: cmapi.RSAKeyAlgorithm}, asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 1, 13}},
	}, func(t *testing.T, ns *harness.Namespace, c digest) {
		ca := ns.CA()
		ca.Client = ca.NewClient("Bootstrap Client", c.client)
		issuer := ns.Issuer(ca, harness.IR, harness.Signature, func(spec *v1alpha1.IssuerSpec) { spec.Protocol.SignatureDigest = c.configured })
		harness.IssueAndRenew(issuer, func(certificate *cmapi.Certificate) { certificate.Spec.PrivateKey = &c.key })
		want, err := asn1.Marshal(c.want)
		ns.Must(err)
		ca.WantMessages("ir certConf kur certConf")
		for _, message := range ca.Ledger.Messages() {
			if !bytes.Contains(message.Request.Header.ProtectionAlg, want) || testca.IsEnrollment(message.Type) && !bytes.Contains(harness.CRMFOf(message).ProofAlg, want) {
				t.Errorf("the %s has a signature that is not %s", message.Type, c.want)
			}
		}
	})
}

func TestImplicitConfirmationCountsOnlyIfAskedAndGranted(t *testing.T) {
	type confirmation struct {
		edit     harness.SpecEdit
		behavior harness.BehaviorEdit
		messages string
		state    testca.State
	}
	harness.EachInProcess(t, map[string]confirmation{
		"granted":               {harness.Implicit, harness.AsIs[testca.Behavior], "p10cr", testca.Implicit},
		"declined":              {harness.Implicit, func(b *testca.Behavior) { b.DeclineImplicit = true }, "p10cr certConf", testca.Confirmed},
		"granted after a delay": {harness.Implicit, func(b *testca.Behavior) { b.DelayEnrollment = 1 }, "p10cr pollReq", testca.Implicit},
		"granted unasked": {harness.AsIs[v1alpha1.IssuerSpec], harness.After(testca.OnEnrollment(func(x *testca.Exchange) {
			x.Response.Header.GeneralInfo = []pkicmp.Info{pkicmp.ImplicitConfirmInfo()}
		})), "p10cr certConf", testca.Confirmed},
	}, func(_ *testing.T, ns *harness.Namespace, c confirmation) {
		ca := ns.CA(c.behavior)
		ns.Issuer(ca, c.edit).Request("web").WaitIssued()
		ca.WantMessages(c.messages)
		ca.WantCertificates(c.state)
	})
}
