package enterprise

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

func TestKURKeepsWhatTheCAAddedToTheSubject(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA(profile(func(c *x509.Certificate) {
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
	ns.WaitEvent(certificate, "KURRefused", "O=Other")
}

func TestCertificateOfTheFormerCASignsNoKUR(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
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
}
