package transaction

import (
	"fmt"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// The class of a refusal follows from its body type and failInfo, never from its text.
const (
	// aboutLoad are the failures that postpone a message without refusing it.
	aboutLoad = pkicmp.SystemUnavail | pkicmp.TimeNotAvailable
	// aboutCredentials are those that a change to the issuer, its Secrets or our clock can fix.
	aboutCredentials = pkicmp.BadAlg | pkicmp.BadMessageCheck | pkicmp.WrongIntegrity | pkicmp.SignerNotTrusted |
		pkicmp.NotAuthorized | pkicmp.WrongAuthority | pkicmp.BadTime | pkicmp.UnsupportedVersion
	// aboutRequest are those that plainly concern one request.
	aboutRequest = pkicmp.BadCertTemplate | pkicmp.IncorrectData | pkicmp.UnacceptedExtension | pkicmp.UnacceptedPolicy |
		pkicmp.DuplicateCertReq | pkicmp.BadCertID | pkicmp.CertRevoked
	// aboutTransaction are those with which servers say that they have forgotten one. No code means just that.
	aboutTransaction = pkicmp.BadRequest | pkicmp.BadCertID | pkicmp.BadRecipientNonce | pkicmp.TransactionIDInUse
)

func (r *Response) refuses() bool { return r.Kind == Rejection || r.Kind == Error }

func (r *Response) verifiedWith(failures pkicmp.FailInfo) bool {
	return r.Verification == Verified && r.FailInfo.Any(failures)
}

// onRefusal decides about a rejection or an error, in response to the request or to a poll for it.
func (s *step) onRefusal(r *Response) Action {
	cause := r.refusal()
	switch {
	case s.Request == pkicmp.TypeRR && r.verifiedWith(pkicmp.CertRevoked):
		return Deliver{AlreadyRevoked: true}
	case s.Delay != nil:
		return s.onPollRefusal(r, cause)
	case r.FailInfo.Any(pkicmp.SystemFailure), r.verifiedWith(pkicmp.BadDataFormat):
		// An RA says these when its CA timed out, or sent what it could not read.
		cause.Fault = problem.InServer
		return s.requestMayBeServed(cause)
	case r.FailInfo.Any(aboutLoad):
		return s.requestNotServed(cause)
	case s.SendCount > 1, s.IDReused && s.ImplicitConfirm && r.FailInfo.Any(pkicmp.TransactionIDInUse):
		return s.outcomeUnknown("a response was lost, and when the request was repeated, %s", cause.Message)
	case r.Kind == Rejection && r.Verification == Verified && !s.concernsCredentials(r.FailInfo):
		return s.rejectedByCA(r)
	}
	return s.requestNotServed(cause)
}

func (s *step) concernsCredentials(failures pkicmp.FailInfo) bool {
	return failures.Any(aboutCredentials|pkicmp.TransactionIDInUse) && !failures.Any(pkicmp.CertRevoked) ||
		failures.Any(pkicmp.BadPOP) && s.env.RAVerified
}

func (s *step) rejectedByCA(r *Response) Action {
	return s.fail(problem.Failed(problem.RejectedByCA, "the CA rejected the %s with %s%s", s.Request, r.Status, r.advice()))
}

// refusal describes a refusal as a pending Problem.
func (r *Response) refusal() *problem.Problem {
	cause := &problem.Problem{Reason: problem.TurnedAway, Fault: problem.InCredentials}
	switch {
	case r.FailInfo.Any(aboutLoad | pkicmp.SystemFailure):
		cause.Fault = problem.InServer
	case r.FailInfo != 0 && r.FailInfo&^aboutRequest == 0:
		cause.Fault = problem.InRequest
	}
	said := "the CA responded with "
	if r.Verification != Verified {
		said = "the CA responded, unauthenticated, with "
		cause.Reason = problem.UnauthenticatedError
	}
	cause.Message = said + r.Status
	if r.Verification != Verified && r.Protected {
		cause.Message += fmt.Sprintf(" (%s)", r.VerifyErr)
	}
	cause.Message += r.advice()
	cause.Summary = said + pkicmp.StatusInfo{Status: pkicmp.Rejection, FailInfo: r.FailInfo}.String() + r.advice()
	return cause
}

func (r *Response) advice() string {
	if r.Advice == "" {
		return ""
	}
	return "; " + r.Advice
}

// unverified describes a response that cannot be used as a pending Problem.
func (r *Response) unverified() *problem.Problem {
	const summary = "the CA's response failed verification"
	cause := problem.Pending(problem.UnverifiedResponse, problem.InServer, "%s: %s", summary, r.VerifyErr)
	if r.refuses() {
		cause.Message += ". It says, unauthenticated, " + r.Status
	}
	cause.Summary = summary
	return cause
}
