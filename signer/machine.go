package signer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/signer/trace"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

// maxSteps bounds one turn. An ordinary one takes three steps.
const maxSteps = 12

// Peer carries out a transaction's actions at the CA.
type Peer interface {
	// Compose makes the outstanding message, and Send sends it.
	Compose(ctx context.Context, state *transaction.State) error
	Send(ctx context.Context, state *transaction.State) transaction.Event
	Probe(ctx context.Context, state *transaction.State) transaction.Event
	Judge(ctx context.Context, state *transaction.State) transaction.Event
}

// Job is one request, as the loop sees it.
type Job interface {
	Peer
	// Lane is that of the request if it has no transaction.
	Lane() Lane
	// Begin admits the request, and returns its transaction without a status.
	Begin(ctx context.Context) (*v1alpha1.CMPTransaction, error)
	// Resume admits the request again, and takes up its transaction. Compose may change that one's spec.
	Resume(record *v1alpha1.CMPTransaction) error
	// Env is called for each step.
	Env() *transaction.Env
}

// Lane is a kind of traffic. Each has circuit breakers of its own, as one can fail while another works.
type Lane int

// The lanes.
const (
	// Confirmation is never paused. It is also for work that may need no message at all.
	Confirmation Lane = iota
	Poll
	KeyUpdate
	Enrollment
	// Revoking is for a revocation that someone has asked for, and Background for an automatic one, which yields to all else.
	Revoking
	Background
	// Lanes is their number.
	Lanes
)

func laneOf(state *transaction.State, action transaction.Action) Lane {
	switch _, judges := action.(transaction.Judge); {
	case judges, state.Phase == transaction.Rejecting, state.Outstanding() == transaction.CertConf:
		return Confirmation
	case state.Delay != nil:
		return Poll
	case state.Request == pkicmp.TypeKUR:
		return KeyUpdate
	}
	return Enrollment
}

// Gate decides whether a request may use the CA now.
type Gate interface {
	// Allow returns nil if it may, for the rest of the turn.
	Allow(Lane) *problem.Problem
}

// Witness hears of every certificate that the CA is seen to have issued.
type Witness interface {
	// Received is called before anything else is done about one.
	Received(Sighting)
	// Undelivered is called for one that this process will not deliver.
	Undelivered(certificate Sighting, why string)
}

// Sighting identifies a certificate at the CA.
type Sighting struct {
	Serial        string
	TransactionID []byte
	// DER is the certificate, where it has just come in a response that is ours.
	DER []byte
}

// Machine runs one request's transaction, a turn at a time. Losing it loses no certificate but one
// that was implicitly confirmed a moment ago.
type Machine struct {
	// Store is nil for a transaction that lives in memory alone.
	Store   Store
	Witness Witness
	// Recorder is nil for an issuer without an inventory.
	Recorder Recorder
	// MayBeStored is true if an earlier process may have begun the transaction. Otherwise it is not
	// looked up first: the Create finds out at no extra cost.
	MayBeStored bool

	// record and state are the transaction in hand. record is nil whenever reading it back would tell as much.
	record *v1alpha1.CMPTransaction
	state  transaction.State
	// saved is the status as the API server has it, or nil if the transaction is yet to be created.
	saved *v1alpha1.TransactionStatus
	// stored is true once the transaction is known to exist, and vanished once it is known to be gone.
	stored, vanished bool
	// unsent is true if the state in hand counts a send that did not happen, because it could not be saved.
	unsent bool
	// uncertain is true if a write that failed may have been applied.
	uncertain bool

	// These outlast the record.
	operation v1alpha1.Operation
	id        []byte
	// held is the certificate that is neither delivered nor reported yet.
	held Sighting
	// recorded is the DER of the certificate that the inventory is known to have as deliverable.
	recorded []byte
}

// Result is where a turn has left the transaction.
type Result struct {
	// Action is Wait, Deliver or Fail.
	Action transaction.Action
	// Sent is true if the turn tried to reach the CA.
	Sent bool
	// Deadline is when the transaction needs a turn whatever else happens, or zero.
	Deadline time.Time
}

// Turn loads, steps, saves and sends until the transaction ends or has to wait. It never sleeps.
// An error is the API server's, and worth another turn.
func (m *Machine) Turn(ctx context.Context, job Job, gate Gate) (result Result, err error) {
	event, err := m.open(ctx, job, gate)
	if err == nil {
		result, err = m.run(ctx, job, gate, event)
	}
	if cause := problem.In(err); cause != nil && cause.Final {
		result.Action, err = transaction.Fail{Problem: cause}, nil
	} else if cause != nil {
		result.Action, err = transaction.Wait{Problem: cause}, nil
	}
	if failure, ok := result.Action.(transaction.Fail); ok {
		m.Abandon(string(failure.Problem.Reason))
	}
	m.close()
	return result, err
}

// open takes the transaction in hand, and returns the first event.
func (m *Machine) open(ctx context.Context, job Job, gate Gate) (transaction.Event, error) {
	if m.record == nil && (m.stored || m.MayBeStored) {
		if err := m.load(ctx); err != nil {
			return nil, err
		}
	}
	if m.record != nil {
		return m.resume(ctx, job)
	}
	if denial := gate.Allow(job.Lane()); denial != nil {
		return nil, denial
	}
	record, err := job.Begin(ctx)
	if err != nil {
		return nil, err
	}
	m.record, m.state, m.operation = record, transaction.State{Request: requestType(record.Spec.Operation)}, record.Spec.Operation
	return transaction.Resume{}, nil
}

