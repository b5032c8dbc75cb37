package pkicmp

import (
	"crypto/rand"
	"errors"
	"fmt"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

// Message is a PKIMessage, RFC 9810 section 5.1.
type Message struct {
	Header     Header
	Body       Body
	Protection []byte
	// ExtraCerts are DER certificates. Protection does not cover them.
	ExtraCerts [][]byte

	// Raw is the whole message as it was parsed or sealed.
	Raw []byte
	// covered is the header and the body exactly as they are in Raw.
	covered []byte
}

// A Protector authenticates outgoing messages: a [MAC] or a [Signer].
type Protector interface {
	// Identify fills in what tells the peer how to verify: protectionAlg, senderKID, extraCerts
	// and, where the credentials decide it, the sender.
	Identify(m *Message) error
	// Protect returns the protection of the ProtectedPart under the header's protectionAlg.
	Protect(algorithm, protectedPart []byte) ([]byte, error)
}

// NewNonce returns 128 random bits, for a nonce, a salt or a transaction ID.
func NewNonce() []byte {
	nonce := make([]byte, 16)
	rand.Read(nonce)
	return nonce
}

// Seal encodes the message under the protector, or unprotected if that is nil.
func (m *Message) Seal(protector Protector) ([]byte, error) {
	if protector != nil {
		if err := protector.Identify(m); err != nil {
			return nil, err
		}
	}
	var b cryptobyte.Builder
	m.Header.marshal(&b)
	b.AddASN1(tagged(uint8(m.Body.Type())), m.Body.marshal)
	var err error
	if m.covered, err = b.Bytes(); err != nil {
		return nil, fmt.Errorf("encoding %s: %w", m.Body.Type(), err)
	}
	return m.Reseal(protector)
}

// Reseal encodes a parsed or sealed message again, with header and body byte for byte as they
// were. The protection is computed anew, or left out if the protector is nil.
func (m *Message) Reseal(protector Protector) ([]byte, error) {
	m.Protection = nil
	var err error
	if protector != nil {
		if m.Protection, err = protector.Protect(m.Header.ProtectionAlg, m.protectedPart()); err != nil {
			return nil, err
		}
	}
	b := cryptobyte.NewBuilder(make([]byte, 0, 2*len(m.covered)))
	b.AddASN1(asn1.SEQUENCE, func(b *cryptobyte.Builder) {
		b.AddBytes(m.covered)
		if m.Protection != nil {
			b.AddASN1(tagged(0), func(b *cryptobyte.Builder) { b.AddASN1BitString(m.Protection) })
		}
		addTaggedList(b, tagged(1), m.ExtraCerts, addRaw)
	})
	m.Raw, err = b.Bytes()
	return m.Raw, err
}

func (m *Message) protectedPart() []byte { return wrap(asn1.SEQUENCE, m.covered) }

// Parse decodes one DER PKIMessage. The result shares der's memory.
func Parse(der []byte) (*Message, error) {
	input := cryptobyte.String(der)
	var s cryptobyte.String
	if !input.ReadASN1(&s, asn1.SEQUENCE) {
		return nil, errors.New("not a DER PKIMessage")
	}
	if !input.Empty() {
		return nil, errors.New("bytes follow the PKIMessage")
	}
	if !withinDepth(s, MaxDepth-1) {
		return nil, fmt.Errorf("values are nested more than %d deep, which is the limit", MaxDepth)
	}

	m, start := &Message{Raw: der}, s
	var err error
	if m.Header, err = parseHeader(&s); err != nil {
		return nil, err
	}
	if m.Body, err = parseBody(&s); err != nil {
		return nil, err
	}
	m.covered = start[:len(start)-len(s)]
	if !readOptional(&s, tagged(0), func(s *cryptobyte.String) bool { return s.ReadASN1BitStringAsBytes(&m.Protection) }) {
		return nil, malformed("protection")
	}
	if m.ExtraCerts, err = readTaggedList(&s, tagged(1), "extraCerts", MaxCertificates, readSequence); err != nil {
		return nil, err
	}
	if !s.Empty() {
		return nil, malformed("end of the PKIMessage")
	}
	return m, nil
}

// ProtectionKind tells MACs from signatures.
type ProtectionKind int

// The kinds of protection.
const (
	Unprotected ProtectionKind = iota
	MACProtected
	Signed
)

// ProtectionKind says how the message claims to be protected.
func (m *Message) ProtectionKind() ProtectionKind {
	algorithm, err := parseAlgorithm(m.Header.ProtectionAlg)
	switch {
	case err != nil || len(m.Protection) == 0:
		return Unprotected
	case algorithm.oid.Equal(oidPasswordBasedMac) || algorithm.oid.Equal(oidPBMAC1):
		return MACProtected
	}
	return Signed
}
