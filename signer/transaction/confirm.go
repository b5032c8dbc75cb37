package transaction

import (
	"fmt"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

const (
	// timelyConfirmation is how long any CA can be expected to remember a transaction.
	timelyConfirmation = 10 * time.Second
	// maxConfirmTries bounds the certConfs whose response fails verification, and the rejecting ones.
	maxConfirmTries = 3
	confirmRetry    = time.Second
)

// confirm tells the CA that we accept the saved certificate.
func (s *step) confirm() Action {
	switch limit := s.exhaustedLimit(); {
	case s.ImplicitConfirm:
		return s.deliver("")
	case s.Delay != nil && limit != "":
		return s.deliverUnconfirmed("it did not respond within " + limit)
	case s.Delay != nil:
		return s.pollWhenDue()
	case s.ConfirmCount == 0 && s.confirmWaitTimePassed():
		return s.reject(s.withCertificateToRevoke(problem.Failed(problem.TimedOut,
			"the certificate could not be confirmed before the CA's confirmWaitTime, so the CA may have revoked it")))
	}
	// One try is owed even after the deadline, which may have passed while no controller ran.
	s.ConfirmCount = min(s.ConfirmCount+1, 2)
	return s.sendFollowUp()
}

// confirmWaitTimePassed ignores one that had passed on arrival, which only shows that the clocks differ.
func (s *step) confirmWaitTimePassed() bool {
	return s.ConfirmBy.After(s.ReceivedAt) && s.env.Now.After(s.ConfirmBy)
}

func (s *step) onConfirmResponse(r *Response) Action {
	switch {
	case r.refuses() && r.Verification != Foreign && r.FailInfo.Any(aboutLoad|pkicmp.SystemFailure):
		return s.retryFollowUp(r.refusal())
	case r.Verification != Verified || r.Kind == Unexpected:
		return s.confirmationUnverified(r)
	case r.Kind == Waiting:
		return s.postpone(r)
	case r.refuses() && !r.FailInfo.Any(pkicmp.CertConfirmed):
		return s.confirmationRefused(r)
	case s.ConfirmCount > 1 && s.confirmWaitTimePassed():
		// Some CAs acknowledge a late certConf though they have revoked the certificate.
		return s.deliverUnconfirmed("its acknowledgement came only after its confirmWaitTime")
	}
	return s.deliver("")
}

func (s *step) confirmationUnverified(r *Response) Action {
	s.UnverifiedCount++
	if s.UnverifiedCount >= maxConfirmTries {
		return s.deliverUnconfirmed("its responses failed verification: " + r.VerifyErr)
	}
	cause := r.unverified()
	// Some servers always do this, and the certificate is delivered all the same, so it is no reason to pause others.
	cause.Fault, cause.Quiet, cause.Until = problem.NoFault, true, s.env.Now.Add(confirmRetry*time.Duration(s.UnverifiedCount))
	return s.retryFollowUp(cause)
}

func (s *step) confirmationRefused(r *Response) Action {
	repeated := s.ConfirmCount > 1 || s.Delay != nil
	late := s.env.Now.Sub(s.ReceivedAt) > timelyConfirmation
	switch {
	case r.FailInfo.Any(pkicmp.CertRevoked):
	case (repeated || late) && r.FailInfo&^aboutTransaction == 0:
		return s.deliverUnconfirmed(fmt.Sprintf("it no longer knows the transaction (%s)", r.Status))
	case (repeated || late) && r.FailInfo.Any(aboutCredentials):
		return s.retryFollowUp(r.refusal())
	}
	return s.fail(s.withCertificateToRevoke(problem.Failed(problem.RejectedByCA, "the CA refused our confirmation with %s", r.Status)))
}

func (s *step) deliverUnconfirmed(why string) Action {
	return s.deliver(fmt.Sprintf("The CA has not acknowledged our confirmation of certificate %s in transaction %x: %s. "+
		"Check there that the certificate is not revoked", s.Certificate.Serial, s.ID, why))
}

func (s *step) deliver(unconfirmed string) Action {
	if s.env.Now.After(s.Certificate.NotAfter) {
		return s.fail(problem.Failed(problem.TimedOut, "certificate %s expired before it could be delivered", s.Certificate.Serial))
	}
	return Deliver{Unconfirmed: unconfirmed}
}

// refuse turns down a certificate that is not the one asked for.
func (s *step) refuse(why string) Action {
	return s.reject(s.withCertificateToRevoke(problem.Failed(problem.CertificateRefused, "refused the CA's certificate: %s", why)))
}

// reject fails the request, and first tells the CA if that expects a certConf. Only the certificate's hash is kept.
func (s *step) reject(cause *problem.Problem) Action {
	if s.ImplicitConfirm {
		return s.fail(cause)
	}
	s.record(Rejecting, cause)
	s.SenderNonce = s.env.NewNonce
	s.Response, s.Delay, s.Certificate.Chain, s.ConfirmCount = nil, nil, nil, 0
	return s.sendRejection()
}

func (s *step) sendRejection() Action {
	s.ConfirmCount++
	return s.sendFollowUp()
}

// retryRejection soon gives up: a CA that cannot be told takes the missing confirmation for a rejection.
func (s *step) retryRejection(cause *problem.Problem) Action {
	if cause.Final || s.ConfirmCount >= maxConfirmTries {
		return s.fail(s.recordedFailure())
	}
	wait := *cause
	wait.Until, wait.Quiet = s.env.Now.Add(confirmRetry), true
	return Wait{&wait}
}