func (m *Machine) resume(ctx context.Context, job Job) (transaction.Event, error) {
	// The last turn's write may have failed.
	if err := m.save(ctx); err != nil && !errors.Is(err, errSuperseded) && !errors.Is(err, errVanished) {
		return nil, err
	}
	refusal := job.Resume(m.record)
	switch cause := problem.In(refusal); {
	case m.vanished:
		return transaction.Stop{Problem: m.vanishedProblem()}, nil
	case m.unsent:
		m.unsent = false
		return transaction.NotDelivered{Problem: cmp.Or(cause, goOnAt(job.Env().Now))}, nil
	case m.state.Phase == transaction.Rejecting || m.state.Phase == transaction.Failed:
		return transaction.Resume{}, nil
	case cause != nil && cause.Final:
		return transaction.Stop{Problem: cause}, nil
	}
	return transaction.Resume{}, refusal
}

func (m *Machine) run(ctx context.Context, job Job, gate Gate, event transaction.Event) (result Result, err error) {
	for step := 1; ; step++ {
		env, before := job.Env(), m.state
		var action transaction.Action
		m.state, action = transaction.Step(before, event, env)
		m.witness(event, &before)
		if m.state.Phase != before.Phase {
			trace.From(ctx).PhaseChanged(before.Phase, &m.state)
		}
		result.Deadline = m.state.Deadline(&env.Settings)
		if err := m.keepRecord(ctx, event, &before, action); err != nil {
			m.state.ConfirmCount = before.ConfirmCount // No certConf leaves, but the certificate is saved.
			return result, cmp.Or(m.save(ctx), err)
		}

		switch action.(type) {
		case transaction.Deliver:
			result.Action = action // The request's status is the last write.
			return result, nil
		case transaction.Send, transaction.Probe, transaction.Judge:
			if denial := gate.Allow(laneOf(&m.state, action)); denial != nil {
				m.state, result.Deadline = before, before.Deadline(&env.Settings)
				return result, denial
			}
			if step >= maxSteps {
				_, m.unsent = action.(transaction.Send)
				return result, goOnAt(env.Now) // The next turn saves the state.
			}
		}
		event, err = m.carryOut(ctx, job, action, &result)
		switch {
		case errors.Is(err, errSuperseded) && step < maxSteps:
			if event, err = m.resume(ctx, job); err != nil {
				return result, err
			}
		case errors.Is(err, errVanished):
			event = transaction.Stop{Problem: m.vanishedProblem()}
		case err != nil || event == nil:
			return result, err
		}
	}
}

// carryOut saves the state, and only then acts. It returns the next event, or nil if the turn is over.
func (m *Machine) carryOut(ctx context.Context, job Job, action transaction.Action, result *Result) (transaction.Event, error) {
	send, sends := action.(transaction.Send)
	// A request is composed first, so that one that cannot be made leaves no trace.
	composeFirst := sends && send.Message == transaction.Request
	if composeFirst {
		if err := job.Compose(ctx, &m.state); err != nil {
			return notComposed(err), nil
		}
	}
	if err := m.save(ctx); err != nil {
		m.unsent = sends && !errors.Is(err, errSuperseded) && !errors.Is(err, errVanished)
		return nil, err
	}
	switch action.(type) {
	case transaction.Send:
		if !composeFirst {
			if err := job.Compose(ctx, &m.state); err != nil {
				return notComposed(err), nil
			}
		}
		result.Sent = true
		return job.Send(ctx, &m.state), nil
	case transaction.Probe:
		result.Sent = true
		return job.Probe(ctx, &m.state), nil
	case transaction.Judge:
		return job.Judge(ctx, &m.state), nil
	default:
		result.Action = action
		return nil, nil
	}
}

func notComposed(err error) transaction.Event {
	cause := problem.In(err)
	if cause == nil {
		cause = problem.Pending(problem.InternalError, problem.InCluster, "%s", pkicmp.Plain(err.Error(), 300))
		cause.Quiet = true // An error of the API server passes.
	}
	return transaction.NotDelivered{Problem: cause}
}

// goOnAt is a wait that only gives other requests their turn.
func goOnAt(now time.Time) *problem.Problem {
	return &problem.Problem{Reason: problem.Queued, Quiet: true, Until: now}
}

// witness accounts for the certificate in a response.
func (m *Machine) witness(event transaction.Event, before *transaction.State) {
	m.id = m.state.ID
	response, ok := event.(*transaction.Response)
	if !ok || !response.Certificate.Exists() || bytes.Equal(response.Certificate.Hash, before.Certificate.Hash) {
		return
	}
	seen := Sighting{Serial: response.Certificate.Serial, TransactionID: before.ID}
	received := seen
	if chain := response.Certificate.Chain; len(chain) > 0 {
		received.DER = chain[0]
	}
	m.Witness.Received(received)
	if bytes.Equal(response.Certificate.Hash, m.state.Certificate.Hash) {
		m.held = seen
	} else {
		m.Witness.Undelivered(seen, string(problem.UnverifiedResponse))
	}
}

// close lets go of a transaction that can be read back, or that never began.
func (m *Machine) close() {
	if m.record == nil || m.Store == nil || m.vanished {
		return
	}
	if m.saved == nil && !m.state.MayBeServed() {
		m.record, m.operation, m.id = nil, "", nil
	} else if !m.unsaved() && !m.unsent {
		m.record = nil
	}
	if m.record == nil {
		m.state, m.saved = transaction.State{}, nil
	}
}

// Delivered tells the Machine which certificate is in the request's status.
func (m *Machine) Delivered(serial string) {
	if m.held.Serial == serial {
		m.held = Sighting{}
	}
}

// Abandon reports the certificate in hand, if there is one, as one that will not be delivered.
func (m *Machine) Abandon(why string) {
	if m.held.Serial != "" {
		m.Witness.Undelivered(m.held, why)
	}
	m.held = Sighting{}
}
