package records

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

const (
	// pageSize allows for the metadata that a namespace's owner can add to its records.
	pageSize = 100
	// relistAfter is the wait after a listing or a watch has failed.
	relistAfter = 5 * time.Second
)

// Mirror keeps an Index up to date. Unlike an informer, it never holds more than a page of whole records.
type Mirror struct {
	Index  *Index
	Source client.WithWatch
	// Observed is called for each record that is listed, added or changed, and Listed after each whole listing.
	Observed func(*v1alpha1.IssuedCertificate, *Entry)
	Listed   func()
}

// Start implements manager.Runnable.
func (m *Mirror) Start(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		version, err := m.list(ctx)
		if err == nil {
			m.Listed()
			err = m.watch(ctx, version)
		}
		if err != nil && ctx.Err() == nil && !apierrors.IsResourceExpired(err) {
			ctrl.Log.Error(err, "Cannot follow the IssuedCertificates")
		}
	}, relistAfter)
	return nil
}

func (m *Mirror) list(ctx context.Context) (resourceVersion string, err error) {
	complete := m.Index.beginListing()
	for next := ""; ; {
		page := &v1alpha1.IssuedCertificateList{}
		if err := m.Source.List(ctx, page, client.Limit(pageSize), client.Continue(next)); err != nil {
			return "", err
		}
		for i := range page.Items {
			m.observe(&page.Items[i])
		}
		if next = page.Continue; next == "" {
			complete()
			return page.ResourceVersion, nil
		}
	}
}

func (m *Mirror) observe(record *v1alpha1.IssuedCertificate) {
	m.Observed(record, m.Index.Observe(record))
}

func (m *Mirror) watch(ctx context.Context, resourceVersion string) error {
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, resourceVersion, &toolscache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return m.Source.Watch(ctx, &v1alpha1.IssuedCertificateList{}, &client.ListOptions{Raw: &options})
		},
	})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		switch record, ok := event.Object.(*v1alpha1.IssuedCertificate); {
		case !ok:
			return apierrors.FromObject(event.Object)
		case event.Type == watch.Deleted:
			m.Index.Remove(KeyOf(record))
		default:
			m.observe(record)
		}
	}
	return nil
}
