package harness

import (
	"fmt"
	"time"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// Certificate is a cert-manager Certificate. Give a client the embedded Certificate.
type Certificate struct {
	*cmapi.Certificate
	ns *Namespace
	// awaited is the last revision that the test has waited for.
	awaited int
}

// CertificateEdit changes a Certificate before it is created.
type CertificateEdit = func(*cmapi.Certificate)

// Key chooses the key's algorithm.
func Key(algorithm cmapi.PrivateKeyAlgorithm) CertificateEdit {
	return func(c *cmapi.Certificate) { c.Spec.PrivateKey.Algorithm = algorithm }
}

// Rotation chooses whether a renewal gets a new key.
func Rotation(policy cmapi.PrivateKeyRotationPolicy) CertificateEdit {
	return func(c *cmapi.Certificate) { c.Spec.PrivateKey.RotationPolicy = policy }
}

// Certificate creates a Certificate for NAME.example.com with a rotating ECDSA key, kept in the
// Secret NAME-tls. Its requests are kept too.
func (i *Issuer) Certificate(name string, edits ...CertificateEdit) *Certificate {
	i.ns.T.Helper()
	certificate := &cmapi.Certificate{ObjectMeta: i.ns.Meta(name), Spec: cmapi.CertificateSpec{
		IssuerRef:            i.Ref(),
		SecretName:           name + "-tls",
		CommonName:           name + ".example.com",
		DNSNames:             []string{name + ".example.com"},
		PrivateKey:           &cmapi.CertificatePrivateKey{Algorithm: cmapi.ECDSAKeyAlgorithm, RotationPolicy: cmapi.RotationPolicyAlways},
		RevisionHistoryLimit: new(int32(100)),
	}}
	for _, edit := range edits {
		edit(certificate)
	}
	i.ns.Create(certificate)
	c := &Certificate{Certificate: certificate, ns: i.ns}
	i.ns.mu.Lock()
	defer i.ns.mu.Unlock()
	i.ns.certificates = append(i.ns.certificates, c)
	return c
}

// Edit changes the spec in the cluster.
func (c *Certificate) Edit(edit func(*cmapi.CertificateSpec)) {
	c.ns.T.Helper()
	c.ns.Update(c.Certificate, func() { edit(&c.Spec) })
}

// WaitRevision waits until the Certificate is Ready at this revision or a later one.
func (c *Certificate) WaitRevision(revision int) *TLS {
	c.ns.T.Helper()
	c.awaited = max(c.awaited, revision)
	c.ns.Await(fmt.Sprintf("revision %d of Certificate %s", revision, c.Name), func() bool {
		c.ns.Get(c.Certificate)
		issuing := apiutil.GetCertificateCondition(c.Certificate, cmapi.CertificateConditionIssuing)
		if ptr.Deref(c.Status.Revision, 0) < revision {
			// After a failure cert-manager backs off for an hour, unless the spec changes.
			if issuing != nil && issuing.Status == cmmeta.ConditionFalse && issuing.ObservedGeneration == c.Generation {
				c.ns.T.Fatalf("Certificate %s will not reach revision %d: %s", c.Name, revision, issuing.Message)
			}
			return false
		}
		ready := apiutil.GetCertificateCondition(c.Certificate, cmapi.CertificateConditionReady)
		return ready != nil && ready.Status == cmmeta.ConditionTrue
	})
	return c.TLS()
}

// Renew does what cmctl renew does. It first lets the clock reach a new second, because a key
// update whose validity is unchanged is refused.
func (c *Certificate) Renew() {
	c.ns.T.Helper()
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
	c.ns.UpdateStatus(c.Certificate, func() {
		apiutil.SetCertificateCondition(c.Certificate, c.Generation, cmapi.CertificateConditionIssuing, cmmeta.ConditionTrue,
			"ManuallyTriggered", "Certificate re-issuance manually triggered")
	})
}

// Request waits for the request that cert-manager makes for a revision.
func (c *Certificate) Request(revision int) *Request {
	c.ns.T.Helper()
	c.awaited = max(c.awaited, revision)
	request := &Request{ns: c.ns}
	c.ns.Await(fmt.Sprintf("the request for revision %d of Certificate %s", revision, c.Name), func() bool {
		var list cmapi.CertificateRequestList
		c.ns.Must(c.ns.Cluster.Client.List(c.ns.T.Context(), &list, client.InNamespace(c.Namespace)))
		for _, item := range list.Items {
			if c.revisionOf(&item) == revision {
				request.CertificateRequest = &item
			}
		}
		return request.CertificateRequest != nil
	})
	return request
}

// TLS is a Certificate's Secret: tls.key in Key, tls.crt in Chain and ca.crt in Root.
type TLS struct {
	testca.Identity
	Secret *corev1.Secret
}

// TLS reads the Secret. It fails unless tls.crt matches tls.key and, for each usage asked, verifies
// against ca.crt and against the root alone.
func (c *Certificate) TLS() *TLS {
	c.ns.T.Helper()
	tls := &TLS{Secret: c.ns.Secret(c.Spec.SecretName)}
	key, err := pki.DecodePrivateKeyBytes(tls.Secret.Data[corev1.TLSPrivateKeyKey])
	c.ns.Must(err)
	tls.Identity, err = c.ns.verify(delivery{tls.Secret.Data[corev1.TLSCertKey], tls.Secret.Data[cmmeta.TLSCAKey], c.Spec.Usages, c.Spec.IssuerRef})
	c.ns.Must(err)
	tls.Key = key
	if matches, _ := pki.PublicKeyMatchesCertificate(key.Public(), tls.Certificate()); !matches {
		c.ns.T.Fatalf("Secret %s: tls.crt is not for tls.key", tls.Secret.Name)
	}
	return tls
}
