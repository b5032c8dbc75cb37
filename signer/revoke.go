package signer

import (
	"context"
	"crypto/x509"
	"errors"
	"strings"
	"time"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/ca"
	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

const (
	// operationRevoke is the operation of a transaction that is never stored as a CMPTransaction.
	operationRevoke v1alpha1.Operation = "RR"
	// firstApprovalWait is the least wait for a person's approval, which costs a whole rr to ask about.
	firstApprovalWait = 5 * time.Second
)

// Revocation asks the CA to revoke a certificate, RFC 9483 section 4.2.
type Revocation struct {
	Issuer *issuers.Issuer
	// Certificate is the one to revoke, and Reason a CRLReason.
	Certificate pkicmp.CertID
	Reason      int
	// OwnKey, if set, signs the request, which then goes where key updates go. Otherwise the issuer's credentials protect it.
	OwnKey *pkicmp.Signer
}

// Revoke runs a revocation to its end, and polls while the CA says to wait and the context lasts.
// already is true if the certificate was revoked before. Whatever stops it is returned as a Problem.
func Revoke(ctx context.Context, revocation Revocation) (already bool, err error) {
	session := &RevocationSession{Now: time.Now}
	for {
		outcome := session.Turn(ctx, revocation, ca.Unmetered{}, false)
		cause := outcome.Problem
		if cause == nil {
			return outcome.Already, nil
		}
		if cause.Reason != problem.WaitingForCA || session.AwaitsApproval {
			return false, cause
		}
		select {
		case <-time.After(time.Until(cause.Until)):
		case <-ctx.Done():
			return false, cause
		}
	}
}

// RevocationSession is what is remembered of a revocation between turns. An rr does no harm when
// it is repeated, so a transaction is kept only while the CA has it queued, or its response waits for trust.
type RevocationSession struct {
	Now func() time.Time
	// AwaitsApproval is true while the CA is known to have queued the revocation without saying so in CMP.
	AwaitsApproval bool

	machine  *Machine
	cookies  pkicmp.Cookies
	queuedAt time.Time
}

// RevocationOutcome is where a revocation stands. Its Problem is nil if the certificate is revoked.
type RevocationOutcome struct {
	Outcome
	// Already is true if the CA had revoked it before.
	Already bool
}

// Transaction returns the transaction in progress, for the caller to save, or nil.
func (s *RevocationSession) Transaction() *v1alpha1.TransactionStatus {
	if s.machine == nil {
		return nil
	}
	return new(statusOf(&s.machine.state))
}

// Resume takes up a saved transaction. nil drops the one in progress.
func (s *RevocationSession) Resume(saved *v1alpha1.TransactionStatus) {
	if s.machine, s.cookies = nil, (pkicmp.Cookies{}); saved != nil {
		s.machine = &Machine{Witness: unwitnessed{}}
		s.machine.adopt(&v1alpha1.CMPTransaction{Spec: v1alpha1.TransactionSpec{Operation: operationRevoke}, Status: *saved})
	}
}

// Turn takes a revocation as far as it can go now. changed is true if the issuer has changed since the last turn.
func (s *RevocationSession) Turn(ctx context.Context, revocation Revocation, meter ca.Meter, changed bool) RevocationOutcome {
	job := &revocationJob{revocation: revocation, changed: changed, Conversation: &ca.Conversation{
		Client: revocation.Issuer.Client, Order: revocationOrder(revocation), Facts: ca.Facts{OwnKey: revocation.OwnKey != nil},
		Meter: meter, Now: s.Now, Cookies: &s.cookies,
	}}
	outcome := s.run(ctx, job)
	if outcome.Problem == nil && !outcome.Already && !job.polled {
		// EJBCA also grants a revocation that it has only queued for approval. A repeat tells the two apart.
		s.run(ctx, job)
		s.Resume(nil)
	}
	switch {
	case job.lastAwaitsApproval():
		s.AwaitsApproval, outcome.Problem = true, s.approvalWait(&revocation.Issuer.Spec.Transaction, job.last)
	case s.AwaitsApproval && (outcome.Problem == nil || job.lastRefusesRevokedKey()):
		s.AwaitsApproval, outcome.Problem, outcome.Already = false, nil, false
	}
	return outcome
}

func (s *RevocationSession) run(ctx context.Context, job *revocationJob) RevocationOutcome {
	if job.last = nil; s.machine == nil {
		s.machine = &Machine{Witness: unwitnessed{}}
	}
	result, err := s.machine.Turn(ctx, job, alwaysOpen{})
	if err != nil { // There is no store to fail.
		result.Action = transaction.Wait{Problem: problem.Pending(problem.InternalError, problem.InCluster, "%v", err)}
	}
	delivery, done := result.Action.(transaction.Deliver)
	outcome, state := RevocationOutcome{Outcome: s.machine.Outcome(result, 0), Already: delivery.AlreadyRevoked}, &s.machine.state
	switch {
	case done:
	case state.Phase == transaction.Polling, state.Phase == transaction.Unverified:
		return outcome
	case state.Phase == transaction.Sent:
		lost := *outcome.Problem
		lost.Message, lost.Until = state.Message, time.Time{} // The next turn begins anew.
		outcome.Problem = &lost
	case outcome.Problem.Reason == problem.OutcomeUnknown:
		outcome.Problem = problem.Pending(problem.OutcomeUnknown, problem.InServer, "%s", outcome.Problem.Message)
		outcome.Problem.Summary = "the outcome of a revocation is unknown"
	}
	s.Resume(nil)
	outcome.Deadline = time.Time{}
	return outcome
}

func (s *RevocationSession) approvalWait(limits *v1alpha1.TransactionLimits, response *transaction.Response) *problem.Problem {
	now := s.Now()
	if s.queuedAt.IsZero() {
		s.queuedAt = now
	}
	wait := problem.Pending(problem.WaitingForCA, problem.NoFault, "the CA has queued the revocation for someone's approval: it responds with %s", response.Status)
	wait.Until = now.Add(max(min(now.Sub(s.queuedAt)/10, limits.MaximumPollInterval.Value()), limits.MinimumPollInterval.Value(), firstApprovalWait))
	return wait
}

type revocationJob struct {
	*ca.Conversation
	revocation Revocation
	changed    bool
	// polled is true once the CA has shown that it says so when it queues a request.
	polled bool
	last   *transaction.Response
}

func (*revocationJob) Lane() Lane { return Revoking }

func (*revocationJob) Begin(context.Context) (*v1alpha1.CMPTransaction, error) {
	return &v1alpha1.CMPTransaction{Spec: v1alpha1.TransactionSpec{Operation: operationRevoke}}, nil
}

func (*revocationJob) Resume(*v1alpha1.CMPTransaction) error { return nil }

func (j *revocationJob) Env() *transaction.Env {
	env := newEnv(j.Route(j.revocation.Issuer.Settings()), j.Now())
	env.Changed = j.changed
	return env
}

func (j *revocationJob) Send(ctx context.Context, state *transaction.State) transaction.Event {
	j.changed, j.polled = false, j.polled || state.Delay != nil
	event := j.Conversation.Send(ctx, state)
	j.last, _ = event.(*transaction.Response)
	signedByIssuer := j.revocation.OwnKey == nil && j.revocation.Issuer.ProtectionCertificate() != nil
	if j.last == nil || !signedByIssuer || j.last.Kind != transaction.Error || !j.last.FailInfo.Any(pkicmp.CertRevoked) {
		return event
	}
	const summary = "the CA responded with certRevoked in an error message, which may be about the issuer's own certificate"
	return transaction.NotDelivered{Problem: &problem.Problem{
		Reason: problem.TurnedAway, Fault: problem.InCredentials, Summary: summary, Message: summary + ": " + j.last.Status,
	}}
}

// lastAwaitsApproval has to go by the text: other CAs give the same failInfo for a certificate that is revoked.
func (j *revocationJob) lastAwaitsApproval() bool {
	return j.lastSays(transaction.Rejection, "awaiting approval") && j.last.Verification == transaction.Verified
}

// lastRefusesRevokedKey is how EJBCA responds to a certificate's own signature once the approval has come.
func (j *revocationJob) lastRefusesRevokedKey() bool {
	return j.revocation.OwnKey != nil && j.lastSays(transaction.Error, "is not active") && j.last.Verification != transaction.Foreign
}

func (j *revocationJob) lastSays(kind transaction.Kind, words string) bool {
	return j.last != nil && j.last.Kind == kind && j.last.FailInfo == pkicmp.BadRequest && strings.Contains(j.last.Status, words)
}

type revocationOrder Revocation

func (o revocationOrder) Protector(context.Context) (pkicmp.Protector, error) {
	if o.OwnKey != nil {
		return o.OwnKey, nil
	}
	return o.Issuer.Credentials(time.Now())
}

func (o revocationOrder) Body(time.Time) (pkicmp.Body, error) {
	return &pkicmp.RevocationRequest{Revocations: []pkicmp.Revocation{{CertID: o.Certificate, Reason: o.Reason}}}, nil
}

func (revocationOrder) Judge(*x509.Certificate, pkicmp.StatusInfo, *trust.Chain) error {
	return errors.New("a revocation asks for none")
}

type alwaysOpen struct{}

func (alwaysOpen) Allow(Lane) *problem.Problem { return nil }

type unwitnessed struct{}

func (unwitnessed) Received(Sighting)            {}
func (unwitnessed) Undelivered(Sighting, string) {}
