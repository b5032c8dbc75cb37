package explain

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
)

// Trust is a set of anchors, under the name that the user knows it by.
type Trust struct {
	name   string
	bundle *trust.Bundle
}

func newTrust(name string, anchors []*x509.Certificate) *Trust {
	return &Trust{name: name, bundle: &trust.Bundle{Certificates: anchors}}
}

// verifier follows a chain as far as it goes, and into the past, before the signer's rules judge it.
type verifier struct {
	now       time.Time
	bySubject map[string][]*x509.Certificate
}

func newVerifier(authorities []*x509.Certificate, now time.Time) *verifier {
	v := &verifier{now: now, bySubject: map[string][]*x509.Certificate{}}
	for _, authority := range authorities {
		v.bySubject[string(authority.RawSubject)] = append(v.bySubject[string(authority.RawSubject)], authority)
	}
	return v
}

// verify completes an entry's chain, and gives the verdict on it. Signatures are most of the cost, so
// at first the chain follows key identifiers and is checked only as a whole.
func (v *verifier) verify(e *Entry) {
	if v.follow(e, false); e.broken {
		e.chain, e.broken = e.chain[:1], false
		v.follow(e, true)
	}
}

func (v *verifier) follow(e *Entry, linkByLink bool) {
	known := e.bundled
	if e.trust != nil {
		known = slices.Concat(known, e.trust.bundle.Certificates)
	}
	var fault error
	for top := e.leaf(); len(e.chain) < pkicmp.MaxCertificates; e.chain = append(e.chain, top) {
		if top, fault = signerOf(top, slices.Concat(known, v.bySubject[string(top.RawIssuer)]), e.chain, linkByLink); top == nil {
			break
		}
	}

	top := e.chain[len(e.chain)-1]
	trusted, verdict := e.trust, func(format string, args ...any) { e.Verification = screen.Text(fmt.Sprintf(format, args...)) }
	if trusted == nil {
		trusted = newTrust("", []*x509.Certificate{top})
	}
	var offered [][]byte
	for _, ca := range e.chain[1:] {
		offered = append(offered, ca.Raw)
	}
	if !isSelfIssued(top) { // One of these may be its issuer, in a form that Go cannot link.
		for _, ca := range e.bundled[:min(len(e.bundled), pkicmp.MaxCertificates)] {
			offered = append(offered, ca.Raw)
		}
	}
	chain, err := trust.Store{Anchors: trusted.bundle}.Verify(e.leaf(), offered, nearestValid(e.chain, v.now), nil)
	anchored := slices.ContainsFunc(e.chain, trusted.bundle.Contains)
	_, missing := errors.AsType[*trust.MissingIssuerError](err)
	switch {
	case err == nil && e.trust != nil:
		// What came with the leaf may lead on to another root, by a cross-certificate.
		if !trusted.bundle.Contains(top) {
			e.chain = chain.Path
		}
		e.Verified = true
		verdict("verified against %s", trusted.name)
	case fault != nil:
		e.broken = true
		verdict("%v", fault)
	case err != nil && anchored:
		e.broken = true
		verdict("the chain does not verify: %v", err)
	case e.trust != nil && isSelfIssued(top):
		e.broken = true
		verdict("its root %s is not in %s", pkicmp.Name(top.RawSubject).Quoted(), trusted.name)
	case e.trust != nil && !missing:
		e.broken = true
		verdict("the chain does not verify: %v", err)
	case e.trust != nil:
		e.broken = true
		verdict("the chain does not reach %s: the certificate of %s is missing", trusted.name, pkicmp.Name(top.RawIssuer).Quoted())
	case !isSelfIssued(top):
		verdict("not verified to a root: the certificate of %s is missing; give it with --ca", pkicmp.Name(top.RawIssuer).Quoted())
	case len(e.chain) == 1:
		verdict("self-signed")
	default:
		e.Verified = true
		verdict("verified to the root that came with it; give --ca to say which roots you trust")
	}
}

// signerOf returns the candidate that signed a certificate. The error is why the one that claims to have did not.
func signerOf(certificate *x509.Certificate, candidates, used []*x509.Certificate, linkByLink bool) (signer *x509.Certificate, fault error) {
	if isSelfIssued(certificate) {
		return nil, nil
	}
	for _, candidate := range candidates {
		// Of a CA's renewals under one key, the one that ends with the certificate is the one that cut it.
		better := signer == nil || candidate.NotAfter.Equal(certificate.NotAfter) && !signer.NotAfter.Equal(certificate.NotAfter)
		if !better || !claimsToHaveSigned(candidate, certificate) || slices.ContainsFunc(used, candidate.Equal) {
			continue
		}
		if identified := len(certificate.AuthorityKeyId) > 0 && len(candidate.SubjectKeyId) > 0; identified && !linkByLink {
			signer = candidate
		} else if err := certificate.CheckSignatureFrom(candidate); err == nil {
			signer = candidate
		} else {
			fault = fmt.Errorf("the signature of %s on %s does not verify: %w",
				pkicmp.Name(candidate.RawSubject).Quoted(), pkicmp.Name(certificate.RawSubject).Quoted(), err)
		}
	}
	if signer != nil {
		return signer, nil
	}
	return nil, fault
}

func claimsToHaveSigned(authority, certificate *x509.Certificate) bool {
	named, has := certificate.AuthorityKeyId, authority.SubjectKeyId
	return bytes.Equal(authority.RawSubject, certificate.RawIssuer) && (len(named) == 0 || len(has) == 0 || bytes.Equal(named, has))
}

// nearestValid is the time nearest to now at which the whole chain is valid, if there is one.
func nearestValid(chain []*x509.Certificate, at time.Time) time.Time {
	for _, certificate := range chain {
		if at.Before(certificate.NotBefore) {
			at = certificate.NotBefore
		} else if at.After(certificate.NotAfter) {
			at = certificate.NotAfter
		}
	}
	return at
}

func isSelfIssued(certificate *x509.Certificate) bool {
	return claimsToHaveSigned(certificate, certificate)
}

// isCA includes old roots, which have no extensions to say so.
func isCA(certificate *x509.Certificate) bool {
	return certificate.IsCA || certificate.Version < 3 && isSelfIssued(certificate)
}
