package controllers

import (
	"context"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/internal/fair"
	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/signer/workload"
)

// newSecondEvents bounds, for each issuer, the Events that only repeat a request's condition. So a
// fault that thousands of requests share still costs one Event each.
func newSecondEvents() *fair.Rates[client.ObjectKey] {
	return &fair.Rates[client.ObjectKey]{Burst: 10, PerSecond: 1.0 / 600}
}

// recordWait puts the cause of a request's wait on its Certificate, which is where people look, and which
// cert-manager tells only of failures. The request is nil if it has no issuer or no approval.
func (r *requestReconciler[R]) recordWait(ctx context.Context, object R, request *signer.Request, event problem.Event) {
	if certificate := r.waitingCertificate(ctx, object, request); certificate != nil {
		r.events.record(ctx, certificate, problem.Event{
			Reason: event.Reason, Warning: event.Warning, Message: "CertificateRequest " + object.GetName() + " is waiting: " + event.Message,
		})
		// A request that awaits approval has no condition, and so has cost no write.
		if _, spare := r.secondEvents.Take(r.kind.issuerOf(object), 1, nil); !spare && event.Reason != problem.WaitingForApproval {
			return
		}
	}
	r.events.record(ctx, object, event)
}

// waitingCertificate returns the Certificate that waits for this very request, or nil.
func (c *cluster) waitingCertificate(ctx context.Context, object client.Object, prepared *signer.Request) *cmapi.Certificate {
	request, ok := object.(*cmapi.CertificateRequest)
	if !ok {
		return nil
	}
	claim := workload.ClaimOf(request)
	if prepared != nil {
		claim = *prepared.Claim
	} else if claim.Certificate = (&cmapi.Certificate{}); claim.Owner == nil ||
		c.client.Get(ctx, client.ObjectKey{Namespace: request.Namespace, Name: claim.Owner.Name}, claim.Certificate, client.UnsafeDisableDeepCopy) != nil {
		return nil
	}
	if !claim.Awaited() {
		return nil
	}
	return claim.Certificate
}
