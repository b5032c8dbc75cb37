package keyfile

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/des" //nolint:gosec // Older files are encrypted with it. We only read them.
	"crypto/fips140"
	"crypto/pbkdf2"
	"crypto/sha1" //nolint:gosec // The same.
	"crypto/sha256"
	"crypto/sha512"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"hash"
	"slices"

	"golang.org/x/text/encoding/unicode"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// Keys are decrypted here, with the standard library, because the libraries for PKCS #8 and PKCS #12
// parse what they decrypt at once. A key's size could then not be checked before it is paid for.

const (
	// maxIterations admits the 600,000 rounds that OWASP advises.
	maxIterations = 600_000
	// maxSecretSize bounds a salt and a password, in bytes.
	maxSecretSize = 1024

	oidPBES2            = "1.2.840.113549.1.5.13"
	oidPBKDF2           = "1.2.840.113549.1.5.12"
	oidTripleDES        = "1.2.840.113549.3.7"
	oidPKCS12TripleDES  = "1.2.840.113549.1.12.1.3"
	reencryptionCommand = "openssl pkcs8 -topk8 -v2 aes-256-cbc, or openssl pkcs12 -export"
)

var (
	errEncryption = errors.New("it is damaged, or encrypted with something other than AES-CBC or 3DES under PBKDF2 or PKCS #12's own scheme; " +
		"encrypt it again with " + reencryptionCommand)
	errIterations = fmt.Errorf("its password takes over %d iterations, or it or its salt is over %d bytes long; encrypt it again with %s",
		maxIterations, maxSecretSize, reencryptionCommand)
)

type blockCipher struct {
	keySize int
	create  func(key []byte) (cipher.Block, error)
}

var (
	tripleDES = blockCipher{24, des.NewTripleDESCipher}

	pbes2Ciphers = map[string]blockCipher{
		"2.16.840.1.101.3.4.1.2":  {16, aes.NewCipher},
		"2.16.840.1.101.3.4.1.22": {24, aes.NewCipher},
		"2.16.840.1.101.3.4.1.42": {32, aes.NewCipher},
		oidTripleDES:              tripleDES,
	}
	pbkdf2Hashes = map[string]func() hash.Hash{
		"":                    sha1.New,
		"1.2.840.113549.2.7":  sha1.New,
		"1.2.840.113549.2.9":  sha256.New,
		"1.2.840.113549.2.10": sha512.New384,
		"1.2.840.113549.2.11": sha512.New,
	}
)

// derivation is PBKDF2-params (RFC 8018 appendix A.2). The parameters of PKCS #12's scheme are its first two.
type derivation struct {
	Salt       []byte
	Iterations int
	KeyLength  int                      `asn1:"optional"`
	PRF        pkix.AlgorithmIdentifier `asn1:"optional"`
}

// scheme is a password-based encryption whose cost has been checked.
type scheme struct {
	derivation
	// encryption is PBES2's cipher, with its IV.
	encryption pkix.AlgorithmIdentifier
}

func parseScheme(algorithm pkix.AlgorithmIdentifier, password []byte) (s scheme, err error) {
	parameters := algorithm.Parameters.FullBytes
	if algorithm.Algorithm.String() == oidPBES2 {
		var pbes2 struct{ KDF, Encryption pkix.AlgorithmIdentifier }
		if _, err := asn1.Unmarshal(parameters, &pbes2); err != nil || pbes2.KDF.Algorithm.String() != oidPBKDF2 {
			return s, errEncryption
		}
		parameters, s.encryption = pbes2.KDF.Parameters.FullBytes, pbes2.Encryption
	}
	if _, err := asn1.Unmarshal(parameters, &s.derivation); err != nil || s.Iterations < 1 {
		return s, errEncryption
	}
	if s.Iterations > maxIterations || len(s.Salt) > maxSecretSize || len(password) > maxSecretSize {
		return s, errIterations
	}
	return s, s.checkFIPS()
}

