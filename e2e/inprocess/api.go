package inprocess

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

// API is an API server in memory: versions, conflicts, the status subresource and garbage collection,
// but no admission and no RBAC. A method that it lacks panics.
type API struct {
	client.WithWatch
	scheme *runtime.Scheme

	// writing orders the writes and what is told of them.
	writing   sync.Mutex
	listeners map[string][]*listener

	mu      sync.RWMutex
	objects map[string]map[client.ObjectKey]client.Object
	// dependents holds the objects that name each owner.
	dependents map[types.UID][]client.Object
	version    int
}

// listener hears of each write to a kind. before is nil for a new object, and after for a deleted one.
type listener struct {
	stopped <-chan struct{}
	hear    func(before, after client.Object)
}

func newAPI(scheme *runtime.Scheme) *API {
	return &API{
		scheme: scheme, listeners: map[string][]*listener{},
		objects: map[string]map[client.ObjectKey]client.Object{}, dependents: map[types.UID][]client.Object{},
	}
}

// kindOf names an object's kind, or that of a list's items.
func kindOf(object runtime.Object) string {
	if partial, ok := object.(*metav1.PartialObjectMetadata); ok {
		return partial.Kind
	}
	return strings.TrimSuffix(reflect.TypeOf(object).Elem().Name(), "List")
}

func resourceOf(object runtime.Object) schema.GroupResource {
	return schema.GroupResource{Resource: kindOf(object)}
}

func clone(object client.Object) client.Object { return object.DeepCopyObject().(client.Object) }

func assign(to, from client.Object) {
	if partial, ok := to.(*metav1.PartialObjectMetadata); ok {
		partial.ObjectMeta = *from.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta).DeepCopy()
		return
	}
	reflect.ValueOf(to).Elem().Set(reflect.ValueOf(clone(from)).Elem())
}

func field(object client.Object, name string) reflect.Value {
	return reflect.ValueOf(object).Elem().FieldByName(name)
}

// statusSubresource is not valid for a kind that has none.
func statusSubresource(object client.Object) reflect.Value {
	switch object.(type) {
	case *v1alpha1.CMPTransaction, *v1alpha1.IssuedCertificate:
		return reflect.Value{}
	}
	return field(object, "Status")
}

// Scheme implements client.Client.
func (a *API) Scheme() *runtime.Scheme { return a.scheme }

func (a *API) find(kind runtime.Object, key client.ObjectKey) (client.Object, error) {
	a.mu.RLock()
	defer a.mu.RUnlock()
	if stored := a.objects[kindOf(kind)][key]; stored != nil {
		return stored, nil
	}
	return nil, apierrors.NewNotFound(resourceOf(kind), key.Name)
}

func (a *API) all(kind runtime.Object, namespace string) (found []client.Object) {
	a.mu.RLock()
	defer a.mu.RUnlock()
	for key, stored := range a.objects[kindOf(kind)] {
		if namespace == "" || key.Namespace == namespace {
			found = append(found, stored)
		}
	}
	return found
}

// Get implements client.Client.
func (a *API) Get(_ context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	stored, err := a.find(object, key)
	if err == nil {
		assign(object, stored)
	}
	return err
}

// List implements client.Client. The only field selector that it knows is that of an Event's object.
func (a *API) List(_ context.Context, list client.ObjectList, options ...client.ListOption) error {
	chosen := (&client.ListOptions{}).ApplyOptions(options)
	a.mu.RLock()
	list.SetResourceVersion(strconv.Itoa(a.version))
	a.mu.RUnlock()
	return setItems(list, slices.DeleteFunc(a.all(list, chosen.Namespace), func(stored client.Object) bool {
		if chosen.FieldSelector == nil {
			return false
		}
		uid, _ := chosen.FieldSelector.RequiresExactMatch("involvedObject.uid")
		return string(stored.(*corev1.Event).InvolvedObject.UID) != uid
	}))
}

func setItems(list client.ObjectList, objects []client.Object) error {
	slices.SortFunc(objects, func(a, b client.Object) int { return strings.Compare(a.GetName(), b.GetName()) })
	items := make([]runtime.Object, len(objects))
	for i, object := range objects {
		items[i] = object.DeepCopyObject()
	}
	return meta.SetList(list, items)
}

// Create implements client.Client.
func (a *API) Create(_ context.Context, object client.Object, _ ...client.CreateOption) error {
	a.writing.Lock()
	defer a.writing.Unlock()
	created := clone(object)
	created.SetUID(uuid.NewUUID())
	if created.GetName() == "" {
		created.SetName(created.GetGenerateName() + string(created.GetUID()[:8]))
	}
	if _, err := a.find(created, client.ObjectKeyFromObject(created)); err == nil {
		return apierrors.NewAlreadyExists(resourceOf(object), created.GetName())
	}
	created.SetGeneration(1)
	created.SetCreationTimestamp(metav1.NewTime(time.Now().Truncate(time.Second)))
	if _, ok := created.(*corev1.Namespace); ok {
		created.SetLabels(labels.Merge(created.GetLabels(), labels.Set{corev1.LabelMetadataName: created.GetName()}))
	}
	for _, owner := range created.GetOwnerReferences() {
		a.dependents[owner.UID] = append(a.dependents[owner.UID], created)
	}
	return a.store(object, nil, created)
}

