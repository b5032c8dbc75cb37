package pkicmp

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/mldsa"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	encasn1 "encoding/asn1"
	"errors"
	"fmt"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

var (
	oidEd25519 = oid{1, 3, 101, 112}
	oidRSAPSS  = oid{1, 2, 840, 113549, 1, 1, 10}
	oidMGF1    = oid{1, 2, 840, 113549, 1, 1, 8}

	// oidsMLDSA are from RFC 9881 section 2, by the name of the parameter set. Each names both keys and signatures.
	oidsMLDSA = map[string]oid{
		"ML-DSA-44": {2, 16, 840, 1, 101, 3, 4, 3, 17},
		"ML-DSA-65": {2, 16, 840, 1, 101, 3, 4, 3, 18},
		"ML-DSA-87": {2, 16, 840, 1, 101, 3, 4, 3, 19},
	}
)

// ErrSignatureMismatch means that the data was changed, or signed with another key.
var ErrSignatureMismatch = errors.New("the signature does not match the key")

// Signer protects messages with a certificate and its key.
type Signer struct {
	Key crypto.Signer
	// Chain starts with Key's certificate. All of it is sent as extraCerts.
	Chain []*x509.Certificate
	// Digest is the hash for RSA and ECDSA. Zero follows the key.
	Digest crypto.Hash
}

// String keeps the key out of logs.
func (p *Signer) String() string { return "a signature by " + Name(p.Chain[0].RawSubject).Quoted() }

// Identify implements Protector.
func (p *Signer) Identify(m *Message) (err error) {
	m.Header.Sender = p.Chain[0].RawSubject
	m.Header.SenderKID = p.Chain[0].SubjectKeyId
	m.ExtraCerts = nil
	for _, certificate := range p.Chain {
		m.ExtraCerts = append(m.ExtraCerts, certificate.Raw)
	}
	m.Header.ProtectionAlg, err = signatureAlgorithmFor(p.Key.Public(), p.Digest)
	return err
}

// Protect implements Protector.
func (p *Signer) Protect(algorithm, protectedPart []byte) ([]byte, error) {
	return sign(p.Key, algorithm, protectedPart)
}

// VerifySignature checks the protection against a public key. Whether to trust the key is the caller's decision.
func (m *Message) VerifySignature(key crypto.PublicKey) error {
	return verifySignature(key, m.Header.ProtectionAlg, m.protectedPart(), m.Protection)
}

type signatureScheme struct {
	key x509.PublicKeyAlgorithm
	// hash is zero for ML-DSA, to which no RFC assigns one.
	hash crypto.Hash
	pss  *rsa.PSSOptions
	// parameterSet is ML-DSA's.
	parameterSet string
}

// MLDSAName returns the parameter set that an identifier names, such as "ML-DSA-65", or "".
func MLDSAName(id encasn1.ObjectIdentifier) string {
	for name, known := range oidsMLDSA {
		if id.Equal(known) {
			return name
		}
	}
	return ""
}

func signatureAlgorithmFor(key crypto.PublicKey, digest crypto.Hash) ([]byte, error) {
	orDefault := func(hash crypto.Hash) hashFamily {
		if digest != 0 {
			hash = digest
		}
		return familyOf(hash)
	}
	var b cryptobyte.Builder
	switch key := key.(type) {
	case *rsa.PublicKey:
		addAlgorithm(&b, orDefault(crypto.SHA256).rsa, encasn1.NullBytes)
	case *ecdsa.PublicKey:
		hash := crypto.SHA256
		if size := key.Params().BitSize; size > 384 {
			hash = crypto.SHA512
		} else if size > 256 {
			hash = crypto.SHA384
		}
		addAlgorithm(&b, orDefault(hash).ecdsa, nil)
	case ed25519.PublicKey:
		addAlgorithm(&b, oidEd25519, nil)
	case *mldsa.PublicKey:
		addAlgorithm(&b, oidsMLDSA[key.Parameters().String()], nil)
	default:
		return nil, fmt.Errorf("cannot sign with a %T: use RSA, ECDSA, Ed25519 or ML-DSA", key)
	}
	return b.Bytes()
}

