// Package inventory says what an IssuedCertificate holds, and what state its certificate is in.
// The controller and the kubectl plugin both judge by it. It does no I/O.
package inventory

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// maxSerialText and serialText agree with the schema of a CMPRevocation.
const maxSerialText = 400

var (
	// Windows' certificate dialog puts an invisible character in front, and browsers use spaces that do not break.
	serialText = regexp.MustCompile(`(?i)^[\s\pZ\p{Cf}]*(?:serial(?: ?number)?\s*[=:]\s*)?(?:0x)?([0-9a-f][0-9a-f:\s\pZ\p{Cf}]*)$`)
	notADigit  = regexp.MustCompile(`[^0-9A-F]`)
)

// ParseSerial takes a serial number as people paste it, and returns it as OpenSSL prints it and a record holds it.
func ParseSerial(text string) (string, error) {
	var match []string
	if len(text) <= 4*maxSerialText {
		match = serialText.FindStringSubmatch(text)
	}
	if match == nil {
		return "", fmt.Errorf("%s is not a serial number: write it in hexadecimal, as openssl x509 -noout -serial prints it", pkicmp.Quote(text))
	}
	digits := cmp.Or(strings.TrimLeft(Digits(match[1]), "0"), "0")
	return strings.Repeat("0", len(digits)%2) + digits, nil
}

// Digits returns a hexadecimal number in upper case, without its separators.
func Digits(text string) string { return notADigit.ReplaceAllString(strings.ToUpper(text), "") }

// Fingerprint returns a DER certificate's fingerprint, as a record holds it.
func Fingerprint(certificate []byte) string { return fmt.Sprintf("%X", sha256.Sum256(certificate)) }
