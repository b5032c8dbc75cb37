package policy_test

import (
	"crypto/x509"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"sigs.k8s.io/yaml"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
	"github.com/cmp-issuer/cmp-issuer/validation"
)

var namespaceRed = &policy.Namespace{Name: "red", Labels: map[string]string{"tier": "web"}}

func allowRules(t *testing.T, text string) []v1alpha1.AllowRule {
	t.Helper()
	var rules []v1alpha1.AllowRule
	if err := yaml.UnmarshalStrict([]byte(text), &rules); err != nil {
		t.Fatal(err)
	}
	return rules
}

const ruleOfEachKind = `
- dnsNames: ["*.{namespace}.example.com", "**.Deep.example.com.", "app-{namespace}.example.com", "*.bücher.example"]
  ipRanges: [192.0.2.0/24, "2001:db8::1"]
  uris: ["spiffe://example.com/ns/{namespace}/**", "https://*.example.com:8443/", "urn:example:{namespace}:*"]
  emailAddresses: ["*@{namespace}.example.com", "{namespace}@example.com"]
  subject: ["O=Example, Inc.", "OU=*", "CN=Agent of {namespace}"]`

func TestAllowedAltNames(t *testing.T) {
	rules := allowRules(t, ruleOfEachKind)
	for name, allowed := range map[string]bool{
		"DNS:a.red.example.com":              true,
		"DNS:A.RED.Example.COM":              true,
		"DNS:a.red.example.com.":             true,
		"DNS:_srv.red.example.com":           true,
		"DNS:app-red.example.com":            true,
		"DNS:*.red.example.com":              true,
		"DNS:a.b.c.deep.example.com":         true,
		"DNS:*.a.deep.example.com":           true,
		"DNS:a.xn--bcher-kva.example":        true,
		"DNS:a.bücher.example":               false,
		"DNS:a.r\u0435d.example.com":         false,
		"DNS:a\u3002b.red.example.com":       false,
		"DNS:a.red.example.com..":            false,
		"DNS:a.blue.example.com":             false,
		"DNS:red.example.com":                false,
		"DNS:.red.example.com":               false,
		"DNS:deep.example.com":               false,
		"DNS:a.b.red.example.com":            false,
		"DNS:a.red.example.com.other.test":   false,
		"DNS:*.example.com":                  false,
		"DNS:a.*.example.com":                false,
		"DNS:a.*.deep.example.com":           false,
		"DNS:**.deep.example.com":            false,
		"DNS:a*.red.example.com":             false,
		"DNS:a.{namespace}.example.com":      false,
		"DNS:bank.test\x00.deep.example.com": false,
		"DNS:a,b.red.example.com":            false,
		"DNS:192.0.2.1":                      false,
		"DNS:":                               false,

		"IP:192.0.2.255":  true,
		"IP:2001:db8::1":  true,
		"IP:2001:db8::2":  false,
		"IP:198.51.100.1": false,

		"URI:spiffe://example.com/ns/red/sa/web":          true,
		"URI:SPIFFE://EXAMPLE.com/ns/red/sa":              true,
		"URI:https://a.example.com:8443/":                 true,
		"URI:urn:example:red:1":                           true,
		"URI:urn:example:red:1:2":                         false,
		"URI:https://a.example.com/":                      false,
		"URI:https://*.example.com:8443/":                 false,
		"URI:spiffe://example.com/ns/RED/sa":              false,
		"URI:spiffe://example.com/ns/red":                 false,
		"URI:spiffe://example.com/ns/red/":                false,
		"URI:spiffe://example.com/ns/red//sa":             false,
		"URI:spiffe://example.com/ns/red/*":               false,
		"URI:spiffe://example.com/ns/red/../blue/sa":      false,
		"URI:spiffe://example.com/ns/red/%2e%2e/blue/sa":  false,
		"URI:spiffe://example.com/ns/red/..;/blue":        false,
		`URI:spiffe://example.com/ns/red/..\blue`:         false,
		"URI:spiffe://example.com/ns/red/a?/ns/blue":      false,
		"URI:spiffe://example.com/ns/red/a#b":             false,
		"URI:spiffe://example.com/ns/red/a\n":             false,
		"URI:spiffe://blue@example.com/ns/red/sa":         false,
		"URI:spiffe://example.com@other.test/ns/red/sa":   false,
		"URI:spiffe://example.com:1@other.test/ns/red/sa": false,
		"URI:https://other.test#.example.com:8443/":       false,

		"email:Jo.Doe+a@red.example.com":       true,
		"email:red@example.com":                true,
		"email:blue@example.com":               false,
		"email:a@other.test@red.example.com":   false,
		"email:a%other.test@red.example.com":   false,
		`email:"a@other.test"@red.example.com`: false,
		"email:*@red.example.com":              false,
		"email:@red.example.com":               false,

		"otherName:1.3.6.1.4.1.311.20.2.3:red@example.com": false,
		"dirName:OU=a": false,
		"[8]:2a03":     false,
	} {
		if _, err := policy.CheckNames(rules, namespaceRed, nil, []string{name}); (err == nil) != allowed {
			t.Errorf("%q: want allowed %t, got %v", name, allowed, err)
		}
	}
}

