package caching

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

func TestEachPageIsTrimmedBeforeTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = 250
		large := strings.Repeat("a", maxStatusSize)
		var served, trimmed int
		server := &toolscache.ListWatch{
			WatchFuncWithContext: func(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
				if options.SendInitialEvents != nil {
					return nil, errors.New("this API server streams no lists")
				}
				return watch.NewFake(), nil
			},
			ListWithContextFunc: func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
				if trimmed != served || options.ResourceVersion != "" {
					t.Errorf("asked for %+v with %d of %d trimmed", options, trimmed, served)
				}
				var page v1alpha1.CMPIssuerList
				for ; served < count && len(page.Items) < int(options.Limit); served++ {
					page.Items = append(page.Items, v1alpha1.CMPIssuer{
						ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(served), Annotations: map[string]string{"a": large}},
						Status:     v1alpha1.IssuerStatus{Conditions: []metav1.Condition{{Message: large}}},
					})
				}
				if served < count {
					page.Continue = "more"
				}
				return &page, nil
			},
		}
		informer := InPages(func(object any) (any, error) {
			trimmed++
			TrimIssuer(object.(v1alpha1.Issuer))
			return object, nil
		})(server, &v1alpha1.CMPIssuer{}, 0, nil)
		go informer.RunWithContext(t.Context())
		toolscache.WaitForCacheSync(t.Context().Done(), informer.HasSynced)

		cached := informer.GetStore().List()
		if len(cached) != count || trimmed != count {
			t.Fatalf("cached %d and trimmed %d", len(cached), trimmed)
		}
		if issuer := cached[0].(*v1alpha1.CMPIssuer); issuer.Annotations != nil || issuer.Status.Conditions != nil {
			t.Errorf("issuer %s was cached whole", issuer.Name)
		}
	})
}
