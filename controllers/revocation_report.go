package controllers

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/controllers/records"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

const maxRevocationMessage = 2048

// revocationOutcome is where a revocation stands. Its Problem is nil if the certificate is revoked.
type revocationOutcome struct {
	Problem       *problem.Problem
	Already       bool
	TransactionID string
}

func (o *revocationOutcome) phase() v1alpha1.RevocationPhase {
	switch {
	case o.Problem == nil:
		return v1alpha1.RevocationRevoked
	case o.Problem.Reason == problem.Expired:
		return v1alpha1.RevocationExpired
	case o.Problem.Final:
		return v1alpha1.RevocationFailed
	}
	return v1alpha1.RevocationPending
}

// succeeded is true if the certificate is no longer valid, one way or the other.
func (o *revocationOutcome) succeeded() bool {
	return o.phase() == v1alpha1.RevocationRevoked || o.phase() == v1alpha1.RevocationExpired
}

func (o *revocationOutcome) describe(m *revocationMemory) problem.Event {
	switch cause := o.Problem; {
	case cause != nil:
		ordinary := cause.Reason == problem.WaitingForCA || cause.Reason == problem.Expired
		return problem.Event{Reason: cause.Reason, Message: pkicmp.Plain(cause.Message, maxRevocationMessage), Warning: !ordinary}
	case o.Already:
		return problem.Event{Reason: problem.AlreadyRevoked, Message: fmt.Sprintf("Certificate %s was already revoked", m.Record.Spec.SerialNumber)}
	}
	return problem.Event{Reason: problem.Revoked, Message: fmt.Sprintf("The CA revoked certificate %s in transaction %s, for the reason %s",
		m.Record.Spec.SerialNumber, o.TransactionID, m.Reason)}
}

// report writes the record, then the status, and tells of an outcome that is news in an Event, the log and the metrics.
func (r *revocationReconciler) report(ctx context.Context, revocation *v1alpha1.CMPRevocation, m *revocationMemory, outcome *revocationOutcome) error {
	cause, when := outcome.Problem, automaticCase(revocation)
	if cause == nil {
		if err := r.markRevoked(ctx, revocation, m, outcome); err != nil {
			return err
		}
	}
	event, news := outcome.describe(m), cause == nil || !cause.Quiet && cause.Cause() != m.lastReported
	var err error
	if when != "" && outcome.succeeded() {
		err = r.dispose(ctx, revocation, m)
	} else {
		news, err = r.writeStatus(ctx, revocation, m, outcome, news)
	}
	if err != nil || !news {
		return client.IgnoreNotFound(err)
	}

	var issuer client.ObjectKey
	log := r.logger.WithName("revocations").WithValues("namespace", revocation.Namespace, "name", revocation.Name)
	if record := m.Record; record != nil {
		log = log.WithValues("issuer", issuers.Label(record.Issuer()), "serial", record.Spec.SerialNumber, "subject", record.Spec.Subject)
		if r.exists(ctx, record.Issuer()) {
			issuer = record.Issuer()
		}
	}
	log = log.WithValues("revocationReason", m.Reason, "case", when, "transactionID", outcome.TransactionID, "reason", event.Reason)
	if cause == nil {
		log.Info("Certificate revoked", "protection", m.Protection)
	} else {
		m.lastReported = cause.Cause()
		log.Info("Certificate not revoked", "phase", outcome.phase(), "detail", event.Message)
	}
	r.metrics.countRevocation(issuer, when, outcome.phase(), event.Reason)
	if when == "" || !outcome.succeeded() {
		r.events.record(ctx, revocation, event)
	}
	return nil
}

func (r *revocationReconciler) markRevoked(ctx context.Context, revocation *v1alpha1.CMPRevocation, m *revocationMemory, outcome *revocationOutcome) error {
	revoked := &v1alpha1.Revoked{
		Reason: m.Reason, Time: metav1.Now(), Already: outcome.Already, By: client.ObjectKeyFromObject(revocation).String(), Case: automaticCase(revocation),
	}
	return client.IgnoreNotFound(retry.OnError(signer.WriteBackoff, signer.Transient, func() error {
		return r.inventory.Amend(ctx, records.KeyOf(m.Record), func(record *v1alpha1.IssuedCertificate) bool {
			if record.Status.Revoked != nil {
				return false
			}
			record.Status.Revoked, record.Status.UnusedSince = revoked, nil
			return true
		})
	}))
}

// writeStatus saves the progress, and the outcome if that may be news. It reports whether it was.
func (r *revocationReconciler) writeStatus(ctx context.Context, revocation *v1alpha1.CMPRevocation, m *revocationMemory, outcome *revocationOutcome, mayBeNews bool) (news bool, err error) {
	updated := revocation.DeepCopy()
	status := &updated.Status
	status.Transaction, status.AwaitsApproval = m.Transaction(), m.AwaitsApproval
	if status.Transaction != nil || m.AwaitsApproval || outcome.Problem == nil && outcome.TransactionID != "" {
		status.Protection = m.Protection
	}
	if mayBeNews {
		event := outcome.describe(m)
		condition := metav1.Condition{Type: v1alpha1.ConditionRevoked, Status: metav1.ConditionFalse, Reason: string(event.Reason), Message: event.Message}
		if condition.ObservedGeneration = revocation.Generation; outcome.succeeded() {
			condition.Status = metav1.ConditionTrue
		}
		if news, status.Phase = meta.SetStatusCondition(&status.Conditions, condition), outcome.phase(); m.Record != nil {
			status.Target = targetOf(m.Record)
		}
	}
	if equality.Semantic.DeepEqual(*status, revocation.Status) {
		return false, nil
	}
	if err = r.client.Status().Update(ctx, updated); apierrors.IsConflict(err) {
		return false, nil // The newer revocation is on its way to the cache, and will bring us back.
	} else if err == nil {
		m.outdated = revocation.ResourceVersion
	}
	return news, err
}

// trimRevocation keeps of the metadata only the label that we read, and of a finished one only what the metrics count.
func trimRevocation(revocation *v1alpha1.CMPRevocation) *v1alpha1.CMPRevocation {
	kept := &v1alpha1.CMPRevocation{ObjectMeta: nameOnly(revocation), Spec: revocation.Spec, Status: revocation.Status}
	kept.CreationTimestamp = revocation.CreationTimestamp
	switch when := automaticCase(revocation); when {
	case v1alpha1.CaseUndelivered, v1alpha1.CaseReplaced, v1alpha1.CaseDeleted:
		kept.Labels = map[string]string{v1alpha1.AutomaticLabel: string(when)}
	}
	switch phase := revocation.Status.Phase; {
	case phase == v1alpha1.RevocationFailed:
		kept.Spec = v1alpha1.RevocationSpec{}
	case phase.Final():
		kept.Spec, kept.Status = v1alpha1.RevocationSpec{}, v1alpha1.RevocationStatus{Phase: phase}
	}
	return kept
}
