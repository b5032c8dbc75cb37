package pattern

import (
	"net/netip"
	"strings"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// Name is a requested name, in each form in which it is understood. A common name may have two:
// an attribute and, say, a host. A name with none matches no pattern.
type Name struct {
	// Text is the name for a message, such as DNS:example.com or O=Example.
	Text string

	host      parts
	address   netip.Addr
	uri       *uri
	email     *email
	attribute *pkicmp.Attribute
}

// Understood reports whether any pattern could cover the name.
func (n Name) Understood() bool {
	return n.host != nil || n.address.IsValid() || n.uri != nil || n.email != nil || n.attribute != nil
}

// AltName reads a subject alternative name as [pkicmp.AltNames] gives it.
func AltName(text string) Name {
	name := Name{Text: text}
	switch kind, value, _ := strings.Cut(text, ":"); kind {
	case "DNS":
		name.host = requestedHost(value)
	case "IP":
		name.address = requestedAddress(value)
	case "URI":
		name.uri = requestedURI(value)
	case "email":
		name.email = requestedEmail(value)
	}
	return name
}

// Attribute reads one attribute of a subject.
func Attribute(attribute pkicmp.Attribute) Name {
	name, value := Name{Text: attribute.Type + "=" + attribute.Value}, attribute.Value
	if isPlainText(value) {
		name.attribute = &attribute
	}
	switch attribute.Type {
	case "emailAddress":
		name.email = requestedEmail(value)
	case "CN":
		name.address, name.uri, name.email = requestedAddress(value), requestedURI(value), requestedEmail(value)
		if !name.address.IsValid() {
			name.host = requestedHost(value)
		}
	}
	return name
}
