// Package lifetime says why a certificate lasts as long as it does, and when that makes
// cert-manager renew without pause.
package lifetime

import (
	"crypto/x509"
	"fmt"
	"strings"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// Cause is what decided a certificate's end. It doubles as an Event's reason.
type Cause string

// The causes of a lifetime.
const (
	// AsAsked means that nothing cut the certificate short, as far as is known.
	AsAsked Cause = "LifetimeAsAsked"
	// CappedByCA means that the certificate ends with a CA of its chain.
	CappedByCA Cause = "LifetimeCappedByCA"
	// CappedByPolicy means that the CA granted less than was asked, though it could have granted more.
	CappedByPolicy Cause = "LifetimeCappedByPolicy"
	// LongerThanAsked means that the CA granted over twice what was asked, and at least a day more.
	LongerThanAsked Cause = "LifetimeLongerThanAsked"
	// OutlivesCA means that a CA of the chain expires first, and verification fails from then on.
	OutlivesCA Cause = "LifetimeOutlivesCA"
)

// Explanation says why a certificate lasts as long as it does.
type Explanation struct {
	Cause Cause
	// Asked is zero if it is not known.
	Asked, Granted time.Duration
	// CA is the CA of the chain that expires first, if the chain has one.
	CA *x509.Certificate
}

// Explain judges the first certificate of a chain against the lifetime asked for, or zero.
func Explain(chain []*x509.Certificate, asked time.Duration) Explanation {
	leaf := chain[0]
	e := Explanation{Cause: AsAsked, Asked: asked, Granted: leaf.NotAfter.Sub(leaf.NotBefore)}
	for _, ca := range chain[1:] {
		if e.CA == nil || ca.NotAfter.Before(e.CA.NotAfter) {
			e.CA = ca
		}
	}
	// CAs round, count the last second or not, and keep a margin before their own end.
	margin := min(e.Granted/100, 10*time.Minute)
	short := asked-e.Granted > max(margin, time.Second)
	switch {
	case e.CA != nil && leaf.NotAfter.After(e.CA.NotAfter):
		e.Cause = OutlivesCA
	case e.CA != nil && e.CA.NotAfter.Sub(leaf.NotAfter) <= margin && (asked == 0 || asked > e.Granted):
		e.Cause = CappedByCA
	case short:
		e.Cause = CappedByPolicy
	case asked > 0 && e.Granted-asked > max(asked, 24*time.Hour):
		e.Cause = LongerThanAsked
	}
	return e
}

// IsWarning reports whether a cause calls for someone to act. A CA's policy of shorter lifetimes does not.
func (c Cause) IsWarning() bool { return c == CappedByCA || c == OutlivesCA || c == LongerThanAsked }

// String is one sentence, without its full stop.
func (e Explanation) String() string {
	sentence := "Granted " + Format(e.Granted)
	if e.Asked > 0 {
		sentence = fmt.Sprintf("Asked for %s, granted %s", Format(e.Asked), Format(e.Granted))
	}
	switch e.Cause {
	case CappedByCA:
		return sentence + ": the certificate ends with " + e.describeCA()
	case OutlivesCA:
		return sentence + ", but the certificate stops verifying earlier, with " + e.describeCA()
	case CappedByPolicy:
		return sentence + ": the CA's own policy or profile shortened it"
	case LongerThanAsked:
		return sentence + ": the CA's profile sets the lifetime, so the certificate is renewed later and its key stays valid for longer than was meant"
	default:
		return sentence
	}
}

func (e Explanation) describeCA() string {
	return fmt.Sprintf("its CA %s, which expires at %s", pkicmp.Name(e.CA.RawSubject).Quoted(), Timestamp(e.CA.NotAfter))
}

// Timestamp writes a time as Kubernetes does.
func Timestamp(at time.Time) string { return at.UTC().Format(time.RFC3339) }

// Format writes a duration to the second, such as "21d 4h 5s".
func Format(d time.Duration) string {
	var parts []string
	d = d.Round(time.Second).Abs()
	for _, unit := range []struct {
		size time.Duration
		name string
	}{{24 * time.Hour, "d"}, {time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"}} {
		if d >= unit.size {
			parts = append(parts, fmt.Sprintf("%d%s", d/unit.size, unit.name))
			d %= unit.size
		}
	}
	if parts == nil {
		return "0s"
	}
	return strings.Join(parts, " ")
}

// Approximate writes a duration in one unit, as people say it: "24d", "1.5d", "45m".
func Approximate(d time.Duration) string {
	const day = 24 * time.Hour
	d = d.Abs()
	size, name := time.Second, "s"
	switch {
	case d >= 730*day:
		size, name = 365*day+day/4, "y"
	case d >= 23*time.Hour:
		size, name = day, "d"
	case d >= 59*time.Minute:
		size, name = time.Hour, "h"
	case d >= 2*time.Minute:
		size, name = time.Minute, "m"
	}
	count := float64(d) / float64(size)
	if count >= 10 || size == time.Second {
		return fmt.Sprintf("%.0f%s", count, name)
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", count), ".0") + name
}
