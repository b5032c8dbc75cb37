package pkicmp

import (
	"crypto/x509/pkix"
	"encoding/hex"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

var oidSubjectAltName = oid{2, 5, 29, 17}

// IsAltNames reports whether an extension is the subjectAltName.
func IsAltNames(extension pkix.Extension) bool { return extension.Id.Equal(oidSubjectAltName) }

// AltNames lists the subject alternative names among the extensions as sorted, distinct texts such
// as "DNS:example.com". Two names have the same text exactly if they mean the same.
func AltNames(extensions []pkix.Extension) ([]string, error) {
	var names []string
	for _, extension := range extensions {
		if !IsAltNames(extension) {
			continue
		}
		s := cryptobyte.String(extension.Value)
		more, err := readList(&s, "subjectAltName", len(s), readAltName)
		if err != nil {
			return nil, err
		}
		names = append(names, more...)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func readAltName(s *cryptobyte.String) (string, error) {
	var content cryptobyte.String
	var tag asn1.Tag
	if !s.ReadAnyASN1(&content, &tag) {
		return "", malformed("GeneralName")
	}
	switch tag {
	case primitive(1):
		at := strings.LastIndexByte(string(content), '@') + 1
		return "email:" + string(content[:at]) + strings.ToLower(string(content[at:])), nil
	case primitive(2):
		return "DNS:" + strings.ToLower(string(content)), nil
	case primitive(6):
		return "URI:" + string(content), nil
	case primitive(7):
		if address, ok := netip.AddrFromSlice(content); ok {
			return "IP:" + address.Unmap().String(), nil
		}
	case tagged(4):
		return "dirName:" + Name(content).String(), nil
	case tagged(0):
		var id oid
		var value cryptobyte.String
		if other := content; other.ReadASN1ObjectIdentifier(&id) && other.ReadASN1(&value, tagged(0)) {
			if text, ok := decodeString(value); ok {
				return fmt.Sprintf("otherName:%s:%s", id, text), nil
			}
		}
	default:
	}
	return fmt.Sprintf("[%d]:%s", uint8(tag&0x1f), hex.EncodeToString(content)), nil
}
