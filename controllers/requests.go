package controllers

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/signer"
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
	// record puts the outcome into the request's status, and reports whether that changed it.
	record(request R, outcome *signer.Outcome) bool
	// shows reports whether the status already tells of a pending Problem.
	shows(request R, problem *signer.Problem) bool
}

const byIssuer = "issuer"

// requestReconciler serves one kind of request.
type requestReconciler[R client.Object] struct {
	*cluster
	*dispatcher
	kind requestKind[R]

	mu       sync.Mutex
	memories map[client.ObjectKey]*memory
}

// memory is what is known of an open request beyond the cache.
type memory struct {
	uid     types.UID
	cleared bool
	// finished is true from the write of the final outcome until the cache shows it.
	finished bool
	// outdated is the resourceVersion that our last write replaced, which the cache may still hold.
	outdated string
	// told is the last Problem reported.
	told string
}

func setupRequests[R client.Object](ctx context.Context, manager ctrl.Manager, shared *cluster, name string, workers int, kind requestKind[R]) (*requestReconciler[R], error) {
	r := &requestReconciler[R]{cluster: shared, kind: kind, memories: map[client.ObjectKey]*memory{}}
	r.dispatcher = newDispatcher(name, workers, r.serve)
	return r, errors.Join(
		watch(ctx, manager, kind.empty(), func(c change[R]) {
			if key := client.ObjectKeyFromObject(c.object); kind.isOpen(c.object) || r.remembers(key) {
				r.queue.Add(key)
			}
		}),
		r.index(ctx, manager, byIssuer, func(request R) string { return kind.issuerOf(request).String() }),
		watchIssuers(ctx, manager, func(c change[v1alpha1.Issuer]) {
			if c.specChanged {
				r.enqueue(ctx, byIssuer, client.ObjectKeyFromObject(c.object).String())
			}
		}),
		manager.Add(r.dispatcher),
	)
}

// index lets open requests be found by a value.
func (r *requestReconciler[R]) index(ctx context.Context, manager ctrl.Manager, name string, value func(R) string) error {
	return manager.GetFieldIndexer().IndexField(ctx, r.kind.empty(), name, func(object client.Object) []string {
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

func (r *requestReconciler[R]) remembers(key client.ObjectKey) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.memories[key] != nil
}

// recall returns the memory of the open request with this UID, and forgets any other of its name.
func (r *requestReconciler[R]) recall(key client.ObjectKey, uid types.UID) *memory {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.memories[key]; known != nil && known.uid != uid {
		r.signer.Forget(known.uid)
		delete(r.memories, key)
	}
	if r.memories[key] == nil && uid != "" {
		r.memories[key] = &memory{uid: uid}
	}
	return r.memories[key]
}

func (r *requestReconciler[R]) serve(ctx context.Context, key client.ObjectKey, yield func()) (time.Duration, error) {
	object := r.kind.empty()
	if err := r.client.Get(ctx, key, object); err != nil || !r.kind.isOpen(object) {
		r.recall(key, "")
		return 0, client.IgnoreNotFound(err)
	}
	memory := r.recall(key, object.GetUID())
	if memory.finished || memory.outdated == object.GetResourceVersion() {
		return 0, nil // Our own write is on its way to the cache, and will bring us back.
	}

	var outcome signer.Outcome
	request, err := r.prepare(ctx, object, memory)
	if problem, ok := errors.AsType[*signer.Problem](err); ok {
		outcome.Problem = problem
	} else if err != nil || request == nil {
		return 0, err
	} else {
		request.Wake, request.Yield = func() { r.queue.Add(key) }, yield
		request.Notify = func(note signer.Note) { r.notify(ctx, object, request, note) }
		if outcome, err = r.signer.Sign(ctx, request); err != nil {
			return 0, err
		}
	}
	if err := r.report(ctx, object, request, memory, &outcome); err != nil {
		return 0, err
	}
	if memory.finished = outcome.Final(); memory.finished {
		r.signer.Forget(memory.uid) // Now, because the cache's news will queue behind a whole backlog.
		return 0, nil
	}
	return outcome.RetryAfter, nil
}

func (r *requestReconciler[R]) prepare(ctx context.Context, object R, memory *memory) (*signer.Request, error) {
	request, err := r.kind.prepare(ctx, object, memory.cleared)
	if request == nil || err != nil {
		return nil, err
	}
	memory.cleared = true
	key := r.kind.issuerOf(object)
	request.Issuer = emptyIssuer(key)
	// The signer only reads the issuer.
	err = r.client.Get(ctx, key, request.Issuer, client.UnsafeDisableDeepCopy)
	if apierrors.IsNotFound(err) {
		return nil, signer.IssuerNotFound(request.Issuer.IssuerKind(), key)
	}
	return request, err
}
