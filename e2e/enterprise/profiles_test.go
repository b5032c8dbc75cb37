package enterprise

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"slices"
	"strings"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

func dropping(id ...int) harness.BehaviorEdit {
	return harness.Certifying(func(c *x509.Certificate) {
		c.ExtraExtensions = slices.DeleteFunc(c.ExtraExtensions, func(e pkix.Extension) bool { return e.Id.Equal(asn1.ObjectIdentifier(id)) })
	})
}

// endUser is the usages of EJBCA's default profile.
var endUser = harness.Certifying(func(c *x509.Certificate) {
	c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageEmailProtection}
})

func accepting(spec *v1alpha1.IssuerSpec) {
	spec.Policy.GrantedModifications = v1alpha1.ModificationsAccept
}

func isCA(c *cmapi.Certificate) { c.Spec.IsCA = true }

func constrainedCA(c *cmapi.Certificate) {
	c.Spec.IsCA = true
	c.Spec.NameConstraints = &cmapi.NameConstraints{Critical: true, Permitted: &cmapi.NameConstraintItem{DNSDomains: []string{"team.example.com"}}}
}

func forServers(c *cmapi.Certificate) { c.Spec.Usages = []cmapi.KeyUsage{cmapi.UsageServerAuth} }

func TestWrongCertificateIsRefused(t *testing.T) {
	type refusal struct {
		ca     harness.BehaviorEdit
		issuer harness.SpecEdit
		asked  harness.CertificateEdit
		text   string
	}
	harness.Each(t, &cluster, map[string]refusal{
		"no CA, by P10CR":     {dropping(2, 5, 29, 19), accepting, isCA, "enroll by IR"},
		"no CA, by IR":        {dropping(2, 5, 29, 19), harness.IR, isCA, "no CA certificate"},
		"no name constraints": {dropping(2, 5, 29, 30), func(spec *v1alpha1.IssuerSpec) { harness.IR(spec); accepting(spec) }, constrainedCA, "name constraints"},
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

func TestMissingUsageIsAcceptedOnRequest(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA(endUser)
	ns.Issuer(ca, accepting).Certificate("web", forServers).WaitRevision(1)
	ca.WantCertificates(testca.Confirmed)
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
