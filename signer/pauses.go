package signer

import (
	"maps"
	"sync"
	"time"
)

// longestPause bounds how long an endpoint that has recovered goes unnoticed, unless it sent Retry-After.
const longestPause = 15 * time.Second

// pauses slows a failing endpoint as a whole: nothing is sent for a while, then one request tries,
// and its success lets the others go.
type pauses struct {
	mu         sync.Mutex
	byEndpoint map[endpoint]*pause
}

// endpoint is a URL as every issuer sees it, for a server's own call to slow down, or as one version of
// one issuer does, for failures that its timeout or TLS settings may be to blame for.
type endpoint struct{ url, authority string }

type pause struct {
	problem     *Problem
	undelivered bool
	failures    int
	since       time.Time
	until       time.Time
}

func (p *pauses) of(authority *Authority, url string) [2]*pause {
	return [2]*pause{p.byEndpoint[endpoint{url: url}], p.byEndpoint[endpoint{url, authority.version}]}
}

// peek returns the Problem of an endpoint that is paused.
func (p *pauses) peek(authority *Authority, url string, now time.Time) *Problem {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.problem(authority, url, now)
}

func (p *pauses) problem(authority *Authority, url string, now time.Time) *Problem {
	for _, paused := range p.of(authority, url) {
		if paused != nil && now.Before(paused.until) {
			problem := *paused.problem
			problem.Quiet = paused.failures < 3 && paused.until.Sub(now) < 2*time.Second
			// Look again early: the request that is trying may end the pause.
			problem.until = now.Add(min(paused.until.Sub(now), RecheckInterval) + backoff(1, firstBackoff))
			return &problem
		}
	}
	return nil
}

// pass is peek for a request that will be sent. After a pause it lets one through, and pauses the rest again.
func (p *pauses) pass(authority *Authority, url string, now time.Time) *Problem {
	p.mu.Lock()
	defer p.mu.Unlock()
	if problem := p.problem(authority, url, now); problem != nil {
		return problem
	}
	for _, paused := range p.of(authority, url) {
		if paused != nil {
			paused.until = now.Add(backoff(paused.failures, longestPause))
		}
	}
	return nil
}

// undeliverable reports whether the endpoint is paused because nothing gets through to it.
func (p *pauses) undeliverable(authority *Authority, url string, now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	paused := p.byEndpoint[endpoint{url, authority.version}]
	return paused != nil && paused.undelivered && now.Before(paused.until)
}

// failed pauses an endpoint, for at least atLeast. Exchanges that fail together count once.
func (p *pauses) failed(at endpoint, problem *Problem, began, now time.Time, atLeast time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	paused := p.byEndpoint[at]
	if paused == nil {
		maps.DeleteFunc(p.byEndpoint, func(_ endpoint, old *pause) bool { return now.Sub(old.until) > 10*time.Minute })
		paused = &pause{}
		p.byEndpoint[at] = paused
	}
	if !began.Before(paused.since) {
		paused.failures++
		paused.since = now
	}
	paused.problem, paused.undelivered = problem, problem.Reason == ReasonUnreachable
	if until := now.Add(max(atLeast, backoff(paused.failures, longestPause))); until.After(paused.until) {
		paused.until = until
	}
}

// answered ends the pauses that were in force when a successful exchange began.
func (p *pauses) answered(authority *Authority, url string, began time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, at := range []endpoint{{url: url}, {url, authority.version}} {
		if paused := p.byEndpoint[at]; paused != nil && !began.Before(paused.since) {
			delete(p.byEndpoint, at)
		}
	}
}
