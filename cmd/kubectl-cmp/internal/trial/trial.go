// Package trial shows whether a CA takes an issuer's requests. With the controller's own signer it
// enrolls a throwaway key, renews it the issuer's way, and revokes whatever the CA has issued.
package trial

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/check"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/ca"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/signer/trace"
	"github.com/cmp-issuer/cmp-issuer/signer/workload"
)

// Options say what to ask for, as a Certificate would.
type Options struct {
	// Names are hosts, addresses, URIs, email addresses or a subject. Without a subject, the first is also the common name.
	Names        []string
	Usages       []cmapi.KeyUsage
	KeyAlgorithm cmapi.PrivateKeyAlgorithm
	Duration     time.Duration
	CertProfile  string
	// PasswordSecret is for an issuer with perCertificate.
	PasswordSecret string

	// Wait bounds the polling in each step.
	Wait time.Duration
	// SaveTo is the folder for the messages, or empty.
	SaveTo string
}

// Trial is one run. Its findings go into the report.
type Trial struct {
	options  *Options
	report   *check.Report
	target   *check.Target
	issuer   *issuers.Issuer
	signer   *signer.Signer
	workload *throwaway
	progress *screen.Screen
	archive  *archive

	// request and csr are the latest.
	request *signer.Request
	csr     *policy.CSR
	// sentValidity is true if that one told the CA of a lifetime.
	sentValidity bool
	// received are the certificates that the CA has sent, whatever became of them.
	received []*received
	// doubtful are the transactions in which the CA may have issued one that it has not sent.
	doubtful []string
	// changes are what the last certificate was found to differ in.
	changes []check.Finding
}

// Prepare sends nothing. The target has passed the other checks. progress hears at once of what the CA issues.
func Prepare(ctx context.Context, report *check.Report, target *check.Target, options *Options, progress *screen.Screen) (_ *Trial, err error) {
	t := &Trial{options: options, report: report, target: target, progress: progress}
	if t.workload, err = newThrowaway(target.Issuer, options); err != nil {
		return nil, err
	}
	namespace, err := target.SecretNamespace(ctx)
	if err != nil {
		return nil, err
	}
	t.signer = &signer.Signer{
		Issuers:  issuers.NewRegistry(issuers.Options{Reader: target.Secrets(), Namespace: namespace, Now: time.Now}),
		Workload: workload.Access{Reader: t.workload, CertManagerUser: author}, Reader: target.Secrets(), Now: time.Now,
	}
	if t.issuer, _, err = t.signer.Issuers.Get(ctx, target.Issuer); err != nil {
		return nil, err
	}
	if perCertificate := t.issuer.Spec.Protection.PerCertificate(); perCertificate && options.PasswordSecret == "" {
		return nil, errors.New("the issuer takes a password from each Certificate (perCertificate); name a Secret with one for this name in --credentials")
	} else if !perCertificate && options.PasswordSecret != "" {
		return nil, errors.New("--credentials is only for an issuer with perCertificate; this one uses its own")
	}
	if err := t.nextRequest(ctx); err != nil {
		return nil, err
	}
	t.archive, err = openArchive(options.SaveTo)
	return t, err
}

func (t *Trial) nextRequest(ctx context.Context) error {
	namespace, err := t.target.RequestNamespace(ctx)
	if err != nil {
		return err
	}
	if t.request, err = t.workload.request(t.target.Issuer, namespace, t.options); err != nil {
		return fmt.Errorf("cannot make a request for these names and usages: %w", err)
	}
	t.csr, err = policy.ParseCSR(t.request.PEM)
	return err
}

// WritePlan says what is about to happen.
func (t *Trial) WritePlan(out *screen.Screen) {
	spec := t.issuer.Spec
	out.Item(screen.Bold, "CA       ", pkicmp.DisplayURL(spec.Endpoint.URL))
	if !t.csr.Names.Subject.IsEmpty() {
		out.Item(screen.Bold, "Subject  ", t.csr.Names.Subject.String())
	}
	if names := t.csr.Names.AltNames; len(names) > 0 {
		out.Item(screen.Bold, "Names    ", strings.Join(names, ", "))
	}
	out.Item(screen.Bold, "Steps    ", fmt.Sprintf("enroll a throwaway key by %s, renew by %s, and revoke both certificates",
		spec.Protocol.InitialEnrollment, spec.Protocol.Renewal))
	out.Blank()
	warning := "The certificates are real. Use a name that no workload has, since a CA may revoke its other certificates."
	if spec.Protection.Type != v1alpha1.ProtectionSignature {
		warning += " If the password is a one-time password, this spends it."
	}
	out.Item(screen.Yellow, "", warning)
}

