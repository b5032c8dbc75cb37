package controllers_test

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"slices"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// modification is a change by the CA that policy.grantedModifications decides about.
type modification struct {
	habit harness.BehaviorEdit
	says  string
}

var modifications = map[string]modification{
	"grantedWithMods": {responding(func(r *pkicmp.CertResponse) { r.StatusInfo.Status = pkicmp.GrantedWithMods }), "grantedWithMods"},
	"common name":     {harness.Certifying(func(c *x509.Certificate) { c.Subject.CommonName = "other.example.com" }), "other.example.com"},
	"added DNS name":  {harness.Certifying(func(c *x509.Certificate) { c.DNSNames = []string{"web.example.com", "*.example.com"} }), "DNS:*.example.com"},
	"added address": {harness.Certifying(func(c *x509.Certificate) {
		c.DNSNames, c.IPAddresses = []string{"web.example.com"}, []net.IP{net.IPv4(192, 0, 2, 7)}
	}), "IP:192.0.2.7"},
	"missing SAN": {harness.Certifying(func(c *x509.Certificate) { c.DNSNames = []string{} }), `lack "DNS:web.example.com"`},
}

func TestModificationIsRejectedByDefault(t *testing.T) {
	harness.EachInProcess(t, modifications, func(_ *testing.T, ns *harness.Namespace, c modification) {
		ca := ns.CA(c.habit)
		certificate := ns.Issuer(ca).Certificate("web")
		certificate.Request(1).WaitFailed("CertificateRefused", c.says, "grantedModifications")
		wantNoSecret(ns, certificate)
		wantRejected(ns, ca, c.says)
	})
}

func TestModificationIsAcceptedOnRequest(t *testing.T) {
	harness.EachInProcess(t, modifications, func(_ *testing.T, ns *harness.Namespace, c modification) {
		ca := ns.CA(c.habit)
		ns.Issuer(ca, acceptModifications).Request("web").WaitIssued()
		ca.WantCertificates(testca.Confirmed)
	})
}

func TestCommonNameCopiedIntoTheSANsIsNoModification(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(harness.Certifying(func(c *x509.Certificate) { c.DNSNames = []string{"web.example.com"} }))
		harness.IssueAndRenew(ns.Issuer(ca, harness.KUR), func(c *cmapi.Certificate) { c.Spec.DNSNames = nil })
		ca.WantMessages("p10cr certConf kur certConf")
	})
}

func TestOtherSubjectChangeIsAcceptedWithAWarning(t *testing.T) {
	renewals := map[string]v1alpha1.Operation{"P10CR": v1alpha1.OperationP10CR, "KUR": v1alpha1.OperationKUR}
	harness.EachInProcess(t, renewals, func(t *testing.T, ns *harness.Namespace, renewal v1alpha1.Operation) {
		ca := ns.CA(harness.Certifying(func(c *x509.Certificate) {
			c.Subject = pkix.Name{CommonName: "web.example.com", Organization: []string{"Added"}}
		}))
		certificate := ns.Issuer(ca, func(spec *v1alpha1.IssuerSpec) { spec.Protocol.Renewal = renewal }).Certificate("web")
		certificate.WaitRevision(1)
		if event := ns.WaitEvent(certificate, "SubjectChanged", "O=Added"); event.Type != corev1.EventTypeWarning {
			t.Errorf("the Event is %s, want a Warning", event.Type)
		}
		certificate.Renew()
		if certificate.WaitRevision(2); renewal == v1alpha1.OperationKUR {
			ns.WaitEvent(certificate, "SubjectKept", "O=Added")
		}
	})
}

