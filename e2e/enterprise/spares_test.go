package enterprise

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

func TestQuickReissuesAreHeld(t *testing.T) {
	type meddler = func(*harness.Namespace, *corev1.Secret)
	harness.Each(t, &cluster, map[string]meddler{
		"deleted": func(ns *harness.Namespace, secret *corev1.Secret) { ns.Delete(secret) },
		"overwritten": func(ns *harness.Namespace, secret *corev1.Secret) {
			ns.SetKey(secret, corev1.TLSPrivateKeyKey, testca.KeyPEM(testca.ECDSA.Generate()))
		},
	}, func(t *testing.T, ns *harness.Namespace, meddle meddler) {
		ca := ns.CA()
		certificate := ns.Issuer(ca).Certificate("web")
		// The first issuance and two reissues go at once.
		const held = 4
		for revision := 1; revision < held; revision++ {
			ns.Await("a revision", func() bool {
				ns.Get(certificate.Certificate)
				return certificate.Status.Revision != nil && *certificate.Status.Revision >= revision
			})
			if *certificate.Status.Revision == revision { // cert-manager may have asked for one more by itself.
				meddle(ns, ns.Secret(certificate.Spec.SecretName))
			}
		}
		certificate.Request(held).WaitPending("RenewalHeld", "cmctl renew")
		ca.WantOneCertificateForEachRequest()

		certificate.Renew()
		certificate.WaitRevision(held)
		if events := ns.Events(certificate); slices.ContainsFunc(events, func(e corev1.Event) bool { return e.Reason == "DueOnArrival" }) {
			t.Error("a sound certificate was called due on arrival")
		}
	})
}

// The image is built from scratch, and a Certificate's renewal window may name a time zone.
func TestProgramCarriesTimeZones(t *testing.T) {
	t.Parallel()
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../../cmd/cmp-issuer").Output()
	if err != nil || !slices.Contains(strings.Fields(string(packages)), "time/tzdata") {
		t.Errorf("cmp-issuer does not import time/tzdata: %v", err)
	}
}

// restore does what Velero does: it copies what is not labelled for exclusion, without status and owners.
func restore[T client.Object](to *harness.Namespace, object T) T {
	to.T.Helper()
	restored := object.DeepCopyObject().(T)
	if object.GetLabels()["velero.io/exclude-from-backup"] == "true" {
		return restored
	}
	restored.SetNamespace(to.Name)
	restored.SetUID("")
	restored.SetResourceVersion("")
	restored.SetOwnerReferences(nil)
	restored.SetManagedFields(nil)
	to.Create(restored)
	return restored
}

func TestRestoredNamespaceGetsNoSpareCertificate(t *testing.T) {
	t.Parallel()
	original, ns := cluster.Namespace(t), cluster.Namespace(t)
	ca := original.CA()
	issuer := original.ClusterIssuer(ca)
	certificate := issuer.Certificate("web")
	certificate.WaitRevision(1)
	certificate.Renew()
	secret := certificate.WaitRevision(2).Secret

	// Velero goes by the alphabet after Secrets, so requests come before their Certificate.
	restore(ns, secret)
	requests := []*cmapi.CertificateRequest{restore(ns, certificate.Request(1).CertificateRequest)}
	restore(ns, certificate.Certificate)
	requests = append(requests, restore(ns, certificate.Request(2).CertificateRequest))
	for _, request := range requests {
		ns.Await("a verdict on "+request.Name, func() bool {
			ns.Get(request)
			return slices.ContainsFunc(request.Status.Conditions, func(c cmapi.CertificateRequestCondition) bool {
				return len(request.Status.Certificate) > 0 || strings.Contains(c.Message, "restore")
			})
		})
	}
	ca.WantCertificates(testca.Confirmed, testca.Confirmed)
	// Only the controller may create one, so the restore would fail if they were in the backup.
	for _, transaction := range original.Transactions() {
		restore(ns, &transaction)
	}
	if n := len(ns.Transactions()); n > 0 {
		t.Errorf("the restored namespace has %d transactions", n)
	}
}

func TestAbandonedKubeletRequestsAreNotEnrolled(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA(func(b *testca.Behavior) { b.DefaultExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} })
	issuer := ns.NewIssuer(v1alpha1.ClusterIssuerKind, ca)
	issuer.SetName(kubeletIssuer)
	issuer.Create().WaitReady()
	ca.Server.Close()

	ask := func(node string) *certificatesv1.CertificateSigningRequest {
		subject := pkix.Name{Organization: []string{"system:nodes"}, CommonName: "system:node:" + node}
		csr := &certificatesv1.CertificateSigningRequest{ObjectMeta: metav1.ObjectMeta{GenerateName: ns.Name + "-"}}
		csr.Spec.SignerName, csr.Spec.Request = certificatesv1.KubeAPIServerClientKubeletSignerName, ns.CSR(testca.ECDSA.Generate(), &x509.CertificateRequest{Subject: subject})
		csr.Spec.Usages = []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth}
		kubelet, err := harness.NewClient(cluster.Impersonate(subject.CommonName, "system:nodes", "system:masters"))
		ns.Must(err)
		ns.Must(kubelet.Create(t.Context(), csr))
		csr.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue}}
		ns.Must(cluster.Client.SubResource("approval").Update(t.Context(), csr))
		return csr
	}
	// A kubelet waits 15 minutes for a certificate, and then asks again with a new key.
	abandoned, other := ask("one"), ask("two")
	time.Sleep(time.Until(other.CreationTimestamp.Add(time.Second)))
	latest := ask("one")

	ca.Reopen()
	issuer.Edit(func(spec *v1alpha1.IssuerSpec) { spec.Protocol.CertProfile = "node" }) // An edit skips the back-off.
	for _, csr := range []*certificatesv1.CertificateSigningRequest{abandoned, other, latest} {
		ns.Await("an outcome of "+csr.Name, func() bool {
			ns.Get(csr)
			return len(csr.Status.Certificate) > 0 || len(csr.Status.Conditions) > 1
		})
		if got, want := len(csr.Status.Certificate) > 0, csr != abandoned; got != want {
			t.Errorf("%s: issued is %t, want %t: %v", csr.Name, got, want, csr.Status.Conditions)
		}
	}
	ca.WantCertificates(testca.Confirmed, testca.Confirmed)
}
