package controllers

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer"
)

const (
	issuerWorkers = 8
	// healthyInterval is how often an issuer without trouble has its Secrets read and its endpoint tried.
	healthyInterval = 5 * time.Minute
	// quickRefresh is for fresh trouble: a Secret or its binding often comes just after the issuer.
	quickRefresh = 250 * time.Millisecond
	// unreachableInterval is how often an endpoint that is down is tried.
	unreachableInterval = 15 * time.Second
)

// issuerReconciler reports on both kinds of issuer. Requests do not wait for it.
type issuerReconciler struct {
	*cluster
	*dispatcher
	gauges *issuerGauges
}

func newIssuerReconciler(shared *cluster) *issuerReconciler {
	r := &issuerReconciler{cluster: shared, gauges: newIssuerGauges()}
	r.dispatcher = newDispatcher("issuers", issuerWorkers, r.refresh)
	return r
}

func (r *issuerReconciler) setup(ctx context.Context, manager ctrl.Manager) error {
	return errors.Join(
		r.gauges.register(),
		watchIssuers(ctx, manager, func(c change[v1alpha1.Issuer]) {
			if c.deleted {
				r.signer.ForgetIssuer(c.object)
			}
			r.queue.Add(client.ObjectKeyFromObject(c.object))
		}),
		manager.Add(r.dispatcher),
	)
}

func watchIssuers(ctx context.Context, manager ctrl.Manager, handle func(change[v1alpha1.Issuer])) error {
	return errors.Join(
		watch[v1alpha1.Issuer](ctx, manager, &v1alpha1.CMPIssuer{}, handle),
		watch[v1alpha1.Issuer](ctx, manager, &v1alpha1.CMPClusterIssuer{}, handle),
	)
}

func emptyIssuer(key client.ObjectKey) v1alpha1.Issuer {
	if key.Namespace == "" {
		return &v1alpha1.CMPClusterIssuer{}
	}
	return &v1alpha1.CMPIssuer{}
}

func (r *issuerReconciler) refresh(ctx context.Context, key client.ObjectKey, _ func()) (time.Duration, error) {
	issuer := emptyIssuer(key)
	if err := r.client.Get(ctx, key, issuer); err != nil {
		r.gauges.forget(key)
		return 0, client.IgnoreNotFound(err)
	}
	authority, err := r.signer.Authority(ctx, issuer)
	if err == nil {
		_, err = authority.Protector(time.Now())
	}
	problem, _ := errors.AsType[*signer.Problem](err)
	if err != nil && problem == nil {
		return 0, err
	}
	if problem != nil && problem.Quiet {
		return quickRefresh, nil
	}

	status, before := issuer.GetStatus(), issuer.GetStatus().DeepCopy()
	setReady(issuer, problem)
	setObserved(issuer, r.signer.Observe(ctx, issuer, authority, probeInterval(status)))
	r.gauges.set(key, status, authority)
	if !equality.Semantic.DeepEqual(before, status) {
		if err := r.client.Status().Update(ctx, issuer); apierrors.IsConflict(err) {
			return 0, nil // The newer issuer is on its way to the cache, and will bring us back.
		} else if err != nil {
			return 0, client.IgnoreNotFound(err)
		}
		r.announce(ctx, issuer, before)
	}
	return nextRefresh(issuer.GetStatus()), nil
}

func probeInterval(status *v1alpha1.IssuerStatus) time.Duration {
	if meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReachable) {
		return healthyInterval
	}
	return unreachableInterval
}

func nextRefresh(status *v1alpha1.IssuerStatus) time.Duration {
	ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
	switch {
	case ready.Status == metav1.ConditionTrue:
		return wait.Jitter(probeInterval(status), 0.1)
	case time.Since(ready.LastTransitionTime.Time) < signer.RecheckInterval:
		return quickRefresh
	}
	return signer.RecheckInterval
}

func setCondition(issuer v1alpha1.Issuer, conditionType string, status metav1.ConditionStatus, reason, message string) {
	meta.SetStatusCondition(&issuer.GetStatus().Conditions, metav1.Condition{
		Type: conditionType, Status: status, Reason: reason, Message: message, ObservedGeneration: issuer.GetGeneration(),
	})
}

func setReady(issuer v1alpha1.Issuer, problem *signer.Problem) {
	spec := issuer.GetSpec().Effective()
	issuer.GetStatus().Effective = v1alpha1.EffectiveSettings{
		InitialEnrollment: spec.Protocol.InitialEnrollment, Renewal: spec.Protocol.Renewal, Protection: spec.Protection.Type,
		P10CRResponseCertReqID: spec.Protocol.P10CRResponseCertReqID,
		MACResponseProtection:  spec.Protocol.MACResponseProtection, KURResponseCAPubs: spec.Protocol.KURResponseCAPubs,
	}
	if problem != nil {
		setCondition(issuer, v1alpha1.ConditionReady, metav1.ConditionFalse, string(problem.Reason), problem.Message)
	} else {
		setCondition(issuer, v1alpha1.ConditionReady, metav1.ConditionTrue, "Usable", "The spec and the credentials are usable")
	}
}

// setObserved keeps what the status says wherever this process has seen nothing yet, so that a restart writes nothing.
func setObserved(issuer v1alpha1.Issuer, seen signer.Observation) {
	status := issuer.GetStatus()
	switch known := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReachable); {
	case seen.Contacted && seen.Unreachable == "":
		setCondition(issuer, v1alpha1.ConditionReachable, metav1.ConditionTrue, "Answers", "An HTTP server answers at the endpoint")
	case seen.Contacted:
		setCondition(issuer, v1alpha1.ConditionReachable, metav1.ConditionFalse, string(signer.ReasonUnreachable), seen.Unreachable)
	case known == nil || known.ObservedGeneration != issuer.GetGeneration():
		setCondition(issuer, v1alpha1.ConditionReachable, metav1.ConditionUnknown, "NotTried", "The endpoint has not been tried yet")
	}
	if seen.IssuingCA == nil {
		return
	}
	ca := &v1alpha1.IssuingCA{Subject: pkicmp.Plain(pkicmp.Name(seen.IssuingCA.RawSubject).String(), 1024), NotAfter: metav1.NewTime(seen.IssuingCA.NotAfter)}
	if seen.Capped != "" {
		setCondition(issuer, v1alpha1.ConditionLifetimesCapped, metav1.ConditionTrue, "CAExpiresFirst", seen.Capped)
	} else if !equality.Semantic.DeepEqual(ca, status.IssuingCA) {
		setCondition(issuer, v1alpha1.ConditionLifetimesCapped, metav1.ConditionFalse, "CALastsLonger", "The issuing CA has not cut a certificate short")
	}
	status.IssuingCA = ca
}

// announce records an Event for each new trouble, and for recovery from it.
func (r *issuerReconciler) announce(ctx context.Context, issuer v1alpha1.Issuer, before *v1alpha1.IssuerStatus) {
	troubled := func(condition *metav1.Condition) bool {
		if condition != nil && condition.Type == v1alpha1.ConditionLifetimesCapped {
			return condition.Status == metav1.ConditionTrue
		}
		return condition != nil && condition.Status == metav1.ConditionFalse
	}
	for _, now := range issuer.GetStatus().Conditions {
		old := meta.FindStatusCondition(before.Conditions, now.Type)
		if (troubled(&now) || troubled(old)) && now.Status != metav1.ConditionUnknown && (old == nil || old.Message != now.Message) {
			r.tell(ctx, issuer, signer.Note{Reason: signer.Reason(now.Reason), Message: now.Message, Warning: troubled(&now)})
		}
	}
}
