package inprocess

import (
	"context"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Watch reports the writes after a resource version, deletions included. It never holds a writer up.
func (c liveClient) Watch(ctx context.Context, list client.ObjectList, options ...client.ListOption) (watch.Interface, error) {
	since, err := strconv.Atoi((&client.ListOptions{}).ApplyOptions(options).AsListOptions().ResourceVersion)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	var backlog []watch.Event
	more, events := make(chan struct{}, 1), make(chan watch.Event)
	add := func(change watch.EventType, object client.Object) {
		mu.Lock()
		defer mu.Unlock()
		backlog = append(backlog, watch.Event{Type: change, Object: clone(object)})
		select {
		case more <- struct{}{}:
		default:
		}
	}
	existing := func(object client.Object) {
		if version, _ := strconv.Atoi(object.GetResourceVersion()); version > since {
			add(watch.Modified, object)
		}
	}
	c.listen(ctx, list, existing, func(before, after client.Object) {
		if after == nil {
			add(watch.Deleted, before)
		} else {
			add(watch.Modified, after)
		}
	})
	go func() {
		for {
			mu.Lock()
			var next watch.Event
			var out chan watch.Event
			if len(backlog) > 0 {
				next, out = backlog[0], events
			}
			mu.Unlock()
			select {
			case out <- next:
				mu.Lock()
				backlog = backlog[1:]
				mu.Unlock()
			case <-more:
			case <-ctx.Done():
				return
			}
		}
	}()
	return watch.NewProxyWatcher(events), nil
}
