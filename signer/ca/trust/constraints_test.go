package trust_test

import (
	"crypto/x509"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
)

func TestConstraintIsNamed(t *testing.T) {
	t.Parallel()
	none := func(*x509.Certificate) {}
	// policyConstraints with requireExplicitPolicy 0.
	explicitPolicy := extension(true, []byte{0x30, 3, 0x80, 1, 0}, 2, 5, 29, 36)
	policy := func(c *x509.Certificate) { c.Policies = []x509.OID{must(x509.ParseOID("1.2.3"))} }
	both := func(a, b edit) edit { return func(c *x509.Certificate) { a(c); b(c) } }

	for name, c := range map[string]struct {
		root, issuing, leaf edit
		subject, want       string
	}{
		"outside a directory":  {none, permits("dir:/O=A", "dir:/O=B"), none, "/O=C/CN=x", `CA "CN=Issuing,O=Example": the name "CN=x,O=C" is outside the permitted directoryName "O=A" and 1 more`},
		"not critical":         {none, nameConstraints(false, []string{"dir:/O=A"}, nil), none, "/O=C/CN=x", "outside the permitted"},
		"an excluded one":      {excludes("dir:/O=A/OU=B"), none, none, "/O=a/OU=b/CN=x", `within the excluded directoryName "OU=B,O=A"`},
		"in a SAN":             {none, permits("dir:/O=A"), altNames("dir:/O=C"), "/O=A/CN=x", `"O=C" is outside`},
		"the issuing CA's own": {permits("dir:/O=A"), none, none, "/O=A/CN=x", `"CN=Issuing,O=Example" is outside`},
		"an empty subject":     {none, permits("dir:/O=A"), altNames("dns:example.com"), "/", ""},
		"a host name":          {none, permits("dns:example.com", "dir:/O=A"), altNames("dns:example.org"), "/O=A", `CA "CN=Issuing,O=Example": DNS name "example.org" is not permitted`},
		"by one of two CAs":    {excludes("dns:a.example.com"), permits("dns:example.com"), altNames("dns:a.example.com"), "/O=A", "or a CA above it"},
		"a host as the CN":     {none, permits("dns:example.com"), none, "/CN=example.org", `"example.org" is not permitted`},
		"a node as the CN":     {none, permits("dns:example.com"), none, "/CN=system:node:a.internal", ""},
		"a constrained UPN":    {none, permits("upn:@example.com"), altNames("upn:a@example.com"), "/CN=x", "otherName, whose constraint cannot be checked"},
		"no UPN":               {none, permits("upn:@example.com"), altNames("dns:example.com"), "/CN=x", ""},
		"a free UPN":           {none, permits("dir:/CN=x"), altNames("upn:a@example.com"), "/CN=x", ""},
		"a malformed SAN":      {none, permits("dir:/CN=x"), extension(false, []byte{0x30, 2, 0xa4, 0}, 2, 5, 29, 17), "/CN=x", "malformed"},
		"the path length":      {pathLength(0), none, none, "/CN=x", `the path length constraint of the CA "CN=Root" allows 0 CAs below it, and the chain has 1`},
		"no policy":            {none, both(explicitPolicy, policy), none, "/CN=x", "certificate policy"},
		"the policy":           {none, both(explicitPolicy, policy), policy, "/CN=x", ""},
	} {
		t.Run(name, func(t *testing.T) {
			root := newRoot("CN=Root", c.root)
			issuing := root.sub("/O=Example/CN=Issuing", c.issuing)
			leaf := issuing.leaf(c.subject, c.leaf)
			// Trusting the issuing CA too must not hide what the root demands, since peers trust the root.
			for _, store := range []trust.Store{trusting(root), trusting(issuing, root)} {
				_, err := store.Verify(leaf.Certificate, raw(issuing), now, nil)
				if _, broken := errors.AsType[*trust.ConstraintError](err); c.want == "" && err != nil || c.want != "" && !broken {
					t.Fatalf("got %T: %v", err, err)
				}
				if c.want != "" {
					wantError(t, err, c.want)
				}
			}
			if _, err := trusting(issuing, root).Verify(issuing.Certificate, nil, now, nil); err != nil {
				t.Errorf("an anchor itself: %v", err)
			}
		})
	}
}

