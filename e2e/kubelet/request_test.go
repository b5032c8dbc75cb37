package kubelet

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// draft is a CertificateSigningRequest yet to be made.
type draft struct {
	x509.CertificateRequest
	certificatesv1.CertificateSigningRequestSpec
}

func nodeSubject(node string) pkix.Name {
	return pkix.Name{Organization: []string{"system:nodes"}, CommonName: "system:node:" + node}
}

func clientDraft(node string) *draft {
	d := &draft{}
	d.Subject, d.SignerName = nodeSubject(node), certificatesv1.KubeAPIServerClientKubeletSignerName
	d.Usages = []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth}
	return d
}

func servingDraft(node string) *draft {
	d := &draft{}
	d.Subject, d.DNSNames, d.SignerName = nodeSubject(node), []string{node}, certificatesv1.KubeletServingSignerName
	d.Usages = []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageServerAuth}
	return d
}

// workloadDraft goes to an issuer under its own signer name.
func workloadDraft(issuer *harness.Issuer) *draft {
	d := servingDraft("web.example.com")
	d.Subject, d.SignerName = pkix.Name{CommonName: "web.example.com"}, "cmpclusterissuers.cmp-issuer.io/"+issuer.GetName()
	if issuer.GetNamespace() != "" {
		d.SignerName = "cmpissuers.cmp-issuer.io/" + issuer.GetNamespace() + "." + issuer.GetName()
	}
	return d
}

type request struct {
	*certificatesv1.CertificateSigningRequest
	ns *harness.Namespace
}

func (d *draft) createAs(ns *harness.Namespace, author client.Client) *request {
	ns.T.Helper()
	d.Request = ns.CSR(testca.ECDSA.Generate(), &d.CertificateRequest)
	csr := &certificatesv1.CertificateSigningRequest{ObjectMeta: metav1.ObjectMeta{GenerateName: ns.Name + "-"}, Spec: d.CertificateSigningRequestSpec}
	ns.Must(author.Create(ns.T.Context(), csr))
	return &request{csr, ns}
}

// approved is the administrator's own request, approved.
func (d *draft) approved(ns *harness.Namespace) *request {
	ns.T.Helper()
	return d.createAs(ns, cluster.Client).decide(certificatesv1.CertificateApproved)
}

func (r *request) decide(decision certificatesv1.RequestConditionType) *request {
	r.ns.T.Helper()
	r.Status.Conditions = append(r.Status.Conditions,
		certificatesv1.CertificateSigningRequestCondition{Type: decision, Status: corev1.ConditionTrue, Reason: "Test"})
	r.ns.Must(cluster.Client.SubResource("approval").Update(r.ns.T.Context(), r.CertificateSigningRequest))
	return r
}

// outcome waits for a certificate or a failure, and returns the failure.
func (r *request) outcome() (failure *certificatesv1.CertificateSigningRequestCondition) {
	r.ns.T.Helper()
	r.ns.Await("an outcome of "+r.Name, func() bool {
		r.ns.Get(r.CertificateSigningRequest)
		for _, condition := range r.Status.Conditions {
			if condition.Type == certificatesv1.CertificateFailed {
				failure = &condition
			}
		}
		return failure != nil || len(r.Status.Certificate) > 0
	})
	return failure
}

func (r *request) waitIssued() []*x509.Certificate {
	r.ns.T.Helper()
	if failure := r.outcome(); failure != nil {
		r.ns.T.Fatalf("%s failed: %s: %s", r.Name, failure.Reason, failure.Message)
	}
	chain, err := cert.ParseCertsPEM(r.Status.Certificate)
	r.ns.Must(err)
	return chain
}

func (r *request) waitFailed(reason problem.Reason, texts ...string) {
	r.ns.T.Helper()
	failure := r.outcome()
	if len(r.Status.Certificate) > 0 {
		r.ns.T.Fatalf("%s was issued, want it to fail with %s %q", r.Name, reason, texts)
	}
	lacks := func(text string) bool { return !strings.Contains(failure.Message, text) }
	if failure.Reason != string(reason) || slices.ContainsFunc(texts, lacks) {
		r.ns.T.Errorf("%s failed with %s: %s; want %s with %q", r.Name, failure.Reason, failure.Message, reason, texts)
	}
}
