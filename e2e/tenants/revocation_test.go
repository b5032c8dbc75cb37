package tenants

import (
	"crypto/x509"
	"fmt"
	"strings"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/controllers"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

func revokesUnderMAC(b *testca.Behavior) { b.RevokeUnderMAC = true }

func revocationOf(name, spec string) string {
	return fmt.Sprintf("{apiVersion: cmp-issuer.io/v1alpha1, kind: CMPRevocation, metadata: {name: %s}, spec: {%s}}", name, spec)
}

func unlisted(spec *v1alpha1.IssuerSpec) { spec.CredentialNamespaces = nil }

func TestTenantRevokesTheirOwnAndNoOther(t *testing.T) {
	t.Parallel()
	ns, neighbor := cluster.Namespace(t), cluster.Namespace(t)
	ca := ns.CA(revokesUnderMAC)
	shared := neighbor.ClusterIssuer(ca, harness.Inventory, unlisted)
	theirs := shared.Certificate("theirs").WaitRevision(1).Certificate()
	certificate := ns.NewIssuer(v1alpha1.IssuerKind, ca).Certificate("web", func(c *cmapi.Certificate) { c.Spec.IssuerRef = shared.Ref() })
	own := certificate.WaitRevision(1).Certificate()

	tenant := newUser(ns, "edit")
	kubectl := func(input string, args ...string) string {
		t.Helper()
		output, ok := tenant.kubectl(input, args...)
		if !ok {
			t.Fatal(output)
		}
		return output
	}
	kubectl("---\n"+revocationOf("own", fmt.Sprintf(`serialNumber: "0x00%x", reason: keyCompromise`, own.SerialNumber)), "apply", "-f", "-")
	kubectl("---\n"+revocationOf("theirs", fmt.Sprintf("serialNumber: %q", pkicmp.SerialOf(theirs.Raw))), "apply", "-f", "-")
	kubectl("", "wait", "--for=condition=Revoked", "--timeout=90s", "cmprevocation/own")
	kubectl("", "wait", "--for=jsonpath={.status.phase}=Pending", "--timeout=90s", "cmprevocation/theirs")
	wantText(ns, kubectl("", "get", "cmprevocations"), "web Revoked Revoked", "Pending NotRecorded")
	ns.WaitEvent(certificate, "CertificateRevoked", pkicmp.SerialOf(own.Raw))
	if !ca.IsRevoked(own) || ca.IsRevoked(theirs) {
		t.Error("the wrong certificate is revoked")
	}

	if seen := kubectl("", "get", "cmprevocations,issuedcertificates,events", "--output=json"); strings.Contains(seen, neighbor.Name+`"`) || strings.Contains(seen, "theirs.example.com") {
		t.Errorf("the tenant sees the neighbor: %s", seen)
	}
	if tenant.Get(t.Context(), client.ObjectKeyFromObject(ns.Record(own)), &v1alpha1.IssuedCertificate{}) == nil {
		t.Errorf("the tenant reads a record in %s", sandbox.Namespace)
	}
	output, _ := run(&harness.Namespace{T: t, Name: sandbox.Namespace}, "", "kubectl", "get", "issuedcertificates", "--selector", v1alpha1.NamespaceLabel+"="+ns.Name)
	wantText(ns, output, ns.Name+" web 1 "+shared.GetName(), "keyCompromise")
}

// The real cert-manager's order of writes, and the real deletion of a namespace, are what the cases rest on.
func TestAutomaticRevocationInARealCluster(t *testing.T) {
	harness.Each(t, &cluster, map[string]harness.SpecEdit{"readable Secrets": harness.AsIs[v1alpha1.IssuerSpec], "unreadable Secrets": unlisted},
		func(t *testing.T, ns *harness.Namespace, access harness.SpecEdit) {
			ca := ns.CA(revokesUnderMAC)
			issuer := ns.ClusterIssuer(ca, harness.Revoking("1ms"), access)
			renewed, recreated := issuer.Certificate("renewed"), issuer.Certificate("recreated")
			replaced, kept := renewed.WaitRevision(1).Certificate(), recreated.WaitRevision(1).Certificate()
			ns.Delete(recreated.Certificate)
			renewed.Renew()
			current := renewed.WaitRevision(2).Certificate()
			ns.Await("the replaced certificate to be revoked", func() bool { return ns.Record(replaced).Status.Revoked != nil })
			recreated = issuer.Certificate("recreated")
			ns.Await("the Certificate to take up its Secret", func() bool { ns.Get(recreated.Certificate); return recreated.Status.NotAfter != nil })
			if ca.IsRevoked(kept) || ca.IsRevoked(renewed.TLS().Certificate()) {
				t.Fatal("a certificate in use is revoked")
			}

			if len(issuer.GetSpec().CredentialNamespaces) > 0 {
				ns.Delete(renewed.Certificate)
				ns.Delete(ns.Secret(renewed.Spec.SecretName))
				ns.Await("the deleted certificate to be revoked", func() bool { return ns.Record(current).Status.Revoked != nil })
			}
			ns.Delete(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns.Name}})
			ns.Await("the namespace's certificates to be revoked", func() bool { return ns.Record(kept).Status.Revoked != nil && ns.Record(current).Status.Revoked != nil })
			if !ca.IsRevoked(kept) || ns.Record(kept).Status.Revoked.Case != v1alpha1.CaseDeleted {
				t.Errorf("the record says %+v", ns.Record(kept).Status.Revoked)
			}
			ns.WantInventoryOf(nil, ca)
		})
}

func TestRemovingCertManagersCRDRevokesNothing(t *testing.T) {
	t.Parallel()
	own, err := harness.Start(t.Context(), sandbox.Options{})
	must(t, err)
	t.Cleanup(own.Stop)
	ns := own.Namespace(t)
	ca := ns.CA(revokesUnderMAC)
	issuer := ns.Issuer(ca, harness.Revoking("1ms"))
	certificate := issuer.Certificate("web")
	tls := certificate.WaitRevision(1)
	// As under cert-manager's --enable-certificate-owner-ref, the Secret goes with its Certificate.
	ns.Update(tls.Secret, func() {
		tls.Secret.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(certificate, cmapi.SchemeGroupVersion.WithKind(cmapi.CertificateKind))}
	})

	crd := &unstructured.Unstructured{}
	crd.SetGroupVersionKind(schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"})
	must(t, own.Client.Get(t.Context(), client.ObjectKey{Name: controllers.CertificateCRD}, crd))
	ns.Delete(crd)
	ns.Await("the CRD to go", func() bool {
		return apierrors.IsNotFound(own.Client.Get(t.Context(), client.ObjectKeyFromObject(crd), crd.DeepCopy()))
	})
	must(t, client.IgnoreNotFound(own.Client.Delete(t.Context(), tls.Secret))) // The garbage collector may have lost sight of it.

	// A refused certificate is still revoked, which shows that the controller has had the time.
	ca.Configure(harness.Certifying(func(c *x509.Certificate) { c.DNSNames = []string{"other.example.com"} }))
	awaitRevocation := func(name string) {
		time.Sleep(3 * time.Second) // For the next look at the Secret.
		issuer.Request(name).WaitFailed("CertificateRefused")
		ns.Await("it to be revoked", func() bool { issued := ca.Ledger.Certificates(); return issued[len(issued)-1].Revoked })
	}
	awaitRevocation("without")
	crd.SetResourceVersion("")
	ns.Create(crd)
	if awaitRevocation("reinstalled"); ca.IsRevoked(tls.Certificate()) {
		t.Error("the certificate is revoked")
	}
}
