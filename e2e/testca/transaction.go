package testca

import (
	"bytes"
	"crypto/x509"
	"slices"
	"sync"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// transaction is one enrollment, from its request to its pkiconf, or one revocation.
type transaction struct {
	signer *x509.Certificate // Nil under a MAC.
	path   string

	mu        sync.Mutex
	order     *order
	steps     []step
	delay     *delay
	issued    *Certificate
	confirmBy time.Time
	done      bool
}

// step is a served message, kept to recognize and replay it.
type step struct {
	request pkicmp.BodyType
	// key is the first request's senderNonce, or the followUpKey of what follows it.
	key []byte

	// response is nil if the request got a web page.
	response    pkicmp.Body
	httpStatus  int
	issuer      *Identity
	senderNonce []byte
	// recipNonce is set where the response does not echo the request's nonce.
	recipNonce []byte
	implicit   bool
	confirmBy  time.Time
}

// delay is a response that the client must poll for.
type delay struct {
	request      pkicmp.BodyType
	requestNonce []byte
	// certReqID is the request's, and pollID what a pollReq must name.
	certReqID, pollID int64
	polls             int
	finish            func(*Exchange) (step, *refusal)
}

func (ca *CA) transaction(id string) *transaction {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	return ca.transactions[id]
}

// open returns the exchange's transaction, locked. It has no steps unless it was there before and
// was not to be replaced.
func (x *Exchange) open(replace bool) *transaction {
	ca, id := x.ca, x.TransactionID()
	ca.mu.Lock()
	if tx := ca.transactions[id]; tx != nil && !replace {
		ca.mu.Unlock()
		tx.mu.Lock()
		return tx
	}
	defer ca.mu.Unlock()
	tx := &transaction{signer: x.Signer, path: x.HTTP.URL.Path}
	tx.mu.Lock()
	ca.transactions[id] = tx
	return tx
}

func (x *Exchange) enroll() {
	b, nonce := &x.Behavior, x.Request.Header.SenderNonce
	tx := x.open(b.RepeatedRequest == IssueAgain)
	defer tx.mu.Unlock()
	if len(tx.steps) > 0 {
		if first := tx.steps[0]; b.RepeatedRequest != Replay || tx.sameClient(x) && bytes.Equal(first.key, nonce) {
			x.repeat(first, b.RepeatedRequest)
		} else {
			x.repeat(first, TransactionIDInUse)
		}
		return
	}

	var refused *refusal
	var next step
	deliver := func(x *Exchange) (step, *refusal) { return x.deliver(tx) }
	switch tx.order, refused = x.takeOrder(); {
	case refused != nil:
		tx.done = true
	case b.DelayEnrollment == 0:
		next, refused = deliver(x)
	case b.WaitByError:
		next = tx.waitByError(x, deliver)
	default:
		next.response = tx.order.response(tx.wait(x, tx.order.id, deliver))
	}
	tx.advance(x, nonce, next, refused)
}

// wait puts off the response until it has been polled for, and returns the status that says so.
func (tx *transaction) wait(x *Exchange, pollID int64, finish func(*Exchange) (step, *refusal)) pkicmp.StatusInfo {
	tx.delay = &delay{
		request: x.Type(), requestNonce: bytes.Clone(x.Request.Header.SenderNonce),
		certReqID: x.certReqID(), pollID: pollID, finish: finish,
	}
	return pkicmp.StatusInfo{Status: pkicmp.Waiting, Text: freeText(x.Behavior.WaitingText[x.Type()])}
}

func (tx *transaction) waitByError(x *Exchange, finish func(*Exchange) (step, *refusal)) step {
	return step{response: &pkicmp.ErrorReport{StatusInfo: tx.wait(x, -1, finish)}}
}

func (tx *transaction) sameClient(x *Exchange) bool {
	return x.Signer.Equal(tx.signer) && x.HTTP.URL.Path == tx.path
}

// advance sends and keeps the next step, whose response is the refusal if there is one.
func (tx *transaction) advance(x *Exchange, key []byte, next step, refused *refusal) {
	if refused != nil {
		x.refuse(refused)
		if next.httpStatus = x.Status; x.Response != nil {
			next.response = x.Response.Body
		}
	}
	next.request, next.key, next.issuer, next.senderNonce = x.Type(), bytes.Clone(key), x.issuer, x.newNonce()
	tx.steps = append(tx.steps, next)
	x.send(next)
}

func (x *Exchange) send(s step) {
	if s.response == nil {
		x.HTTPError(s.httpStatus, 0)
		return
	}
	x.issuer = s.issuer
	x.Reply(s.response)
	header := &x.Response.Header
	header.SenderNonce = bytes.Clone(s.senderNonce)
	if s.recipNonce != nil {
		header.RecipNonce = bytes.Clone(s.recipNonce)
	}
	if s.implicit {
		header.GeneralInfo = append(header.GeneralInfo, pkicmp.ImplicitConfirmInfo())
	}
	if !s.confirmBy.IsZero() {
		header.Time = time.Now()
		header.GeneralInfo = append(header.GeneralInfo, pkicmp.ConfirmWaitTimeInfo(s.confirmBy))
	}
}

const generatedText = "Got request with status GENERATED (40), NEW, FAILED or INPROCESS required"

func (x *Exchange) repeat(served step, treatment Repeat) {
	switch treatment {
	case Replay:
		x.send(served)
	case Forgotten:
		x.refuseFollowUp(refuse(pkicmp.BadRequest, "unknown transaction").because(UnknownTransaction))
	case TransactionIDInUse:
		x.Fail(pkicmp.TransactionIDInUse, "the transaction ID is in use")
	case CertConfirmed:
		x.Fail(pkicmp.CertConfirmed, "the certificate is already confirmed")
	case BadRecipientNonce:
		x.refuseFollowUp(refuse(pkicmp.BadRecipientNonce, "recipNonce is not our last senderNonce"))
	case Generated:
		x.refuse(refuse(pkicmp.BadRequest, generatedText).because(SpentSecret))
	}
}

func (x *Exchange) refuseFollowUp(refused *refusal) {
	if x.Type() == pkicmp.TypeCertConf && x.Behavior.AlwaysConfirms {
		x.Reply(&pkicmp.Confirmed{})
	} else {
		x.refuse(refused)
	}
}

// followUpKey is what a repeated pollReq or certConf has in common with the first.
func (x *Exchange) followUpKey() []byte {
	header := &x.Request.Header
	if len(header.RecipNonce) == 0 && x.Type() == pkicmp.TypePollReq {
		return header.SenderNonce
	}
	return header.RecipNonce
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
	key := x.followUpKey()
	served := slices.IndexFunc(tx.steps, func(s step) bool { return s.request == x.Type() && bytes.Equal(s.key, key) })
	switch {
	case !tx.done && !tx.confirmBy.IsZero() && !time.Now().Before(tx.confirmBy):
		x.repeat(step{}, Forgotten)
	case !tx.sameClient(x):
		x.Fail(pkicmp.NotAuthorized, "the transaction began with other credentials or at another path")
	case served >= 0 && x.Type() == pkicmp.TypePollReq:
		x.repeat(tx.steps[served], x.Behavior.RepeatedPoll)
	case served >= 0:
		x.repeat(tx.steps[served], x.Behavior.RepeatedConfirm)
	case !bytes.Equal(x.Request.Header.RecipNonce, tx.steps[len(tx.steps)-1].senderNonce):
		x.repeat(step{}, BadRecipientNonce)
	case x.Type() == pkicmp.TypePollReq:
		x.poll(tx, key)
	default:
		if next, refused := x.confirm(tx); refused != nil {
			x.refuseFollowUp(refused)
		} else {
			tx.advance(x, key, next, nil)
		}
	}
}

func (d *Delivery) pollsFor(request pkicmp.BodyType) int {
	switch request {
	case pkicmp.TypeCertConf:
		return d.DelayConfirmation
	case pkicmp.TypeRR:
		return d.DelayRevocation
	default:
		return d.DelayEnrollment
	}
}

func (x *Exchange) poll(tx *transaction, key []byte) {
	b, delayed := &x.Behavior, tx.delay
	if delayed == nil {
		x.Fail(pkicmp.BadRequest, "there is nothing to poll for")
		return
	}
	if !slices.Equal(x.Request.Body.(*pkicmp.PollRequest).IDs, []int64{delayed.pollID}) {
		x.Fail(pkicmp.BadRequest, "wrong certReqId")
		return
	}
	delayed.polls++
	if delayed.polls < b.pollsFor(delayed.request) {
		tx.advance(x, key, step{response: &pkicmp.PollResponse{Waits: []pkicmp.PollWait{{ID: delayed.pollID, CheckAfter: b.CheckAfter}}}}, nil)
		return
	}
	tx.delay, x.polledFor = nil, delayed
	next, refused := delayed.finish(x)
	if b.FinalEchoesRequest {
		next.recipNonce = delayed.requestNonce
	}
	tx.advance(x, key, next, refused)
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
		case !hashMatches(status, x.Request.Header.Version, tx.issued.Certificate):
			return next, refuse(pkicmp.BadCertID, "wrong certHash")
		case status.StatusInfo == nil || status.StatusInfo.Status == pkicmp.Accepted:
			state = Confirmed
		default:
			why = *status.StatusInfo
		}
	}
	tx.done = true
	x.ca.Ledger.settle(tx.issued, state, why)
	confirmed := step{response: &pkicmp.Confirmed{}}
	if x.Behavior.DelayConfirmation > 0 {
		return tx.waitByError(x, func(*Exchange) (step, *refusal) { return confirmed, nil }), nil
	}
	return confirmed, nil
}
