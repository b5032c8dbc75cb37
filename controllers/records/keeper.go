package records

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/inventory"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

const (
	// maxUnverified bounds the records that responses which fail verification can add to one request's.
	maxUnverified = 8
	maxConflicts  = 5
	maxMessage    = 500
)

// Store holds the records. Its errors are the API server's.
type Store interface {
	Get(ctx context.Context, key Key) (*v1alpha1.IssuedCertificate, error)
	// Create and Update set the record's new metadata.
	Create(ctx context.Context, record *v1alpha1.IssuedCertificate) error
	Update(ctx context.Context, record *v1alpha1.IssuedCertificate) error
	Delete(ctx context.Context, key Key) error
}

// Keeper writes the records. What it cannot write at once it owes, also after the request has gone.
type Keeper struct {
	Index
	store Store
	now   func() time.Time
	// owes asks for a call of Flush, and must not block.
	owes func(*Entry)
	// limit bounds each namespace's records.
	limit int

	mu sync.Mutex
	// unwritten holds the records, and unmarked the marks, that are owed.
	unwritten map[Key]*v1alpha1.IssuedCertificate
	unmarked  map[Key]*v1alpha1.Undelivered
	accounts  map[string]*account
}

// NewKeeper returns a Keeper that allows each namespace limit records. It calls owes for a record that needs [Keeper.Flush].
func NewKeeper(store Store, limit int, now func() time.Time, owes func(*Entry)) *Keeper {
	return &Keeper{
		store: store, limit: limit, now: now, owes: owes,
		unwritten: map[Key]*v1alpha1.IssuedCertificate{}, unmarked: map[Key]*v1alpha1.Undelivered{}, accounts: map[string]*account{},
	}
}

// Keep makes sure that a certificate is recorded. It costs nothing for one that is known to be.
func (k *Keeper) Keep(ctx context.Context, record *v1alpha1.IssuedCertificate) error {
	key := KeyOf(record)
	known := k.Get(key)
	switch {
	case known != nil && known.resourceVersion != 0 && !supersedes(entryOf(record), known):
		return nil
	case known == nil && inventory.Unverified(record) && len(k.OfRequest(record.Spec.RequestRef.UID)) >= maxUnverified:
		return nil
	}
	k.mu.Lock()
	k.unwritten[key] = record
	k.mu.Unlock()
	err := k.write(ctx, record)
	if err != nil {
		k.owes(k.Note(record))
	}
	k.Release(record.Spec.Namespace, record.Spec.RequestRef.UID)
	return err
}

// supersedes reports whether a new sighting of a certificate changes its record.
func supersedes(seen, stored *Entry) bool {
	if seen.request != stored.request {
		return !seen.Undelivered && !stored.Shared
	}
	return stored.Undelivered && !seen.Undelivered || stored.Unverified && !seen.Unverified
}

func (k *Keeper) write(ctx context.Context, record *v1alpha1.IssuedCertificate) error {
	key, created := KeyOf(record), record.DeepCopy()
	err := k.store.Create(ctx, created)
	if apierrors.IsAlreadyExists(err) {
		err = k.Amend(ctx, key, func(stored *v1alpha1.IssuedCertificate) bool {
			if !supersedes(entryOf(record), entryOf(stored)) {
				return false
			}
			stored.Status.Undelivered = record.Status.Undelivered
			stored.Status.Shared = stored.Status.Shared || stored.Spec.RequestRef.UID != record.Spec.RequestRef.UID
			return true
		})
	} else if err == nil {
		k.Note(created)
	}

	homeless := apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
	if homeless {
		k.Remove(key)
	}
	var denial *problem.Problem
	if !homeless && (apierrors.IsForbidden(err) || apierrors.IsInvalid(err)) {
		denial = problem.Pending(problem.RecordDenied, problem.InCluster, "the API server refuses to store an IssuedCertificate, "+
			"so no certificate is requested or delivered without one: %s", pkicmp.Plain(err.Error(), maxMessage))
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if (err == nil || homeless) && k.unwritten[key] == record {
		delete(k.unwritten, key)
	}
	if denial != nil || err == nil || homeless {
		k.setDenial(record.Spec.Namespace, denial)
	}
	if denial != nil {
		return denial
	}
	return err
}

// Amend changes a record, if change reports that it did.
func (k *Keeper) Amend(ctx context.Context, key Key, change func(*v1alpha1.IssuedCertificate) bool) error {
	for attempt := 1; ; attempt++ {
		record, err := k.Read(ctx, key)
		if err != nil || !change(record) {
			return err
		}
		if err = k.store.Update(ctx, record); err == nil {
			k.Note(record)
		}
		if !apierrors.IsConflict(err) || attempt == maxConflicts {
			return err
		}
	}
}

// Read gets a record from the API server, and brings the Index up to date.
func (k *Keeper) Read(ctx context.Context, key Key) (*v1alpha1.IssuedCertificate, error) {
	record, err := k.store.Get(ctx, key)
	if err == nil {
		k.Note(record)
	} else if known := k.Get(key); apierrors.IsNotFound(err) && known != nil && known.resourceVersion != 0 {
		k.Remove(key)
	}
	return record, err
}

// Delete deletes a record.
func (k *Keeper) Delete(ctx context.Context, key Key) error {
	if err := k.store.Delete(ctx, key); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	k.Remove(key)
	return nil
}

// Settle marks a request's certificates as undelivered, all but the one whose record has the name delivered.
// The caller must have seen the request's last state. That it is gone shows nothing: a
// requester may delete it as soon as it has read the certificate.
func (k *Keeper) Settle(request types.UID, delivered string, reason v1alpha1.UndeliveredReason, why string) {
	for _, e := range k.OfRequest(request) {
		if e.name == delivered || e.Undelivered || e.Shared {
			continue
		}
		k.mu.Lock()
		k.unmarked[e.Key()] = &v1alpha1.Undelivered{Reason: reason, Message: pkicmp.Plain(why, maxMessage), Time: metav1.NewTime(k.now())}
		k.mu.Unlock()
		k.owes(e)
	}
}

// Flush writes what is owed of a record.
func (k *Keeper) Flush(ctx context.Context, key Key) error {
	k.mu.Lock()
	record, mark := k.unwritten[key], k.unmarked[key]
	k.mu.Unlock()
	if record != nil {
		if err := k.write(ctx, record); err != nil {
			return err
		}
	}
	if mark == nil {
		return nil
	}
	err := k.Amend(ctx, key, func(stored *v1alpha1.IssuedCertificate) bool {
		if stored.Status.Undelivered != nil || stored.Status.Shared {
			return false
		}
		stored.Status.Undelivered = mark
		return true
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.unmarked, key)
	return nil
}
