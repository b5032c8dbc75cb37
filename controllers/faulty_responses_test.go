package controllers_test

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"strings"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

func expire(c *x509.Certificate) {
	c.NotBefore, c.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(-time.Minute)
}

// responding edits each CertResponse.
func responding(edit func(*pkicmp.CertResponse)) harness.BehaviorEdit {
	return harness.After(testca.OnEnrollment(func(x *testca.Exchange) { edit(x.CertResponse()) }))
}

func acceptModifications(spec *v1alpha1.IssuerSpec) {
	spec.Policy.GrantedModifications = v1alpha1.ModificationsAccept
}

func wantNoSecret(ns *harness.Namespace, certificate *harness.Certificate) {
	ns.T.Helper()
	if err := ns.TryGet(&corev1.Secret{ObjectMeta: ns.Meta(certificate.Spec.SecretName)}); !apierrors.IsNotFound(err) {
		ns.T.Errorf("Secret %s exists (%v)", certificate.Spec.SecretName, err)
	}
}

// wantRejected requires that the CA heard why its last certificate was refused.
func wantRejected(ns *harness.Namespace, ca *harness.CA, why string) {
	ns.T.Helper()
	issued := ca.Ledger.Certificates()
	if last := issued[len(issued)-1]; last.State != testca.Rejected || !strings.Contains(strings.Join(last.Rejection.Text, ""), why) {
		ns.T.Errorf("the CA's certificate is %s with %s, want rejected with %q", last.State, last.Rejection, why)
	}
}

// spoiled is a response that fails verification, though the CA has issued.
type spoiled struct {
	spoil testca.Hook
	says  string
}

var spoiledResponses = map[string]spoiled{
	"wrong nonce":          {func(x *testca.Exchange) { x.Response.Header.RecipNonce = pkicmp.NewNonce() }, "recipNonce"},
	"no recipNonce":        {func(x *testca.Exchange) { x.Response.Header.RecipNonce = nil }, "recipNonce"},
	"wrong transaction ID": {func(x *testca.Exchange) { x.Response.Header.TransactionID = pkicmp.NewNonce() }, "transaction ID"},
	"no transaction ID":    {func(x *testca.Exchange) { x.Response.Header.TransactionID = nil }, "transaction ID"},
	"no protection":        {func(x *testca.Exchange) { x.Protect(nil) }, "not protected"},
	"wrong MAC":            {func(x *testca.Exchange) { x.Protect(harness.MACWith("another password")) }, "MAC does not match"},
	"wrong signature": {func(x *testca.Exchange) {
		chain, _ := x509.ParseCertificates(x.Response.ExtraCerts[0])
		x.Protect(&pkicmp.Signer{Key: testca.ECDSA.Generate(), Chain: chain})
	}, "signature does not match"},
	"CMP version 1":      {func(x *testca.Exchange) { x.Response.Header.Version = 1 }, "version 1"},
	"wrong certReqId":    {func(x *testca.Exchange) { x.CertResponse().ID = 7 }, "certReqId"},
	"wrong body":         {func(x *testca.Exchange) { x.Response.Body.(*pkicmp.CertResponses).Kind = pkicmp.TypeKUP }, "kup"},
	"no response":        {func(x *testca.Exchange) { x.Response.Body.(*pkicmp.CertResponses).Responses = nil }, "0 responses"},
	"unasked pollRep":    {func(x *testca.Exchange) { x.Response.Body = &pkicmp.PollResponse{} }, "pollRep"},
	"empty CMP response": {func(x *testca.Exchange) { x.Raw = []byte{} }, "cannot be read"},
}

func TestResponseThatFailsVerificationYieldsNoSecret(t *testing.T) {
	harness.EachInProcess(t, spoiledResponses, func(_ *testing.T, ns *harness.Namespace, c spoiled) {
		ca := ns.CA(harness.After(testca.OnEnrollment(c.spoil)))
		certificate := ns.Issuer(ca, harness.Implicit).Certificate("web")
		certificate.Request(1).WaitFailed("outcome unknown", c.says, ca.WaitMessages(1)[0].TransactionID)
		wantNoSecret(ns, certificate)
		ca.WantMessages("p10cr")
	})
}

