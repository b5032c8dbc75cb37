package testca

import (
	"bytes"
	"crypto/x509"
	"slices"
	"sync"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// transaction is one enrollment, from its request to its pkiconf.
type transaction struct {
	signer *x509.Certificate // Nil under a MAC.
	path   string

	mu     sync.Mutex
	order  *order
	steps  []step
	delay  *delay
	issued *Certificate
	done   bool
}

// step is a served message, kept to recognize and replay it.
type step struct {
	request pkicmp.BodyType
	// key is an enrollment's senderNonce, or the recipNonce of what follows it.
	key []byte

	answer      pkicmp.Body
	issuer      *Identity
	senderNonce []byte
	// recipNonce is set where the answer does not echo the request's nonce.
	recipNonce []byte
	implicit   bool
}

// delay is an answer that the client must poll for.
type delay struct {
	confirmation bool
	id           int64
	requestNonce []byte
	polls        int
}

func (ca *CA) transaction(id string) *transaction {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	return ca.transactions[id]
}

// open returns the exchange's transaction, locked, and whether it was there before.
func (x *Exchange) open() (tx *transaction, repeated bool) {
	ca, id := x.ca, x.TransactionID()
	ca.mu.Lock()
	tx, repeated = ca.transactions[id]
	if repeated && x.Behavior.RepeatedRequest != Forgotten {
		ca.mu.Unlock()
		tx.mu.Lock()
		return tx, true
	}
	defer ca.mu.Unlock()
	tx = &transaction{signer: x.Signer, path: x.HTTP.URL.Path}
	tx.mu.Lock()
	ca.transactions[id] = tx
	return tx, false
}

func (x *Exchange) enroll() {
	tx, repeated := x.open()
	defer tx.mu.Unlock()
	nonce := x.Request.Header.SenderNonce
	if repeated {
		if first := tx.steps[0]; x.Behavior.RepeatedRequest != Replay || tx.sameClient(x) && bytes.Equal(first.key, nonce) {
			x.repeat(first, x.Behavior.RepeatedRequest)
		} else {
			x.repeat(first, TransactionIDInUse)
		}
		return
	}

	var refused *refusal
	var next step
	switch tx.order, refused = x.takeOrder(); {
	case refused != nil:
		next, tx.done = step{answer: tx.order.answer(rejection(refused.failInfo, refused.text))}, true
	case x.Behavior.DelayEnrollment == 0:
		next = x.deliver(tx)
	case x.Behavior.WaitByError:
		next = tx.waitByError(x, false)
	default:
		tx.delay = &delay{id: tx.order.id, requestNonce: bytes.Clone(nonce)}
		next.answer = tx.order.answer(pkicmp.StatusInfo{Status: pkicmp.Waiting})
	}
	tx.advance(x, nonce, next)
}

func (tx *transaction) waitByError(x *Exchange, confirmation bool) step {
	tx.delay = &delay{confirmation: confirmation, id: -1, requestNonce: bytes.Clone(x.Request.Header.SenderNonce)}
	return step{answer: &pkicmp.ErrorReport{StatusInfo: pkicmp.StatusInfo{Status: pkicmp.Waiting}}}
}

func (tx *transaction) sameClient(x *Exchange) bool {
	return x.Signer.Equal(tx.signer) && x.HTTP.URL.Path == tx.path
}

func (tx *transaction) advance(x *Exchange, key []byte, next step) {
	next.request, next.key, next.issuer, next.senderNonce = x.Type(), bytes.Clone(key), x.issuer, pkicmp.NewNonce()
	tx.steps = append(tx.steps, next)
	x.send(next)
}

func (x *Exchange) send(s step) {
	x.issuer = s.issuer
	x.Reply(s.answer)
	header := &x.Response.Header
	header.SenderNonce = bytes.Clone(s.senderNonce)
	if s.recipNonce != nil {
		header.RecipNonce = bytes.Clone(s.recipNonce)
	}
	if s.implicit {
		header.GeneralInfo = append(header.GeneralInfo, pkicmp.ImplicitConfirmInfo())
	}
}

const generatedText = "Got request with status GENERATED (40), NEW, FAILED or INPROCESS required"

func (x *Exchange) repeat(served step, treatment Repeat) {
	switch treatment {
	case Replay:
		x.send(served)
	case Forgotten:
		x.Fail(pkicmp.BadRequest, "unknown transaction")
	case TransactionIDInUse:
		x.Fail(pkicmp.TransactionIDInUse, "the transaction ID is in use")
	case CertConfirmed:
		x.Fail(pkicmp.CertConfirmed, "the certificate is already confirmed")
	case BadRecipientNonce:
		x.Fail(pkicmp.BadRecipientNonce, "recipNonce is not our last senderNonce")
	case Generated:
		x.Fail(pkicmp.BadRequest, generatedText)
	}
}

// followUp serves a pollReq or a certConf.
func (x *Exchange) followUp() {
	tx := x.ca.transaction(x.TransactionID())
	if tx == nil {
		x.repeat(step{}, Forgotten)
		return
	}
	tx.mu.Lock()
	defer tx.mu.Unlock()
	echoed := x.Request.Header.RecipNonce
	served := slices.IndexFunc(tx.steps, func(s step) bool { return s.request == x.Type() && bytes.Equal(s.key, echoed) })
	switch {
	case !tx.sameClient(x):
		x.Fail(pkicmp.NotAuthorized, "the transaction began with other credentials or at another path")
	case served >= 0 && x.Type() == pkicmp.TypePollReq:
		x.repeat(tx.steps[served], x.Behavior.RepeatedPoll)
	case served >= 0:
		x.repeat(tx.steps[served], x.Behavior.RepeatedConfirm)
	case !bytes.Equal(echoed, tx.steps[len(tx.steps)-1].senderNonce):
		x.repeat(step{}, BadRecipientNonce)
	default:
		serve := x.confirm
		if x.Type() == pkicmp.TypePollReq {
			serve = x.poll
		}
		if next, refused := serve(tx); refused != nil {
			x.Fail(refused.failInfo, refused.text)
		} else {
			tx.advance(x, echoed, next)
		}
	}
}

func (x *Exchange) poll(tx *transaction) (next step, refused *refusal) {
	b, delayed := &x.Behavior, tx.delay
	if delayed == nil {
		return next, refuse(pkicmp.BadRequest, "there is nothing to poll for")
	}
	if !slices.Equal(x.Request.Body.(*pkicmp.PollRequest).IDs, []int64{delayed.id}) {
		return next, refuse(pkicmp.BadRequest, "wrong certReqId")
	}
	delayed.polls++
	switch {
	case delayed.confirmation && delayed.polls >= b.DelayConfirmation:
		next.answer = &pkicmp.Confirmed{}
	case !delayed.confirmation && delayed.polls >= b.DelayEnrollment:
		next = x.deliver(tx)
	default:
		return step{answer: &pkicmp.PollResponse{Waits: []pkicmp.PollWait{{ID: delayed.id, CheckAfter: b.CheckAfter}}}}, nil
	}
	if b.FinalEchoesRequest {
		next.recipNonce = delayed.requestNonce
	}
	tx.delay = nil
	return next, nil
}

func (x *Exchange) confirm(tx *transaction) (next step, refused *refusal) {
	if tx.issued == nil || tx.done {
		return next, refuse(pkicmp.BadRequest, "there is nothing to confirm")
	}
	state, why := Rejected, pkicmp.StatusInfo{} // An empty certConf rejects all.
	if statuses := x.Request.Body.(*pkicmp.CertConfirm).Statuses; len(statuses) > 0 {
		status := statuses[0]
		switch {
		case len(statuses) > 1 || status.ID != tx.order.id:
			return next, refuse(pkicmp.BadRequest, "wrong certReqId")
		case !bytes.Equal(status.Hash, certHash(tx.issued.Certificate)):
			return next, refuse(pkicmp.BadCertID, "wrong certHash")
		case status.StatusInfo == nil || status.StatusInfo.Status == pkicmp.Accepted:
			state = Confirmed
		default:
			why = *status.StatusInfo
		}
	}
	tx.done = true
	x.ca.Ledger.settle(tx.issued, state, why)
	if x.Behavior.DelayConfirmation > 0 {
		return tx.waitByError(x, true), nil
	}
	return step{answer: &pkicmp.Confirmed{}}, nil
}
