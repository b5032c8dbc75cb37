package suite

import (
	"crypto/x509"
	"strings"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

func TestConnectPage(t *testing.T) {
	t.Parallel()
	page := newTaskPage(t, "docs/connect.md")
	ca := page.NS.Serve(page.CA.CA, testca.HTTPS)
	page.Replace("https://ca.example.com/.well-known/cmp", ca.Server.URL()).File("tls-root.pem", testca.PEM(ca.TLSRoot())).Run()

	// The same trial works from what is applied, and its messages can be followed in the controller's log.
	kubectlCMP(page.NS, "check", "my-ca", "--enroll=again.example.com", "--yes").want(0, "PASS rbac", "its latest request", "PASS renew", "PASS revoke")
	kubectlCMP(page.NS, "version").want(0, "Plugin v", "Controller ", "cmp-issuer:")
	page.Shell("kubectl annotate cmpissuer my-ca cmp-issuer.io/log-messages=true")
	page.NS.Await("a renewal's messages in the log", func() bool {
		// A renewal may come before the controller has seen the annotation.
		output := page.Shell("cmctl renew web; grep " + page.NS.Name + "/my-ca " + cluster.Controller.LogPath() + " | kubectl cmp decode - || true")
		return strings.Contains(output, "cp (accepted)") && strings.Contains(output, "the MAC")
	})
}

func TestPluginExplainsAKubernetesCSR(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	request := &certificatesv1.CertificateSigningRequest{Spec: certificatesv1.CertificateSigningRequestSpec{
		SignerName: v1alpha1.ClusterIssuerSignerPrefix + ns.Name, Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature},
		Request: ns.CSR(testca.ECDSA.Generate(), &x509.CertificateRequest{DNSNames: []string{"web.example.com"}}),
	}}
	request.Name = ns.Name
	ns.Create(request)
	kubectlCMP(ns, "explain", "csr/"+ns.Name).want(1, "no approver has decided")
	kubectlWithPlugin(ns, "", "certificate", "approve", ns.Name).want(0)
	ns.WaitEvent(request, "IssuerNotFound")
	kubectlCMP(ns, "explain", "csr", ns.Name).want(1, "it is waiting: IssuerNotFound")
	kubectlCMP(ns, "explain", "csr", "--all").want(1, ns.Name)
	kubectlCMP(ns, "explain", "csr/nobody").want(2, "there is no CertificateSigningRequest nobody")
}
