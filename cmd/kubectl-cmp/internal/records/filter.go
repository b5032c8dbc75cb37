package records

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/inventory"
)

// Filter chooses certificates. A zero field chooses all.
type Filter struct {
	Issuer v1alpha1.IssuerRef
	Name   *NamePattern
	// Serial is as a record holds it.
	Serial                      string
	States                      []inventory.State
	ExpiresAfter, ExpiresBefore time.Time
}

// keeps judges all but the state, which takes more than the record.
func (f Filter) keeps(known Known) bool {
	notAfter := known.Spec.NotAfter.Time
	return (f.Issuer.Name == "" || known.IsFrom(f.Issuer)) && (f.Serial == "" || f.Serial == known.Spec.SerialNumber) &&
		!notAfter.Before(f.ExpiresAfter) && (f.ExpiresBefore.IsZero() || notAfter.Before(f.ExpiresBefore)) &&
		(f.Name == nil || f.Name.matches(known))
}

// NamePattern matches the name of a Certificate or a request, a subject, a common name or a SAN.
type NamePattern struct {
	whole *regexp.Regexp
	// wildcard is the name that would cover it in a wildcard certificate.
	wildcard string
}

// ParseName takes a name in any case, in which * stands for any text.
func ParseName(text string) (*NamePattern, error) {
	if text = strings.TrimSuffix(strings.TrimSpace(text), "."); text == "" {
		return nil, errors.New("give a Certificate's name, or a name in the certificate, such as web.example.com")
	}
	whole, err := regexp.Compile("(?i)^" + strings.ReplaceAll(regexp.QuoteMeta(text), `\*`, ".*") + "$")
	pattern := &NamePattern{whole: whole}
	if _, domain, found := strings.Cut(text, "."); found {
		pattern.wildcard = "DNS:*." + domain
	}
	return pattern, err
}

func (p *NamePattern) matches(known Known) bool {
	if p.whole.MatchString(known.Holder()) || p.whole.MatchString(known.Spec.Subject) {
		return true
	}
	for _, name := range known.Spec.AltNames {
		if _, value, _ := strings.Cut(name, ":"); p.whole.MatchString(value) || p.whole.MatchString(name) || strings.EqualFold(name, p.wildcard) {
			return true
		}
	}
	subject, _ := pkicmp.ParseName(known.Spec.Subject) // One that was cut short has no common name.
	return slices.ContainsFunc(subject.Values("CN"), p.whole.MatchString)
}

// ParseStates takes states separated by commas, as the table prints them or in words.
func ParseStates(text string) (states []inventory.State, _ error) {
	for word := range strings.SplitSeq(strings.NewReplacer("-", "", "_", "", " ", "").Replace(text), ",") {
		i := slices.IndexFunc(inventory.States, func(state inventory.State) bool { return strings.EqualFold(string(state), word) })
		if i < 0 {
			return nil, fmt.Errorf("use one or more of %s, separated by commas", strings.Join(StateNames(), ", "))
		}
		states = append(states, inventory.States[i])
	}
	return states, nil
}

// StateNames lists the states.
func StateNames() (names []string) {
	for _, state := range inventory.States {
		names = append(names, string(state))
	}
	return names
}
