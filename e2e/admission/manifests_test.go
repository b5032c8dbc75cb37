package admission

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// issuer is a manifest as a user would write it. Left empty, it is the smallest one.
type issuer struct {
	namespace string // empty for a CMPClusterIssuer
	name      string
	url       string
	recipient string
	// These are YAML in flow style, such as "renewal: KUR".
	endpoint, protocol, protection, spec string
}

func clusterIssuer(namespaces ...string) issuer {
	return issuer{name: newName()}.listing(namespaces...)
}

func (i issuer) listing(namespaces ...string) issuer {
	i.spec = "credentialNamespaces: [" + strings.Join(namespaces, ", ") + "]"
	return i
}

func (i issuer) kind() string {
	if i.namespace == "" {
		return v1alpha1.ClusterIssuerKind
	}
	return v1alpha1.IssuerKind
}

func (i issuer) key() client.ObjectKey {
	return client.ObjectKey{Namespace: i.namespace, Name: cmp.Or(i.name, "ca")}
}

// String's default URL is the sandbox's own health endpoint, as the controller probes every issuer.
func (i issuer) String() string {
	namespace := ""
	if i.namespace != "" {
		namespace = "namespace: " + i.namespace
	}
	return fmt.Sprintf(`
apiVersion: cmp-issuer.io/v1alpha1
kind: %s
metadata: {name: %s, %s}
spec: {
  endpoint: {url: %q, %s},
  protocol: {recipient: %q, %s},
  protection: {%s},
  cmpTrust: {caSecretRef: {name: trust}},
  %s }
`, i.kind(), i.key().Name, namespace, cmp.Or(i.url, "https://"+box.Controller.HealthAddress+"/cmp"), i.endpoint,
		cmp.Or(i.recipient, "CN=Issuing CA"), i.protocol, cmp.Or(i.protection, "passwordBasedMac: {secretRef: {name: credentials}}"), i.spec)
}

func (i issuer) stored(t testing.TB) v1alpha1.Issuer {
	t.Helper()
	stored := v1alpha1.NewIssuer(i.kind())
	must(t, admin.Get(t.Context(), i.key(), stored))
	return stored
}

func (i issuer) ref() string {
	return fmt.Sprintf("group: cmp-issuer.io, kind: %s, name: %s", i.kind(), i.key().Name)
}

// withCA points the issuer at a new test CA, and returns the manifests of its two Secrets as well.
func (i issuer) withCA(t testing.TB) (issuer, string) {
	ca := testca.New(testca.Options{})
	server, err := ca.Serve("127.0.0.1:0", testca.HTTP)
	must(t, err)
	t.Cleanup(func() { server.Close() })
	i.url, i.recipient = server.URL(), ca.Recipient()
	return i, fmt.Sprintf(`
# The shared secret.
{apiVersion: v1, kind: Secret, metadata: {name: credentials, namespace: %[1]s}, stringData: {reference: %[2]q, secret: %[3]q}}
---
{apiVersion: v1, kind: Secret, metadata: {name: trust, namespace: %[1]s}, stringData: {ca.crt: %[4]q}}
---`, i.namespace, testca.Reference, testca.Password, ca.RootsPEM())
}

// certificate is a Certificate's manifest. issuerRef and spec are YAML in flow style.
type certificate struct{ namespace, name, dnsName, issuerRef, spec string }

func (c certificate) key() client.ObjectKey {
	return client.ObjectKey{Namespace: c.namespace, Name: cmp.Or(c.name, "web")}
}

func (c certificate) String() string {
	return fmt.Sprintf(`
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: %[1]s, namespace: %[2]s}
spec: {
  secretName: %[1]s,
  commonName: web.example.com,
  dnsNames: [web.example.com, %[3]s],
  privateKey: {algorithm: ECDSA, rotationPolicy: Always},
  issuerRef: {%[4]s},
  %[5]s }
`, c.key().Name, c.namespace, c.dnsName, c.issuerRef, c.spec)
}

func (c certificate) stored(t testing.TB) *cmapi.Certificate {
	t.Helper()
	var stored cmapi.Certificate
	must(t, admin.Get(t.Context(), c.key(), &stored))
	return &stored
}

func (c certificate) awaitIssued(t testing.TB) {
	t.Helper()
	eventually(t, func() error {
		if status := c.stored(t).Status; status.Revision == nil {
			return fmt.Errorf("not issued: %+v", status.Conditions)
		}
		return admin.Get(t.Context(), c.key(), &corev1.Secret{})
	})
}

func metaOf(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}
