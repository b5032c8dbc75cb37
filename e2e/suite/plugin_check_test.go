package suite

import (
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

func TestPluginCheckPasses(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.Serve(testca.New(testca.Options{}), testca.MutualTLS)
	issuer := ns.ClusterIssuer(ca, harness.IR, harness.Signature)
	ns.Eventually(func() error { return ns.TryGet(credentialBindingOf(ns)) })

	type report struct {
		Checks []struct{ Area, Result, Detail string }
	}
	areas := map[string]bool{}
	for _, check := range decodePluginRun[report](kubectlCMP(ns, "check", issuer.GetName(), "-o", "json").want(0)).Checks {
		if areas[check.Area] = true; check.Result != "pass" {
			t.Errorf("%+v, want a pass", check)
		}
	}
	if len(areas) != 6 {
		t.Errorf("the areas checked are %v, want spec, secrets, rbac, tls, endpoint and status", areas)
	}
	kubectlCMP(ns, "check", issuer.GetName(), pluginUser(ns, "edit", true)).want(0,
		"PASS spec", "SKIP secrets not checked: you may not list Deployments", "--release-namespace", "SKIP endpoint", "PASS status")
	kubectlCMP(ns, "check", "nobody").want(2, "there is no CMPIssuer nobody")
	ca.WantMessages("")
}

func TestPluginCheckGivesTheFix(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		spoil func(*harness.Issuer, *harness.CA)
		want  []string
	}{
		"no Secret": {func(i *harness.Issuer, _ *harness.CA) { i.Trust = nil }, []string{"FAIL secrets Secret", "-trust does not exist Fix: create it"}},
		"no password": {func(i *harness.Issuer, _ *harness.CA) { delete(i.Credentials.Data, "secret") },
			[]string{"FAIL secrets", `has no key "secret"`, "PASS endpoint"}},
		"server not trusted": {func(i *harness.Issuer, _ *harness.CA) { i.GetSpec().Transport.TLS.CASecretRef = nil },
			[]string{"FAIL tls", "unknown authority", "transport.tls.caSecretRef"}},
		"no client certificate": {func(i *harness.Issuer, _ *harness.CA) { i.GetSpec().Transport.TLS.ClientCertificateSecretRef = nil },
			[]string{"FAIL tls", "clientCertificateSecretRef"}},
		"wrong path": {func(i *harness.Issuer, ca *harness.CA) { i.GetSpec().Endpoint.URL = ca.Server.URLOf("/wrong") },
			[]string{"PASS tls", "FAIL endpoint", "404", "check the path in spec.endpoint.url"}},
		"CA down": {func(_ *harness.Issuer, ca *harness.CA) { ca.Server.Close() }, []string{"FAIL endpoint cannot connect", "that the CA is running"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := cluster.Namespace(t)
			ca := ns.Serve(testca.New(testca.Options{}), testca.MutualTLS)
			issuer := ns.NewIssuer(v1alpha1.IssuerKind, ca)
			test.spoil(issuer, ca)
			kubectlCMP(ns, "check", "cmpissuer", issuer.Create().GetName()).want(1, test.want...)
			ca.WantMessages("")
		})
	}
}

func TestPluginCheckReportsARefusedPassword(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA()
	issuer := ns.Issuer(ca)
	ca.Configure(func(b *testca.Behavior) { b.Password = "changed-at-the-ca" })
	issuer.Request("web").WaitPending("password")
	kubectlCMP(ns, "check", issuer.GetName()).want(1, "FAIL status request "+ns.Name+"/web is pending", "check the reference and the password")
}

func TestPluginFindsAnUnboundNamespace(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	issuer := ns.ClusterIssuer(ns.CA(), harness.IR, func(spec *v1alpha1.IssuerSpec) { spec.CredentialNamespaces = nil })
	issuer.Certificate("web")
	kubectlCMP(ns, "explain", "web").want(1, "IR, through", "Blocked SecretForbidden", "credentialNamespaces")
	kubectlCMP(ns, "check", issuer.GetName()).want(1, "FAIL rbac", "may not read Secrets in namespace "+ns.Name,
		"--clusterrole="+credentialBindingOf(ns).Name+" --serviceaccount=cmp-issuer-system:"+cluster.Controller.ServiceAccount())
}

func credentialBindingOf(ns *harness.Namespace) *rbacv1.RoleBinding {
	return &rbacv1.RoleBinding{ObjectMeta: ns.Meta(sandbox.Release + "-credential-reader")}
}
