package tenants

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"strings"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

func ownHostsOnly(spec *v1alpha1.IssuerSpec) {
	spec.Policy.Allow = []v1alpha1.AllowRule{{DNSNames: []string{"*.{namespace}.example.com"}}}
}

func hostOf(ns *harness.Namespace) string { return "web." + ns.Name + ".example.com" }

// request is the user's own CertificateRequest, which no webhook of ours sees.
func (u user) request(issuer *harness.Issuer, name string, csr x509.CertificateRequest, edits ...func(*cmapi.CertificateRequestSpec)) *harness.Request {
	u.ns.T.Helper()
	request := &cmapi.CertificateRequest{ObjectMeta: u.ns.Meta(name), Spec: cmapi.CertificateRequestSpec{
		IssuerRef: issuer.Ref(), Request: u.ns.CSR(testca.ECDSA.Generate(), &csr),
	}}
	for _, edit := range edits {
		edit(&request.Spec)
	}
	return u.ns.RequestAs(u.name, request)
}

func TestThirtyTeamsOnOneRule(t *testing.T) {
	t.Parallel()
	operator := cluster.Namespace(t)
	shared := operator.ClusterIssuer(operator.CA(), ownHostsOnly)
	teams := make([]*harness.Namespace, 30)
	for i := range teams {
		teams[i] = cluster.Namespace(t)
	}
	var everyTeamsHost strings.Builder
	for _, team := range teams {
		fmt.Fprintf(&everyTeamsHost, `---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: %[1]s}
spec: {secretName: %[1]s, dnsNames: [%[2]s], privateKey: {algorithm: ECDSA, rotationPolicy: Always},
  issuerRef: {group: cmp-issuer.io, kind: CMPClusterIssuer, name: %[3]s}}
`, team.Name, hostOf(team), shared.GetName())
	}
	for _, team := range teams {
		output, _ := newUser(team, "edit").kubectl(everyTeamsHost.String(), "apply", "--server-side", "--filename=-")
		if refused := strings.Count(output, "permits dnsNames [*."+team.Name+".example.com]"); refused != len(teams)-1 {
			t.Fatalf("%s was refused %d names: %s", team.Name, refused, output)
		}
	}
	for _, team := range teams {
		secret := &corev1.Secret{ObjectMeta: team.Meta(team.Name)}
		team.Eventually(func() error { return team.TryGet(secret) })
		leaf, err := pki.DecodeX509CertificateBytes(secret.Data[corev1.TLSCertKey])
		team.Must(err)
		team.Must(leaf.VerifyHostname(hostOf(team)))
	}
}

func TestControllerEnforcesThePolicyOnApprovedRequests(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca, tenant, own := ns.CA(), newUser(ns, "edit"), []string{hostOf(ns)}
	shared := ns.ClusterIssuer(ca, ownHostsOnly)
	template := asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 311, 20, 2}
	msExtReq := pkix.AttributeTypeAndValueSET{
		Type: asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 311, 2, 1, 14}, Value: [][]pkix.AttributeTypeAndValue{{{Type: template, Value: []byte("SubCA")}}},
	}

	var lifted []*harness.Request
	for name, tc := range map[string]struct {
		csr     x509.CertificateRequest
		spec    cmapi.CertificateRequestSpec
		refusal string
	}{
		"other-host":  {csr: x509.CertificateRequest{DNSNames: []string{"web.other.example.com"}}, refusal: "policy.allow"},
		"wildcard":    {csr: x509.CertificateRequest{DNSNames: []string{"*.example.com"}}, refusal: "policy.allow"},
		"common-name": {csr: x509.CertificateRequest{DNSNames: own, Subject: pkix.Name{CommonName: "admin"}}, refusal: "CN=admin"},
		"sub-ca":      {x509.CertificateRequest{DNSNames: own}, cmapi.CertificateRequestSpec{IsCA: true}, "policy.allowCA"},
		"ocsp":        {x509.CertificateRequest{DNSNames: own}, cmapi.CertificateRequestSpec{Usages: []cmapi.KeyUsage{cmapi.UsageOCSPSigning}}, "policy.allowCA"},
		"extension": {
			csr: x509.CertificateRequest{DNSNames: own, ExtraExtensions: []pkix.Extension{{Id: template, Value: asn1.NullBytes}}}, refusal: template.String(),
		},
		"ms-ext-req": {
			csr:     x509.CertificateRequest{DNSNames: own, Attributes: []pkix.AttributeTypeAndValueSET{msExtReq}}, //nolint:staticcheck // Nothing else adds an attribute.
			refusal: msExtReq.Type.String(),
		},
	} {
		request := tenant.request(shared, name, tc.csr, func(spec *cmapi.CertificateRequestSpec) { spec.IsCA, spec.Usages = tc.spec.IsCA, tc.spec.Usages })
		request.WaitPending(tc.refusal)
		if name == "other-host" || name == "extension" {
			lifted = append(lifted, request)
		}
	}
	ca.WantMessages("")

	shared.Edit(func(spec *v1alpha1.IssuerSpec) {
		spec.Policy.Allow[0].DNSNames = append(spec.Policy.Allow[0].DNSNames, "web.other.example.com")
		spec.Policy.AllowedExtensions = []string{template.String()}
	})
	for _, request := range lifted {
		request.WaitIssued()
	}
	ca.WantCertificates(testca.Confirmed, testca.Confirmed)
}

