package trust

import (
	"crypto/x509"
	"crypto/x509/pkix"
	encasn1 "encoding/asn1"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

var (
	oidSubjectAltName  = encasn1.ObjectIdentifier{2, 5, 29, 17}
	oidNameConstraints = encasn1.ObjectIdentifier{2, 5, 29, 30}
)

// nameForm is the choice of a GeneralName (RFC 5280 section 4.2.1.6).
type nameForm uint8

const (
	otherName     nameForm = 0
	x400Address   nameForm = 3
	directoryName nameForm = 4
	ediPartyName  nameForm = 5
	registeredID  nameForm = 8
)

// uncheckedForms are those that neither we nor Go nor OpenSSL can match against a constraint.
var uncheckedForms = map[nameForm]string{
	otherName: "otherName", x400Address: "x400Address", ediPartyName: "ediPartyName", registeredID: "registeredID",
}

// directory is a distinguished name, with the form in which it is compared.
type directory struct {
	der       []byte
	canonical string
}

// uncheckedKind is an unchecked form and, for an otherName, the DER of its type.
type uncheckedKind struct {
	form   nameForm
	typeID string
}

// generalNames is what Go leaves out of a certificate's names, or of a CA's subtrees.
type generalNames struct {
	directories []directory
	unchecked   map[uncheckedKind]bool
}

// read takes one GeneralName from s.
func (g *generalNames) read(s *cryptobyte.String) bool {
	var value, typeID cryptobyte.String
	var tag asn1.Tag
	if !s.ReadAnyASN1(&value, &tag) {
		return false
	}
	form := nameForm(tag & 0x1f)
	if form == directoryName {
		var name cryptobyte.String
		if !value.ReadASN1Element(&name, asn1.SEQUENCE) {
			return false
		}
		g.addDirectory(name)
	}
	if form == otherName && !value.ReadASN1(&typeID, asn1.OBJECT_IDENTIFIER) {
		return false
	}
	if uncheckedForms[form] != "" {
		if g.unchecked == nil {
			g.unchecked = map[uncheckedKind]bool{}
		}
		g.unchecked[uncheckedKind{form, string(typeID)}] = true
	}
	return true
}

func (g *generalNames) addDirectory(name []byte) {
	g.directories = append(g.directories, directory{der: name, canonical: canonical(name)})
}

// covering returns the first directory subtree that holds a name.
func (g *generalNames) covering(name directory) (directory, bool) {
	for _, subtree := range g.directories {
		if strings.HasPrefix(name.canonical, subtree.canonical) {
			return subtree, true
		}
	}
	return directory{}, false
}

// canonical writes a name so that the name of a subtree is a prefix of every name in it. String type,
// case, runs of spaces and the order within an RDN make no difference (RFC 5280 section 7.1).
func canonical(name cryptobyte.String) string {
	var text strings.Builder
	var rdns, rdn cryptobyte.String
	name.ReadASN1(&rdns, asn1.SEQUENCE)
	for rdns.ReadASN1Element(&rdn, asn1.SET) {
		var single cryptobyte.Builder
		single.AddASN1(asn1.SEQUENCE, func(b *cryptobyte.Builder) { b.AddBytes(rdn) })
		var pairs []string
		for _, attribute := range pkicmp.Name(single.BytesOrPanic()).Attributes() {
			pairs = append(pairs, attribute.Type+strconv.Quote(strings.ToLower(strings.Join(strings.Fields(attribute.Value), " "))))
		}
		slices.Sort(pairs)
		text.WriteString(strings.Join(pairs, "+") + "/")
	}
	// What is left of a malformed name must not vanish, or a subtree would grow.
	return text.String() + string(rdns)
}

func extensionOf(certificate *x509.Certificate, id encasn1.ObjectIdentifier) *pkix.Extension {
	for i, extension := range certificate.Extensions {
		if extension.Id.Equal(id) {
			return &certificate.Extensions[i]
		}
	}
	return nil
}

func namesOf(certificate *x509.Certificate) (names generalNames, ok bool) {
	if !pkicmp.Name(certificate.RawSubject).IsEmpty() {
		names.addDirectory(certificate.RawSubject)
	}
	extension := extensionOf(certificate, oidSubjectAltName)
	if extension == nil {
		return names, true
	}
	s := cryptobyte.String(extension.Value)
	ok = s.ReadASN1(&s, asn1.SEQUENCE)
	for ok && !s.Empty() {
		ok = names.read(&s)
	}
	return names, ok
}

// subtrees are a CA's name constraints.
type subtrees struct {
	ca                  *node
	permitted, excluded generalNames
	critical            bool
}

func subtreesOf(ca *node, extension *pkix.Extension) (t subtrees, ok bool) {
	t = subtrees{ca: ca, critical: extension.Critical}
	s := cryptobyte.String(extension.Value)
	ok = s.ReadASN1(&s, asn1.SEQUENCE)
	for tag, bases := range []*generalNames{&t.permitted, &t.excluded} {
		var list, subtree cryptobyte.String
		ok = ok && s.ReadOptionalASN1(&list, nil, asn1.Tag(tag).ContextSpecific().Constructed())
		for ok && !list.Empty() {
			ok = list.ReadASN1(&subtree, asn1.SEQUENCE) && bases.read(&subtree)
		}
	}
	return t, ok
}

// checkSubtrees applies to the certificates below a CA what Go leaves out of its name constraints.
func checkSubtrees(ca *node, below path, budget *Budget) error {
	extension := extensionOf(ca.Certificate, oidNameConstraints)
	if extension == nil {
		return nil
	}
	if !budget.pay(times(len(extension.Value), decodeCost)) {
		return ErrBudget
	}
	t, ok := subtreesOf(ca, extension)
	if !ok {
		return fmt.Errorf("the name constraints of the CA %s are malformed", ca.name())
	}
	for i, n := range below {
		if i > 0 && n.isSelfIssued() { // RFC 5280 section 6.1.3 (b).
			continue
		}
		if err := t.check(n, budget); err != nil {
			return err
		}
	}
	return nil
}

func (t subtrees) check(n *node, budget *Budget) error {
	size := len(n.RawSubject)
	if extension := extensionOf(n.Certificate, oidSubjectAltName); extension != nil {
		size += len(extension.Value)
	}
	if !budget.pay(times(size, decodeCost)) {
		return ErrBudget
	}
	names, ok := namesOf(n.Certificate)
	if !ok {
		return t.broken("the subject alternative names of %s are malformed", n.name())
	}
	comparisons := len(names.directories)*(len(t.permitted.directories)+len(t.excluded.directories)) +
		len(n.EmailAddresses)*len(t.ca.PermittedEmailAddresses) + len(n.URIs)*len(t.ca.PermittedURIDomains)
	if !budget.pay(times(comparisons, comparisonCost)) {
		return ErrBudget
	}
	for _, name := range names.directories {
		if _, ok := t.permitted.covering(name); !ok && len(t.permitted.directories) > 0 {
			return t.broken("the name %s is outside the permitted %s", quoted(name.der), t.describePermitted())
		}
		if subtree, ok := t.excluded.covering(name); ok {
			return t.broken("the name %s is within the excluded directoryName %s", quoted(name.der), quoted(subtree.der))
		}
	}
	for kind := range names.unchecked {
		// RFC 5280 section 4.2.1.10: process a critical constraint, or reject a name of its form.
		if t.critical && (t.permitted.unchecked[kind] || t.excluded.unchecked[kind]) {
			return t.broken("%s has a name of the form %s, whose constraint cannot be checked", n.name(), uncheckedForms[kind.form])
		}
	}
	return t.checkHosts(n)
}

// checkHosts holds email addresses and URIs to the very host that is permitted. Go lets its
// subdomains pass too, which RFC 5280 and OpenSSL do only after a leading dot.
func (t subtrees) checkHosts(n *node) error {
	for _, address := range n.EmailAddresses {
		if !hostPermitted(address[strings.LastIndex(address, "@")+1:], t.ca.PermittedEmailAddresses) {
			return t.broken("email address %s is not permitted by any constraint", pkicmp.Quote(address))
		}
	}
	for _, uri := range n.URIs {
		if !hostPermitted(uri.Hostname(), t.ca.PermittedURIDomains) {
			return t.broken("URI %s is not permitted by any constraint", pkicmp.Quote(uri.String()))
		}
	}
	return nil
}

func hostPermitted(host string, permitted []string) bool {
	return len(permitted) == 0 || slices.ContainsFunc(permitted, func(constraint string) bool {
		// Go compares the rest: the part before an @, and what a leading dot stands for.
		constraint = constraint[strings.LastIndex(constraint, "@")+1:]
		if constraint == "" || constraint[0] == '.' {
			return len(host) >= len(constraint) && strings.EqualFold(host[len(host)-len(constraint):], constraint)
		}
		return strings.EqualFold(host, constraint)
	})
}

func (t subtrees) describePermitted() string {
	text := "directoryName " + quoted(t.permitted.directories[0].der)
	if more := len(t.permitted.directories) - 1; more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

func (t subtrees) broken(format string, args ...any) error {
	return &ConstraintError{Text: fmt.Sprintf("it breaks the name constraints of the CA %s: %s", t.ca.name(), fmt.Sprintf(format, args...))}
}
