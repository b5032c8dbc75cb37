package signer

import (
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

const (
	firstBackoff = 250 * time.Millisecond
	// longestBackoff bounds the wait before the CA is asked again.
	longestBackoff = 2 * time.Minute
	// longestLocalBackoff bounds the wait before workload Secrets are read again.
	longestLocalBackoff = 10 * time.Second
)

// session is what this process knows of a request between calls of Sign. Losing it loses no certificate
// but one that was implicitly confirmed a moment ago.
type session struct {
	// transaction is nil until it is opened, and again whenever reading it back would tell as much.
	transaction *v1alpha1.CMPTransaction
	// saved is the status as the API server has it, or nil if the transaction is yet to be created.
	saved *v1alpha1.TransactionStatus
	// noneStored is true once we have looked for an earlier process's transaction and found none.
	noneStored bool
	// unsent is true while we know that the transaction's outstanding message has never left.
	unsent bool
	// unstored is the request under implicit confirmation; see outgoing.
	unstored []byte
	// reusedID is true if the transaction ID was turned away before.
	reusedID bool
	// fruitless counts towards maxFruitlessSends.
	fruitless int
	// askedCACerts is the version of the authority that was asked for its certificates.
	askedCACerts string

	outcome  Outcome
	failures int
	retryAt  time.Time
	// judgedWith is the version of the issuer, its Secrets and the Certificate that the outcome rests on.
	judgedWith string
	// pausedAt is the URL whose pause the request is waiting out.
	pausedAt string
	// told is the reason of the last Problem that was not quiet.
	told Reason

	// These two are guarded by the Signer's mutex, for the metrics.
	waitsAt  *issuerState
	waitsFor Reason
}

func (r *run) inputsVersion() string {
	if r.authority == nil {
		return ""
	}
	if certificate := r.request.Certificate; certificate != nil {
		return r.authority.version + "/" + certificate.ResourceVersion
	}
	return r.authority.version
}

// stillWaiting repeats the last Problem until its time is up, or something that it rests on has changed.
func (r *run) stillWaiting() *Problem {
	last := r.outcome.Problem
	if last == nil || last.Reason == ReasonQueued {
		return nil
	}
	if r.judgedWith != r.inputsVersion() {
		r.failures = 0
		return nil
	}
	if r.now().Before(r.retryAt) {
		return last
	}
	if r.pausedAt != "" {
		return r.pauses.peek(r.authority, r.pausedAt, r.now())
	}
	return nil
}

// conclude sets the outcome and the time of the next attempt.
func (r *run) conclude(issued *Issued, problem *Problem) {
	now := r.now()
	if problem != nil && problem != r.outcome.Problem {
		problem = new(*problem) // Our own: the same one may come again, and to other requests too.
		r.judgedWith, r.retryAt = r.inputsVersion(), problem.until
		// The endpoint's pause adds nothing to the request's own account of the same trouble.
		if problem.Quiet = problem.Quiet || r.pausedAt != "" && problem.Reason == r.told; !problem.Quiet {
			r.told = problem.Reason
		}
		if r.retryAt.IsZero() {
			r.retryAt = now.Add(r.nextBackoff(problem))
		}
		if deadline := r.deadline(); deadline.After(now) && deadline.Before(r.retryAt) {
			r.retryAt = deadline
		}
	}
	r.outcome.Issued, r.outcome.Problem = issued, problem
	r.outcome.RetryAfter = max(r.retryAt.Sub(now), time.Millisecond)
	if problem != nil && problem.Reason != ReasonQueued {
		r.outcome.RetryAfter = min(r.outcome.RetryAfter, RecheckInterval)
	}
	if r.transaction != nil {
		r.outcome.Operation, r.outcome.TransactionID = r.transaction.Spec.Operation, r.transaction.Status.TransactionID
		if !r.unsent && !r.unsaved() {
			r.transaction = nil
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waitsFor = ""; !r.outcome.Final() {
		r.waitsFor = problem.Reason
	}
}

func (r *run) nextBackoff(problem *Problem) time.Duration {
	limit := longestBackoff
	if problem.local {
		limit = longestLocalBackoff
	}
	r.failures++
	return backoff(r.failures, limit)
}

// backoff doubles with each failure, and spreads retries over the last fifth of the wait.
func backoff(failures int, limit time.Duration) time.Duration {
	return wait.Jitter(min(firstBackoff<<min(failures-1, 16), limit)*4/5, 0.25)
}
