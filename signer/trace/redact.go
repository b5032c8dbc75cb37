package trace

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"

	"golang.org/x/crypto/cryptobyte/asn1"

	"github.com/cmp-issuer/cmp-issuer/internal/der"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

const (
	// maxLogged bounds a message in the log, in bytes of DER. A response with a chain of three ML-DSA-87 certificates fits.
	maxLogged = 48 << 10
	// shortestSought is the least length of a secret that is looked for within other text.
	shortestSought = 4

	redacted = "[redacted]"
)

// redaction makes one message fit for a log. All that it does not name in omitted stays byte for byte.
type redaction struct {
	// secrets are replaced in text.
	secrets []secret
	// unaccepted are certificates that their key's holder must not be able to use.
	unaccepted [][]byte
	// foundSecretType is set at a challenge password or the like. A signature that follows would let it be guessed.
	foundSecretType bool
	omitted         []string
}

type secret struct {
	name  string
	value []byte
}

// RedactedRequest returns the request's DER for a log, and names what it lacks.
func (e *Exchange) RedactedRequest() (message []byte, omitted []string) {
	return e.redaction().message(e.Request, false)
}

// RedactedResponse is RedactedRequest for the response.
func (e *Exchange) RedactedResponse() (message []byte, omitted []string) {
	r := e.redaction()
	if mac := e.Request.Protection; e.MAC != nil { // A server may quote what it could not verify.
		for _, form := range [][]byte{mac, fmt.Appendf(nil, "%x", mac), fmt.Appendf(nil, "%X", mac), base64.RawStdEncoding.AppendEncode(nil, mac)} {
			r.secrets = append(r.secrets, secret{"the request's MAC", form})
		}
	}
	if read := e.Reading; read == nil || read.Verification != transaction.Verified || read.Kind != transaction.Granted ||
		read.Verdict.Refusal != "" || read.Verdict.Untrusted != "" {
		r.unaccepted = e.Certificates()
	}
	return r.message(e.Response, true)
}

func (e *Exchange) redaction() *redaction {
	if e.MAC == nil {
		return &redaction{}
	}
	return &redaction{secrets: []secret{{"the password", e.MAC.Secret}, {"the reference", e.MAC.Reference}}}
}

func (r *redaction) omit(what string) {
	if !slices.Contains(r.omitted, what) {
		r.omitted = append(r.omitted, what)
	}
}

func (r *redaction) message(m *pkicmp.Message, isResponse bool) ([]byte, []string) {
	whole := der.Value(m.Raw)
	header, body := whole.At(0), whole.At(1)
	fits := func() bool { return len(header)+len(body)+len(m.Protection) <= maxLogged }
	if fits() {
		header = r.part(header, true)
		// A tenant writes a request's body. Masking the password there would confirm their guess at it.
		body = r.part(r.withoutCiphertext(m.Body, body), isResponse)
	}
	if !fits() { // Masking can lengthen text.
		return nil, []string{"the whole message, which is too large"}
	}
	changed := len(r.omitted) > 0
	safe := whole.Map(func(index int, member der.Value) der.Value {
		switch {
		case index == 0:
			return header
		case index == 1:
			return body
		case member.Tag() == der.Context(1) && len(whole) > maxLogged:
			r.omit("extraCerts, which are too large")
		case member.Tag() == der.Context(1):
			return r.part(member, false)
		case !isSignature(m):
			r.omit("the MAC")
		case changed:
			r.omit("the signature") // Anyone could try guesses at what is masked against it.
		default:
			return member
		}
		return nil
	})
	return safe, r.omitted
}

// isSignature is false also for a scheme that we do not know, which may be a MAC.
func isSignature(m *pkicmp.Message) bool {
	return m.ProtectionKind() == pkicmp.Signed && pkicmp.IsSignatureAlgorithm(m.Header.ProtectionAlg)
}