// Run carries the trial out. Once ctx ends it asks for nothing more, but still revokes.
func (t *Trial) Run(ctx context.Context) {
	if !t.obtain(ctx, check.Enroll) {
		t.report.Add(check.Finding{Area: check.Renew, Result: check.Skip, Detail: "it takes a first certificate"})
	} else if err := t.nextRequest(ctx); err != nil || ctx.Err() != nil {
		t.report.Add(check.Finding{Area: check.Renew, Result: check.Fail, Detail: "not tried: " + errors.Join(err, context.Cause(ctx)).Error()})
	} else {
		t.obtain(ctx, check.Renew)
	}
	t.revokeAll(context.WithoutCancel(ctx))
	t.archive.report(t.report)
}

// obtain takes the latest request to its end, and reports whether it got its certificate.
func (t *Trial) obtain(ctx context.Context, area check.Area) bool {
	step := &step{Trial: t, area: area}
	outcome, err := step.sign(ctx)
	if outcome.Issued == nil {
		t.report.Add(step.diagnose(outcome, err))
		if step.mayHaveIssued() {
			t.doubtful = append(t.doubtful, outcome.TransactionID)
		}
		if step.certificate != nil {
			t.reportChanges(step.certificate.parsed, nil)
		}
		return false
	}
	issued := outcome.Issued
	step.certificate.chain = issued.Certificates
	t.report.Add(check.Finding{Area: area, Result: check.Pass, Detail: fmt.Sprintf("%s got certificate %s from %s, which chains to cmpTrust (%s)",
		outcome.Operation, pkicmp.SerialOf(issued.Leaf().Raw), pkicmp.Name(issued.Leaf().RawIssuer).Quoted(), step.conversation())})
	t.reportEvents(area, slices.Concat(step.events, issued.Events))
	t.reportChanges(issued.Leaf(), issued)
	t.workload.deliver(issued.Certificates)
	return true
}

// sign waits only while the CA says to. Any other wait is a finding, and a repeat could cost a second certificate.
func (s *step) sign(ctx context.Context) (signer.Outcome, error) {
	session := s.signer.NewSession(client.ObjectKey{}, false, unwitnessed{})
	session.Store = nil
	// An exchange that has begun is seen through, so that its certificate is not lost.
	watched := trace.With(context.WithoutCancel(ctx), s)
	ctx, cancel := context.WithTimeout(ctx, s.options.Wait)
	defer cancel()
	for announced := false; ; {
		outcome, err := s.signer.Sign(watched, s.request, session, turn{step: s})
		cause := outcome.Problem
		if err != nil || outcome.Final() || cause.Until.IsZero() || cause.Reason != problem.WaitingForCA && !cause.Quiet {
			return outcome, err
		}
		if cause.Reason == problem.WaitingForCA && !announced {
			announced = true
			s.progress.Item(screen.Dim, "", fmt.Sprintf("The CA has queued transaction %s. Polling for up to %s.", outcome.TransactionID, lifetime.Format(s.options.Wait)))
		}
		var givenUp <-chan struct{} // The quiet waits are few, and a second or two each.
		if !cause.Quiet {
			givenUp = ctx.Done()
		}
		select {
		case <-time.After(time.Until(cause.Until)):
		case <-givenUp:
			return outcome, nil
		}
	}
}

// turn implements signer.Turn for the only request of a process.
type turn struct {
	ca.Unmetered
	step *step
}

func (turn) Allow(signer.Lane) *problem.Problem { return nil }
func (turn) Abandoned() bool                    { return false }
func (t turn) Record(event problem.Event)       { t.step.events = append(t.step.events, event) }

// unwitnessed leaves certificates to the step, which sees also those in responses that fail verification.
type unwitnessed struct{}

func (unwitnessed) Received(signer.Sighting)            {}
func (unwitnessed) Undelivered(signer.Sighting, string) {}
