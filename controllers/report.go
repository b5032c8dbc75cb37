package controllers

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// report writes an outcome that is news to the request's status, an Event, the log and the metrics.
// The request is nil if it has no issuer.
func (r *requestReconciler[R]) report(ctx context.Context, object R, request *signer.Request, memory *memory, outcome *signer.Outcome) error {
	cause := outcome.Problem
	if !outcome.Final() && !r.isNews(object, memory, cause) {
		return nil
	}
	if outcome.Issued != nil && request.Claim != nil && request.Claim.Awaited() && !memory.recorded {
		// Before the write, which sets off the next request.
		memory.recorded = true
		outcome.Issued.Events = append(outcome.Issued.Events, r.holds.Record(request.Claim.Certificate, outcome.Issued.Leaf(), time.Now())...)
	}
	if stillOpen, err := r.write(ctx, object, memory, outcome); err != nil || !stillOpen {
		return err
	}

	counted := memory.issuer
	if request == nil && !r.exists(ctx, counted) {
		counted = client.ObjectKey{} // A name that anyone can make up is no label.
	}
	r.metrics.count(counted, outcome)
	log := memory.logger.WithValues("namespace", object.GetNamespace(), "name", object.GetName(), "issuer", issuers.Label(memory.issuer),
		"outcome", outcomeName(outcome), "operation", outcome.Operation, "transactionID", outcome.TransactionID)
	if cause != nil {
		memory.lastReported = cause.Cause()
		ordinary := cause.Reason == problem.WaitingForCA || cause.Reason == problem.RenewalHeld
		if event := (problem.Event{Reason: cause.Reason, Message: cause.Message, Warning: !ordinary}); cause.Final {
			r.events.record(ctx, object, event)
		} else {
			r.recordWait(ctx, object, request, event)
		}
		_, csr := r.kind.applicationOf(object)
		log.WithValues(memory.applicant.trail(namesAsked(csr))...).Info("No certificate", "reason", cause.Reason, "detail", cause.Message)
		return nil
	}
	leaf := outcome.Issued.Leaf()
	r.events.recordLater(ctx, object, problem.Event{Reason: problem.Issued, Message: issuedMessage(outcome)})
	for _, event := range outcome.Issued.Events {
		r.recordOnBoth(ctx, object, request, event)
	}
	certified, _ := policy.IdentityOf(leaf) // It has been judged.
	log.WithValues(memory.applicant.trail(certified)...).Info("Certificate issued", "serial", pkicmp.SerialOf(leaf.Raw), "notAfter", lifetime.Timestamp(leaf.NotAfter))
	return nil
}

// isNews is false for a pending Problem that differs from the reported one only in wording.
func (r *requestReconciler[R]) isNews(object R, memory *memory, cause *problem.Problem) bool {
	if cause.Quiet || memory.lastReported == cause.Cause() {
		return false
	}
	shown := r.kind.shown(object)
	if shown == nil || shown.Reason != cause.Reason {
		return true
	}
	// What an earlier process wrote stands, unless this one has had a response of its own.
	restated := cause.Fault == problem.NoFault && (memory.lastReported == "" || cause.Summary == "" && cause.Reason != problem.RenewalHeld)
	return shown.Message != cause.Message && !restated
}

// write retries here, not through the queue, so that a certificate is also delivered during a drain.
func (r *requestReconciler[R]) write(ctx context.Context, object R, memory *memory, outcome *signer.Outcome) (stillOpen bool, err error) {
	cached, latest := object.GetResourceVersion(), object.DeepCopyObject().(R)
	stillOpen = true
	retriable := func(err error) bool { return apierrors.IsConflict(err) || signer.Transient(err) }
	var lastErr error
	err = retry.OnError(signer.WriteBackoff, retriable, func() error {
		if lastErr != nil || r.kind.isPartial(object) && r.kind.record(latest, outcome) {
			// A failed write may have been applied all the same.
			uncertain, fresh := lastErr != nil && signer.Transient(lastErr), r.kind.empty()
			if err := r.live.Get(ctx, memory.key, fresh); err != nil {
				return err
			}
			if latest = fresh; latest.GetUID() != object.GetUID() || !r.kind.isOpen(latest) {
				stillOpen = uncertain && outcome.Final() && latest.GetUID() == object.GetUID()
				return nil
			}
		}
		if !r.kind.record(latest, outcome) {
			return nil
		}
		defer r.budgets.Writing(latest.GetNamespace())()
		if lastErr = r.client.Status().Update(ctx, latest); lastErr == nil {
			memory.outdated = cached
		}
		return lastErr
	})
	if outcome.Final() && err == nil {
		if memory.settle(r.kind.certificateOf(latest)); latest.GetUID() == object.GetUID() && latest.GetDeletionTimestamp() == nil {
			r.settleClosed(memory.uid, r.kind.certificateOf(latest), outcome.Problem)
		}
	} else if outcome.Final() && apierrors.IsNotFound(err) {
		memory.settle(nil)
	}
	return stillOpen && err == nil, client.IgnoreNotFound(err)
}

// recordOnBoth tells the request and its Certificate, which is where people look and which outlives it.
func (r *requestReconciler[R]) recordOnBoth(ctx context.Context, object R, request *signer.Request, event problem.Event) {
	r.events.record(ctx, object, event)
	if claim := request.Claim; claim != nil && claim.Awaited() {
		r.events.record(ctx, claim.Certificate, event)
	}
}

func issuedMessage(outcome *signer.Outcome) string {
	leaf := outcome.Issued.Leaf()
	return fmt.Sprintf("Issued certificate %s by %s in transaction %s, valid until %s",
		pkicmp.SerialOf(leaf.Raw), outcome.Operation, outcome.TransactionID, lifetime.Timestamp(leaf.NotAfter))
}

func encodePEM(certificates []*x509.Certificate) (encoded []byte) {
	for _, certificate := range certificates {
		encoded = append(encoded, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})...)
	}
	return encoded
}
