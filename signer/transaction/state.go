// Package transaction is one CMP transaction as a pure function. [Step] takes the state and an event,
// and returns the next state and an action. It has no clock, network, randomness or storage.
//
// The caller saves the state, only then carries out the action, and gives Step the result as the
// next event. Each send is counted in the state that is saved before it, so whatever moment the
// process dies at, the stored state claims at least as much as happened.
//
// step.go has the dispatch. The rest follows the protocol: request.go, response.go, poll.go, confirm.go.
package transaction

import (
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// Phase is how far a transaction has come.
type Phase string

// The phases. A new transaction has none.
const (
	// Sent means that the CA may have the request.
	Sent Phase = "Sent"
	// TurnedAway means that the CA has not served the request.
	TurnedAway Phase = "TurnedAway"
	// Polling means that the CA has the request and told us to wait.
	Polling Phase = "Polling"
	// Unverified keeps a response that cmpTrust or a setting does not let us accept.
	Unverified Phase = "Unverified"
	// Untrusted keeps a certificate that does not chain to cmpTrust.
	Untrusted Phase = "Untrusted"
	// Issued keeps an accepted certificate, to be confirmed and delivered.
	Issued Phase = "Issued"
	// Rejecting means that we refuse the certificate and are telling the CA.
	Rejecting Phase = "Rejecting"
	// Failed is final.
	Failed Phase = "Failed"
)

// State is all that is known of a transaction. Step never changes what a field points to.
type State struct {
	// Request is the type of the first message: p10cr, ir, cr, kur or rr.
	Request pkicmp.BodyType
	Phase   Phase
	ID      []byte
	// IDReused is true if the request was turned away under this ID before.
	IDReused bool
	// URL is the endpoint that has, or may have, the request, without its query.
	URL string

	// SentAt is when the CA may first have taken the request.
	SentAt time.Time
	// MessageTime, Salt, SenderNonce and PeerName make a repeat the same bytes as the request.
	MessageTime time.Time
	Salt        []byte
	// SendCount counts the sends of the request that may have been served.
	SendCount int32
	// RepeatAt is the earliest time for the next of them.
	RepeatAt time.Time
	// ImplicitConfirm is true when we asked to skip certConf and the CA has not declined.
	ImplicitConfirm bool

	// SenderNonce belongs to our next or outstanding message.
	SenderNonce []byte
	// PeerNonce, PeerName and SignerChain are those of the last response. Until then PeerName is the request's recipient.
	PeerNonce   []byte
	PeerName    pkicmp.Name
	SignerChain [][]byte
	CertReqID   int64

	// Delay is present while the CA has told us to wait.
	Delay *Delay
	Polls int32

	// Response is the DER of the response that phase Unverified keeps.
	Response    []byte
	Certificate Certificate
	ReceivedAt  time.Time
	// ConfirmBy is the CA's confirmWaitTime, if it named one.
	ConfirmBy time.Time
	// ConfirmCount counts the certConfs that may have arrived, as far as that matters.
	ConfirmCount int32
	// UnverifiedCount counts their responses that failed verification.
	UnverifiedCount int32

	// Reason and Message say why the transaction waits, rejects or has failed.
	Reason  problem.Reason
	Message string
}

// Certificate is the one that the CA returned. It is zero until then.
type Certificate struct {
	Serial string
	// NotAfter comes from the verdict, which each turn gets anew, so it need not be saved.
	NotAfter time.Time
	// Hash and HashAlg identify it in a certConf.
	Hash, HashAlg []byte
	// Chain is its DER, then that of candidates for its chain. It is nil once the certificate is refused.
	Chain [][]byte
}

// Exists reports whether the CA returned a certificate.
func (c *Certificate) Exists() bool { return len(c.Hash) > 0 }

// Delay is the state of polling.
type Delay struct {
	CertReqID int64
	// RequestNonce is the senderNonce of the delayed message, which the final response may echo.
	RequestNonce []byte
	NextPollAt   time.Time
}

// Settings are the issuer's, as they are now.
type Settings struct {
	// URL is where a new request goes, and BackupURL, if set, where it goes when that cannot be reached.
	URL, BackupURL string
	// NamedURLs are all that the issuer names. No message goes anywhere else.
	NamedURLs []string
	// Recipient is the CA's name, as it is spelled now.
	Recipient pkicmp.Name
	// Salt is that of the issuer's MAC.
	Salt []byte

	ImplicitConfirm, RAVerified bool

	MaximumDuration                          time.Duration
	MinimumPollInterval, MaximumPollInterval time.Duration
	// MaximumPolls is zero for no limit.
	MaximumPolls int32
}

// MayBeServed reports whether the CA may have the request.
func (s *State) MayBeServed() bool { return !s.SentAt.IsZero() }

// Deadline is when maximumDuration runs out, or zero while the CA does not have the request.
func (s *State) Deadline(settings *Settings) time.Time {
	if !s.MayBeServed() {
		return time.Time{}
	}
	return s.SentAt.Add(settings.MaximumDuration + time.Second) // SentAt is rounded down.
}

// Env is what Step would otherwise have to fetch.
type Env struct {
	Settings
	Now time.Time
	// Changed is true if the issuer or its Secrets have changed since the last attempt, which skips any wait.
	Changed bool
	// NewID and NewNonce are random, and used at most once.
	NewID, NewNonce []byte
}
