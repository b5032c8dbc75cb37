package pkicmp

import (
	"crypto"
	"crypto/x509"
	"crypto/x509/pkix"
	encasn1 "encoding/asn1"
	"errors"
	"fmt"
	"math/big"
	"time"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

var oidOldCertID = encasn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 5, 1, 5}

// CertRequests is an ir, a cr or a kur.
type CertRequests struct {
	Kind     BodyType
	Requests []CertRequest
}

// Type implements Body.
func (c *CertRequests) Type() BodyType { return c.Kind }

func (c *CertRequests) marshal(b *cryptobyte.Builder) { addList(b, c.Requests, CertRequest.marshal) }

// CertRequest is a CertReqMsg, RFC 4211 section 3.
type CertRequest struct {
	ID       int64
	Template Template
	// OldCert is the oldCertID control: the certificate that a kur replaces.
	OldCert *CertID

	// RAVerified vouches for possession of the key, in place of a signature.
	RAVerified bool
	// ProofAlg and Proof are the signature proof of possession; see Prove.
	ProofAlg, Proof []byte

	// signed is the CertRequest proper, as it was proven or received.
	signed []byte
}

// CertID identifies a certificate.
type CertID struct {
	Issuer Name
	Serial *big.Int
}

// Template is a CertTemplate, RFC 4211 section 5. Zero fields are left out.
type Template struct {
	Serial              *big.Int
	Issuer              Name
	NotBefore, NotAfter time.Time
	Subject             Name
	// PublicKey is the DER of a SubjectPublicKeyInfo.
	PublicKey  []byte
	Extensions []pkix.Extension
}

// Prove signs the request with the key to be certified. The request must not change afterwards.
// A zero digest follows the key.
func (r *CertRequest) Prove(key crypto.Signer, digest crypto.Hash) (err error) {
	var b cryptobyte.Builder
	r.marshalRequest(&b)
	if r.signed, err = b.Bytes(); err != nil {
		return fmt.Errorf("encoding the certificate request: %w", err)
	}
	if r.ProofAlg, err = signatureAlgorithmFor(key.Public(), digest); err != nil {
		return err
	}
	r.Proof, err = sign(key, r.ProofAlg, r.signed)
	return err
}

// VerifyProof checks the signature proof of possession against the template's key.
func (r *CertRequest) VerifyProof() error {
	if r.Proof == nil {
		return errors.New("the request has no signature proof of possession")
	}
	key, err := x509.ParsePKIXPublicKey(r.Template.PublicKey)
	if err != nil {
		return fmt.Errorf("the template's public key: %w", err)
	}
	return verifySignature(key, r.ProofAlg, r.signed, r.Proof)
}

func (r CertRequest) marshal(b *cryptobyte.Builder) {
	b.AddASN1(asn1.SEQUENCE, func(b *cryptobyte.Builder) {
		if r.Proof != nil {
			b.AddBytes(r.signed)
			b.AddASN1(tagged(1), func(b *cryptobyte.Builder) {
				b.AddBytes(r.ProofAlg)
				b.AddASN1BitString(r.Proof)
			})
			return
		}
		r.marshalRequest(b)
		if r.RAVerified {
			addContent(b, primitive(0), nil)
		}
	})
}

func (r *CertRequest) marshalRequest(b *cryptobyte.Builder) {
	b.AddASN1(asn1.SEQUENCE, func(b *cryptobyte.Builder) {
		b.AddASN1Int64(r.ID)
		r.Template.marshal(b)
		if r.OldCert != nil {
			addList(b, []Info{{Type: oidOldCertID, Value: encode(r.OldCert.marshal)}}, Info.marshal)
		}
	})
}

func parseCertRequest(input *cryptobyte.String) (r CertRequest, err error) {
	var s, request cryptobyte.String
	if !input.ReadASN1(&s, asn1.SEQUENCE) || !readElement(&s, &r.signed, asn1.SEQUENCE) {
		return r, malformed("CertReqMsg")
	}
	if request = r.signed; !request.ReadASN1(&request, asn1.SEQUENCE) || !request.ReadASN1Integer(&r.ID) {
		return r, malformed("certReqId")
	}
	if r.Template, err = parseTemplate(&request); err != nil {
		return r, err
	}
	if !request.Empty() {
		if r.OldCert, err = parseControls(&request); err != nil {
			return r, err
		}
	}
	r.RAVerified = s.PeekASN1Tag(primitive(0))
	if !readOptional(&s, tagged(1), func(s *cryptobyte.String) bool {
		return s.SkipOptionalASN1(tagged(0)) && readElement(s, &r.ProofAlg, asn1.SEQUENCE) && s.ReadASN1BitStringAsBytes(&r.Proof)
	}) {
		return r, malformed("proof of possession")
	}
	return r, nil
}

func (id *CertID) marshal(b *cryptobyte.Builder) {
	b.AddASN1(asn1.SEQUENCE, func(b *cryptobyte.Builder) {
		addDirectoryName(b, id.Issuer)
		b.AddASN1BigInt(id.Serial)
	})
}

