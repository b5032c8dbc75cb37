package ca

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

// Limits on what a CA can make us store, in bytes.
const (
	maxNonceSize = 1024
	maxNameSize  = 4 << 10
	// maxKeptSize bounds a kept response, and each list of certificates, which a turn holds while it waits for the CA.
	maxKeptSize = trust.MaxCertificateSize + 32<<10
)

// read verifies a message and reduces it to an event, which shares no memory with it. missingIssuer
// is true if the CA's list of certificates might get it further.
func (c *Conversation) read(message *pkicmp.Message, state *transaction.State, macVerified bool) (r *transaction.Response, missingIssuer bool) {
	defer c.Meter.Verifying()()
	v := &verification{Conversation: c, message: message, state: state, offered: c.offered(message, state)}
	header := &message.Header
	r = &transaction.Response{
		Protected: message.ProtectionKind() != pkicmp.Unprotected, ImplicitConfirm: header.ImplicitConfirm(), ConfirmWaitTime: header.ConfirmWaitTime(),
	}
	status, certificate, shapeErr := classify(r, message.Body, state)
	status = redact(status, c.mac())
	r.Status, r.FailInfo = status.String(), status.FailInfo

	var verifyErr error
	r.Verification, verifyErr = v.verify(macVerified)
	if r.Verification == transaction.Unauthorized {
		if r.DER = c.keepable(message); r.DER == nil {
			r.Verification = transaction.Unauthenticated
		}
	}
	if err := cmp.Or(verifyErr, shapeErr); err != nil {
		r.VerifyErr = err.Error()
	}
	if r.Kind == transaction.Rejection || r.Kind == transaction.Error {
		r.Suspect, r.Advice = c.advise(evidence{status: status, message: message, verified: verifyErr == nil, request: state.Request})
	}
	if len(certificate) > 0 {
		r.Certificate, r.CertificateDER = Identify(certificate), bytes.Clone(certificate)
	}
	if r.Verification >= transaction.Unauthorized {
		v.accept(r, certificate, status)
	}
	_, missingIssuer = errors.AsType[*trust.MissingIssuerError](verifyErr)
	return r, missingIssuer
}

// accept adds what may be taken only from a response that is ours.
func (v *verification) accept(r *transaction.Response, certificate []byte, status pkicmp.StatusInfo) {
	header := &v.message.Header
	if r.SenderNonce = bytes.Clone(header.SenderNonce); len(header.Sender) <= maxNameSize && !v.showsCredentials(header.Sender) {
		r.Sender = bytes.Clone(header.Sender)
	}
	if r.Kind == transaction.Granted && len(certificate) > 0 {
		var candidates [][]byte
		r.Verdict, candidates, _ = v.judge(certificate, status, v.offered, &v.budget)
		r.Certificate.Chain = storable(append([][]byte{certificate}, candidates...))
	}
	// The certificate's own chain usually holds the signer too.
	r.SignerChain = storable(slices.DeleteFunc(sentAmong(v.signerChain, v.offered), func(der []byte) bool { return holds(r.Certificate.Chain, der) }))
}

// offered lists the DER certificates that may help to build a chain.
func (c *Conversation) offered(message *pkicmp.Message, state *transaction.State) [][]byte {
	offered := slices.Clone(message.ExtraCerts)
	if body, ok := message.Body.(*pkicmp.CertResponses); ok {
		offered = append(offered, body.CAPubs...)
	}
	if len(state.Certificate.Chain) > 0 {
		offered = append(offered, state.Certificate.Chain[1:]...)
	}
	if signer, ok := c.sentWith.(*pkicmp.Signer); ok && c.Facts.OwnKey {
		offered = append(offered, pkicmp.RawCertificates(signer.Chain[1:])...)
	}
	return slices.Concat(offered, state.SignerChain, c.Client.listedByCA())
}

// classify sets the response's kind. It returns the status, the certificate if there is one, and why the kind is Unexpected.
func classify(r *transaction.Response, body pkicmp.Body, state *transaction.State) (status pkicmp.StatusInfo, certificate []byte, err error) {
	expected := state.Request.Response()
	if state.Phase == transaction.Issued || state.Phase == transaction.Rejecting {
		expected = pkicmp.TypePKIConf
	}
	switch body := body.(type) {
	case *pkicmp.ErrorReport:
		if r.Kind, r.CertReqID = transaction.Error, -1; body.StatusInfo.Status == pkicmp.Waiting {
			r.Kind = transaction.Waiting
		}
		return body.Summary(), nil, nil
	case *pkicmp.PollResponse:
		if state.Delay != nil && len(body.Waits) == 1 {
			const year = 365 * 24 * 3600 // More would overflow a Duration.
			r.Kind, r.CheckAfter = transaction.Waiting, time.Duration(min(max(body.Waits[0].CheckAfter, 0), year))*time.Second
			return pkicmp.StatusInfo{Status: pkicmp.Waiting}, nil, nil
		}
	case *pkicmp.RevocationResponse:
		if len(body.Statuses) != 1 {
			return status, nil, fmt.Errorf("it holds %d statuses for our one revocation", len(body.Statuses))
		}
		if status = body.Statuses[0]; status.Status > pkicmp.Waiting || status.Status < 0 {
			return status, nil, fmt.Errorf("it has %s", status)
		}
		r.CertReqID = -1
	case *pkicmp.CertResponses:
		if len(body.Responses) != 1 {
			return status, nil, fmt.Errorf("it holds %d responses to our one request", len(body.Responses))
		}
		response := body.Responses[0]
		status, certificate, r.CertReqID = response.StatusInfo, response.Certificate, response.ID
		if id := response.ID; status.Status != pkicmp.Rejection && id != 0 && (id != -1 || state.Request != pkicmp.TypeP10CR) {
			return status, certificate, fmt.Errorf("its certReqId %d is not our request's", id)
		}
	}
	switch {
	case body.Type() != expected:
		return status, certificate, fmt.Errorf("it is a %s, not a %s", body.Type(), expected)
	case status.Status == pkicmp.Waiting:
		r.Kind = transaction.Waiting
	case status.Status == pkicmp.Rejection:
		r.Kind = transaction.Rejection
	default:
		r.Kind = transaction.Granted
	}
	return status, certificate, nil
}

// storable copies as many of the certificates as fit in a transaction.
func storable(certificates [][]byte) (stored [][]byte) {
	size := 0
	for _, der := range certificates {
		if size += len(der); size > maxKeptSize {
			break
		}
		stored = append(stored, bytes.Clone(der))
	}
	return stored
}

func holds(certificates [][]byte, der []byte) bool {
	return slices.ContainsFunc(certificates, func(other []byte) bool { return bytes.Equal(other, der) })
}
