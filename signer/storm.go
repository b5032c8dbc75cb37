package signer

import (
	"crypto/x509"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
)

const (
	firstHold   = 15 * time.Second
	longestHold = 24 * time.Hour
)

// storms remembers the Certificates whose last certificate was due on arrival, so that cert-manager
// cannot renew them without pause. A restart forgets them, at the cost of one early renewal each.
type storms struct {
	mu            sync.Mutex
	byCertificate map[types.UID]storm
}

type storm struct {
	// generation and revision tell the next automatic renewal from a change of spec.
	generation int64
	revision   int
	why        string
	hold       time.Duration
	until      time.Time
}

// record judges a certificate that is about to be delivered.
func (s *storms) record(request *Request, leaf *x509.Certificate, now time.Time) []Note {
	certificate := request.Certificate
	if certificate == nil || !InStep(request.CertificateRequest, certificate) {
		return nil
	}
	why := lifetime.DueOnArrival(certificate, leaf, now)
	s.mu.Lock()
	defer s.mu.Unlock()
	if why == "" {
		delete(s.byCertificate, certificate.UID)
		return nil
	}
	hold := min(max(2*s.byCertificate[certificate.UID].hold, firstHold), longestHold)
	// Half of the time left is kept for the renewal itself.
	until := now.Add(min(hold, leaf.NotAfter.Sub(now)/2))
	s.byCertificate[certificate.UID] = storm{generation: certificate.Generation, revision: nextRevision(certificate) + 1, why: why, hold: hold, until: until}
	return []Note{warning(ReasonDueOnArrival, "The certificate is valid, but due for renewal on arrival: %s. Automatic renewal is held until %s",
		why, lifetime.Timestamp(until))}
}

// holds returns the Problem of an automatic renewal that comes too soon.
func (s *storms) holds(request *Request, now time.Time) *Problem {
	certificate := request.Certificate
	if certificate == nil {
		return nil
	}
	s.mu.Lock()
	last := s.byCertificate[certificate.UID]
	s.mu.Unlock()
	if !now.Before(last.until) || certificate.Generation != last.generation ||
		revisionOf(request.CertificateRequest) != last.revision || !lifetime.RenewingOnSchedule(certificate) {
		return nil
	}
	problem := blocked(ReasonRenewalHeld, "held until %s, because the current certificate was due for renewal on arrival: %s. "+
		"To renew now, run cmctl renew", lifetime.Timestamp(last.until), last.why)
	problem.until = last.until
	return problem
}

// ForgetCertificate drops what is remembered of a deleted Certificate.
func (s *Signer) ForgetCertificate(uid types.UID) {
	s.storms.mu.Lock()
	defer s.storms.mu.Unlock()
	delete(s.storms.byCertificate, uid)
}
