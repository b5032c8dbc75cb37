package policy

import (
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"slices"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// OwnCredential is what [Rules.ReservedAs] says of the subject of the issuer's own certificates.
const OwnCredential = "the issuer's own credential" //nolint:gosec // It is a phrase.

// renewsCredential reports whether the request renews the issuer's credential, and the subject is that one's.
func (r *Request) renewsCredential(subject pkicmp.Name) bool {
	return r.Credential != nil && subject.Folded() == pkicmp.Name(r.Credential.RawSubject).Folded()
}

// reservedAs makes the one exception: the issuer's credential is renewed under its own subject.
func (r *Rules) reservedAs(request *Request, subject pkicmp.Name) string {
	whose := r.ReservedAs(subject)
	if whose == OwnCredential && request.renewsCredential(subject) {
		return ""
	}
	return whose
}

// admitCredential keeps a mistyped subject from replacing the issuer's credential with one that the CA does not know.
func (r *Request) admitCredential(subject pkicmp.Name) error {
	if r.Credential == nil || r.renewsCredential(subject) {
		return nil
	}
	return denied("the certificate would replace the one that the issuer signs with, so it must have that one's subject; "+
		"set literalSubject to %s, or choose another secretName", pkicmp.Name(r.Credential.RawSubject).Quoted())
}

// judgeCredential refuses a certificate that could not take the place of the issuer's credential.
func (r *Request) judgeCredential(leaf *x509.Certificate) error {
	switch {
	case r.Credential == nil:
	case !r.renewsCredential(leaf.RawSubject):
		return errors.New("it has another subject than the issuer's credential, which it would replace; check the CA's profile")
	case !pkicmp.MaySign(leaf):
		return errors.New("it would replace the issuer's credential, but may not sign; ask for the usage digital signature, and check the CA's profile")
	}
	return nil
}

// keptUsages are the cmcRA and cmcCA usages that a certificate for this subject takes over from the credential.
func (r *Request) keptUsages(subject pkicmp.Name) []asn1.ObjectIdentifier {
	if !r.renewsCredential(subject) {
		return nil
	}
	return responderUsages(r.Credential.UnknownExtKeyUsage)
}

func responderUsages(usages []asn1.ObjectIdentifier) []asn1.ObjectIdentifier {
	return slices.DeleteFunc(slices.Clone(usages), func(usage asn1.ObjectIdentifier) bool { return !pkicmp.IsResponderUsage(usage) })
}

// judgeResponderUsages requires exactly those that are kept, which for most requests is none.
func judgeResponderUsages(granted, kept []asn1.ObjectIdentifier) error {
	exceeds := func(some, others []asn1.ObjectIdentifier) bool {
		return slices.ContainsFunc(some, func(usage asn1.ObjectIdentifier) bool { return !slices.ContainsFunc(others, usage.Equal) })
	}
	switch {
	case exceeds(responderUsages(granted), kept):
		return errors.New("it has the cmcRA or cmcCA usage, which would let its holder respond in the CA's place; check the CA's profile")
	case exceeds(kept, granted):
		return errors.New("it lacks the RA usage of the issuer's credential, which it would replace; use a profile at the CA that grants that")
	}
	return nil
}
