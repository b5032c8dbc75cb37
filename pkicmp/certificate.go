package pkicmp

import (
	"bytes"
	"crypto/x509"
	"fmt"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

var (
	oidCMCCA = oid{1, 3, 6, 1, 5, 5, 7, 3, 27}
	oidCMCRA = oid{1, 3, 6, 1, 5, 5, 7, 3, 28}
)

// IsResponderUsage reports whether an extended key usage is cmcCA or cmcRA, which let its holder respond for a CA.
func IsResponderUsage(usage oid) bool { return usage.Equal(oidCMCCA) || usage.Equal(oidCMCRA) }

// MaySign reports whether a certificate's key usage lets it protect a message.
func MaySign(certificate *x509.Certificate) bool {
	return certificate.KeyUsage == 0 || certificate.KeyUsage&x509.KeyUsageDigitalSignature != 0
}

// SerialOf returns a DER certificate's serial number as OpenSSL prints it, whatever else is wrong with the certificate.
func SerialOf(certificate []byte) string {
	s := cryptobyte.String(certificate)
	var tbs cryptobyte.String
	var serial []byte
	if !s.ReadASN1(&s, asn1.SEQUENCE) || !s.ReadASN1(&tbs, asn1.SEQUENCE) || !tbs.SkipOptionalASN1(tagged(0)) || !tbs.ReadASN1Bytes(&serial, asn1.INTEGER) {
		return "(unreadable)"
	}
	if len(serial) > 1 {
		serial = bytes.TrimPrefix(serial, []byte{0})
	}
	return Plain(fmt.Sprintf("%X", serial[:min(len(serial), 128)]), 128)
}

// RawCertificates returns the DER of each certificate.
func RawCertificates(certificates []*x509.Certificate) [][]byte {
	raw := make([][]byte, len(certificates))
	for i, certificate := range certificates {
		raw[i] = certificate.Raw
	}
	return raw
}
