package schedule

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
)

// Reconcile works on one object and says when to come back, or zero. It may call yield to
// give up its worker while it waits.
type Reconcile func(ctx context.Context, key types.NamespacedName, yield func()) (time.Duration, error)

// Dispatcher is a work queue with three traits that controller-runtime's lacks. Namespaces take turns.
// Work that waits for a slow CA hands its worker back, so no number of hung CAs can starve another. And on
// shutdown, work in progress is finished, not cancelled: a broken-off exchange has an unknown outcome.
type Dispatcher struct {
	workqueue.TypedRateLimitingInterface[types.NamespacedName]
	name                  string
	workers, perNamespace int
	reconcile             Reconcile

	mu      sync.Mutex
	running map[string]int
	// overflow holds the keys that came up while their namespace was at its bound.
	overflow map[string][]types.NamespacedName
}

// NewDispatcher returns a Dispatcher. perNamespace bounds one namespace's work in progress, with a worker or without.
func NewDispatcher(name string, workers, perNamespace int, reconcile Reconcile) *Dispatcher {
	type key = types.NamespacedName
	queue := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[key]{Name: name, Queue: &roundRobin{byNamespace: map[string][]key{}}})
	limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[key](20*time.Millisecond, 30*time.Second)
	return &Dispatcher{
		name: name, workers: workers, perNamespace: perNamespace, reconcile: reconcile,
		running: map[string]int{}, overflow: map[string][]key{},
		TypedRateLimitingInterface: workqueue.NewTypedRateLimitingQueueWithConfig(limiter, workqueue.TypedRateLimitingQueueConfig[key]{
			DelayingQueue: workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[key]{Name: name, Queue: queue}),
		}),
	}
}

// Start implements manager.Runnable. The manager keeps the leader's lease until it returns.
func (d *Dispatcher) Start(ctx context.Context) error {
	context.AfterFunc(ctx, d.ShutDown)
	var running sync.WaitGroup
	defer running.Wait()
	workers := make(chan struct{}, d.workers)
	for {
		yield := takeWorker(workers)
		key, closed := d.Get()
		if closed || ctx.Err() != nil {
			return nil
		}
		if !d.admit(key) {
			yield()
			continue
		}
		running.Go(func() {
			defer yield()
			defer d.finish(key)
			d.work(context.WithoutCancel(ctx), key, yield)
		})
	}
}

// longestStall is how long the queue stands still while every worker is busy. One namespace's large
// objects can keep them all waiting for the API server.
const longestStall = 500 * time.Millisecond

// takeWorker returns the function that gives the worker back. After a stall, one piece of work goes without.
func takeWorker(workers chan struct{}) (yield func()) {
	select {
	case workers <- struct{}{}:
		return sync.OnceFunc(func() { <-workers })
	case <-time.After(longestStall):
		return func() {}
	}
}

func (d *Dispatcher) admit(key types.NamespacedName) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.running[key.Namespace] >= d.perNamespace {
		d.overflow[key.Namespace] = append(d.overflow[key.Namespace], key)
		return false
	}
	d.running[key.Namespace]++
	return true
}

// finish puts one key of the namespace's overflow back in the queue.
func (d *Dispatcher) finish(key types.NamespacedName) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.running[key.Namespace]--; d.running[key.Namespace] == 0 {
		delete(d.running, key.Namespace)
	}
	if next, ok := popFront(d.overflow, key.Namespace); ok {
		d.Add(next)
		d.Done(next)
	}
	d.Done(key)
}

func (d *Dispatcher) work(ctx context.Context, key types.NamespacedName, yield func()) {
	log := ctrl.Log.WithName(d.name)
	var after time.Duration
	var err error
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
		if err != nil {
			log.Error(err, "Will try again", "namespace", key.Namespace, "name", key.Name)
			d.AddRateLimited(key)
		} else if d.Forget(key); after > 0 {
			d.AddAfter(key, after)
		}
	}()
	after, err = d.reconcile(ctrl.LoggerInto(ctx, log), key, yield)
}

// roundRobin orders a work queue so that namespaces take turns.
type roundRobin struct {
	byNamespace map[string][]types.NamespacedName
	order       []string
	length      int
}

func (*roundRobin) Touch(types.NamespacedName) {}

func (r *roundRobin) Len() int { return r.length }

func (r *roundRobin) Push(key types.NamespacedName) {
	if len(r.byNamespace[key.Namespace]) == 0 {
		r.order = append(r.order, key.Namespace)
	}
	r.byNamespace[key.Namespace] = append(r.byNamespace[key.Namespace], key)
	r.length++
}

func (r *roundRobin) Pop() types.NamespacedName {
	key, _ := popFront(r.byNamespace, r.order[0])
	if r.order = r.order[1:]; len(r.byNamespace[key.Namespace]) > 0 {
		r.order = append(r.order, key.Namespace)
	}
	r.length--
	return key
}

func popFront(queues map[string][]types.NamespacedName, namespace string) (key types.NamespacedName, ok bool) {
	keys := queues[namespace]
	if len(keys) == 0 {
		return key, false
	}
	if queues[namespace] = keys[1:]; len(keys) == 1 {
		delete(queues, namespace)
	}
	return keys[0], true
}