func TestResponseThatFailsVerificationIsAskedForAgain(t *testing.T) {
	type attempt struct {
		spoil testca.Hook
		want  string
	}
	wrongNonce := spoiledResponses["wrong nonce"].spoil
	harness.EachInProcess(t, map[string]attempt{
		"to the request": {testca.OnEnrollment(testca.Times(1, wrongNonce)), "p10cr p10cr certConf"},
		"to certConf":    {testca.On(pkicmp.TypeCertConf, testca.Times(1, wrongNonce)), "p10cr certConf certConf"},
	}, func(_ *testing.T, ns *harness.Namespace, c attempt) {
		ca := ns.CA(harness.After(c.spoil))
		ns.Issuer(ca).Request("web").WaitIssued()
		ca.WantMessages(c.want)
		ca.WantCertificates(testca.Confirmed)
	})
}

func TestResponseThatNeverVerifiesIsNeverConfirmed(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(harness.After(spoiledResponses["no protection"].spoil))
		certificate := ns.Issuer(ca, func(spec *v1alpha1.IssuerSpec) { spec.Transaction.MaximumDuration = "3s" }).Certificate("web")
		certificate.Request(1).WaitFailed("outcome unknown", "not protected")
		wantNoSecret(ns, certificate)
		ca.WantCertificates(testca.Unconfirmed)
	})
}

func TestMACOnTheResponseToASignedRequestFailsVerification(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(harness.After(func(x *testca.Exchange) { x.Protect(testca.MAC()) }))
		ns.Issuer(ca, harness.Signature, harness.Implicit).Request("web").WaitFailed("outcome unknown", "our request was signed")
	})
}

func TestImpostorYieldsNoSecret(t *testing.T) {
	type impostor struct {
		// pose returns the CA that responds in place of the trusted one.
		pose func(ns *harness.Namespace, trusted *harness.CA) *harness.CA
		says string
	}
	offeringItsRoot := func(habit harness.BehaviorEdit) func(*harness.Namespace, *harness.CA) *harness.CA {
		return func(ns *harness.Namespace, _ *harness.CA) *harness.CA {
			other := ns.CA(habit) // It has the same names as the trusted CA.
			other.Configure(edited(func(b *testca.Behavior) { b.CAPubs = []pkicmp.BodyType{pkicmp.TypeCP} },
				harness.After(func(x *testca.Exchange) { x.Response.ExtraCerts = append(x.Response.ExtraCerts, other.Root().Raw) })))
			return other
		}
	}
	signedBy := func(edit func(*x509.Certificate)) func(*harness.Namespace, *harness.CA) *harness.CA {
		return func(_ *harness.Namespace, trusted *harness.CA) *harness.CA {
			trusted.Configure(respondAs(trusted.NewClient("tenant.example.com", testca.ECDSA, edit)))
			return trusted
		}
	}
	harness.EachInProcess(t, map[string]impostor{
		"unrelated CA that signs":              {offeringItsRoot(signResponses), "does not chain to cmpTrust"},
		"unrelated CA that knows the password": {offeringItsRoot(harness.AsIs), "does not chain to cmpTrust"},
		"ordinary leaf of the same CA":         {signedBy(harness.AsIs), "may not respond for the CA"},
		"expired RA": {signedBy(func(c *x509.Certificate) {
			c.UnknownExtKeyUsage = []asn1.ObjectIdentifier{oidCMCRA}
			expire(c)
		}), "expired"},
	}, func(_ *testing.T, ns *harness.Namespace, c impostor) {
		trusted := ns.CA()
		issuer := ns.NewIssuer(v1alpha1.IssuerKind, trusted)
		responder := c.pose(ns, trusted)
		issuer.GetSpec().Endpoint.URL = responder.Server.URL()
		certificate := issuer.Create().Certificate("web")
		certificate.Request(1).WaitPending(c.says)
		wantNoSecret(ns, certificate)
		responder.WantCertificates(testca.Unconfirmed)
	})
}

func TestFaultyCertificateIsRejectedWhateverThePolicy(t *testing.T) {
	type faulty struct {
		edit func(*x509.Certificate)
		says string
	}
	harness.EachInProcess(t, map[string]faulty{
		"another key":           {func(c *x509.Certificate) { c.PublicKey = testca.ECDSA.Generate().Public() }, "another key"},
		"expired":               {expire, "expired"},
		"not valid for an hour": {func(c *x509.Certificate) { c.NotBefore = time.Now().Add(time.Hour) }, "not valid before"},
		"a CA":                  {func(c *x509.Certificate) { c.IsCA = true }, "CA certificate"},
		"an RA":                 {func(c *x509.Certificate) { c.UnknownExtKeyUsage = []asn1.ObjectIdentifier{oidCMCRA} }, "cmcRA"},
	}, func(_ *testing.T, ns *harness.Namespace, c faulty) {
		ca := ns.CA(harness.Certifying(c.edit))
		certificate := ns.Issuer(ca, acceptModifications).Certificate("web")
		certificate.Request(1).WaitFailed("CertificateRefused", c.says)
		wantNoSecret(ns, certificate)
		ca.WantMessages("p10cr certConf")
		wantRejected(ns, ca, c.says)
	})
}