// parseControls returns the oldCertID control, if there is one.
func parseControls(input *cryptobyte.String) (id *CertID, err error) {
	controls, err := readList(input, "controls", MaxListLength, parseInfo)
	for _, control := range controls {
		if !control.Type.Equal(oidOldCertID) {
			continue
		}
		id = &CertID{Serial: new(big.Int)}
		if s := cryptobyte.String(control.Value); !s.ReadASN1(&s, asn1.SEQUENCE) || !readGeneralName(&s, &id.Issuer) || !s.ReadASN1Integer(id.Serial) {
			return nil, malformed("oldCertID")
		}
	}
	return id, err
}

// CRMF tags implicitly, except on a CHOICE such as Name and Time.
func (t *Template) marshal(b *cryptobyte.Builder) {
	b.AddASN1(asn1.SEQUENCE, func(b *cryptobyte.Builder) {
		if t.Serial != nil {
			addRetagged(b, primitive(1), encode(func(b *cryptobyte.Builder) { b.AddASN1BigInt(t.Serial) }))
		}
		addOptional(b, tagged(3), t.Issuer)
		if !t.NotBefore.IsZero() || !t.NotAfter.IsZero() {
			b.AddASN1(tagged(4), func(b *cryptobyte.Builder) {
				addValidityTime(b, tagged(0), t.NotBefore)
				addValidityTime(b, tagged(1), t.NotAfter)
			})
		}
		addOptional(b, tagged(5), t.Subject)
		addRetagged(b, tagged(6), t.PublicKey)
		if len(t.Extensions) > 0 {
			b.AddASN1(tagged(9), func(b *cryptobyte.Builder) {
				for _, extension := range t.Extensions {
					addExtension(extension, b)
				}
			})
		}
	})
}

func parseTemplate(input *cryptobyte.String) (t Template, err error) {
	// implicit reads a value whose own tag was replaced, and gives it back.
	implicit := func(s *cryptobyte.String, tag asn1.Tag) cryptobyte.String {
		element := wrap(tag, *s)
		*s = nil
		return element
	}
	var s, extensions cryptobyte.String
	ok := input.ReadASN1(&s, asn1.SEQUENCE) &&
		s.SkipOptionalASN1(primitive(0)) &&
		readOptional(&s, primitive(1), func(s *cryptobyte.String) bool {
			serial := implicit(s, asn1.INTEGER)
			t.Serial = new(big.Int)
			return serial.ReadASN1Integer(t.Serial)
		}) &&
		s.SkipOptionalASN1(tagged(2)) &&
		readOptional(&s, tagged(3), func(s *cryptobyte.String) bool { return readName(s, &t.Issuer) }) &&
		readOptional(&s, tagged(4), func(s *cryptobyte.String) bool {
			return readOptional(s, tagged(0), func(s *cryptobyte.String) bool { return readTime(s, &t.NotBefore) }) &&
				readOptional(s, tagged(1), func(s *cryptobyte.String) bool { return readTime(s, &t.NotAfter) })
		}) &&
		readOptional(&s, tagged(5), func(s *cryptobyte.String) bool { return readName(s, &t.Subject) }) &&
		readOptional(&s, tagged(6), func(s *cryptobyte.String) bool {
			t.PublicKey = implicit(s, asn1.SEQUENCE)
			return true
		}) &&
		s.SkipOptionalASN1(primitive(7)) && s.SkipOptionalASN1(primitive(8)) &&
		s.ReadOptionalASN1(&extensions, nil, tagged(9)) && s.Empty()
	if !ok {
		return t, malformed("certTemplate")
	}
	t.Extensions, err = readItems(extensions, "extensions", MaxListLength, parseExtension)
	return t, err
}

// addValidityTime follows RFC 5280: UTCTime through 2049.
func addValidityTime(b *cryptobyte.Builder, tag asn1.Tag, at time.Time) {
	if at.IsZero() {
		return
	}
	b.AddASN1(tag, func(b *cryptobyte.Builder) {
		if at = at.UTC(); at.Year() >= 1950 && at.Year() < 2050 {
			b.AddASN1UTCTime(at)
		} else {
			b.AddASN1GeneralizedTime(at)
		}
	})
}

func addExtension(extension pkix.Extension, b *cryptobyte.Builder) {
	b.AddASN1(asn1.SEQUENCE, func(b *cryptobyte.Builder) {
		b.AddASN1ObjectIdentifier(extension.Id)
		if extension.Critical {
			b.AddASN1Boolean(true)
		}
		b.AddASN1OctetString(extension.Value)
	})
}

func parseExtension(input *cryptobyte.String) (extension pkix.Extension, err error) {
	var s cryptobyte.String
	if !input.ReadASN1(&s, asn1.SEQUENCE) || !s.ReadASN1ObjectIdentifier(&extension.Id) ||
		s.PeekASN1Tag(asn1.BOOLEAN) && !s.ReadASN1Boolean(&extension.Critical) ||
		!s.ReadASN1Bytes(&extension.Value, asn1.OCTET_STRING) {
		return extension, malformed("extension")
	}
	return extension, nil
}
