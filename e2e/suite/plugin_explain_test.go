package suite

import (
	"fmt"
	"strings"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

func TestPluginExplainsObjects(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.Serve(testca.New(testca.Options{IntermediateLifetime: 22 * 24 * time.Hour}), testca.HTTP)
	issuer := ns.ClusterIssuer(ca, asksForDuration, func(spec *v1alpha1.IssuerSpec) { spec.Rotation.Window = &v1alpha1.RotationWindow{} })
	web := issuer.Certificate("web", lastingHours(720))
	key := web.WaitRevision(1).Secret.Data[corev1.TLSPrivateKeyKey]
	ns.Issuer(ca).Certificate("api", lastingHours(1), func(c *cmapi.Certificate) { c.Labels = map[string]string{"tier": "back"} }).WaitRevision(1)
	ns.Create(&corev1.Secret{ObjectMeta: ns.Meta("by-hand"), Type: corev1.SecretTypeTLS,
		Data: map[string][]byte{corev1.TLSCertKey: web.TLS().ChainPEM(), corev1.TLSPrivateKeyKey: ca.Client.KeyPEM()}})

	for _, target := range []string{"web", "secret/web-tls"} {
		run := kubectlCMP(ns, "explain", target).want(0, "Test Root CA 1", "rotation window", "verified against the issuer's cmpTrust",
			"Asked for 30d", "the certificate ends with its CA", "window of 70 to 90%", "KUR, through CMPClusterIssuer", "nothing was found that blocks it")
		if strings.Contains(run.stdout, strings.Split(string(key), "\n")[1]) {
			t.Error("the key is printed")
		}
	}
	kubectlCMP(ns, "explain", "api").want(0, "P10CR, through CMPIssuer")
	kubectlCMP(ns, "explain", "secret", "by-hand").want(1, "is not for the key in tls.key")
	kubectlCMP(ns, "explain", "web", "web-tls").want(2, "ends with its CA", "there is no Certificate web-tls", "write secret/web-tls")
	kubectlCMP(ns, "explain", "--all").want(0, ns.Name+"/api", ns.Name+"/web 22d ends with its CA")
	kubectlCMP(ns, "explain", "secrets", "--all").want(1, "/api-tls", "/by-hand")

	type report struct {
		Certificates []struct {
			Sources     []string
			RenewalTime time.Time
		}
	}
	if got := decodePluginRun[report](kubectlCMP(ns, "explain", "web", "-o", "json")).Certificates; !got[0].RenewalTime.Equal(web.Status.RenewalTime.Time) {
		t.Errorf("the renewal time is %s, but cert-manager's is %s", got[0].RenewalTime, web.Status.RenewalTime)
	}
	if got := decodePluginRun[report](kubectlCMP(ns, "explain", "-A", "-l", "tier=back", "-o", "json")).Certificates; len(got) != 1 {
		t.Errorf("the selector finds %v, want only api", got)
	}
	ca.WantMessages("ir certConf p10cr certConf")
}

func TestPluginExplainsWhatBlocksRenewal(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA()
	issuer := ns.Issuer(ca, harness.IR)
	web := issuer.Certificate("web")
	web.WaitRevision(1)
	kubectlCMP(ns, "explain", "web", "--at=2200-01-01").want(1, "Blocked KURRefused", "expired")

	web.Edit(func(spec *cmapi.CertificateSpec) { spec.DNSNames = append(spec.DNSNames, "new.example.com") })
	kubectlCMP(ns, "explain", "web").want(1, "Blocked KURRefused", "would gain", "new.example.com", "renewalFallback")

	issuer.Certificate("lost", func(c *cmapi.Certificate) { c.Spec.IssuerRef.Name = "gone" })
	kubectlCMP(ns, "explain", "lost").want(1, "Blocked IssuerNotFound", "Secret lost-tls does not exist")

	_, stormy := stormyCertificate(cluster.Namespace(t))
	stormy.Request(2).WaitPending("RenewalHeld")
	kubectlCMP(ns, "explain", "-n", stormy.Namespace, stormy.Name).want(1, "due for renewal on arrival")
}

func TestPluginExplainsToTenants(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ns.ClusterIssuer(ns.CA(), harness.IR).Certificate("web").WaitRevision(1)
	kubectlCMP(ns, "explain", "web", pluginUser(ns, "edit", false)).want(0,
		"verified against the Secret's ca.crt", "the next operation is unknown: you may not read CMPClusterIssuer")
	kubectlCMP(ns, "explain", "web", pluginUser(ns, "admin", true), "--release-namespace=cmp-issuer-system").want(0,
		"KUR, through", "are not checked: you may not read Secret cmp-issuer-system/")
	kubectlCMP(ns, "explain", "--all", "-o=timeline", pluginUser(ns, "view", false)).want(0,
		"Test Root CA 1", "you may not read Secret "+ns.Name+"/web-tls, so this is the certificate in CertificateRequest")
}

func BenchmarkPluginExplain(b *testing.B) {
	ns := cluster.Namespace(b)
	issuer := ns.ClusterIssuer(ns.CA(), harness.IR)
	var certificates []*harness.Certificate
	for i := range 1000 {
		certificates = append(certificates, issuer.Certificate(fmt.Sprint("web-", i)))
	}
	defer func(usual time.Duration) { harness.Timeout = usual }(harness.Timeout)
	harness.Timeout = 10 * time.Minute
	for _, certificate := range certificates {
		certificate.WaitRevision(1)
	}
	for name, target := range map[string]string{"1": "web-0", "1000": "--all"} {
		b.Run(name, func(b *testing.B) {
			var used time.Duration
			for b.Loop() {
				command := cluster.Command(b.Context(), "kubectl-cmp", "explain", "-n", ns.Name, target)
				if output, err := command.CombinedOutput(); err != nil {
					b.Fatalf("%v: %s", err, output)
				}
				used += command.ProcessState.UserTime() + command.ProcessState.SystemTime()
			}
			b.ReportMetric(float64(used.Milliseconds())/float64(b.N), "cpu-ms/op")
		})
	}
}
