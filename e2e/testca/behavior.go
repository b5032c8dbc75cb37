package testca

import (
	"crypto/x509"
	"math"
	"net"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// Behavior is all that can be changed while the CA runs. Replace a slice or a map; do not edit it in place.
type Behavior struct {
	// Before sees each CMP request before it is served. If it responds, or fails or drops the
	// exchange, the CA does nothing.
	Before Hook
	// Template edits a certificate about to be signed. The request is in RawSubject, PublicKey and
	// ExtraExtensions; a subject, SANs, usages or basic constraints set in their own fields replace it.
	Template func(*Exchange, *x509.Certificate)
	// After sees each response when the CA has acted, before the protection is computed.
	After Hook

	// Latency is waited out before each message is served.
	Latency time.Duration
	// RateLimit is how many messages a second are served. The rest get 503 and a web page.
	RateLimit int
	// LeanLedger keeps no Message.Request, and so no raw bytes.
	LeanLedger bool

	// Path and RenewalPath are served; any other gets 404 and a web page.
	Path, RenewalPath string
	// SeparateRenewal serves a kur, and an rr that its own certificate signs, only at RenewalPath, and
	// no other enrollment there.
	SeparateRenewal bool
	// Unsupported requests get an unprotected badRequest.
	Unsupported []pkicmp.BodyType
	// Refusals are the product's own ways to refuse, in place of those of RFC 9483.
	Refusals map[Cause]Refusal

	Authentication
	Issuing
	Revoking
	Delivery
	Responses
}

// Authentication says which requests are let in.
type Authentication struct {
	Reference, Password string
	// Passwords holds further passwords, by their references.
	Passwords map[string]string
	// RefuseSuite returns the failInfo with which to refuse a MAC suite, or zero.
	RefuseSuite func(pkicmp.MACSuite) pkicmp.FailInfo
	NoPBMAC1    bool
	// ListedSignersOnly takes no signature from a certificate that was issued over CMP.
	ListedSignersOnly bool
	// ClientRoots are other PKIs whose certificates may sign enrollments, such as a vendor's.
	ClientRoots *x509.CertPool
	// RequireSignerInExtraCerts refuses to look up a certificate of our own by senderKID.
	RequireSignerInExtraCerts bool
	// SHA256Only refuses signatures with another hash.
	SHA256Only bool
	// MaxMessageAge, if set, requires a messageTime this near to now.
	MaxMessageAge time.Duration
	// RecipientIsResponder refuses the CA's names as recipient, where there is a Responder.
	RecipientIsResponder bool
	// IgnoreRecipient takes any name as recipient.
	IgnoreRecipient bool
}

// Issuing says what is certified, and for how long. No certificate outlasts its intermediate.
type Issuing struct {
	// DefaultLifetime applies when none is requested. MaxLifetime, if set, bounds any.
	DefaultLifetime, MaxLifetime time.Duration
	// Backdate moves notBefore into the past.
	Backdate time.Duration
	// IgnoreValidity passes over a requested validity in silence.
	IgnoreValidity bool
	// ValidityGetsMods responds with grantedWithMods whenever a validity is requested.
	ValidityGetsMods bool
	// KeepValidityOnKUR copies notBefore and notAfter from the certificate being replaced.
	KeepValidityOnKUR bool
	// DefaultExtKeyUsage goes into certificates whose request has none.
	DefaultExtKeyUsage []x509.ExtKeyUsage
	// AddedIPs join the SANs of every certificate.
	AddedIPs []net.IP

	RAVerified RAVerified
	// OneTimeSecret enrolls each subject once; after that only a kur will do.
	OneTimeSecret bool
	// SubjectIsSigner lets a certificate enroll no subject but its own.
	SubjectIsSigner bool
	// RequireOldCertID and RefuseSameKey apply to a kur.
	RequireOldCertID, RefuseSameKey bool
	// These refuse a p10cr, or any other enrollment, without certProfile.
	P10CRNeedsProfile, CRMFNeedsProfile bool
	RequireCommonName                   bool
	// Registered, unless it is nil, lists the only common names that may enroll.
	Registered []string
}

// Revoking says who may revoke a certificate, beside itself and an RA.
type Revoking struct {
	// RevokeUnderMAC takes an rr under the shared secret.
	RevokeUnderMAC bool
	// ClientsMayRevoke takes an rr from any trusted certificate that was not issued over CMP.
	ClientsMayRevoke bool
	// RevocationNeedsApproval is EJBCA's habit, by its source: an rr is granted, but only queued until
	// [Ledger.Revoke] stands for the approval, and a repeat is rejected meanwhile.
	RevocationNeedsApproval bool
}

// RAVerified says from whom raVerified is taken as proof of possession.
type RAVerified int

// The values of RAVerified.
const (
	RAVerifiedAlways RAVerified = iota
	RAVerifiedIfSigned
	RAVerifiedNever
)

// Forever is a delay that keeps a client polling until it is lowered.
const Forever = math.MaxInt

// Delivery is the course of a transaction.
type Delivery struct {
	// These are how many pollReqs it takes to get the response.
	DelayEnrollment, DelayConfirmation, DelayRevocation int
	// CheckAfter is the wait that a pollRep asks for, in seconds.
	CheckAfter int64
	// WaitByError announces a delayed enrollment in an error message.
	WaitByError bool
	// FinalEchoesRequest ends a delay with the delayed request's nonce, not the last pollReq's.
	FinalEchoesRequest bool
	// DeclineImplicit wants a certConf even when asked to do without.
	DeclineImplicit bool
	// ConfirmWaitTime, if set, is announced with each certificate that awaits a certConf. Once it has
	// passed, that certificate is revoked and its transaction forgotten.
	ConfirmWaitTime time.Duration
	// UnconfirmedStaysValid announces ConfirmWaitTime, but does nothing when it has passed.
	UnconfirmedStaysValid bool
	// AlwaysConfirms gives every certConf a pkiconf, also one that is late, wrong or of no known
	// transaction. Such a certConf changes nothing.
	AlwaysConfirms bool
	// RejectedStaysValid goes on taking the signature of a certificate that a certConf rejected.
	RejectedStaysValid bool

	// These say what a message gets that has been served before.
	RepeatedRequest, RepeatedPoll, RepeatedConfirm Repeat
}

// Repeat is a way to treat a message that has been served before.
type Repeat int

// The values of Repeat.
const (
	// Replay gives the same response again.
	Replay Repeat = iota
	// Forgotten acts as if the transaction were unknown: a pollReq or certConf gets badRequest.
	Forgotten
	// TransactionIDInUse, CertConfirmed and BadRecipientNonce are errors with that failInfo.
	TransactionIDInUse
	CertConfirmed
	BadRecipientNonce
	// Generated is EJBCA's badRequest about an end entity in status GENERATED.
	Generated

	// IssueAgain serves a repeated request as a new one, with a second certificate.
	IssueAgain = Forgotten
)

// Responses is the form of what the CA sends.
type Responses struct {
	// Responder signs in place of the intermediate. FollowUpResponder signs pollRep and pkiconf
	// in place of either.
	Responder, FollowUpResponder *Identity
	// SignMACResponses signs the responses to MAC-protected requests; SignErrors only the errors.
	SignMACResponses, SignErrors bool
	// ResponseSuite, if set, replaces the request's MAC suite.
	ResponseSuite *pkicmp.MACSuite
	// UnprotectedErrors leaves every error message unprotected, and UnprotectedAuthErrors those about
	// the credentials or the header.
	UnprotectedErrors, UnprotectedAuthErrors bool
	// EchoRecipientInErrors makes the request's recipient the sender of an error under UnprotectedAuthErrors.
	EchoRecipientInErrors bool
	// MACAuthErrors refuses a MAC under the CA's own secret, and not in a signed error.
	MACAuthErrors bool
	// RecipientPicksConfirmSigner leaves the pkiconf unprotected if the certConf names an unknown recipient.
	RecipientPicksConfirmSigner bool
	// ConfirmUnderOtherSecret protects the pkiconf of a MAC with a secret that the client does not have.
	ConfirmUnderOtherSecret bool
	// EchoSenderKID puts the client's senderKID on a signed response.
	EchoSenderKID bool

	// P10CRCertReqID is the certReqId for a p10cr.
	P10CRCertReqID int64
	// CAPubs lists the responses that carry the root.
	CAPubs []pkicmp.BodyType
	// OmitChain sends no certificate but the signer's, and OmitSigner leaves that out.
	OmitChain, OmitSigner bool
	// BareFollowUps leaves extraCerts and senderKID out of pollRep and pkiconf, and BareRejections
	// out of errors and rejections.
	BareFollowUps, BareRejections bool
	// OmitMessageTime does not apply beside a confirmWaitTime.
	OmitMessageTime, OmitSenderNonce bool
	// WaitingText goes with the status waiting, for each type of request.
	WaitingText map[pkicmp.BodyType]string
	// EchoBareProfile echoes certProfile as a UTF8String without its SEQUENCE.
	EchoBareProfile bool
	// NoCACerts gives a caCerts genm a genp with no value.
	NoCACerts bool
}

func defaultBehavior() Behavior {
	return Behavior{
		Path:           "/cmp",
		RenewalPath:    "/cmp/renewal",
		Authentication: Authentication{Reference: Reference, Password: Password},
		Issuing:        Issuing{DefaultLifetime: 90 * 24 * time.Hour},
		Delivery:       Delivery{CheckAfter: 1},
		Responses:      Responses{P10CRCertReqID: -1},
	}
}