func TestAllowedSubjects(t *testing.T) {
	const anyCommonName = `[{subject: ["CN=*"]}]`
	for _, tc := range []struct {
		rules, subject string
		allowed        bool
	}{
		{ruleOfEachKind, `CN=A.red.example.com,OU=x,OU=y,O=Example\, Inc.`, true},
		{ruleOfEachKind, `CN=192.0.2.1`, true},
		{ruleOfEachKind, `CN=red@example.com`, true},
		{ruleOfEachKind, `CN=spiffe://example.com/ns/red/a`, true},
		{ruleOfEachKind, `CN=Agent of red`, true},
		{ruleOfEachKind, `emailAddress=red@example.com`, true},
		{ruleOfEachKind, `CN=a.red.example.com,CN=b.red.example.com`, true},
		{ruleOfEachKind, `CN=a.red.example.com,CN=a.blue.example.com`, false},
		{ruleOfEachKind, `CN=a.blue.example.com+CN=a.red.example.com`, false},
		{ruleOfEachKind, `2.5.4.3=a.blue.example.com`, false},
		{ruleOfEachKind, `CN=Agent of blue`, false},
		{ruleOfEachKind, `CN=admin`, false},
		{ruleOfEachKind, "CN=\u212a.red.example.com", false}, // The Kelvin sign, whose lower case is k.
		{ruleOfEachKind, `emailAddress=blue@example.com`, false},
		{ruleOfEachKind, `O=example\, inc.`, false},
		{ruleOfEachKind, `O=system:masters`, false},
		{ruleOfEachKind, `L=a.red.example.com`, false},
		{ruleOfEachKind, `OU=a\,CN=admin`, false},
		{ruleOfEachKind, `OU=a\00b`, false},
		{ruleOfEachKind, `OU=#1c0400000061`, false},
		{anyCommonName, `CN=Zoë Doe`, true},
		{anyCommonName, `CN=a.blue.example.com`, false},
		{anyCommonName, "CN=a\uff0eexample", false},
		{anyCommonName, `CN=system:node:a`, false},
		{anyCommonName, `CN=*`, false},
		{`[{dnsNames: ["**"]}]`, `CN=192.0.2.1`, false},
	} {
		subject, err := pkicmp.ParseName(tc.subject)
		if err != nil {
			t.Fatal(tc.subject, err)
		}
		if _, err := policy.CheckNames(allowRules(t, tc.rules), namespaceRed, subject, nil); (err == nil) != tc.allowed {
			t.Errorf("%s: want allowed %t, got %v", tc.subject, tc.allowed, err)
		}
	}
	if _, err := policy.CheckNames(allowRules(t, ruleOfEachKind), namespaceRed, pkicmp.Name("\x30\x03abc"), nil); err == nil {
		t.Error("a malformed subject was allowed")
	}
}

