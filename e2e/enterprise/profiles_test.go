package enterprise

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"slices"
	"strings"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// profile is a CA that changes each certificate before it signs it.
func profile(edit func(*x509.Certificate)) harness.BehaviorEdit {
	return func(b *testca.Behavior) { b.Template = func(_ *testca.Exchange, c *x509.Certificate) { edit(c) } }
}

func dropping(id ...int) harness.BehaviorEdit {
	return profile(func(c *x509.Certificate) {
		c.ExtraExtensions = slices.DeleteFunc(c.ExtraExtensions, func(e pkix.Extension) bool { return e.Id.Equal(asn1.ObjectIdentifier(id)) })
	})
}

// endUser is the usages of EJBCA's default profile.
var endUser = profile(func(c *x509.Certificate) {
	c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageEmailProtection}
})

func raVerified(spec *v1alpha1.IssuerSpec) {
	harness.IR(spec)
	spec.Protocol.ProofOfPossession = v1alpha1.ProofRAVerified
}

func accepting(spec *v1alpha1.IssuerSpec) {
	spec.Policy.GrantedModifications = v1alpha1.ModificationsAccept
}

func raVerifiedAccepting(spec *v1alpha1.IssuerSpec) {
	raVerified(spec)
	accepting(spec)
}

func isCA(c *cmapi.Certificate) { c.Spec.IsCA = true }

func constrainedCA(c *cmapi.Certificate) {
	c.Spec.IsCA = true
	c.Spec.NameConstraints = &cmapi.NameConstraints{Critical: true, Permitted: &cmapi.NameConstraintItem{DNSDomains: []string{"team.example.com"}}}
}

func forServers(c *cmapi.Certificate) { c.Spec.Usages = []cmapi.KeyUsage{cmapi.UsageServerAuth} }

// fromIngress is a Certificate as ingress-shim makes them.
func fromIngress(c *cmapi.Certificate) { c.Spec.CommonName = "" }

func TestWrongCertificateIsRefused(t *testing.T) {
	type refusal struct {
		ca     harness.BehaviorEdit
		issuer harness.SpecEdit
		asked  harness.CertificateEdit
		text   string
	}
	harness.Each(t, &cluster, map[string]refusal{
		"no CA, by P10CR":     {dropping(2, 5, 29, 19), accepting, isCA, "CA"},
		"no CA, by IR":        {dropping(2, 5, 29, 19), harness.IR, isCA, "CA"},
		"no name constraints": {dropping(2, 5, 29, 30), raVerifiedAccepting, constrainedCA, "name constraints"},
		"only for clients":    {endUser, harness.IR, forServers, "grantedModifications"},
	}, func(_ *testing.T, ns *harness.Namespace, c refusal) {
		ca := ns.CA(c.ca)
		ns.Issuer(ca, c.issuer).Certificate("web", c.asked).Request(1).WaitFailed(c.text, "revoke")
		ca.WantCertificates(testca.Rejected)
	})
}

func TestSubCAIsDeliveredWithItsConstraints(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	got := ns.Issuer(ns.CA(), harness.IR).Certificate("web", constrainedCA).WaitRevision(1).Certificate()
	if !got.IsCA || !slices.Equal(got.PermittedDNSDomains, []string{"team.example.com"}) {
		t.Errorf("IsCA is %t, and the permitted domains are %q", got.IsCA, got.PermittedDNSDomains)
	}
}

// A CSR need not repeat what the request's spec says.
func TestTemplateCarriesTheSpecsUsagesAndCABit(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	issuer := ns.Issuer(ns.CA(), raVerified)
	server := issuer.Request("web", func(r *harness.Request) {
		r.Spec.Usages = []cmapi.KeyUsage{cmapi.UsageDigitalSignature, cmapi.UsageKeyEncipherment, cmapi.UsageServerAuth}
	})
	sub := issuer.Request("sub", func(r *harness.Request) { r.Spec.IsCA = true })
	// An ECDSA key cannot encipher.
	if got := server.WaitIssued().Certificate(); got.KeyUsage != x509.KeyUsageDigitalSignature || !slices.Equal(got.ExtKeyUsage, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}) {
		t.Errorf("the usages are %v and %v", got.KeyUsage, got.ExtKeyUsage)
	}
	if got := sub.WaitIssued().Certificate(); !got.IsCA || got.KeyUsage&x509.KeyUsageCertSign == 0 {
		t.Errorf("IsCA is %t, and the key usage %v", got.IsCA, got.KeyUsage)
	}
}

func TestMissingUsageIsAcceptedOnRequest(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA(endUser)
	ns.Issuer(ca, accepting).Certificate("web", forServers).WaitRevision(1)
	ca.WantCertificates(testca.Confirmed)
}

func waitWarning(ns *harness.Namespace, object metav1.Object, reason string, texts ...string) {
	ns.T.Helper()
	if event := ns.WaitEvent(object, reason, texts...); event.Type != corev1.EventTypeWarning {
		ns.T.Errorf("%s is of type %s", reason, event.Type)
	}
}

func TestCertificateThatCannotServeTLSGetsAWarning(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	certificate := ns.Issuer(ns.CA(endUser)).Certificate("web")
	certificate.WaitRevision(1)
	waitWarning(ns, certificate, "NotForTLS")
}

