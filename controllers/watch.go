package controllers

import (
	"context"
	"fmt"

	toolscache "k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlmanager "sigs.k8s.io/controller-runtime/pkg/manager"
)

// change is an object that was added, changed or deleted.
type change[T client.Object] struct {
	object T
	// specChanged is false for an update that left the generation alone.
	specChanged bool
	deleted     bool
}

// watch calls handle for each object of a kind, and each change, once this replica leads.
// Until then it only keeps the cache warm.
func watch[T client.Object](ctx context.Context, manager ctrl.Manager, kind T, handle func(change[T])) error {
	informer, err := manager.GetCache().GetInformer(ctx, kind)
	if err != nil {
		return fmt.Errorf("watching %T (are its CRD and cert-manager installed?): %w", kind, err)
	}
	handler := toolscache.ResourceEventHandlerFuncs{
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
	}
	return manager.Add(ctrlmanager.RunnableFunc(func(context.Context) error {
		_, err := informer.AddEventHandler(handler)
		return err
	}))
}
