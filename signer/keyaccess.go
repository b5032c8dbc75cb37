package signer

import (
	"context"
	"crypto"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
)

// Whoever may create a CertificateRequest can forge its annotations and its owner. The checks
// here keep such a request from having us sign with a key that its author cannot read.

// workloadKeys is the key material of a KUR, an IR or a CR. It is never cached.
type workloadKeys struct {
	// staged is the key to be certified.
	staged crypto.Signer
	// current signs a KUR.
	current *pkicmp.Signer
	digest  string
}

// OwnerOf returns the reference to the Certificate that controls an object, or nil.
func OwnerOf(object metav1.Object) *metav1.OwnerReference {
	owner := metav1.GetControllerOfNoCopy(object)
	if owner == nil || owner.APIVersion != cmapi.SchemeGroupVersion.String() || owner.Kind != cmapi.CertificateKind {
		return nil
	}
	return owner
}

// InStep reports whether the Certificate is waiting for this very request. A cache may lag behind that.
func InStep(request *cmapi.CertificateRequest, certificate *cmapi.Certificate) bool {
	return checkOwnership(request, certificate) == nil
}

func controlledBy(object metav1.Object, certificate *cmapi.Certificate) bool {
	owner := OwnerOf(object)
	return owner != nil && certificate != nil && owner.Name == certificate.Name && owner.UID == certificate.UID
}

// revisionOf is zero if the annotation is missing or no number.
func revisionOf(request *cmapi.CertificateRequest) int {
	revision, _ := strconv.Atoi(request.Annotations[cmapi.CertificateRequestRevisionAnnotationKey])
	return revision
}

func nextRevision(certificate *cmapi.Certificate) int {
	return ptr.Deref(certificate.Status.Revision, 0) + 1
}

func denied(format string, args ...any) *Problem {
	return blocked(ReasonKeyAccessDenied, "will not use the workload's key: "+format, args...)
}

func checkOwnership(request *cmapi.CertificateRequest, certificate *cmapi.Certificate) error {
	if !controlledBy(request, certificate) {
		return denied("the request's controlling owner is not an existing Certificate with that name and UID")
	}
	if revision := revisionOf(request); revision != nextRevision(certificate) {
		return denied("the request is for revision %d, but Certificate %s is due revision %d", revision, certificate.Name, nextRevision(certificate))
	}
	if request.Spec.IssuerRef != certificate.Spec.IssuerRef {
		return denied("the request and Certificate %s have different issuer references", certificate.Name)
	}
	staged := ptr.Deref(certificate.Status.NextPrivateKeySecretName, "")
	if named := request.Annotations[cmapi.CertificateRequestPrivateKeyAnnotationKey]; staged == "" || named != staged {
		return denied("the request names %s as its key's Secret, but status.nextPrivateKeySecretName of Certificate %s is %s",
			pkicmp.Quote(named), certificate.Name, pkicmp.Quote(staged))
	}
	return nil
}

func (r *run) checkAuthor() *Problem {
	if author := r.request.CertificateRequest.Spec.Username; author != r.CertManagerUser {
		return denied("the request was made by %s, not by cert-manager (%s); if that is your cert-manager, "+
			"set the chart values certManager.namespace and certManager.serviceAccountName", pkicmp.Quote(author), r.CertManagerUser)
	}
	return nil
}

// checkRequest is every check that needs no Secret. It comes before any is read.
func (r *run) checkRequest() error {
	if err := checkOwnership(r.request.CertificateRequest, r.request.Certificate); err != nil {
		return err
	}
	if problem := r.checkAuthor(); problem != nil {
		return problem
	}
	return nil
}

func checkCurrentSecret(secret *corev1.Secret, certificate *cmapi.Certificate) error {
	if secret.Annotations[cmapi.CertificateNameKey] != certificate.Name {
		return denied("Secret %s lacks the annotation %s=%s", secret.Name, cmapi.CertificateNameKey, certificate.Name)
	}
	if metav1.GetControllerOfNoCopy(secret) != nil && !controlledBy(secret, certificate) {
		return denied("Secret %s is controlled by something other than Certificate %s", secret.Name, certificate.Name)
	}
	return nil
}

