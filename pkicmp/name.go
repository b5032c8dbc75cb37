package pkicmp

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

// Name is the DER of a distinguished name. Empty is the NULL-DN.
type Name []byte

// attributeType is one kind of attribute: the names that tools print for it, the usual one first,
// and the string type that RFC 5280 gives it.
type attributeType struct {
	oid   oid
	tag   asn1.Tag
	names []string
}

var attributeTypes = []attributeType{
	{oid{2, 5, 4, 3}, asn1.UTF8String, []string{"CN", "commonName"}},
	{oid{2, 5, 4, 10}, asn1.UTF8String, []string{"O", "organizationName"}},
	{oid{2, 5, 4, 11}, asn1.UTF8String, []string{"OU", "organizationalUnitName"}},
	{oid{2, 5, 4, 6}, asn1.PrintableString, []string{"C", "countryName"}},
	{oid{2, 5, 4, 7}, asn1.UTF8String, []string{"L", "localityName"}},
	{oid{2, 5, 4, 8}, asn1.UTF8String, []string{"ST", "stateOrProvinceName", "S"}},
	{oid{2, 5, 4, 9}, asn1.UTF8String, []string{"street", "streetAddress"}},
	{oid{2, 5, 4, 4}, asn1.UTF8String, []string{"SN", "surname"}},
	{oid{2, 5, 4, 5}, asn1.PrintableString, []string{"serialNumber"}},
	{oid{2, 5, 4, 12}, asn1.UTF8String, []string{"title", "T"}},
	{oid{2, 5, 4, 13}, asn1.UTF8String, []string{"description"}},
	{oid{2, 5, 4, 15}, asn1.UTF8String, []string{"businessCategory"}},
	{oid{2, 5, 4, 17}, asn1.UTF8String, []string{"postalCode"}},
	{oid{2, 5, 4, 41}, asn1.UTF8String, []string{"name"}},
	{oid{2, 5, 4, 42}, asn1.UTF8String, []string{"GN", "givenName"}},
	{oid{2, 5, 4, 43}, asn1.UTF8String, []string{"initials"}},
	{oid{2, 5, 4, 44}, asn1.UTF8String, []string{"generationQualifier"}},
	{oid{2, 5, 4, 46}, asn1.PrintableString, []string{"dnQualifier"}},
	{oid{2, 5, 4, 65}, asn1.UTF8String, []string{"pseudonym"}},
	{oid{2, 5, 4, 97}, asn1.UTF8String, []string{"organizationIdentifier"}},
	{oid{0, 9, 2342, 19200300, 100, 1, 1}, asn1.UTF8String, []string{"UID", "userId"}},
	{oid{0, 9, 2342, 19200300, 100, 1, 25}, asn1.IA5String, []string{"DC", "domainComponent"}},
	{oid{1, 2, 840, 113549, 1, 9, 1}, asn1.IA5String, []string{"emailAddress", "E", "email"}},
	{oid{1, 2, 840, 113549, 1, 9, 2}, asn1.UTF8String, []string{"unstructuredName"}},
}

// Attribute is one part of a name, as text.
type Attribute struct {
	// Type is the usual short name, such as CN, or else the dotted OID.
	Type string
	// Value is the text whatever its string type, or "#" and the DER in hexadecimal if it is no string.
	Value string

	isString bool
}

// CommonName returns the name CN=value.
func CommonName(value string) Name {
	return nameOf([][]byte{wrap(asn1.SET, encodeAttribute(attributeTypes[0].oid, wrap(asn1.UTF8String, []byte(value))))})
}

func nameOf(rdns [][]byte) Name { return wrap(asn1.SEQUENCE, bytes.Join(rdns, nil)) }

func encodeAttribute(id oid, value []byte) []byte {
	return encode(Info{Type: id, Value: value}.marshal)
}

func (n Name) der() []byte {
	if len(n) == 0 {
		return nameOf(nil)
	}
	return n
}

// IsEmpty reports whether n is the NULL-DN.
func (n Name) IsEmpty() bool { return len(n) <= 2 }

// rdns splits the name into its DER RDNs.
func (n Name) rdns() (rdns [][]byte, ok bool) {
	s := cryptobyte.String(n.der())
	if !s.ReadASN1(&s, asn1.SEQUENCE) {
		return nil, false
	}
	for !s.Empty() {
		var rdn []byte
		if !readElement(&s, &rdn, asn1.SET) {
			return nil, false
		}
		rdns = append(rdns, rdn)
	}
	return rdns, true
}

