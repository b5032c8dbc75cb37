package policy

import (
	"slices"
	"strings"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// difference is how a certificate's names depart from the requested ones. It leaves out what is no change:
// order, string type, the case of a host name, a common name taken from the SANs, and the reverse.
type difference struct {
	commonName                         bool
	missingAltNames, addedAltNames     []string
	missingAttributes, addedAttributes []string
}

func compare(requested, certified Identity) difference {
	asked, got := requested.commonNames(), certified.commonNames()
	var copies []string
	for _, name := range asked {
		copies = append(copies, asAltNames(name)...)
	}
	if len(asked) == 0 && len(got) == 1 && len(without(asAltNames(got[0]), requested.AltNames)) < len(asAltNames(got[0])) {
		got = nil
	}
	askedAttributes, gotAttributes := requested.otherAttributes(), certified.otherAttributes()
	return difference{
		commonName:        !slices.Equal(asked, got),
		missingAltNames:   without(requested.AltNames, certified.AltNames),
		addedAltNames:     without(without(certified.AltNames, requested.AltNames), copies),
		missingAttributes: without(askedAttributes, gotAttributes),
		addedAttributes:   without(gotAttributes, askedAttributes),
	}
}

// commonNames are sorted, with host names in lower case.
func (i Identity) commonNames() []string {
	names := i.Subject.Values("CN")
	for n, name := range names {
		if isHostName(name) {
			names[n] = strings.ToLower(name)
		}
	}
	slices.Sort(names)
	return names
}

func isHostName(name string) bool {
	return !strings.ContainsFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune(".-_*", r)
	})
}

func (i Identity) otherAttributes() (pairs []string) {
	for _, attribute := range i.Subject.Attributes() {
		if attribute.Type != "CN" {
			pairs = append(pairs, attribute.Type+"="+attribute.Value)
		}
	}
	return pairs
}

// asAltNames lists the SANs that could say the same as a common name.
func asAltNames(commonName string) []string {
	return []string{"DNS:" + commonName, "IP:" + commonName, "email:" + commonName, "URI:" + commonName}
}

func without(names, others []string) []string {
	others = slices.Sorted(slices.Values(others))
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, found := slices.BinarySearch(others, name)
		return found
	})
}

// altNameChanges lists the SANs that differ, under the two verbs, or returns "".
func (d difference) altNameChanges(missingIs, addedIs string) string {
	var changes []string
	if len(d.missingAltNames) > 0 {
		changes = append(changes, missingIs+" "+quoteList(d.missingAltNames))
	}
	if len(d.addedAltNames) > 0 {
		changes = append(changes, addedIs+" "+quoteList(d.addedAltNames))
	}
	return strings.Join(changes, " and ")
}

func quoteList(names []string) string { return pkicmp.Quote(strings.Join(names, ", ")) }
