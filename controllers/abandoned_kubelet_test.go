package controllers_test

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

func TestRequestsThatAKubeletAbandonedAreNotEnrolled(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(func(b *testca.Behavior) { b.DefaultExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} })
		issuer := ns.NewIssuer(v1alpha1.ClusterIssuerKind, ca)
		ns.Cluster.Memory.Options.KubeletClientIssuer = issuer.GetName()
		ns.Cluster.Memory.RestartController()
		issuer.Create().WaitReady()
		ca.Server.Close()

		ask := func(meta metav1.ObjectMeta) *certificatesv1.CertificateSigningRequest {
			subject := pkix.Name{Organization: []string{"system:nodes"}, CommonName: "system:node:one"}
			csr := &certificatesv1.CertificateSigningRequest{ObjectMeta: meta, Spec: certificatesv1.CertificateSigningRequestSpec{
				SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName,
				Request:    ns.CSR(testca.ECDSA.Generate(), &x509.CertificateRequest{Subject: subject}),
				Usages:     []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
			}}
			ns.Create(csr)
			ns.UpdateStatus(csr, func() {
				csr.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue}}
			})
			return csr
		}
		// A kubelet that does not rotate names its request after its key, and comes back to it.
		wanted := map[*certificatesv1.CertificateSigningRequest]bool{ask(metav1.ObjectMeta{Name: "node-csr-key"}): true}
		// One that does waits 15 minutes, and then asks again with a new key.
		for _, name := range []string{"csr-1", "csr-2", "csr-3"} {
			wanted[ask(metav1.ObjectMeta{GenerateName: "csr-", Name: name})] = false
			time.Sleep(15 * time.Minute)
		}
		wanted[ask(metav1.ObjectMeta{GenerateName: "csr-", Name: "csr-4"})] = true
		time.Sleep(time.Minute)

		ca.Reopen()
		for csr, want := range wanted {
			ns.Await("an outcome of "+csr.Name, func() bool {
				ns.Get(csr)
				return len(csr.Status.Certificate) > 0 || len(csr.Status.Conditions) > 1
			})
			if issued := len(csr.Status.Certificate) > 0; issued != want || !issued && csr.Status.Conditions[1].Reason != "Superseded" {
				t.Errorf("%s: issued is %t, want %t: %v", csr.Name, issued, want, csr.Status.Conditions)
			}
		}
		ca.WantCertificates(testca.Confirmed, testca.Confirmed)
	})
}
