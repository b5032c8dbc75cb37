package controllers

import (
	"crypto/x509"
	"fmt"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// refusalsToReport is how many refusals in a row show that a CA that took our requests no longer does.
const refusalsToReport = 3

// observations hold what requests have shown of each issuer's CA, for the issuer's status.
type observations struct {
	// changed is called when an issuer's status may be out of date, and troubled when a request has to wait on it.
	changed, troubled func(issuer client.ObjectKey)

	mu       sync.Mutex
	byIssuer map[client.ObjectKey]observation
}

type observation struct {
	// accepted and refusal are about this version of the issuer. Both are zero until the CA has responded.
	version  issuers.Version
	accepted bool
	refusal  refusal
	refusals int
	// issuingCA signed the latest certificate.
	issuingCA *x509.Certificate
	// capped explains the first certificate that issuingCA had to cut short, or is empty.
	capped string
}

type refusal struct {
	reason  problem.Reason
	summary string
}

func (o *observations) of(issuer client.ObjectKey) observation {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.byIssuer[issuer]
}

func (o *observations) forget(issuer client.ObjectKey) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.byIssuer, issuer)
}

func (o *observations) observe(issuer client.ObjectKey, outcome *signer.Outcome) {
	if !outcome.Final() && outcome.Problem.Reason != problem.Queued {
		o.troubled(issuer)
	}
	if !outcome.Sent {
		return
	}
	o.mu.Lock()
	before := o.byIssuer[issuer]
	after := before
	after.noteResponse(outcome)
	if outcome.Issued != nil {
		after.noteChain(outcome.Issued)
	}
	o.byIssuer[issuer] = after
	o.mu.Unlock()
	if after.refusals = before.refusals; after != before {
		o.changed(issuer)
	}
}

func (o *observation) noteResponse(outcome *signer.Outcome) {
	if outcome.Version < o.version {
		return
	}
	if outcome.Version > o.version {
		o.version, o.accepted, o.refusal, o.refusals = outcome.Version, false, refusal{}, 0
	}
	switch cause := outcome.Problem; {
	case cause == nil, cause.Reason == problem.WaitingForCA, cause.Fault == problem.InTrust, cause.Reason == problem.CertificateRefused:
		o.accepted, o.refusal, o.refusals = true, refusal{}, 0
	case cause.Fault == problem.InCluster: // One Certificate's own password.
	case cause.Reason == problem.TurnedAway, cause.Reason == problem.UnauthenticatedError, cause.Reason == problem.HTTPError, cause.Reason == problem.RejectedByCA:
		if o.refusals++; !o.accepted || o.refusals >= refusalsToReport {
			o.accepted, o.refusal = false, refusal{reason: cause.Reason, summary: cause.Summary}
		}
	}
}

func (o *observation) noteChain(issued *signer.Issued) {
	if len(issued.Path) < 2 {
		return
	}
	if !issued.Path[1].Equal(o.issuingCA) {
		o.issuingCA, o.capped = issued.Path[1], ""
	}
	if explanation := issued.Lifetime; o.capped == "" && (explanation.Cause == lifetime.CappedByCA || explanation.Cause == lifetime.OutlivesCA) {
		o.capped = fmt.Sprintf("CA %s expires at %s and now cuts certificates short; have it renewed",
			pkicmp.Name(explanation.CA.RawSubject).Quoted(), lifetime.Timestamp(explanation.CA.NotAfter))
	}
}
