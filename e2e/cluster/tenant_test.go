package cluster_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"slices"
	"testing"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// tenant is a namespace that holds the test CA's Secrets.
type tenant string

func newTenant(t *testing.T) tenant {
	t.Helper()
	namespace := newNamespace(t, "tenant-")
	kubectl(t, sandbox.SampleSecrets(ca), "create", "--namespace", namespace, "-f", "-")
	return tenant(namespace)
}

func (n tenant) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: string(n), Name: name}
}

// applySamples applies the issuer and the Certificate "web", once and with no retry.
func (n tenant) applySamples(t *testing.T) {
	t.Helper()
	manifests := sandbox.SampleIssuer(caServer.URL(), ca.Recipient()) + "---\n" + sandbox.SampleCertificate("web")
	kubectl(t, manifests, "apply", "--namespace", string(n), "-f", "-")
}

func (n tenant) createCertificate(ctx context.Context, name string) error {
	var certificate cmapi.Certificate
	if err := yaml.Unmarshal([]byte(sandbox.SampleCertificate(name)), &certificate); err != nil {
		return err
	}
	certificate.Namespace = string(n)
	return kube.Create(ctx, &certificate)
}

// await waits for at least that revision, since cert-manager now and then issues twice from a stale
// cache. It returns the CA's record of the certificate in the Secret, and the revision reached.
func (n tenant) await(t *testing.T, name string, revision int) (testca.Certificate, int) {
	t.Helper()
	var certificate cmapi.Certificate
	eventually(t, func() error {
		check(t, kube.Get(t.Context(), n.key(name), &certificate))
		if ptr.Deref(certificate.Status.Revision, 0) < revision || apiutil.GetCertificateCondition(&certificate, cmapi.CertificateConditionIssuing) != nil {
			return fmt.Errorf("%s has not settled at revision %d: %+v", name, revision, certificate.Status.Conditions)
		}
		return nil
	})
	var secret corev1.Secret
	check(t, kube.Get(t.Context(), n.key(name+"-tls"), &secret))
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	check(t, err)
	record, found := ca.Ledger.Certificate(pair.Leaf)
	if !found || !record.State.Accepted() {
		t.Fatalf("the CA has no confirmation of the certificate in %s", secret.Name)
	}
	return record, *certificate.Status.Revision
}

// renew triggers a renewal of "web", and checks that it was a key update of the former certificate.
func (n tenant) renew(t *testing.T) {
	t.Helper()
	former, revision := n.await(t, "web", 1)
	certificate := &cmapi.Certificate{}
	certificate.Namespace, certificate.Name = string(n), "web"
	check(t, kube.Status().Patch(t.Context(), certificate, client.RawPatch(types.JSONPatchType, []byte(sandbox.RenewalPatch))))
	renewed, _ := n.await(t, "web", revision+1)
	updatesFormer := func(c testca.Certificate) bool { return former.Equal(c.Replaces) }
	if renewed.Operation != pkicmp.TypeKUR || !slices.ContainsFunc(ca.Ledger.Certificates(), updatesFormer) {
		t.Fatalf("the renewal came from %s, want a kur of the former certificate", renewed.Operation)
	}
}
