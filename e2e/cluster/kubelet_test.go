package cluster_test

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

const (
	clientSigner  = certificatesv1.KubeAPIServerClientKubeletSignerName
	servingSigner = certificatesv1.KubeletServingSignerName
)

// The steps are those of docs/kubelets.md.
func TestAKubeletBootstrapsRotatesAndGoesBack(t *testing.T) {
	if *moveKubeletFlag == "" {
		t.Skip("this test reconfigures the node, so it needs -move-kubelet")
	}
	release := newRelease(t, helm4, "cmp-issuer", "kubelet-")
	check(t, release.deploy(t.Context(), "install", "--set", "kubelet.clientIssuer=kubelet-client,kubelet.servingIssuer=kubelet-serving"))
	clientCA := newKubeletCA(t, release, "kubelet-client", x509.ExtKeyUsageClientAuth)
	servingCA := newKubeletCA(t, release, "kubelet-serving", x509.ExtKeyUsageServerAuth)
	pod := release.pods(t)[0]
	node := "system:node:" + pod.Spec.NodeName
	logs := func() error {
		output, err := cluster.Kubectl(t.Context(), "", "logs", "--namespace", pod.Namespace, pod.Name)
		if err == nil && !strings.Contains(output, `"msg":"Starting"`) {
			return fmt.Errorf("the log is %q", output)
		}
		return err
	}

	folder, token := t.TempDir(), newBootstrapToken(t)
	check(t, os.WriteFile(filepath.Join(folder, "client-ca.crt"), clientCA.RootsPEM(), 0o600))
	check(t, os.WriteFile(filepath.Join(folder, "serving-ca.crt"), servingCA.RootsPEM(), 0o600))
	check(t, os.WriteFile(filepath.Join(folder, "token"), []byte(token), 0o600))
	moveKubelet(t, "over", folder)

	t.Log("the client certificate")
	clients := awaitIssued(t, clientSigner, 2, func() {})
	if first, second := clients[0].Spec.Username, clients[1].Spec.Username; !strings.HasPrefix(first, "system:bootstrap:") || second != node {
		t.Errorf("the requests came from %s and %s, want a bootstrap token and then %s", first, second, node)
	}
	wantFrom(t, clientCA, clients)

	t.Log("the serving certificate")
	if logs() == nil {
		t.Fatal("kubectl logs works before there is a serving certificate, so it would show nothing")
	}
	servers := awaitIssued(t, servingSigner, 2, func() { approveServing(t, node) })
	wantFrom(t, servingCA, servers)
	eventually(t, func() error { return serves(t, pod.Status.HostIP, servingCA, leafOf(t, &servers[1])) })
	eventually(t, logs)
	release.checkNoCrashes(t)

	t.Log("back to the cluster's own signer")
	check(t, release.deploy(t.Context(), "upgrade", "--set", "kubelet.clientIssuer=,kubelet.servingIssuer="))
	moveKubelet(t, "back", folder)
	awaitIssued(t, clientSigner, 3, func() {})
	awaitIssued(t, servingSigner, 3, func() { approveServing(t, node) })
	eventually(t, func() error { pod = release.pods(t)[0]; return logs() })
	if issued := len(clientCA.Ledger.Certificates()) + len(servingCA.Ledger.Certificates()); issued != 4 {
		t.Errorf("our CAs issued %d certificates, want the 4 from before", issued)
	}
}

// newKubeletCA serves a CA behind a cluster issuer. Its first certificate is so far through its
// lifetime that a kubelet rotates it at once, though it stays valid for longer than the test lasts.
func newKubeletCA(t *testing.T, r release, name string, usage x509.ExtKeyUsage) *testca.CA {
	t.Helper()
	ca := testca.New(testca.Options{Name: name})
	ca.Configure(func(b *testca.Behavior) {
		b.DefaultExtKeyUsage = []x509.ExtKeyUsage{usage}
		var issued atomic.Int64
		b.Template = func(_ *testca.Exchange, template *x509.Certificate) {
			if issued.Add(1) == 1 {
				template.NotBefore, template.NotAfter = time.Now().Add(-5*time.Hour), time.Now().Add(15*time.Minute)
			}
		}
	})
	server, err := ca.Serve(net.JoinHostPort(*caHostFlag, "0"), testca.HTTP)
	check(t, err)
	t.Cleanup(server.Close)
	manifests := strings.NewReplacer(
		"kind: CMPIssuer", "kind: CMPClusterIssuer", "name: "+sandbox.IssuerName, "name: "+name, "    renewal: KUR\n", "",
		"cmp-credentials", name+"-credentials", "cmp-trust", name+"-trust",
	).Replace(sandbox.SampleSecrets(ca) + "---\n" + sandbox.SampleIssuer(server.URL(), ca.Recipient()))
	kubectl(t, manifests, "apply", "--namespace", r.namespace, "-f", "-")
	kubectl(t, "", "wait", "--for=condition=Ready", "cmpclusterissuer/"+name, "--timeout", patience.String())
	return ca
}

