package trust

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
)

// checkConstraints applies what each CA of a path, the anchor included, demands of those below it.
func checkConstraints(p path, at time.Time, budget *Budget) error {
	if !budget.pay(times(len(p), stepCost)) {
		return ErrBudget
	}
	if ca, below := firstOverPathLength(p[1:].certificates(), 0); ca != nil {
		return &ConstraintError{Text: fmt.Sprintf("the path length constraint of the CA %s allows %d CAs below it, and the chain has %d",
			quoted(ca.RawSubject), ca.MaxPathLen, below)}
	}
	if !slices.ContainsFunc(p[1:], constrainsNamesOrPolicies) {
		return nil
	}
	if !budget.pay(constraintsCost(p)) {
		return ErrBudget
	}
	for i := 1; i < len(p); i++ {
		if err := checkSubtrees(p[i], p[:i], budget); err != nil {
			return err
		}
	}
	return checkWithGo(p, at, budget)
}

// firstOverPathLength returns the first CA that has more CAs below it than it allows, and their number.
// It does not count link certificates within one name (RFC 5280 section 4.2.1.9).
func firstOverPathLength(cas []*x509.Certificate, below int) (*x509.Certificate, int) {
	for _, ca := range cas {
		if ca.BasicConstraintsValid && ca.MaxPathLen >= 0 && below > ca.MaxPathLen {
			return ca, below
		}
		if !bytes.Equal(ca.RawSubject, ca.RawIssuer) {
			below++
		}
	}
	return nil, 0
}

func constrainsNamesOrPolicies(ca *node) bool {
	return extensionOf(ca.Certificate, oidNameConstraints) != nil ||
		ca.RequireExplicitPolicy > 0 || ca.RequireExplicitPolicyZero || len(ca.PolicyMappings) > 0
}

// constraintsCost covers reading every certificate once for each CA, and a policy tree at its worst.
func constraintsCost(p path) time.Duration {
	size, policies := 0, 0
	for _, n := range p {
		size += len(n.Raw)
		policies += len(n.Policies) + len(n.PolicyMappings)
	}
	return times(size*len(p), parseCost) + times(policies*policies, comparisonCost)
}

// checkWithGo leaves host names, addresses and policies to crypto/x509, as most of the certificate's
// peers will. It verifies copies, from which what has been judged already is removed.
func checkWithGo(p path, at time.Time, budget *Budget) error {
	copies := make([]*x509.Certificate, len(p))
	for i, n := range p {
		copied := *n.Certificate
		copied.UnhandledCriticalExtensions, copied.MaxPathLen = nil, -1
		copies[i] = &copied
	}
	addNamesOfSubject(copies[0], p[1:])
	// Go tries every certificate of the right name as a parent. With a name of its own for each
	// link, it checks this path and no other.
	for i, parent := range copies[1:] {
		copies[i].RawIssuer = []byte{byte(i)}
		parent.RawSubject = copies[i].RawIssuer
		if !budget.SpendOn(parent, len(copies[i].Raw)) {
			return ErrBudget
		}
	}
	last := len(copies) - 1
	_, err := copies[0].Verify(x509.VerifyOptions{
		Roots: keyfile.Pool(copies[last:]), Intermediates: keyfile.Pool(copies[1:last]),
		CurrentTime: at, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	})
	invalid, _ := errors.AsType[x509.CertificateInvalidError](err)
	switch {
	case err == nil:
		return nil
	case invalid.Reason == x509.CANotAuthorizedForThisName:
		return &ConstraintError{Text: fmt.Sprintf("it breaks the name constraints of %s: %s", constrainingCAs(p), pkicmp.Plain(invalid.Detail, 300))}
	case invalid.Reason == x509.NoValidChains:
		return &ConstraintError{Text: "it lacks a certificate policy that the policy constraints of its CAs demand"}
	}
	return errors.New(plain(err))
}

// hostName is a common name that OpenSSL takes for a host name: two labels or more.
var hostName = regexp.MustCompile(`^\w([\w-]*\w)?(\.\w([\w-]*\w)?)+$`)

// addNamesOfSubject has Go judge the names that OpenSSL finds in a subject: email addresses, and
// the common name of a certificate without DNS names.
func addNamesOfSubject(leaf *x509.Certificate, cas path) {
	subject := pkicmp.Name(leaf.RawSubject)
	if slices.ContainsFunc(cas, func(ca *node) bool { return len(ca.PermittedEmailAddresses)+len(ca.ExcludedEmailAddresses) > 0 }) {
		leaf.EmailAddresses = slices.Concat(leaf.EmailAddresses, subject.Values("emailAddress"))
	}
	if len(leaf.DNSNames) == 0 {
		leaf.DNSNames = slices.DeleteFunc(subject.Values("CN"), func(name string) bool { return !hostName.MatchString(name) })
	}
	// Go passes over a certificate without this extension.
	leaf.Extensions = append(slices.Clip(leaf.Extensions), pkix.Extension{Id: oidSubjectAltName})
}

// constrainingCAs names the CAs that have name constraints, since Go does not say whose it was.
func constrainingCAs(p path) string {
	var names string
	for _, ca := range p[1:] {
		if extensionOf(ca.Certificate, oidNameConstraints) == nil {
			continue
		}
		if names != "" {
			return names + " or a CA above it"
		}
		names = "the CA " + ca.name()
	}
	return names
}
