package explain

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
)

// series is the certificates that one holder had for one purpose, oldest first.
type series struct {
	title   string
	entries []*Entry
	// object means that the only entry is a Certificate's or a Secret's.
	object bool
	answer Answer
}

func (s *series) latest() *Entry { return s.entries[len(s.entries)-1] }

func groupIntoSeries(entries []*Entry) []*series {
	slices.SortStableFunc(entries, func(a, b *Entry) int { return a.leaf().NotBefore.Compare(b.leaf().NotBefore) })
	var all []*series
	byHolder := map[string]*series{}
	for _, entry := range entries {
		leaf := entry.leaf()
		holder := fmt.Sprint(string(leaf.RawSubject), nameOf(leaf), leaf.ExtKeyUsage)
		if !isKubelets(leaf) { // A node keeps its name when its addresses change.
			holder += fmt.Sprint(slices.Sorted(slices.Values(leaf.DNSNames)), leaf.IPAddresses, leaf.URIs)
		}
		if byHolder[holder] == nil {
			byHolder[holder] = &series{title: nameOf(leaf) + purposeOf(leaf)}
			all = append(all, byHolder[holder])
		}
		byHolder[holder].entries = append(byHolder[holder].entries, entry)
	}
	slices.SortStableFunc(all, func(a, b *series) int { return cmp.Compare(a.title, b.title) })
	return all
}

func purposeOf(leaf *x509.Certificate) string {
	switch {
	case slices.Equal(leaf.ExtKeyUsage, []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}):
		return " (client)"
	case slices.Equal(leaf.ExtKeyUsage, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}):
		return " (serving)"
	}
	return ""
}

// longest is the best guess at what was asked for, where nobody says.
func (s *series) longest() (longest time.Duration) {
	for _, entry := range s.entries {
		longest = max(longest, lifetimeOf(entry.leaf()))
	}
	return longest
}

// judge fills in each entry, and the answer. The chains must be complete.
func (s *series) judge(options Options) {
	longest := s.longest()
	for i, e := range s.entries {
		leaf := e.leaf()
		e.Validity = validityOf(leaf)
		for _, ca := range e.chain[1:] {
			e.Chain = append(e.Chain, validityOf(ca))
		}
		if e.RenewalTime.IsZero() {
			if e.Window = options.Window; e.Window == nil && isKubelets(leaf) {
				e.Window = &kubeletWindow
			}
		}
		if i+1 < len(s.entries) {
			e.ReplacedAt = s.entries[i+1].leaf().NotBefore
		}
		e.explainLifetime(longest)
	}
	s.latest().findProblems(options.Now)
	s.answer = s.explainSeries()
}

// findProblems is for the certificate in use. Those before it have expired, and their roots may be gone.
func (e *Entry) findProblems(now time.Time) {
	if e.broken {
		e.problem("%s", e.Verification)
	}
	for i, certificate := range e.chain {
		who := "it"
		if i > 0 {
			who = fmt.Sprintf("its CA %q", nameOf(certificate))
		}
		if now.After(certificate.NotAfter) {
			e.problem("%s expired %s ago, at %s", who, lifetime.Approximate(now.Sub(certificate.NotAfter)), lifetime.Timestamp(certificate.NotAfter))
			return
		}
		if now.Before(certificate.NotBefore) {
			e.problem("%s is not valid before %s; check the clocks", who, lifetime.Timestamp(certificate.NotBefore))
			return
		}
	}
	if e.RenewalTime.IsZero() && e.Window != nil && now.After(pointOf(e.leaf(), e.Window.To)) {
		e.problem("its rotation window has passed, and it expires in %s; if no later certificate exists, look for a request that is pending",
			lifetime.Approximate(e.NotAfter.Sub(now)))
	}
}

// causeUnknown is a lifetime that cannot be explained without the CA's certificate.
const causeUnknown lifetime.Cause = "Unknown"

func (e *Entry) explainLifetime(longest time.Duration) {
	leaf := e.leaf()
	found := lifetime.Explain(e.chain, e.asked)
	e.Cause, e.AskedSeconds, e.GrantedSeconds = found.Cause, int64(e.asked.Seconds()), int64(found.Granted.Seconds())
	why := found.String()
	switch longer := e.asked > 0 && found.Granted > e.asked && !alike(found.Granted, e.asked); {
	case found.Cause == lifetime.CappedByCA:
		why += signedAtAge(leaf, found.CA)
	case found.Cause == lifetime.OutlivesCA:
	case isSelfIssued(leaf):
		why = "Lasts " + lifetime.Format(found.Granted) + ": it signed itself, so no CA limits it"
	case found.CA == nil && (e.asked == 0 || found.Cause == lifetime.CappedByPolicy):
		found.Cause, e.Cause = lifetime.AsAsked, causeUnknown
		why = found.String() + ": it may end with its CA, but that takes the CA's certificate to tell"
	case e.durationUnsent != "" && (found.Cause == lifetime.CappedByPolicy || longer):
		found.Cause = lifetime.AsAsked
		why = found.String() + ": the CA's profile decides, because " + e.durationUnsent
	case found.Cause == lifetime.CappedByPolicy:
	case longer:
		found.Cause = lifetime.AsAsked
		why = found.String() + ": the CA's profile gives more, or backdates the start"
	case e.asked > 0:
		why += ": nothing cut it short"
	case !alike(found.Granted, longest):
		why += fmt.Sprintf(", not the %s of others here: its CA had time to spare, so less was asked for or the CA's policy allowed no more",
			lifetime.Approximate(longest))
	default:
		why += ": its CA had time to spare, so this is what was asked for or what the CA's profile gives"
	}
	e.Why = screen.Text(why)
}

func signedAtAge(leaf, ca *x509.Certificate) string {
	if alike(lifetimeOf(leaf), lifetimeOf(ca)) || !leaf.NotBefore.After(ca.NotBefore) {
		return "; that CA itself lasts only " + lifetime.Approximate(lifetimeOf(ca))
	}
	return fmt.Sprintf("; that CA had already used %s of its %s when this one began", lifetime.Approximate(leaf.NotBefore.Sub(ca.NotBefore)), lifetime.Approximate(lifetimeOf(ca)))
}

// alike allows for backdating, and for schedules that slip a little.
func alike(a, b time.Duration) bool { return (a - b).Abs() <= max(a, b)/50 }