func TestAllowSeesEveryNameOfACertificate(t *testing.T) {
	for spec, allowed := range map[string]bool{
		`{literalSubject: "CN=a.red.example.com,OU=x"}`:                                           true,
		`{literalSubject: "CN=a.red.example.com,CN=a.blue.example.com"}`:                          false,
		`{literalSubject: "CN=a.red.example.com,UID=root"}`:                                       false,
		`{commonName: a.red.example.com, subject: {serialNumber: "1"}}`:                           false,
		`{dnsNames: [a.red.example.com], otherNames: [{oid: 1.2.3, utf8Value: red@example.com}]}`: false,
	} {
		var certificate cmapi.Certificate
		if err := yaml.UnmarshalStrict([]byte(spec), &certificate.Spec); err != nil {
			t.Fatal(err)
		}
		subject, altNames, err := validation.RequestedNames(&certificate)
		if err != nil {
			t.Fatal(spec, err)
		}
		if _, err := policy.CheckNames(allowRules(t, ruleOfEachKind), namespaceRed, subject, altNames); (err == nil) != allowed {
			t.Errorf("%s: want allowed %t, got %v", spec, allowed, err)
		}
	}
}

func TestOneRuleMustCoverTheNamespaceAndAllNames(t *testing.T) {
	rules := allowRules(t, `
- {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: blue}}, dnsNames: [secret.example]}
- {namespaceSelector: {matchLabels: {tier: web}}, dnsNames: [web.example]}
- {dnsNames: ["{namespace}.example", "node{namespace}.example"]}
- {namespaceSelector: {matchLabels: {tier: admin}}}
- {namespaceSelector: {}, dnsNames: [any.example]}`)
	admin := &policy.Namespace{Name: "ops", Labels: map[string]string{"tier": "admin"}}
	mislabelled := &policy.Namespace{Name: "red", Labels: map[string]string{"kubernetes.io/metadata.name": "blue"}}
	for _, tc := range []struct {
		namespace *policy.Namespace
		names     string
		rule      int
		refusal   string
	}{
		{&policy.Namespace{Name: "blue"}, "DNS:secret.example", 0, ""},
		{namespaceRed, "DNS:web.example", 1, ""},
		{namespaceRed, "DNS:red.example", 2, ""},
		{admin, "otherName:1.2:a", 3, ""},
		{namespaceRed, "DNS:red.example DNS:web.example", -1, "one rule must cover them all"},
		{namespaceRed, "DNS:a.example DNS:b.example DNS:red.example", -1,
			`namespace red request "DNS:a.example" and 1 more; allow[2] permits dnsNames [red.example, nodered.example]; allow[1] permits`},
		{namespaceRed, "otherName:1.2:a", -1, "of this kind or form"},
		{mislabelled, "DNS:secret.example", -1, "does not let"},
		{nil, "DNS:node.example", -1, "a Kubernetes CSR request"},
		{nil, "DNS:any.example", -1, "allow[2] permits nothing"},
	} {
		rule, err := policy.CheckNames(rules, tc.namespace, nil, strings.Fields(tc.names))
		if rule != tc.rule || (err == nil) != (tc.refusal == "") || !strings.Contains(fmt.Sprint(err), tc.refusal) {
			t.Errorf("%v asks for %s: got rule %d and %v", tc.namespace, tc.names, rule, err)
		}
		if strings.Contains(fmt.Sprint(err), "[secret.example") {
			t.Errorf("the refusal shows another namespace's rule: %v", err)
		}
	}
	if _, err := policy.CheckNames(rules[:1], namespaceRed, nil, nil); !strings.Contains(fmt.Sprint(err), "no rule for namespace red") {
		t.Errorf("got %v", err)
	}
	if rule, err := policy.CheckNames(nil, namespaceRed, nil, []string{"DNS:a"}); rule != -1 || err != nil {
		t.Errorf("with no rules: got %d and %v", rule, err)
	}
}

