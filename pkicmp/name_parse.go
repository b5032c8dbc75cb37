package pkicmp

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

const blank = " \t\r\n"

var errEmptyValue = errors.New("the value is empty")

var (
	// label is what OpenSSL prints in front of a name.
	label = regexp.MustCompile(`(?i)^(subject|issuer) *[=:]`)
	// pairStart is an attribute's type and the equals sign.
	pairStart = regexp.MustCompile(`^[ \t\r\n]*([A-Za-z0-9][A-Za-z0-9.]*)[ \t]*=[ \t]*`)
	// spacedSeparator is how OpenSSL separates attributes where it escapes no comma.
	spacedSeparator = regexp.MustCompile(`([,;] |[^,;\r]\r?\n) *[A-Za-z0-9.]+ *=`)
	// escape is \C3 of RFC 4514, OpenSSL's \xC3, \U20AC and \W0001F600, or any one character after a backslash.
	escape = regexp.MustCompile(`(?s)^\\(?:x?([0-9A-Fa-f]{2})|U([0-9A-Fa-f]{4})|W([0-9A-Fa-f]{8})|(.))`)
	// hexValue is a value given as DER.
	hexValue  = regexp.MustCompile(`^#((?:[0-9A-Fa-f]{2})+)`)
	printable = regexp.MustCompile(`^[A-Za-z0-9 '()+,./:=?-]*$`)
)

// ParseName reads a distinguished name as RFC 4514 writes it or as OpenSSL prints it:
// "CN=X,O=Y", "O = Y, CN = X", "/O=Y/CN=X", or one attribute a line. "/" is the NULL-DN.
// RFC 4514 lists the last RDN first; OpenSSL's own forms, told by their spaces, slashes or lines,
// list it last.
func ParseName(text string) (Name, error) {
	if len(text) > MaxNameLength {
		return nil, fmt.Errorf("it is longer than %d bytes", MaxNameLength)
	}
	text = strings.TrimLeft(label.ReplaceAllString(strings.TrimLeft(text, blank), ""), blank)
	p := nameParser{rest: text, separators: ",;\n", bareCommas: spacedSeparator.MatchString(text)}
	if rest, slashes := strings.CutPrefix(text, "/"); slashes {
		if p = (nameParser{rest: rest, separators: "/", derOrder: true}); p.atEnd() {
			return nameOf(nil), nil
		}
	}

	var rdns, pairs [][]byte
	for {
		pair, err := p.pair()
		if err != nil {
			return nil, err
		}
		pairs = append(pairs, pair)
		done := p.atEnd()
		if done || p.separator() != '+' {
			slices.SortFunc(pairs, bytes.Compare) // DER orders a SET.
			rdns, pairs = append(rdns, wrap(asn1.SET, bytes.Join(pairs, nil))), nil
		}
		if done {
			break
		}
	}
	if !p.derOrder {
		slices.Reverse(rdns)
	}
	return nameOf(rdns), nil
}

type nameParser struct {
	rest       string
	separators string
	derOrder   bool
	// bareCommas means that "Co.,Ltd" is a value, not a mistake.
	bareCommas bool
}

func (p *nameParser) atEnd() bool { return strings.TrimLeft(p.rest, blank) == "" }

// atBoundary reports whether the value ends here. OpenSSL prints "O=Example, Inc." and "CN=A+B"
// unescaped, so a separator counts only where another attribute, or nothing sensible, follows it.
func (p *nameParser) atBoundary() bool {
	rest := strings.TrimLeft(p.rest, " \t\r")
	if p.atEnd() {
		return true
	}
	if strings.IndexByte(p.separators+"+", rest[0]) < 0 {
		return false
	}
	switch next := rest[1:]; {
	case pairStart.MatchString(next) || rest[0] == '\n':
		return true
	case rest[0] == ',':
		return !p.bareCommas && !strings.HasPrefix(next, " ") || strings.TrimLeft(next, blank+",") == "" || strings.TrimLeft(next, blank)[0] == ','
	}
	return false
}

func (p *nameParser) separator() byte {
	p.rest = strings.TrimLeft(p.rest, " \t\r")
	separator := p.rest[0]
	p.rest = p.rest[1:]
	p.derOrder = p.derOrder || separator == '\n' || separator != '+' && strings.HasPrefix(p.rest, " ")
	return separator
}

