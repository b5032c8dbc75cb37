package simulation

import (
	"context"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/controllers/records"
	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/inventory"
)

var issuedCertificates = schema.GroupResource{Resource: "issuedcertificates"}

// recordStore is the API server's IssuedCertificates, as the product's Keeper reaches them. A record's name is its serial.
type recordStore struct{ world *world }

// callerKey finds in a context the worker whose time a call takes.
type callerKey struct{}

func callerOf(ctx context.Context) *worker { return ctx.Value(callerKey{}).(*worker) }

func (c *controller) startKeeper() {
	w := c.world
	c.keeper = records.NewKeeper(recordStore{w}, len(w.requests), func() time.Time { return w.now }, func(e *records.Entry) {
		c.workerFor(w.ca.bySerial(e.Key().Name).request).wake()
	})
	for _, issued := range w.ca.certificates {
		if issued.record != nil {
			c.keeper.Observe(issued.record)
		}
	}
}

// record implements signer.Recorder.
func (k *worker) record(ctx context.Context, seen signer.Sighting, undelivered *v1alpha1.Undelivered) error {
	if undelivered != nil && k.world.bug == refusedCertificateUnrecorded {
		return nil
	}
	record := &v1alpha1.IssuedCertificate{ObjectMeta: metav1.ObjectMeta{Name: seen.Serial}, Status: v1alpha1.IssuedCertificateStatus{Undelivered: undelivered}}
	record.Spec.RequestRef.UID, record.Spec.NotAfter.Time = k.request.uid(), epoch.AddDate(1, 0, 0)
	return k.keeper.Keep(context.WithValue(ctx, callerKey{}, k), record)
}

func (r *request) uid() types.UID { return types.UID(r.name) }

// flush does what the inventory's reconciler does about the records that are owed.
func (k *worker) flush() {
	ctx := context.WithValue(context.Background(), callerKey{}, k)
	for _, e := range k.keeper.OfRequest(k.request.uid()) {
		if k.keeper.Flush(ctx, e.Key()) != nil {
			k.wakeAfter(k.world.duration(20*time.Millisecond, 30*time.Second))
		}
	}
}

// settle is called once the worker has seen its request's last state.
func (k *worker) settle(delivered string) {
	if k.keeper != nil && !k.settled {
		k.settled = true
		k.keeper.Settle(k.request.uid(), delivered, v1alpha1.UndeliveredAbandoned, "")
	}
}

// deleteRequest takes the transaction with it. Each watch learns of the request's last state.
func (w *world) deleteRequest(r *request) {
	if !r.exists || r.deleted {
		return
	}
	w.logf("%s is deleted", r.name)
	if r.deleted, r.record = true, nil; !r.closed {
		r.closed, r.closedAt, r.failure = true, w.now, deletedOpen
	}
	for _, c := range w.controllers {
		if k := c.workerFor(r); k != nil {
			k.wake()
		}
	}
}

// deletedOpen is the end of a request that was deleted before it had one.
const deletedOpen = "deleted"

func (s recordStore) Get(ctx context.Context, key records.Key) (*v1alpha1.IssuedCertificate, error) {
	callerOf(ctx).pass(time.Millisecond, 10*time.Millisecond)
	if stored := s.world.ca.bySerial(key.Name).record; stored != nil {
		return stored.DeepCopy(), nil
	}
	return nil, apierrors.NewNotFound(issuedCertificates, key.Name)
}

func (s recordStore) Create(ctx context.Context, record *v1alpha1.IssuedCertificate) error {
	return s.Update(ctx, record)
}

func (s recordStore) Update(ctx context.Context, record *v1alpha1.IssuedCertificate) error {
	w, issued, written := s.world, s.world.ca.bySerial(record.Name), record.DeepCopy()
	_, err := callerOf(ctx).call(func() error {
		switch stored := issued.record; {
		case stored != nil && record.ResourceVersion == "":
			return apierrors.NewAlreadyExists(issuedCertificates, record.Name)
		case stored != nil && record.ResourceVersion != stored.ResourceVersion:
			return apierrors.NewConflict(issuedCertificates, record.Name, errAPI)
		}
		w.unique++
		written.ResourceVersion, issued.record = strconv.FormatUint(w.unique, 10), written
		w.logf("the record of %s says %+v", record.Name, written.Status.Undelivered)
		// The grace period may be as short as anyone likes.
		issued.revocable = issued.revocable || inventory.CaseOf(written, inventory.Evidence{}, w.now) != ""
		for _, c := range w.controllers {
			c.watchedUntil = later(c.watchedUntil, w.now.Add(w.duration(time.Millisecond, 10*time.Second)))
			w.after(c.watchedUntil.Sub(w.now), func() { c.keeper.Observe(written) })
		}
		return nil
	})
	if err == nil {
		record.ResourceVersion = written.ResourceVersion
	} else {
		issued.recordFailed = issued.recordFailed || err == errAPI //nolint:errorlint // A conflict wraps it.
	}
	return err
}

func (recordStore) Delete(context.Context, records.Key) error {
	panic("no record expires in a history")
}

// checkRecorded is called as a certificate is confirmed or delivered.
func (w *world) checkRecorded(serial, act string) {
	if w.keepsInventory && w.ca.bySerial(serial).record == nil {
		w.ledger.violate("promise 5: %s was %s before it was recorded", serial, act)
	}
}

func (w *world) checkInventory(c *certificate) {
	// A process can die between a response and the first write that succeeds.
	survivor := c.saved && !c.recordFailed || slices.ContainsFunc(c.seenBy, func(seer *controller) bool { return !seer.dead })
	switch delivered := c.request.delivered == c.Serial; {
	case !w.keepsInventory:
	case survivor && c.record == nil:
		w.ledger.violate("promise 5: %s was seen, and is not in the inventory", c.Serial)
	case delivered && c.record != nil && (c.revocable || c.record.Status.Undelivered != nil):
		w.ledger.violate("promise 6: %s is in use, and its record has called it undelivered", c.Serial)
	}
}
