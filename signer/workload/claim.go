// Package workload chooses a request's CMP operation, and holds the only way to a workload's private keys.
//
// Whoever may create a CertificateRequest can forge its annotations and its owner. Keys can be had only
// from an [Authorization], and that only from [Access.Authorize], so that no request can have us sign
// with a key that its author cannot read.
package workload

import (
	"fmt"
	"strconv"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// Claim is what a CertificateRequest says about its Certificate. None of it is to be trusted but the author.
type Claim struct {
	// Owner is the Certificate that controls the request, or nil.
	Owner *metav1.OwnerReference
	// Certificate is the one that has the owner's name, if there is one.
	Certificate *cmapi.Certificate
	// Revision is zero if the annotation is missing or no number.
	Revision     int
	IssuerRef    cmmeta.IssuerReference
	StagedSecret string
	Author       string
}

// ClaimOf reads a request. The caller adds the Certificate.
func ClaimOf(request *cmapi.CertificateRequest) Claim {
	revision, _ := strconv.Atoi(request.Annotations[cmapi.CertificateRequestRevisionAnnotationKey])
	return Claim{
		Owner: OwnerOf(request), Revision: revision, IssuerRef: request.Spec.IssuerRef, Author: request.Spec.Username,
		StagedSecret: request.Annotations[cmapi.CertificateRequestPrivateKeyAnnotationKey],
	}
}

// OwnerOf returns the reference to the Certificate that controls an object, or nil.
func OwnerOf(object metav1.Object) *metav1.OwnerReference {
	owner := metav1.GetControllerOfNoCopy(object)
	if owner == nil || owner.APIVersion != cmapi.SchemeGroupVersion.String() || owner.Kind != cmapi.CertificateKind {
		return nil
	}
	return owner
}

func refersTo(owner *metav1.OwnerReference, certificate *cmapi.Certificate) bool {
	return owner != nil && certificate != nil && owner.Name == certificate.Name && owner.UID == certificate.UID
}

// NextRevision is the revision that a Certificate's next request is for.
func NextRevision(certificate *cmapi.Certificate) int {
	return ptr.Deref(certificate.Status.Revision, 0) + 1
}

// Awaited reports whether the Certificate is waiting for this very request. A cache may lag behind that.
func (c *Claim) Awaited() bool { return c.mismatch() == "" }

// mismatch says why the Certificate is not waiting for this request, or returns "".
func (c *Claim) mismatch() string {
	certificate := c.Certificate
	if !refersTo(c.Owner, certificate) {
		return "the request's controlling owner is not an existing Certificate with that name and UID"
	}
	switch staged := ptr.Deref(certificate.Status.NextPrivateKeySecretName, ""); {
	case c.Revision != NextRevision(certificate):
		return fmt.Sprintf("the request is for revision %d, but Certificate %s is due revision %d", c.Revision, certificate.Name, NextRevision(certificate))
	case c.IssuerRef != certificate.Spec.IssuerRef:
		return fmt.Sprintf("the request and Certificate %s have different issuer references", certificate.Name)
	case staged == "" || c.StagedSecret != staged:
		return fmt.Sprintf("the request names %s as its key's Secret, but status.nextPrivateKeySecretName of Certificate %s is %s",
			pkicmp.Quote(c.StagedSecret), certificate.Name, pkicmp.Quote(staged))
	}
	return ""
}

// CheckWanted returns a Problem for a request that claims a revision that no Certificate is waiting for,
// such as one restored from a backup. Nobody would use its certificate.
func (c *Claim) CheckWanted() error {
	switch {
	case c.Revision == 0 || c.Awaited():
		return nil
	case c.Owner == nil:
		return problem.Failed(problem.Superseded, "the request is for revision %d of a Certificate, but none owns it, "+
			"as after a restore from a backup; it is not sent, and can be deleted", c.Revision)
	}
	return problem.Pending(problem.Superseded, problem.InCluster, "no Certificate is waiting for this request, so it is not sent: %s", c.mismatch())
}
