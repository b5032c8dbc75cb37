package signer

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
)

// Chain returns the chain from a certificate to an anchor in cmpTrust, as of a time. The candidates
// only help to build it. Of several chains it is the one that lasts longest.
func (a *Authority) Chain(certificate *x509.Certificate, candidates []*x509.Certificate, at time.Time) ([]*x509.Certificate, error) {
	// Whoever relies on the certificate judges its own extensions, such as a critical SAN of
	// only an otherName. Those of the CAs are still checked.
	leaf := *certificate
	leaf.UnhandledCriticalExtensions = nil
	candidates = slices.Concat(candidates, a.known())
	chains, err := leaf.Verify(x509.VerifyOptions{
		Roots: a.roots, Intermediates: keyfile.Pool(candidates), CurrentTime: at, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	})
	if err == nil {
		return slices.MaxFunc(chains, func(a, b []*x509.Certificate) int { return chainEnd(a[1:]).Compare(chainEnd(b[1:])) }), nil
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return nil, fmt.Errorf("%s %s", subjectOf(invalid.Cert), notValid(invalid.Cert, at))
	}
	top := topOf(certificate, candidates)
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); !ok || slices.ContainsFunc(a.Anchors, issuerOf(top)) {
		text, _, _ := bytes.Cut([]byte(err.Error()), []byte(": current time "))
		return nil, errors.New(pkicmp.Plain(string(text), 400))
	}
	if issuerOf(top)(top) {
		return nil, fmt.Errorf("its root %s is not in cmpTrust.caSecretRef; add it if it is yours", subjectOf(top))
	}
	return nil, &missingIssuerError{name: top.RawIssuer}
}

// missingIssuerError is a chain that the CA's own list of certificates might complete.
type missingIssuerError struct{ name pkicmp.Name }

func (e *missingIssuerError) Error() string {
	return fmt.Sprintf("the certificate of %s is missing; add it to cmpTrust.caSecretRef if it is your root, "+
		"or to cmpTrust.signerCertificatesSecretRef if it is an intermediate", e.name.Quoted())
}

// known lists the certificates, other than anchors, that an answer need not carry.
func (a *Authority) known() []*x509.Certificate {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Concat(a.responders, a.learned)
}

func (a *Authority) learn(certificates []*x509.Certificate) {
	a.mu.Lock()
	defer a.mu.Unlock()
	older := slices.DeleteFunc(a.learned, func(c *x509.Certificate) bool { return slices.ContainsFunc(certificates, c.Equal) })
	a.learned = slices.Concat(certificates, older[:min(len(older), pkicmp.MaxCertificates)])
}

func issuerOf(certificate *x509.Certificate) func(*x509.Certificate) bool {
	return func(candidate *x509.Certificate) bool {
		return bytes.Equal(candidate.RawSubject, certificate.RawIssuer)
	}
}

// topOf follows issuer names as far as the candidates go. It serves messages only, and verifies nothing.
func topOf(certificate *x509.Certificate, candidates []*x509.Certificate) *x509.Certificate {
	for range candidates {
		if i := slices.IndexFunc(candidates, issuerOf(certificate)); i >= 0 {
			certificate = candidates[i]
		}
	}
	return certificate
}

// chainEnd is when the first of the certificates expires.
func chainEnd(chain []*x509.Certificate) (end time.Time) {
	for _, certificate := range chain {
		if end.IsZero() || certificate.NotAfter.Before(end) {
			end = certificate.NotAfter
		}
	}
	return end
}

// parseCandidates skips what it cannot read, since servers send surplus certificates.
func parseCandidates(lists ...[][]byte) []*x509.Certificate {
	var certificates []*x509.Certificate
	for _, der := range slices.Concat(lists...) {
		if len(der) > maxCertificateSize || slices.ContainsFunc(certificates, func(c *x509.Certificate) bool { return bytes.Equal(c.Raw, der) }) {
			continue
		}
		if certificate, err := x509.ParseCertificate(der); err == nil && !oversizedKey(certificate.PublicKey) {
			certificates = append(certificates, certificate)
		}
	}
	return certificates
}

func rawOf(certificates []*x509.Certificate) [][]byte {
	raw := make([][]byte, len(certificates))
	for i, certificate := range certificates {
		raw[i] = certificate.Raw
	}
	return raw
}
