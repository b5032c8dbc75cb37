// Package pattern reads the name patterns of policy.allow and matches requested names against them.
// A name that two programs might read differently matches nothing.
package pattern

import (
	"slices"
	"strings"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

// Placeholder stands for the request's namespace.
const Placeholder = "{namespace}"

const (
	onePart   = "*"
	manyParts = "**"
)

// Pattern covers some names of one kind.
type Pattern interface {
	Covers(Name) bool
}

// List is one of a rule's lists of patterns.
type List struct {
	// Field is the list's name in the rule.
	Field string
	Texts []string
	// Parse reads one text in which Placeholder has been replaced. Its error names the fix.
	Parse func(string) (Pattern, error)
}

// ListsOf returns each of the rule's lists.
func ListsOf(rule *v1alpha1.AllowRule) []List {
	return []List{
		{"dnsNames", rule.DNSNames, parseDNSPattern},
		{"ipRanges", rule.IPRanges, parseIPRange},
		{"uris", rule.URIs, parseURIPattern},
		{"emailAddresses", rule.EmailAddresses, parseEmailPattern},
		{"subject", rule.Subject, parseAttributePattern},
	}
}

// Expand fits a pattern to a namespace. With no namespace, one that has Placeholder does not apply.
func Expand(text, namespace string) (expanded string, applies bool) {
	return strings.ReplaceAll(strings.TrimSpace(text), Placeholder, namespace), namespace != "" || !strings.Contains(text, Placeholder)
}

// parts are the labels of a host or the segments of a path. A pattern's may hold wildcards, of
// which at most one is manyParts, so that matching takes linear time.
type parts []string

func (p parts) cover(name parts) bool {
	many := slices.Index(p, manyParts)
	if many < 0 {
		return slices.EqualFunc(p, name, coversPart)
	}
	before, after := p[:many], p[many+1:]
	if len(name) < len(p) {
		return false
	}
	end := len(name) - len(after)
	return slices.EqualFunc(before, name[:many], coversPart) && slices.EqualFunc(after, name[end:], coversPart) &&
		!slices.Contains(name[many:end], "")
}

func coversPart(pattern, part string) bool {
	return pattern == part || pattern == onePart && part != ""
}

func isWildcard(part string) bool { return part == onePart || part == manyParts }

func (p parts) repeatManyParts() bool {
	first := slices.Index(p, manyParts)
	return first >= 0 && slices.Contains(p[first+1:], manyParts)
}

// consistsOf reports whether the text has only ASCII letters, digits and the given punctuation.
func consistsOf(text, punctuation string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool {
		alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
		return !alphanumeric && !strings.ContainsRune(punctuation, r)
	})
}
