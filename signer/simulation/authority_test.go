package simulation

import (
	"bytes"
	"time"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/ca"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

// authority is the test CA without its cryptography and its encoding.
type authority struct {
	world  *world
	habits testca.Behavior

	dealings     map[string]*dealing
	certificates []*certificate
	// spent holds the requests whose one-time password is used up.
	spent map[*request]bool
}

// dealing is a transaction, as the CA has it.
type dealing struct {
	request  *request
	implicit bool
	first    transaction.Response
	// replies holds the response to each follow-up, by the nonce that it echoed.
	replies     map[string]transaction.Response
	lastNonce   []byte
	pollsLeft   int
	certificate *certificate
	confirmed   bool
}

// certificate is one that the CA issued, with all that became of it.
type certificate struct {
	transaction.Certificate
	request  *request
	issuedAt time.Time
	wrong    bool

	confirmed, rejected bool
	// confirmationLeft is true once a certConf may have left, and confirmationRefused once one was refused.
	confirmationLeft, confirmationRefused bool
	// seenBy lists the controllers that a response with it has reached.
	seenBy                 []*controller
	saved, logged, counted bool

	record *v1alpha1.IssuedCertificate
	// recordFailed is true if a write of it has, and revocable if it has ever been in a case of automatic revocation.
	recordFailed, revocable bool
}

func newAuthority(w *world, habits testca.Behavior) authority {
	if w.chance(0.3) {
		habits.DelayEnrollment, habits.CheckAfter = w.random.IntN(4), pick[int64](w, 0, 10, 3600)
	}
	if w.chance(0.1) {
		habits.DelayConfirmation = 1 + w.random.IntN(2)
	}
	if w.chance(0.2) {
		habits.RepeatedPoll, habits.RepeatedConfirm = testca.BadRecipientNonce, pick(w, testca.Forgotten, testca.CertConfirmed)
	}
	habits.UnconfirmedStaysValid = w.chance(0.5)
	habits.DeclineImplicit, habits.ConfirmUnderOtherSecret = w.chance(0.1), w.chance(0.05)
	return authority{world: w, habits: habits, dealings: map[string]*dealing{}, spent: map[*request]bool{}}
}

// serve acts on a message, as the client's state describes it.
func (a *authority) serve(r *request, sent *transaction.State) transaction.Response {
	w := a.world
	if w.strikes(caForgets) {
		w.logf("the CA forgets its transactions")
		clear(a.dealings)
		w.ledger.forgot = true
	}
	if sent.Outstanding() == transaction.Request {
		return a.enroll(r, sent)
	}
	d := a.dealings[string(sent.ID)]
	if wait := a.habits.ConfirmWaitTime; d != nil && d.certificate != nil && !d.confirmed && !a.habits.UnconfirmedStaysValid && wait > 0 && w.now.Sub(d.certificate.issuedAt) > wait {
		d = nil
	}
	polls, treatment := sent.Outstanding() == transaction.PollReq, a.habits.RepeatedConfirm
	if polls {
		treatment = a.habits.RepeatedPoll
	}
	var earlier transaction.Response
	var repeated bool
	if d != nil {
		earlier, repeated = d.replies[string(sent.PeerNonce)]
	}
	fits := d != nil && !repeated && bytes.Equal(sent.PeerNonce, d.lastNonce) &&
		(polls || d.certificate != nil && bytes.Equal(d.certificate.Hash, sent.Certificate.Hash))
	switch {
	case !fits && !polls && a.habits.AlwaysConfirms:
		return a.pkiconf()
	case repeated:
		return a.repeat(earlier, treatment)
	case !fits:
		return a.refuse(pkicmp.BadRequest)
	}
	reply := a.followUp(d, sent)
	d.replies[string(sent.PeerNonce)], d.lastNonce = reply, reply.SenderNonce
	return reply
}

func (a *authority) enroll(r *request, sent *transaction.State) transaction.Response {
	if d := a.dealings[string(sent.ID)]; d != nil && a.habits.RepeatedRequest != testca.IssueAgain {
		return a.repeat(d.first, a.habits.RepeatedRequest)
	}
	if a.habits.OneTimeSecret && a.spent[r] {
		return a.refuse(pkicmp.BadRequest)
	}
	d := &dealing{
		request: r, implicit: sent.ImplicitConfirm && !a.habits.DeclineImplicit,
		replies: map[string]transaction.Response{}, pollsLeft: a.habits.DelayEnrollment,
	}
	a.dealings[string(sent.ID)], a.spent[r] = d, true
	if d.first = a.respond(transaction.Waiting); d.pollsLeft == 0 {
		d.first = a.issue(d)
	}
	d.lastNonce = d.first.SenderNonce
	return d.first
}

func (a *authority) followUp(d *dealing, sent *transaction.State) transaction.Response {
	switch sent.Outstanding() {
	case transaction.PollReq:
		d.pollsLeft--
	case transaction.CertConf:
		d.confirmed, d.certificate.confirmed, d.pollsLeft = true, true, a.habits.DelayConfirmation
	default:
		d.certificate.rejected = true
	}
	switch {
	case d.pollsLeft > 0:
		return a.respond(transaction.Waiting)
	case d.certificate == nil:
		return a.issue(d)
	}
	return a.pkiconf()
}

func (a *authority) issue(d *dealing) transaction.Response {
	w := a.world
	number := len(a.certificates) + 1<<8
	der := []byte{0x30, 6, 0x30, 4, 2, 2, byte(number >> 8), byte(number)} // As much of a certificate as its serial needs.
	d.certificate = &certificate{Certificate: ca.Identify(der), request: d.request, issuedAt: w.now, confirmed: d.implicit, wrong: w.strikes(wrongCertificate)}
	d.certificate.Chain = [][]byte{der}
	a.certificates = append(a.certificates, d.certificate)
	w.logf("the CA issues %s for %s", d.certificate.Serial, d.request.name)

	response := a.respond(transaction.Granted)
	response.Certificate, response.CertificateDER, response.ImplicitConfirm = d.certificate.Certificate, der, d.implicit
	if wait := a.habits.ConfirmWaitTime; wait > 0 && !d.implicit {
		response.ConfirmWaitTime = w.now.Add(wait)
	}
	return response
}

func (a *authority) bySerial(serial string) *certificate {
	for _, c := range a.certificates {
		if c.Serial == serial {
			return c
		}
	}
	return nil
}

func (a *authority) respond(kind transaction.Kind) transaction.Response {
	return transaction.Response{
		Kind: kind, Verification: transaction.Verified, Protected: true,
		SenderNonce: a.world.nonce(), CheckAfter: time.Duration(a.habits.CheckAfter) * time.Second,
	}
}

func (a *authority) pkiconf() transaction.Response {
	response := a.respond(transaction.Granted)
	if a.habits.ConfirmUnderOtherSecret {
		response.Verification = transaction.Unauthenticated
	}
	return response
}

func (a *authority) refuse(failInfo pkicmp.FailInfo) transaction.Response {
	response := a.respond(transaction.Error)
	response.FailInfo, response.Status = failInfo, failInfo.String()
	if a.habits.UnprotectedErrors || a.habits.UnprotectedAuthErrors && failInfo == pkicmp.BadMessageCheck {
		response.Verification, response.Protected = transaction.Unauthenticated, false
	}
	return response
}

func (a *authority) repeat(earlier transaction.Response, treatment testca.Repeat) transaction.Response {
	switch treatment {
	case testca.Replay:
		return earlier
	case testca.TransactionIDInUse:
		return a.refuse(pkicmp.TransactionIDInUse)
	case testca.CertConfirmed:
		return a.refuse(pkicmp.CertConfirmed)
	case testca.BadRecipientNonce:
		return a.refuse(pkicmp.BadRecipientNonce)
	default:
		return a.refuse(pkicmp.BadRequest)
	}
}