// withoutCiphertext drops what we never ask for, and what may be encrypted or protected under the password.
func (r *redaction) withoutCiphertext(parsed pkicmp.Body, body der.Value) der.Value {
	switch parsed.(type) {
	case *pkicmp.Opaque:
		r.omit("a body that we do not read")
		return der.New(body.Tag(), der.New(asn1.SEQUENCE))
	case *pkicmp.CertResponses:
		return body.Map(func(_ int, content der.Value) der.Value {
			return content.Map(func(_ int, list der.Value) der.Value {
				if list.Tag() != asn1.SEQUENCE { // caPubs
					return list
				}
				return list.Map(r.certResponse)
			})
		})
	}
	return body
}

// certResponse keeps certReqId, the status and a certificate in the clear.
func (r *redaction) certResponse(_ int, response der.Value) der.Value {
	kept := []der.Value{response.At(0), response.At(1)}
	if pair := response.At(2); pair.Tag() == asn1.SEQUENCE && pair.At(0).Tag() == der.Context(0) {
		kept = append(kept, der.New(asn1.SEQUENCE, pair.At(0)))
	}
	plain := der.New(asn1.SEQUENCE, kept...)
	if !bytes.Equal(plain, response) {
		r.omit("what came with the certificate")
	}
	return plain
}

// part redacts the header, the body or extraCerts. No signature in one covers another.
func (r *redaction) part(v der.Value, maskText bool) der.Value {
	r.foundSecretType = false
	return r.value(v, maskText)
}

// value recurses no deeper than a parsed message nests.
func (r *redaction) value(v der.Value, maskText bool) der.Value {
	first := v.At(0)
	switch tag := v.Tag(); {
	case tag == asn1.BIT_STRING && r.foundSecretType:
		r.omit("the signatures over that")
		return blank(v)
	case tag != tag.Constructed() && maskText && holdsText(tag):
		return der.New(tag, r.masked(v.Content()))
	case tag != tag.Constructed():
		return v
	case pkicmp.IsSecretType(first.OID()):
		r.omit("a challenge password or the like")
		r.foundSecretType = true
		return v.Map(func(index int, member der.Value) der.Value {
			if index == 0 {
				return member
			}
			return blank(member)
		})
	case slices.ContainsFunc(r.unaccepted, func(certificate []byte) bool { return bytes.Equal(certificate, v) }):
		r.omit("the signature of a certificate that is not accepted")
		return der.New(tag, r.value(first, false), v.At(1), blank(v.At(2)))
	}
	// A certificate is public, and repeats what a tenant asked for.
	maskText = maskText && (first.Tag() != asn1.SEQUENCE || v.At(2).Tag() != asn1.BIT_STRING)
	return v.Map(func(_ int, member der.Value) der.Value { return r.value(member, maskText) })
}

func holdsText(tag asn1.Tag) bool {
	return !slices.Contains([]asn1.Tag{
		asn1.BOOLEAN, asn1.INTEGER, asn1.ENUM, asn1.BIT_STRING, asn1.NULL, asn1.OBJECT_IDENTIFIER, asn1.UTCTime, asn1.GeneralizedTime,
	}, tag)
}

func (r *redaction) masked(text []byte) []byte {
	for _, s := range r.secrets {
		if len(s.value) > 0 && (bytes.Equal(text, s.value) || len(s.value) >= shortestSought && bytes.Contains(text, s.value)) {
			r.omit(s.name)
			text = bytes.ReplaceAll(text, s.value, []byte(redacted))
		}
	}
	return text
}

// blank keeps a value's tag, and neither its content nor its length.
func blank(v der.Value) der.Value {
	switch tag := v.Tag(); {
	case v == nil, tag == asn1.BOOLEAN:
		return v
	case tag == asn1.BIT_STRING:
		return der.New(tag, []byte{0, 0})
	case tag == tag.Constructed():
		return der.New(tag, der.New(asn1.UTF8String, []byte(redacted)))
	default:
		return der.New(tag, []byte(redacted))
	}
}