// Update implements client.Client.
func (a *API) Update(_ context.Context, object client.Object, _ ...client.UpdateOption) error {
	return a.update(object, func(stored client.Object) client.Object {
		updated := clone(object)
		if status := statusSubresource(updated); status.IsValid() {
			status.Set(statusSubresource(stored))
		}
		if spec := field(updated, "Spec"); spec.IsValid() && !equality.Semantic.DeepEqual(spec.Interface(), field(stored, "Spec").Interface()) {
			updated.SetGeneration(stored.GetGeneration() + 1)
		}
		return updated
	})
}

// Status implements client.Client.
func (a *API) Status() client.SubResourceWriter { return statusWriter{update: a.updateStatus} }

type statusWriter struct {
	client.SubResourceWriter
	update func(client.Object) error
}

func (w statusWriter) Update(_ context.Context, object client.Object, _ ...client.SubResourceUpdateOption) error {
	return w.update(object)
}

func (a *API) updateStatus(object client.Object) error {
	return a.update(object, func(stored client.Object) client.Object {
		updated := clone(stored)
		statusSubresource(updated).Set(statusSubresource(clone(object)))
		return updated
	})
}

func (a *API) update(object client.Object, merge func(stored client.Object) client.Object) error {
	a.writing.Lock()
	defer a.writing.Unlock()
	stored, err := a.find(object, client.ObjectKeyFromObject(object))
	if err != nil {
		return err
	}
	if object.GetResourceVersion() != stored.GetResourceVersion() {
		return apierrors.NewConflict(resourceOf(object), object.GetName(), errors.New("the object has been modified"))
	}
	return a.store(object, stored, merge(stored))
}

// store also copies the result to the caller's object.
func (a *API) store(callers, before, after client.Object) error {
	switch after.(type) {
	case *v1alpha1.CMPTransaction, *v1alpha1.IssuedCertificate, *v1alpha1.CMPRevocation: // Their times and empty lists must survive JSON.
		text, err := json.Marshal(after)
		if after = reflect.New(reflect.TypeOf(after).Elem()).Interface().(client.Object); err != nil || json.Unmarshal(text, after) != nil {
			return errors.New("the object does not survive JSON")
		}
	}
	kind := kindOf(after)
	a.mu.Lock()
	a.version++
	after.SetResourceVersion(strconv.Itoa(a.version))
	if a.objects[kind] == nil {
		a.objects[kind] = map[client.ObjectKey]client.Object{}
	}
	a.objects[kind][client.ObjectKeyFromObject(after)] = after
	a.mu.Unlock()
	assign(callers, after)
	a.tell(kind, before, after)
	return nil
}

func (a *API) tell(kind string, before, after client.Object) {
	for _, listener := range a.listeners[kind] {
		select {
		case <-listener.stopped:
		default:
			listener.hear(before, after)
		}
	}
}

// Delete implements client.Client.
func (a *API) Delete(_ context.Context, object client.Object, _ ...client.DeleteOption) error {
	a.writing.Lock()
	defer a.writing.Unlock()
	stored, err := a.find(object, client.ObjectKeyFromObject(object))
	if err == nil {
		a.remove(stored)
	}
	return err
}

func (a *API) remove(stored client.Object) {
	a.mu.Lock()
	delete(a.objects[kindOf(stored)], client.ObjectKeyFromObject(stored))
	a.mu.Unlock()
	a.tell(kindOf(stored), stored, nil)
	for _, dependent := range a.dependents[stored.GetUID()] {
		if current, err := a.find(dependent, client.ObjectKeyFromObject(dependent)); err == nil && current.GetUID() == dependent.GetUID() {
			a.remove(current)
		}
	}
}

// DeleteAllOf implements client.Client.
func (a *API) DeleteAllOf(_ context.Context, kind client.Object, options ...client.DeleteAllOfOption) error {
	a.writing.Lock()
	defer a.writing.Unlock()
	for _, stored := range a.all(kind, (&client.DeleteAllOfOptions{}).ApplyOptions(options).Namespace) {
		a.remove(stored)
	}
	return nil
}

// listen calls hear for each write from now on, until the context ends, and first existing for each object there is.
func (a *API) listen(ctx context.Context, kind runtime.Object, existing func(client.Object), hear func(before, after client.Object)) {
	a.writing.Lock()
	defer a.writing.Unlock()
	for _, stored := range a.all(kind, "") {
		existing(stored)
	}
	a.listeners[kindOf(kind)] = append(a.listeners[kindOf(kind)], &listener{stopped: ctx.Done(), hear: hear})
}

// Watch implements client.WithWatch. It reports what is there, and then what is written.
func (a *API) Watch(ctx context.Context, list client.ObjectList, options ...client.ListOption) (watch.Interface, error) {
	namespace := (&client.ListOptions{}).ApplyOptions(options).Namespace
	events := make(chan watch.Event)
	watcher := watch.NewProxyWatcher(events)
	send := func(object client.Object) {
		if object != nil && (namespace == "" || object.GetNamespace() == namespace) {
			select {
			case events <- watch.Event{Type: watch.Modified, Object: clone(object)}:
			case <-watcher.StopChan():
			case <-ctx.Done():
			}
		}
	}
	go a.listen(ctx, list, send, func(_, after client.Object) { send(after) })
	return watcher, nil
}
