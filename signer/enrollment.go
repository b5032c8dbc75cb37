package signer

import (
	"cmp"
	"context"
	"crypto/x509"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/ca"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
	"github.com/cmp-issuer/cmp-issuer/signer/workload"
)

// ExcludeFromBackup is the label that keeps Velero from restoring what only the controller may create.
const ExcludeFromBackup = "velero.io/exclude-from-backup"

// enrollment is the [Job] of one turn of a request for a certificate.
type enrollment struct {
	*ca.Conversation
	order   order
	session *Session
	changed bool
	// passwordInDoubt is true if the last response may be a refusal of the password.
	passwordInDoubt bool
	// events are recorded once the request is on its way.
	events []problem.Event
}

func newEnrollment(signer *Signer, request *Request, session *Session, turn Turn, issuer *issuers.Issuer) *enrollment {
	e := &enrollment{session: session, order: order{signer: signer, request: request, issuer: issuer, session: session, turn: turn}}
	e.Conversation = &ca.Conversation{Client: issuer.Client, Order: &e.order, Meter: turn, Now: signer.Now, Cookies: &session.cookies}
	return e
}

func (e *enrollment) Lane() Lane {
	if claim := e.order.request.Claim; claim != nil && workload.OperationFor(&e.order.issuer.Spec.Protocol, claim.Revision) == v1alpha1.OperationKUR {
		return KeyUpdate
	}
	return Enrollment
}

func (e *enrollment) Begin(ctx context.Context) (*v1alpha1.CMPTransaction, error) {
	o := &e.order
	if err := o.admit(); err != nil {
		return nil, err
	}
	plan, err := o.signer.Workload.Plan(ctx, o.issuer, o.request.Claim, o.csr, o.turn, e.Now())
	if err != nil {
		return nil, err
	}
	if err := o.reserveRecord(ctx); err != nil {
		return nil, err
	}
	key, owner, issuer := e.session.key, o.request.Owner, o.request.Issuer
	record := &v1alpha1.CMPTransaction{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: key.Namespace, Name: key.Name, OwnerReferences: []metav1.OwnerReference{owner}, Labels: map[string]string{ExcludeFromBackup: "true"},
		},
		Spec: v1alpha1.TransactionSpec{
			RequestRef: v1alpha1.ObjectRef{Kind: owner.Kind, Name: owner.Name, UID: owner.UID},
			IssuerRef:  v1alpha1.ObjectRef{Kind: issuer.IssuerKind(), Name: issuer.GetName(), UID: issuer.GetUID()},
			Operation:  plan.Operation,
		},
	}
	e.takeUp(record)
	o.keys, o.fresh, e.events = plan.Keys, plan.Keys != nil, plan.Events
	return record, nil
}

func (e *enrollment) Resume(record *v1alpha1.CMPTransaction) error {
	err := e.order.admit()
	e.takeUp(record)
	e.order.keys, e.order.fresh, e.events = nil, false, nil
	return err
}

func (e *enrollment) takeUp(record *v1alpha1.CMPTransaction) {
	o := &e.order
	o.spec = &record.Spec
	e.Facts = ca.Facts{
		CertProfile: cmp.Or(o.request.CertProfile, o.issuer.Spec.Protocol.CertProfile),
		OwnKey:      o.spec.Operation == v1alpha1.OperationKUR, RAVerified: o.raVerified(),
		Renewal:      o.request.Claim != nil && o.request.Claim.Revision > 1,
		NoCommonName: o.csr != nil && len(o.csr.Names.Subject.Values("CN")) == 0,
	}
}

func (e *enrollment) Env() *transaction.Env {
	env := newEnv(e.Route(e.order.issuer.Settings()), e.Now())
	env.RAVerified, env.Changed = e.Facts.RAVerified, e.changed
	if e.order.usesOwnPassword() {
		env.Salt = pkicmp.NewNonce()
	}
	return env
}

// Compose first makes sure that the message may still be sent, and reads its keys.
func (e *enrollment) Compose(ctx context.Context, state *transaction.State) error {
	o := &e.order
	o.awaitsCertificate = state.Phase == transaction.Sent || state.Phase == transaction.Polling
	if o.awaitsCertificate && o.turn.Abandoned() {
		return goOnAt(e.Now())
	}
	if err := e.useOwnPassword(ctx); err != nil {
		return err
	}
	if state.Phase == transaction.Sent {
		if state.SendCount == 1 {
			e.session.signedWith = nil
		}
		if err := o.prepareRequest(ctx, state.SendCount == 1); err != nil {
			return err
		}
	}
	// The Secrets may have gone with the request, and a rejection commits to nothing.
	o.fresh = o.fresh || state.Phase == transaction.Rejecting && o.keys != nil
	return e.Conversation.Compose(ctx, state)
}

func (e *enrollment) Send(ctx context.Context, state *transaction.State) transaction.Event {
	if e.Facts.OwnKey && state.Phase == transaction.Sent && state.SendCount == 1 && !state.IDReused {
		certified, _ := policy.IdentityOf(e.order.replaces()) // The choice of KUR has read it.
		e.events = append(e.events, policy.KeptAttributes(e.order.csr.Names, certified)...)
	}
	for _, event := range e.events {
		e.order.turn.Record(event)
	}
	// A change skips one wait, not the waits that follow from this message.
	e.events, e.changed = nil, false
	event := e.Conversation.Send(ctx, state)
	response, _ := event.(*transaction.Response)
	e.passwordInDoubt = mayRefusePassword(response)
	if response != nil && response.Kind == transaction.Error {
		e.session.signedWith = nil // The CA may have revoked it on renewal.
	}
	return event
}

func (e *enrollment) Judge(ctx context.Context, state *transaction.State) transaction.Event {
	_ = e.useOwnPassword(ctx) // Without it, a kept response stays kept.
	return e.Conversation.Judge(ctx, state)
}

func (e *enrollment) useOwnPassword(ctx context.Context) (err error) {
	if e.order.usesOwnPassword() {
		e.OwnPassword, err = e.order.ownPassword(ctx)
	}
	return err
}

func (e *enrollment) issued(delivery transaction.Deliver) *Issued {
	o := &e.order
	issued := &Issued{Chain: e.Chain, Anchors: []*x509.Certificate{e.Chain.Root}}
	if o.issuer.Spec.CMPTrust.Publish == v1alpha1.PublishAllAnchors {
		issued.Anchors = append(issued.Anchors, slices.DeleteFunc(slices.Clone(o.issuer.Anchors()), e.Chain.Root.Equal)...)
	}
	if delivery.Unconfirmed != "" {
		issued.Events = append(issued.Events, problem.Warning(problem.Unconfirmed, "%s", delivery.Unconfirmed))
	}
	renewsByKUR := o.request.Claim != nil && o.request.Claim.Certificate != nil && o.issuer.Spec.Protocol.Renewal == v1alpha1.OperationKUR
	explanation, onLifetime := policy.LifetimeRemark(&o.request.Request, e.Chain, o.sendsValidity())
	issued.Lifetime = explanation
	issued.Events = slices.Concat(issued.Events, policy.Remarks(&o.request.Request, o.csr, e.Chain, renewsByKUR), onLifetime)
	return issued
}
