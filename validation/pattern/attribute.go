package pattern

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// isPlainText is false for control characters, and for a value that is no string, which pkicmp
// gives as # and its DER.
func isPlainText(value string) bool {
	return value != "" && value[0] != '#' && !strings.ContainsFunc(value, func(r rune) bool { return !unicode.IsPrint(r) })
}

type attributePattern pkicmp.Attribute

func parseAttributePattern(text string) (Pattern, error) {
	name, err := pkicmp.ParseName(text)
	if err != nil {
		return nil, fmt.Errorf("is not an attribute like O=Example or OU=*: %w", err)
	}
	attributes := name.Attributes()
	if len(attributes) != 1 {
		return nil, errors.New("is not one attribute: give each its own entry, like O=Example")
	}
	if value := attributes[0].Value; value != onePart && (strings.ContainsAny(value, "*{}") || !isPlainText(value)) {
		return nil, errors.New("has a value that is neither * nor plain text: write it in full, with {namespace} as its only placeholder")
	}
	return attributePattern(attributes[0]), nil
}

func (p attributePattern) Covers(name Name) bool {
	switch attribute := name.attribute; {
	case attribute == nil || attribute.Type != p.Type:
		return false
	case p.Value != onePart:
		return attribute.Value == p.Value
	case p.Type == "CN":
		// Clients and CAs take a common name for a host, an address or an account where it looks like one.
		return !strings.ContainsFunc(attribute.Value, func(r rune) bool {
			return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(" -_", r)
		})
	default:
		// A CA that handles subjects as text would read "a,CN=b" as two attributes.
		return !strings.Contains(attribute.Value, "=")
	}
}
