package controllers

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// reconcileFunc works on one object and says when to come back, or zero. It may call yield to
// give up its worker while it waits.
type reconcileFunc func(ctx context.Context, key client.ObjectKey, yield func()) (time.Duration, error)

// dispatcher is a work queue with two traits that controller-runtime's lacks. Work that waits for
// a slow CA hands its worker back, so no number of hung CAs can starve another. And on shutdown,
// work in progress is finished, not cancelled: a broken-off exchange has an unknown outcome.
type dispatcher struct {
	name      string
	queue     workqueue.TypedRateLimitingInterface[client.ObjectKey]
	workers   int
	reconcile reconcileFunc
}

func newDispatcher(name string, workers int, reconcile reconcileFunc) *dispatcher {
	limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[client.ObjectKey](20*time.Millisecond, 30*time.Second)
	return &dispatcher{
		name: name, workers: workers, reconcile: reconcile,
		queue: workqueue.NewTypedRateLimitingQueueWithConfig(limiter, workqueue.TypedRateLimitingQueueConfig[client.ObjectKey]{Name: name}),
	}
}

// Start implements manager.Runnable. The manager keeps the leader's lease until it returns.
func (d *dispatcher) Start(ctx context.Context) error {
	context.AfterFunc(ctx, d.queue.ShutDown)
	var running sync.WaitGroup
	defer running.Wait()
	workers := make(chan struct{}, d.workers)
	for {
		workers <- struct{}{}
		key, closed := d.queue.Get()
		if closed || ctx.Err() != nil {
			return nil
		}
		running.Go(func() {
			yield := sync.OnceFunc(func() { <-workers })
			defer yield()
			d.work(context.WithoutCancel(ctx), key, yield)
		})
	}
}

func (d *dispatcher) work(ctx context.Context, key client.ObjectKey, yield func()) {
	log := ctrl.Log.WithName(d.name)
	var after time.Duration
	var err error
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
		if err != nil {
			log.Error(err, "Will try again", "namespace", key.Namespace, "name", key.Name)
			d.queue.AddRateLimited(key)
		} else if d.queue.Forget(key); after > 0 {
			d.queue.AddAfter(key, after)
		}
		d.queue.Done(key)
	}()
	after, err = d.reconcile(ctrl.LoggerInto(ctx, log), key, yield)
}

// change is an object that was added, changed or deleted.
type change[T client.Object] struct {
	object T
	// specChanged is false for an update that left the generation alone.
	specChanged bool
	deleted     bool
}

// watch calls handle for each change to objects of a kind. Standby replicas watch too, so that a new
// leader starts with its work already queued.
func watch[T client.Object](ctx context.Context, manager ctrl.Manager, kind T, handle func(change[T])) error {
	informer, err := manager.GetCache().GetInformer(ctx, kind)
	if err != nil {
		return fmt.Errorf("watching %T (are its CRD and cert-manager installed?): %w", kind, err)
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) { handle(change[T]{object: object.(T), specChanged: true}) },
		UpdateFunc: func(before, after any) {
			old, object := before.(T), after.(T)
			if old.GetUID() != object.GetUID() { // Deleted and created again while the watch was broken.
				handle(change[T]{object: old, specChanged: true, deleted: true})
			}
			handle(change[T]{object: object, specChanged: old.GetGeneration() != object.GetGeneration() || old.GetUID() != object.GetUID()})
		},
		DeleteFunc: func(object any) {
			if unknown, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
				object = unknown.Obj
			}
			handle(change[T]{object: object.(T), specChanged: true, deleted: true})
		},
	})
	return err
}
