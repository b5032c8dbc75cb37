package inprocess

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

var errKilled = errors.New("the controller was killed")

// process stands in for the manager of one run of the controller.
type process struct {
	cluster *Cluster
	logger  logr.Logger
	trim    toolscache.TransformFunc
	indexes map[string]client.IndexerFunc

	runnables []manager.Runnable
	running   sync.WaitGroup
	ctx       context.Context
	stop      context.CancelFunc
	killed    atomic.Bool
}

func (p *process) Add(runnable manager.Runnable) error {
	p.runnables = append(p.runnables, runnable)
	return nil
}

func (p *process) GetCache() cache.Cache       { return informers{process: p} }
func (p *process) GetClient() client.Client    { return cachedClient{liveClient{p.cluster.API, p}} }
func (p *process) GetAPIReader() client.Reader { return liveClient{p.cluster.API, p} }
func (p *process) GetLogger() logr.Logger      { return p.logger }

// cached is an object as the controller's cache would hold it.
func (p *process) cached(object client.Object) client.Object {
	trimmed, _ := p.trim(clone(object)) // Our transform does not fail.
	return trimmed.(client.Object)
}

// call counts an API call, and lets the test fail it.
func (p *process) call(verb string, object client.Object, do func() error) error {
	if p.killed.Load() {
		return errKilled
	}
	return p.cluster.observe(Call{Verb: verb, Kind: kindOf(object), Object: object}, do)
}

type liveClient struct {
	*API
	process *process
}

func (c liveClient) Get(ctx context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	object.SetNamespace(key.Namespace)
	object.SetName(key.Name)
	return c.process.call("get", object, func() error { return c.API.Get(ctx, key, object) })
}

func (c liveClient) Create(ctx context.Context, object client.Object, _ ...client.CreateOption) error {
	return c.process.call("create", object, func() error { return c.API.Create(ctx, object) })
}

func (c liveClient) Update(ctx context.Context, object client.Object, _ ...client.UpdateOption) error {
	return c.process.call("update", object, func() error { return c.API.Update(ctx, object) })
}

func (c liveClient) Delete(ctx context.Context, object client.Object, _ ...client.DeleteOption) error {
	return c.process.call("delete", object, func() error { return c.API.Delete(ctx, object) })
}

func (c liveClient) Status() client.SubResourceWriter {
	return statusWriter{update: func(object client.Object) error {
		return c.process.call("update", object, func() error { return c.updateStatus(object) })
	}}
}

type cachedClient struct{ liveClient }

func (c cachedClient) Get(_ context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	stored, err := c.find(object, key)
	if stale := c.process.cluster.stale.Load(); stale != nil && err == nil {
		if stored = (*stale)(clone(stored)); stored == nil {
			return apierrors.NewNotFound(resourceOf(object), key.Name)
		}
	}
	if err == nil {
		assign(object, c.process.cached(stored))
	}
	return err
}

func (c cachedClient) List(_ context.Context, list client.ObjectList, options ...client.ListOption) error {
	chosen := (&client.ListOptions{}).ApplyOptions(options)
	var found []client.Object
	for _, stored := range c.all(list, chosen.Namespace) {
		object := c.process.cached(stored)
		if chosen.FieldSelector != nil {
			wanted := chosen.FieldSelector.Requirements()[0]
			if !slices.Contains(c.process.indexes[kindOf(list)+"/"+wanted.Field](object), wanted.Value) {
				continue
			}
		}
		found = append(found, object)
	}
	return setItems(list, found)
}

type informers struct {
	cache.Cache
	process *process
}

func (i informers) IndexField(_ context.Context, kind client.Object, name string, index client.IndexerFunc) error {
	i.process.indexes[kindOf(kind)+"/"+name] = index
	return nil
}

func (i informers) GetInformer(_ context.Context, kind client.Object, _ ...cache.InformerGetOption) (cache.Informer, error) {
	return informer{process: i.process, kind: kind}, nil
}

type informer struct {
	cache.Informer
	process *process
	kind    client.Object
}

func (i informer) AddEventHandler(handler toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	cached := func(stored client.Object) client.Object {
		object := clone(i.kind)
		assign(object, stored)
		return i.process.cached(object)
	}
	existing := func(stored client.Object) { handler.OnAdd(cached(stored), true) }
	i.process.cluster.API.listen(i.process.ctx, i.kind, existing, func(before, after client.Object) {
		switch {
		case before == nil:
			handler.OnAdd(cached(after), false)
		case after == nil:
			handler.OnDelete(cached(before))
		default:
			handler.OnUpdate(cached(before), cached(after))
		}
	})
	return nil, nil
}
