package controllers

import (
	"context"
	"fmt"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlmanager "sigs.k8s.io/controller-runtime/pkg/manager"
)

// change is an object that was added, changed or deleted.
type change[T client.Object] struct {
	object           T
	created, deleted bool
	// final is true if a deleted object is as it was at its deletion. Otherwise the watch has missed that.
	final bool
	// inherited is true for an object that was there before this replica led.
	inherited bool
}

// watch calls handle for each object of a kind, and each change, once this replica leads.
// Until then it only keeps the cache warm.
func watch[T client.Object](ctx context.Context, host Host, kind T, handle func(change[T])) error {
	informer, err := host.GetCache().GetInformer(ctx, kind)
	if err != nil {
		return fmt.Errorf("watching %T (are its CRD and cert-manager installed?): %w", kind, err)
	}
	handler := toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(object any, initial bool) {
			handle(change[T]{object: object.(T), created: true, inherited: initial})
		},
		UpdateFunc: func(before, after any) {
			old, object := before.(T), after.(T)
			replaced := old.GetUID() != object.GetUID() // Deleted and created again while the watch was broken.
			if replaced {
				handle(change[T]{object: old, deleted: true})
			}
			handle(change[T]{object: object, created: replaced})
		},
		DeleteFunc: func(object any) {
			unknown, missed := object.(toolscache.DeletedFinalStateUnknown)
			if missed {
				object = unknown.Obj
			}
			handle(change[T]{object: object.(T), deleted: true, final: !missed})
		},
	}
	return host.Add(ctrlmanager.RunnableFunc(func(context.Context) error {
		_, err := informer.AddEventHandler(handler)
		return err
	}))
}
