package schedule

import (
	"crypto/x509"
	"fmt"
	"sync"
	"time"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/signer/workload"
)

const (
	firstHold   = 15 * time.Second
	longestHold = 24 * time.Hour
	// freeReissues go at once, since cert-manager itself sometimes asks twice.
	freeReissues = 2
	// quickRun is how soon after a hold's end a reissue must come to continue the run.
	quickRun = 5 * time.Minute
	// clockSkew is how far cert-manager's clock may be ahead of ours.
	clockSkew = 5 * time.Second
)

// Holds keep cert-manager from asking for a Certificate's next revision without pause: when each certificate
// is due on arrival, or something keeps spoiling the Secret. A restart forgets them, at the cost of a few
// early renewals each. The zero value is ready.
type Holds struct {
	mu            sync.Mutex
	byCertificate map[types.UID]delivery
}

// delivery is a Certificate's last one.
type delivery struct {
	// generation and revision tell the next automatic request from a change of spec.
	generation int64
	revision   int
	// renewal is when the certificate is due.
	renewal time.Time
	// dueOnArrival says why the certificate was, or is empty.
	dueOnArrival string
	// reissues counts those in a quick run.
	reissues int
	hold     time.Duration
	until    time.Time
}

// issuingReason is why cert-manager wants a new certificate.
func issuingReason(certificate *cmapi.Certificate) string {
	if issuing := apiutil.GetCertificateCondition(certificate, cmapi.CertificateConditionIssuing); issuing != nil {
		return issuing.Reason
	}
	return ""
}

// isSpoiled reports whether cert-manager is issuing because the Secret no longer holds this delivery.
// That is not so for a renewal on schedule, nor for one by cmctl renew.
func (d delivery) isSpoiled(certificate *cmapi.Certificate, now time.Time) bool {
	if lifetime.RenewingOnSchedule(certificate) { // Too early means that an older certificate has been put back.
		return now.Add(clockSkew).Before(d.renewal)
	}
	reason := issuingReason(certificate)
	return reason != "" && reason != "ManuallyTriggered"
}

// Record judges a certificate that is about to be delivered to a Certificate that waits for it.
func (h *Holds) Record(certificate *cmapi.Certificate, leaf *x509.Certificate, now time.Time) []problem.Event {
	next := delivery{
		generation: certificate.Generation, revision: workload.NextRevision(certificate) + 1,
		renewal: lifetime.RenewalTime(certificate, leaf), dueOnArrival: lifetime.DueOnArrival(certificate, leaf, now), until: now,
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	last := h.byCertificate[certificate.UID]
	if last.generation == certificate.Generation && now.Sub(last.until) < quickRun && last.isSpoiled(certificate, now) {
		next.reissues = last.reissues + 1
	}
	if next.dueOnArrival != "" || next.reissues >= freeReissues {
		next.hold = min(max(2*last.hold, firstHold), longestHold)
		next.until = now.Add(min(next.hold, leaf.NotAfter.Sub(now)/2)) // Half of the time left is kept for the renewal itself.
	}
	if h.byCertificate == nil {
		h.byCertificate = map[types.UID]delivery{}
	}
	if h.byCertificate[certificate.UID] = next; next.dueOnArrival == "" {
		return nil
	}
	return []problem.Event{problem.Warning(problem.DueOnArrival,
		"The certificate is valid, but due for renewal on arrival: %s. Automatic renewal is held until %s", next.dueOnArrival, lifetime.Timestamp(next.until))}
}

// Check returns the Problem of an automatic request that comes too soon.
func (h *Holds) Check(certificate *cmapi.Certificate, revision int, now time.Time) *problem.Problem {
	h.mu.Lock()
	last := h.byCertificate[certificate.UID]
	h.mu.Unlock()
	var why string
	switch {
	case !now.Before(last.until) || certificate.Generation != last.generation || revision != last.revision:
		return nil
	case last.dueOnArrival != "" && lifetime.RenewingOnSchedule(certificate):
		why = "the current certificate was due for renewal on arrival: " + last.dueOnArrival
	case last.reissues >= freeReissues && last.isSpoiled(certificate, now):
		why = fmt.Sprintf("the Certificate was reissued %d times in a row under the same spec; find what changes or deletes Secret %s",
			last.reissues, certificate.Spec.SecretName)
	default:
		return nil
	}
	held := problem.Pending(problem.RenewalHeld, problem.NoFault, "held until %s, because %s. To renew now, run cmctl renew", lifetime.Timestamp(last.until), why)
	held.Until = last.until
	return held
}

// Forget drops a deleted Certificate.
func (h *Holds) Forget(certificate types.UID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.byCertificate, certificate)
}
