// Package signer turns one request into one certificate. It chooses the CMP operation, authorizes
// reads of workload keys, drives the transaction, saves each step before the next message leaves,
// and judges the result.
//
// [Signer.Sign] is the way in. It never sleeps: what cannot be finished now comes back as a
// [Problem] with the time to ask again.
package signer

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

// Options are a Signer's surroundings.
type Options struct {
	// Live reads Secrets and transactions from the API server, never from a cache.
	Live   client.Reader
	Writer client.Writer
	Clock  clock.PassiveClock
	// Namespace is the release's: the home of cluster issuers' Secrets and of Kubernetes CSRs' transactions.
	Namespace string
	// CertManagerUser is the user name of cert-manager's ServiceAccount.
	CertManagerUser string
	// KubeletClientIssuer is the CMPClusterIssuer that signs kubelets' client certificates, if one does.
	KubeletClientIssuer string
	// OnObservation is called when what [Signer.Observe] returns for an issuer has changed.
	OnObservation func(issuer client.ObjectKey)
}

// Signer serves many requests at once, but each from one goroutine at a time.
type Signer struct {
	Options

	secrets sharedSecrets
	pauses  pauses
	storms  storms
	metrics *metrics

	mu       sync.Mutex
	issuers  map[types.UID]*issuerState
	sessions map[types.UID]*session
}

// New returns a Signer. Register it with Prometheus for its metrics.
func New(options Options) *Signer {
	return &Signer{
		Options:  options,
		secrets:  sharedSecrets{reader: options.Live, reads: map[client.ObjectKey]func() (*corev1.Secret, error){}},
		pauses:   pauses{byEndpoint: map[endpoint]*pause{}},
		storms:   storms{byCertificate: map[types.UID]storm{}},
		metrics:  newMetrics(),
		issuers:  map[types.UID]*issuerState{},
		sessions: map[types.UID]*session{},
	}
}

func (s *Signer) now() time.Time { return s.Clock.Now() }

// Outcome is where a request stands: exactly one of Issued and Problem is set.
type Outcome struct {
	Issued  *Issued
	Problem *Problem
	// RetryAfter is when to call Sign again for a request that is pending.
	RetryAfter time.Duration
	// Operation and TransactionID are empty until they are decided.
	Operation     v1alpha1.Operation
	TransactionID string
}

// Final reports whether the request is issued or has failed.
func (o *Outcome) Final() bool { return o.Issued != nil || o.Problem != nil && o.Problem.Final }

// Sign takes a request as far as it can go now. An error is the API server's, and worth a retry.
// A final outcome is returned again until [Signer.Forget].
func (s *Signer) Sign(ctx context.Context, request *Request) (Outcome, error) {
	r := &run{Signer: s, request: request, issuer: s.stateOf(request.Issuer), started: s.now()}
	r.session = s.sessionOf(request.meta().UID, r.issuer)
	if r.outcome.Final() {
		// The last delivery failed, and an implicitly confirmed certificate exists only in memory.
		if err := r.save(ctx); err != nil {
			logr.FromContextOrDiscard(ctx).Error(err, "Cannot save the finished transaction")
		}
		return r.outcome, nil
	}

	issued, err := r.attempt(ctx)
	problem, _ := errors.AsType[*Problem](err)
	if err != nil && problem == nil {
		return Outcome{}, err
	}
	r.conclude(issued, problem)
	return r.outcome, nil
}

// attempt runs the transaction unless something says to wait.
func (r *run) attempt(ctx context.Context) (issued *Issued, err error) {
	// Whoever was woken and does not go ahead must pass that on.
	defer r.issuer.slots.wakeNext()
	if problem := r.storms.holds(r.request, r.now()); problem != nil {
		return nil, problem
	}
	if r.authority, err = r.Authority(ctx, r.request.Issuer); err != nil {
		return nil, err
	}
	if problem := r.stillWaiting(); problem != nil {
		return nil, problem
	}
	if !r.issuer.slots.take(r.request.meta().UID, r.request.Wake) {
		return nil, &Problem{Reason: ReasonQueued, Quiet: true, until: r.now().Add(time.Minute)}
	}
	defer r.issuer.slots.release()
	return r.drive(ctx)
}

func (s *Signer) sessionOf(uid types.UID, issuer *issuerState) *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sessions[uid] == nil {
		s.sessions[uid] = &session{}
	}
	s.sessions[uid].waitsAt = issuer
	return s.sessions[uid]
}

// Forget drops what is remembered of a request that is finished or deleted.
func (s *Signer) Forget(uid types.UID) {
	s.mu.Lock()
	session := s.sessions[uid]
	delete(s.sessions, uid)
	s.mu.Unlock()
	if session != nil {
		session.waitsAt.slots.leave(uid)
	}
}
