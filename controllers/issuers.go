package controllers

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/controllers/schedule"
	"github.com/cmp-issuer/cmp-issuer/internal/fair"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

const (
	issuerWorkers = 8
	// healthyInterval is how often an issuer without trouble has its Secrets read and its endpoint tried.
	healthyInterval = 5 * time.Minute
	// quickRefresh is for fresh trouble: a Secret or its binding often comes just after the issuer.
	quickRefresh = 250 * time.Millisecond
	// unreachableInterval is how often an endpoint that is down is tried, while a request waits on it.
	unreachableInterval = 15 * time.Second
	// recheckSpacing is what each of a namespace's issuers in trouble adds to the interval of all of them,
	// so that together they are read ten times a second at most.
	recheckSpacing = 100 * time.Millisecond
	// lastTurn is when a turn that was under way at an issuer's deletion has surely ended.
	lastTurn = 2 * abandonedGrace
)

// issuerReconciler reports on both kinds of issuer, and notices changes to their Secrets.
type issuerReconciler struct {
	*cluster
	queue  *schedule.Dispatcher
	gauges *issuerGauges
	probes *fair.Semaphores

	mu sync.Mutex
	// troubled holds, by namespace, the issuers that are read more often than healthy ones.
	troubled map[string]map[string]bool
	probing  map[client.ObjectKey]bool
}

func newIssuerReconciler(shared *cluster) *issuerReconciler {
	r := &issuerReconciler{
		cluster: shared, gauges: newIssuerGauges(), probes: fair.NewSemaphores(issuerWorkers),
		troubled: map[string]map[string]bool{}, probing: map[client.ObjectKey]bool{},
	}
	r.queue = schedule.NewDispatcher("issuers", issuerWorkers, issuerWorkers/2, r.refresh)
	return r
}

func (r *issuerReconciler) setup(ctx context.Context, host Host) error {
	return errors.Join(
		watchIssuers(ctx, host, func(c change[v1alpha1.Issuer]) {
			key := client.ObjectKeyFromObject(c.object)
			if r.queue.Add(key); c.deleted {
				r.queue.AddAfter(key, lastTurn) // To drop what that turn has brought back.
			}
		}),
		host.Add(r.queue),
	)
}

func watchIssuers(ctx context.Context, host Host, handle func(change[v1alpha1.Issuer])) error {
	return errors.Join(
		watch[v1alpha1.Issuer](ctx, host, &v1alpha1.CMPIssuer{}, handle),
		watch[v1alpha1.Issuer](ctx, host, &v1alpha1.CMPClusterIssuer{}, handle),
	)
}

func emptyIssuer(key client.ObjectKey) v1alpha1.Issuer {
	if key.Namespace == "" {
		return &v1alpha1.CMPClusterIssuer{}
	}
	return &v1alpha1.CMPIssuer{}
}

func (c *cluster) exists(ctx context.Context, issuer client.ObjectKey) bool {
	return c.client.Get(ctx, issuer, emptyIssuer(issuer), client.UnsafeDisableDeepCopy) == nil
}

