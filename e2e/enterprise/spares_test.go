package enterprise

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

func TestQuickReissuesAreHeld(t *testing.T) {
	type meddler = func(*harness.Namespace, *corev1.Secret)
	harness.Each(t, &cluster, map[string]meddler{
		"deleted": func(ns *harness.Namespace, secret *corev1.Secret) { ns.Delete(secret) },
		"overwritten": func(ns *harness.Namespace, secret *corev1.Secret) {
			ns.SetKey(secret, corev1.TLSPrivateKeyKey, testca.KeyPEM(testca.ECDSA.Generate()))
		},
	}, func(t *testing.T, ns *harness.Namespace, meddle meddler) {
		ca := ns.CA()
		certificate := ns.Issuer(ca).Certificate("web")
		// The first issuance and two reissues go at once.
		const held = 4
		for revision := 1; revision < held; revision++ {
			ns.Await("a revision", func() bool {
				ns.Get(certificate.Certificate)
				return certificate.Status.Revision != nil && *certificate.Status.Revision >= revision
			})
			// cert-manager may have asked for one more by itself, so that the last meddling hit this one.
			secret := &corev1.Secret{ObjectMeta: ns.Meta(certificate.Spec.SecretName)}
			if err := ns.TryGet(secret); err == nil && *certificate.Status.Revision == revision {
				meddle(ns, secret)
			}
		}
		certificate.Request(held).WaitPending("RenewalHeld", "cmctl renew")
		ca.WantOneCertificateForEachRequest()

		certificate.Renew()
		certificate.WaitRevision(held)
		if events := ns.Events(certificate); slices.ContainsFunc(events, func(e corev1.Event) bool { return e.Reason == "DueOnArrival" }) {
			t.Error("a sound certificate was called due on arrival")
		}
	})
}

// The image is built from scratch, and a Certificate's renewal window may name a time zone.
func TestProgramCarriesTimeZones(t *testing.T) {
	t.Parallel()
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../../cmd/cmp-issuer").Output()
	if err != nil || !slices.Contains(strings.Fields(string(packages)), "time/tzdata") {
		t.Errorf("cmp-issuer does not import time/tzdata: %v", err)
	}
}

// restore does what Velero does: it copies what is not labelled for exclusion, without status and owners.
func restore[T client.Object](to *harness.Namespace, object T) T {
	to.T.Helper()
	restored := object.DeepCopyObject().(T)
	if object.GetLabels()["velero.io/exclude-from-backup"] == "true" {
		return restored
	}
	restored.SetNamespace(to.Name)
	restored.SetUID("")
	restored.SetResourceVersion("")
	restored.SetOwnerReferences(nil)
	restored.SetManagedFields(nil)
	to.Create(restored)
	return restored
}

func TestRestoredNamespaceGetsNoSpareCertificate(t *testing.T) {
	t.Parallel()
	original, ns := cluster.Namespace(t), cluster.Namespace(t)
	ca := original.CA()
	issuer := original.ClusterIssuer(ca)
	certificate := issuer.Certificate("web")
	certificate.WaitRevision(1)
	certificate.Renew()
	secret := certificate.WaitRevision(2).Secret

	// Velero goes by the alphabet after Secrets, so requests come before their Certificate.
	restore(ns, secret)
	requests := []*cmapi.CertificateRequest{restore(ns, certificate.Request(1).CertificateRequest)}
	restore(ns, certificate.Certificate)
	requests = append(requests, restore(ns, certificate.Request(2).CertificateRequest))
	for _, request := range requests {
		ns.Await("a verdict on "+request.Name, func() bool {
			ns.Get(request)
			return slices.ContainsFunc(request.Status.Conditions, func(c cmapi.CertificateRequestCondition) bool {
				return len(request.Status.Certificate) > 0 || strings.Contains(c.Message, "restore")
			})
		})
	}
	ca.WantCertificates(testca.Confirmed, testca.Confirmed)
	// Only the controller may create one, so the restore would fail if they were in the backup.
	for _, transaction := range original.Transactions() {
		restore(ns, &transaction)
	}
	if n := len(ns.Transactions()); n > 0 {
		t.Errorf("the restored namespace has %d transactions", n)
	}
}
