package testca

import (
	"encoding/asn1"
	"strings"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// Cause is a reason to refuse a request that products report in ways of their own.
type Cause int

// The values of Cause.
const (
	UnsupportedRequest Cause = iota + 1
	// UnsupportedAlgorithm is the scheme of the protection, and UnsupportedSuite a MAC's parameters.
	UnsupportedAlgorithm
	UnsupportedSuite
	// WrongPassword includes an unknown reference.
	WrongPassword
	UntrustedSigner
	RevokedSigner
	WrongRecipient
	StaleMessage
	// MisplacedKUR is a kur at Path, under SeparateRenewal.
	MisplacedKUR
	SpentSecret
	UnregisteredSubject
	NoCommonName
	NoProfileInP10CR
	NoProfileInCRMF
	UnwantedRAVerified
	UnknownTransaction
	RevocationUnderMAC
	// MisplacedRevocation is an rr at Path that its own certificate signs, under SeparateRenewal.
	MisplacedRevocation
	AlreadyRevoked
)

// Refusal is how a request is refused.
type Refusal struct {
	FailInfo pkicmp.FailInfo
	// Text may hold {sender}, {protectionAlg} and {commonName}, which stand for those of the request.
	Text string
	// InBody refuses in the ip, cp, kup or rp, and not in an error message.
	InBody bool
	// HTTPStatus, if set, comes with a web page in place of a CMP message.
	HTTPStatus int
}

// refusal is a Refusal as RFC 9483 has it, which [Behavior.Refusals] replaces if it has the cause.
type refusal struct {
	Refusal
	cause Cause
}

func refuse(failInfo pkicmp.FailInfo, text string) *refusal {
	return &refusal{Refusal: Refusal{FailInfo: failInfo, Text: text}}
}

func reject(failInfo pkicmp.FailInfo, text string) *refusal {
	return &refusal{Refusal: Refusal{FailInfo: failInfo, Text: text, InBody: true}}
}

func (r *refusal) because(cause Cause) *refusal {
	r.cause = cause
	return r
}

// refuse responds with the refusal, in the product's own way where it has one.
func (x *Exchange) refuse(standard *refusal) {
	r, own := x.Behavior.Refusals[standard.cause]
	if own {
		r.Text = x.fillIn(r.Text)
	} else {
		r = standard.Refusal
	}
	switch {
	case r.HTTPStatus != 0:
		x.HTTPError(r.HTTPStatus, 0)
	case r.InBody:
		x.Reject(r.FailInfo, r.Text)
	default:
		x.Fail(r.FailInfo, r.Text)
	}
}

func (x *Exchange) fillIn(text string) string {
	var algorithm struct{ ID asn1.ObjectIdentifier }
	_, _ = asn1.Unmarshal(x.Request.Header.ProtectionAlg, &algorithm) // An unprotected request has none.
	return strings.NewReplacer(
		"{sender}", x.Request.Header.Sender.String(),
		"{protectionAlg}", algorithm.ID.String(),
		"{commonName}", x.commonName(),
	).Replace(text)
}
