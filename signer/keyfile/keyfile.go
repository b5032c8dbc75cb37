// Package keyfile reads certificates, keys and passwords in the forms that people have them.
// Its errors name the cause and the fix, and never quote the input.
package keyfile

import (
	"bytes"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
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
	if isBase64(data) {
		return fmt.Errorf("it is bare base64; decode it once, or put -----BEGIN %[1]s----- and -----END %[1]s----- lines around it", expected)
	}
	if data[0] != byte(asn1.SEQUENCE) {
		return fmt.Errorf("it is neither PEM nor DER; expected a -----BEGIN %s----- block", expected)
	}
	if len(data) < minDERSize {
		return errors.New("it is cut short; copy it again")
	}
	return nil
}

func isBase64(data []byte) bool {
	decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(string(data)), ""))
	return err == nil && len(decoded) > 0
}

// minDERSize is less than any certificate or key takes.
const minDERSize = 16

// format is a kind of binary file that has to be told from a certificate or a plain key.
type format int

const (
	plainFormat format = iota
	pkcs7Format
	pkcs12Format
	encryptedKeyFormat
)

func formatOf(data []byte) format {
	if len(data) < minDERSize {
		return plainFormat
	}
	// Skip the length by hand: PKCS #12 and PKCS #7 files are often BER.
	content := data[2:]
	if data[1] > 0x80 && data[1] <= 0x84 {
		content = content[data[1]&0x0f:]
	}
	s := cryptobyte.String(content)
	switch {
	case bytes.HasPrefix(content, []byte{byte(asn1.INTEGER), 1, 3}):
		return pkcs12Format
	case s.PeekASN1Tag(asn1.OBJECT_IDENTIFIER):
		return pkcs7Format
	case s.SkipASN1(asn1.SEQUENCE) && s.PeekASN1Tag(asn1.OCTET_STRING):
		return encryptedKeyFormat
	}
	return plainFormat
}

func withoutBOM(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text
}
