package decode

import (
	"bytes"
	"cmp"
	"crypto/x509/pkix"
	encasn1 "encoding/asn1"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"

	"github.com/cmp-issuer/cmp-issuer/internal/der"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
)

const (
	// maxDumped bounds the values that are shown of a structure that we do not know.
	maxDumped = 200
	// maxOctets bounds the bytes that are shown of one value.
	maxOctets = 128
)

// limited bounds a list that pkicmp has not.
func limited[T any](list []T) []T { return list[:min(len(list), pkicmp.MaxListLength)] }

func hidden(value der.Value) string { return fmt.Sprintf("%d bytes, not shown", len(value.Content())) }

func integer(label string, n int64) Field { return field(label, strconv.FormatInt(n, 10)) }

func freeText(label, text string) Field { return field(label, `"`+text+`"`) }

func hexadecimal(data []byte) string {
	if len(data) > maxOctets {
		return fmt.Sprintf("%x... (%d bytes)", data[:maxOctets], len(data))
	}
	return fmt.Sprintf("%x", data)
}

// octets shows bytes as text if they are that.
func octets(data []byte) string {
	if len(data) == 0 || bytes.ContainsFunc(data, func(r rune) bool { return r < ' ' || r > '~' }) {
		return hexadecimal(data)
	}
	return `"` + string(data) + `"`
}

func timestamp(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.UTC().Format(time.RFC3339Nano)
}

func validity(from, to time.Time) string {
	switch {
	case from.IsZero() && to.IsZero():
		return ""
	case from.IsZero():
		return "until " + timestamp(to)
	case to.IsZero():
		return "from " + timestamp(from)
	}
	return fmt.Sprintf("%s to %s (%s)", timestamp(from), timestamp(to), lifetime.Format(to.Sub(from)))
}

// serial is as OpenSSL prints it.
func serial(number *big.Int) string {
	if number == nil {
		return ""
	}
	return cmp.Or(strings.ToUpper(hexadecimal(number.Bytes())), "00")
}

func serialOf(value der.Value) string { return serial(new(big.Int).SetBytes(value.Content())) }

func number(value der.Value) string {
	var n int64
	if s := cryptobyte.String(value); s.ReadASN1Int64WithTag(&n, value.Tag()) {
		return strconv.FormatInt(n, 10)
	}
	return "0x" + hexadecimal(value.Content())
}

// name is "" for a name that is absent.
func name(raw pkicmp.Name) string {
	if len(raw) > 0 && raw.IsEmpty() {
		return "NULL-DN"
	}
	return raw.String()
}

func generalName(value der.Value) string {
	if value.Tag() == der.Context(4) {
		return name(value.Content())
	}
	names, _ := pkicmp.AltNames([]pkix.Extension{{Id: encasn1.ObjectIdentifier{2, 5, 29, 17}, Value: der.New(asn1.SEQUENCE, value)}})
	return strings.Join(names, "")
}

func algorithm(label string, identifier der.Value) Field {
	var parameters Field
	if value := identifier.At(1); value != nil && value.Tag() != asn1.NULL {
		parameters = dump("parameters", value)
	}
	return field(label, oidName(identifier.At(0).OID()), parameters)
}

var tagNames = map[asn1.Tag]string{
	asn1.BOOLEAN: "BOOLEAN", asn1.INTEGER: "INTEGER", asn1.BIT_STRING: "BIT STRING", asn1.OCTET_STRING: "OCTET STRING", asn1.NULL: "NULL",
	asn1.OBJECT_IDENTIFIER: "OID", asn1.ENUM: "ENUMERATED", asn1.UTF8String: "UTF8String", asn1.SEQUENCE: "SEQUENCE", asn1.SET: "SET",
	asn1.PrintableString: "PrintableString", asn1.IA5String: "IA5String", asn1.UTCTime: "UTCTime", asn1.GeneralizedTime: "GeneralizedTime",
}

// dump shows a value whose grammar we do not know. A list of one is shown as its member.
func dump(label string, value der.Value) Field {
	left := maxDumped
	var walk func(label string, value der.Value) Field
	walk = func(label string, value der.Value) Field {
		members := value.Members()
		if left--; len(members) == 0 {
			return field(label, primitive(value))
		}
		if id := members[0].OID(); pkicmp.IsSecretType(id) {
			return field(oidName(id), hidden(value))
		}
		if len(members) == 1 && len(members[0].Members()) == 0 {
			return walk(label, members[0])
		}
		var parts []Field
		for i, member := range members {
			if left <= 0 {
				parts = append(parts, field("...", fmt.Sprintf("%d more", len(members)-i)))
				break
			}
			parts = append(parts, walk(cmp.Or(tagNames[member.Tag()], fmt.Sprintf("[%d]", member.Tag()&0x1f)), member))
		}
		return group(label, parts...)
	}
	return walk(label, value)
}

func primitive(value der.Value) string {
	var at time.Time
	switch s := cryptobyte.String(value); value.Tag() {
	case 0:
		return cmp.Or(hexadecimal(value), "empty") // It is not DER.
	case asn1.NULL:
		return "NULL"
	case asn1.OBJECT_IDENTIFIER:
		return oidName(value.OID())
	case asn1.INTEGER, asn1.ENUM:
		return number(value)
	case asn1.BOOLEAN:
		return strconv.FormatBool(!bytes.Equal(value.Content(), []byte{0}))
	case asn1.UTF8String:
		return `"` + string(value.Content()) + `"`
	case asn1.GeneralizedTime:
		s.ReadASN1GeneralizedTime(&at)
	case asn1.UTCTime:
		s.ReadASN1UTCTime(&at)
	default:
	}
	return cmp.Or(timestamp(at), octets(value.Content()), "empty")
}
