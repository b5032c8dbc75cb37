package inventory

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

// Evidence is what automatic revocation rests on. All of it comes from the API server, never from a cache.
type Evidence struct {
	Holder
	ClusterID types.UID
	// NamespaceGone is true if no namespace has the name in the record's spec.namespace.
	NamespaceGone bool
	// CertificatesServedSince is when cert-manager's CRD was created. It is zero if that is gone, or going.
	CertificatesServedSince time.Time
}

// CaseOf returns the case of revocation.when that a record is in, or "". It asks more than [StateOf] does.
func CaseOf(record *v1alpha1.IssuedCertificate, evidence Evidence, now time.Time) v1alpha1.RevocationCase {
	// A record from another cluster's backup says nothing of what that cluster still uses.
	if record.Spec.ClusterID != evidence.ClusterID || Unverified(record) {
		return ""
	}
	switch state := StateOf(record, evidence.Holder, now); {
	case state == Undelivered && !evidence.mayHaveHadItBefore(&record.Spec):
		return v1alpha1.CaseUndelivered
	case state == Replaced:
		return v1alpha1.CaseReplaced
	case state == Deleted && (evidence.NamespaceGone || evidence.Secret.Lacks() && evidence.servedSince(record.Spec.RecordedAt.Time)):
		return v1alpha1.CaseDeleted
	}
	return ""
}

// mayHaveHadItBefore allows for a CA that responds to a renewal with the certificate that is in use.
func (h Holder) mayHaveHadItBefore(spec *v1alpha1.IssuedCertificateSpec) bool {
	if spec.Certificate == nil || h.Secret != SecretUnknown {
		return false
	}
	return h.CertificateUnknown ||
		h.Certificate != nil && ptr.Deref(h.Certificate.Status.Revision, 0) < int(spec.Certificate.Revision) && h.hasValidityOf(spec)
}

// servedSince is false if Certificates may have gone with their CRD, and owned Secrets with them.
func (e Evidence) servedSince(at time.Time) bool {
	return !e.CertificatesServedSince.IsZero() && !e.CertificatesServedSince.After(at)
}

// ReasonFor is the CRLReason of an automatic revocation.
func ReasonFor(when v1alpha1.RevocationCase) v1alpha1.RevocationReason {
	if when == v1alpha1.CaseReplaced {
		return v1alpha1.ReasonSuperseded
	}
	return v1alpha1.ReasonCessationOfOperation
}
