package keyfile

import (
	"crypto"
	"crypto/fips140"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

var (
	errEncrypted  = errors.New("the private key is encrypted; decrypt it with: openssl pkey -in encrypted.key -out tls.key")
	errNoPassword = errors.New("it is encrypted; put its password in the same Secret, under the key that passwordKey names (password by default)")
	errNoKey      = errors.New("it holds no private key; expected a -----BEGIN PRIVATE KEY----- block")
	errKeyKind    = errors.New("it is not an RSA, ECDSA (NIST curve), Ed25519 or ML-DSA key in PKCS #1, SEC 1 or PKCS #8 form")
	errKeySize    = fmt.Errorf("its RSA key has over %d bits, or is not the usual kind with two primes of equal size", pkicmp.MaxRSABits)

	// ErrPassword is a password that does not open a file.
	ErrPassword = errors.New("the password does not open it; check the password, or copy the file again")
)

// PrivateKey reads the first PKCS #1, SEC 1 or PKCS #8 key from PEM or DER. It must not be encrypted.
func PrivateKey(data []byte) (crypto.Signer, error) {
	key, err := DecryptedKey(data, nil)
	if errors.Is(err, errNoPassword) {
		return nil, errEncrypted
	}
	return key, err
}

// DecryptedKey is PrivateKey for a key that may be encrypted, as PKCS #8 or in OpenSSL's traditional
// PEM form. A nil password means that none was given.
func DecryptedKey(data, password []byte) (crypto.Signer, error) {
	block, err := keyBlock(data)
	if err != nil {
		return nil, err
	}
	traditional := strings.Contains(block.Headers["Proc-Type"], "ENCRYPTED")
	switch format := formatOf(block.Bytes); {
	case !traditional && format == pkcs12Format:
		return nil, ErrPKCS12
	case !traditional && format != encryptedKeyFormat && block.Type != "ENCRYPTED PRIVATE KEY":
		return parseKey(block.Bytes)
	case password == nil:
		return nil, errNoPassword
	case !traditional:
		der, err := decryptPKCS8(block.Bytes, password)
		if err != nil {
			return nil, err
		}
		return parseKey(der)
	case fips140.Enforced():
		return nil, notApproved("the traditional form of PEM encryption, which uses MD5,")
	}
	der, err := x509.DecryptPEMBlock(block, password) //nolint:staticcheck // The form is weak, but it is what the user has.
	if errors.Is(err, x509.IncorrectPasswordError) || err == nil && !isOneSequence(der) {
		return nil, ErrPassword
	}
	if err != nil {
		return nil, errEncryption
	}
	return parseKey(der)
}

func keyBlock(data []byte) (*pem.Block, error) {
	blocks, err := decode(data, "PRIVATE KEY")
	if err != nil {
		return nil, err
	}
	for _, block := range blocks {
		if strings.HasSuffix(block.Type, "PRIVATE KEY") {
			return block, nil
		}
	}
	return nil, errNoKey
}

func parseKey(der []byte) (crypto.Signer, error) {
	key, err := parseAnyKey(der)
	if err != nil {
		return nil, err
	}
	return key, pkicmp.CheckFIPSKey(key.Public())
}

func parseAnyKey(der []byte) (crypto.Signer, error) {
	if name, content := unwrapMLDSA(der); name != "" {
		return parseMLDSA(name, content)
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key, nil
	}
	if isCostlyRSA(der) {
		return nil, errKeySize
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		if signer, ok := key.(crypto.Signer); ok {
			return signer, nil
		}
	}
	return nil, errKeyKind
}

// isCostlyRSA looks at the numbers of an RSA key before Go computes with them, which can take minutes.
func isCostlyRSA(der cryptobyte.String) bool {
	var key, wrapped cryptobyte.String
	if !der.ReadASN1(&key, asn1.SEQUENCE) || !key.SkipASN1(asn1.INTEGER) {
		return false
	}
	if key.PeekASN1Tag(asn1.SEQUENCE) { // PKCS #8 holds PKCS #1.
		ok := key.SkipASN1(asn1.SEQUENCE) && key.ReadASN1(&wrapped, asn1.OCTET_STRING) &&
			wrapped.ReadASN1(&key, asn1.SEQUENCE) && key.SkipASN1(asn1.INTEGER)
		if !ok {
			return false
		}
	}
	if !key.PeekASN1Tag(asn1.INTEGER) {
		return false
	}
	// RFC 8017 appendix A.1.2: n, e and d, then p, q and the three values that follow from them.
	const full, half = pkicmp.MaxRSABits/8 + 1, pkicmp.MaxRSABits/16 + 1
	for _, limit := range []int{full, full, full, half, half, half, half, half} {
		var number cryptobyte.String
		if !key.ReadASN1(&number, asn1.INTEGER) || len(number) > limit {
			return true
		}
	}
	return !key.Empty()
}

// isOneSequence tells what was decrypted from the noise that a wrong password gives.
func isOneSequence(s cryptobyte.String) bool { return s.SkipASN1(asn1.SEQUENCE) && s.Empty() }

// SameKey reports whether two public keys are the same.
func SameKey(a, b crypto.PublicKey) bool {
	key, ok := a.(interface{ Equal(crypto.PublicKey) bool })
	return ok && key.Equal(b)
}
