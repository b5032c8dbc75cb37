package transaction

import (
	"fmt"
	"slices"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// step is one call of Step. Its methods change their own copy of the state, and return the action.
type step struct {
	State
	env *Env
}

// Step returns the state to save, and the action to carry out after that.
func Step(state State, event Event, env *Env) (State, Action) {
	s := step{State: state, env: env}
	action := s.on(event)
	return s.State, action
}

func (s *step) on(event Event) Action {
	if s.Phase == Failed {
		return Fail{s.recordedFailure()}
	}
	switch event := event.(type) {
	case NotDelivered:
		return s.onNotDelivered(event.Problem)
	case NoResponse:
		return s.onNoResponse(event.Problem)
	case Probed:
		return s.onProbed(event.Problem)
	case *Response:
		return s.onResponse(event)
	case Judged:
		return s.onJudged(event.Verdict)
	case Stop:
		return s.onStop(event.Problem)
	default:
		return s.onResume()
	}
}

func (s *step) onResume() Action {
	switch s.Phase {
	case "", TurnedAway:
		return s.sendRequest()
	case Sent:
		return s.resumeRequest()
	case Polling:
		return s.resumePolling()
	case Unverified, Untrusted, Issued:
		return Judge{} // What is stored is not trusted.
	case Rejecting:
		return s.sendRejection()
	default:
		return s.outcomeUnknown("it is in phase %s, which this version does not know", pkicmp.Quote(string(s.Phase)))
	}
}

func (s *step) onNotDelivered(cause *problem.Problem) Action {
	switch {
	case s.Phase == Rejecting:
		return s.retryRejection(cause)
	case cause.Final && s.Phase == Sent && s.SendCount == 1:
		s.State = State{Request: s.Request, ID: s.ID, URL: s.URL}
		return s.fail(cause)
	case cause.Final:
		return s.fail(s.withCertificateToRevoke(cause))
	case s.Phase == Sent:
		return s.requestNotServed(cause)
	case s.Outstanding() == CertConf && s.ConfirmCount == 1:
		s.ConfirmCount = 0
	}
	return s.retryFollowUp(cause)
}

func (s *step) onNoResponse(cause *problem.Problem) Action {
	switch s.Phase {
	case Sent:
		return s.requestMayBeServed(cause)
	case Rejecting:
		return s.retryRejection(cause)
	default:
		return s.retryFollowUp(cause)
	}
}

func (s *step) onResponse(response *Response) Action {
	switch s.Phase {
	case Rejecting:
		return s.fail(s.recordedFailure()) // Whatever the CA says to it.
	case Issued:
		return s.onConfirmResponse(response)
	default:
		return s.onRequestResponse(response)
	}
}

func (s *step) onStop(cause *problem.Problem) Action {
	switch {
	case s.Phase == Rejecting:
		return s.sendRejection()
	case s.Phase == Issued && (s.ConfirmCount > 1 || s.Delay != nil) && cause.Reason == problem.OutcomeUnknown:
		// The transaction has vanished after a certConf, so another controller may have delivered the certificate.
		return s.fail(s.withCertificateToRevoke(cause))
	case s.Certificate.Exists():
		return s.reject(s.withCertificateToRevoke(cause))
	}
	return s.fail(cause)
}

// sendFollowUp sends a pollReq or a certConf, which follows an edit of the issuer's URLs.
func (s *step) sendFollowUp() Action {
	if !s.urlIsNamed() {
		s.URL = s.env.URL
	}
	return Send{s.Outstanding()}
}

func (s *step) urlIsNamed() bool { return slices.Contains(s.env.NamedURLs, s.URL) }

// retryFollowUp waits to send the same pollReq or certConf again. Neither can make the CA issue anew.
func (s *step) retryFollowUp(cause *problem.Problem) Action {
	switch limit := s.exhaustedLimit(); {
	case s.Phase != Issued:
		return Wait{extended(cause, "%s. The CA has queued transaction %x, so it is polled again", cause.Message, s.ID)}
	case limit != "" && s.ConfirmCount == 0:
		return s.fail(s.withCertificateToRevoke(problem.Failed(problem.TimedOut, "no certConf could be sent within %s: %s", limit, cause.Message)))
	case limit != "":
		return s.deliverUnconfirmed("it did not respond within " + limit)
	}
	return Wait{extended(cause, "certificate %s is saved, but not yet confirmed: %s", s.Certificate.Serial, cause.Message)}
}

func (s *step) overdue() bool { return !s.env.Now.Before(s.Deadline(&s.env.Settings)) }

// exhaustedLimit names the limit that the transaction has reached, or returns "".
func (s *step) exhaustedLimit() string {
	if limit := s.env.MaximumPolls; limit > 0 && s.Delay != nil && s.Polls >= limit {
		return fmt.Sprintf("transaction.maximumPolls (%d)", limit)
	}
	if s.overdue() {
		return s.maximumDuration()
	}
	return ""
}

func (s *step) maximumDuration() string {
	return fmt.Sprintf("transaction.maximumDuration (%s)", s.env.MaximumDuration)
}

func (s *step) record(phase Phase, cause *problem.Problem) {
	s.Phase, s.Reason, s.Message = phase, cause.Reason, cause.Message
}

func (s *step) recordedFailure() *problem.Problem {
	failure := problem.Failed(s.Reason, "%s", s.Message)
	if s.Reason == problem.CertificateRefused { // A wrong profile would leave a certificate at the CA for every request.
		failure.Fault, failure.Summary = problem.InServer, "the CA issued a certificate that had to be refused"
	}
	return failure
}

func (s *step) fail(cause *problem.Problem) Action {
	s.record(Failed, cause)
	s.Response, s.Delay, s.Certificate.Chain = nil, nil, nil
	if cause.Fault == problem.NoFault {
		cause = s.recordedFailure()
	}
	return Fail{cause}
}

func (s *step) outcomeUnknown(format string, args ...any) Action {
	return s.fail(s.unknown(fmt.Sprintf(format, args...)))
}

func (s *step) unknown(why string) *problem.Problem {
	if s.Request == pkicmp.TypeRR {
		return problem.Failed(problem.OutcomeUnknown, "outcome unknown: %s. The CA at %s may have revoked the certificate in transaction %x", why, s.URL, s.ID)
	}
	return problem.Failed(problem.OutcomeUnknown, "outcome unknown: %s. The CA at %s may have issued a certificate in transaction %x: "+
		"look for it there, and revoke it if so", why, s.URL, s.ID)
}

// withCertificateToRevoke adds the certificate that a failure leaves behind, if there is one.
// Real CAs ignore a rejecting certConf, so it has to be revoked by hand.
func (s *step) withCertificateToRevoke(cause *problem.Problem) *problem.Problem {
	if !s.Certificate.Exists() {
		return cause
	}
	return extended(cause, "%s. Certificate %s of transaction %x may still be valid: revoke it at the CA", cause.Message, s.Certificate.Serial, s.ID)
}

// extended returns the Problem with another message.
func extended(cause *problem.Problem, format string, args ...any) *problem.Problem {
	longer := *cause
	longer.Message = fmt.Sprintf(format, args...)
	return &longer
}
