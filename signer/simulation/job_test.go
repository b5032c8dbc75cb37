package simulation

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

const timeout = 30 * time.Second

var (
	errUnreachable = &problem.Problem{Reason: problem.Unreachable, Fault: problem.InConnection, Message: "cannot connect", Summary: "cannot connect"}
	errNoResponse  = &problem.Problem{Reason: problem.NoResponse, Fault: problem.InServer, Message: "no response", Summary: "no response"}
)

// job is one turn's signer.Job: the issuer as it was when the turn began, and the network.
type job struct {
	*worker
	settings  transaction.Settings
	untrusted bool
}

func (*job) Lane() signer.Lane { return signer.Enrollment }

func (*job) Begin(context.Context) (*v1alpha1.CMPTransaction, error) {
	return &v1alpha1.CMPTransaction{Spec: v1alpha1.TransactionSpec{Operation: v1alpha1.OperationP10CR}}, nil
}

func (*job) Resume(*v1alpha1.CMPTransaction) error { return nil }

func (j *job) Env() *transaction.Env {
	return &transaction.Env{Settings: j.settings, Now: j.world.now, Changed: j.changed, NewID: j.world.nonce(), NewNonce: j.world.nonce()}
}

func (*job) Compose(context.Context, *transaction.State) error { return nil }

func (j *job) Probe(context.Context, *transaction.State) transaction.Event {
	w := j.world
	w.ledger.count(&w.ledger.messages)
	if j.pass(time.Millisecond, time.Second); w.outage == deadCA || w.strikes(connectionFails) {
		return transaction.Probed{Problem: errUnreachable}
	}
	return transaction.Probed{}
}

func (j *job) Send(_ context.Context, state *transaction.State) transaction.Event {
	w, sent := j.world, *state
	j.changed = false
	j.logf("sends a %s of transaction %x to %s", sent.Outstanding(), sent.ID, sent.URL)
	w.ledger.count(&w.ledger.messages)
	if !slices.Contains(j.settings.NamedURLs, sent.URL) {
		w.ledger.violate("a message went to %s, which the issuer does not name", sent.URL)
	}
	j.pass(time.Millisecond, 100*time.Millisecond)
	switch {
	case w.outage == deadCA || w.strikes(connectionFails):
		j.logf("cannot connect")
		return transaction.NotDelivered{Problem: errUnreachable}
	case w.outage == busyCA || w.strikes(caIsBusy):
		j.noteSent(&sent, false)
		return j.receive(&sent, w.ca.refuse(pkicmp.SystemUnavail))
	case w.outage == wrongPassword:
		j.noteSent(&sent, false)
		return j.receive(&sent, w.ca.refuse(pkicmp.BadMessageCheck))
	}

	j.noteSent(&sent, true)
	if w.strikes(requestArrivesLate) {
		w.after(w.duration(time.Second, 20*time.Minute), func() { w.ca.serve(j.request, &sent) })
		j.pass(timeout, timeout)
		j.logf("times out")
		return transaction.NoResponse{Problem: errNoResponse}
	}
	response := w.ca.serve(j.request, &sent)
	j.pass(time.Millisecond, 3*time.Second)
	switch {
	case w.strikes(responseLost), w.strikes(gatewayTimeout), w.outage == lossyCA:
		j.logf("the response is lost")
		return transaction.NoResponse{Problem: errNoResponse}
	case w.strikes(systemFailure):
		response = w.ca.refuse(pkicmp.SystemFailure)
	case w.strikes(nonceGarbled):
		response.Verification = transaction.Foreign
	}
	return j.receive(&sent, response)
}

func (j *job) noteSent(sent *transaction.State, mayBeServed bool) {
	switch {
	case sent.Outstanding() == transaction.CertConf:
		j.world.ca.bySerial(sent.Certificate.Serial).confirmationLeft = true
		j.world.checkRecorded(sent.Certificate.Serial, "confirmed")
	case sent.Outstanding() == transaction.Request && mayBeServed:
		j.world.ledger.noteSend(j.request)
	}
}

func (j *job) receive(sent *transaction.State, response transaction.Response) transaction.Event {
	w := j.world
	j.logf("gets %s, %s %s %s", [...]string{"unexpected", "granted", "waiting", "rejection", "error"}[response.Kind],
		[...]string{"not ours", "unauthenticated", "unauthorized", "verified"}[response.Verification], response.Status, response.Certificate.Serial)
	if response.Certificate.Exists() {
		seen := w.ca.bySerial(response.Certificate.Serial)
		seen.seenBy = append(seen.seenBy, j.controller)
	}
	if sent.Phase == transaction.Issued && response.Kind == transaction.Error && response.Verification == transaction.Verified &&
		!response.FailInfo.Any(pkicmp.SystemUnavail|pkicmp.SystemFailure) {
		w.ca.bySerial(sent.Certificate.Serial).confirmationRefused = true
	}
	return j.verify(response)
}

// verify judges a response by the turn's trust.
func (j *job) verify(response transaction.Response) *transaction.Response {
	w := j.world
	if response.Verification != transaction.Verified {
		return &response
	}
	if j.untrusted && w.ca.habits.SignMACResponses {
		w.ledger.kept = append(w.ledger.kept, response)
		response.Verification, response.DER = transaction.Unauthorized, binary.BigEndian.AppendUint32(nil, uint32(len(w.ledger.kept)-1))
	}
	if response.Certificate.Exists() {
		response.Verdict = j.verdict(response.Certificate.Serial)
	}
	return &response
}

func (j *job) verdict(serial string) transaction.Verdict {
	issued := j.world.ca.bySerial(serial)
	verdict := transaction.Verdict{NotAfter: issued.issuedAt.Add(90 * 24 * time.Hour)}
	switch {
	case issued.wrong:
		verdict.Refusal = "it is wrong"
	case j.untrusted:
		verdict.Untrusted = "its root is unknown"
	default:
		j.serial = serial
	}
	return verdict
}

func (j *job) Judge(_ context.Context, state *transaction.State) transaction.Event {
	if state.Phase == transaction.Unverified {
		return j.verify(j.world.ledger.kept[binary.BigEndian.Uint32(state.Response)])
	}
	return transaction.Judged{Verdict: j.verdict(state.Certificate.Serial)}
}
