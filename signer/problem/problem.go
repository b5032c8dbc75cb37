// Package problem says why a request has no certificate, in types that every other part can read.
package problem

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
)

// Fault is where a Problem lies, which decides when to try again and who else is affected.
type Fault int

// The values of Fault.
const (
	// NoFault is an ordinary wait, until a given time or a turn.
	NoFault Fault = iota
	// InIssuer is the issuer's spec or Secrets. Only a change to them helps.
	InIssuer
	// InCluster is the request's own objects. Looking again costs the CA nothing.
	InCluster
	// InRequest is the CA's refusal of what this one request asks for.
	InRequest
	// InCredentials is the CA's refusal of us, or one that does not say what it is about.
	InCredentials
	// InTrust is a response that is kept until cmpTrust or a setting lets us accept it.
	InTrust
	// InServer is a CA that is busy, fails, or sends what we cannot use.
	InServer
	// InConnection is a CA that cannot be reached.
	InConnection
)

// AtCA reports whether the fault came out of an exchange with the CA, and may be shared by other requests.
func (f Fault) AtCA() bool { return f >= InCredentials }

// Problem is why a request has no certificate, and what happens next.
type Problem struct { //nolint:errname // Most are no error at all, but a wait.
	Reason  Reason
	Message string
	// Summary is the Message without the CA's own words or anything about the request. Other tenants may
	// see it, and it changes only with the cause. It is empty if the Problem does not come from the CA.
	Summary string
	Fault   Fault
	// Final means that the request has failed. Otherwise it is pending.
	Final bool
	// Quiet marks a wait too short or too ordinary to report.
	Quiet bool
	// Until is the time of the next attempt, where the protocol sets one. Otherwise the scheduler does.
	Until time.Time
	// RetryAfter is how long the server asked to be left alone.
	RetryAfter time.Duration
}

func (p *Problem) Error() string { return string(p.Reason) + ": " + p.Message }

// Cause is the same for two Problems that differ only in wording.
func (p *Problem) Cause() string { return string(p.Reason) + ": " + cmp.Or(p.Summary, p.Message) }

// Parse reads a Problem back from a condition's message.
func Parse(text string) *Problem {
	reason, message, _ := strings.Cut(text, ": ")
	return &Problem{Reason: Reason(reason), Message: message}
}

// Pending returns a Problem that may pass.
func Pending(reason Reason, fault Fault, format string, args ...any) *Problem {
	return &Problem{Reason: reason, Fault: fault, Message: fmt.Sprintf(format, args...)}
}

// Failed returns a Problem that ends the request.
func Failed(reason Reason, format string, args ...any) *Problem {
	return &Problem{Reason: reason, Final: true, Message: fmt.Sprintf(format, args...)}
}

// In returns the Problem in an error, or nil.
func In(err error) *Problem {
	found, _ := errors.AsType[*Problem](err)
	return found
}

// ReasonOf returns the reason of a Problem, and "" for any other error.
func ReasonOf(err error) Reason {
	if found := In(err); found != nil {
		return found.Reason
	}
	return ""
}

// Event is something that the request's owner should know, though it stops nothing.
type Event struct {
	Reason  Reason
	Message string
	Warning bool
}

// Warning returns an Event of type Warning.
func Warning(reason Reason, format string, args ...any) Event {
	return Event{Reason: reason, Message: fmt.Sprintf(format, args...), Warning: true}
}