func parseSignatureScheme(identifier []byte) (signatureScheme, error) {
	a, err := parseAlgorithm(identifier)
	switch {
	case err != nil:
		return signatureScheme{}, err
	case a.oid.Equal(oidEd25519):
		return signatureScheme{key: x509.Ed25519, hash: crypto.SHA512}, nil
	case a.oid.Equal(oidRSAPSS):
		return parsePSS(a.parameters)
	case MLDSAName(a.oid) != "" && a.parameters.Empty():
		return signatureScheme{key: x509.MLDSA, parameterSet: MLDSAName(a.oid)}, nil
	}
	for _, family := range hashFamilies {
		if a.oid.Equal(family.rsa) {
			return signatureScheme{key: x509.RSA, hash: family.hash}, nil
		}
		if a.oid.Equal(family.ecdsa) {
			return signatureScheme{key: x509.ECDSA, hash: family.hash}, nil
		}
	}
	return signatureScheme{}, a.unsupported("signature algorithm")
}

// parsePSS reads RSASSA-PSS-params, RFC 4055 section 3.1.
func parsePSS(s cryptobyte.String) (signatureScheme, error) {
	options, maskHash := &rsa.PSSOptions{Hash: crypto.SHA1}, crypto.SHA1
	hashInto := func(s *cryptobyte.String, hash *crypto.Hash) bool {
		var err error
		*hash, err = readHash(s)
		return err == nil
	}
	ok := s.ReadASN1(&s, asn1.SEQUENCE) &&
		readOptional(&s, tagged(0), func(s *cryptobyte.String) bool { return hashInto(s, &options.Hash) }) &&
		readOptional(&s, tagged(1), func(s *cryptobyte.String) bool {
			mask, err := readAlgorithm(s)
			return err == nil && mask.oid.Equal(oidMGF1) && hashInto(&mask.parameters, &maskHash)
		}) &&
		s.ReadOptionalASN1Integer(&options.SaltLength, tagged(2), 20)
	if !ok || maskHash != options.Hash || options.SaltLength < 0 || options.SaltLength > MaxRSABits/8 {
		return signatureScheme{}, errors.New("unsupported RSA-PSS parameters")
	}
	return signatureScheme{key: x509.RSA, hash: options.Hash, pss: options}, nil
}

// usableScheme is the scheme that an identifier names, if this process may use it with the key.
func usableScheme(identifier []byte, key crypto.PublicKey) (signatureScheme, error) {
	scheme, err := parseSignatureScheme(identifier)
	if err != nil {
		return scheme, err
	}
	if key, ok := key.(*rsa.PublicKey); ok && key.N.BitLen() > MaxRSABits {
		return scheme, fmt.Errorf("the RSA key has %d bits; the limit is %d", key.N.BitLen(), MaxRSABits)
	}
	return scheme, cmp.Or(scheme.checkFIPS(), CheckFIPSKey(key))
}

func sign(key crypto.Signer, identifier, data []byte) ([]byte, error) {
	scheme, err := usableScheme(identifier, key.Public())
	if err != nil {
		return nil, err
	}
	if key, ok := key.(*mldsa.PrivateKey); ok {
		return key.SignDeterministic(data, nil) // A repeated message must be the same bytes.
	}
	switch {
	case scheme.key == x509.Ed25519:
		return crypto.SignMessage(key, nil, data, crypto.Hash(0))
	case scheme.pss != nil:
		return crypto.SignMessage(key, rand.Reader, data, scheme.pss)
	}
	// Without randomness ECDSA follows RFC 6979, so that a repeated message is the same bytes.
	return crypto.SignMessage(key, nil, data, scheme.hash)
}

func verifySignature(key crypto.PublicKey, identifier, data, signature []byte) error {
	scheme, err := usableScheme(identifier, key)
	if err != nil {
		return err
	}
	valid := false
	switch key := key.(type) {
	case *rsa.PublicKey:
		if scheme.pss != nil {
			valid = rsa.VerifyPSS(key, scheme.hash, sum(scheme.hash, data), signature, scheme.pss) == nil
		} else {
			valid = scheme.key == x509.RSA && rsa.VerifyPKCS1v15(key, scheme.hash, sum(scheme.hash, data), signature) == nil
		}
	case *ecdsa.PublicKey:
		valid = scheme.key == x509.ECDSA && ecdsa.VerifyASN1(key, sum(scheme.hash, data), signature)
	case ed25519.PublicKey:
		valid = scheme.key == x509.Ed25519 && ed25519.Verify(key, data, signature)
	case *mldsa.PublicKey:
		valid = scheme.parameterSet == key.Parameters().String() && mldsa.Verify(key, data, signature, nil) == nil
	}
	if !valid {
		return ErrSignatureMismatch
	}
	return nil
}
