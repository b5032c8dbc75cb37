package trust

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

const defaultAnchorsField = "cmpTrust.caSecretRef"

// Store is what an issuer trusts.
type Store struct {
	Anchors *Bundle
	// Listed are responders and intermediates, never anchors. It may be nil.
	Listed *Bundle
	// AnchorsField is the setting that messages send the user to. Empty is cmpTrust.caSecretRef.
	AnchorsField string
}

// Chain is a verified certificate with the CAs above it.
type Chain struct {
	// Path is the longest-lasting path: the certificate first, and an anchor last.
	Path []*x509.Certificate
	// Certificates belong in tls.crt: the certificate, and what is not self-signed on its way to each anchor.
	Certificates []*x509.Certificate
	// Root belongs in ca.crt. It is the last of Path.
	Root *x509.Certificate
}

// Forbids returns the CA that rules an extended key usage out, or nil.
func (c *Chain) Forbids(usage x509.ExtKeyUsage) *x509.Certificate {
	for _, ca := range c.Path[1:] {
		restricted := len(ca.ExtKeyUsage) > 0 || len(ca.UnknownExtKeyUsage) > 0
		if restricted && !slices.Contains(ca.ExtKeyUsage, usage) && !slices.Contains(ca.ExtKeyUsage, x509.ExtKeyUsageAny) {
			return ca
		}
	}
	return nil
}

// ForbidsSubCA returns the CA whose path length constraint leaves no room for the certificate to be a CA too, or nil.
func (c *Chain) ForbidsSubCA() *x509.Certificate {
	ca, _ := firstOverPathLength(c.Path[1:], 1)
	return ca
}

// MissingIssuerError is a chain that the CA's own list of certificates might complete.
type MissingIssuerError struct {
	Name pkicmp.Name

	anchorsField string
	// otherKey says that a certificate of this name is at hand, but for another key.
	otherKey bool
}

func (e *MissingIssuerError) Error() string {
	var note string
	if e.otherKey {
		note = " (the one of that name that is known has another key)"
	}
	return fmt.Sprintf("the certificate of %s is missing%s; add it to %s if it is your root, "+
		"or to cmpTrust.signerCertificatesSecretRef if it is an intermediate", quoted(e.Name), note, cmp.Or(e.anchorsField, defaultAnchorsField))
}

// ConstraintError is a certificate that breaks a constraint of its chain. No change of trust can fix it.
type ConstraintError struct{ Text string }

func (e *ConstraintError) Error() string { return e.Text }

// Verify builds a certificate's chain as of a time. The offered DER certificates are only candidates.
// Whoever relies on the certificate judges its own extensions, such as a critical SAN of only an
// otherName; those of the CAs are checked. A nil budget is a fresh one.
func (s Store) Verify(certificate *x509.Certificate, offered [][]byte, at time.Time, budget *Budget) (*Chain, error) {
	search := newSearch(s, offered, at, cmp.Or(budget, &Budget{}))
	routes, err := search.run(certificate)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(routes, betterFirst)

	chain := &Chain{Path: routes[0].certificates(), Certificates: []*x509.Certificate{certificate}}
	chain.Path[0] = certificate
	chain.Root = chain.Path[len(chain.Path)-1]
	var reached []*node
	for _, route := range routes {
		if slices.ContainsFunc(reached, route.top().sameCA) {
			continue
		}
		reached = append(reached, route.path...)
		search.remember(route.path)
		for _, ca := range route.intermediates() {
			if !slices.ContainsFunc(chain.Certificates, ca.Equal) {
				chain.Certificates = append(chain.Certificates, ca.Certificate)
			}
		}
	}
	return chain, nil
}

// route is a path that ends at an anchor and keeps every constraint.
type route struct {
	path
	// toRoot says that the anchor is self-signed.
	toRoot bool
}

// intermediates are the CAs that are not self-signed.
func (r route) intermediates() path {
	if r.toRoot && len(r.path) > 1 {
		return r.path[1 : len(r.path)-1]
	}
	return r.path[1:]
}

// betterFirst prefers a root to a lesser anchor, then what lasts longer, then the newer root.
func betterFirst(a, b route) int {
	if a.toRoot != b.toRoot {
		if a.toRoot {
			return -1
		}
		return 1
	}
	return cmp.Or(b.end().Compare(a.end()), b.top().NotAfter.Compare(a.top().NotAfter), len(a.path)-len(b.path))
}
