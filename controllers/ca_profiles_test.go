package controllers_test

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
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

// A CSR need not repeat what the request's spec says.
func TestTemplateCarriesTheSpecsUsagesAndCABit(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		issuer := ns.Issuer(ns.CA(), harness.IR, func(spec *v1alpha1.IssuerSpec) { spec.Protocol.ProofOfPossession = v1alpha1.ProofRAVerified })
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
	})
}

func waitWarning(ns *harness.Namespace, object metav1.Object, reason string, texts ...string) {
	ns.T.Helper()
	if event := ns.WaitEvent(object, reason, texts...); event.Type != corev1.EventTypeWarning {
		ns.T.Errorf("%s is of type %s", reason, event.Type)
	}
}

func TestCertificateThatCannotServeTLSGetsAWarning(t *testing.T) {
	harness.InProcess(t, func(_ *testing.T, ns *harness.Namespace) {
		certificate := ns.Issuer(ns.CA(harness.Certifying(func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} }))).Certificate("web")
		certificate.WaitRevision(1)
		waitWarning(ns, certificate, "NotForTLS")
	})
}

func lasting(d time.Duration) harness.CertificateEdit {
	return func(c *cmapi.Certificate) { c.Spec.Duration = &metav1.Duration{Duration: d} }
}

func TestTwoYearsForAnHourGetsAWarning(t *testing.T) {
	harness.EachInProcess(t, map[string]harness.SpecEdit{"ignored": sendsDuration, "not sent": harness.AsIs[v1alpha1.IssuerSpec]}, func(_ *testing.T, ns *harness.Namespace, edit harness.SpecEdit) {
		ca := ns.CA(func(b *testca.Behavior) { b.IgnoreValidity, b.DefaultLifetime = true, 730*24*time.Hour })
		certificate := ns.Issuer(ca, edit).Certificate("web", lasting(time.Hour))
		certificate.WaitRevision(1)
		waitWarning(ns, certificate, "LifetimeLongerThanAsked", "1h", "730d")
	})
}

func sendsDuration(spec *v1alpha1.IssuerSpec) {
	harness.IR(spec)
	spec.Protocol.RequestedValidity = v1alpha1.ValidityDuration
}

func TestDurationThatWasNotSentWasNotAskedFor(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(func(b *testca.Behavior) { b.DefaultLifetime = 365 * 24 * time.Hour })
		ca.RotateIntermediate(24 * time.Hour)
		certificate := ns.Issuer(ca).Certificate("web", lasting(90*24*time.Hour))
		if event := ns.WaitEvent(certificate, "LifetimeCappedByCA"); strings.Contains(event.Message, "Asked for") {
			t.Errorf("the Event says %q", event.Message)
		}
	})
}

func TestCertificateWhoseConfirmationIsRefusedIsNotDelivered(t *testing.T) {
	harness.EachInProcess(t, map[string]pkicmp.FailInfo{
		"badRequest": pkicmp.BadRequest, "badCertId": pkicmp.BadCertID, "transactionIdInUse": pkicmp.TransactionIDInUse,
	}, func(_ *testing.T, ns *harness.Namespace, failure pkicmp.FailInfo) {
		ca := ns.CA(harness.Before(testca.On(pkicmp.TypeCertConf, func(x *testca.Exchange) { x.Fail(failure, "not this one") })))
		ns.Issuer(ca).Request("web").WaitFailed("not this one")
		ca.WantMessages("p10cr certConf")
	})
}

// fromIngress is a Certificate as ingress-shim makes them.
func fromIngress(c *cmapi.Certificate) { c.Spec.CommonName = "" }

