package schedule

import (
	"time"

	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

const (
	// shortestGap and longestGap bound the wait after an error. recoveryGap bounds it where the
	// trouble passes by itself, so that the CA's recovery is soon noticed.
	shortestGap = 250 * time.Millisecond
	recoveryGap = 30 * time.Second
	longestGap  = 15 * time.Minute
	// clusterGap bounds the wait before a request's own Secrets are read again, while few requests wait on theirs.
	clusterGap = 10 * time.Second
	// clusterSpacing is what each of those requests adds, so that together they cost ten turns a second at most.
	clusterSpacing = 100 * time.Millisecond
	// A request that has polled more than freePolls times adds pollSpacing to the wait of each such request
	// of its namespace. Together they poll 50 times a second at most, whatever intervals their issuers set.
	freePolls   = 3
	pollSpacing = 20 * time.Millisecond
)

// backoff is one request's own wait.
type backoff struct {
	fault    problem.Fault
	failures int
	until    time.Time
	// polls counts the times that the CA has said to wait.
	polls int
}

func (b *backoff) skip() { b.until = time.Time{} }

func (b *backoff) reset(g *gate, namespace string) {
	if b.fault == problem.InCluster {
		g.blockedInCluster--
	}
	if polling := g.scheduler.longPolling; b.polls > freePolls {
		if polling[namespace]--; polling[namespace] == 0 {
			delete(polling, namespace)
		}
	}
	*b = backoff{}
}

// next sets the time of the next attempt. It stays zero if only a change to the issuer can help.
func (b *backoff) next(g *gate, t *Ticket, cause *problem.Problem, now time.Time) {
	if cause == nil || cause.Fault != b.fault {
		b.reset(g, t.Namespace)
		if cause == nil {
			return
		}
		if b.fault = cause.Fault; b.fault == problem.InCluster {
			g.blockedInCluster++
		}
	}
	b.failures++
	var gap time.Duration
	switch b.until = cause.Until; {
	case cause.Reason == problem.WaitingForCA:
		b.spacePolls(g.scheduler.longPolling, t.Namespace, now)
		return
	case !b.until.IsZero(), b.fault == problem.InIssuer, b.fault == problem.NoFault:
		return
	case b.fault == problem.InCluster:
		gap = max(doubled(shortestGap, b.failures, clusterGap), time.Duration(g.blockedInCluster)*clusterSpacing)
	case b.fault == problem.InRequest:
		gap = doubled(5*time.Second, 2*b.failures-1, longestGap)
	default:
		gap = doubled(2*shortestGap, b.failures, longestGapAfter(b.fault))
	}
	asked := cause.RetryAfter
	if t.queue != nil && t.queue.lane.neverPaused {
		asked = min(asked, recoveryGap) // The CA may revoke what is not confirmed in time.
	}
	b.until = now.Add(max(spread(gap, t.id+uint64(b.failures)), asked)) //nolint:gosec // failures is positive.
}

func (b *backoff) spacePolls(polling map[string]int, namespace string, now time.Time) {
	if b.polls++; b.polls == freePolls+1 {
		polling[namespace]++
	}
	if b.polls > freePolls {
		b.until = later(b.until, now.Add(time.Duration(polling[namespace])*pollSpacing))
	}
}

// longestGapAfter is long where each attempt is a failed login, or leaves a certificate at the CA.
func longestGapAfter(fault problem.Fault) time.Duration {
	if fault == problem.InCredentials || fault == problem.InTrust {
		return longestGap
	}
	return recoveryGap
}

func doubled(first time.Duration, failures int, limit time.Duration) time.Duration {
	return min(first<<min(failures-1, 16), limit)
}

// spread moves a wait into its last fifth, so that requests that failed together do not return together.
func spread(gap time.Duration, seed uint64) time.Duration {
	const goldenRatio = 0x9e3779b97f4a7c15
	return gap - gap/5*time.Duration(seed*goldenRatio>>56)/256
}
