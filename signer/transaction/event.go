package transaction

import (
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// Event is something that happened to a transaction.
type Event interface{ isEvent() }

// Resume starts or continues a transaction. Nothing is known of a message that was outstanding.
type Resume struct{}

// NotDelivered is a message that no CMP server got. A final Problem ends the transaction.
type NotDelivered struct{ Problem *problem.Problem }

// NoResponse is a message that may have been served, though no CMP message came back.
type NoResponse struct{ Problem *problem.Problem }

// Probed is the result of [Probe]. Its Problem is nil if the server is up.
type Probed struct{ Problem *problem.Problem }

// Judged is the result of [Judge] for a saved certificate.
type Judged struct{ Verdict }

// Stop ends a transaction for an outside reason. The CA is told of a certificate that it need not keep.
type Stop struct{ Problem *problem.Problem }

// Response is a CMP message from the CA, reduced to what decides the next step.
// It is also the result of [Judge] for a kept response.
type Response struct {
	Kind         Kind
	Verification Verification
	// VerifyErr says why the response is not Verified, or why its Kind is Unexpected.
	VerifyErr string
	Protected bool

	// Status holds the CA's own words, bounded. Advice is what they point to.
	Status, Advice string
	Suspect        problem.Suspect
	FailInfo       pkicmp.FailInfo

	Sender          pkicmp.Name
	SenderNonce     []byte
	SignerChain     [][]byte
	CertReqID       int64
	CheckAfter      time.Duration
	ImplicitConfirm bool
	ConfirmWaitTime time.Time

	// Certificate is zero if the response holds none.
	Certificate Certificate
	// CertificateDER is for the inventory, which also takes one that is not believed.
	CertificateDER []byte
	Verdict        Verdict
	// DER is what to keep of an Unauthorized response.
	DER []byte
}

// Kind is what a response says.
type Kind int

// The kinds of response.
const (
	// Unexpected does not fit the message that was sent.
	Unexpected Kind = iota
	// Granted is an ip, cp, kup or rp that does not reject, or a pkiconf.
	Granted
	// Waiting is status waiting, or a pollRep.
	Waiting
	// Rejection is an ip, cp, kup or rp with status rejection.
	Rejection
	// Error is an error message.
	Error
)

// Verification is how far a response can be believed.
type Verification int

// The values of Verification.
const (
	// Foreign has another transaction's ID or nonce.
	Foreign Verification = iota
	// Unauthenticated lacks our ID, our nonce or protection, or its protection is wrong.
	Unauthenticated
	// Unauthorized has our ID and nonce, and fails only on cmpTrust or a validation setting.
	Unauthorized
	// Verified passes every check.
	Verified
)

// Verdict is the judgement of a certificate. Both texts are empty if it can be delivered.
type Verdict struct {
	NotAfter time.Time
	// Refusal says why it is not the certificate that was asked for.
	Refusal string
	// Untrusted says why it does not chain to cmpTrust.
	Untrusted string
}

func (Resume) isEvent()       {}
func (NotDelivered) isEvent() {}
func (NoResponse) isEvent()   {}
func (Probed) isEvent()       {}
func (Judged) isEvent()       {}
func (Stop) isEvent()         {}
func (*Response) isEvent()    {}

// Action is what the caller does once it has saved the state.
type Action interface{ isAction() }

// Send sends a message. Its result is a [Response], [NoResponse] or [NotDelivered].
type Send struct{ Message Message }

// Probe finds out, without CMP, whether the server is up.
type Probe struct{}

// Judge judges the kept response or the saved certificate by the issuer as it is now.
type Judge struct{}

// Wait ends the turn. The next one starts with [Resume].
type Wait struct{ Problem *problem.Problem }

// Deliver ends the transaction in success. The state need not be saved: the request's status follows.
type Deliver struct {
	// Unconfirmed is a warning that the CA has not acknowledged our certConf, or is empty.
	Unconfirmed string
	// AlreadyRevoked is true for an rr that the CA had no need of.
	AlreadyRevoked bool
}

// Fail ends the transaction in failure.
type Fail struct{ Problem *problem.Problem }

func (Send) isAction()    {}
func (Probe) isAction()   {}
func (Judge) isAction()   {}
func (Wait) isAction()    {}
func (Deliver) isAction() {}
func (Fail) isAction()    {}

// Message is one of the messages that we send.
type Message string

// The messages.
const (
	Request       Message = "request"
	PollReq       Message = "pollReq"
	CertConf      Message = "certConf"
	RejectingConf Message = "rejecting certConf"
)

// Outstanding is the message that the state sends next, or waits for a response to.
func (s *State) Outstanding() Message {
	switch {
	case s.Phase == Rejecting:
		return RejectingConf
	case s.Delay != nil:
		return PollReq
	case s.Phase == Issued:
		return CertConf
	}
	return Request
}
