package pkicmp

import (
	"bytes"
	"crypto"
	"crypto/hmac"
	"crypto/pbkdf2"
	"errors"
	"fmt"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

var (
	oidPasswordBasedMac = oid{1, 2, 840, 113533, 7, 66, 13}
	oidPBMAC1           = oid{1, 2, 840, 113549, 1, 5, 14}
	oidPBKDF2           = oid{1, 2, 840, 113549, 1, 5, 12}
)

// ErrMACMismatch means that the message was changed, or protected with another secret.
var ErrMACMismatch = errors.New("its MAC does not match the shared secret")

// MACSuite is a way to protect messages with a shared secret.
type MACSuite struct {
	// PBMAC1 chooses RFC 8018's scheme over PasswordBasedMac.
	PBMAC1 bool
	// Derivation is the one-way function, or the hash in PBKDF2's HMAC.
	Derivation crypto.Hash
	// HMAC is the hash in the message's HMAC.
	HMAC       crypto.Hash
	Iterations int
	// KeyLength is PBMAC1's, in octets. Zero means the HMAC's output size.
	KeyLength int
}

func (s MACSuite) String() string {
	if s.PBMAC1 {
		return fmt.Sprintf("PBMAC1 with PBKDF2 over HMAC-%s, %d iterations and HMAC-%s", s.Derivation, s.Iterations, s.HMAC)
	}
	return fmt.Sprintf("PasswordBasedMac with %s, %d iterations and HMAC-%s", s.Derivation, s.Iterations, s.HMAC)
}

// MAC protects messages with a shared secret.
type MAC struct {
	Suite MACSuite
	// Reference names the secret to the peer, as senderKID.
	Reference []byte
	Secret    []byte

	// These are set by KeepSalt.
	salt, identifier, key []byte
}

// KeepSalt draws one salt for all later messages and derives their key once, as RFC 9810 section
// 5.1.3.1 recommends within a transaction. The fields must not change afterwards.
func (p *MAC) KeepSalt() error { return p.keep(NewNonce()) }

func (p *MAC) keep(salt []byte) (err error) {
	if p.key, err = p.Suite.deriveKey(p.Secret, salt); err == nil {
		p.salt = salt
		p.identifier, err = p.Suite.Identifier(salt)
	}
	return err
}

// Salt returns the salt that KeepSalt drew.
func (p *MAC) Salt() []byte { return p.salt }

// WithSalt returns the MAC under another salt, so that an earlier message can be made again.
func (p *MAC) WithSalt(salt []byte) (*MAC, error) {
	if bytes.Equal(salt, p.salt) {
		return p, nil
	}
	other := *p
	return &other, other.keep(salt)
}

// String keeps the secret out of logs.
func (p *MAC) String() string { return p.Suite.String() }

// Identify implements Protector.
func (p *MAC) Identify(m *Message) (err error) {
	m.Header.SenderKID = p.Reference
	if m.Header.ProtectionAlg = p.identifier; p.identifier == nil {
		m.Header.ProtectionAlg, err = p.Suite.Identifier(NewNonce())
	}
	return err
}

// Protect implements Protector.
func (p *MAC) Protect(algorithm, protectedPart []byte) ([]byte, error) {
	suite, salt, err := parseMACSuite(algorithm)
	if err != nil {
		return nil, err
	}
	key := p.key
	if !bytes.Equal(algorithm, p.identifier) {
		if key, err = suite.deriveKey(p.Secret, salt); err != nil {
			return nil, err
		}
	}
	mac := hmac.New(suite.HMAC.New, key)
	mac.Write(protectedPart)
	return mac.Sum(nil), nil
}

// MACSuite returns the suite of a MAC-protected message.
func (m *Message) MACSuite() (MACSuite, error) {
	suite, _, err := parseMACSuite(m.Header.ProtectionAlg)
	return suite, err
}

// MACSalt returns the salt of a MAC-protected message, or nil.
func (m *Message) MACSalt() []byte {
	_, salt, _ := parseMACSuite(m.Header.ProtectionAlg)
	return salt
}

// VerifyMAC checks the protection with the message's own parameters, since servers choose theirs.
func (m *Message) VerifyMAC(secret []byte) error {
	want, err := (&MAC{Secret: secret}).Protect(m.Header.ProtectionAlg, m.protectedPart())
	if err != nil {
		return err
	}
	if !hmac.Equal(want, m.Protection) {
		return ErrMACMismatch
	}
	return nil
}

// deriveKey checks the work first, because the sender chooses it.
func (s MACSuite) deriveKey(secret, salt []byte) ([]byte, error) {
	if s.Iterations < 1 {
		return nil, malformed("iterationCount")
	}
	if err := s.checkFIPS(salt); err != nil {
		return nil, err
	}
	if len(salt) > MaxSaltLength {
		return nil, fmt.Errorf("the MAC's salt has %d bytes; the limit is %d", len(salt), MaxSaltLength)
	}
	if s.PBMAC1 {
		length := s.keyLength()
		if blocks := (length-1)/s.Derivation.Size() + 1; s.Iterations > MaxPBKDF2Work/blocks || length > 1<<16 {
			return nil, fmt.Errorf("PBMAC1 asks for %d iterations of %d blocks; the limits are %d in all and a key of 65536 octets",
				s.Iterations, blocks, MaxPBKDF2Work)
		}
		return pbkdf2.Key(s.Derivation.New, string(secret), salt, s.Iterations, length)
	}
	if s.Iterations > MaxIterations {
		return nil, fmt.Errorf("PasswordBasedMac asks for %d iterations; the limit is %d", s.Iterations, MaxIterations)
	}
	h := s.Derivation.New()
	h.Write(secret)
	h.Write(salt)
	key := h.Sum(nil)
	for range s.Iterations - 1 {
		h.Reset()
		h.Write(key)
		key = h.Sum(key[:0])
	}
	return key, nil
}

func (s MACSuite) keyLength() int {
	if s.KeyLength > 0 {
		return s.KeyLength
	}
	return s.HMAC.Size()
}

// Identifier is the DER of the suite's AlgorithmIdentifier.
func (s MACSuite) Identifier(salt []byte) ([]byte, error) {
	var b cryptobyte.Builder
	b.AddASN1(asn1.SEQUENCE, func(b *cryptobyte.Builder) {
		if s.PBMAC1 {
			b.AddASN1ObjectIdentifier(oidPBMAC1)
			b.AddASN1(asn1.SEQUENCE, func(b *cryptobyte.Builder) { s.marshalPBMAC1(b, salt) })
			return
		}
		b.AddASN1ObjectIdentifier(oidPasswordBasedMac)
		b.AddASN1(asn1.SEQUENCE, func(b *cryptobyte.Builder) {
			b.AddASN1OctetString(salt)
			addAlgorithm(b, familyOf(s.Derivation).plain, nil)
			b.AddASN1Int64(int64(s.Iterations))
			addAlgorithm(b, familyOf(s.HMAC).hmac, nil)
		})
	})
	return b.Bytes()
}

func (s MACSuite) marshalPBMAC1(b *cryptobyte.Builder, salt []byte) {
	null := wrap(asn1.NULL, nil)
	b.AddASN1(asn1.SEQUENCE, func(b *cryptobyte.Builder) {
		b.AddASN1ObjectIdentifier(oidPBKDF2)
		b.AddASN1(asn1.SEQUENCE, func(b *cryptobyte.Builder) {
			b.AddASN1OctetString(salt)
			b.AddASN1Int64(int64(s.Iterations))
			b.AddASN1Int64(int64(s.keyLength()))
			if s.Derivation != crypto.SHA1 { // DER omits the default.
				addAlgorithm(b, familyOf(s.Derivation).hmac, null)
			}
		})
	})
	addAlgorithm(b, familyOf(s.HMAC).hmac, null)
}

func parseMACSuite(identifier []byte) (suite MACSuite, salt []byte, err error) {
	a, err := parseAlgorithm(identifier)
	if err != nil {
		return suite, nil, err
	}
	suite.PBMAC1 = a.oid.Equal(oidPBMAC1)
	var s cryptobyte.String
	switch {
	case !suite.PBMAC1 && !a.oid.Equal(oidPasswordBasedMac):
		err = a.unsupported("MAC scheme")
	case !a.parameters.ReadASN1(&s, asn1.SEQUENCE):
		err = malformed("MAC parameters")
	case suite.PBMAC1:
		salt, err = suite.readPBKDF2(&s)
	default:
		salt, err = suite.readOneWayFunction(&s)
	}
	if err == nil {
		suite.HMAC, err = readHMAC(&s)
	}
	return suite, salt, err
}

func (s *MACSuite) readOneWayFunction(input *cryptobyte.String) (salt []byte, err error) {
	if !input.ReadASN1Bytes(&salt, asn1.OCTET_STRING) {
		return nil, malformed("salt")
	}
	if s.Derivation, err = readHash(input); err == nil && !input.ReadASN1Integer(&s.Iterations) {
		err = malformed("iterationCount")
	}
	return salt, err
}

func (s *MACSuite) readPBKDF2(input *cryptobyte.String) (salt []byte, err error) {
	kdf, err := readAlgorithm(input)
	if err != nil {
		return nil, err
	}
	if !kdf.oid.Equal(oidPBKDF2) {
		return nil, kdf.unsupported("key derivation")
	}
	var p cryptobyte.String
	if !kdf.parameters.ReadASN1(&p, asn1.SEQUENCE) || !p.ReadASN1Bytes(&salt, asn1.OCTET_STRING) || !p.ReadASN1Integer(&s.Iterations) {
		return nil, malformed("PBKDF2 parameters")
	}
	// The sender chooses the key's length too, and a short key could simply be guessed.
	const minKeyLength = 16
	if p.PeekASN1Tag(asn1.INTEGER) && (!p.ReadASN1Integer(&s.KeyLength) || s.KeyLength < minKeyLength) {
		return nil, fmt.Errorf("PBMAC1's keyLength must be at least %d octets", minKeyLength)
	}
	if s.Derivation = crypto.SHA1; !p.Empty() {
		s.Derivation, err = readHMAC(&p)
	}
	return salt, err
}
