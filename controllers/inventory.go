package controllers

import (
	"context"
	"errors"
	"sync"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/flowcontrol"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/controllers/records"
	"github.com/cmp-issuer/cmp-issuer/controllers/schedule"
)

const (
	// DefaultMaxRecords is the default bound on one namespace's IssuedCertificates.
	DefaultMaxRecords = 50_000

	inventoryWorkers = 4
	// reviewsPerSecond bounds the records that are read or deleted in the background, so that issuance keeps the API server.
	reviewsPerSecond = 50
	// settleTime lets cert-manager finish its writes to a Certificate before its records are reviewed.
	settleTime = time.Second
	// sweepInterval is how often records are looked for whose retention has ended.
	sweepInterval = time.Minute
)

// inventoryReconciler looks after the records: it writes what the Keeper owes, deletes the old, warns
// of revoked certificates that are in use, and revokes unused ones. A record that needs none of that costs no API call.
type inventoryReconciler struct {
	*cluster
	*records.Keeper
	queue *schedule.Dispatcher
	pace  flowcontrol.RateLimiter
	// listed is closed once the index holds every record.
	listed chan struct{}

	mu       sync.Mutex
	settings map[client.ObjectKey]inventorySettings
	reviews  map[records.Key]review
}

// inventorySettings are an issuer's, parsed.
type inventorySettings struct {
	retention, gracePeriod         time.Duration
	undelivered, replaced, deleted bool
}

func inventorySettingsOf(issuer v1alpha1.Issuer) inventorySettings {
	settings := inventorySettings{retention: v1alpha1.DefaultRetention.Value()}
	if !issuer.GetSpec().KeepsInventory() || issuer.GetSpec().Mistyped != nil {
		return settings
	}
	spec := issuer.GetSpec().Effective()
	if retention := spec.Inventory.Retention.Value(); retention > 0 {
		settings.retention = retention
	}
	if spec.Revocation != nil && spec.Revocation.GracePeriod.Value() > 0 {
		settings.gracePeriod = spec.Revocation.GracePeriod.Value()
		for _, when := range spec.Revocation.When {
			settings.undelivered = settings.undelivered || when == v1alpha1.CaseUndelivered
			settings.replaced = settings.replaced || when == v1alpha1.CaseReplaced
			settings.deleted = settings.deleted || when == v1alpha1.CaseDeleted
		}
	}
	return settings
}

func (s inventorySettings) revokes(when v1alpha1.RevocationCase) bool {
	return when == v1alpha1.CaseUndelivered && s.undelivered || when == v1alpha1.CaseReplaced && s.replaced || when == v1alpha1.CaseDeleted && s.deleted
}

func newInventoryReconciler(shared *cluster) *inventoryReconciler {
	r := &inventoryReconciler{
		cluster: shared, pace: flowcontrol.NewTokenBucketRateLimiter(reviewsPerSecond, reviewsPerSecond), listed: make(chan struct{}),
		settings: map[client.ObjectKey]inventorySettings{}, reviews: map[records.Key]review{},
	}
	r.queue = schedule.NewDispatcher("inventory", inventoryWorkers, inventoryWorkers/2, r.reconcile)
	r.Keeper = records.NewKeeper(records.APIStore{Reader: shared.live, Writer: shared.client}, shared.options.MaxRecords, time.Now,
		func(e *records.Entry) { r.queue.Add(queueKey(e)) })
	return r
}

// queueKey lets tenants take turns, though a cluster issuer's records all live in one namespace.
func queueKey(e *records.Entry) types.NamespacedName {
	if scope := e.Scope(); scope.Tenant != scope.Home {
		return types.NamespacedName{Namespace: scope.Tenant, Name: e.Key().String()}
	}
	return e.Key()
}

