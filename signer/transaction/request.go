package transaction

import (
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// MaxSends bounds the sends of one request that may have been served, since each may cost a certificate.
const MaxSends = 4

// repeatAfter is the wait after each of those sends but the last.
var repeatAfter = [MaxSends - 1]time.Duration{2 * time.Second, time.Minute, 15 * time.Minute}

// staleMessageAge is well within the five minutes that the strictest known server allows.
const staleMessageAge = 2 * time.Minute

// sendRequest sends a request that the CA has not served, from the issuer as it is now.
func (s *step) sendRequest() Action {
	now, id := s.env.Now.Truncate(time.Second), s.ID
	// A protected error has used the ID up, RFC 9483 section 3.6.4.
	reused := len(id) > 0 && s.Reason != problem.TurnedAway
	if !reused {
		id = s.env.NewID
	}
	s.State = State{
		Request: s.Request, Phase: Sent, ID: id, IDReused: reused, URL: s.env.URL,
		SentAt: now, MessageTime: now, Salt: s.env.Salt, PeerName: s.env.Recipient, SenderNonce: s.env.NewNonce,
		ImplicitConfirm: s.env.ImplicitConfirm && s.Request != pkicmp.TypeRR,
	}
	return s.countAndSend()
}

func (s *step) countAndSend() Action {
	s.SendCount++
	s.scheduleRepeat()
	return Send{Request}
}

// scheduleRepeat sets a time after the last send too. That tells two controllers' writes of the
// same count apart, so that neither takes the other's for its own.
func (s *step) scheduleRepeat() {
	if !s.ImplicitConfirm {
		s.RepeatAt = s.env.Now.Add(repeatAfter[min(max(s.SendCount, 1), MaxSends-1)-1])
	}
}

// mayRepeat is false under implicit confirmation, where a second certificate would count as confirmed too.
func (s *step) mayRepeat() bool { return !s.ImplicitConfirm && s.SendCount < MaxSends }

// resumeRequest takes up a request that may have been served.
func (s *step) resumeRequest() Action {
	lost := s.Message
	if lost == "" {
		lost = "the controller stopped while the request was under way"
	}
	switch {
	case !s.mayRepeat():
		return s.fail(s.cannotRepeat(lost))
	case !s.urlIsNamed():
		return s.outcomeUnknown("%s, and the issuer no longer names that URL", lost)
	case s.overdue():
		return s.outcomeUnknown("no response came within %s: %s", s.maximumDuration(), lost)
	case s.env.Now.Before(s.RepeatAt) && !s.env.Changed:
		wait := s.repeating(&problem.Problem{Reason: s.Reason, Message: lost})
		wait.Until, wait.Quiet = s.RepeatAt, s.Reason == ""
		return Wait{wait}
	}
	return Probe{}
}

// onProbed spends a repeat only on a server that is up.
func (s *step) onProbed(down *problem.Problem) Action {
	if down != nil {
		return Wait{s.repeating(down)}
	}
	if s.env.Now.Sub(s.MessageTime) > staleMessageAge {
		s.MessageTime = s.env.Now.Truncate(time.Second)
	}
	return s.countAndSend()
}

// requestNotServed takes back the count of a send that provably had no effect.
func (s *step) requestNotServed(cause *problem.Problem) Action {
	if s.SendCount > 1 {
		s.SendCount, s.RepeatAt = s.SendCount-1, time.Time{}
		return Wait{s.repeating(cause)}
	}
	if backup := s.env.BackupURL; cause.Fault == problem.InConnection && backup != "" && s.URL != backup {
		s.URL = backup
		return Send{Request}
	}
	s.State = State{Request: s.Request, ID: s.ID, URL: s.URL}
	s.record(TurnedAway, cause)
	return Wait{cause}
}

// requestMayBeServed keeps the count, and waits to repeat the request.
func (s *step) requestMayBeServed(cause *problem.Problem) Action {
	if !s.mayRepeat() {
		failure := s.cannotRepeat(cause.Message)
		failure.Fault, failure.Summary = cause.Fault, cause.Summary
		return s.fail(failure)
	}
	s.record(Sent, cause)
	s.scheduleRepeat()
	wait := s.repeating(cause)
	wait.Until = s.RepeatAt
	return Wait{wait}
}

func (s *step) repeating(cause *problem.Problem) *problem.Problem {
	return extended(cause, "%s. Transaction %x may have reached that CA, so it is repeated there, at most %d times", cause.Message, s.ID, MaxSends-1)
}

func (s *step) cannotRepeat(lost string) *problem.Problem {
	if s.ImplicitConfirm {
		return s.unknown(lost + ". Under implicit confirmation the request is not sent again")
	}
	return s.unknown(lost + ". The request has been sent four times, which is the limit")
}
