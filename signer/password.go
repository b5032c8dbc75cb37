package signer

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

// A refused password is tried again after these waits, since each try is a failed login at the CA.
const firstPasswordRetry, longestPasswordRetry = 5 * time.Second, 15 * time.Minute

// refusedPassword is a Certificate's own password that the CA has turned away.
type refusedPassword struct {
	digest  [sha256.Size]byte
	outcome Outcome
	wait    time.Duration
	until   time.Time
}

func passwordDigest(mac *pkicmp.MAC) [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%d:%s%s", len(mac.Reference), mac.Reference, mac.Secret))
}

// usesOwnPassword is true if the Certificate's Secret, and not the issuer's, protects the transaction.
func (o *order) usesOwnPassword() bool {
	return o.issuer.Spec.Protection.PerCertificate() && (o.spec == nil || o.spec.Operation != v1alpha1.OperationKUR)
}

// ownPassword reads that Secret, once in a turn.
func (o *order) ownPassword(ctx context.Context) (mac *pkicmp.MAC, err error) {
	if o.password != nil {
		return o.password, nil
	}
	if o.request.Namespace == nil {
		return nil, problem.Pending(problem.InvalidCredentials, problem.InIssuer, "the issuer takes a password from each Certificate (perCertificate), "+
			"and a Kubernetes CSR has none; remove perCertificate, or have another issuer sign for kubelets")
	}
	o.password, err = o.issuer.OwnPassword(ctx, o.signer.Reader, client.ObjectKey{Namespace: o.request.Namespace.Name, Name: o.request.PasswordSecret})
	return o.password, err
}

// stillRefused reports whether a turn would only try the same password again, and too soon.
func (r *refusedPassword) stillRefused(ctx context.Context, job *enrollment) bool {
	if r == nil || job.changed || !job.Now().Before(r.until) {
		return false
	}
	mac, err := job.order.ownPassword(ctx)
	return err == nil && passwordDigest(mac) == r.digest
}

// mayRefusePassword is false for a refusal of what the issuer's requests have in common, which must pause them all.
func mayRefusePassword(response *transaction.Response) bool {
	const aboutIssuer = pkicmp.BadAlg | pkicmp.WrongAuthority | pkicmp.BadTime | pkicmp.UnsupportedVersion
	return response != nil && !response.FailInfo.Any(aboutIssuer)
}

// noteRefusedPassword makes the refusal of a Certificate's own password that request's trouble alone, so
// that it pauses no other, and so that its Secret is read again soon.
func (s *Session) noteRefusedPassword(job *enrollment, outcome *Outcome) {
	cause, mac, before := outcome.Problem, job.order.password, s.refused
	if !job.order.usesOwnPassword() || cause == nil || cause.Final || cause.Fault != problem.InCredentials || mac == nil || !job.passwordInDoubt {
		if outcome.Sent {
			s.refused = nil
		}
		return
	}
	own := *cause
	own.Fault, own.Message = problem.InCluster, fmt.Sprintf("%s. The password is the one in Secret %s", cause.Message, job.order.request.PasswordSecret)
	outcome.Problem = &own
	s.refused = &refusedPassword{digest: passwordDigest(mac), outcome: *outcome, wait: firstPasswordRetry}
	if before != nil && before.digest == s.refused.digest {
		s.refused.wait = min(4*before.wait, longestPasswordRetry)
	}
	s.refused.until, s.refused.outcome.Sent = job.Now().Add(s.refused.wait), false
}
