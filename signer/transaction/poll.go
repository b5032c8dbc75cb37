package transaction

import (
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// postpone schedules the next poll, RFC 9483 section 4.4. The first may go at once. Later ones also
// wait a tenth of the transaction's age, so that a long wait costs few polls.
func (s *step) postpone(r *Response) Action {
	delay := Delay{CertReqID: r.CertReqID, RequestNonce: s.SenderNonce, NextPollAt: s.env.Now}
	if s.Delay != nil {
		wait := max(r.CheckAfter, s.env.Now.Sub(s.SentAt)/10, s.env.MinimumPollInterval)
		delay = *s.Delay
		delay.NextPollAt = s.env.Now.Add(min(wait, s.env.MaximumPollInterval))
		s.Polls++
	}
	s.Delay = &delay
	s.advance(r)
	if s.Phase == Issued {
		return s.confirm()
	}
	return s.resumePolling()
}

func (s *step) resumePolling() Action {
	if limit := s.exhaustedLimit(); limit != "" {
		return s.fail(problem.Failed(problem.TimedOut, "the CA did not finish transaction %x within %s; withdraw it there", s.ID, limit))
	}
	return s.pollWhenDue()
}

func (s *step) pollWhenDue() Action {
	if s.env.Now.Before(s.Delay.NextPollAt) && !s.env.Changed {
		wait := problem.Pending(problem.WaitingForCA, problem.NoFault, "the CA has queued transaction %x, perhaps for someone's approval", s.ID)
		wait.Until = s.Delay.NextPollAt
		return Wait{wait}
	}
	return s.sendFollowUp()
}

// onPollRefusal never starts over, because the CA has the request.
func (s *step) onPollRefusal(r *Response, cause *problem.Problem) Action {
	switch {
	case r.Verification != Verified:
		return s.retryFollowUp(cause)
	case r.Kind == Rejection:
		return s.rejectedByCA(r)
	case r.FailInfo.Any(aboutLoad | aboutCredentials | pkicmp.SystemFailure):
		return s.retryFollowUp(cause)
	}
	return s.outcomeUnknown("the CA had queued the request, but when it was polled, %s", cause.Message)
}