func TestCommonNameAsTheCAWritesIt(t *testing.T) {
	harness.EachInProcess(t, map[string]harness.CertificateEdit{
		"filled from the SANs": fromIngress,
		"in lower case": func(c *cmapi.Certificate) {
			c.Spec.CommonName, c.Spec.DNSNames = "Web.Example.COM", []string{"Web.Example.COM"}
		},
	}, func(_ *testing.T, ns *harness.Namespace, asked harness.CertificateEdit) {
		ca := ns.CA(harness.Certifying(func(c *x509.Certificate) {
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
	harness.InProcess(t, func(_ *testing.T, ns *harness.Namespace) {
		imitation := testca.New(testca.Options{})
		imitation.Imitate(testca.EJBCARAMode)
		certificate := ns.Issuer(ns.Serve(imitation, testca.HTTP)).Certificate("web", fromIngress)
		ns.WaitEvent(certificate.Request(1), "", "commonName", "cert-manager.io/common-name")
		certificate.Edit(func(spec *cmapi.CertificateSpec) { spec.CommonName = "web.example.com" })
		certificate.WaitRevision(1)
	})
}

func TestKURKeepsWhatTheCAAddedToTheSubject(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(harness.Certifying(func(c *x509.Certificate) {
			c.Subject = pkix.Name{Organization: []string{"Example"}, CommonName: "web.example.com"}
		}))
		certificate := ns.Issuer(ca, harness.IR).Certificate("web")
		first := certificate.WaitRevision(1).Certificate()

		ca.Configure(func(b *testca.Behavior) { b.Template = nil }) // From here on it signs what is sent.
		certificate.Renew()
		if second := certificate.WaitRevision(2).Certificate(); !bytes.Equal(second.RawSubject, first.RawSubject) {
			t.Errorf("the subject went from %s to %s", first.Subject, second.Subject)
		}
		ca.WantMessages("ir certConf kur certConf")
		waitWarning(ns, certificate, "SubjectKept", "O=Example")

		// A change that the user did make is still one.
		certificate.Edit(func(spec *cmapi.CertificateSpec) { spec.Subject = &cmapi.X509Subject{Organizations: []string{"Other"}} })
		certificate.Request(3).WaitPending("KURRefused", "O=Other")
	})
}

func TestCertificateOfTheFormerCASignsNoKUR(t *testing.T) {
	harness.InProcess(t, func(_ *testing.T, ns *harness.Namespace) {
		issuer := ns.Issuer(ns.CA(), harness.IR)
		certificate := issuer.Certificate("web")
		certificate.WaitRevision(1)

		successor := ns.Serve(testca.New(testca.Options{Name: "Successor"}), testca.HTTP)
		ns.SetKey(issuer.Trust, "ca.crt", successor.RootsPEM())
		issuer.Edit(func(spec *v1alpha1.IssuerSpec) {
			spec.Endpoint.URL, spec.Protocol.Recipient = successor.Server.URL(), successor.Recipient()
		})
		issuer.WaitReady()
		certificate.Renew()
		certificate.Request(2).WaitPending("KURRefused", "cmpTrust", "renewalFallback")
		successor.WantMessages("")

		issuer.Edit(func(spec *v1alpha1.IssuerSpec) { spec.Protocol.RenewalFallback = v1alpha1.FallbackInitialEnrollment })
		certificate.WaitRevision(2)
		successor.WantMessages("ir certConf")
	})
}

func TestKeptAttributeIsJudgedByPolicyAndDroppedByEnrollingAnew(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA()
		issuer := ns.Issuer(ca, harness.IR)
		certificate := issuer.Certificate("web", func(c *cmapi.Certificate) { c.Spec.Subject = &cmapi.X509Subject{Organizations: []string{"Former"}} })
		secret := certificate.WaitRevision(1).Secret

		issuer.Edit(func(spec *v1alpha1.IssuerSpec) {
			spec.Policy.Allow = []v1alpha1.AllowRule{{DNSNames: []string{"*.example.com"}}}
		})
		certificate.Edit(func(spec *cmapi.CertificateSpec) { spec.Subject = nil })
		certificate.Request(2).WaitPending("PolicyDenied", "O=Former")

		ns.Delete(certificate.Certificate)
		ns.Delete(secret)
		if subject := issuer.Certificate("web").WaitRevision(1).Certificate().Subject; len(subject.Organization) > 0 {
			t.Errorf("the subject is still %s", subject)
		}
		ca.WantMessages("ir certConf ir certConf")
	})
}
