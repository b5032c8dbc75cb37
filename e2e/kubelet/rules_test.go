package kubelet

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"net/url"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

var drafts = map[string]func(node string) *draft{"client": clientDraft, "serving": servingDraft}

func withUsage(usage certificatesv1.KeyUsage) func(*draft) {
	return func(d *draft) { d.Usages = append(d.Usages, usage) }
}

func TestKubeletRequestRules(t *testing.T) {
	ns := cluster.Namespace(t)
	s := newSigners(ns, freshCA())
	const subject, usages = "the subject O=system:nodes", "the usages"
	for _, test := range []struct {
		name, only, want string
		edit             func(*draft)
	}{
		{"no organization", "", subject, func(d *draft) { d.Subject.Organization = nil }},
		{"another organization", "", subject, func(d *draft) { d.Subject.Organization = []string{"system:masters"} }},
		{"a second organization", "", subject, func(d *draft) { d.Subject.Organization = []string{"system:nodes", "system:masters"} }},
		{"no node's name", "", subject, func(d *draft) { d.Subject.CommonName = "admin" }},
		{"a second common name", "", subject, func(d *draft) {
			commonName := []int{2, 5, 4, 3}
			d.Subject.ExtraNames = []pkix.AttributeTypeAndValue{{Type: commonName, Value: "admin"}, {Type: commonName, Value: d.Subject.CommonName}}
		}},
		{"a DNS name", "client", "without SANs", func(d *draft) { d.DNSNames = []string{"node-1"} }},
		{"an address", "client", "without SANs", func(d *draft) { d.IPAddresses = []net.IP{net.IPv4(192, 0, 2, 1)} }},
		{"no SAN", "serving", "at least one DNS or IP SAN", func(d *draft) { d.DNSNames = nil }},
		{"an email address", "", "SAN", func(d *draft) { d.EmailAddresses = []string{"node@example.com"} }},
		{"a URI", "", "SAN", func(d *draft) { d.URIs = []*url.URL{{Scheme: "spiffe", Host: "example.com"}} }},
		{"server auth", "client", usages, withUsage(certificatesv1.UsageServerAuth)},
		{"client auth", "serving", usages, withUsage(certificatesv1.UsageClientAuth)},
		{"cert sign", "", usages, withUsage(certificatesv1.UsageCertSign)},
		{"no digital signature", "", usages, func(d *draft) { d.Usages = d.Usages[1:] }},
		{"no extended usage", "", usages, func(d *draft) { d.Usages = d.Usages[:1] }},
	} {
		for role, newDraft := range drafts {
			if test.only == "" || test.only == role {
				t.Logf("a %s request with %s", role, test.name)
				d := newDraft("node-1")
				test.edit(d)
				d.approved(ns).waitFailed(problem.InvalidRequest, d.SignerName, test.want)
			}
		}
	}
	s.clientCA.WantMessages("")
	s.servingCA.WantMessages("")

	for _, newDraft := range drafts {
		d := newDraft("node-1")
		withUsage(certificatesv1.UsageKeyEncipherment)(d) // As a kubelet with an RSA key asks.
		d.approved(ns).waitIssued()
	}
	byAddress := servingDraft("node-1")
	byAddress.DNSNames, byAddress.IPAddresses = nil, []net.IP{net.IPv4(192, 0, 2, 1), net.ParseIP("2001:db8::1")}
	byAddress.approved(ns).waitIssued()
}

func TestKubeletCertificateRules(t *testing.T) {
	ns := cluster.Namespace(t)
	// Accepting modifications must not loosen a node's identity.
	s := newSigners(ns, freshCA(), func(spec *v1alpha1.IssuerSpec) { spec.Policy.GrantedModifications = v1alpha1.ModificationsAccept })
	const profile = "the CA's profile must add"
	usages := func(usages ...x509.ExtKeyUsage) func(*x509.Certificate) {
		return func(c *x509.Certificate) { c.ExtKeyUsage = usages }
	}
	for _, test := range []struct {
		name, want string
		edit       func(*x509.Certificate)
	}{
		{"another node's name", "its subject", func(c *x509.Certificate) { c.Subject = nodeSubject("node-2") }},
		{"a further group", "its subject", func(c *x509.Certificate) {
			c.Subject = nodeSubject("node-1")
			c.Subject.Organization = append(c.Subject.Organization, "system:masters")
		}},
		{"a further SAN", "its SANs", func(c *x509.Certificate) { c.DNSNames = []string{"node-1", "kubernetes.default"} }},
		{"the CA bit", "it is a CA certificate", func(c *x509.Certificate) { c.IsCA = true }},
		{"no extended key usage", profile, usages()},
		{"both signers' usages", profile, usages(x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth)},
		{"any usage besides", profile, func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{c.ExtKeyUsage[0], x509.ExtKeyUsageAny} }},
	} {
		for role, ca := range map[string]*harness.CA{"client": s.clientCA, "serving": s.servingCA} {
			t.Logf("a %s certificate with %s", role, test.name)
			ca.Configure(func(b *testca.Behavior) { b.Template = func(_ *testca.Exchange, c *x509.Certificate) { test.edit(c) } })
			drafts[role]("node-1").approved(ns).waitFailed(problem.CertificateRefused, test.want)
			if issued := ca.Ledger.Certificates(); issued[len(issued)-1].State != testca.Rejected {
				t.Errorf("the CA holds it as %s, want it rejected", issued[len(issued)-1].State)
			}
		}
	}
}

func TestKubeletIssuersServeNothingElse(t *testing.T) {
	ns := cluster.Namespace(t)
	s := newSigners(ns, freshCA())
	const refusal = "serves nothing else"
	s.client.Request("web").WaitFailed(refusal)
	s.client.Certificate("app").Request(1).WaitFailed(refusal)
	workloadDraft(s.client).approved(ns).waitFailed(problem.NotPermitted, refusal)
	node := clientDraft("node-1")
	node.SignerName = workloadDraft(s.client).SignerName
	node.approved(ns).waitFailed(problem.NotPermitted, refusal)
	s.clientCA.WantMessages("")

	s.serving.Request("other").WaitFailed(refusal)
	s.servingCA.WantMessages("")
}

func TestSystemNamesAreRefusedElsewhere(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA()
	issuer := ns.Issuer(ca)
	for name, subject := range map[string]pkix.Name{
		"group":    {CommonName: "jo", Organization: []string{"staff", "system:masters"}},
		"user":     {CommonName: "system:kube-controller-manager"},
		"kubeadm":  {CommonName: "jo", Organization: []string{"kubeadm:cluster-admins"}},
		"node":     nodeSubject("node-1"),
		"spelling": {CommonName: "jo", Organization: []string{" System:masters"}},
	} {
		d := workloadDraft(issuer)
		d.Subject = subject
		d.approved(ns).waitFailed(problem.NotPermitted, "system: name")
		issuer.Request(name, func(r *harness.Request) { r.Spec.Request = d.Request }).WaitFailed("system: name")
	}
	ca.WantMessages("")

	ca.Configure(func(b *testca.Behavior) {
		b.Template = func(_ *testca.Exchange, c *x509.Certificate) {
			c.Subject = pkix.Name{CommonName: "added.example.com", Organization: []string{"system:masters"}}
		}
	})
	issuer.Request("added").WaitFailed("reserved for Kubernetes")
	ca.WantCertificates(testca.Rejected)
}
