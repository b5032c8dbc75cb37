// Package explain verifies certificates from files or a cluster, and says why each lasts as long as it does.
package explain

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
)

// Options say what the certificates themselves do not. Zero values are unknown.
type Options struct {
	Now   time.Time
	Trust *Trust
	Asked time.Duration
	// Window is for certificates that have no schedule of their own.
	Window *Window
}

// Window is the part of a lifetime in which a certificate is rotated, in percent.
type Window struct {
	From int32 `json:"from"`
	To   int32 `json:"to"`
}

// kubeletWindow is fixed in client-go's certificate manager.
var kubeletWindow = Window{70, 90}

// Report is all that explain found. Its text is safe to print.
type Report struct {
	Certificates []*Entry `json:"certificates"`
	// Answers explain each series of certificates as a whole.
	Answers []Answer `json:"answers,omitempty"`
	// Errors are the inputs that could not be read.
	Errors []string `json:"errors,omitempty"`

	now    time.Time
	series []*series
}

// Validity describes one certificate of a chain.
type Validity struct {
	Subject   string    `json:"subject,omitempty"`
	Serial    string    `json:"serial,omitempty"`
	NotBefore time.Time `json:"notBefore,omitzero"`
	NotAfter  time.Time `json:"notAfter,omitzero"`
}

// Entry is one certificate, or a Certificate that has none yet.
type Entry struct {
	// Sources are the files or the object that hold it.
	Sources []string `json:"sources"`
	Validity
	// Chain is the CAs, from the signer towards the root, as far as they are known.
	Chain []Validity `json:"chain,omitempty"`
	// Verified means that the chain leads to an anchor, at a time when all of it was valid.
	Verified     bool   `json:"verified"`
	Verification string `json:"verification,omitempty"`
	// Revoked means that the cluster knows of its revocation. No CA is asked.
	Revoked bool `json:"revoked,omitempty"`

	Cause          lifetime.Cause `json:"cause,omitempty"`
	AskedSeconds   int64          `json:"askedSeconds,omitempty"`
	GrantedSeconds int64          `json:"grantedSeconds,omitempty"`
	Why            string         `json:"why,omitempty"`

	Window *Window `json:"rotationWindow,omitempty"`
	// RenewalTime is when cert-manager renews, and ReplacedAt when the next in a series began.
	RenewalTime time.Time `json:"renewalTime,omitzero"`
	ReplacedAt  time.Time `json:"replacedAt,omitzero"`
	Next        *Next     `json:"next,omitempty"`

	// Problems need someone's attention. Notes do not.
	Problems []string `json:"problems,omitempty"`
	Notes    []string `json:"notes,omitempty"`

	// chain starts with the leaf, and is empty if there is none. bundled came with the leaf.
	chain, bundled []*x509.Certificate
	trust          *Trust
	// broken means that verification failed, not merely that it lacked a CA.
	broken bool
	asked  time.Duration
	// durationUnsent says why the CA is not told what was asked for, or is empty.
	durationUnsent string
}

// Next is how a Certificate will be issued next.
type Next struct {
	Issuer string `json:"issuer"`
	// Operation is empty if it cannot be told.
	Operation v1alpha1.Operation `json:"operation,omitempty"`
	// AllowedBy is the rule of the issuer that covers the names, such as policy.allow[0].
	AllowedBy string   `json:"allowedBy,omitempty"`
	Blockers  []string `json:"blockers,omitempty"`
}

func (e *Entry) leaf() *x509.Certificate { return e.chain[0] }

func (e *Entry) problem(format string, args ...any) {
	e.Problems = append(e.Problems, screen.Text(fmt.Sprintf(format, args...)))
}

func (e *Entry) note(format string, args ...any) {
	e.Notes = append(e.Notes, screen.Text(fmt.Sprintf(format, args...)))
}

func (e *Entry) blockers() []string {
	if e.Next == nil {
		return nil
	}
	return e.Next.Blockers
}

// Troubled reports whether any certificate has a problem, or a renewal that is blocked.
func (r *Report) Troubled() bool {
	return slices.ContainsFunc(r.Certificates, func(e *Entry) bool { return len(e.Problems)+len(e.blockers()) > 0 })
}

// New explains the certificates in the files, and those of objects.
func New(files *Files, objects []*Entry, failures []error, options Options) *Report {
	r := &Report{Certificates: []*Entry{}, now: options.Now, series: groupIntoSeries(files.entries())}
	for _, entry := range objects {
		r.series = append(r.series, &series{title: entry.Sources[0], entries: []*Entry{entry}, object: true})
	}
	for _, failure := range slices.Concat(files.failures, failures) {
		r.Errors = append(r.Errors, screen.Text(failure.Error()))
	}

	var verifying errgroup.Group
	verifying.SetLimit(runtime.GOMAXPROCS(0))
	verifier := newVerifier(files.authorities, options.Now)
	for _, s := range r.series {
		for _, entry := range s.entries {
			r.Certificates = append(r.Certificates, entry)
			if len(entry.chain) > 0 {
				entry.trust, entry.asked = cmp.Or(options.Trust, entry.trust), cmp.Or(options.Asked, entry.asked)
				verifying.Go(func() error { verifier.verify(entry); return nil })
			}
		}
	}
	_ = verifying.Wait() // A failure to verify is a finding.

	for _, s := range r.series {
		if len(s.latest().chain) == 0 {
			continue
		}
		if s.judge(options); len(s.answer.Lines) > 0 {
			r.Answers = append(r.Answers, s.answer)
		}
	}
	return r
}

func validityOf(certificate *x509.Certificate) Validity {
	return Validity{
		Subject: screen.Text(pkicmp.Name(certificate.RawSubject).String()), Serial: pkicmp.SerialOf(certificate.Raw),
		NotBefore: certificate.NotBefore, NotAfter: certificate.NotAfter,
	}
}

// nameOf is the shortest name that people know a certificate by.
func nameOf(certificate *x509.Certificate) string {
	names := slices.Concat([]string{certificate.Subject.CommonName}, certificate.DNSNames, []string{pkicmp.Name(certificate.RawSubject).String()})
	return pkicmp.Plain(cmp.Or(append(names, "serial "+pkicmp.SerialOf(certificate.Raw))...), 200)
}

func lifetimeOf(certificate *x509.Certificate) time.Duration {
	return certificate.NotAfter.Sub(certificate.NotBefore)
}

// pointOf is the time at a percentage of a certificate's lifetime.
func pointOf(certificate *x509.Certificate, percent int32) time.Time {
	return certificate.NotBefore.Add(lifetimeOf(certificate) / 100 * time.Duration(percent))
}

func percentOf(certificate *x509.Certificate, at time.Time) int32 {
	return int32(100*at.Sub(certificate.NotBefore).Seconds()/max(lifetimeOf(certificate).Seconds(), 1) + 0.5)
}

func isKubelets(certificate *x509.Certificate) bool {
	return slices.Contains(certificate.Subject.Organization, "system:nodes")
}
