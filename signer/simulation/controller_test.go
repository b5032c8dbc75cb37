package simulation

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/controllers/records"
	"github.com/cmp-issuer/cmp-issuer/controllers/schedule"
	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

var (
	issuer       = types.NamespacedName{Name: "issuer"}
	transactions = schema.GroupResource{Resource: "cmptransactions"}
	errCrashed   = errors.New("the controller crashed")
	errAPI       = errors.New("the API server failed")
)

// controller is one process. Its loop and its scheduler are the product's.
type controller struct {
	world     *world
	name      string
	scheduler *schedule.Scheduler
	workers   []*worker
	dead      bool
	// keeper is nil without an inventory. watchedUntil is when its watch delivers the latest write.
	keeper       *records.Keeper
	watchedUntil time.Time
}

// worker serves one request in one process. It is a coroutine, which lets other things happen at each of its waits.
type worker struct {
	*controller
	request *request
	machine signer.Machine
	ticket  schedule.Ticket
	version issuers.Version
	changed bool
	denied  bool
	// lastReported is the cause in the request's status, and final the outcome that is yet to get there.
	lastReported string
	final        *signer.Outcome
	serial       string
	settled      bool

	resume       func() (struct{}, bool)
	stop         func()
	yield        func(struct{}) bool
	idle, wanted bool
	timerAt      time.Time
}

func (w *world) startController() {
	w.ledger.freshStarts++
	c := &controller{world: w, name: fmt.Sprint("controller ", w.ledger.freshStarts)}
	c.scheduler = schedule.New(func() time.Time { return w.now }, w.after)
	c.scheduler.Reset(issuer, w.version)
	w.logf("%s starts", c.name)
	if w.keepsInventory {
		c.startKeeper()
	}
	if w.controllers = append(w.controllers, c); len(w.controllers) > 1 {
		w.ledger.disturbances++
	}
	for _, r := range w.requests {
		if r.exists && !r.closed {
			c.watch(r, true)
		}
	}
}

func (c *controller) crash() {
	w := c.world
	w.logf("%s crashes", c.name)
	c.dead = true
	w.after(0, c.stop)
	w.controllers = slices.DeleteFunc(w.controllers, func(other *controller) bool { return other == c })
	w.after(w.duration(time.Millisecond, max(min(time.Hour, w.calmAt.Sub(w.now)), time.Millisecond)), w.startController)
}

func (c *controller) stop() {
	for _, k := range c.workers {
		k.stop()
	}
}

func (c *controller) watch(r *request, inherited bool) {
	k := &worker{controller: c, request: r, idle: true}
	k.machine = signer.Machine{Store: k, Witness: k, MayBeStored: inherited}
	if c.keeper != nil {
		k.machine.Recorder = k.record
	}
	k.ticket = schedule.Ticket{Namespace: r.namespace, Wake: k.wake}
	k.resume, k.stop = iter.Pull(k.loop)
	c.workers = append(c.workers, k)
	k.wake()
}

// workerFor returns nil for a request that was closed before the process started.
func (c *controller) workerFor(r *request) *worker {
	if i := slices.IndexFunc(c.workers, func(k *worker) bool { return k.request == r }); i >= 0 {
		return c.workers[i]
	}
	return nil
}

func (k *worker) loop(yield func(struct{}) bool) {
	defer func() {
		if cause := recover(); cause != nil && cause != errCrashed { //nolint:errorlint // It is never wrapped.
			panic(cause)
		}
	}()
	for k.yield = yield; ; {
		for k.wanted {
			k.wanted = false
			k.serve()
		}
		if k.idle = true; !yield(struct{}{}) {
			return
		}
	}
}

func (k *worker) proceed() {
	if !k.dead {
		k.resume()
	}
}

func (k *worker) wake() {
	if k.wanted = true; k.idle {
		k.idle = false
		k.world.after(0, k.proceed)
	}
}

func (k *worker) wakeAfter(wait time.Duration) {
	if at := k.world.now.Add(wait); !k.timerAt.After(k.world.now) || at.Before(k.timerAt) {
		k.timerAt = at
		k.world.after(wait, k.wake)
	}
}

// pass lets time pass, and is where the process can die.
func (k *worker) pass(least, most time.Duration) {
	if k.world.strikes(crash) {
		k.crash()
		panic(errCrashed)
	}
	k.world.after(k.world.duration(least, most), k.proceed)
	if !k.yield(struct{}{}) {
		panic(errCrashed)
	}
}

func (k *worker) logf(format string, args ...any) {
	if k.world.trace != nil {
		k.world.logf("%s, %s: %s", k.name, k.request.name, fmt.Sprintf(format, args...))
	}
}

// serve does what the request reconciler does.
func (k *worker) serve() {
	if !k.request.closed && k.final == nil {
		k.takeTurn()
	}
	if !k.request.closed && k.final != nil {
		k.report()
	}
	if k.request.closed {
		k.scheduler.Leave(&k.ticket)
		k.machine.Delivered(k.request.delivered)
		k.machine.Abandon("the request is closed")
		if k.request.failure == deletedOpen || k.request.deleted && k.world.bug == goneTakenForAbandoned {
			k.settle("")
		}
	}
	if k.keeper != nil {
		k.flush()
	}
}

