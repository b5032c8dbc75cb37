package tenants

import (
	"strings"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// plugin runs kubectl cmp as an administrator.
func plugin(ns *harness.Namespace, succeeds bool, args ...string) string {
	ns.T.Helper()
	output, ok := run(ns, "", "kubectl-cmp", args...)
	if ok != succeeds {
		ns.T.Errorf("kubectl cmp %v succeeded: %t: %s", args, ok, output)
	}
	return output
}

func TestPluginSaysWhichRuleCoversOrRefusesAName(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA()
	roots := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: ns.Name}, Data: map[string]string{"ca.crt": string(ca.RootsPEM())}}
	ns.Create(roots)
	shared := ns.ClusterIssuer(ca, func(spec *v1alpha1.IssuerSpec) {
		spec.CMPTrust = v1alpha1.CMPTrust{CAConfigMapRef: &v1alpha1.ConfigMapKeyRef{Name: roots.Name}}
	})
	shared.Certificate("old").WaitRevision(1)
	shared.Certificate("web", func(c *cmapi.Certificate) { c.Spec.CommonName, c.Spec.DNSNames = "", []string{hostOf(ns)} }).WaitRevision(1)
	shared.Edit(func(spec *v1alpha1.IssuerSpec) {
		spec.Policy.Allow = []v1alpha1.AllowRule{
			{NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: "other"}}},
			{DNSNames: []string{"*.{namespace}.example.com"}, IPRanges: []string{"192.0.2.0/24"}, Subject: []string{"O=Example"}},
		}
	})

	check := []string{"check", shared.GetName(), "--name=192.0.2.1", "--name=O=Example"}
	wantText(ns, plugin(ns, true, check...), "policy.allow[1] covers 192.0.2.1", "policy.allow[1] covers O=Example",
		"policy.allow[1] covers "+ns.Name+"/web", "Certificate "+ns.Name+"/old is refused", "PASS secrets the trust anchor")
	wantText(ns, plugin(ns, false, append(check, "--name=web.other.example.com")...), `request "DNS:web.other.example.com"; allow[1] permits`)
	wantText(ns, plugin(ns, true, "explain", "web"), "policy.allow[1] covers its names")
	wantText(ns, plugin(ns, false, "explain", "old"), "PolicyDenied", `"DNS:old.example.com"`, "allow[1] permits")
}

func TestLookAlikeDeploymentDoesNotMisleadThePlugin(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	shared := ns.ClusterIssuer(ns.CA())
	genuine := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: sandbox.Release + "-controller"}}
	ns.Get(genuine)
	lookAlike := &appsv1.Deployment{ObjectMeta: ns.Meta(genuine.Name), Spec: genuine.Spec}
	lookAlike.Labels = genuine.Labels
	ns.Must(newUser(ns, "edit").Create(t.Context(), lookAlike))
	wantText(ns, plugin(ns, true, "check", shared.GetName()), "the controller, "+sandbox.Namespace+"/"+genuine.Name+", may read")

	// Someone who sees only the look-alike is told that the controller is out of sight.
	output := plugin(ns, true, "check", ns.Issuer(ns.CA()).GetName(), "--as", newUser(ns, "admin").name)
	if wantText(ns, output, "--release-namespace"); strings.Contains(output, ns.Name+"/"+genuine.Name) {
		t.Errorf("the look-alike was taken for the controller: %s", output)
	}
}

func TestCopiedCertificateIsNotRevokedWithTheIssuersCredentials(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA()
	ca.Client = ca.NewResponder("Cluster RA", testca.ECDSA)
	shared := ns.ClusterIssuer(ca, harness.Signature)
	own, others := shared.Request("own").WaitIssued(), shared.Request("others").WaitIssued()
	for name, certificate := range map[string]*testca.Identity{"own": own, "copied": others} {
		ns.Create(&corev1.Secret{ObjectMeta: ns.Meta(name), Data: map[string][]byte{corev1.TLSCertKey: certificate.ChainPEM(), corev1.TLSPrivateKeyKey: own.KeyPEM()}})
	}
	revoke := func(secret string, succeeds bool, args ...string) string {
		return plugin(ns, succeeds, append([]string{"revoke", "secret/" + secret, "--yes", "--use-issuer-credentials", "--issuer", shared.GetName()}, args...)...)
	}

	wantText(ns, revoke("copied", false), "a copy of somebody else's", "--serial")
	wantText(ns, revoke("copied", false, "--serial", own.Certificate().SerialNumber.Text(16)), "has the serial number")
	ca.WantMessages("p10cr certConf p10cr certConf")
	revoke("own", true)
	revoke("copied", true, "--serial", others.Certificate().SerialNumber.Text(16))
	ca.WantMessages("p10cr certConf p10cr certConf rr rr rr rr") // A granted rr is repeated, to see that it was not only queued.
}