func (p *nameParser) pair() ([]byte, error) {
	start := pairStart.FindStringSubmatch(p.rest)
	if start == nil {
		return nil, fmt.Errorf(`expected TYPE=value, such as CN=Issuing CA, at %s; write a comma inside a value as \,`, Quote(p.rest))
	}
	kind, err := lookUpAttributeType(start[1])
	if err != nil {
		return nil, err
	}
	p.rest = p.rest[len(start[0]):]
	if der, ok := p.derValue(); ok {
		if text, isString := decodeString(der); isString && text == "" {
			return nil, fmt.Errorf("%s: %w", start[1], errEmptyValue)
		}
		return encodeAttribute(kind.oid, der), nil
	}
	value, err := p.textValue()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", start[1], err)
	}
	if kind.tag != asn1.UTF8String && !printable.MatchString(value) &&
		(kind.tag == asn1.PrintableString || utf8.RuneCountInString(value) != len(value)) {
		kind.tag = asn1.UTF8String
	}
	return encodeAttribute(kind.oid, wrap(kind.tag, []byte(value))), nil
}

// derValue reads "#" and one DER value in hexadecimal, if that is what follows.
func (p *nameParser) derValue() ([]byte, bool) {
	match := hexValue.FindStringSubmatch(p.rest)
	if match == nil {
		return nil, false
	}
	der, _ := hex.DecodeString(match[1])
	after := *p
	after.rest = p.rest[len(match[0]):]
	if s := cryptobyte.String(der); !readAnyElement(&s, &der) || !s.Empty() || !after.atBoundary() {
		return nil, false
	}
	*p = after
	return der, true
}

func (p *nameParser) textValue() (string, error) {
	var value []byte
	var quoted bool
	p.rest, quoted = strings.CutPrefix(p.rest, `"`)
	for quoted && !strings.HasPrefix(p.rest, `"`) || !quoted && !p.atBoundary() {
		if p.rest == "" {
			return "", errors.New("the closing quotation mark is missing")
		}
		if p.rest[0] != '\\' {
			value, p.rest = append(value, p.rest[0]), p.rest[1:]
			continue
		}
		match := escape.FindStringSubmatch(p.rest)
		if match == nil {
			return "", errors.New(`the value ends in a backslash; write one as \\`)
		}
		value, p.rest = append(value, unescape(match)...), p.rest[len(match[0]):]
	}
	if quoted {
		if p.rest = p.rest[1:]; !p.atBoundary() {
			return "", errors.New("text follows the closing quotation mark")
		}
	}
	if len(value) == 0 {
		return "", errEmptyValue
	}
	return utf8OrLatin1(value), nil
}

// utf8OrLatin1 takes each byte that is not UTF-8 for a code point, as OpenSSL's multiline form means it.
func utf8OrLatin1(value []byte) string {
	var text strings.Builder
	for len(value) > 0 {
		r, size := utf8.DecodeRune(value)
		if size == 1 {
			r = rune(value[0])
		}
		text.WriteRune(r)
		value = value[size:]
	}
	return text.String()
}

func unescape(match []string) []byte {
	if octet, _ := hex.DecodeString(match[1]); len(octet) == 1 {
		return octet
	}
	if point, err := strconv.ParseUint(match[2]+match[3], 16, 31); err == nil {
		return utf8.AppendRune(nil, rune(point))
	}
	return []byte(match[4])
}

func lookUpAttributeType(name string) (attributeType, error) {
	dotted := strings.TrimPrefix(strings.ToLower(name), "oid.")
	for _, kind := range attributeTypes {
		if kind.oid.String() == dotted || slices.ContainsFunc(kind.names, func(known string) bool { return strings.EqualFold(known, name) }) {
			return kind, nil
		}
	}
	unknown := fmt.Errorf("unknown attribute type %s; use CN, O, OU, C, L, ST, DC or the like, or a dotted OID", Quote(name))
	var id oid
	for part := range strings.SplitSeq(dotted, ".") {
		arc, err := strconv.ParseUint(part, 10, 28)
		if err != nil {
			return attributeType{}, unknown
		}
		id = append(id, int(arc))
	}
	if len(id) < 2 || id[0] > 2 || id[0] < 2 && id[1] >= 40 {
		return attributeType{}, unknown
	}
	return attributeType{oid: id, tag: asn1.UTF8String}, nil
}
