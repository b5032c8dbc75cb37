// Package caching keeps what tenants write from filling the memory of the controller and the webhook.
package caching

import (
	"context"
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

const (
	// pageSize objects of the most that etcd stores take 30 MiB, and several times that while they are decoded.
	pageSize = 20
	// maxStatusSize is well above what the controller writes, as JSON.
	maxStatusSize = 16 << 10
)

// TrimIssuer drops, in place, the metadata that we never read, and an oversized status. A
// namespace's owner can write both without passing admission.
func TrimIssuer(issuer v1alpha1.Issuer) {
	var kept map[string]string
	if v1alpha1.LogsMessages(issuer) {
		kept = map[string]string{v1alpha1.LogMessagesAnnotation: "true"}
	}
	issuer.SetAnnotations(kept)
	issuer.SetLabels(nil)
	issuer.SetFinalizers(nil)
	issuer.SetOwnerReferences(nil)
	issuer.SetManagedFields(nil)
	if status, _ := json.Marshal(issuer.GetStatus()); len(status) > maxStatusSize {
		*issuer.GetStatus() = v1alpha1.IssuerStatus{}
	}
}

// NewInformer is the type of controller-runtime's cache.Options.NewInformer.
type NewInformer = func(toolscache.ListerWatcher, runtime.Object, time.Duration, toolscache.Indexers) toolscache.SharedIndexInformer

// InPages makes informers that list a page at a time, and trim each page before they get the next.
// Where the API server cannot stream a list, an informer otherwise holds every object whole before
// it trims the first. Trimming an object twice must do no harm.
func InPages(trim toolscache.TransformFunc) NewInformer {
	return func(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
		whole := toolscache.ToListerWatcherWithContext(source)
		return toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
			WatchFuncWithContext: whole.WatchWithContext,
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				// The API server ignores the limit at resource version 0. The latest is never too old.
				options.Limit, options.ResourceVersion, options.ResourceVersionMatch = pageSize, "", ""
				page, err := whole.ListWithContext(ctx, options)
				if err != nil {
					return nil, err
				}
				return page, trimPage(page, trim)
			},
		}, kind, resync, indexers)
	}
}

func trimPage(page runtime.Object, trim toolscache.TransformFunc) error {
	items, err := meta.ExtractList(page)
	if err != nil {
		return err
	}
	for i, item := range items {
		trimmed, err := trim(item)
		if err != nil {
			return err
		}
		items[i] = trimmed.(runtime.Object)
	}
	return meta.SetList(page, items)
}
