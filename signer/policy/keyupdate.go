package policy

import (
	"crypto/x509"
	"fmt"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// CheckKeyUpdate refuses a KUR that the CA would, before it is asked.
func CheckKeyUpdate(current *x509.Certificate, requested Identity, now time.Time) error {
	if why := lifetime.NotValid(current, now); why != "" {
		return RefuseKeyUpdate("the current certificate %s", why)
	}
	if !pkicmp.MaySign(current) {
		return RefuseKeyUpdate("the current certificate's key usage lacks digitalSignature, so it cannot sign the request")
	}
	certified, err := IdentityOf(current)
	if err != nil {
		return RefuseKeyUpdate("the current certificate's SANs cannot be read")
	}
	if change := KeyUpdateChange(requested, certified); change != "" {
		return RefuseKeyUpdate("%s", change)
	}
	return nil
}

// KeyUpdateChange says how the requested names differ from the certified ones, or returns "".
// What a CA adds by itself is no change, and the KUR keeps it.
func KeyUpdateChange(requested, certified Identity) string {
	changed := compare(requested, certified)
	if changed.commonName || len(changed.missingAttributes) > 0 {
		return fmt.Sprintf("the subject would change from %s to %s", certified.Subject.Quoted(), requested.Subject.Quoted())
	}
	if changes := changed.altNameChanges("gain", "lose"); changes != "" {
		return "the SANs would " + changes
	}
	return ""
}

// KeptAttributes warns of the subject attributes that a KUR keeps though the request lacks them.
func KeptAttributes(requested, certified Identity) []problem.Event {
	kept := compare(requested, certified).addedAttributes
	if len(kept) == 0 {
		return nil
	}
	return []problem.Event{problem.Warning(problem.SubjectKept, "The KUR keeps %s from the current certificate's subject, which the request does not ask for. "+
		"To drop that, enroll anew by deleting both the Certificate and its Secret", quoteList(kept))}
}

// RefuseKeyUpdate returns the Problem of a KUR that is not sent.
func RefuseKeyUpdate(format string, args ...any) *problem.Problem {
	return problem.Pending(problem.KURRefused, problem.InCluster, "cannot renew by KUR: "+format, args...)
}
