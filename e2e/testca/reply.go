package testca

import (
	"bytes"
	"cmp"
	"encoding/asn1"
	"slices"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// Reply responds with the body, under the header and the protection that the behavior calls for.
func (x *Exchange) Reply(body pkicmp.Body) {
	b, request := &x.Behavior, &x.Request.Header
	x.Response = &pkicmp.Message{Body: body, Header: pkicmp.Header{
		Version:       min(max(request.Version, 2), 3),
		Sender:        x.responder().Certificate().RawSubject,
		Recipient:     request.Sender,
		TransactionID: bytes.Clone(request.TransactionID),
		SenderNonce:   x.newNonce(),
		RecipNonce:    bytes.Clone(request.SenderNonce),
	}}
	if !b.OmitMessageTime {
		x.Response.Header.Time = time.Now()
	}
	if profile := request.CertProfile(); b.EchoBareProfile && profile != "" {
		bare := must(asn1.MarshalWithParams(profile, "utf8"))
		x.Response.Header.GeneralInfo = []pkicmp.Info{{Type: pkicmp.CertProfileInfo(profile).Type, Value: bare}}
	}

	switch suite, err := x.Request.MACSuite(); {
	case x.respondsUnprotected():
		x.Protect(nil)
	// Trustpoint labels its error with the suite that it refuses, and that MAC does not verify.
	case err == nil && b.MACAuthErrors && b.RefuseSuite != nil && b.RefuseSuite(suite) != 0,
		err == nil && b.ConfirmUnderOtherSecret && body.Type() == pkicmp.TypePKIConf:
		x.Protect(x.ca.macFor(macSettings{suite, b.Reference, "another secret"}))
	case err == nil && x.respondsWithMAC():
		x.Protect(x.ca.macFor(macSettings{*cmp.Or(b.ResponseSuite, &suite), b.Reference, b.Password}))
	default:
		x.sign()
	}
	if response := x.CertResponse(); response != nil && response.Certificate != nil && !b.OmitChain {
		x.addExtraCerts(rawOf(x.issuer.Chain))
	}
}

func (x *Exchange) newNonce() []byte {
	if x.Behavior.OmitSenderNonce {
		return nil
	}
	return pkicmp.NewNonce()
}

func (x *Exchange) respondsUnprotected() bool {
	b, kind := &x.Behavior, x.Response.Body.Type()
	return kind == pkicmp.TypeError && b.UnprotectedErrors ||
		kind == pkicmp.TypePKIConf && b.RecipientPicksConfirmSigner && !x.isRecipient(x.Request.Header.Recipient)
}

func (x *Exchange) respondsWithMAC() bool {
	b := &x.Behavior
	return (x.authenticated || b.MACAuthErrors) && !b.SignMACResponses && (x.Response.Body.Type() != pkicmp.TypeError || !b.SignErrors)
}

func (x *Exchange) responder() *Identity { return cmp.Or(x.Behavior.Responder, x.issuer) }

func (x *Exchange) sign() {
	b, response := &x.Behavior, x.Response
	signer := x.responder()
	followUp := response.Body.Type() == pkicmp.TypePollRep || response.Body.Type() == pkicmp.TypePKIConf
	if followUp {
		signer = cmp.Or(b.FollowUpResponder, signer)
	}
	x.Protect(signer.Signer())
	if b.OmitChain {
		response.ExtraCerts = response.ExtraCerts[:1]
	}
	if b.OmitSigner {
		response.ExtraCerts = response.ExtraCerts[1:]
	}
	if b.EchoSenderKID {
		response.Header.SenderKID = x.Request.Header.SenderKID
	}
	if followUp && b.BareFollowUps || b.BareRejections && statusOf(response.Body).Status == pkicmp.Rejection {
		response.ExtraCerts, response.Header.SenderKID = nil, nil
	}
}

func (x *Exchange) addExtraCerts(certificates [][]byte) {
	for _, certificate := range certificates {
		if !slices.ContainsFunc(x.Response.ExtraCerts, func(present []byte) bool { return bytes.Equal(present, certificate) }) {
			x.Response.ExtraCerts = append(x.Response.ExtraCerts, certificate)
		}
	}
}

func (x *Exchange) seal() ([]byte, error) {
	if x.protector == nil {
		return x.Response.Seal(nil)
	}
	return x.Response.Seal(identified{x.protector})
}

// identified keeps the header and extraCerts as the hooks left them.
type identified struct{ pkicmp.Protector }

func (identified) Identify(*pkicmp.Message) error { return nil }

// statusOf is the first status in a response. One that has none counts as accepted.
func statusOf(body pkicmp.Body) pkicmp.StatusInfo {
	switch body := body.(type) {
	case *pkicmp.ErrorReport:
		return body.StatusInfo
	case *pkicmp.CertResponses:
		if len(body.Responses) > 0 {
			return body.Responses[0].StatusInfo
		}
	case *pkicmp.RevocationResponse:
		if len(body.Statuses) > 0 {
			return body.Statuses[0]
		}
	}
	return pkicmp.StatusInfo{}
}

type macSettings struct {
	suite               pkicmp.MACSuite
	reference, password string
}

// macFor derives each key once, since the CA shares its cores with what the benchmarks time.
func (ca *CA) macFor(settings macSettings) *pkicmp.MAC {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	if ca.macs[settings] == nil {
		mac := &pkicmp.MAC{Suite: settings.suite, Reference: []byte(settings.reference), Secret: []byte(settings.password)}
		_ = mac.KeepSalt() // A suite that is over a limit fails again when it is used.
		ca.macs[settings] = mac
	}
	return ca.macs[settings]
}
