package records

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

// source serves its records in pages, and a watch that the test feeds.
type source struct {
	client.WithWatch
	records []v1alpha1.IssuedCertificate
	watcher *watch.RaceFreeFakeWatcher
}

func (s *source) List(_ context.Context, list client.ObjectList, options ...client.ListOption) error {
	chosen, page := (&client.ListOptions{}).ApplyOptions(options), list.(*v1alpha1.IssuedCertificateList)
	from, _ := strconv.Atoi(chosen.Continue)
	to := min(from+int(chosen.Limit), len(s.records))
	if page.Items, page.ResourceVersion = s.records[from:to], "1"; to < len(s.records) {
		page.Continue = strconv.Itoa(to)
	}
	return nil
}

func (s *source) Watch(context.Context, client.ObjectList, ...client.ListOption) (watch.Interface, error) {
	s.watcher = watch.NewRaceFreeFake()
	return s.watcher, nil
}

func TestMirrorFollowsPagesDeletionsAndAnExpiredWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const stored = 2*pageSize + 1
		s, index := &source{}, &Index{}
		for i := range stored {
			s.records = append(s.records, v1alpha1.IssuedCertificate{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i), ResourceVersion: "1"}})
		}
		want := func(after string, count int) {
			t.Helper()
			time.Sleep(time.Minute)
			if synctest.Wait(); len(index.All()) != count || len(index.OfTenant("")) != count || len(index.WithSerial("")) != count {
				t.Fatalf("after %s the index has %d records, want %d", after, len(index.All()), count)
			}
		}
		go (&Mirror{Index: index, Source: s, Observed: func(*v1alpha1.IssuedCertificate, *Entry) {}, Listed: func() {}}).Start(t.Context()) //nolint:errcheck // It returns none.
		want("the listing", stored)

		held := s.records[1].DeepCopy()
		held.DeletionTimestamp = new(metav1.Now())
		s.watcher.Delete(&s.records[0])
		s.watcher.Modify(held)
		want("a deletion, and one that a finalizer holds up", stored-2)

		s.records = s.records[:10]
		index.Note(&v1alpha1.IssuedCertificate{ObjectMeta: metav1.ObjectMeta{Name: "owed"}})
		s.watcher.Error(&apierrors.NewResourceExpired("too old").ErrStatus)
		want("a new listing", 11)
	})
}
