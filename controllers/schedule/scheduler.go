// Package schedule decides when each request gets its turn.
//
// The [Dispatcher] lets namespaces take turns at the controller's workers. The [Scheduler] lets them take
// turns at each issuer, and holds its circuit breakers and each request's back-off. [Holds] stop renewal
// storms, and [Budgets] share memory and CPU. Nothing here sleeps or polls: a request that must wait is woken.
package schedule

import (
	"cmp"
	"container/list"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// Scheduler holds a gate for each issuer. A request's turn is [Scheduler.Begin], at most one
// [Scheduler.Allow] that succeeds, and [Scheduler.End].
type Scheduler struct {
	now       func() time.Time
	afterFunc func(time.Duration, func())

	mu      sync.Mutex
	gates   map[types.NamespacedName]*gate
	tickets uint64
	// longPolling counts each namespace's requests that have used up their free polls.
	longPolling map[string]int
}

// New returns a Scheduler on a clock.
func New(now func() time.Time, afterFunc func(time.Duration, func())) *Scheduler {
	return &Scheduler{now: now, afterFunc: afterFunc, gates: map[types.NamespacedName]*gate{}, longPolling: map[string]int{}}
}

// Ticket is one request's standing with the Scheduler, for as long as it is open.
type Ticket struct {
	// Namespace is the tenant. It is empty for Kubernetes CSRs.
	Namespace string
	// Wake asks for another turn, and must not block.
	Wake func()

	id     uint64
	gate   *gate
	member *list.Element

	// queue is where the ticket waits, or last did. place is nil unless it is waiting.
	queue *queue
	place *list.Element
	// granted is true while it counts towards the issuer's concurrency limit.
	granted bool
	// probes is true if a paused queue let it through.
	probes bool
	// tried is true if its last message failed, and queued once it has been in any queue.
	tried, queued bool

	backoff backoff
	// version and inputs are what its last outcome rests on.
	version issuers.Version
	inputs  string
}

func (s *Scheduler) gateOf(issuer types.NamespacedName) *gate {
	if s.gates[issuer] == nil {
		s.gates[issuer] = newGate(s)
	}
	return s.gates[issuer]
}

// Begin returns how long the request must still wait, or zero if its turn may begin. limit is the issuer's
// maxConcurrentRequests, and inputs is the version of the request's own objects.
func (s *Scheduler) Begin(t *Ticket, issuer types.NamespacedName, limit int, inputs string) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if g := s.gateOf(issuer); t.gate != g {
		s.leave(t)
		s.tickets++
		t.id, t.gate, t.member = s.tickets, g, g.members.PushBack(t)
	}
	t.gate.limit = limit
	if t.version != t.gate.version || t.inputs != inputs && t.backoff.fault == problem.InCluster {
		t.backoff.skip()
	}
	t.inputs = inputs
	return max(t.backoff.until.Sub(s.now()), 0)
}

// Allow returns nil if the request may use the CA for the rest of its turn. Otherwise it is queued, and will be woken.
func (s *Scheduler) Allow(t *Ticket, lane signer.Lane) *problem.Problem {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.granted {
		t.gate.closeOffer(t)
		return nil
	}
	t.gate.enqueue(t, lane)
	if t.gate.dispatch(t); t.granted {
		return nil
	}
	return t.gate.whyWaiting(t)
}

// End takes a turn's outcome, and returns when to come back. Zero means when woken.
func (s *Scheduler) End(t *Ticket, outcome *signer.Outcome, waits bool) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, now := t.gate, s.now()
	version := cmp.Or(outcome.Version, g.version) // A turn that panicked has none.
	if t.version != version {
		t.version, t.tried = version, false
		t.backoff.reset(g, t.Namespace)
	}
	current := version == g.version
	if !waits {
		if current && t.granted && outcome.Sent {
			g.observe(t, outcome.Problem, now)
		}
		g.withdraw(t)
		t.backoff.next(g, t, outcome.Problem, now)
		g.dispatch(nil)
	}
	if outcome.Final() {
		t.backoff.skip() // If the outcome cannot be written, nothing may delay the next try.
		return 0
	}
	if !current {
		t.backoff.skip() // The change has woken it.
	}
	until := t.backoff.until
	if deadline := outcome.Deadline; deadline.After(now) && (waits || until.IsZero() || deadline.Before(until)) {
		if !waits {
			t.backoff.until = deadline
		}
		return deadline.Sub(now)
	}
	if waits || until.IsZero() {
		return 0
	}
	return max(until.Sub(now), time.Millisecond)
}

// Release gives up the request's place, after a turn that ended without an outcome.
func (s *Scheduler) Release(t *Ticket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.gate != nil {
		t.gate.withdraw(t)
		t.gate.dispatch(nil)
	}
}

// Leave forgets a request that is finished, deleted or without an issuer.
func (s *Scheduler) Leave(t *Ticket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leave(t)
}

func (s *Scheduler) leave(t *Ticket) {
	g := t.gate
	if g == nil {
		return
	}
	g.withdraw(t)
	t.backoff.reset(g, t.Namespace)
	g.members.Remove(t.member)
	*t = Ticket{Namespace: t.Namespace, Wake: t.Wake}
	g.dispatch(nil)
}

// Reset is for a new version of an issuer, which may be the fix: it ends every pause and back-off.
func (s *Scheduler) Reset(issuer types.NamespacedName, version issuers.Version) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gateOf(issuer).reset(version)
}

// Forget drops a deleted issuer, and wakes its requests.
func (s *Scheduler) Forget(issuer types.NamespacedName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if g := s.gates[issuer]; g != nil {
		delete(s.gates, issuer)
		for member := g.members.Front(); member != nil; member = member.Next() {
			member.Value.(*Ticket).Wake()
		}
	}
}

// Load is how busy an issuer is.
type Load struct {
	// Open counts its open requests, and InFlight those that count towards its concurrency limit.
	Open, InFlight int
}

// Load returns how busy an issuer is.
func (s *Scheduler) Load(issuer types.NamespacedName) Load {
	s.mu.Lock()
	defer s.mu.Unlock()
	if g := s.gates[issuer]; g != nil {
		return g.load()
	}
	return Load{}
}

// Loads returns how busy each issuer is.
func (s *Scheduler) Loads() map[types.NamespacedName]Load {
	s.mu.Lock()
	defer s.mu.Unlock()
	loads := make(map[types.NamespacedName]Load, len(s.gates))
	for issuer, g := range s.gates {
		loads[issuer] = g.load()
	}
	return loads
}

func (g *gate) load() Load { return Load{Open: g.members.Len(), InFlight: g.inFlight} }