// newBootstrapToken also makes the bindings that kubeadm would have made.
func newBootstrapToken(t *testing.T) string {
	t.Helper()
	const roles = "system:certificates.k8s.io:certificatesigningrequests:"
	for role, group := range map[string]string{
		"system:node-bootstrapper": "system:bootstrappers", roles + "nodeclient": "system:bootstrappers", roles + "selfnodeclient": "system:nodes",
	} {
		kubectl(t, "", "create", "clusterrolebinding", "test:"+role, "--clusterrole", role, "--group", group)
	}
	random := strings.ToLower(rand.Text())
	id, secret := random[:6], random[6:22]
	kubectl(t, "", "create", "secret", "generic", "bootstrap-token-"+id, "--namespace=kube-system", "--type=bootstrap.kubernetes.io/token",
		"--from-literal=token-id="+id, "--from-literal=token-secret="+secret, "--from-literal=usage-bootstrap-authentication=true")
	return id + "." + secret
}

func moveKubelet(t *testing.T, direction, folder string) {
	t.Helper()
	if output, err := exec.CommandContext(t.Context(), *moveKubeletFlag, direction, folder).CombinedOutput(); err != nil {
		t.Fatalf("%s %s: %v\n%s", *moveKubeletFlag, direction, err, output)
	}
}

func requestsFor(t *testing.T, signer string) []certificatesv1.CertificateSigningRequest {
	t.Helper()
	var list certificatesv1.CertificateSigningRequestList
	check(t, kube.List(t.Context(), &list, client.MatchingFields{"spec.signerName": signer}))
	return list.Items
}

func approveServing(t *testing.T, node string) {
	t.Helper()
	for _, request := range requestsFor(t, servingSigner) {
		if len(request.Status.Conditions) == 0 && request.Spec.Username == node {
			kubectl(t, "", "certificate", "approve", request.Name)
		}
	}
}

// awaitIssued returns the signer's requests that have a certificate, the first to begin first, once there are n.
func awaitIssued(t *testing.T, signer string, n int, meanwhile func()) (issued []certificatesv1.CertificateSigningRequest) {
	t.Helper()
	eventually(t, func() error {
		meanwhile()
		issued = nil
		for _, request := range requestsFor(t, signer) {
			if slices.ContainsFunc(request.Status.Conditions, func(c certificatesv1.CertificateSigningRequestCondition) bool {
				return c.Type == certificatesv1.CertificateFailed && c.Status == corev1.ConditionTrue
			}) {
				t.Fatalf("%s failed: %+v", request.Name, request.Status.Conditions)
			}
			if len(request.Status.Certificate) > 0 {
				issued = append(issued, request)
			}
		}
		if len(issued) < n {
			return fmt.Errorf("%s has issued %d certificates, want %d", signer, len(issued), n)
		}
		return nil
	})
	slices.SortFunc(issued, func(a, b certificatesv1.CertificateSigningRequest) int {
		return leafOf(t, &a).NotBefore.Compare(leafOf(t, &b).NotBefore)
	})
	return issued
}

func leafOf(t *testing.T, request *certificatesv1.CertificateSigningRequest) *x509.Certificate {
	t.Helper()
	chain, err := cert.ParseCertsPEM(request.Status.Certificate)
	check(t, err)
	return chain[0]
}

func wantFrom(t *testing.T, ca *testca.CA, requests []certificatesv1.CertificateSigningRequest) {
	t.Helper()
	for _, request := range requests {
		if record, found := ca.Ledger.Certificate(leafOf(t, &request)); !found || !record.State.Accepted() {
			t.Errorf("the CA has no confirmation of the certificate in %s", request.Name)
		}
	}
}

// serves checks the certificate on the kubelet's port.
func serves(t *testing.T, host string, ca *testca.CA, want *x509.Certificate) error {
	t.Helper()
	dialer := tls.Dialer{Config: &tls.Config{RootCAs: testca.Pool(ca.Root())}}
	connection, err := dialer.DialContext(t.Context(), "tcp", net.JoinHostPort(host, "10250"))
	if err != nil {
		return err
	}
	defer connection.Close()
	if got := connection.(*tls.Conn).ConnectionState().PeerCertificates[0]; !got.Equal(want) {
		return fmt.Errorf("the kubelet serves certificate %x, want %x", got.SerialNumber, want.SerialNumber)
	}
	return nil
}
