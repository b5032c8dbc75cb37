package workload

import (
	"context"
	"crypto"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// maxChainFile bounds a workload's tls.crt, which goes into every message of a KUR. cert-manager reads no more than 95,000 bytes by default.
const maxChainFile = 96 << 10

// Access is the way to workload Secrets.
type Access struct {
	// Reader reads from the API server, never from a cache.
	Reader client.Reader
	// CertManagerUser is the user name of cert-manager's ServiceAccount.
	CertManagerUser string
}

// Authorization is a claim that has passed every check that needs no Secret.
type Authorization struct {
	reader      client.Reader
	certificate *cmapi.Certificate
}

// Keys is the key material of a KUR, an IR or a CR. It is good for one message, and never cached.
type Keys struct {
	// Staged is the key to be certified.
	Staged crypto.Signer
	// Current signs a KUR, and is otherwise nil.
	Current *pkicmp.Signer
	// WrittenAt is when the current Secret was last written, to the second.
	WrittenAt time.Time
	// Digest binds a transaction to the keys.
	Digest string
}

func denied(format string, args ...any) *problem.Problem {
	return problem.Pending(problem.KeyAccessDenied, problem.InCluster, "will not use the workload's key: "+format, args...)
}

// Authorize comes before any Secret is read.
func (a *Access) Authorize(claim *Claim) (*Authorization, error) {
	if mismatch := claim.mismatch(); mismatch != "" {
		return nil, denied("%s", mismatch)
	}
	if claim.Author != a.CertManagerUser {
		return nil, denied("the request was made by %s, not by cert-manager (%s); if that is your cert-manager, "+
			"set the chart values certManager.namespace and certManager.serviceAccountName", pkicmp.Quote(claim.Author), a.CertManagerUser)
	}
	return &Authorization{reader: a.Reader, certificate: claim.Certificate}, nil
}

// Keys reads and checks the keys of an operation. If a digest is given, they must still be the ones that it binds.
func (a *Authorization) Keys(ctx context.Context, operation v1alpha1.Operation, csr *policy.CSR, digest string) (keys *Keys, err error) {
	var current *corev1.Secret
	if operation == v1alpha1.OperationKUR {
		current, err = readSecret(ctx, a.reader, a.certificate, a.certificate.Spec.SecretName)
	}
	if err == nil {
		keys, err = a.keys(ctx, current, csr, digest)
	}
	if digest != "" && problem.ReasonOf(err) == problem.SecretNotFound {
		return nil, keyMaterialChanged()
	}
	return keys, err
}

func (a *Authorization) keys(ctx context.Context, current *corev1.Secret, csr *policy.CSR, digest string) (*Keys, error) {
	staged, err := readSecret(ctx, a.reader, a.certificate, *a.certificate.Status.NextPrivateKeySecretName)
	if err != nil {
		return nil, err
	}
	keys := &Keys{Digest: keyDigest(staged, current)}
	if digest != "" && keys.Digest != digest {
		return nil, keyMaterialChanged()
	}
	if keys.Staged, err = a.stagedKey(staged, csr); err != nil {
		return nil, err
	}
	if current == nil {
		return keys, nil
	}
	if keys.Current, err = currentSigner(current, a.certificate); err != nil {
		return nil, err
	}
	keys.WrittenAt = lastWrite(current)
	return keys, nil
}

func readSecret(ctx context.Context, reader client.Reader, certificate *cmapi.Certificate, name string) (*corev1.Secret, error) {
	return issuers.ReadSecret(ctx, reader, client.ObjectKey{Namespace: certificate.Namespace, Name: name}, problem.InCluster)
}

func (a *Authorization) stagedKey(secret *corev1.Secret, csr *policy.CSR) (crypto.Signer, error) {
	if !refersTo(OwnerOf(secret), a.certificate) {
		return nil, denied("the staged Secret %s is not controlled by Certificate %s", secret.Name, a.certificate.Name)
	}
	if secret.Labels[cmapi.IsNextPrivateKeySecretLabelKey] != "true" {
		return nil, denied("the staged Secret %s lacks the label %s=true", secret.Name, cmapi.IsNextPrivateKeySecretLabelKey)
	}
	key, err := keyfile.PrivateKey(secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil || !keyfile.SameKey(key.Public(), csr.PublicKey) {
		return nil, denied("the key in the staged Secret %s does not match the CSR", secret.Name)
	}
	return key, nil
}

// currentSigner requires that the Secret is the Certificate's, and that its first certificate matches its key.
func currentSigner(secret *corev1.Secret, certificate *cmapi.Certificate) (*pkicmp.Signer, error) {
	if secret.Annotations[cmapi.CertificateNameKey] != certificate.Name {
		return nil, denied("Secret %s lacks the annotation %s=%s", secret.Name, cmapi.CertificateNameKey, certificate.Name)
	}
	if metav1.GetControllerOfNoCopy(secret) != nil && !refersTo(OwnerOf(secret), certificate) {
		return nil, denied("Secret %s is controlled by something other than Certificate %s", secret.Name, certificate.Name)
	}
	if len(secret.Data[corev1.TLSCertKey]) > maxChainFile {
		return nil, policy.RefuseKeyUpdate("%s in Secret %s is over %d bytes long, more than a message may carry", corev1.TLSCertKey, secret.Name, maxChainFile)
	}
	chain, err := keyfile.Certificates(secret.Data[corev1.TLSCertKey])
	if err != nil {
		return nil, policy.RefuseKeyUpdate("Secret %s holds no current certificate", secret.Name)
	}
	key, err := keyfile.PrivateKey(secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil || !keyfile.SameKey(key.Public(), chain[0].PublicKey) {
		return nil, denied("the certificate in Secret %s does not match the key beside it", secret.Name)
	}
	return &pkicmp.Signer{Key: key, Chain: chain[:min(len(chain), pkicmp.MaxCertificates)]}, nil
}

func lastWrite(secret *corev1.Secret) time.Time {
	last := secret.CreationTimestamp.Time
	for _, entry := range secret.ManagedFields {
		if entry.Time != nil && entry.Time.After(last) {
			last = entry.Time.Time
		}
	}
	return last
}

func keyMaterialChanged() *problem.Problem {
	return problem.Failed(problem.KeyMaterialChanged, "a workload Secret was replaced, or its key material changed, "+
		"before the transaction was finished, so nothing more was sent. To try again before cert-manager does, run cmctl renew")
}

// keyDigest leaves out metadata, which other controllers write.
func keyDigest(staged, current *corev1.Secret) string {
	parts := [][]byte{[]byte(staged.UID), staged.Data[corev1.TLSPrivateKeyKey]}
	if current != nil {
		parts = append(parts, []byte(current.UID), current.Data[corev1.TLSPrivateKeyKey], current.Data[corev1.TLSCertKey])
	}
	hash := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	return "sha256:" + hex.EncodeToString(hash.Sum(nil))
}
