package schedule

import (
	"slices"
	"time"

	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

const (
	// failuresToPause is how many different requests must fail in a row to open a breaker.
	failuresToPause = 5
	// namespacesToPause is how many namespaces they must come from to open the issuer's.
	namespacesToPause = 3
	// firstPause is also the least pause that is worth a status write for every request.
	firstPause = 2 * time.Second
)

// breaker is a circuit breaker. While it is open, it lets one probe through at a time.
type breaker struct {
	// failed and namespaces are those of the failures since the last success, as far as they count.
	failed     []uint64
	namespaces []string
	failedAt   time.Time

	// cause is nil while the breaker is closed.
	cause   *problem.Problem
	gap     time.Duration
	probeAt time.Time
	// askedUntil is the end of the server's Retry-After.
	askedUntil time.Time
	probing    bool
	// announced is true once the waiting requests have been woken to report the pause.
	announced bool
}

func (b *breaker) isOpen() bool { return b.cause != nil }

func (b *breaker) allows(now time.Time) bool {
	return !b.isOpen() || !b.probing && !now.Before(b.probeAt)
}

// count adds a failure, and reports whether enough requests, from enough namespaces, have failed in a row.
func (b *breaker) count(t *Ticket, namespaces int, now time.Time) bool {
	b.failedAt = now
	if len(b.failed) < failuresToPause && !slices.Contains(b.failed, t.id) {
		b.failed = append(b.failed, t.id)
	}
	if len(b.namespaces) < namespaces && !slices.Contains(b.namespaces, t.Namespace) {
		b.namespaces = append(b.namespaces, t.Namespace)
	}
	return len(b.failed) == failuresToPause && len(b.namespaces) == namespaces
}

// open pauses, or after a failed probe pauses for longer. Requests that were in flight together count once.
func (b *breaker) open(cause *problem.Problem, probed bool, now time.Time) {
	switch {
	case !b.isOpen() && cause.Fault == problem.InConnection:
		b.gap = shortestGap
	case !b.isOpen():
		b.gap = firstPause
	case probed:
		b.gap = min(2*b.gap, longestGapAfter(cause.Fault))
	}
	b.cause, b.failedAt = cause, now
	b.probeAt = later(now.Add(b.gap), b.askedUntil)
}

// hasten keeps a new request from waiting long on a pause that others caused.
func (b *breaker) hasten() {
	if soon := later(b.failedAt.Add(recoveryGap), b.askedUntil); soon.Before(b.probeAt) {
		b.probeAt = soon
	}
}

// pause is the Problem of a request that the breaker holds back. It quotes nothing of another's request.
func (b *breaker) pause() *problem.Problem {
	paused := &problem.Problem{
		Reason: b.cause.Reason, Summary: b.cause.Summary,
		Message: "this request waits while the issuer is paused, because its latest requests failed: " + b.cause.Summary,
	}
	if b.cause.Final {
		paused.Reason = problem.Paused
	}
	return paused
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