func TestAllowRefusalIsBounded(t *testing.T) {
	rules := make([]v1alpha1.AllowRule, 500)
	for i := range rules {
		rules[i].DNSNames = []string{fmt.Sprintf("*.team%d.example.com", i)}
	}
	for count, want := range map[int]string{1000: "999 more", 1001: "at most 1000 names"} {
		names := strings.Fields(strings.Repeat("DNS:\x1b"+strings.Repeat("a", 1000)+" ", count))
		_, err := policy.CheckNames(rules, namespaceRed, nil, names)
		if text := fmt.Sprint(err); !strings.Contains(text, want) || len(text) > 1000 || strings.Contains(text, "\x1b") {
			t.Errorf("%d names: got %q", count, text)
		}
	}
}

func randomJoin(random *rand.Rand, separator string, most int, choices ...string) string {
	parts := make([]string, 1+random.IntN(most))
	for i := range parts {
		parts[i] = choices[random.IntN(len(choices))]
	}
	return strings.Join(parts, separator)
}

// The oracles are a regular expression for the pattern, and crypto/x509 for what a name is valid for.
func TestAllowedCertificateIsValidOnlyForAllowedHosts(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 1))
	asRegexp := strings.NewReplacer("**", `[a-z]+(\.[a-z]+)*`, "*", "[a-z]+", ".", `\.`, "{namespace}", "red")
	var allowedWildcards int
	for range 300 {
		text := randomJoin(random, ".", 3, "a", "{namespace}", "*", "**")
		if strings.Count(text, "**") > 1 {
			continue
		}
		rules := []v1alpha1.AllowRule{{DNSNames: []string{text}}}
		oracle := regexp.MustCompile("^" + asRegexp.Replace(text) + "$")
		for range 30 {
			host := randomJoin(random, ".", 4, "a", "red", "blue")
			if _, err := policy.CheckNames(rules, namespaceRed, nil, []string{"DNS:" + strings.ToUpper(host)}); (err == nil) != oracle.MatchString(host) {
				t.Fatalf("%s and %s: got %v", text, host, err)
			}
			name := randomJoin(random, ".", 4, "a", "red", "RED", "*", "**", "r*", "")
			if _, err := policy.CheckNames(rules, namespaceRed, nil, []string{"DNS:" + name}); err != nil {
				continue
			}
			host = strings.ToLower(strings.TrimSuffix(strings.ReplaceAll(name, "*", "blue"), "."))
			if (&x509.Certificate{DNSNames: []string{name}}).VerifyHostname(host) == nil && !oracle.MatchString(host) {
				t.Fatalf("%s allows %s, which is valid for %s", text, name, host)
			}
			allowedWildcards += strings.Count(name, "*")
		}
	}
	if allowedWildcards < 50 {
		t.Errorf("only %d wildcard names were tried", allowedWildcards)
	}
}

func TestNoNameIsAllowedInTwoNamespaces(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 2))
	rules := allowRules(t, `[{dnsNames: ["**.{namespace}.example"], uris: ["spiffe://example/{namespace}/**"], emailAddresses: ["*@{namespace}.example"]}]`)
	shapes := []string{"DNS:%s.%s.example", "URI:spiffe://example/%s/%s", "email:%s@%s.example"}
	var allowed int
	for range 10000 {
		piece := func() string {
			return randomJoin(random, "", 3, "red", "red", "blue", "-", ".", "/", "..", "*", "@", "%2f", "\\", ":")
		}
		name := fmt.Sprintf(shapes[random.IntN(len(shapes))], piece(), piece())
		var owners []string
		for _, namespace := range []string{"red", "blue", "red-blue", "redblue"} {
			if _, err := policy.CheckNames(rules, &policy.Namespace{Name: namespace}, nil, []string{name}); err == nil {
				owners = append(owners, namespace)
			}
		}
		if len(owners) > 1 || len(owners) == 1 && (strings.Contains(name+"/", "/../") || strings.ContainsAny(name, `%\`)) {
			t.Fatalf("%s is allowed in %v", name, owners)
		}
		allowed += len(owners)
	}
	if allowed < 100 {
		t.Errorf("only %d names were allowed", allowed)
	}
}
