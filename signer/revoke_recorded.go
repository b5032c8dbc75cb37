package signer

import (
	"context"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/signer/ca"
	"github.com/cmp-issuer/cmp-issuer/signer/inventory"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// RecordedRevocation is the revocation of a certificate in the inventory, and what is remembered of it between turns.
type RecordedRevocation struct {
	RevocationSession
	Record *v1alpha1.IssuedCertificate
	Reason v1alpha1.RevocationReason
	// KeySecret, if it has a name, holds the certificate's key in place of the Certificate's Secret.
	KeySecret client.ObjectKey
	// Protection is tried first, if it is set. It becomes the one that the CA takes.
	Protection v1alpha1.RevocationProtection
}

// refusedWay is one way of protecting an rr, and why it did not work.
type refusedWay struct {
	protection v1alpha1.RevocationProtection
	RevocationOutcome
}

// RevokeRecorded tries one way of protecting the rr, and if the CA does not take that, the other.
// An error is the API server's, and worth a retry.
func (s *Signer) RevokeRecorded(ctx context.Context, r *RecordedRevocation, issuer *issuers.Issuer, meter ca.Meter, changed bool) (RevocationOutcome, error) {
	var refused []refusedWay
	for _, protection := range r.ways(issuer) {
		outcome, err := s.revokeBy(ctx, protection, r, issuer, meter, changed)
		if err != nil {
			return RevocationOutcome{}, err
		}
		cause := outcome.Problem
		if cause == nil || cause.Reason == problem.WaitingForCA || r.Transaction() != nil {
			r.Protection = protection
			return outcome, nil
		}
		if cause.Fault == problem.InConnection || cause.Reason == problem.Overloaded || cause.Reason == problem.TimedOut {
			return outcome, nil // The other way would fare no better.
		}
		refused = append(refused, refusedWay{protection, outcome})
	}
	return bothRefused(refused[0], refused[1]), nil
}

// ways begins with the certificate's own key where the CA is known to take its signature, as it does for a KUR.
func (r *RecordedRevocation) ways(issuer *issuers.Issuer) []v1alpha1.RevocationProtection {
	ways := []v1alpha1.RevocationProtection{v1alpha1.ProtectedByIssuerCredentials, v1alpha1.ProtectedByOwnKey}
	if r.Protection == v1alpha1.ProtectedByOwnKey || r.Protection == "" && issuer.Spec.Protocol.Renewal == v1alpha1.OperationKUR {
		slices.Reverse(ways)
	}
	return ways
}

func (s *Signer) revokeBy(ctx context.Context, protection v1alpha1.RevocationProtection, r *RecordedRevocation, issuer *issuers.Issuer, meter ca.Meter, changed bool) (
	outcome RevocationOutcome, err error,
) {
	id, _ := inventory.CertID(r.Record) // The caller has checked it.
	revocation := Revocation{Issuer: issuer, Certificate: id, Reason: v1alpha1.RevocationReasonCodes[r.Reason]}
	if protection == v1alpha1.ProtectedByIssuerCredentials {
		_, err = issuer.Credentials(s.Now())
	} else if revocation.OwnKey, err = s.Workload.RevocationKey(ctx, r.Record, r.KeySecret); err == nil {
		revocation.OwnKey.Digest = issuer.Client.Digest
	}
	if outcome.Problem = problem.In(err); outcome.Problem != nil {
		r.Resume(nil) // A transaction that was begun this way cannot go on.
		return outcome, nil
	}
	if err != nil {
		return outcome, err
	}
	return r.Turn(ctx, revocation, meter, changed), nil
}

// bothRefused takes its class from the first way that reached the CA. It is final only if the CA has rejected each that did.
func bothRefused(first, second refusedWay) RevocationOutcome {
	main := first
	if second.Sent && (!first.Sent || first.Problem.Final) || !first.Sent && second.Problem.Fault == problem.InCluster {
		main = second
	}
	cause := *main.Problem
	cause.Message = fmt.Sprintf("%s. %s", first.describe(), second.describe())
	main.Problem = &cause
	return main.RevocationOutcome
}

func (w *refusedWay) describe() string {
	way := "the issuer's credentials"
	if w.protection == v1alpha1.ProtectedByOwnKey {
		way = "the certificate's own key"
	}
	if !w.Sent {
		return fmt.Sprintf("Not tried with %s: %s", way, w.Problem.Message)
	}
	return fmt.Sprintf("With %s: %s", way, w.Problem.Message)
}
