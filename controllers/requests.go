package controllers

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/controllers/schedule"
	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// requestKind is what differs between CertificateRequests and CertificateSigningRequests.
type requestKind[R client.Object] interface {
	empty() R
	emptyList() client.ObjectList
	// isOpen reports whether the request is for us, and has no final outcome.
	isOpen(request R) bool
	// issuerOf names the issuer. A cluster issuer has no namespace.
	issuerOf(request R) client.ObjectKey
	// prepare returns nothing while the request awaits approval, and a Problem if it must not be signed.
	// cleared is true if an earlier call let it through.
	prepare(ctx context.Context, request R, cleared bool) (*signer.Request, error)
	// applicationOf returns who asks, and the CSR.
	applicationOf(request R) (applicant, []byte)
	// record puts the outcome into the request's status, and reports whether that changed it.
	record(request R, outcome *signer.Outcome) bool
	// shown is the pending Problem in the status, or nil.
	shown(request R) *problem.Problem
	// certificateOf is the PEM in the status.
	certificateOf(request R) []byte
	// isPartial reports whether an update of the cached request's status would erase what the cache has dropped.
	isPartial(request R) bool
}

const (
	byIssuer = "issuer"
	// approvalDelay is how long a request waits for an approver before that is worth an Event.
	approvalDelay = 10 * time.Second
	// panicDelay is the wait before a request that caused a panic gets another turn.
	panicDelay = 15 * time.Minute
)

// requestReconciler serves one kind of request.
type requestReconciler[R client.Object] struct {
	*cluster
	name  string
	queue *schedule.Dispatcher
	kind  requestKind[R]

	mu       sync.Mutex
	memories map[client.ObjectKey]*memory
	// inherited holds the requests that were open before this replica led, until their first turn.
	inherited map[client.ObjectKey]bool
}

func setupRequests[R client.Object](ctx context.Context, host Host, shared *cluster, name string, kind requestKind[R]) (*requestReconciler[R], error) {
	r := &requestReconciler[R]{cluster: shared, name: name, kind: kind, memories: map[client.ObjectKey]*memory{}, inherited: map[client.ObjectKey]bool{}}
	r.queue = schedule.NewDispatcher(name, shared.options.Workers, max(2*shared.options.Workers, minNamespaceTurns), r.serve)
	shared.metrics.sources = append(shared.metrics.sources, r.waiting)
	return r, errors.Join(
		watch(ctx, host, kind.empty(), r.onChange),
		r.index(ctx, host, byIssuer, func(request R) string { return kind.issuerOf(request).String() }),
		watchIssuers(ctx, host, func(c change[v1alpha1.Issuer]) {
			if key := client.ObjectKeyFromObject(c.object); c.deleted {
				r.abandonTurnsAt(key)
			} else if c.created {
				r.enqueue(ctx, byIssuer, key.String())
			}
		}),
		host.Add(r.queue),
	)
}

// minNamespaceTurns is the least bound on one namespace's turns in progress, however few the workers.
const minNamespaceTurns = 256

func (r *requestReconciler[R]) onChange(c change[R]) {
	key, open := client.ObjectKeyFromObject(c.object), r.kind.isOpen(c.object)
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.inherited && open {
		r.inherited[key] = true
	}
	known := r.memories[key]
	if known != nil && known.uid == c.object.GetUID() && (c.deleted || c.object.GetDeletionTimestamp() != nil) {
		known.abandon()
	}
	if c.final && open {
		r.settleAbandoned(c.object.GetUID())
		if known != nil && known.uid == c.object.GetUID() {
			known.deletedOpen = true
		}
	}
	if open || known != nil {
		r.queue.Add(key)
	}
}

// index lets open requests be found by a value.
func (r *requestReconciler[R]) index(ctx context.Context, host Host, name string, value func(R) string) error {
	return host.GetCache().IndexField(ctx, r.kind.empty(), name, func(object client.Object) []string {
		if request := object.(R); r.kind.isOpen(request) {
			return []string{value(request)}
		}
		return nil
	})
}

func (r *requestReconciler[R]) enqueue(ctx context.Context, index, value string) {
	list := r.kind.emptyList()
	// This fails only once the cache has stopped.
	if r.client.List(ctx, list, client.MatchingFields{index: value}, client.UnsafeDisableDeepCopy) == nil {
		_ = meta.EachListItem(list, func(request runtime.Object) error {
			r.queue.Add(client.ObjectKeyFromObject(request.(R)))
			return nil
		})
	}
}

