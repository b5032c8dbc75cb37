package signer

import (
	"errors"
	"fmt"
	"time"
)

// Reason is the class of a Problem or a Note: an Event's reason and a metric's label.
type Reason string

// Reasons that concern the issuer.
const (
	ReasonIssuerNotFound     Reason = "IssuerNotFound"
	ReasonInvalidSpec        Reason = "InvalidSpec"
	ReasonSecretNotFound     Reason = "SecretNotFound"
	ReasonSecretForbidden    Reason = "SecretForbidden"
	ReasonInvalidCredentials Reason = "InvalidCredentials"
)

// Reasons that arise before anything is sent.
const (
	ReasonInvalidRequest    Reason = "InvalidRequest"
	ReasonNotPermitted      Reason = "NotPermitted"
	ReasonKeyAccessDenied   Reason = "KeyAccessDenied"
	ReasonKURRefused        Reason = "KURRefused"
	ReasonRenewalHeld       Reason = "RenewalHeld"
	ReasonTransactionDenied Reason = "TransactionDenied"
	ReasonQueued            Reason = "Queued"
)

// Reasons that arise from the exchange with the CA.
const (
	ReasonUnreachable          Reason = "Unreachable"
	ReasonHTTPError            Reason = "HTTPError"
	ReasonOverloaded           Reason = "Overloaded"
	ReasonNoAnswer             Reason = "NoAnswer"
	ReasonUnauthenticatedError Reason = "UnauthenticatedError"
	ReasonTurnedAway           Reason = "TurnedAway"
	ReasonWaitingForCA         Reason = "WaitingForCA"
	ReasonUnverifiedAnswer     Reason = "UnverifiedAnswer"
	ReasonUntrustedCertificate Reason = "UntrustedCertificate"
	ReasonRejectedByCA         Reason = "RejectedByCA"
	ReasonCertificateRefused   Reason = "CertificateRefused"
	ReasonKeyMaterialChanged   Reason = "KeyMaterialChanged"
	ReasonTimedOut             Reason = "TimedOut"
	ReasonOutcomeUnknown       Reason = "OutcomeUnknown"
)

// Reasons of Notes.
const (
	ReasonRenewalFallback Reason = "RenewalFallback"
	ReasonKURAtRisk       Reason = "KURAtRisk"
	ReasonSubjectChanged  Reason = "SubjectChanged"
	ReasonUnconfirmed     Reason = "Unconfirmed"
	ReasonDueOnArrival    Reason = "DueOnArrival"
)

// Problem is why a request has no certificate, and what happens next.
// Its message is the same for as long as the cause is, so that waiting costs no writes.
type Problem struct { //nolint:errname // Most are no error at all, but a wait.
	Reason  Reason
	Message string
	// Final means that the request has failed. Otherwise it is pending.
	Final bool
	// Quiet marks a wait too short or too ordinary to tell anyone about.
	Quiet bool

	// until is the time of the next attempt. Zero means after a back-off.
	until time.Time
	// local means that the next attempt costs the CA nothing, so it can come sooner.
	local bool
}

func (p *Problem) Error() string { return string(p.Reason) + ": " + p.Message }

// Note is something that the request's owner should know, though it stops nothing.
type Note struct {
	Reason  Reason
	Message string
	Warning bool
}

func pending(reason Reason, format string, args ...any) *Problem {
	return &Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// blocked is pending on something in the cluster.
func blocked(reason Reason, format string, args ...any) *Problem {
	return &Problem{Reason: reason, Message: fmt.Sprintf(format, args...), local: true}
}

func failed(reason Reason, format string, args ...any) *Problem {
	return &Problem{Reason: reason, Message: fmt.Sprintf(format, args...), Final: true}
}

func warning(reason Reason, format string, args ...any) Note {
	return Note{Reason: reason, Message: fmt.Sprintf(format, args...), Warning: true}
}

// ReasonOf returns the reason of a Problem, and "" for any other error.
func ReasonOf(err error) Reason {
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem.Reason
	}
	return ""
}
