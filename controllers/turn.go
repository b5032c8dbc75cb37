package controllers

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/internal/lease"
	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

const (
	// yieldAfter is how long a request keeps its worker while it waits for a CA.
	yieldAfter = 250 * time.Millisecond
	// abandonedGrace is how long an exchange may go on once its request or issuer is deleted.
	abandonedGrace = 30 * time.Second
)

// turn implements signer.Turn.
type turn struct {
	*cluster
	memory *memory
	yield  func()
	record func(problem.Event)

	// denied is true if the scheduler has queued the request, and allowed once it has let it through.
	denied, allowed bool
	abandoned       atomic.Bool
	cancel          context.CancelFunc
}

// beginTurn makes the turn one that a deletion can reach. Call end when it is over.
func (r *requestReconciler[R]) beginTurn(ctx context.Context, t *turn) (_ context.Context, end func()) {
	ctx, t.cancel = context.WithCancel(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	t.memory.turn = t
	return ctx, func() {
		t.cancel()
		r.mu.Lock()
		defer r.mu.Unlock()
		t.memory.turn = nil
	}
}

// share names the budgets that the request uses. A namespace has others at cluster issuers than at its own,
// or it could keep its places at a shared issuer waiting behind what its own CA costs.
func (m *memory) share() string { return cmp.Or(m.issuer.Namespace, m.key.Namespace+"/cluster") }

func (m *memory) abandon() {
	if t := m.turn; t != nil && !t.abandoned.Swap(true) {
		time.AfterFunc(abandonedGrace, t.cancel)
	}
}

func (r *requestReconciler[R]) abandonTurnsAt(issuer client.ObjectKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.memories {
		if m.issuer == issuer {
			m.abandon()
		}
	}
}

func (t *turn) Abandoned() bool { return t.abandoned.Load() }

func (t *turn) Record(event problem.Event) { t.record(event) }

func (t *turn) Allow(lane signer.Lane) *problem.Problem {
	if leading := t.options.Leading; !t.allowed && leading != nil && !leading() {
		// Nothing would be sent, so no transaction may say that it was.
		return &problem.Problem{Reason: problem.Queued, Quiet: true, Until: time.Now().Add(lease.RetryPeriod)}
	}
	denial := t.scheduler.Allow(&t.memory.ticket, lane)
	t.denied, t.allowed = denial != nil, denial == nil
	return denial
}

func (t *turn) Waiting() func() {
	slow := time.AfterFunc(yieldAfter, t.yield)
	return func() { slow.Stop() }
}

func (t *turn) Exchanged(took time.Duration) {
	t.metrics.latency.WithLabelValues(issuers.Label(t.memory.issuer)).Observe(took.Seconds())
}

func (t *turn) Reserve(ctx context.Context, size int64) (func(), error) {
	return t.budgets.Reserve(ctx, t.memory.share(), size)
}

func (t *turn) Verifying() func() {
	defer t.Waiting()()
	return t.budgets.Verifying(t.memory.share())
}