func (k *worker) takeTurn() {
	w := k.world
	if wait := k.scheduler.Begin(&k.ticket, issuer, 64, ""); wait > 0 {
		k.wakeAfter(wait)
		return
	}
	version := w.version
	k.changed, k.denied = k.version != 0 && k.version != version, false
	result, err := k.machine.Turn(context.Background(), &job{worker: k, settings: w.settings, untrusted: w.outage == untrustedRoot}, k)
	if err != nil {
		k.scheduler.Release(&k.ticket)
		k.wakeAfter(w.duration(20*time.Millisecond, 30*time.Second))
		return
	}
	outcome := k.machine.Outcome(result, version)
	if _, ok := result.Action.(transaction.Deliver); ok {
		outcome.Issued = &signer.Issued{}
	}
	if !k.denied {
		k.version = version
	}
	switch after, cause := k.scheduler.End(&k.ticket, &outcome, k.denied), outcome.Problem; {
	case outcome.Final():
		k.final = &outcome
	case after > 0:
		k.wakeAfter(after)
		fallthrough
	default:
		if !cause.Quiet && cause.Cause() != k.lastReported {
			k.logf("Pending: %v", cause)
			k.lastReported = cause.Cause()
			w.ledger.count(&w.ledger.statusWrites)
		}
	}
}

// report writes the final outcome to the request's status.
func (k *worker) report() {
	r, found := k.request, false
	_, err := k.call(func() error {
		if found = !r.deleted; r.closed {
			return nil
		}
		if r.closed, r.closedAt = true, k.world.now; k.final.Issued != nil {
			r.delivered = k.serial
			k.world.checkRecorded(r.delivered, "delivered")
			k.logf("Issued: %s", r.delivered)
		} else {
			r.failure = string(k.final.Problem.Reason)
			k.logf("Failed: %v", k.final.Problem)
		}
		for _, c := range k.world.controllers {
			c.workerFor(r).wake()
		}
		if r.deletedWhenServed {
			k.world.deleteRequest(r)
		}
		return nil
	})
	if err != nil {
		k.wakeAfter(time.Second)
	} else if found {
		k.settle(r.delivered)
	}
}

// call is one write to the API server, with a chance to die before it and after it.
func (k *worker) call(apply func() error) (uncertain bool, err error) {
	k.pass(time.Millisecond, 50*time.Millisecond)
	if k.world.strikes(writeFails) {
		k.logf("a write fails")
		return true, errAPI
	}
	err = apply()
	k.pass(time.Millisecond, 50*time.Millisecond)
	if k.world.strikes(writeUnacknowledged) {
		k.logf("the response to that write is lost")
		return true, errAPI
	}
	return false, err
}

// Allow implements signer.Gate.
func (k *worker) Allow(lane signer.Lane) *problem.Problem {
	if k.world.bug == noCircuitBreaker {
		return nil
	}
	denial := k.scheduler.Allow(&k.ticket, lane)
	k.denied = denial != nil
	return denial
}

// Get implements signer.Store.
func (k *worker) Get(context.Context) (*v1alpha1.CMPTransaction, error) {
	k.pass(time.Millisecond, 10*time.Millisecond)
	if k.request.record == nil {
		return nil, apierrors.NewNotFound(transactions, k.request.name)
	}
	record := *k.request.record
	k.world.bug.spoil(&record.Status)
	return &record, nil
}

// Write implements signer.Store.
func (k *worker) Write(_ context.Context, record *v1alpha1.CMPTransaction) (uncertain bool, err error) {
	w, r, written := k.world, k.request, *record
	w.ledger.count(&w.ledger.transactionWrites)
	uncertain, err = k.call(func() error {
		switch {
		case r.record == nil && record.ResourceVersion != "":
			return apierrors.NewNotFound(transactions, r.name)
		case r.record != nil && record.ResourceVersion == "":
			return apierrors.NewAlreadyExists(transactions, r.name)
		case r.record != nil && record.ResourceVersion != r.record.ResourceVersion:
			return apierrors.NewConflict(transactions, r.name, errAPI)
		}
		w.unique++
		written.ResourceVersion, r.record = strconv.FormatUint(w.unique, 10), &written
		status := &written.Status
		k.logf("saves phase %s, %d sends, %d certConfs", status.Phase, status.SendCount, status.ConfirmCount)
		if status.SerialNumber != "" {
			w.ca.bySerial(status.SerialNumber).saved = true
		}
		return nil
	})
	if err == nil {
		record.ResourceVersion = written.ResourceVersion
	}
	return uncertain, err
}

// Received implements signer.Witness.
func (k *worker) Received(seen signer.Sighting) { k.world.ca.bySerial(seen.Serial).logged = true }

// Undelivered implements signer.Witness.
func (k *worker) Undelivered(seen signer.Sighting, why string) {
	if k.world.bug == unverifiedCertificateUncounted && why == string(problem.UnverifiedResponse) {
		return
	}
	k.logf("logs %s as not delivered: %s", seen.Serial, why)
	k.world.ca.bySerial(seen.Serial).counted = true
}