// checkFIPS refuses a scheme at which Go, or the PKCS #12 library, would panic.
func (s scheme) checkFIPS() error {
	prf, c := pbkdf2Hashes[s.PRF.Algorithm.String()], s.encryption.Algorithm.String()
	switch {
	case !fips140.Enforced():
		return nil
	case len(s.encryption.Algorithm) == 0:
		return notApproved("encryption by the schemes of PKCS #12 or PBES1, such as 3DES or RC2 under SHA-1,")
	case c == oidTripleDES:
		return notApproved("3DES")
	case prf == nil || pbes2Ciphers[c].create == nil:
		return errEncryption
	case prf().Size() == sha1.Size:
		return notApproved("PBKDF2 with SHA-1")
	case len(s.Salt) < pkicmp.MinFIPSSaltLength:
		return notApproved(fmt.Sprintf("PBKDF2 with a salt of %d bytes", len(s.Salt)))
	}
	return nil
}

func notApproved(what string) error {
	return fmt.Errorf("%s is %w; encrypt it again with OpenSSL 3.6 or later: %s", what, pkicmp.ErrFIPS, reencryptionCommand)
}

// decryptPKCS8 opens an EncryptedPrivateKeyInfo (RFC 5958 section 3).
func decryptPKCS8(der, password []byte) ([]byte, error) {
	var info struct {
		Algorithm pkix.AlgorithmIdentifier
		Encrypted []byte
	}
	if _, err := asn1.Unmarshal(der, &info); err != nil {
		return nil, errEncryption
	}
	s, err := parseScheme(info.Algorithm, password)
	if err != nil {
		return nil, err
	}
	switch info.Algorithm.Algorithm.String() {
	case oidPBES2:
		var iv []byte
		_, err := asn1.Unmarshal(s.encryption.Parameters.FullBytes, &iv)
		c, prf := pbes2Ciphers[s.encryption.Algorithm.String()], pbkdf2Hashes[s.PRF.Algorithm.String()]
		if err != nil || c.create == nil || prf == nil {
			return nil, errEncryption
		}
		key, err := pbkdf2.Key(prf, string(password), s.Salt, s.Iterations, c.keySize)
		if err != nil {
			return nil, errEncryption
		}
		return c.decryptCBC(key, iv, info.Encrypted)
	case oidPKCS12TripleDES:
		return tripleDES.decryptCBC(s.pkcs12Key(password, forKey, tripleDES.keySize), s.pkcs12Key(password, forIV, des.BlockSize), info.Encrypted)
	}
	return nil, errEncryption
}

func (c blockCipher) decryptCBC(key, iv, encrypted []byte) ([]byte, error) {
	block, err := c.create(key)
	if err != nil || len(iv) != block.BlockSize() || len(encrypted) == 0 || len(encrypted)%block.BlockSize() != 0 {
		return nil, errEncryption
	}
	plain := make([]byte, len(encrypted))
	cipher.NewCBCDecrypter(block, iv).CryptBlocks(plain, encrypted)
	size := len(plain) - int(plain[len(plain)-1]) // The last byte counts the padding.
	if size < 0 || !isOneSequence(plain[:size]) {
		return nil, ErrPassword
	}
	return plain[:size], nil
}

// What a key is derived for (RFC 7292 appendix B.3).
const forKey, forIV = 1, 2

// pkcs12Key is the derivation of RFC 7292 appendix B.2, with SHA-1.
func (d derivation) pkcs12Key(password []byte, purpose byte, size int) []byte {
	const v = sha1.BlockSize
	fill := func(pattern []byte) []byte { return bytes.Repeat(pattern, v)[:(len(pattern)+v-1)/v*v] }
	wide, _ := unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewEncoder().Bytes(password)
	input := slices.Concat(fill(d.Salt), fill(append(wide, 0, 0)))
	var key []byte
	for len(key) < size {
		sum := sha1.Sum(slices.Concat(fill([]byte{purpose}), input)) //nolint:gosec // The format says so.
		for range d.Iterations - 1 {
			sum = sha1.Sum(sum[:]) //nolint:gosec // The same.
		}
		key = append(key, sum[:]...)
		// Each block of the input, as a number, grows by the repeated sum and one.
		for block := range slices.Chunk(input, v) {
			carry := 1
			for i := v - 1; i >= 0; i-- {
				carry += int(block[i]) + int(sum[i%len(sum)])
				block[i], carry = byte(carry&0xff), carry>>8
			}
		}
	}
	return key[:size]
}