func TestUntrustedCertificateIsSavedAndJudgedAgain(t *testing.T) {
	type confirmation struct {
		edit          harness.SpecEdit
		before, after testca.State
	}
	harness.EachInProcess(t, map[string]confirmation{
		"explicit": {harness.AsIs[v1alpha1.IssuerSpec], testca.Unconfirmed, testca.Confirmed},
		"implicit": {harness.Implicit, testca.Implicit, testca.Implicit},
	}, func(t *testing.T, ns *harness.Namespace, c confirmation) {
		ca := ns.CA()
		issuer := ns.Issuer(ca, c.edit)
		ca.RotateRoot(48*time.Hour, 24*time.Hour)
		request := issuer.Request("web")
		request.WaitPending("UntrustedCertificate", "CN=Test Root CA 2", "cmpTrust.caSecretRef")
		ca.WantCertificates(c.before)

		ns.SetKey(issuer.Trust, "ca.crt", ca.RootsPEM())
		issued := request.WaitIssued()
		ca.WantCertificates(c.after)
		want := []*x509.Certificate{ca.Ledger.Certificates()[0].Certificate, ca.Intermediate().Certificate()}
		if !slices.EqualFunc(issued.Chain, want, (*x509.Certificate).Equal) || !slices.Equal(request.Status.CA, testca.PEM(ca.Root())) {
			t.Error("want the leaf and its intermediate, and as CA only the root that they end in")
		}
	})
}

func TestUntrustedCertificateIsRejectedAtMaximumDuration(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA()
		issuer := ns.Issuer(ca, pollEvery("200ms"), func(spec *v1alpha1.IssuerSpec) { spec.Transaction.MaximumDuration = "1s" })
		ca.RotateRoot(48*time.Hour, 24*time.Hour)
		issuer.Request("web").WaitFailed("CertificateRefused", "maximumDuration")
		wantRejected(ns, ca, "cmpTrust")
	})
}

func TestChainIsBuiltFromCertificatesInAnyOrder(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca, stranger := ns.CA(), testca.New(testca.Options{})
		ca.Configure(harness.After(testca.OnEnrollment(func(x *testca.Exchange) {
			x.Response.ExtraCerts = [][]byte{ca.Root().Raw, stranger.Intermediate().Certificate().Raw, x.CertResponse().Certificate, {0x30, 0}, ca.Intermediate().Certificate().Raw}
		})))
		if issued := ns.Issuer(ca).Request("web").WaitIssued(); len(issued.Chain) != 2 || !issued.Chain[1].Equal(ca.Intermediate().Certificate()) {
			t.Errorf("got %d certificates, want the leaf and its intermediate", len(issued.Chain))
		}
	})
}

func TestOfTwoChainsTheLongerLastingIsDelivered(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca, retiring := ns.CA(), testca.New(testca.Options{Name: "Retiring"}).NewClient("Retiring CA", testca.ECDSA, func(c *x509.Certificate) {
			c.IsCA, c.BasicConstraintsValid, c.KeyUsage, c.ExtKeyUsage = true, true, x509.KeyUsageCertSign, nil
		})
		template := *ca.Intermediate().Certificate()
		template.NotAfter = time.Now().Add(time.Hour)
		crossed, err := retiring.Sign(&template)
		ns.Must(err)
		ca.Configure(harness.After(func(x *testca.Exchange) {
			x.Response.ExtraCerts = [][]byte{crossed.Raw, ca.Intermediate().Certificate().Raw}
		}))
		issuer := ns.NewIssuer(v1alpha1.IssuerKind, ca)
		issuer.Trust.Data["ca.crt"] = testca.PEM(retiring.Certificate(), ca.Root())
		if issued := issuer.Create().Request("web").WaitIssued(); !issued.Root.Equal(ca.Root()) {
			t.Errorf("the chain ends in %s, through a CA that expires at %s", issued.Root.Subject, issued.Chain[1].NotAfter)
		}
	})
}

func TestIssuingCAMayBeTheAnchor(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(signResponses)
		issuer, anchor := ns.NewIssuer(v1alpha1.IssuerKind, ca), ca.Intermediate().Certificate()
		issuer.Trust.Data["ca.crt"] = testca.PEM(anchor)
		if issued := issuer.Create().Request("web").WaitIssued(); len(issued.Chain) != 2 || !issued.Root.Equal(anchor) {
			t.Errorf("got %d certificates under %s, want the leaf and the issuing CA, under the issuing CA", len(issued.Chain), issued.Root.Subject)
		}
	})
}