// decode returns the attributes of each RDN. A malformed name is one attribute that holds all of it.
func (n Name) decode() [][]Attribute {
	rdns, ok := n.rdns()
	decoded := make([][]Attribute, len(rdns))
	for i, rdn := range rdns {
		s := cryptobyte.String(rdn)
		s.ReadASN1(&s, asn1.SET)
		pairs, err := readItems(s, "RDN", MaxListLength, parseInfo)
		ok = ok && err == nil
		for _, pair := range pairs {
			decoded[i] = append(decoded[i], decodeAttribute(pair))
		}
	}
	if !ok {
		return [][]Attribute{{{Type: "malformed", Value: "#" + hex.EncodeToString(n)}}}
	}
	return decoded
}

func decodeAttribute(pair Info) Attribute {
	var attribute Attribute
	if i := slices.IndexFunc(attributeTypes, func(t attributeType) bool { return t.oid.Equal(pair.Type) }); i >= 0 {
		attribute.Type = attributeTypes[i].names[0]
	} else {
		attribute.Type = pair.Type.String()
	}
	if attribute.Value, attribute.isString = decodeString(pair.Value); !attribute.isString {
		attribute.Value = "#" + hex.EncodeToString(pair.Value)
	}
	return attribute
}

func decodeString(element cryptobyte.String) (string, bool) {
	const numericString, visibleString, bmpString = 18, 26, 30
	var content cryptobyte.String
	var tag asn1.Tag
	if !element.ReadAnyASN1(&content, &tag) {
		return "", false
	}
	switch tag {
	case asn1.UTF8String, asn1.PrintableString, asn1.IA5String, numericString, visibleString:
		return string(content), utf8.Valid(content)
	case asn1.T61String:
		return latin1(content), true
	case bmpString:
		units := make([]uint16, len(content)/2)
		for i := range units {
			units[i] = binary.BigEndian.Uint16(content[2*i:])
		}
		return string(utf16.Decode(units)), len(content)%2 == 0
	default:
		return "", false
	}
}

func latin1(content []byte) string {
	runes := make([]rune, len(content))
	for i, b := range content {
		runes[i] = rune(b)
	}
	return string(runes)
}

// Attributes lists the attributes in the order of the DER.
func (n Name) Attributes() []Attribute { return slices.Concat(n.decode()...) }

// Values lists the values of one attribute type, such as CN.
func (n Name) Values(attributeType string) []string {
	var values []string
	for _, attribute := range n.Attributes() {
		if attribute.Type == attributeType {
			values = append(values, attribute.Value)
		}
	}
	return values
}

// Same reports whether two names have the same attributes, order and string type aside.
func (n Name) Same(other Name) bool {
	return bytes.Equal(n, other) || slices.Equal(n.sorted(strings.Clone), other.sorted(strings.Clone))
}

// Matches is Same, with case and runs of spaces ignored too, as directories compare names.
func (n Name) Matches(other Name) bool { return bytes.Equal(n, other) || n.Folded() == other.Folded() }

// Folded is the same for two names exactly if they match.
func (n Name) Folded() string {
	fold := func(value string) string { return strings.ToLower(strings.Join(strings.Fields(value), " ")) }
	return strings.Join(n.sorted(fold), ",")
}

func (n Name) sorted(normalize func(string) string) []string {
	var pairs []string
	for _, attribute := range n.Attributes() {
		attribute.Value = normalize(attribute.Value)
		pairs = append(pairs, attribute.Type+"="+attribute.escaped())
	}
	slices.Sort(pairs)
	return pairs
}

// Reversed returns the name with its RDNs in the other order.
func (n Name) Reversed() Name {
	rdns, ok := n.rdns()
	if !ok {
		return n
	}
	slices.Reverse(rdns)
	return nameOf(rdns)
}

// String gives the name as RFC 4514 writes it: the last RDN first.
func (n Name) String() string {
	var rdns []string
	for _, rdn := range slices.Backward(n.decode()) {
		pairs := make([]string, len(rdn))
		for i, attribute := range rdn {
			pairs[i] = attribute.Type + "=" + attribute.escaped()
		}
		rdns = append(rdns, strings.Join(pairs, "+"))
	}
	return strings.Join(rdns, ",")
}

// Quoted is String, bounded and quoted for a message.
func (n Name) Quoted() string { return Quote(n.String()) }

func (a Attribute) escaped() string {
	if !a.isString {
		return a.Value
	}
	var out strings.Builder
	for i, b := range []byte(a.Value) {
		switch {
		case b < ' ' || b == 0x7f:
			out.WriteString(`\` + hex.EncodeToString([]byte{b}))
			continue
		case strings.IndexByte(`,+"\<>;`, b) >= 0, b == '#' && i == 0, b == ' ' && (i == 0 || i == len(a.Value)-1):
			out.WriteByte('\\')
		}
		out.WriteByte(b)
	}
	return out.String()
}
