package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

// ledger is what the promises are checked against. The controllers cannot see it.
type ledger struct {
	violations []string
	// sends counts each request's sends that the CA may have served.
	sends map[*request]int
	kept  []transaction.Response

	disturbances int
	forgot       bool
	// freshStarts counts the controllers and the versions of the issuer, each of which begins with closed breakers.
	freshStarts int

	// The costs are those of the outage.
	outage                                    outage
	outageBegan, outageEnded                  time.Time
	messages, transactionWrites, statusWrites int
}

func (l *ledger) violate(format string, args ...any) {
	l.violations = append(l.violations, fmt.Sprintf(format, args...))
}

func (l *ledger) noteSend(r *request) {
	if l.sends == nil {
		l.sends = map[*request]int{}
	}
	l.sends[r]++
}

func (l *ledger) count(cost *int) {
	if l.outage != noOutage && l.outageEnded.IsZero() {
		*cost++
	}
}

// check returns what the finished history has violated.
func (w *world) check() []string {
	for _, r := range w.requests {
		w.checkOneCertificate(r)
		if sends := w.ledger.sends[r]; sends > 4 {
			w.ledger.violate("promise 2: %s was sent %d times that may have been served", r.name, sends)
		}
		w.checkEnd(r)
	}
	for _, c := range w.ca.certificates {
		w.checkAccountedFor(c)
		w.checkInventory(c)
	}
	w.checkCost()
	return w.ledger.violations
}

func (w *world) checkOneCertificate(r *request) {
	var confirmed []string
	for _, c := range w.ca.certificates {
		if c.request != r {
			continue
		}
		if c.confirmed {
			confirmed = append(confirmed, c.Serial)
		}
		delivered := r.delivered == c.Serial
		switch {
		case delivered && (c.wrong || c.rejected):
			w.ledger.violate("promise 1: %s got %s, which is wrong or was rejected", r.name, c.Serial)
		case c.confirmed && r.delivered != "" && !delivered:
			w.ledger.violate("promise 1: %s got %s, but %s is the confirmed one", r.name, r.delivered, c.Serial)
		case c.saved && !delivered && r.closed && !w.mustNotDeliver(c):
			w.ledger.violate("promise 1: %s lost its saved certificate %s, as %s", r.name, c.Serial, r.failure)
		}
	}
	if len(confirmed) > 1 {
		w.ledger.violate("promise 1: %s has the confirmed certificates %v", r.name, confirmed)
	}
}

// mustNotDeliver lists the only reasons for which a saved certificate is given up.
func (w *world) mustNotDeliver(c *certificate) bool {
	age, wait := c.request.closedAt.Sub(c.issuedAt), w.ca.habits.ConfirmWaitTime
	overdue := c.request.closedAt.Sub(epoch) >= w.settings.MaximumDuration
	return c.wrong || c.confirmationRefused || c.request.failure == deletedOpen ||
		!c.confirmationLeft && (overdue || wait > 0 && age > wait-time.Second) ||
		overdue && w.ledger.outage == untrustedRoot
}

func (w *world) checkAccountedFor(c *certificate) {
	// A process can die between the line that it logs at once and the count.
	survivor := c.saved && !c.request.deleted || slices.ContainsFunc(c.seenBy, func(seer *controller) bool { return !seer.dead })
	switch {
	case len(c.seenBy) > 0 && !c.logged:
		w.ledger.violate("promise 3: %s was seen and not logged", c.Serial)
	case survivor && c.request.delivered != c.Serial && !c.counted:
		w.ledger.violate("promise 3: %s is neither delivered nor counted", c.Serial)
	}
}

// checkCost holds an outage to a bound in which the number of requests has no part.
func (w *world) checkCost() {
	l := &w.ledger
	// A CA that queues requests has taken them all before its first certificate can show the fault.
	if l.outage == noOutage || l.outage == untrustedRoot && w.ca.habits.DelayEnrollment > 0 {
		return
	}
	const perStart, perMinute = 100, 25
	bound := perStart*(l.freshStarts+l.disturbances) + int(perMinute*l.outageEnded.Sub(l.outageBegan).Minutes())*min(l.freshStarts, 2)
	if l.messages > bound || l.transactionWrites > 2*bound || l.statusWrites > len(w.requests)*l.freshStarts+bound {
		l.violate("promise 4: with %d requests, %s cost %d messages, %d writes of transactions and %d of statuses, against a bound of %d",
			len(w.requests), l.outage, l.messages, l.transactionWrites, l.statusWrites, bound)
	}
}

// checkEnd requires that a request finishes once the faults stop, and is issued if there were none.
func (w *world) checkEnd(r *request) {
	allowed := time.Hour
	if w.ledger.forgot || w.ca.habits.UnprotectedErrors && w.ledger.disturbances > 0 || w.ledger.outage == lossyCA {
		allowed += w.settings.MaximumDuration // Nothing shows that a queued request is gone but an error that verifies.
	}
	switch {
	case !r.closed || r.closedAt.Sub(w.calmAt) > allowed:
		w.ledger.violate("%s is not finished %s after the last fault", r.name, allowed)
	case r.delivered == "" && r.failure != deletedOpen && w.ledger.disturbances == 0 && w.ledger.outage == noOutage:
		w.ledger.violate("%s failed as %s, though nothing went wrong", r.name, r.failure)
	}
}
