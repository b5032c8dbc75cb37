package kubelet

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"net"
	"path/filepath"
	"slices"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/certificate"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

const (
	nodeName      = "worker-1"
	bootstrappers = "system:bootstrappers"
)

// The kubelet's own code asks, Kubernetes' own approver approves the client certificates, and from
// the first one on the node authenticates with nothing else.
func TestCertificateManagerRotates(t *testing.T) {
	ns := cluster.Namespace(t)
	s := newSigners(ns, trustedCA)
	for _, ca := range []*harness.CA{s.clientCA, s.servingCA} {
		// 70 to 90% of these 100 s is within 10 s of issuance, and leaves at least 10 s to rotate in.
		ca.Configure(func(b *testca.Behavior) { b.Backdate, b.DefaultLifetime = 80*time.Second, 20*time.Second })
	}
	startApprover(ns)
	folder := t.TempDir()
	clientManager := startManager(ns, folder, "kubelet-client", certificate.Config{
		SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName, GetUsages: certificate.DefaultKubeletClientGetUsages,
		Template:    &x509.CertificateRequest{Subject: nodeSubject(nodeName)},
		ClientsetFn: connect,
	})
	ns.Await("the first client certificate", func() bool { return clientManager.Current() != nil })
	servingManager := startManager(ns, folder, "kubelet-server", certificate.Config{
		SignerName: certificatesv1.KubeletServingSignerName, GetUsages: certificate.DefaultKubeletServingGetUsages,
		Template: &x509.CertificateRequest{Subject: nodeSubject(nodeName), DNSNames: []string{nodeName}, IPAddresses: []net.IP{net.IPv4(192, 0, 2, 1)}},
		ClientsetFn: func(*tls.Certificate) (kubernetes.Interface, error) {
			asClient := clientManager.Current() // Not the serving certificate that is passed in.
			return connect(asClient)
		},
	})

	clients, servers := map[string]bool{}, map[string]bool{}
	ns.Await("a first certificate and three rotations of each kind", func() bool {
		approveServing(ns)
		if current := clientManager.Current(); firstSight(clients, current) {
			wantNodeIdentity(ns, current)
		}
		if current := servingManager.Current(); firstSight(servers, current) {
			_, err := current.Leaf.Verify(x509.VerifyOptions{
				DNSName: nodeName, Roots: testca.Pool(s.servingCA.Root()), Intermediates: testca.Pool(chainOf(current)...),
			})
			ns.Must(err)
		}
		return len(clients) > 3 && len(servers) > 3
	})
	clientManager.Stop()
	servingManager.Stop()

	roots := filepath.Join(t.TempDir(), "ca.crt")
	ns.Must(keyutil.WriteKey(roots, testca.PEM(s.clientCA.Root(), s.servingCA.Root())))
	// Its status is 1 as soon as a stopped manager has missed its window.
	output, _ := cluster.Command(t.Context(), "kubectl-cmp", "explain", "-f", folder, "--ca", roots, "-o", "json").Output()
	var report struct{ Certificates []struct{ Verified bool } }
	ns.Must(json.Unmarshal(output, &report))
	if len(report.Certificates) < 8 || slices.ContainsFunc(report.Certificates, func(c struct{ Verified bool }) bool { return !c.Verified }) {
		t.Errorf("want at least 8 verified certificates from the kubelet's folder, got\n%s", output)
	}
}

func firstSight(seen map[string]bool, current *tls.Certificate) bool {
	if current == nil || seen[current.Leaf.SerialNumber.String()] {
		return false
	}
	seen[current.Leaf.SerialNumber.String()] = true
	return true
}

func startManager(ns *harness.Namespace, folder, prefix string, config certificate.Config) certificate.Manager {
	ns.T.Helper()
	store, err := certificate.NewFileStore(prefix, folder, folder, "", "")
	ns.Must(err)
	config.CertificateStore = store
	manager, err := certificate.NewManager(&config)
	ns.Must(err)
	manager.Start()
	ns.T.Cleanup(manager.Stop)
	return manager
}

// connect authenticates with the certificate, or as a node that is joining while there is none.
func connect(current *tls.Certificate) (kubernetes.Interface, error) {
	if current == nil {
		return kubernetes.NewForConfig(cluster.Impersonate("system:bootstrap:abcdef", bootstrappers))
	}
	config := rest.AnonymousClientConfig(cluster.Config)
	key, err := keyutil.MarshalPrivateKeyToPEM(current.PrivateKey)
	if err != nil {
		return nil, err
	}
	config.CertData, config.KeyData = testca.PEM(chainOf(current)...), key
	return kubernetes.NewForConfig(config)
}

func chainOf(pair *tls.Certificate) []*x509.Certificate {
	chain, _ := x509.ParseCertificates(slices.Concat(pair.Certificate...)) // A chain left empty fails its user.
	return chain
}

func wantNodeIdentity(ns *harness.Namespace, current *tls.Certificate) {
	ns.T.Helper()
	node, err := connect(current)
	ns.Must(err)
	review, err := node.AuthenticationV1().SelfSubjectReviews().Create(ns.T.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	ns.Must(err)
	if user := review.Status.UserInfo; user.Username != "system:node:"+nodeName || !slices.Contains(user.Groups, "system:nodes") {
		ns.T.Errorf("the API server takes the certificate for %s in %v", user.Username, user.Groups)
	}
}

// startApprover runs Kubernetes' approver of client certificates, with the bindings that kubeadm makes.
func startApprover(ns *harness.Namespace) {
	ns.T.Helper()
	const roles = "system:certificates.k8s.io:certificatesigningrequests:"
	bindGroup(ns, bootstrappers, "system:node-bootstrapper")
	bindGroup(ns, bootstrappers, roles+"nodeclient")
	bindGroup(ns, "system:nodes", roles+"selfnodeclient")
	awaitAllowed(ns, "system:nodes", access{Verb: "create", Group: certificatesv1.GroupName, Resource: "certificatesigningrequests", Subresource: "selfnodeclient"})

	approver := cluster.Command(ns.T.Context(), "kube-controller-manager", "--kubeconfig="+cluster.Kubeconfig,
		"--controllers=certificatesigningrequest-approving-controller", "--leader-elect=false", "--secure-port=0")
	ns.Must(approver.Start())
	ns.T.Cleanup(func() { _ = approver.Wait() }) // The end of the test's context kills it.
}

// approveServing stands in for an administrator: Kubernetes approves no serving certificate by itself.
func approveServing(ns *harness.Namespace) {
	ns.T.Helper()
	var list certificatesv1.CertificateSigningRequestList
	ns.Must(cluster.Client.List(ns.T.Context(), &list, client.MatchingFields{"spec.signerName": certificatesv1.KubeletServingSignerName}))
	for _, csr := range list.Items {
		if len(csr.Status.Conditions) == 0 && csr.Spec.Username == "system:node:"+nodeName {
			(&request{&csr, ns}).decide(certificatesv1.CertificateApproved)
		}
	}
}
