package controllers

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
)

// report writes an outcome that is news to the request's status, an Event, the log and the metrics.
func (r *requestReconciler[R]) report(ctx context.Context, object R, request *signer.Request, memory *memory, outcome *signer.Outcome) error {
	problem := outcome.Problem
	if !outcome.Final() && (problem.Quiet || memory.told == problem.Error() || r.kind.shows(object, problem)) {
		return nil
	}
	if stillOpen, err := r.write(ctx, object, memory, outcome); err != nil || !stillOpen {
		return err
	}

	issuer := r.kind.issuerOf(object)
	if request != nil || r.client.Get(ctx, issuer, emptyIssuer(issuer)) == nil {
		r.signer.Count(issuer, outcome)
	} else {
		r.signer.Count(client.ObjectKey{}, outcome) // A name that anyone can make up is no label.
	}
	log := ctrl.LoggerFrom(ctx).WithValues("namespace", object.GetNamespace(), "name", object.GetName(), "issuer", signer.IssuerLabel(issuer),
		"outcome", outcome.Name(), "operation", outcome.Operation, "transactionID", outcome.TransactionID)
	if problem != nil {
		memory.told = problem.Error()
		ordinary := problem.Reason == signer.ReasonWaitingForCA || problem.Reason == signer.ReasonRenewalHeld
		r.tell(ctx, object, signer.Note{Reason: problem.Reason, Message: problem.Message, Warning: !ordinary})
		log.Info("No certificate", "reason", problem.Reason, "detail", problem.Message)
		return nil
	}
	leaf := outcome.Issued.Chain[0]
	r.tellLater(ctx, object, signer.Note{Reason: "Issued", Message: issuedMessage(outcome)})
	for _, note := range outcome.Issued.Notes {
		r.notify(ctx, object, request, note)
	}
	log.Info("Certificate issued", "serial", signer.Serial(leaf), "notAfter", lifetime.Timestamp(leaf.NotAfter))
	return nil
}

// write retries here, not through the queue, so that a certificate is also delivered during a drain.
func (r *requestReconciler[R]) write(ctx context.Context, object R, memory *memory, outcome *signer.Outcome) (stillOpen bool, err error) {
	cached, latest := object.GetResourceVersion(), object.DeepCopyObject().(R)
	stillOpen = true
	retriable := func(err error) bool { return apierrors.IsConflict(err) || signer.Transient(err) }
	var lastErr error
	err = retry.OnError(signer.WriteBackoff, retriable, func() error {
		if lastErr != nil {
			// A failed write may have been applied all the same.
			uncertain, fresh := signer.Transient(lastErr), r.kind.empty()
			if err := r.live.Get(ctx, client.ObjectKeyFromObject(object), fresh); err != nil {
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
		if lastErr = r.client.Status().Update(ctx, latest); lastErr == nil {
			memory.outdated = cached
		}
		return lastErr
	})
	return stillOpen && err == nil, client.IgnoreNotFound(err)
}

// notify tells the request and its Certificate, which is where people look and which outlives it.
func (r *requestReconciler[R]) notify(ctx context.Context, object R, request *signer.Request, note signer.Note) {
	r.tell(ctx, object, note)
	if certificate := request.Certificate; certificate != nil && signer.InStep(request.CertificateRequest, certificate) {
		r.tell(ctx, certificate, note)
	}
}

func issuedMessage(outcome *signer.Outcome) string {
	leaf := outcome.Issued.Chain[0]
	return fmt.Sprintf("Issued certificate %s by %s in transaction %s, valid until %s",
		signer.Serial(leaf), outcome.Operation, outcome.TransactionID, lifetime.Timestamp(leaf.NotAfter))
}

// encodeChain returns the leaf with its intermediates, and the anchor.
func encodeChain(chain []*x509.Certificate) (certificates, anchor []byte) {
	for i, certificate := range chain {
		anchor = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})
		if i == 0 || i < len(chain)-1 {
			certificates = append(certificates, anchor...)
		}
	}
	return certificates, anchor
}
