package testca

import (
	"crypto/x509"
	"encoding/hex"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// Exchange is one request and its response, as hooks see them.
type Exchange struct {
	HTTP    *http.Request
	Request *pkicmp.Message
	// Signer is the certificate whose key signed the request, if one did.
	Signer *x509.Certificate
	// Behavior is this exchange's own copy, taken when the request arrived.
	Behavior Behavior

	// Response is nil until the request is served. An After hook may edit any of it.
	Response *pkicmp.Message
	// Raw, if set, is sent in place of the response.
	Raw []byte
	// Status and RetryAfter go into the HTTP response, with or without a CMP message.
	Status     int
	RetryAfter time.Duration

	ca            *CA
	issuer        *Identity
	protector     pkicmp.Protector
	polledFor     *delay // Set while a pollReq ends this delay.
	authenticated bool
	bare, dropped bool
}

// Type is the request's type.
func (x *Exchange) Type() pkicmp.BodyType { return x.Request.Body.Type() }

// TransactionID is in hexadecimal, as in the ledger.
func (x *Exchange) TransactionID() string { return hex.EncodeToString(x.Request.Header.TransactionID) }

// CertResponse is the response's first CertResponse, or nil if it has none.
func (x *Exchange) CertResponse() *pkicmp.CertResponse {
	if x.Response != nil {
		if body, ok := x.Response.Body.(*pkicmp.CertResponses); ok && len(body.Responses) > 0 {
			return &body.Responses[0]
		}
	}
	return nil
}

// Drop closes the connection without a response.
func (x *Exchange) Drop() { x.dropped = true }

// Hang never responds, and returns when the client has given up.
func (x *Exchange) Hang() { x.Wait(nil) }

// Wait blocks until release is closed. If the client gives up first, the exchange is dropped.
func (x *Exchange) Wait(release <-chan struct{}) {
	select {
	case <-release:
	case <-x.HTTP.Context().Done():
		x.Drop()
	}
}

// HTTPError responds with a web page, and with Retry-After unless that is zero.
func (x *Exchange) HTTPError(status int, retryAfter time.Duration) {
	x.Status, x.RetryAfter, x.bare = status, retryAfter, true
}

// Fail responds with an error message.
func (x *Exchange) Fail(failInfo pkicmp.FailInfo, text string) {
	x.Reply(&pkicmp.ErrorReport{StatusInfo: rejection(failInfo, text)})
}

// Reject gives an enrollment or a revocation the status rejection, and treats anything else as Fail does.
func (x *Exchange) Reject(failInfo pkicmp.FailInfo, text string) {
	kind, id := x.Type(), x.certReqID()
	if x.polledFor != nil {
		kind, id = x.polledFor.request, x.polledFor.certReqID
	}
	switch {
	case IsEnrollment(kind):
		response := pkicmp.CertResponse{ID: id, StatusInfo: rejection(failInfo, text)}
		x.Reply(&pkicmp.CertResponses{Kind: kind.Response(), Responses: []pkicmp.CertResponse{response}})
	case kind == pkicmp.TypeRR:
		x.Reply(&pkicmp.RevocationResponse{Statuses: []pkicmp.StatusInfo{rejection(failInfo, text)}})
	default:
		x.Fail(failInfo, text)
	}
}

// Protect changes how the response is protected; nil leaves it unprotected. Call it once there is a
// response, and before editing the sender, senderKID or extraCerts.
func (x *Exchange) Protect(protector pkicmp.Protector) {
	x.protector = protector
	x.Response.Header.ProtectionAlg, x.Response.Header.SenderKID = nil, nil
	if protector == nil {
		return
	}
	chain := x.Response.ExtraCerts
	if err := protector.Identify(x.Response); err != nil {
		panic(err)
	}
	x.addExtraCerts(chain)
}

func (x *Exchange) settled() bool { return x.dropped || x.bare || x.Raw != nil || x.Response != nil }

func rejection(failInfo pkicmp.FailInfo, text string) pkicmp.StatusInfo {
	return pkicmp.StatusInfo{Status: pkicmp.Rejection, FailInfo: failInfo, Text: freeText(text)}
}

func freeText(text string) []string {
	if text == "" {
		return nil
	}
	return []string{text}
}

// IsEnrollment reports whether a request of this type asks for a certificate.
func IsEnrollment(kind pkicmp.BodyType) bool {
	return kind == pkicmp.TypeP10CR || kind == pkicmp.TypeIR || kind == pkicmp.TypeCR || kind == pkicmp.TypeKUR
}

// A Hook runs on the request's goroutine with no lock held, so it may block and may call the CA.
type Hook func(*Exchange)

// On runs the hook for requests of one type.
func On(kind pkicmp.BodyType, hook Hook) Hook {
	return func(x *Exchange) {
		if x.Type() == kind {
			hook(x)
		}
	}
}

// OnEnrollment runs the hook for p10cr, ir, cr and kur.
func OnEnrollment(hook Hook) Hook {
	return func(x *Exchange) {
		if IsEnrollment(x.Type()) {
			hook(x)
		}
	}
}

// Times runs the hook the first n times that it is reached: On(kind, Times(1, hook)) acts on the
// first request of that type.
func Times(n int, hook Hook) Hook {
	var runs atomic.Int64
	return func(x *Exchange) {
		if runs.Add(1) <= int64(n) {
			hook(x)
		}
	}
}
