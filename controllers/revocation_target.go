package controllers

import (
	"context"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/controllers/records"
	"github.com/cmp-issuer/cmp-issuer/signer/inventory"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// clockSkew is how far the controller's clock may be ahead of the API server's.
const clockSkew = time.Minute

// findTarget returns the one record that a revocation names and may revoke. An error is a Problem, or the API server's.
func (r *revocationReconciler) findTarget(ctx context.Context, revocation *v1alpha1.CMPRevocation) (*v1alpha1.IssuedCertificate, error) {
	serial, err := inventory.ParseSerial(revocation.Spec.SerialNumber)
	if err != nil {
		return nil, problem.Failed(problem.InvalidRequest, "spec.serialNumber: %v", err)
	}
	// The same words for another namespace's certificate, of which nothing is to be learned here.
	notRecorded := problem.Pending(problem.NotRecorded, problem.NoFault, "the inventory has no certificate %s that was requested in this namespace before "+
		"this CMPRevocation was created. Check the serial number and issuerRef; one that was issued without spec.inventory is revoked with kubectl cmp revoke", serial)
	matches := slices.DeleteFunc(r.inventory.WithSerial(serial), func(e *records.Entry) bool { return !r.reaches(revocation, e) || !names(revocation, serial, e) })
	if len(matches) == 0 {
		return nil, notRecorded
	}
	if len(matches) > 1 {
		fix := "set spec.issuerRef with its name and kind"
		if !slices.ContainsFunc(matches, func(e *records.Entry) bool { return e.Scope().Issuer != matches[0].Scope().Issuer }) {
			fix = "set spec.fingerprint"
		}
		return nil, problem.Failed(problem.AmbiguousSerial, "%d certificates have the serial number %s; in a new CMPRevocation, %s", len(matches), serial, fix)
	}
	record, err := r.inventory.Read(ctx, matches[0].Key())
	if client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if fingerprint := revocation.Spec.Fingerprint; err != nil || fingerprint != "" && inventory.Digits(fingerprint) != record.Spec.Fingerprint {
		return nil, notRecorded
	}
	return record, nil
}

// reaches is the authorization: a namespace revokes what was requested in it, and what its own issuers' credentials got.
func (r *revocationReconciler) reaches(revocation *v1alpha1.CMPRevocation, e *records.Entry) bool {
	scope := e.Scope()
	if scope.Issuer.Namespace == "" && scope.Home != r.options.Namespace {
		return false // No controller wrote that.
	}
	return scope.Home == revocation.Namespace || scope.Issuer.Namespace == "" && scope.Tenant == revocation.Namespace && !e.Unverified
}

// names leaves out a certificate that came after the revocation, so that one that waits cannot hit a later one.
func names(revocation *v1alpha1.CMPRevocation, serial string, e *records.Entry) bool {
	spec, issuer := &revocation.Spec, e.Scope().Issuer
	ref := spec.IssuerRef
	if target := revocation.Status.Target; target != nil {
		if ref = &target.IssuerRef; target.RecordName != e.Key().Name {
			return false
		}
	}
	switch {
	case ref != nil && (ref.Name != issuer.Name || ref.Kind != "" && ref.Kind != emptyIssuer(issuer).IssuerKind()):
		return false
	case spec.Fingerprint != "":
		return e.Key().Name == inventory.Name(serial, inventory.Digits(spec.Fingerprint))
	}
	return !e.RecordedAt().After(revocation.CreationTimestamp.Add(clockSkew))
}

func targetOf(record *v1alpha1.IssuedCertificate) *v1alpha1.RevocationTarget {
	target := &v1alpha1.RevocationTarget{RecordName: record.Name, IssuerRef: record.Spec.IssuerRef, NotAfter: record.Spec.NotAfter}
	if ref := record.Spec.Certificate; ref != nil {
		target.CertificateName = ref.Name
	}
	return target
}
