package controllers

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/controllers/records"
	"github.com/cmp-issuer/cmp-issuer/controllers/schedule"
	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/inventory"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

const (
	revocationWorkers = 8
	bySerial          = "serial"
	// listingWait is how soon a revocation looks again whether the records have been listed.
	listingWait = 250 * time.Millisecond
	// keylessWait is for an automatic revocation that has nothing to be protected with. Its key is unlikely to come back.
	keylessWait = time.Hour
)

// errWithdrawn ends an automatic revocation whose case has passed.
var errWithdrawn = errors.New("the certificate is no longer in a case of revocation.when")

// revocationReconciler serves the CMPRevocations.
type revocationReconciler struct {
	*cluster
	queue *schedule.Dispatcher

	mu       sync.Mutex
	memories map[client.ObjectKey]*revocationMemory
	// protection is the one that each issuer's CA last took, which saves the next revocation a failed login.
	protection map[client.ObjectKey]v1alpha1.RevocationProtection
}

// revocationMemory is what is known of an open revocation beyond the cache.
type revocationMemory struct {
	signer.RecordedRevocation
	// memory has the ticket, and what was last written. Its key's namespace is the tenant whose turns and budgets are used.
	memory
	version issuers.Version
	// final is the outcome once there is one, until it has been written.
	final *revocationOutcome
}

func setupRevocations(ctx context.Context, host Host, shared *cluster) error {
	r := &revocationReconciler{cluster: shared, memories: map[client.ObjectKey]*revocationMemory{}, protection: map[client.ObjectKey]v1alpha1.RevocationProtection{}}
	r.queue = schedule.NewDispatcher("revocations", revocationWorkers, minNamespaceTurns, r.serve)
	index := func(name string, value func(*v1alpha1.CMPRevocation) string) error {
		return host.GetCache().IndexField(ctx, &v1alpha1.CMPRevocation{}, name, func(object client.Object) []string {
			if revocation := object.(*v1alpha1.CMPRevocation); !revocation.Status.Phase.Final() {
				return []string{value(revocation)}
			}
			return nil
		})
	}
	return errors.Join(
		watch(ctx, host, &v1alpha1.CMPRevocation{}, func(c change[*v1alpha1.CMPRevocation]) {
			key := client.ObjectKeyFromObject(c.object)
			r.queue.Add(key)
			if e := r.inventory.Get(key); c.deleted && e != nil { // Deleting an automatic one that has failed tries again.
				r.inventory.consider(ctx, e)
			}
		}),
		index(bySerial, func(revocation *v1alpha1.CMPRevocation) string {
			serial, _ := inventory.ParseSerial(revocation.Spec.SerialNumber) // One that does not parse fails.
			return serial
		}),
		index(byIssuer, func(revocation *v1alpha1.CMPRevocation) string { return targetIssuer(revocation).String() }),
		watchIssuers(ctx, host, func(c change[v1alpha1.Issuer]) {
			if key := client.ObjectKeyFromObject(c.object); c.created {
				r.enqueue(ctx, byIssuer, key.String())
			} else if c.deleted {
				r.setProtection(key, "")
			}
		}),
		shared.inventory.setup(ctx, host, func(record *v1alpha1.IssuedCertificate) { r.enqueue(ctx, bySerial, record.Spec.SerialNumber) }),
		shared.options.Metrics.Register(inventoryGauges{shared}),
		host.Add(r.queue),
	)
}

// targetIssuer has no name until the revocation's record has been found.
func targetIssuer(revocation *v1alpha1.CMPRevocation) client.ObjectKey {
	if target := revocation.Status.Target; target != nil {
		return v1alpha1.IssuerKey(target.IssuerRef.Kind, revocation.Namespace, target.IssuerRef.Name)
	}
	return client.ObjectKey{}
}

// automaticCase is empty for a revocation that someone has asked for.
func automaticCase(revocation *v1alpha1.CMPRevocation) v1alpha1.RevocationCase {
	return v1alpha1.RevocationCase(revocation.Labels[v1alpha1.AutomaticLabel])
}

func (r *revocationReconciler) enqueue(ctx context.Context, index, value string) {
	list := &v1alpha1.CMPRevocationList{}
	// This fails only once the cache has stopped.
	if r.client.List(ctx, list, client.MatchingFields{index: value}, client.UnsafeDisableDeepCopy) == nil {
		for i := range list.Items {
			r.queue.Add(client.ObjectKeyFromObject(&list.Items[i]))
		}
	}
}

