package workload

import (
	"crypto/x509"

	corev1 "k8s.io/api/core/v1"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/inventory"
)

// RevokedAnnotation on a Certificate's Secret is the serial number of a revoked certificate. While the Secret
// holds that one, which cannot sign a KUR, the next revision is a first enrollment. That gives nobody more
// than a new Certificate would.
const RevokedAnnotation = "cmp-issuer.io/revoked"

// MarkedRevoked reports whether a Secret says that its certificate is revoked.
func MarkedRevoked(secret *corev1.Secret, leaf *x509.Certificate) bool {
	mark := secret.Annotations[RevokedAnnotation]
	if mark == "" {
		return false
	}
	serial, err := inventory.ParseSerial(mark) // People set it by hand too.
	return err == nil && serial == pkicmp.SerialOf(leaf.Raw)
}
