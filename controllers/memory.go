package controllers

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"encoding/pem"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/go-logr/logr"

	"github.com/cmp-issuer/cmp-issuer/controllers/schedule"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// memory is what is known of an open request beyond the cache.
type memory struct {
	key, issuer client.ObjectKey
	uid         types.UID
	seenAt      time.Time
	session     *signer.Session
	ticket      schedule.Ticket
	metrics     *metrics
	logger      logr.Logger
	// issuerLabel is empty once the issuer is deleted, and its series with it.
	issuerLabel func() string

	applicant applicant
	// certified holds the names in the last certificate received.
	certified policy.Identity

	cleared bool
	// recorded is true once the holds know of the request's certificate.
	recorded bool
	// finished is true from the write of the final outcome until the cache shows it.
	finished bool
	// outdated is the resourceVersion that our last write replaced, which the cache may still hold.
	outdated string
	// lastReported is the cause of the last Problem reported.
	lastReported string

	// The reconciler's mutex guards these.
	turn    *turn
	waiting waiting
	// deletedOpen is true if the request is known to have been deleted without a certificate.
	deletedOpen bool
}

// waiting is what a request waits for, as the metrics count it. Its reason is empty if it does not.
type waiting struct {
	issuer client.ObjectKey
	reason problem.Reason
}

// recall returns the memory of an open request, and forgets any other of its name.
func (r *requestReconciler[R]) recall(key client.ObjectKey, object R) *memory {
	r.mu.Lock()
	known, inherited := r.memories[key], r.inherited[key]
	r.mu.Unlock()
	if known != nil && known.uid == object.GetUID() {
		return known
	}
	r.forget(key, nil)

	m := &memory{key: key, issuer: r.kind.issuerOf(object), uid: object.GetUID(), seenAt: time.Now(), metrics: r.metrics, logger: r.logger.WithName(r.name)}
	m.applicant, _ = r.kind.applicationOf(object)
	m.issuerLabel = func() string {
		if !r.exists(context.Background(), m.issuer) {
			return ""
		}
		return issuers.Label(m.issuer)
	}
	m.ticket = schedule.Ticket{Namespace: key.Namespace, Wake: func() { r.queue.Add(key) }}
	m.session = r.newSession(m, inherited)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.memories[key] = m
	return m
}

func (r *requestReconciler[R]) newSession(m *memory, mayBeStored bool) *signer.Session {
	key := client.ObjectKey{Namespace: cmp.Or(m.key.Namespace, r.options.Namespace), Name: string(m.uid)}
	return r.signer.NewSession(key, mayBeStored, m)
}

// forget drops a request that is closed or deleted. delivered is the certificate in its status, if there is one.
func (r *requestReconciler[R]) forget(key client.ObjectKey, delivered []byte) {
	r.mu.Lock()
	known := r.memories[key]
	delete(r.memories, key)
	delete(r.inherited, key)
	r.mu.Unlock()
	if known == nil {
		return
	}
	r.scheduler.Leave(&known.ticket)
	r.inventory.Release(known.tenant(), known.uid)
	if known.settle(delivered); known.deletedOpen {
		r.settleAbandoned(known.uid) // Again, for what its last turn has brought.
	}
}

// tenant is the namespace that the request's record counts towards.
func (m *memory) tenant() string { return cmp.Or(m.key.Namespace, m.issuer.Namespace) }

// settle accounts for the certificate in hand, given the one in the status of a request that is no longer open.
func (m *memory) settle(delivered []byte) {
	if m.session == nil {
		return
	}
	if leaf, _ := pem.Decode(bytes.TrimSpace(delivered)); leaf != nil {
		m.session.Delivered(pkicmp.SerialOf(leaf.Bytes))
	}
	m.session.Abandon("the request was deleted, or closed by someone else")
}

// setWaiting notes an outcome for the metrics. A name that anyone can make up is no label.
func (r *requestReconciler[R]) setWaiting(m *memory, outcome *signer.Outcome, issuerExists bool) {
	var now waiting
	if !outcome.Final() {
		now.reason = outcome.Problem.Reason
	}
	if issuerExists {
		now.issuer = m.issuer
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	m.waiting = now
}

func (r *requestReconciler[R]) waiting(counts map[waiting]int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.memories {
		if m.waiting.reason != "" {
			counts[m.waiting]++
		}
	}
}

// Received implements signer.Witness. This line is all that is left if the process dies before the next write.
func (m *memory) Received(certificate signer.Sighting) {
	m.certified = namesCertified(bytes.Clone(certificate.DER))
	m.log(certificate).Info("Certificate received")
	m.metrics.received.WithLabelValues(issuers.Label(m.issuer)).Inc()
}

// Undelivered implements signer.Witness.
func (m *memory) Undelivered(certificate signer.Sighting, why string) {
	m.log(certificate).Info("Certificate not delivered", "reason", why)
	m.metrics.undelivered.WithLabelValues(m.issuerLabel()).Inc()
}

func (m *memory) log(certificate signer.Sighting) logr.Logger {
	return m.logger.WithValues("namespace", m.key.Namespace, "name", m.key.Name, "issuer", issuers.Label(m.issuer),
		"transactionID", hex.EncodeToString(certificate.TransactionID), "serial", certificate.Serial).WithValues(m.applicant.trail(m.certified)...)
}
