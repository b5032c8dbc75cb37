package inventory

import (
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
)

// State is what has become of a recorded certificate.
type State string

// The states. The first that applies counts.
const (
	Revoked     State = "Revoked"
	Expired     State = "Expired"
	Undelivered State = "Undelivered"
	// Deleted means that its Certificate is gone, and its Secret is not seen to hold it.
	Deleted State = "Deleted"
	// Replaced means that its Certificate has moved on to a later certificate.
	Replaced State = "Replaced"
	// InUse means that nothing shows otherwise. One that no Certificate asked for stays so until it expires.
	InUse State = "InUse"
)

// States lists them all.
var States = []State{InUse, Replaced, Deleted, Undelivered, Revoked, Expired}

// SecretState is what the Secret in a record's spec.certificate.secretName is seen to hold.
type SecretState int

// The values of SecretState.
const (
	// SecretUnknown is a Secret that was not read, could not be, or holds nothing that we can parse.
	SecretUnknown SecretState = iota
	SecretMissing
	SecretHoldsIt
	SecretHoldsAnother
)

// SecretStateOf looks for a record's certificate in a Secret that has been read.
func SecretStateOf(record *v1alpha1.IssuedCertificate, secret *corev1.Secret) SecretState {
	chain, err := keyfile.Certificates(secret.Data[corev1.TLSCertKey])
	if err != nil {
		return SecretUnknown
	}
	for _, certificate := range chain {
		if Fingerprint(certificate.Raw) == record.Spec.Fingerprint {
			return SecretHoldsIt
		}
	}
	return SecretHoldsAnother
}

// Lacks reports whether the Secret is seen not to hold the certificate.
func (s SecretState) Lacks() bool { return s == SecretMissing || s == SecretHoldsAnother }

// Holder is what is known of the objects that a record's spec.certificate names.
type Holder struct {
	// Certificate is the one that has the name now, or nil if there is none.
	Certificate *cmapi.Certificate
	// CertificateUnknown is true if that could not be found out.
	CertificateUnknown bool
	Secret             SecretState
}

// StateOf returns a record's state. When in doubt, that is InUse.
func StateOf(record *v1alpha1.IssuedCertificate, holder Holder, now time.Time) State {
	switch {
	case record.Status.Revoked != nil:
		return Revoked
	case now.After(record.Spec.NotAfter.Time):
		return Expired
	case holder.Secret == SecretHoldsIt, record.Status.Shared:
		return InUse
	case record.Status.Undelivered != nil:
		return Undelivered
	case record.Spec.Certificate == nil, holder.CertificateUnknown:
		return InUse
	case holder.Certificate == nil:
		return Deleted
	case holder.movedOn(&record.Spec):
		return Replaced
	}
	return InUse
}

// Holds reports whether the record's certificate is in its Secret. Where that cannot be read, it
// goes by the validity in the Certificate's status, which cert-manager takes from there.
func (h Holder) Holds(record *v1alpha1.IssuedCertificate) bool {
	if h.Secret != SecretUnknown {
		return h.Secret == SecretHoldsIt
	}
	ref := record.Spec.Certificate
	if ref == nil || h.Certificate == nil || record.Status.Undelivered != nil {
		return false
	}
	later := h.Certificate.UID == ref.UID && ptr.Deref(h.Certificate.Status.Revision, 0) > int(ref.Revision)
	return !later && h.Certificate.Spec.SecretName == ref.SecretName && h.hasValidityOf(&record.Spec)
}

func (h Holder) hasValidityOf(spec *v1alpha1.IssuedCertificateSpec) bool {
	return spec.NotBefore.Equal(h.Certificate.Status.NotBefore) && spec.NotAfter.Equal(h.Certificate.Status.NotAfter)
}

func (h Holder) movedOn(spec *v1alpha1.IssuedCertificateSpec) bool {
	ref, status := spec.Certificate, &h.Certificate.Status
	same, revision := h.Certificate.UID == ref.UID, ptr.Deref(status.Revision, 0)
	switch {
	case same && revision < int(ref.Revision):
		return false // It is still on its way.
	case h.Certificate.Spec.SecretName != ref.SecretName:
		// cert-manager leaves the former Secret as it is, and may have put this certificate in the new one.
		return h.Secret.Lacks() && status.NotBefore != nil && !h.hasValidityOf(spec)
	case h.Secret != SecretUnknown:
		return h.Secret == SecretHoldsAnother || same && revision > int(ref.Revision)
	case status.NotBefore == nil:
		return false
	case same && revision > int(ref.Revision):
		return !h.hasValidityOf(spec)
	}
	// cert-manager writes the revision first, so for a moment the validity is still the former one.
	return status.NotBefore.After(spec.NotBefore.Time)
}