func TestALinkThatBreaksAConstraintIsLeftOut(t *testing.T) {
	t.Parallel()
	root, partner := newRoot("CN=Root"), newRoot("CN=Partner")
	link := partner.cross(root, permits("dns:example.org"))
	chain := must(trusting(partner, root).Verify(root.leaf("CN=leaf", altNames("dns:example.com")).Certificate, raw(link), now, nil))
	if commonNames(chain.Certificates...) != "leaf" || commonNames(chain.Root) != "Root" {
		t.Errorf("tls.crt is %s, and ca.crt %s", commonNames(chain.Certificates...), commonNames(chain.Root))
	}
}

// These are chosen to lie inside, outside and just beside one another.
var (
	subtreePool = []string{
		"dir:/O=Example", "dir:/O=Example", "dir:/O=EXAMPLE", "dir:/O=Example/OU=Web  Team", "dir:/O=Other", "dir:/O=Exam", "dir:/OU=Web Team",
		"dir:OU=Web Team+L=Here,O=Example", "dir:O=#13074578616d706c65", // That is a PrintableString.
		"dns:example.com", "dns:.example.com", "dns:a.example.com", "dns:ample.com", "dns:EXAMPLE.org",
		"ip:192.0.2.0.255.255.255.0", "ip:192.0.2.128.255.255.255.128",
	}
	// Go, unlike OpenSSL, takes an excluded host to exclude its subdomains. Go's peers would, so that stands.
	permittedOnly = []string{"email:example.com", "uri:example.com"}
	eitherWay     = []string{"email:.example.com", "email:a@example.com", "uri:.example.com"}
	subjectPool   = []string{
		"/O=Example/CN=x", "/O=example/OU=web team/CN=x", "/O=Example/OU=Web Team", "/O=Other/CN=x", "/CN=x/O=Example", "/O=Example",
		"CN=x,L=Here+OU=Web Team,O=Example", "/O=Example/CN=a.example.com", "/O=Example/CN=b.example.net", "/O=Example/emailAddress=a@example.com",
	}
	altNamePool = []string{
		"dir:/O=Example/CN=y", "dir:/O=Other/CN=y", "dns:example.com", "dns:A.example.com", "dns:b.a.example.com", "dns:example.org",
		"ip:192.0.2.1", "ip:192.0.2.200", "ip:198.51.100.1", "email:a@example.com", "email:b@mail.example.com",
		"uri:spiffe://example.com/a", "uri:https://a.example.com:8443/",
	}
)

func TestConstraintsAgreeWithOpenSSL(t *testing.T) {
	t.Parallel()
	const rounds = 300
	refused := 0
	for seed := range uint64(rounds) {
		random := rand.New(rand.NewPCG(seed, 10))
		var story []string
		pick := func(most int, pools ...[]string) (picked []string) {
			var pool []string
			for _, more := range pools {
				pool = append(pool, more...)
			}
			for range random.IntN(most + 1) {
				picked = append(picked, pool[random.IntN(len(pool))])
			}
			return picked
		}
		constraints := func() (edits []edit) {
			permitted, excluded, length := pick(2, subtreePool, eitherWay, permittedOnly), pick(1, subtreePool, eitherWay), random.IntN(12)
			story = append(story, fmt.Sprintf("permitted %q, excluded %q, path length %d", permitted, excluded, length))
			if len(permitted)+len(excluded) > 0 {
				edits = append(edits, nameConstraints(random.IntN(2) == 0, permitted, excluded))
			}
			return append(edits, pathLength(length))
		}

		root := newRoot("/O=Example/CN=Root", constraints()...)
		chain := holders{root}
		for level := range random.IntN(3) {
			name := []string{fmt.Sprintf("/O=Example/OU=Web Team/CN=CA %d", level), "/O=Example/CN=Root"}[random.IntN(4)/3]
			story = append(story, name)
			chain = append(holders{chain[0].sub(name, constraints()...)}, chain...)
		}
		subject, names := subjectPool[random.IntN(len(subjectPool))], pick(2, altNamePool)
		var edits []edit
		if len(names) > 0 {
			edits = append(edits, altNames(names...))
		}
		chain = append(holders{chain[0].leaf(subject, edits...)}, chain...)

		_, err := trusting(root).Verify(chain[0].Certificate, raw(chain...), now, nil)
		verdict := opensslVerify(t, raw(chain...), raw(root))
		if _, broken := errors.AsType[*trust.ConstraintError](err); broken != (verdict != "") || broken != (err != nil) {
			t.Errorf("seed %d: %s with %q under %q\nwe say %v\nOpenSSL says %s", seed, subject, names, story, err, verdict)
		}
		if err != nil {
			refused++
		}
	}
	if refused < rounds/4 || refused > rounds*3/4 {
		t.Errorf("%d of %d were refused, so one of the verdicts is hardly tested", refused, rounds)
	}
}