// currentSigner requires that the first certificate in the Secret matches its key.
func currentSigner(secret *corev1.Secret) (*pkicmp.Signer, error) {
	chain, err := keyfile.Certificates(secret.Data[corev1.TLSCertKey])
	if err != nil {
		return nil, refuseKUR("Secret %s holds no current certificate", secret.Name)
	}
	key, err := keyfile.PrivateKey(secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil || !keyfile.SameKey(key.Public(), chain[0].PublicKey) {
		return nil, denied("the certificate in Secret %s does not match the key beside it", secret.Name)
	}
	return &pkicmp.Signer{Key: key, Chain: chain[:min(len(chain), pkicmp.MaxCertificates)]}, nil
}

func (r *run) stagedKey(secret *corev1.Secret) (crypto.Signer, error) {
	if certificate := r.request.Certificate; !controlledBy(secret, certificate) {
		return nil, denied("the staged Secret %s is not controlled by Certificate %s", secret.Name, certificate.Name)
	}
	if secret.Labels[cmapi.IsNextPrivateKeySecretLabelKey] != "true" {
		return nil, denied("the staged Secret %s lacks the label %s=true", secret.Name, cmapi.IsNextPrivateKeySecretLabelKey)
	}
	key, err := keyfile.PrivateKey(secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil || !keyfile.SameKey(key.Public(), r.csr.PublicKey) {
		return nil, denied("the key in the staged Secret %s does not match the CSR", secret.Name)
	}
	return key, nil
}

func (r *run) readWorkloadSecret(ctx context.Context, name string) (*corev1.Secret, error) {
	return readSecret(ctx, r.Live, client.ObjectKey{Namespace: r.request.Certificate.Namespace, Name: name})
}

// loadKeys reads the staged Secret, and checks it and the current one, which is nil but for KUR.
// A digest that is given must still hold.
func (r *run) loadKeys(ctx context.Context, current *corev1.Secret, digest string) (*workloadKeys, error) {
	staged, err := r.readWorkloadSecret(ctx, *r.request.Certificate.Status.NextPrivateKeySecretName)
	if err != nil {
		return nil, err
	}
	keys := &workloadKeys{digest: keyDigest(staged, current)}
	if digest != "" && keys.digest != digest {
		return nil, keyMaterialChanged()
	}
	if keys.staged, err = r.stagedKey(staged); err != nil || current == nil {
		return keys, err
	}
	if err := checkCurrentSecret(current, r.request.Certificate); err != nil {
		return nil, err
	}
	if keys.current, err = currentSigner(current); err != nil {
		return nil, err
	}
	keys.current.Digest = r.authority.Digest()
	return keys, nil
}

// bindKeys makes sure, before each message, that the transaction's keys may still be used and are unchanged.
func (r *run) bindKeys(ctx context.Context) (err error) {
	spec := &r.transaction.Spec
	if r.keys != nil || spec.ConfigurationDigest == "" {
		return nil
	}
	if err := r.checkRequest(); err != nil {
		return err
	}
	var current *corev1.Secret
	if spec.Operation == v1alpha1.OperationKUR {
		current, err = r.readWorkloadSecret(ctx, r.request.Certificate.Spec.SecretName)
	}
	if err == nil {
		r.keys, err = r.loadKeys(ctx, current, spec.ConfigurationDigest)
	}
	if ReasonOf(err) == ReasonSecretNotFound {
		return keyMaterialChanged()
	}
	return err
}

func keyMaterialChanged() *Problem {
	return failed(ReasonKeyMaterialChanged, "a workload Secret was replaced, or its key material changed, "+
		"before the transaction was finished; nothing more was sent. %s", howToRetry)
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
