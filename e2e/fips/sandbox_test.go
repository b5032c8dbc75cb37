package fips

import (
	"crypto"
	"os"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// documentedValues are those that the manual gives for the mode.
func documentedValues(t *testing.T) (values sandbox.Values) {
	t.Helper()
	page, err := os.ReadFile("../../docs/algorithms.md")
	if err == nil {
		_, block, _ := strings.Cut(string(page), "# values.yaml")
		block, _, _ = strings.Cut(block, "```")
		err = yaml.Unmarshal([]byte(block), &values)
	}
	if err != nil {
		t.Fatal(err)
	}
	return values
}

func TestTheChartAndThePluginInFIPSOnlyMode(t *testing.T) {
	cluster, err := harness.Start(t.Context(), sandbox.Options{Values: documentedValues(t)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Stop)
	for _, replica := range []*sandbox.Replica{cluster.Controller, cluster.Webhook} {
		if log, err := os.ReadFile(replica.LogPath()); err != nil || !strings.Contains(string(log), `"fips140Only":true`) {
			t.Fatalf("%s does not show the mode: %v", replica.LogPath(), err)
		}
	}
	ns := cluster.Namespace(t)
	ca := ns.Serve(testca.New(testca.Options{}), testca.MutualTLS)
	issuer := ns.Issuer(ca, harness.IR, harness.PBMAC1)
	harness.IssueAndRenew(issuer)
	ca.WantMessages("ir certConf kur certConf")

	for _, args := range [][]string{{"check", issuer.GetName()}, {"explain", "certificate/web"}} {
		plugin := cluster.Command(t.Context(), "kubectl-cmp", append(args, "--namespace", ns.Name)...)
		plugin.Env = append(plugin.Env, "GODEBUG=fips140=only")
		if output, err := plugin.CombinedOutput(); err != nil {
			t.Errorf("kubectl cmp %s: %v\n%s", args[0], err, output)
		}
	}

	withSHA1 := ns.NewIssuer(v1alpha1.IssuerKind, ca, func(spec *v1alpha1.IssuerSpec) { spec.Protection.PasswordBasedMac.Algorithm.OWF = v1alpha1.SHA1 })
	wantRefused(t, cluster.Client.Create(t.Context(), withSHA1.Issuer), "spec.protection.passwordBasedMac.algorithm")

	ca.Configure(func(b *testca.Behavior) {
		b.ResponseSuite = &pkicmp.MACSuite{Derivation: crypto.SHA1, HMAC: crypto.SHA1, Iterations: 1024}
	})
	ns.Issuer(ca).Request("sha1").WaitPending("PasswordBasedMac with SHA-1", pkicmp.ErrFIPS.Error())
}