func (r *requestReconciler[R]) serve(ctx context.Context, key client.ObjectKey, yield func()) (time.Duration, error) {
	object := r.kind.empty()
	if err := r.client.Get(ctx, key, object); err != nil || !r.kind.isOpen(object) {
		r.forget(key, r.kind.certificateOf(object))
		return 0, client.IgnoreNotFound(err)
	}
	memory := r.recall(key, object)
	if memory.finished || memory.outdated == object.GetResourceVersion() {
		return 0, nil // Our own write is on its way to the cache, and will bring us back.
	}

	request, err := r.prepare(ctx, object, memory)
	var outcome *signer.Outcome
	var after time.Duration
	switch cause := problem.In(err); {
	case cause != nil:
		r.scheduler.Leave(&memory.ticket)
		outcome = &signer.Outcome{Problem: cause}
		if !cause.Until.IsZero() {
			after = max(time.Until(cause.Until), time.Millisecond)
		}
	case err != nil:
		r.scheduler.Release(&memory.ticket)
		return 0, err
	case request == nil:
		return r.awaitApproval(ctx, object, memory), nil
	default:
		if outcome, after, err = r.takeTurn(ctx, object, request, memory, yield); outcome == nil {
			return after, err
		}
	}
	r.setWaiting(memory, outcome, request != nil)
	if err := r.report(ctx, object, request, memory, outcome); err != nil {
		return 0, err
	}
	if memory.finished = outcome.Final(); memory.finished {
		r.scheduler.Leave(&memory.ticket)
		r.inventory.Release(memory.tenant(), memory.uid)
		memory.session = nil // Now, because the cache's news will queue behind a whole backlog.
		return 0, nil
	}
	return after, nil
}

// prepare returns a request with its issuer, also beside the Problem of a hold.
func (r *requestReconciler[R]) prepare(ctx context.Context, object R, memory *memory) (*signer.Request, error) {
	request, err := r.kind.prepare(ctx, object, memory.cleared)
	if request == nil || err != nil {
		return nil, err
	}
	memory.cleared, request.Requester = true, memory.applicant.user
	request.Issuer = emptyIssuer(memory.issuer)
	// The signer only reads the issuer.
	if err := r.client.Get(ctx, memory.issuer, request.Issuer, client.UnsafeDisableDeepCopy); apierrors.IsNotFound(err) {
		return nil, issuers.NotFound(request.Issuer.IssuerKind(), memory.issuer)
	} else if err != nil {
		return nil, err
	}
	if claim := request.Claim; claim != nil && claim.Awaited() {
		if held := r.holds.Check(claim.Certificate, claim.Revision, time.Now()); held != nil {
			return request, held
		}
	}
	return request, r.addNamespaceLabels(ctx, request)
}

// takeTurn returns no outcome if the request's time has not come, or the API server failed.
func (r *requestReconciler[R]) takeTurn(ctx context.Context, object R, request *signer.Request, memory *memory, yield func()) (*signer.Outcome, time.Duration, error) {
	var inputs string
	if claim := request.Claim; claim != nil && claim.Certificate != nil {
		inputs = claim.Certificate.ResourceVersion
	}
	limit := ptr.Deref(request.Issuer.GetSpec().Endpoint.MaxConcurrentRequests, v1alpha1.DefaultMaxConcurrentRequests)
	if wait := r.scheduler.Begin(&memory.ticket, memory.issuer, max(int(limit), 1), inputs); wait > 0 {
		return nil, wait, nil
	}
	t := &turn{cluster: r.cluster, memory: memory, yield: yield}
	t.record = func(event problem.Event) { r.recordOnBoth(ctx, object, request, event) }
	watched := r.messages.watch(ctx, memory.logger, request.Issuer, memory.key)
	signing, end := r.beginTurn(r.budgets.WithHandshakes(watched, memory.share()), t)
	outcome, err := r.sign(signing, request, memory, t)
	end()
	if err != nil {
		r.scheduler.Release(&memory.ticket)
		return nil, 0, err
	}
	after := r.scheduler.End(&memory.ticket, &outcome, t.denied)
	r.observations.observe(memory.issuer, &outcome)
	return &outcome, after, nil
}

// sign turns a panic into a Problem, so that it shows on the request.
func (r *requestReconciler[R]) sign(ctx context.Context, request *signer.Request, memory *memory, t *turn) (outcome signer.Outcome, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			ctrl.LoggerFrom(ctx).Error(fmt.Errorf("panic: %v\n%s", cause, debug.Stack()), "Cannot serve a request", "namespace", memory.key.Namespace, "name", memory.key.Name)
			r.metrics.panics.Inc()
			outcome.Problem = problem.Pending(problem.InternalError, problem.NoFault, "the controller hit a bug while it served this request; please report it, with the controller's log")
			outcome.Problem.Until = time.Now().Add(panicDelay)
			memory.session.Abandon(string(problem.InternalError))
			memory.session = r.newSession(memory, true) // What was in hand may be half changed.
		}
	}()
	return r.signer.Sign(ctx, request, memory.session, t)
}

// awaitApproval records one Event for a request that no approver has decided on for a while.
func (r *requestReconciler[R]) awaitApproval(ctx context.Context, object R, memory *memory) time.Duration {
	if wait := approvalDelay - time.Since(memory.seenAt); wait > 0 {
		return wait
	}
	unapproved := problem.Pending(problem.WaitingForApproval, problem.NoFault,
		"no approver has decided on this request, and nothing is sent before that. See which approver covers this issuer, or approve it by hand")
	if memory.lastReported != unapproved.Cause() {
		memory.lastReported = unapproved.Cause()
		r.setWaiting(memory, &signer.Outcome{Problem: unapproved}, r.exists(ctx, memory.issuer))
		r.recordWait(ctx, object, nil, problem.Event{Reason: unapproved.Reason, Message: unapproved.Message})
	}
	return 0
}