func (r *inventoryReconciler) setup(ctx context.Context, host Host, recorded func(*v1alpha1.IssuedCertificate)) error {
	mirror := &records.Mirror{
		Index: &r.Index, Source: r.options.Records, Listed: sync.OnceFunc(func() { close(r.listed) }),
		Observed: func(record *v1alpha1.IssuedCertificate, e *records.Entry) {
			r.consider(ctx, e)
			recorded(record)
		},
	}
	return errors.Join(
		watchIssuers(ctx, host, func(c change[v1alpha1.Issuer]) { r.onIssuer(ctx, c) }),
		watch(ctx, host, &cmapi.Certificate{}, func(c change[*cmapi.Certificate]) {
			r.consider(ctx, r.OfCertificate(client.ObjectKeyFromObject(c.object))...)
		}),
		watch(ctx, host, emptyNamespace(), func(c change[*metav1.PartialObjectMetadata]) {
			if c.deleted || c.created && !c.inherited {
				r.consider(ctx, r.OfTenant(c.object.Name)...)
			}
		}),
		host.Add(mirror),
		host.Add(r.queue),
		host.Add(manager.RunnableFunc(func(ctx context.Context) error {
			wait.UntilWithContext(ctx, r.sweep, sweepInterval)
			return nil
		})),
	)
}

// ClusterID implements signer.Inventory.
func (r *inventoryReconciler) ClusterID(ctx context.Context) types.UID {
	namespace := emptyNamespace()
	_ = r.client.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, namespace, client.UnsafeDisableDeepCopy) // It cannot be deleted.
	return namespace.UID
}

func (r *inventoryReconciler) onIssuer(ctx context.Context, c change[v1alpha1.Issuer]) {
	key, settings := client.ObjectKeyFromObject(c.object), inventorySettingsOf(c.object)
	r.mu.Lock()
	changed := r.settings[key] != settings
	if r.settings[key] = settings; c.deleted {
		delete(r.settings, key)
	}
	r.mu.Unlock()
	if !changed || c.deleted || settings.gracePeriod == 0 {
		return
	}
	candidates := r.OfTenant(key.Namespace)
	if key.Namespace == "" {
		candidates = r.All()
	}
	for _, e := range candidates {
		if e.Scope().Issuer == key {
			r.consider(ctx, e)
		}
	}
}

// settingsOf revokes nothing for an issuer that is gone, and keeps its records as long as by default.
func (r *inventoryReconciler) settingsOf(issuer client.ObjectKey) inventorySettings {
	r.mu.Lock()
	defer r.mu.Unlock()
	if settings, ok := r.settings[issuer]; ok {
		return settings
	}
	return inventorySettings{retention: v1alpha1.DefaultRetention.Value()}
}

// consider queues those of the records that are worth a review.
func (r *inventoryReconciler) consider(ctx context.Context, entries ...*records.Entry) {
	for _, e := range entries {
		if r.isUnderReview(e.Key()) || r.needsReview(ctx, e) {
			r.queue.AddAfter(queueKey(e), settleTime)
		}
	}
}

func (r *inventoryReconciler) sweep(context.Context) {
	for _, e := range r.All() {
		if time.Now().After(e.NotAfter()) && r.settingsOf(e.Scope().Issuer).outlived(e) {
			r.queue.Add(queueKey(e))
		}
	}
}

func (s inventorySettings) outlived(e *records.Entry) bool {
	// A certificate that had expired on arrival is on record for as long as any other.
	return time.Since(e.NotAfter()) > s.retention && time.Since(e.RecordedAt()) > s.retention
}

// currentSettings asks the cache, which is complete before its events have all been handled.
func (r *inventoryReconciler) currentSettings(ctx context.Context, key client.ObjectKey) (inventorySettings, error) {
	issuer := emptyIssuer(key)
	err := r.client.Get(ctx, key, issuer, client.UnsafeDisableDeepCopy)
	return inventorySettingsOf(issuer), client.IgnoreNotFound(err)
}

func (r *inventoryReconciler) expire(ctx context.Context, e *records.Entry) error {
	if settings, err := r.currentSettings(ctx, e.Scope().Issuer); err != nil || !settings.outlived(e) {
		return err
	}
	r.pace.Accept()
	return r.Delete(ctx, e.Key())
}
