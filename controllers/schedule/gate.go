package schedule

import (
	"container/list"
	"slices"
	"time"

	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

const (
	// initialWindow is the concurrency after a start, an edit, a pause or an idle time. Each success adds one.
	initialWindow = 4
	idleTime      = 10 * time.Second
	// failureMemory is how long a namespace's failures count while none of its requests is queued.
	failureMemory = time.Hour
	// backgroundAtOnce bounds an issuer's automatic revocations in flight.
	backgroundAtOnce = 2
)

// gate is the way to one issuer's CA. The Scheduler's mutex guards it.
type gate struct {
	scheduler *Scheduler
	version   issuers.Version
	// members holds the Ticket of each open request.
	members          list.List
	blockedInCluster int

	limit, window, inFlight int
	busyAt                  time.Time
	// inBackground counts towards the limit, but takes nothing of the window.
	inBackground int

	lanes [signer.Lanes]lane
	// offers are in the order in which they were made.
	offers []offer
	// served counts grants, to order the queues.
	served  uint64
	timerAt time.Time
}

// lane is one kind of traffic. Its breaker pauses the whole issuer.
type lane struct {
	breaker
	neverPaused bool
	// background is served only while no other lane wants a turn.
	background bool
	queues     []*queue
}

// queue holds one namespace's waiting tickets. Its breaker pauses that namespace.
type queue struct {
	breaker
	lane           *lane
	namespace      string
	untried, tried list.List
	granted        int
	servedAt       uint64
}

func newGate(scheduler *Scheduler) *gate {
	g := &gate{scheduler: scheduler, window: initialWindow}
	g.lanes[signer.Confirmation].neverPaused = true
	g.lanes[signer.Background].background = true
	return g
}

func (q *queue) waiting() int { return q.untried.Len() + q.tried.Len() }

func (q *queue) paused() bool { return q.isOpen() || q.lane.isOpen() }

func (g *gate) enqueue(t *Ticket, kind signer.Lane) {
	l := &g.lanes[kind]
	if t.place != nil && t.queue.lane == l {
		return
	}
	g.withdraw(t)
	i := slices.IndexFunc(l.queues, func(q *queue) bool { return q.namespace == t.Namespace })
	if i < 0 {
		i, l.queues = len(l.queues), append(l.queues, &queue{lane: l, namespace: t.Namespace, servedAt: g.served})
	}
	if t.queue = l.queues[i]; t.tried {
		t.place = t.queue.tried.PushBack(t)
	} else {
		t.place = t.queue.untried.PushBack(t)
	}
	if !t.queued {
		l.hasten()
		t.queue.hasten()
	}
	t.queued = true
}

// withdraw takes a ticket out of its queue, and takes back its grant.
func (g *gate) withdraw(t *Ticket) {
	if t.place != nil {
		t.queue.untried.Remove(t.place) // A list ignores another's element.
		t.queue.tried.Remove(t.place)
		t.place = nil
	}
	if t.probes {
		t.queue.probing = false
		t.queue.lane.probing = false
	}
	if t.granted {
		g.count(t.queue, -1)
		g.closeOffer(t)
	}
	t.granted, t.probes = false, false
}

func (g *gate) count(q *queue, grants int) {
	if q.granted += grants; q.lane.background {
		g.inBackground += grants
	} else {
		g.inFlight, g.busyAt = g.inFlight+grants, g.scheduler.now()
	}
}

// dispatch grants what the window and the breakers allow. It wakes each ticket but the caller's own.
func (g *gate) dispatch(caller *Ticket) {
	now := g.scheduler.now()
	if g.inFlight == 0 && now.Sub(g.busyAt) > idleTime {
		g.window = initialWindow
	}
	g.grant(caller, now)
	for g.reclaim(now) {
		g.grant(caller, now)
	}
}

func (g *gate) grant(caller *Ticket, now time.Time) {
	for g.inFlight < g.window && g.inFlight+g.inBackground < g.limit {
		q := g.nextQueue(now)
		if q == nil || q.lane.background && !g.hasRoomInBackground() {
			return
		}
		t := q.next()
		g.withdraw(t)
		g.served++
		g.count(q, 1)
		q.servedAt, t.granted, t.probes = g.served, true, q.paused()
		q.probing, q.lane.probing = q.isOpen(), q.lane.isOpen()
		if t != caller {
			g.offer(t, now)
		}
	}
}

// hasRoomInBackground leaves a place for the next request, unless the limit is one.
func (g *gate) hasRoomInBackground() bool {
	return g.inBackground < backgroundAtOnce && g.inFlight+g.inBackground < max(g.limit-1, 1)
}

// next is the oldest untried ticket. A probe is the newest, which owes nothing to the trouble.
func (q *queue) next() *Ticket {
	switch {
	case q.untried.Len() == 0:
		return q.tried.Front().Value.(*Ticket)
	case q.paused():
		return q.untried.Back().Value.(*Ticket)
	}
	return q.untried.Front().Value.(*Ticket)
}

// nextQueue returns the queue whose turn it is. If only time stands in the way, it sets a timer.
func (g *gate) nextQueue(now time.Time) (next *queue) {
	var probeAt time.Time
	for i := range g.lanes {
		l := &g.lanes[i]
		l.queues = slices.DeleteFunc(l.queues, func(q *queue) bool {
			return q.waiting()+q.granted == 0 && (len(q.failed) == 0 || now.Sub(q.failedAt) > failureMemory)
		})
		for _, q := range l.queues {
			switch at := later(q.probeAt, l.probeAt); {
			case q.waiting() == 0, q.probing, l.probing:
			case !q.allows(now) || !l.allows(now):
				if probeAt.IsZero() || at.Before(probeAt) {
					probeAt = at
				}
			case next == nil || q.precedes(next):
				next = q
			}
		}
	}
	if next == nil && !probeAt.IsZero() {
		g.dispatchAt(probeAt, now)
	}
	return next
}

// precedes puts confirmations first, and the background last. Of a paused issuer's namespaces, those that failed least probe first.
func (q *queue) precedes(other *queue) bool {
	switch {
	case q.lane.neverPaused != other.lane.neverPaused:
		return q.lane.neverPaused
	case q.lane.background != other.lane.background:
		return other.lane.background
	case q.lane == other.lane && q.lane.isOpen() && len(q.failed) != len(other.failed):
		return len(q.failed) < len(other.failed)
	}
	return q.servedAt < other.servedAt
}

func (g *gate) dispatchAt(at, now time.Time) {
	if g.timerAt.After(now) && !g.timerAt.After(at) {
		return
	}
	g.timerAt = at
	g.scheduler.afterFunc(at.Sub(now), func() {
		g.scheduler.mu.Lock()
		defer g.scheduler.mu.Unlock()
		g.dispatch(nil)
	})
}

// whyWaiting describes a queued ticket's wait.
func (g *gate) whyWaiting(t *Ticket) *problem.Problem {
	for _, b := range []*breaker{&t.queue.breaker, &t.queue.lane.breaker} {
		if b.announced {
			return b.pause()
		}
	}
	return &problem.Problem{Reason: problem.Queued, Quiet: true}
}

// observe learns from a turn that used the CA. cause is nil if that issued a certificate.
func (g *gate) observe(t *Ticket, cause *problem.Problem, now time.Time) {
	q := t.queue
	t.tried = cause != nil && cause.Fault != problem.NoFault
	switch {
	case !t.tried:
		if g.inFlight >= g.window { // It grows only while it is what limits.
			g.window++
		}
		// A request that left before a Retry-After came says nothing about it.
		if q.breaker = (breaker{}); !now.Before(q.lane.askedUntil) {
			q.lane.breaker = breaker{}
		}
	case !cause.Fault.AtCA():
	case cause.Reason == problem.Overloaded && cause.RetryAfter > 0:
		for i := range g.lanes {
			g.lanes[i].askedUntil = later(g.lanes[i].askedUntil, now.Add(cause.RetryAfter))
			g.pause(&g.lanes[i], nil, cause, false, now)
		}
	case cause.Fault == problem.InConnection:
		g.pause(q.lane, nil, cause, t.probes, now)
	default:
		g.narrow(q.lane, g.window/2)
		if q.count(t, 1, now) {
			g.pause(q.lane, q, cause, t.probes, now)
		}
		if q.lane.count(t, namespacesToPause, now) {
			g.pause(q.lane, nil, cause, t.probes, now)
		} else if q.lane.isOpen() && t.probes { // The connection is back, and this is another trouble.
			q.lane.breaker = breaker{failed: q.lane.failed, namespaces: q.lane.namespaces}
		}
	}
}

// narrow lowers the concurrency after a failure, unless that was in the background.
func (g *gate) narrow(failed *lane, window int) {
	if !failed.background {
		g.window = max(window, initialWindow)
	}
}

// pause opens the breaker of a queue, or if that is nil of the whole lane.
func (g *gate) pause(l *lane, q *queue, cause *problem.Problem, probed bool, now time.Time) {
	if l.neverPaused {
		return
	}
	b, held := &l.breaker, l.queues
	if q != nil {
		b, held = &q.breaker, []*queue{q}
	} else {
		g.narrow(l, initialWindow)
	}
	if b.open(cause, probed, now); b.announced || b.probeAt.Sub(now) < firstPause {
		return
	}
	b.announced = true
	for _, q := range held {
		wakeAll(&q.untried)
		wakeAll(&q.tried)
	}
}

func wakeAll(tickets *list.List) {
	for element := tickets.Front(); element != nil; element = element.Next() {
		element.Value.(*Ticket).Wake()
	}
}

func (g *gate) reset(version issuers.Version) {
	g.version, g.window = version, initialWindow
	for i := range g.lanes {
		g.lanes[i].breaker = breaker{}
		for _, q := range g.lanes[i].queues {
			q.breaker = breaker{}
		}
	}
	for member := g.members.Front(); member != nil; member = member.Next() {
		if t := member.Value.(*Ticket); t.place == nil { // The others keep their place.
			t.Wake()
		}
	}
	g.dispatch(nil)
}
