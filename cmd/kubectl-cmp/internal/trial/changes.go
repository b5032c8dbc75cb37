package trial

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/check"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/decode"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// reportEvents passes on the Warnings that a Certificate would get, but for those that reportChanges or a renewal shows.
func (t *Trial) reportEvents(area check.Area, events []problem.Event) {
	for _, event := range events {
		if slices.Contains([]problem.Reason{problem.Unconfirmed, problem.RenewalFallback, problem.SubjectKept}, event.Reason) {
			t.report.Add(check.Finding{Area: area, Result: check.Warn, Detail: event.Message})
		}
	}
}

// reportChanges compares a certificate with its request. Of a renewal it reports only what is new.
// issued is nil unless the certificate was accepted.
func (t *Trial) reportChanges(certificate *x509.Certificate, issued *signer.Issued) {
	if certificate == nil {
		return
	}
	certified, _ := policy.IdentityOf(certificate) // SANs that cannot be read show as missing.
	changes := []check.Finding{
		compareSubjects(t.csr.Names.Subject, certified.Subject),
		compareLists(check.AltNames, t.csr.Names.AltNames, certified.AltNames),
		t.compareUsages(certificate, issued),
		t.explainLifetime(certificate, issued),
	}
	for i, change := range changes {
		if t.changes == nil || t.changes[i].Detail != change.Detail {
			t.report.Add(change)
		}
	}
	t.changes = changes
}

func compareSubjects(asked, got pkicmp.Name) check.Finding {
	if asked.String() == got.String() {
		return check.Finding{Area: check.Subject, Result: check.Pass, Detail: "as asked: " + cmp.Or(got.String(), "empty")}
	}
	return check.Finding{Area: check.Subject, Result: check.Warn, Detail: fmt.Sprintf("the CA changed %s to %s", asked.Quoted(), got.Quoted())}
}

func compareLists(area check.Area, asked, got []string) check.Finding {
	var changes []string
	if added := without(got, asked); len(added) > 0 {
		changes = append(changes, "added "+screen.List(added))
	}
	if dropped := without(asked, got); len(dropped) > 0 {
		changes = append(changes, "dropped "+screen.List(dropped))
	}
	has := cmp.Or(strings.Join(got, ", "), "none")
	if len(changes) == 0 {
		return check.Finding{Area: area, Result: check.Pass, Detail: "as asked: " + has}
	}
	return check.Finding{Area: area, Result: check.Warn, Detail: fmt.Sprintf("the CA %s, which leaves %s", strings.Join(changes, ", and "), has)}
}

func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}

func (t *Trial) compareUsages(certificate *x509.Certificate, issued *signer.Issued) check.Finding {
	asked := t.request.Usages.Key
	if certificate.PublicKeyAlgorithm != x509.RSA { // cert-manager asks for it by default, but only an RSA key can have it.
		asked &^= x509.KeyUsageKeyEncipherment &^ certificate.KeyUsage
	}
	finding := compareLists(check.Usages, slices.Concat(decode.KeyUsages(asked), decode.ExtKeyUsages(t.csr.Extensions)),
		slices.Concat(decode.KeyUsages(certificate.KeyUsage), decode.ExtKeyUsages(certificate.Extensions)))
	if issued != nil && slices.ContainsFunc(issued.Events, func(event problem.Event) bool { return event.Reason == problem.NotForTLS }) {
		finding.Result, finding.Fix = check.Warn, "use a profile at the CA that allows serverAuth, if these certificates are for TLS servers"
		finding.Detail += "; it cannot serve TLS"
	}
	return finding
}

func (t *Trial) explainLifetime(certificate *x509.Certificate, issued *signer.Issued) check.Finding {
	explanation := lifetime.Explain([]*x509.Certificate{certificate}, t.options.Duration)
	if issued != nil {
		explanation = lifetime.Explain(issued.Path, t.options.Duration)
	}
	granted := lifetime.Approximate(explanation.Granted)
	finding := check.Finding{Area: check.Lifetime, Result: check.Warn}
	switch tolerance := max(explanation.Asked/100, 15*time.Minute); { // CAs backdate.
	case explanation.Cause == lifetime.CappedByCA || explanation.Cause == lifetime.OutlivesCA:
		finding.Detail, finding.Fix = explanation.String(), "have that CA renewed"
	case explanation.Asked == 0:
		finding.Result, finding.Detail = check.Pass, granted+", by the CA's choice"
	case (explanation.Granted - explanation.Asked).Abs() <= tolerance:
		finding.Result, finding.Detail = check.Pass, "as asked: "+granted
	case t.sentValidity:
		finding.Detail = fmt.Sprintf("the CA granted %s, not %s", granted, lifetime.Format(explanation.Asked))
		finding.Fix = "let the CA's profile take the validity from the request"
	default:
		finding.Detail = fmt.Sprintf("the CA granted %s, as it was not told of %s", granted, lifetime.Format(explanation.Asked))
		finding.Remedy = set("only IR, CR and KUR can ask for a lifetime, so set:", "protocol.requestedValidity", string(v1alpha1.ValidityDuration))
		if protocol := &t.issuer.Spec.Protocol; protocol.InitialEnrollment == v1alpha1.OperationP10CR {
			finding.Set = append(finding.Set, check.Setting{Field: "spec.protocol.initialEnrollment", Value: string(v1alpha1.OperationIR)})
		} else if protocol.Renewal == v1alpha1.OperationP10CR {
			finding.Set = append(finding.Set, check.Setting{Field: "spec.protocol.renewal", Value: string(protocol.InitialEnrollment)})
		}
	}
	return finding
}
