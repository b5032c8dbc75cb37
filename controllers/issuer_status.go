package controllers

import (
	"cmp"
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// Wherever this process has seen nothing yet, the status keeps what it says, so that a restart writes nothing.

func setCondition(object v1alpha1.Issuer, conditionType string, status metav1.ConditionStatus, reason, message string) {
	meta.SetStatusCondition(&object.GetStatus().Conditions, metav1.Condition{
		Type: conditionType, Status: status, Reason: reason, Message: message, ObservedGeneration: object.GetGeneration(),
	})
}

func setUntried(object v1alpha1.Issuer, conditionType, message string) {
	if known := meta.FindStatusCondition(object.GetStatus().Conditions, conditionType); known == nil || known.ObservedGeneration != object.GetGeneration() {
		setCondition(object, conditionType, metav1.ConditionUnknown, "NotTried", message)
	}
}

func setReady(object v1alpha1.Issuer, issuer *issuers.Issuer, trouble *problem.Problem) {
	spec := object.GetSpec().Effective()
	object.GetStatus().Effective = v1alpha1.EffectiveSettings{
		InitialEnrollment: spec.Protocol.InitialEnrollment, Renewal: spec.Protocol.Renewal, Protection: spec.Protection.Type,
		MACResponseProtection: spec.Protocol.MACResponseProtection, KURResponseCAPubs: spec.Protocol.KURResponseCAPubs,
	}
	if id := spec.Protocol.P10CRResponseCertReqID; id != nil && (*id == -1 || *id == 0) { // The schema takes no other.
		object.GetStatus().Effective.P10CRResponseCertReqID = id
	}
	if trouble != nil {
		setCondition(object, v1alpha1.ConditionReady, metav1.ConditionFalse, string(trouble.Reason), trouble.Message)
		return
	}
	message := "The spec and the credentials are usable"
	if skipped := issuer.Skipped(); len(skipped) > 0 {
		message += ". Skipped in cmpTrust: " + pkicmp.Plain(strings.Join(skipped, "; "), 1000)
	}
	setCondition(object, v1alpha1.ConditionReady, metav1.ConditionTrue, "Usable", message)
}

func setReachable(object v1alpha1.Issuer, issuer *issuers.Issuer) {
	switch {
	case issuer == nil || issuer.Client.Reachability().TriedAt.IsZero():
		setUntried(object, v1alpha1.ConditionReachable, "The endpoint has not been tried yet")
	case issuer.Client.Reachability().Failure == "":
		setCondition(object, v1alpha1.ConditionReachable, metav1.ConditionTrue, "Answers", "An HTTP server responds at the endpoint")
	default:
		setCondition(object, v1alpha1.ConditionReachable, metav1.ConditionFalse, string(problem.Unreachable), issuer.Client.Reachability().Failure)
	}
}

func setObserved(object v1alpha1.Issuer, version issuers.Version, seen observation) {
	const untried = "The CA has not responded to a request yet"
	switch {
	case seen.version == version && seen.accepted:
		setCondition(object, v1alpha1.ConditionAccepted, metav1.ConditionTrue, "Accepted", "The CA takes the issuer's requests")
	case seen.version == version && seen.refusal.reason != "":
		setCondition(object, v1alpha1.ConditionAccepted, metav1.ConditionFalse, string(seen.refusal.reason),
			"The latest requests were refused: "+cmp.Or(seen.refusal.summary, "their conditions have the CA's words"))
	case seen.refusal.reason != "": // The issuer's Secrets have changed since.
		setCondition(object, v1alpha1.ConditionAccepted, metav1.ConditionUnknown, "NotTried", untried)
	default:
		setUntried(object, v1alpha1.ConditionAccepted, untried)
	}
	if seen.issuingCA == nil {
		return
	}
	status := object.GetStatus()
	ca := &v1alpha1.IssuingCA{Subject: pkicmp.Plain(pkicmp.Name(seen.issuingCA.RawSubject).String(), 1024), NotAfter: metav1.NewTime(seen.issuingCA.NotAfter)}
	if seen.capped != "" {
		setCondition(object, v1alpha1.ConditionLifetimesCapped, metav1.ConditionTrue, "CAExpiresFirst", seen.capped)
	} else if !equality.Semantic.DeepEqual(ca, status.IssuingCA) {
		setCondition(object, v1alpha1.ConditionLifetimesCapped, metav1.ConditionFalse, "CALastsLonger", "The issuing CA has not cut a certificate short")
	}
	status.IssuingCA = ca
}

// announce records an Event for each new trouble, and for recovery from it.
func (r *issuerReconciler) announce(ctx context.Context, object v1alpha1.Issuer, before *v1alpha1.IssuerStatus) {
	troubled := func(condition *metav1.Condition) bool {
		if condition != nil && condition.Type == v1alpha1.ConditionLifetimesCapped {
			return condition.Status == metav1.ConditionTrue
		}
		return condition != nil && condition.Status == metav1.ConditionFalse
	}
	for _, conditionType := range conditionTypes {
		now, old := meta.FindStatusCondition(object.GetStatus().Conditions, conditionType), meta.FindStatusCondition(before.Conditions, conditionType)
		if (troubled(now) || troubled(old)) && now.Status != metav1.ConditionUnknown && (old == nil || old.Message != now.Message) {
			r.events.record(ctx, object, problem.Event{Reason: problem.Reason(now.Reason), Message: now.Message, Warning: troubled(now)})
		}
	}
}

// conditionTypes are ours. A namespace's owner can write others, which must become neither Events nor metrics.
var conditionTypes = []string{v1alpha1.ConditionReady, v1alpha1.ConditionReachable, v1alpha1.ConditionAccepted, v1alpha1.ConditionLifetimesCapped}