func TestNobodyGetsTheSubjectOfTheCAOrOfTheIssuersCredential(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca, tenant := ns.CA(), newUser(ns, "edit")
	shared := ns.ClusterIssuer(ca, harness.Signature, func(spec *v1alpha1.IssuerSpec) { spec.Policy.AllowCA = new(true) })
	for i, holder := range []*testca.Identity{ca.Client, ca.Intermediate()} {
		for _, isCA := range []bool{false, true} {
			tenant.request(shared, fmt.Sprintf("request-%d-%t", i, isCA), x509.CertificateRequest{RawSubject: holder.Certificate().RawSubject},
				func(spec *cmapi.CertificateRequestSpec) { spec.IsCA = isCA }).WaitFailed("subject")
		}
	}
	ca.WantMessages("")
}

// cert-manager's webhook checks a CertificateRequest's usages, but nothing checks a Kubernetes CSR's.
func TestUsagesThatNoApproverSawAreRefused(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA()
	clientAuth, err := pki.MarshalExtKeyUsage([]x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}, nil)
	ns.Must(err)
	csr := &certificatesv1.CertificateSigningRequest{ObjectMeta: metav1.ObjectMeta{Name: ns.Name}, Spec: certificatesv1.CertificateSigningRequestSpec{
		SignerName: "cmpclusterissuers.cmp-issuer.io/" + ns.ClusterIssuer(ca).GetName(),
		Request:    ns.CSR(testca.ECDSA.Generate(), &x509.CertificateRequest{DNSNames: []string{hostOf(ns)}, ExtraExtensions: []pkix.Extension{clientAuth}}),
		Usages:     []certificatesv1.KeyUsage{certificatesv1.UsageServerAuth},
	}}
	ns.Create(csr)
	csr.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue}}
	ns.Must(cluster.Client.SubResource("approval").Update(t.Context(), csr))
	ns.Await("the CSR to fail", func() bool {
		ns.Get(csr)
		return strings.Contains(fmt.Sprint(csr.Status.Conditions), "no approver saw")
	})
	ca.WantMessages("")
}

func TestNoTenantGetsANodesOrAnAdministratorsIdentity(t *testing.T) {
	ns := cluster.Namespace(t)
	ca, tenant := ns.CA(), newUser(ns, "edit")
	serving, clients, other := ns.ClusterIssuer(ca), ns.ClusterIssuer(ca), ns.ClusterIssuer(ca)
	restartController(t, sandbox.WithArgs("--kubelet-serving-issuer="+serving.GetName(), "--kubelet-client-issuer="+clients.GetName()))
	for name, issuer := range map[string]*harness.Issuer{"serving": serving, "client": clients} {
		tenant.request(issuer, name, x509.CertificateRequest{DNSNames: []string{"node-1"}}).WaitFailed("serves nothing else")
	}
	for i, group := range []string{"system:masters", "kubeadm:cluster-admins"} {
		tenant.request(other, fmt.Sprint("group-", i), x509.CertificateRequest{Subject: pkix.Name{CommonName: "me", Organization: []string{group}}}).WaitFailed(group)
	}
	ca.WantMessages("")
}

func TestIssuerOfAnotherNamespaceCannotBeNamed(t *testing.T) {
	t.Parallel()
	ns, other := cluster.Namespace(t), cluster.Namespace(t)
	ca, tenant := other.CA(), newUser(ns, "edit")
	theirs := other.Issuer(ca)
	for i, name := range []string{theirs.GetName(), other.Name + "/" + theirs.GetName(), other.Name + "." + theirs.GetName()} {
		tenant.request(theirs, fmt.Sprint("request-", i), x509.CertificateRequest{DNSNames: []string{hostOf(other)}}, func(spec *cmapi.CertificateRequestSpec) {
			spec.IssuerRef = cmmeta.IssuerReference{Group: v1alpha1.Group, Kind: v1alpha1.IssuerKind, Name: name}
		}).WaitPending("CMPIssuer")
	}
	ca.WantMessages("")
}
