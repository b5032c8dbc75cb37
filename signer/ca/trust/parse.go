package trust

import (
	"crypto/ecdsa"
	"crypto/ed25519"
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
	"1.2.840.113549.1.1.10":   "RSASSA-PSS",
	"1.2.840.10040.4.1":       "DSA",
	"1.3.101.113":             "Ed448",
	"2.16.840.1.101.3.4.3.17": "ML-DSA-44",
	"2.16.840.1.101.3.4.3.18": "ML-DSA-65",
	"2.16.840.1.101.3.4.3.19": "ML-DSA-87",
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
	return nil, fmt.Errorf("the certificate of %s, issued by %s, cannot be used by Go programs such as cert-manager: %w",
		quoted(outline.subject), quoted(outline.issuer), cause)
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
	case *ecdsa.PublicKey, ed25519.PublicKey:
		return certificate, nil
	case *rsa.PublicKey:
		if key.N.BitLen() > pkicmp.MaxRSABits {
			return nil, fmt.Errorf("its RSA key has over %d bits", pkicmp.MaxRSABits)
		}
		return certificate, nil
	}
	return nil, fmt.Errorf("its key is marked %s, and only plain RSA, ECDSA and Ed25519 keys are supported", keyAlgorithmOf(certificate))
}

func keyAlgorithmOf(certificate *x509.Certificate) string {
	var id encasn1.ObjectIdentifier
	s := cryptobyte.String(certificate.RawSubjectPublicKeyInfo)
	var info, algorithm cryptobyte.String
	if !s.ReadASN1(&info, asn1.SEQUENCE) || !info.ReadASN1(&algorithm, asn1.SEQUENCE) || !algorithm.ReadASN1ObjectIdentifier(&id) {
		return "unknown"
	}
	if name, ok := unsupportedKeys[id.String()]; ok {
		return name
	}
	return pkicmp.Plain(id.String(), 64)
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
