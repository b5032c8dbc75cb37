// Package signer turns one request into one certificate.
//
// [Signer.Sign] is the way in. It runs a [Machine]: one bounded loop that loads, steps, saves and sends.
// It never sleeps: what cannot be finished now comes back as a Problem, for the caller to schedule.
package signer

import (
	"context"
	"crypto/x509"
	"encoding/hex"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/ca"
	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
	"github.com/cmp-issuer/cmp-issuer/signer/workload"
)

// Signer serves many requests at once, but each from one goroutine at a time.
type Signer struct {
	Issuers  *issuers.Registry
	Workload workload.Access
	// Reader reads transactions from the API server, never from a cache.
	Reader client.Reader
	Writer client.Writer
	// Inventory is nil where no certificate is recorded, whatever the issuer says.
	Inventory Inventory
	Now       func() time.Time
}

// Request is an approved request for a certificate, of either kind.
type Request struct {
	policy.Request
	// Owner is the CertificateRequest or CertificateSigningRequest.
	Owner  metav1.OwnerReference
	Issuer v1alpha1.Issuer
	// Requester is the user who made it.
	Requester string
	// Claim is nil for a Kubernetes CSR.
	Claim *workload.Claim
	// PasswordSecret is the value of the annotation that names the Certificate's own password, or empty.
	PasswordSecret string
	// GivenUpAt is when the requester stops waiting, or zero. The request is not sent after that.
	GivenUpAt time.Time
}

// Turn is what the caller lends to one call of Sign.
type Turn interface {
	Gate
	ca.Meter
	// Abandoned reports whether the request or its issuer has been deleted since the turn began.
	Abandoned() bool
	// Record tells the request's owner of a choice made on the way.
	Record(problem.Event)
}

// Session is what is remembered of a request between turns.
type Session struct {
	Machine
	key     client.ObjectKey
	cookies pkicmp.Cookies
	version issuers.Version
	// signedWith is the issuer's credential that signed the request.
	signedWith *pkicmp.Signer
	refused    *refusedPassword
	// final is the outcome once there is one. It is returned again until the caller drops the Session.
	final *Outcome
}

// NewSession begins to serve a request. key is where its transaction lives.
func (s *Signer) NewSession(key client.ObjectKey, mayBeStored bool, witness Witness) *Session {
	return &Session{key: key, Machine: Machine{Store: &apiStore{reader: s.Reader, writer: s.Writer, key: key}, MayBeStored: mayBeStored, Witness: witness}}
}

// Outcome is where a request stands: exactly one of Issued and Problem is set.
type Outcome struct {
	Issued  *Issued
	Problem *problem.Problem
	// Version is that of the issuer that the outcome rests on.
	Version issuers.Version
	// Sent is true if the turn tried to reach the CA.
	Sent bool
	// Deadline is when the request needs a turn whatever else happens, or zero.
	Deadline time.Time
	// Operation and TransactionID are empty until they are decided.
	Operation     v1alpha1.Operation
	TransactionID string
}

// Final reports whether the request is issued or has failed.
func (o *Outcome) Final() bool { return o.Issued != nil || o.Problem != nil && o.Problem.Final }

// Issued is a certificate, accepted and ready to deliver.
type Issued struct {
	*trust.Chain
	// Anchors belong in ca.crt.
	Anchors  []*x509.Certificate
	Lifetime lifetime.Explanation
	Events   []problem.Event
}

// Leaf is the certificate itself.
func (i *Issued) Leaf() *x509.Certificate { return i.Path[0] }

// Sign takes a request as far as it can go now. An error is the API server's, and worth a retry.
func (s *Signer) Sign(ctx context.Context, request *Request, session *Session, turn Turn) (Outcome, error) {
	if session.final != nil {
		// The last delivery failed, and an implicitly confirmed certificate exists only in memory.
		if err := session.save(ctx); err != nil {
			logr.FromContextOrDiscard(ctx).Error(err, "Cannot save the finished transaction")
		}
		return *session.final, nil
	}

	done := turn.Waiting()
	issuer, version, err := s.Issuers.Get(ctx, request.Issuer)
	done()
	if err != nil {
		if cause := problem.In(err); cause != nil {
			return Outcome{Problem: cause, Version: version}, nil
		}
		return Outcome{}, err
	}
	job := newEnrollment(s, request, session, turn, issuer)
	session.Recorder = job.order.recorder()
	job.changed = session.version != 0 && session.version != version
	if session.refused.stillRefused(ctx, job) {
		return session.refused.outcome, nil
	}
	result, err := session.Turn(ctx, job, turn)
	if err != nil {
		return Outcome{}, err
	}
	outcome := session.Outcome(result, version)
	session.noteRefusedPassword(job, &outcome)
	if delivery, ok := result.Action.(transaction.Deliver); ok {
		outcome.Issued = job.issued(delivery)
	}
	if outcome.Problem == nil || outcome.Problem.Reason != problem.Queued || result.Sent {
		session.version = version // A request that only queued has yet to make use of a change.
	}
	if outcome.Final() {
		session.final = new(outcome)
		session.final.Sent = false
	}
	return outcome, nil
}

// Outcome describes a turn's result. The caller adds a certificate that is to be delivered.
func (m *Machine) Outcome(result Result, version issuers.Version) Outcome {
	outcome := Outcome{Version: version, Sent: result.Sent, Operation: m.operation, TransactionID: hex.EncodeToString(m.id)}
	switch action := result.Action.(type) {
	case transaction.Wait:
		// Only a wait has a deadline: an outcome that could not be written must not sleep until then.
		outcome.Problem, outcome.Deadline = action.Problem, result.Deadline
	case transaction.Fail:
		outcome.Problem = action.Problem
	}
	return outcome
}

func newEnv(settings transaction.Settings, now time.Time) *transaction.Env {
	return &transaction.Env{Settings: settings, Now: now, NewID: pkicmp.NewNonce(), NewNonce: pkicmp.NewNonce()}
}