func TestCAWhoseClockIsALittleAheadIsTolerated(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(harness.Certifying(func(c *x509.Certificate) { c.NotBefore = time.Now().Add(5 * time.Minute) }))
		ns.Issuer(ca).Request("web").Wait(cmapi.CertificateRequestReasonIssued)
		ca.WantCertificates(testca.Confirmed)
	})
}

func TestCSRThatAsksForACAWithoutIsCAIsNotSent(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA()
		constraints, err := pki.MarshalBasicConstraints(true, nil)
		ns.Must(err)
		ns.Issuer(ca).Request("web", func(r *harness.Request) {
			r.Spec.Request = ns.CSR(r.Key, &x509.CertificateRequest{DNSNames: []string{"web.example.com"}, ExtraExtensions: []pkix.Extension{constraints}})
		}).WaitFailed("InvalidRequest", "isCA")
		ca.WantMessages("")
	})
}

func TestCACertificateIsTakenWhenAskedFor(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		issuer := ns.Issuer(ns.CA(harness.Certifying(func(c *x509.Certificate) { c.IsCA = true })))
		if !issuer.Certificate("mesh", func(c *cmapi.Certificate) { c.Spec.IsCA = true }).WaitRevision(1).Certificate().IsCA {
			t.Error("the certificate is no CA's")
		}
	})
}

func TestKURWithUnchangedValidityLeavesTheSecretAlone(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(func(b *testca.Behavior) { b.KeepValidityOnKUR = true })
		certificate := ns.Issuer(ca, harness.KUR, acceptModifications).Certificate("web")
		first := certificate.WaitRevision(1)
		certificate.Renew()
		certificate.Request(2).WaitFailed("CertificateRefused", "validity")
		wantRejected(ns, ca, "validity")
		if !certificate.TLS().Certificate().Equal(first.Certificate()) {
			t.Error("the Secret has another certificate")
		}
	})
}

func TestImplicitlyConfirmedFaultyCertificateIsNamedForRevocation(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(harness.Certifying(func(c *x509.Certificate) { c.IsCA = true }))
		message := ns.Issuer(ca, harness.Implicit).Request("web").WaitFailed("revoke")
		ca.WantMessages("p10cr")
		if serial := ca.Ledger.Certificates()[0].SerialNumber.Text(16); !strings.Contains(strings.ToLower(message), serial) {
			t.Errorf("the message lacks the serial number %s: %s", serial, message)
		}
	})
}

func TestResponseWithoutAUsableCertificateFails(t *testing.T) {
	harness.EachInProcess(t, map[string]harness.BehaviorEdit{
		"accepted with none":   responding(func(r *pkicmp.CertResponse) { r.Certificate = nil }),
		"one that is no X.509": responding(func(r *pkicmp.CertResponse) { r.Certificate = []byte{0x30, 3, 2, 1, 0} }),
		"unknown status":       responding(func(r *pkicmp.CertResponse) { r.StatusInfo.Status = 42 }),
	}, func(t *testing.T, ns *harness.Namespace, habit harness.BehaviorEdit) {
		ca := ns.CA(habit)
		ns.Issuer(ca).Request("web").WaitFailed()
		for _, issued := range ca.Ledger.Certificates() {
			if issued.State.Accepted() {
				t.Error("the certificate was confirmed")
			}
		}
	})
}

func TestOptionalFieldsMayBeAbsent(t *testing.T) {
	protections := map[string]harness.SpecEdit{"MAC": harness.AsIs[v1alpha1.IssuerSpec], "signature": harness.Signature}
	harness.EachInProcess(t, protections, func(_ *testing.T, ns *harness.Namespace, protection harness.SpecEdit) {
		ca := ns.CA(delivering(testca.Delivery{DelayEnrollment: 2}), harness.After(func(x *testca.Exchange) {
			header := &x.Response.Header
			header.Sender, header.Recipient, header.Time, header.SenderKID = nil, nil, time.Time{}, nil
		}))
		ns.Issuer(ca, protection, pollEvery("100ms")).Request("web").WaitIssued()
		ca.WantMessages("p10cr pollReq pollReq certConf")
	})
}