func lasting(d time.Duration) harness.CertificateEdit {
	return func(c *cmapi.Certificate) { c.Spec.Duration = &metav1.Duration{Duration: d} }
}

func sendsDuration(spec *v1alpha1.IssuerSpec) {
	harness.IR(spec)
	spec.Protocol.RequestedValidity = v1alpha1.ValidityDuration
}

func TestTwoYearsForAnHourGetsAWarning(t *testing.T) {
	harness.Each(t, &cluster, map[string]harness.SpecEdit{"ignored": sendsDuration, "not sent": accepting}, func(_ *testing.T, ns *harness.Namespace, edit harness.SpecEdit) {
		ca := ns.CA(func(b *testca.Behavior) { b.IgnoreValidity, b.DefaultLifetime = true, 730*24*time.Hour })
		certificate := ns.Issuer(ca, edit).Certificate("web", lasting(time.Hour))
		certificate.WaitRevision(1)
		waitWarning(ns, certificate, "LifetimeLongerThanAsked", "1h", "730d")
	})
}

func TestDurationThatWasNotSentWasNotAskedFor(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA(func(b *testca.Behavior) { b.DefaultLifetime = 365 * 24 * time.Hour })
	ca.RotateIntermediate(24 * time.Hour)
	certificate := ns.Issuer(ca).Certificate("web", lasting(90*24*time.Hour))
	wantWithout(t, ns.WaitEvent(certificate, "LifetimeCappedByCA").Message, "Asked for")
}

func TestCertificateWhoseConfirmationIsRefusedIsNotDelivered(t *testing.T) {
	harness.Each(t, &cluster, map[string]pkicmp.FailInfo{
		"badRequest": pkicmp.BadRequest, "badCertId": pkicmp.BadCertID, "transactionIdInUse": pkicmp.TransactionIDInUse,
	}, func(_ *testing.T, ns *harness.Namespace, failure pkicmp.FailInfo) {
		ca := ns.CA(harness.Before(testca.On(pkicmp.TypeCertConf, func(x *testca.Exchange) { x.Fail(failure, "not this one") })))
		ns.Issuer(ca).Request("web").WaitFailed("not this one")
		ca.WantMessages("p10cr certConf")
	})
}

func TestCommonNameAsTheCAWritesIt(t *testing.T) {
	harness.Each(t, &cluster, map[string]harness.CertificateEdit{
		"filled from the SANs": fromIngress,
		"in lower case": func(c *cmapi.Certificate) {
			c.Spec.CommonName, c.Spec.DNSNames = "Web.Example.COM", []string{"Web.Example.COM"}
		},
	}, func(_ *testing.T, ns *harness.Namespace, asked harness.CertificateEdit) {
		ca := ns.CA(profile(func(c *x509.Certificate) {
			c.Subject.CommonName, c.DNSNames = "web.example.com", []string{"web.example.com"}
		}))
		certificate := ns.Issuer(ca, harness.KUR).Certificate("web", asked)
		certificate.WaitRevision(1)
		certificate.Renew()
		certificate.WaitRevision(2)
		ca.WantMessages("p10cr certConf kur certConf")
	})
}

func TestCAThatDemandsACommonNameGetsOneByTheAdvice(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	imitation := testca.New(testca.Options{})
	imitation.Imitate(testca.EJBCARAMode)
	certificate := ns.Issuer(ns.Serve(imitation, testca.HTTP)).Certificate("web", fromIngress)
	ns.WaitEvent(certificate.Request(1), "", "commonName", "cert-manager.io/common-name")
	certificate.Edit(func(spec *cmapi.CertificateSpec) { spec.CommonName = "web.example.com" })
	certificate.WaitRevision(1)
}

func choosing(name string) harness.CertificateEdit {
	return func(c *cmapi.Certificate) { c.Annotations = map[string]string{v1alpha1.CertProfileAnnotation: name} }
}

func TestEachCertificateChoosesAListedProfile(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA()
	issuer := ns.Issuer(ca, func(spec *v1alpha1.IssuerSpec) {
		spec.Protocol.CertProfile, spec.Policy.CertProfiles = "usual", []string{"server"}
	})
	wantProfile := func(certificate *harness.Certificate, name string) {
		t.Helper()
		issued, _ := ca.Ledger.Certificate(certificate.WaitRevision(1).Certificate())
		want := pkicmp.CertProfileInfo(name)
		if !slices.ContainsFunc(ca.Ledger.Transaction(issued.TransactionID)[0].Request.Header.GeneralInfo, func(info pkicmp.Info) bool {
			return info.Type.Equal(want.Type) && bytes.Equal(info.Value, want.Value)
		}) {
			t.Errorf("%s was not requested with the profile %q", certificate.Name, name)
		}
	}
	plain, listed, unlisted := issuer.Certificate("plain"), issuer.Certificate("listed", choosing("server")), issuer.Certificate("unlisted", choosing("subca"))
	wantProfile(plain, "usual")
	wantProfile(listed, "server")

	unlisted.Request(1).WaitPending("subca", "certProfiles")
	for _, certificate := range ca.Ledger.Certificates() {
		if strings.HasPrefix(certificate.Subject.CommonName, "unlisted") {
			t.Error("a certificate was issued for the unlisted profile")
		}
	}
	issuer.Edit(func(spec *v1alpha1.IssuerSpec) { spec.Policy.CertProfiles = []string{"server", "subca"} })
	wantProfile(unlisted, "subca")
}
