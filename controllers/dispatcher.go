package controllers

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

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
