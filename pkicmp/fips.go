package pkicmp

import (
	"cmp"
	"crypto"
	"crypto/fips140"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
)

// Under GODEBUG=fips140=only, Go panics at some algorithms and fails at others as if the signature were
// wrong. The other side chooses them, so they are refused here first, by name.

// MinFIPSSaltLength is the least salt for PBKDF2, in bytes (NIST SP 800-132 section 5.1).
const MinFIPSSaltLength = 16

// ErrFIPS ends a sentence that names an algorithm or a key.
var ErrFIPS = errors.New("not allowed in FIPS 140-only mode")

// NotInFIPSModule is the error for ML-DSA in a build whose FIPS 140 module predates it.
func NotInFIPSModule(algorithm string) error {
	return fmt.Errorf("%s is not part of the FIPS 140 module %s that this program was built with; build it with GOFIPS140=v1.26.0 or later",
		algorithm, fips140.Version())
}

// CheckFIPSKey refuses a public key that FIPS 140-only mode, if it is on, does not allow.
func CheckFIPSKey(public crypto.PublicKey) error {
	const minBits, minExponent = 2048, 65537
	switch key, isRSA := public.(*rsa.PublicKey); {
	case !isRSA || !fips140.Enforced():
		return nil
	case key.N.BitLen() < minBits || key.N.BitLen()%2 == 1:
		return fmt.Errorf("an RSA key of %d bits is %w, which needs an even size of %d or more", key.N.BitLen(), ErrFIPS, minBits)
	case key.E < minExponent:
		return fmt.Errorf("an RSA key with the exponent %d is %w, which needs %d or more", key.E, ErrFIPS, minExponent)
	}
	return nil
}

// VerifyCSR takes the place of CheckSignature, which panics at SHA-1 in FIPS 140-only mode.
func VerifyCSR(request *x509.CertificateRequest) error {
	var scheme signatureScheme
	if slices.Contains([]x509.SignatureAlgorithm{x509.SHA1WithRSA, x509.ECDSAWithSHA1, x509.DSAWithSHA1}, request.SignatureAlgorithm) {
		scheme.hash = crypto.SHA1
	}
	if err := cmp.Or(scheme.checkFIPS(), CheckFIPSKey(request.PublicKey)); err != nil {
		return err
	}
	return request.CheckSignature()
}

func fipsForbids(hash crypto.Hash) bool { return hash == crypto.SHA1 && fips140.Enforced() }

func (s signatureScheme) checkFIPS() error {
	switch {
	case fipsForbids(s.hash):
		return fmt.Errorf("a signature with %s is %w", s.hash, ErrFIPS)
	case s.pss != nil && s.pss.SaltLength > s.hash.Size() && fips140.Enforced():
		return fmt.Errorf("RSA-PSS with a salt of %d bytes, longer than its hash, is %w", s.pss.SaltLength, ErrFIPS)
	}
	return nil
}

func (s MACSuite) checkFIPS(salt []byte) error {
	switch {
	case fipsForbids(s.Derivation), fipsForbids(s.HMAC):
		return fmt.Errorf("%s is %w, because of SHA-1", s, ErrFIPS)
	case s.PBMAC1 && len(salt) < MinFIPSSaltLength && fips140.Enforced():
		return fmt.Errorf("PBMAC1 with a salt of %d bytes is %w, which needs %d or more", len(salt), ErrFIPS, MinFIPSSaltLength)
	}
	return nil
}
