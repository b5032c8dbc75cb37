package tenants

import (
	"fmt"
	"strings"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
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

			ns.Delete(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns.Name}})
			ns.Await("the namespace's certificates to be revoked", func() bool { return ns.Record(kept).Status.Revoked != nil && ns.Record(current).Status.Revoked != nil })
			if !ca.IsRevoked(kept) || ns.Record(kept).Status.Revoked.Case != v1alpha1.CaseDeleted {
				t.Errorf("the record says %+v", ns.Record(kept).Status.Revoked)
			}
			ns.WantInventoryOf(nil, ca)
		})
}
