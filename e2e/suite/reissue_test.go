package suite

import (
	"crypto/x509"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

func TestRestoredCertificateIsRenewedByKUR(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA(func(b *testca.Behavior) { b.OneTimeSecret = true })
	issuer := ns.Issuer(ca, harness.IR)
	original := issuer.Certificate("web")
	first, request := original.WaitRevision(1), original.Request(1)

	// A backup holds the Secret and the Certificate's spec, but no status and no request.
	ns.Delete(original.Certificate)
	ns.Await("the request to go with its Certificate", func() bool { return ns.TryGet(request.CertificateRequest) != nil })
	restored := issuer.Certificate("web")
	restored.WaitRevision(0)
	restored.Renew()
	restored.WaitRevision(1)
	ca.WantMessages("ir certConf kur certConf")
	if !first.Certificate().Equal(ca.Ledger.Certificates()[1].Replaces) {
		t.Error("the kur did not replace the restored certificate")
	}
}

func TestChangeOfIssuerRef(t *testing.T) {
	harness.Each(t, &cluster, map[string]bool{"to the same CA": true, "to another CA": false}, func(_ *testing.T, ns *harness.Namespace, sameCA bool) {
		former := ns.CA()
		certificate := ns.Issuer(former).Certificate("web")
		certificate.WaitRevision(1)
		next, want := former, "p10cr certConf kur certConf"
		if !sameCA {
			next, want = ns.CA(), "ir certConf"
		}
		ref := ns.ClusterIssuer(next, harness.IR).Ref()
		certificate.Edit(func(spec *cmapi.CertificateSpec) { spec.IssuerRef = ref })
		certificate.WaitRevision(2)
		next.WantMessages(want)
	})
}

func TestRefusedKURGoesAheadByEitherWayOut(t *testing.T) {
	type wayOut struct {
		take func(*harness.Issuer, *harness.Certificate)
		want string
	}
	harness.Each(t, &cluster, map[string]wayOut{
		"undoing the change": {func(_ *harness.Issuer, certificate *harness.Certificate) {
			certificate.Edit(func(spec *cmapi.CertificateSpec) { spec.DNSNames = spec.DNSNames[:1] })
		}, "kur"},
		"renewalFallback": {func(issuer *harness.Issuer, _ *harness.Certificate) {
			issuer.Edit(func(spec *v1alpha1.IssuerSpec) { spec.Protocol.RenewalFallback = v1alpha1.FallbackInitialEnrollment })
		}, "ir"},
	}, func(_ *testing.T, ns *harness.Namespace, c wayOut) {
		ca := ns.CA()
		issuer := ns.Issuer(ca, harness.IR)
		certificate := issuer.Certificate("web")
		certificate.WaitRevision(1)
		certificate.Edit(func(spec *cmapi.CertificateSpec) { spec.DNSNames = append(spec.DNSNames, "new.example.com") })
		certificate.Request(2).WaitPending("KURRefused", "new.example.com")
		c.take(issuer, certificate)
		certificate.WaitRevision(2)
		ca.WantMessages("ir certConf " + c.want + " certConf")
	})
}

func TestP10CRNeedsNoAccessToTheWorkloadNamespace(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA()
	issuer := ns.ClusterIssuer(ca, func(spec *v1alpha1.IssuerSpec) { spec.CredentialNamespaces = nil })
	certificate := issuer.Certificate("web")
	certificate.WaitRevision(1)
	certificate.Renew()
	certificate.WaitRevision(2)
	ca.WantMessages("p10cr certConf p10cr certConf")

	// There really is none.
	issuer.Edit(harness.KUR)
	issuer.WaitReady()
	certificate.Renew()
	certificate.Request(3).WaitPending("SecretForbidden", ns.Name)
}

func TestKURNeedsNoneOfTheIssuersCredentials(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA()
	issuer := ns.Issuer(ca, harness.KUR)
	certificate := issuer.Certificate("web")
	certificate.WaitRevision(1)
	issuer.Edit(func(spec *v1alpha1.IssuerSpec) { spec.Protection.PasswordBasedMac.SecretRef.Name = "spent" })
	issuer.WaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, "RenewalsOnly")
	certificate.Renew()
	certificate.WaitRevision(2)
	ca.WantMessages("p10cr certConf kur certConf")
}

func TestCertificateThatCannotSignAKURIsFlaggedOnArrival(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA(harness.Certifying(func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageKeyAgreement }))
	certificate := ns.Issuer(ca, harness.KUR).Certificate("web")
	certificate.WaitRevision(1)
	ns.WaitEvent(certificate, "KURAtRisk", "next renewal will be refused", "digitalSignature")
}
