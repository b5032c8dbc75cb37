package suite

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/interop"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

func TestOpenSSLServerIssuesUnderMLDSA(t *testing.T) {
	t.Parallel()
	p := newOpenSSLPeer(t)
	p.ca = p.ns.Serve(testca.New(testca.Options{Key: testca.MLDSA87}), testca.HTTP)
	p.ca.Client = p.ca.NewClient("Bootstrap Client", testca.MLDSA65)
	options := p.options(24 * time.Hour)
	options.Signed = true
	mock := interop.StartMock(t, options)
	p.want(p.certificate(mock, harness.IR, harness.Signature).WaitRevision(1), options, mock, "IR CERTCONF")

	output, err := cluster.Command(t.Context(), "kubectl-cmp", "explain", "certificate/web", "--namespace", p.ns.Name).CombinedOutput()
	if err != nil || !strings.Contains(string(output), "Test Root CA 1") {
		t.Errorf("kubectl cmp explain: %v\n%s", err, output)
	}
}

// docs/algorithms.md says which of the two lets an ML-DSA key through.
func TestMLDSAKeyInEachKindOfRequest(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	key := testca.MLDSA44.Generate()
	csr := ns.CSR(key, &x509.CertificateRequest{DNSNames: []string{"web.example.com"}})
	request := ns.Issuer(ns.CA()).Request("web", func(r *harness.Request) { r.Key, r.Spec.Request = key, csr })
	if got := request.WaitIssued().Certificate().PublicKeyAlgorithm; got != x509.MLDSA {
		t.Errorf("the certificate's key is %s", got)
	}

	err := cluster.Client.Create(t.Context(), &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{Name: ns.Name},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: csr, SignerName: "example.com/any", Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature},
		},
	})
	if err == nil || !strings.Contains(err.Error(), "algorithm unimplemented") {
		t.Errorf("the API server said %v", err)
	}
}