func (r *issuerReconciler) refresh(ctx context.Context, key client.ObjectKey, _ func()) (time.Duration, error) {
	object := emptyIssuer(key)
	if err := r.client.Get(ctx, key, object); apierrors.IsNotFound(err) {
		r.forget(key)
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	issuer, version, err := r.signer.Issuers.Get(ctx, object)
	if err == nil {
		err = issuer.CheckCredentials(time.Now())
	}
	trouble := problem.In(err)
	if err != nil && trouble == nil {
		return 0, err
	}
	if trouble != nil && trouble.Quiet {
		return r.spaced(key, quickRefresh), nil
	}

	status, before := object.GetStatus(), object.GetStatus().DeepCopy()
	if r.needsNoPassword(ctx, key, issuer, trouble) {
		setReady(object, issuer, nil)
		setCondition(object, v1alpha1.ConditionReady, metav1.ConditionTrue, "RenewalsOnly",
			"Every Certificate of this issuer can renew by KUR. A new one needs the password: "+trouble.Message)
	} else {
		setReady(object, issuer, trouble)
	}
	setReachable(object, issuer)
	setObserved(object, version, r.observations.of(key))
	r.gauges.set(key, status, issuer)
	if !equality.Semantic.DeepEqual(before, status) {
		if err := r.client.Status().Update(ctx, object); apierrors.IsConflict(err) {
			return 0, nil // The newer issuer is on its way to the cache, and will bring us back.
		} else if err != nil {
			return 0, client.IgnoreNotFound(err)
		}
		r.announce(ctx, object, before)
	}
	interval := r.interval(key, object.GetStatus())
	if issuer != nil && time.Since(issuer.Client.Reachability().TriedAt) >= probeInterval(object.GetStatus(), interval) {
		r.probe(ctx, key, issuer)
	}
	return interval, nil
}

func (r *issuerReconciler) forget(key client.ObjectKey) {
	r.signer.Issuers.Forget(key)
	r.scheduler.Forget(key)
	r.observations.forget(key)
	r.gauges.forget(key)
	r.metrics.forget(key)
	r.setTroubled(key, false)
}

// probe tries the endpoint in the background, without CMP.
func (r *issuerReconciler) probe(ctx context.Context, key client.ObjectKey, issuer *issuers.Issuer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.probing[key] {
		return
	}
	r.probing[key] = true
	go func() {
		if release, err := r.probes.Acquire(ctx, key.Namespace, 1); err == nil {
			if r.exists(ctx, key) {
				_ = issuer.Client.Probe(ctx, issuer.Client.URL, time.Now()) // The client keeps the result.
			}
			release()
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.probing, key)
		r.queue.AddAfter(key, time.Second)
	}()
}

func probeInterval(status *v1alpha1.IssuerStatus, refresh time.Duration) time.Duration {
	if meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReachable) {
		return healthyInterval
	}
	return max(unreachableInterval, refresh/2)
}

// interval is the time until the Secrets are read again. For an issuer in trouble that no request
// waits on, it grows with the trouble's age.
func (r *issuerReconciler) interval(key client.ObjectKey, status *v1alpha1.IssuerStatus) time.Duration {
	interval := healthyInterval
	if ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady); ready.Status != metav1.ConditionTrue {
		interval = min(max(time.Since(ready.LastTransitionTime.Time)/5, quickRefresh), interval)
	} else if reachable := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReachable); reachable.Status == metav1.ConditionFalse {
		interval = min(max(time.Since(reachable.LastTransitionTime.Time)/5, unreachableInterval), interval)
	}
	if r.scheduler.Load(key).Open > 0 {
		interval = min(interval, issuers.RecheckInterval)
	}
	if interval == healthyInterval {
		r.setTroubled(key, false)
		return wait.Jitter(interval, 0.1)
	}
	return r.spaced(key, interval)
}

// recheckSoon is for an issuer that a request has begun to wait on.
func (r *issuerReconciler) recheckSoon(key client.ObjectKey) {
	r.queue.AddAfter(key, r.spaced(key, issuers.RecheckInterval))
}

func (r *issuerReconciler) spaced(key client.ObjectKey, interval time.Duration) time.Duration {
	return max(interval, time.Duration(r.setTroubled(key, true))*recheckSpacing)
}

// setTroubled returns how many of the namespace's issuers are.
func (r *issuerReconciler) setTroubled(key client.ObjectKey, troubled bool) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	names := r.troubled[key.Namespace]
	switch {
	case !troubled:
		if delete(names, key.Name); len(names) == 0 {
			delete(r.troubled, key.Namespace)
		}
	case names == nil:
		r.troubled[key.Namespace] = map[string]bool{key.Name: true}
	default:
		names[key.Name] = true
	}
	return len(r.troubled[key.Namespace])
}
