// Package keyfile reads certificates, keys and passwords in the forms that people have them.
// Its errors name the cause and the fix, and never quote the input.
package keyfile

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	errEncrypted = errors.New("the private key is encrypted; decrypt it with: openssl pkey -in encrypted.key -out tls.key")
	errPKCS12    = errors.New("it is a PKCS #12 file; convert it with: openssl pkcs12 -in file.p12 -nokeys -out tls.crt && " +
		"openssl pkcs12 -in file.p12 -nocerts -nodes -out tls.key (add -legacy for a file from an old system)")
	errPKCS7 = errors.New("it is a PKCS #7 bundle; convert it with: openssl pkcs7 -print_certs -in file.p7b -out ca.crt " +
		"(add -inform DER for a binary one)")
)

// Text returns a password or reference without the byte order mark and line end that editors and
// `kubectl create secret --from-file` leave. Binary secrets are returned as they are.
func Text(data []byte) []byte {
	text := withoutBOM(data)
	binary := !utf8.Valid(text) || bytes.ContainsFunc(text, func(r rune) bool {
		return r == utf8.RuneError || r < ' ' && !strings.ContainsRune("\t\r\n", r)
	})
	if binary {
		return data
	}
	// Spaces on the last line of text may be part of a password.
	last := len(bytes.TrimRight(text, " \t\r\n"))
	if end := bytes.IndexAny(text[last:], "\r\n"); end >= 0 {
		return text[:last+end]
	}
	return text
}

// Certificates reads at least one certificate from PEM or DER. Other PEM blocks are skipped.
func Certificates(data []byte) ([]*x509.Certificate, error) {
	blocks, err := decode(data, "CERTIFICATE")
	if err != nil {
		return nil, err
	}
	var certificates []*x509.Certificate
	for _, block := range blocks {
		switch block.Type {
		case "PKCS7", "CMS":
			return nil, errPKCS7
		case "TRUSTED CERTIFICATE": // OpenSSL's trust settings follow the certificate.
			s := cryptobyte.String(block.Bytes)
			s.ReadASN1Element((*cryptobyte.String)(&block.Bytes), asn1.SEQUENCE)
			fallthrough
		case "CERTIFICATE", "X509 CERTIFICATE":
			parsed, err := x509.ParseCertificates(block.Bytes)
			if err != nil { // Microsoft's CA labels a PKCS #7 bundle CERTIFICATE.
				return nil, cmp.Or(otherFormat(block.Bytes), fmt.Errorf("certificate %d cannot be read: %w", len(certificates)+1, err))
			}
			certificates = append(certificates, parsed...)
		}
	}
	if len(certificates) == 0 {
		return nil, errors.New("it holds no certificate; expected a -----BEGIN CERTIFICATE----- block")
	}
	return certificates, nil
}

// PrivateKey reads the first PKCS #1, SEC 1 or PKCS #8 key from PEM or DER.
func PrivateKey(data []byte) (crypto.Signer, error) {
	blocks, err := decode(data, "PRIVATE KEY")
	if err != nil {
		return nil, err
	}
	for _, block := range blocks {
		if block.Type == "ENCRYPTED PRIVATE KEY" || strings.Contains(block.Headers["Proc-Type"], "ENCRYPTED") {
			return nil, errEncrypted
		}
		if strings.HasSuffix(block.Type, "PRIVATE KEY") {
			return parseKey(block.Bytes)
		}
	}
	return nil, errors.New("it holds no private key; expected a -----BEGIN PRIVATE KEY----- block")
}

func parseKey(der []byte) (crypto.Signer, error) {
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		if signer, ok := key.(crypto.Signer); ok {
			return signer, nil
		}
	}
	return nil, errors.New("it is not an RSA, ECDSA (NIST curve) or Ed25519 key in PKCS #1, SEC 1 or PKCS #8 form")
}

// ChainOf returns the key's certificate, then its issuers in order, then whatever else there is.
// Where a renewed certificate lies beside the old one, the one that lasts longer comes first.
func ChainOf(key crypto.Signer, certificates []*x509.Certificate) ([]*x509.Certificate, error) {
	var chain []*x509.Certificate
	rest := slices.SortedStableFunc(slices.Values(certificates), func(a, b *x509.Certificate) int { return b.NotAfter.Compare(a.NotAfter) })
	next := slices.IndexFunc(rest, func(c *x509.Certificate) bool { return SameKey(key.Public(), c.PublicKey) })
	if next < 0 {
		return nil, errors.New("no certificate matches the private key")
	}
	for next >= 0 {
		last := rest[next]
		chain, rest = append(chain, last), slices.DeleteFunc(rest, last.Equal)
		next = slices.IndexFunc(rest, func(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, last.RawIssuer) })
	}
	return append(chain, rest...), nil
}

// Pool holds the certificates, for verification.
func Pool(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}

// SameKey reports whether two public keys are the same.
func SameKey(a, b crypto.PublicKey) bool {
	key, ok := a.(interface{ Equal(crypto.PublicKey) bool })
	return ok && key.Equal(b)
}

// decode returns the PEM blocks of data or, if it is DER, one block of the expected type.
func decode(data []byte, expected string) ([]*pem.Block, error) {
	text := withoutBOM(data)
	begun := bytes.Count(text, []byte("-----BEGIN "))
	if begun == 0 {
		return []*pem.Block{{Type: expected, Bytes: data}}, checkDER(data, expected)
	}
	// Indentation comes with pasting, and joined lines with `cat` of files that lack a line end.
	var rest []byte
	for line := range bytes.Lines(bytes.ReplaceAll(text, []byte("-----BEGIN "), []byte("\n-----BEGIN "))) {
		for part := range bytes.SplitSeq(line, []byte("\r")) {
			if part = bytes.TrimSpace(part); len(part) > 0 {
				rest = append(append(rest, part...), '\n')
			}
		}
	}
	var blocks []*pem.Block
	for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	if len(blocks) != begun {
		return nil, errors.New("a PEM block is damaged or cut short; copy it again, from -----BEGIN to -----END, with its line breaks")
	}
	return blocks, nil
}

// checkDER says why data that is not PEM cannot be the DER of a certificate or a key either.
func checkDER(data []byte, expected string) error {
	if len(bytes.TrimSpace(data)) == 0 {
		return errors.New("it is empty")
	}
	if _, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(string(data)), "")); err == nil {
		return fmt.Errorf("it is bare base64; decode it once, or put -----BEGIN %[1]s----- and -----END %[1]s----- lines around it", expected)
	}
	if data[0] != byte(asn1.SEQUENCE) {
		return fmt.Errorf("it is neither PEM nor DER; expected a -----BEGIN %s----- block", expected)
	}
	return otherFormat(data)
}

// otherFormat names the formats that are mistaken for a certificate or a key.
func otherFormat(data []byte) error {
	if len(data) < 16 {
		return errors.New("it is cut short; copy it again")
	}
	// Skip the length by hand: PKCS #12 and PKCS #7 files are often BER.
	content := data[2:]
	if data[1] > 0x80 && data[1] <= 0x84 {
		content = content[data[1]&0x0f:]
	}
	s := cryptobyte.String(content)
	switch {
	case bytes.HasPrefix(content, []byte{byte(asn1.INTEGER), 1, 3}):
		return errPKCS12
	case s.PeekASN1Tag(asn1.OBJECT_IDENTIFIER):
		return errPKCS7
	case s.SkipASN1(asn1.SEQUENCE) && s.PeekASN1Tag(asn1.OCTET_STRING):
		return errEncrypted
	}
	return nil
}

func withoutBOM(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text
}
