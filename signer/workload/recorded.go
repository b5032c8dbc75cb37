package workload

import (
	"context"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/inventory"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// SecretState looks for a recorded certificate in its Certificate's Secret. An error is the API server's.
func (a *Access) SecretState(ctx context.Context, record *v1alpha1.IssuedCertificate) (inventory.SecretState, error) {
	ref, secret := record.Spec.Certificate, &corev1.Secret{}
	if ref == nil || len(validation.IsDNS1123Subdomain(ref.SecretName)) > 0 {
		return inventory.SecretUnknown, nil
	}
	switch err := a.Reader.Get(ctx, client.ObjectKey{Namespace: record.Spec.Namespace, Name: ref.SecretName}, secret); {
	case apierrors.IsNotFound(err):
		return inventory.SecretMissing, nil
	case apierrors.IsForbidden(err):
		return inventory.SecretUnknown, nil
	case err != nil:
		return inventory.SecretUnknown, err
	}
	if state := inventory.SecretStateOf(record, secret); state == inventory.SecretHoldsIt || belongsTo(secret, ref) {
		return state, nil
	}
	return inventory.SecretUnknown, nil
}

// belongsTo goes by the Certificate's name, since one that is restored has another UID.
func belongsTo(secret *corev1.Secret, ref *v1alpha1.CertificateRef) bool {
	owner := OwnerOf(secret)
	return secret.Annotations[cmapi.CertificateNameKey] == ref.Name && (metav1.GetControllerOfNoCopy(secret) == nil || owner != nil && owner.Name == ref.Name)
}

// RevocationKey returns a recorded certificate with its key, to sign the request that revokes it. They come from the
// named Secret or, if that has no name, from the Certificate's. An error is a Problem, or the API server's.
func (a *Access) RevocationKey(ctx context.Context, record *v1alpha1.IssuedCertificate, named client.ObjectKey) (*pkicmp.Signer, error) {
	ref, key := record.Spec.Certificate, named
	if named.Name == "" && ref != nil {
		key = client.ObjectKey{Namespace: record.Spec.Namespace, Name: ref.SecretName}
	}
	if len(validation.IsDNS1123Subdomain(key.Name)) > 0 {
		return nil, noRevocationKey("no Secret is known to hold it")
	}
	secret, err := issuers.ReadSecret(ctx, a.Reader, key, problem.InCluster)
	if err != nil && problem.ReasonOf(err) != problem.SecretNotFound {
		return nil, err
	}
	// One message for all, so that it tells nothing of a Secret that the author may not read.
	lacks := noRevocationKey("Secret %s does not hold the certificate with its key", key)
	if err != nil || named.Name == "" && !belongsTo(secret, ref) {
		return nil, lacks
	}
	chain, err := keyfile.Certificates(secret.Data[corev1.TLSCertKey])
	if err != nil || inventory.Fingerprint(chain[0].Raw) != record.Spec.Fingerprint {
		return nil, lacks
	}
	private, err := keyfile.PrivateKey(secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil || !keyfile.SameKey(private.Public(), chain[0].PublicKey) {
		return nil, lacks
	}
	return &pkicmp.Signer{Key: private, Chain: chain[:min(len(chain), pkicmp.MaxCertificates)]}, nil
}

func noRevocationKey(format string, args ...any) *problem.Problem {
	return problem.Pending(problem.KeyAccessDenied, problem.InCluster, format, args...)
}
