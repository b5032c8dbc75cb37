package transaction

import (
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// onRequestResponse handles the response to the request or to a poll for it, and a kept one that was judged again.
func (s *step) onRequestResponse(r *Response) Action {
	usable := r.Verification >= Unauthorized && r.Kind != Unexpected
	switch {
	case s.Phase == Unverified && (!usable || r.refuses() || r.Verification != Verified && r.Verdict.Refusal == ""):
		return s.keepWaitingForTrust(r.VerifyErr)
	case r.refuses() && r.Verification != Foreign:
		return s.onRefusal(r)
	case !usable:
		return s.onNoResponse(r.unverified())
	case r.Kind == Waiting && r.Verification == Verified:
		s.Phase = Polling
		return s.postpone(r)
	case r.Kind == Granted && s.Request != pkicmp.TypeRR:
		return s.onCertificate(r)
	case r.Verification == Verified:
		return Deliver{} // The certificate is revoked.
	}
	return s.keep(r)
}

// onCertificate judges the certificate first: one that must be refused is not worth keeping for trust.
func (s *step) onCertificate(r *Response) Action {
	if !r.Certificate.Exists() {
		return s.fail(problem.Failed(problem.CertificateRefused, "the CA responded with %s, but with no certificate that we can use", r.Status))
	}
	if s.Phase != Unverified {
		s.ReceivedAt = s.env.Now
	}
	s.Certificate, s.CertReqID, s.ConfirmBy = r.Certificate, r.CertReqID, r.ConfirmWaitTime
	if r.Verification != Verified && r.Verdict.Refusal == "" {
		return s.keep(r)
	}
	s.ImplicitConfirm = s.ImplicitConfirm && r.ImplicitConfirm
	s.advance(r)
	s.Delay = nil
	if r.Verdict.Refusal == "" && r.Verdict.Untrusted != "" {
		s.Phase = Untrusted
		return Judge{} // Once it is saved, the CA can be asked for the rest of the chain.
	}
	return s.onJudged(r.Verdict)
}

// advance takes note of a response, and prepares our next message.
func (s *step) advance(r *Response) {
	s.PeerNonce, s.SenderNonce = r.SenderNonce, s.env.NewNonce
	if r.Verification == Verified && !r.Sender.IsEmpty() {
		s.PeerName = r.Sender
	}
	if r.SignerChain != nil {
		s.SignerChain = r.SignerChain
	}
	s.Response, s.Reason, s.Message = nil, "", ""
	s.MessageTime, s.RepeatAt = time.Time{}, time.Time{}
}

// keep saves a response that may hold the only copy of the certificate. The request is never sent again.
func (s *step) keep(r *Response) Action {
	s.Phase, s.Response, s.Certificate.Chain = Unverified, r.DER, nil
	s.PeerNonce, s.Reason, s.Message = r.SenderNonce, "", ""
	s.ImplicitConfirm = s.ImplicitConfirm && (r.ImplicitConfirm || r.Kind == Waiting)
	return Judge{}
}

func (s *step) keepWaitingForTrust(verifyErr string) Action {
	switch {
	case !s.overdue():
		return waitForTrust(problem.UnverifiedResponse, "the CA's response is kept, and judged again when the issuer or its Secrets change", verifyErr)
	case !s.Certificate.Exists():
		return s.outcomeUnknown("the CA's response could not be accepted within %s: %s", s.maximumDuration(), verifyErr)
	}
	return s.refuse("its response could not be accepted within " + s.maximumDuration() + ": " + verifyErr)
}

// onJudged acts on the verdict on the certificate, when it arrives and at each later turn.
func (s *step) onJudged(verdict Verdict) Action {
	switch {
	case verdict.Refusal != "":
		return s.refuse(verdict.Refusal)
	case verdict.Untrusted != "" && s.overdue():
		return s.refuse("it did not chain to cmpTrust within " + s.maximumDuration() + ": " + verdict.Untrusted)
	case verdict.Untrusted != "":
		return waitForTrust(problem.UntrustedCertificate,
			"the certificate is saved, and judged again when the trust changes; it does not chain to cmpTrust", verdict.Untrusted)
	}
	s.Phase, s.Certificate.NotAfter = Issued, verdict.NotAfter
	return s.confirm()
}

func waitForTrust(reason problem.Reason, summary, why string) Action {
	return Wait{&problem.Problem{Reason: reason, Fault: problem.InTrust, Message: summary + ": " + why, Summary: summary}}
}