func (r *revocationReconciler) setProtection(issuer client.ObjectKey, protection v1alpha1.RevocationProtection) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.protection[issuer] = protection; protection == "" {
		delete(r.protection, issuer)
	}
}

// recall returns the memory of an open revocation, and forgets any other of its name. revocation is nil if there is none.
func (r *revocationReconciler) recall(key client.ObjectKey, revocation *v1alpha1.CMPRevocation) *revocationMemory {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.memories[key]; known != nil && revocation != nil && known.uid == revocation.UID {
		return known
	} else if known != nil {
		r.scheduler.Leave(&known.ticket)
		delete(r.memories, key)
	}
	if revocation == nil {
		return nil
	}
	m := &revocationMemory{memory: memory{key: key, uid: revocation.UID, ticket: schedule.Ticket{Namespace: key.Namespace, Wake: func() { r.queue.Add(key) }}}}
	m.Now, m.Reason, m.KeySecret = time.Now, cmp.Or(revocation.Spec.Reason, v1alpha1.ReasonUnspecified), client.ObjectKey{Namespace: key.Namespace, Name: revocation.Spec.KeySecretName}
	m.Protection, m.AwaitsApproval = revocation.Status.Protection, revocation.Status.AwaitsApproval
	m.Resume(revocation.Status.Transaction)
	r.memories[key] = m
	return m
}

func (r *revocationReconciler) serve(ctx context.Context, key client.ObjectKey, yield func()) (time.Duration, error) {
	revocation := &v1alpha1.CMPRevocation{}
	if err := r.client.Get(ctx, key, revocation); err != nil || revocation.Status.Phase.Final() || revocation.DeletionTimestamp != nil {
		r.recall(key, nil)
		return 0, client.IgnoreNotFound(err)
	}
	select {
	case <-r.inventory.listed:
	default:
		return listingWait, nil
	}
	m := r.recall(key, revocation)
	if m.outdated == revocation.ResourceVersion {
		return 0, nil // Our own write is on its way to the cache, and will bring us back.
	}

	outcome, after, err := m.final, time.Duration(0), error(nil)
	if outcome == nil {
		outcome, after, err = r.advance(ctx, revocation, m, yield)
	}
	if cause := problem.In(err); cause != nil {
		r.scheduler.Leave(&m.ticket)
		outcome = &revocationOutcome{Problem: cause}
	} else if err != nil {
		r.scheduler.Release(&m.ticket)
		if errors.Is(err, errWithdrawn) {
			err = r.dispose(ctx, revocation, m)
		}
		return 0, err
	}
	if outcome == nil {
		return after, nil
	}
	if outcome.phase().Final() {
		r.scheduler.Leave(&m.ticket)
		m.final, after = outcome, 0
	} else if m.Record != nil {
		untilExpiry := max(time.Until(m.Record.Spec.NotAfter.Time), 0) + time.Second
		after = min(cmp.Or(after, untilExpiry), untilExpiry)
	}
	return after, r.report(ctx, revocation, m, outcome)
}

