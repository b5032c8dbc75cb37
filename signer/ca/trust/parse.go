package trust

import (
	"bytes"
	"cmp"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/fips140"
	"crypto/mldsa"
	"crypto/rsa"
	"crypto/x509"
	encasn1 "encoding/asn1"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// MaxCertificateSize bounds each certificate, in bytes of DER.
const MaxCertificateSize = 128 << 10

// maxQuotedNameSize bounds the names that are decoded only to be shown, in bytes of DER.
const maxQuotedNameSize = 4 << 10

// unsupportedKeys names the kinds of key that CAs have and Go does not verify with.
var unsupportedKeys = map[string]string{
	"1.2.840.113549.1.1.10": "RSASSA-PSS",
	"1.2.840.10040.4.1":     "DSA",
	"1.3.101.113":           "Ed448",
}

// Parse returns those of the DER certificates that can be used, each once. Servers send surplus ones.
func Parse(ders [][]byte) (certificates []*x509.Certificate) {
	seen := map[string]bool{}
	for _, der := range ders {
		if len(der) > MaxCertificateSize || seen[string(der)] {
			continue
		}
		seen[string(der)] = true
		if certificate, err := parseUsable(der); err == nil {
			certificates = append(certificates, certificate)
		}
	}
	return certificates
}

// ParseCertificate parses a certificate whose key can verify signatures. Its error names the
// certificate, its issuer and the cause, even if Go cannot parse it.
func ParseCertificate(der []byte) (*x509.Certificate, error) {
	certificate, cause := parseUsable(der)
	if cause == nil {
		return certificate, nil
	}
	outline := outlineOf(der)
	if outline.subject == nil {
		return nil, fmt.Errorf("a certificate is damaged: %w", cause)
	}
	users := " by Go programs such as cert-manager"
	if fips140.Enabled() { // The cause may then be ours alone.
		users = ""
	}
	return nil, fmt.Errorf("the certificate of %s, issued by %s, cannot be used%s: %w", quoted(outline.subject), quoted(outline.issuer), users, cause)
}

// WhyUnusable says why [Parse] drops the first of the DER certificates that has this subject, or returns nil.
func WhyUnusable(ders [][]byte, subject []byte) error {
	for _, der := range ders {
		if len(subject) > 0 && bytes.Equal(outlineOf(der).subject, subject) {
			_, err := ParseCertificate(der)
			return err
		}
	}
	return nil
}

func parseUsable(der []byte) (*x509.Certificate, error) {
	if len(der) > MaxCertificateSize {
		return nil, fmt.Errorf("it is over the limit of %d bytes", MaxCertificateSize)
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, errors.New(plain(err))
	}
	switch key := certificate.PublicKey.(type) {
	case *ecdsa.PublicKey, ed25519.PublicKey, *mldsa.PublicKey:
		return certificate, nil
	case *rsa.PublicKey:
		if key.N.BitLen() > pkicmp.MaxRSABits {
			return nil, fmt.Errorf("its RSA key has over %d bits", pkicmp.MaxRSABits)
		}
		if err := pkicmp.CheckFIPSKey(key); err != nil {
			return nil, err
		}
		return certificate, nil
	}
	return nil, UnsupportedKey(certificate.RawSubjectPublicKeyInfo)
}

// UnsupportedKey names the algorithm of a SubjectPublicKeyInfo that Go cannot verify with.
func UnsupportedKey(s cryptobyte.String) error {
	var id encasn1.ObjectIdentifier
	var info, algorithm cryptobyte.String
	if !s.ReadASN1(&info, asn1.SEQUENCE) || !info.ReadASN1(&algorithm, asn1.SEQUENCE) || !algorithm.ReadASN1ObjectIdentifier(&id) {
		return errors.New("its key is damaged")
	}
	if name := pkicmp.MLDSAName(id); name != "" {
		return pkicmp.NotInFIPSModule(name)
	}
	return fmt.Errorf("its key is marked %s, and only plain RSA, ECDSA, Ed25519 and ML-DSA keys are supported",
		cmp.Or(unsupportedKeys[id.String()], pkicmp.Plain(id.String(), 64)))
}

// outline is what can be read of a certificate without parsing it. Both names are nil if even that fails.
type outline struct{ issuer, subject cryptobyte.String }

func outlineOf(der cryptobyte.String) outline {
	var o outline
	var certificate, tbs cryptobyte.String
	ok := der.ReadASN1(&certificate, asn1.SEQUENCE) && certificate.ReadASN1(&tbs, asn1.SEQUENCE) &&
		tbs.SkipOptionalASN1(asn1.Tag(0).ContextSpecific().Constructed()) && // version
		tbs.SkipASN1(asn1.INTEGER) && // serialNumber
		tbs.SkipASN1(asn1.SEQUENCE) && // signature
		tbs.ReadASN1Element(&o.issuer, asn1.SEQUENCE) &&
		tbs.SkipASN1(asn1.SEQUENCE) && // validity
		tbs.ReadASN1Element(&o.subject, asn1.SEQUENCE)
	if !ok {
		return outline{}
	}
	return o
}

func quoted(name []byte) string {
	if len(name) > maxQuotedNameSize {
		return fmt.Sprintf("a name of %d bytes", len(name))
	}
	return pkicmp.Name(name).Quoted()
}

// plain is an error of crypto/x509, which may quote a certificate, as bounded text.
func plain(err error) string { return pkicmp.Plain(strings.TrimPrefix(err.Error(), "x509: "), 300) }
