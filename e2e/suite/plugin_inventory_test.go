package suite

import (
	"slices"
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
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
)

func TestTenantReplacesAndRevokesUnderAClusterIssuer(t *testing.T) {
	t.Parallel()
	ns, other := cluster.Namespace(t), cluster.Namespace(t)
	ca := ns.CA()
	ca.Imitate(testca.EJBCAClientMode) // It wants the old key's signature, after the Secret has a new one.
	shared := ns.ClusterIssuer(ca, harness.IR, harness.Inventory, func(spec *v1alpha1.IssuerSpec) {
		spec.Endpoint.RenewalURL = ca.Server.RenewalURL()
	})
	web := shared.Certificate("web")
	tenant, neighbor, viewer := pluginUser(ns, "edit", false), pluginUser(other, "edit", false), pluginUser(ns, "view", false)
	leaked := settled(ns, web, 1)
	serial := pkicmp.SerialOf(leaked.Certificate().Raw)

	kubectlCMP(ns, "list", viewer).want(0, serial, "InUse", "you may not read every record")
	kubectlCMP(ns, "revoke", "--serial", serial, "-y", viewer).want(1, "you may not create CMPRevocations")
	kubectlCMP(other, "revoke", "--serial", serial, "-y", neighbor).want(1, "no record of this certificate")
	wantNoRevocation(t, ca)

	kubectlCMP(ns, "revoke", "web", "--replace", "--reason=keyCompromise", "-y", tenant).want(0, "through the controller", serial+" is revoked")
	current := web.TLS()
	if !ca.IsRevoked(leaked.Certificate()) || ca.IsRevoked(current.Certificate()) || keyfile.SameKey(current.Key.Public(), leaked.Key.Public()) {
		t.Error("the leaked certificate is valid, or the Secret has no valid one for a new key")
	}
	kubectlCMP(ns, "list", "--state=revoked").want(0, serial)
}

func TestTenantSeesWhatAnAdministratorRevoked(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA(func(b *testca.Behavior) { b.RevokeUnderMAC = true })
	web := ns.ClusterIssuer(ca, harness.IR, harness.Inventory).Certificate("web")
	tenant, revoked := pluginUser(ns, "edit", false), settled(ns, web, 1).Certificate()

	// From the release's namespace, which leaves the tenant only the Warning to go by.
	kubectlWithPlugin(ns, "", "cmp", "revoke", "-n", sandbox.Namespace, "--serial", pkicmp.SerialOf(revoked.Raw), "-y").want(0, "is revoked")
	ns.WaitEvent(web, "CertificateRevoked")
	kubectlCMP(ns, "explain", "web", tenant).want(1, "it is revoked", "web --replace")
	kubectlCMP(ns, "revoke", "web", "--replace", "-y", tenant).want(0, "with a new key", "was already revoked")
	if slices.ContainsFunc(ca.Ledger.Messages(pkicmp.TypeKUR), func(kur testca.Message) bool { return kur.Signer.Equal(revoked) }) {
		t.Error("the revoked certificate signed a KUR")
	}
}

func TestCertificatesOfADeletedNamespaceAreRevoked(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA(func(b *testca.Behavior) { b.RevokeUnderMAC = true })
	issuer := ns.ClusterIssuer(ca, harness.Inventory)
	gone := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns.Name + "-gone"}}
	ns.Create(gone)
	request := issuer.Request("model")
	request.WaitIssued()
	left := &cmapi.CertificateRequest{ObjectMeta: metav1.ObjectMeta{Namespace: gone.Name, Name: "left"}, Spec: cmapi.CertificateRequestSpec{
		IssuerRef: issuer.Ref(), Request: request.Spec.Request, Usages: request.Spec.Usages,
	}}
	ns.Create(left)
	ns.Await("its certificate", func() bool { ns.Get(left); return len(left.Status.Certificate) > 0 })
	ns.Delete(gone)
	ns.Await("the namespace to refuse new objects", func() bool {
		probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: gone.Name, Name: "probe"}}
		return ns.Cluster.Client.Create(t.Context(), probe, client.DryRunAll) != nil
	})

	kubectlWithPlugin(ns, "", "cmp", "revoke", "-n", gone.Name, "--all", "--reason=cessationOfOperation", "-y").want(0, "is revoked")
	if issued := ca.Ledger.Certificates(); issued[0].Revoked || !issued[1].Revoked {
		t.Error("the deleted namespace's certificate is not the one revoked")
	}
}

// inventoryPage starts the reader with the Certificate web, renewed once, under an issuer with an inventory.
func inventoryPage(t *testing.T, path string) (*taskPage, *harness.Issuer) {
	page := newTaskPage(t, path)
	page.CA.Configure(func(b *testca.Behavior) { b.RevokeUnderMAC = true })
	issuer := page.NS.ClusterIssuer(page.CA, harness.Inventory)
	web := issuer.Certificate("web")
	settled(page.NS, web, 1)
	next := *web.Status.Revision + 1
	web.Renew()
	settled(page.NS, web, next)
	return page.Replace("my-ca", issuer.GetName()), issuer
}

func TestLeakedKeyPage(t *testing.T) {
	t.Parallel()
	page, _ := inventoryPage(t, "docs/leaked-key.md")
	page.Run()
}

func TestAuditPage(t *testing.T) {
	t.Parallel()
	page, issuer := inventoryPage(t, "docs/audit.md")
	old := issuer.Certificate("old")
	secret := settled(page.NS, old, 1).Secret
	page.NS.Delete(old.Certificate)
	page.NS.Delete(secret)
	page.Run()
}