// advance returns no outcome if the revocation's time has not come. A Problem as its error is one that the scheduler has no part in.
func (r *revocationReconciler) advance(ctx context.Context, revocation *v1alpha1.CMPRevocation, m *revocationMemory, yield func()) (_ *revocationOutcome, _ time.Duration, err error) {
	if m.Record == nil {
		if m.Record, err = r.findTarget(ctx, revocation); err != nil {
			return nil, 0, err
		}
		if m.issuer = m.Record.Issuer(); automaticCase(revocation) != "" {
			m.key.Namespace, m.ticket.Namespace = m.Record.Spec.Namespace, m.Record.Spec.Namespace
		}
	}
	record, issuerKey := m.Record, m.issuer
	_, identified := inventory.CertID(record)
	switch known := r.inventory.Get(records.KeyOf(record)); {
	case record.Status.Revoked != nil || known != nil && known.Revoked:
		return &revocationOutcome{Already: true}, 0, nil
	case !identified:
		return nil, 0, problem.Failed(problem.InvalidRequest, "certificate %s could not be parsed, so no request can name it; revoke it at the CA", record.Spec.SerialNumber)
	case time.Now().After(record.Spec.NotAfter.Time):
		return nil, 0, problem.Failed(problem.Expired, "certificate %s has expired, so there is nothing to revoke", record.Spec.SerialNumber)
	}
	object := emptyIssuer(issuerKey)
	if err := r.client.Get(ctx, issuerKey, object, client.UnsafeDisableDeepCopy); apierrors.IsNotFound(err) {
		return nil, 0, issuers.NotFound(object.IssuerKind(), issuerKey)
	} else if err != nil {
		return nil, 0, err
	}

	limit := ptr.Deref(object.GetSpec().Endpoint.MaxConcurrentRequests, v1alpha1.DefaultMaxConcurrentRequests)
	if wait := r.scheduler.Begin(&m.ticket, issuerKey, max(int(limit), 1), ""); wait > 0 {
		return nil, min(wait, time.Until(record.Spec.NotAfter.Time)+time.Second), nil
	}
	t := &turn{cluster: r.cluster, memory: &m.memory, yield: yield}
	watched := r.messages.watch(ctx, r.logger.WithName("revocations"), object, client.ObjectKeyFromObject(revocation))
	result, err := r.takeTurn(r.budgets.WithHandshakes(watched, m.share()), revocation, m, object, t)
	if err != nil {
		return nil, 0, err
	}
	after := r.scheduler.End(&m.ticket, &result.Outcome, t.denied)
	if cause := result.Problem; cause != nil && !cause.Final && cause.Reason != problem.Queued {
		r.observations.troubled(issuerKey)
	}
	return &revocationOutcome{Problem: result.Problem, Already: result.Already, TransactionID: result.TransactionID}, after, nil
}

// takeTurn's error is the API server's, or errWithdrawn.
func (r *revocationReconciler) takeTurn(ctx context.Context, revocation *v1alpha1.CMPRevocation, m *revocationMemory, object v1alpha1.Issuer, t *turn) (
	result signer.RevocationOutcome, err error,
) {
	done := t.Waiting()
	issuer, version, err := r.signer.Issuers.Get(ctx, object)
	done()
	if result.Version, result.Problem = version, problem.In(err); result.Problem != nil {
		return result, nil
	} else if err != nil {
		return result, err
	}
	lane, when := signer.Revoking, automaticCase(revocation)
	if when != "" {
		lane = signer.Background
	}
	if result.Problem = t.Allow(lane); result.Problem != nil {
		return result, nil
	}
	if when != "" && m.Transaction() == nil {
		if err := r.confirmCase(ctx, m.Record, when); err != nil {
			return result, err
		}
	}

	if m.Protection == "" {
		r.mu.Lock()
		m.Protection = r.protection[m.issuer]
		r.mu.Unlock()
	}
	changed := m.version != 0 && m.version != version
	if result, err = r.signer.RevokeRecorded(ctx, &m.RecordedRevocation, issuer, t, changed); err != nil {
		return result, err
	}
	if result.Version, m.version = version, version; result.Problem == nil {
		r.setProtection(m.issuer, m.Protection)
	} else if when != "" && !result.Sent && result.Problem.Fault == problem.InCluster {
		result.Problem.Until = time.Now().Add(keylessWait)
	}
	return result, nil
}

// confirmCase reads everything again just before an automatic request leaves, which may be long after it was decided on.
func (r *revocationReconciler) confirmCase(ctx context.Context, record *v1alpha1.IssuedCertificate, when v1alpha1.RevocationCase) error {
	issuer := emptyIssuer(record.Issuer())
	err := r.live.Get(ctx, record.Issuer(), issuer)
	if err == nil {
		record, err = r.inventory.Read(ctx, records.KeyOf(record))
	}
	var evidence inventory.Evidence
	if err == nil {
		evidence, err = r.inventory.gather(ctx, record)
	}
	if apierrors.IsNotFound(err) || err == nil && (!inventorySettingsOf(issuer).revokes(when) || inventory.CaseOf(record, evidence, time.Now()) != when) {
		return errWithdrawn
	}
	return err
}

// dispose deletes an automatic revocation that is over. The record has its result.
func (r *revocationReconciler) dispose(ctx context.Context, revocation *v1alpha1.CMPRevocation, m *revocationMemory) error {
	err := client.IgnoreNotFound(r.client.Delete(ctx, revocation, client.Preconditions(*metav1.NewUIDPreconditions(string(revocation.UID)))))
	if err == nil {
		m.outdated = revocation.ResourceVersion
	}
	return err
}
