package trust_test

import (
	"bytes"
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
)

type holders = []*holder

func withoutKeyIDs(c *x509.Certificate) { c.AuthorityKeyId = nil }

func TestWhatIsDelivered(t *testing.T) {
	t.Parallel()
	root := newRoot("CN=Root", lasting(10*year))
	policy := root.sub("CN=Policy")
	issuing := policy.sub("CN=Issuing", lasting(2*year))
	leaf := issuing.leaf("CN=leaf")

	renewed, expired := policy.cross(issuing, lasting(3*year)), policy.cross(issuing, lasting(-time.Hour))
	otherKeyID := policy.cross(issuing, func(c *x509.Certificate) { c.SubjectKeyId = []byte("other") })
	oldRoot, formerKey := newRoot("CN=Old Root"), newRoot("CN=Root", pathLength(2))
	link, backLink, expiredLink := oldRoot.cross(root), root.cross(oldRoot), oldRoot.cross(root, lasting(-time.Hour))
	selfIssuedLink, bareLink := formerKey.cross(root), formerKey.cross(root, withoutKeyIDs)
	expiredRoot, rootAgain := certify(nil, "CN=Root", root.key, lasting(-time.Hour)), certify(nil, "CN=Root", root.key)
	gateway := newRoot("CN=Gateway", notCA)
	stranger := newRoot("CN=Issuing")

	for name, c := range map[string]struct {
		certificate              *holder
		anchors, listed, offered holders
		tlsCrt                   holders
		caCrt                    *holder
	}{
		"the root is trusted":        {leaf, holders{root}, nil, holders{root, stranger, policy, leaf, issuing, policy}, holders{leaf, issuing, policy}, root},
		"the whole chain is trusted": {leaf, holders{issuing, policy, root, root}, nil, nil, holders{leaf, issuing, policy}, root},
		"a gap is offered":           {leaf, holders{issuing, root}, nil, holders{policy}, holders{leaf, issuing, policy}, root},
		"only the issuing CA":        {leaf, holders{issuing}, nil, holders{policy, root}, holders{leaf, issuing}, issuing},
		"two CAs and no root":        {leaf, holders{issuing, policy}, nil, nil, holders{leaf, issuing, policy}, policy},
		"above them an expired root": {leaf, holders{issuing, policy, expiredRoot}, nil, nil, holders{leaf, issuing, policy}, policy},
		"intermediates are listed":   {leaf, holders{root}, holders{issuing, policy}, nil, holders{leaf, issuing, policy}, root},
		"the longest-lasting CA":     {leaf, holders{root}, nil, holders{expired, issuing, renewed, policy}, holders{leaf, renewed, policy}, root},
		"the longest-lasting root":   {leaf, holders{expiredRoot, rootAgain, root}, nil, holders{issuing, policy}, holders{leaf, issuing, policy}, root},
		"another key identifier":     {leaf, holders{root}, nil, holders{stranger, otherKeyID, policy}, holders{leaf, otherKeyID, policy}, root},

		"both roots, and links both ways": {leaf, holders{oldRoot, root}, nil, holders{link, backLink, issuing, policy}, holders{leaf, issuing, policy, link}, root},
		"only the old root":               {leaf, holders{oldRoot}, nil, holders{root, link, issuing, policy}, holders{leaf, issuing, policy, link}, oldRoot},
		"a link that leads to no anchor":  {leaf, holders{root}, nil, holders{link, issuing, policy}, holders{leaf, issuing, policy}, root},
		"an expired link":                 {leaf, holders{oldRoot, root}, nil, holders{expiredLink, issuing, policy}, holders{leaf, issuing, policy}, root},
		"a link within one name":          {leaf, holders{formerKey, root}, nil, holders{selfIssuedLink, issuing, policy}, holders{leaf, issuing, policy, selfIssuedLink}, root},
		"the same, with no key ID":        {leaf, holders{formerKey}, nil, holders{bareLink, issuing, policy}, holders{leaf, issuing, policy, bareLink}, formerKey},

		"the root itself":               {root, holders{root}, nil, nil, holders{root}, root},
		"the root, certified again":     {rootAgain, holders{root}, nil, nil, holders{rootAgain}, root},
		"a trusted issuing CA itself":   {issuing, holders{issuing}, nil, nil, holders{issuing}, issuing},
		"a trusted, self-signed non-CA": {gateway, holders{gateway}, nil, nil, holders{gateway}, gateway},
	} {
		t.Run(name, func(t *testing.T) {
			store := trusting(c.anchors...)
			if c.listed != nil {
				store.Listed = bundle(c.listed...)
			}
			for _, when := range []string{"at first", "from memory"} {
				chain, err := store.Verify(c.certificate.Certificate, append(raw(c.offered...), []byte("surplus")), now, &trust.Budget{})
				if err != nil {
					t.Fatal(when, err)
				}
				if !slices.EqualFunc(rawOf(chain.Certificates...), raw(c.tlsCrt...), bytes.Equal) || !chain.Root.Equal(c.caCrt.Certificate) {
					t.Errorf("%s: tls.crt is %s, and ca.crt %s", when, commonNames(chain.Certificates...), commonNames(chain.Root))
				}
				if chain.Path[0] != c.certificate.Certificate || chain.Path[len(chain.Path)-1] != chain.Root {
					t.Errorf("%s: the path is %s", when, commonNames(chain.Path...))
				}
			}
			// OpenSSL takes a certificate of the anchor's name with no key ID, or with the anchor's, for a root.
			if !slices.Contains(c.tlsCrt, bareLink) && !slices.Contains(c.tlsCrt, rootAgain) && !slices.Contains(c.tlsCrt, otherKeyID) {
				if verdict := opensslVerify(t, raw(c.tlsCrt...), raw(c.caCrt), "-partial_chain"); verdict != "" {
					t.Errorf("OpenSSL says %s", verdict)
				}
			}
		})
	}
}

func TestWhyThereIsNoChain(t *testing.T) {
	t.Parallel()
	root := newRoot("CN=Root")
	issuing := root.sub("CN=Issuing")
	leaf := issuing.leaf("CN=leaf")
	again := func(edits ...edit) holders { return holders{root.cross(issuing, edits...)} }
	forged := newRoot("CN=Root", func(c *x509.Certificate) { c.SubjectKeyId = root.SubjectKeyId }).cross(issuing)
	deep := holders{root}
	for i := range 12 {
		deep = append(deep, deep[i].sub(fmt.Sprintf("CN=Level %d", i)))
	}

	for name, c := range map[string]struct {
		certificate      *holder
		anchors, offered holders
		want             string
		missing          bool
	}{
		"no intermediate":      {leaf, holders{root}, nil, `the certificate of "CN=Issuing" is missing; add it to cmpTrust.caSecretRef`, true},
		"no root":              {leaf, holders{newRoot("CN=Other")}, holders{issuing}, `"CN=Root" is missing`, true},
		"the CA's former key":  {leaf, holders{root}, holders{root.sub("CN=Issuing", lasting(-time.Hour))}, "has another key", true},
		"an offered root":      {leaf, holders{newRoot("CN=Other")}, holders{issuing, root}, `its root "CN=Root" is not in cmpTrust.caSecretRef`, false},
		"a namesake's root":    {leaf, holders{newRoot("CN=Root")}, holders{issuing, root}, `its root "CN=Root" is not in`, false},
		"self-signed":          {newRoot("CN=Self", notCA), holders{root}, nil, `its root "CN=Self" is not in`, false},
		"forged":               {leaf, holders{root}, holders{forged}, `the signature of "CN=Root" on "CN=Issuing" does not verify`, false},
		"expired":              {issuing.leaf("CN=leaf", lasting(-time.Hour)), holders{root}, holders{issuing}, `"CN=leaf" expired at 2027-12-31T23:00:00Z`, false},
		"an expired CA":        {leaf, holders{root}, again(lasting(-time.Hour)), `"CN=Issuing" expired at`, false},
		"a CA of tomorrow":     {leaf, holders{root}, again(func(c *x509.Certificate) { c.NotBefore = now.Add(time.Hour) }), "is not valid before", false},
		"no CA":                {leaf, holders{root}, again(notCA), "CA:TRUE", false},
		"no keyCertSign":       {leaf, holders{root}, again(func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageCRLSign }), "keyCertSign", false},
		"a critical extension": {leaf, holders{root}, again(extension(true, []byte{5, 0}, 1, 2, 3)), "critical extension 1.2.3", false},
		"an oversized CA":      {leaf, holders{root}, again(extension(false, make([]byte, trust.MaxCertificateSize), 1, 2, 3)), "over the limit", false},
		"too deep":             {deep[12], holders{root}, deep, "more than 12", false},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := trusting(c.anchors...).Verify(c.certificate.Certificate, raw(c.offered...), now, nil)
			wantError(t, err, c.want)
			_, missing := errors.AsType[*trust.MissingIssuerError](err)
			if _, constraint := errors.AsType[*trust.ConstraintError](err); constraint || missing != c.missing {
				t.Errorf("got a %T", err)
			}
		})
	}
}

func TestMessagesNameTheSettingInUse(t *testing.T) {
	t.Parallel()
	root := newRoot("CN=Root")
	store := trust.Store{Anchors: bundle(newRoot("CN=Other")), AnchorsField: "cmpTrust.caConfigMapRef"}
	for _, offered := range []holders{nil, {root}} {
		_, err := store.Verify(root.leaf("CN=leaf").Certificate, raw(offered...), now, nil)
		wantError(t, err, "cmpTrust.caConfigMapRef")
	}
}

func TestListedCertificatesAreNoAnchors(t *testing.T) {
	t.Parallel()
	root := newRoot("CN=Root")
	store := trust.Store{Anchors: bundle(newRoot("CN=Other")), Listed: bundle(root)}
	_, err := store.Verify(root.leaf("CN=leaf").Certificate, nil, now, nil)
	wantError(t, err, "its root")
	if !store.Listed.Contains(root.Certificate) || store.Anchors.Contains(root.Certificate) || (*trust.Bundle)(nil).Contains(root.Certificate) {
		t.Error("Contains is wrong")
	}
}

func TestTheLeafsOwnCriticalExtensionsAreNotJudged(t *testing.T) {
	t.Parallel()
	for _, root := range []*holder{newRoot("CN=Root"), newRoot("CN=Root", permits("dns:example.com"))} {
		leaf := root.leaf("CN=leaf", extension(true, []byte{5, 0}, 1, 2, 3))
		if _, err := trusting(root).Verify(leaf.Certificate, nil, now, nil); err != nil {
			t.Error(err)
		}
	}
}

// Tenants share a Bundle, so what one's CA offered must not change a verdict for another.
func TestMemoryChangesNoVerdict(t *testing.T) {
	t.Parallel()
	root := newRoot("CN=Root")
	store := trusting(root)
	var searches sync.WaitGroup
	for i := range 40 {
		searches.Go(func() {
			issuing := root.sub(fmt.Sprintf("CN=Issuing %d", i%4), lasting(year))
			leaf := issuing.leaf("CN=leaf")
			for range 2 {
				if _, err := store.Verify(leaf.Certificate, raw(leaf, issuing), now, nil); err != nil {
					t.Error(err)
				}
			}
			_, err := store.Verify(leaf.Certificate, nil, now, nil)
			wantError(t, err, "is missing")
			_, err = store.Verify(leaf.Certificate, raw(issuing), now.Add(2*year), nil)
			wantError(t, err, "expired")
			impostor := root.sub(issuing.Subject.String(), func(c *x509.Certificate) { c.SubjectKeyId = issuing.SubjectKeyId })
			_, err = store.Verify(leaf.Certificate, raw(impostor), now, nil)
			wantError(t, err, "does not verify")
		})
	}
	searches.Wait()
}

func TestForbids(t *testing.T) {
	t.Parallel()
	usages := func(usages ...x509.ExtKeyUsage) edit { return func(c *x509.Certificate) { c.ExtKeyUsage = usages } }
	for name, c := range map[string]struct {
		issuing edit
		forbids bool
	}{
		"no usages":     {usages(), false},
		"any usage":     {usages(x509.ExtKeyUsageAny), false},
		"that usage":    {usages(x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth), false},
		"another":       {usages(x509.ExtKeyUsageServerAuth), true},
		"a private one": {func(c *x509.Certificate) { c.UnknownExtKeyUsage = []asn1.ObjectIdentifier{{1, 2, 3}} }, true},
	} {
		root := newRoot("CN=Root")
		issuing := root.sub("CN=Issuing", c.issuing)
		chain := must(trusting(root).Verify(issuing.leaf("CN=leaf").Certificate, raw(issuing), now, nil))
		if got := chain.Forbids(x509.ExtKeyUsageClientAuth); (got != nil) != c.forbids || c.forbids && !got.Equal(issuing.Certificate) {
			t.Errorf("%s: forbidden by %q", name, commonNames(got))
		}
	}
}

func TestParseBundleSkipsWhatItCannotUse(t *testing.T) {
	t.Parallel()
	root := newRoot("CN=Root")
	huge := withRSAKey(root, "CN=Huge", 16392, 3)
	damaged := []byte("0\x10 is no certificate")

	b := must(trust.ParseBundle(pemOf([][]byte{huge.Raw, root.Raw, damaged[:18]})))
	if commonNames(b.Certificates...) != "Root" || len(b.Skipped) != 2 ||
		!strings.Contains(b.Skipped[0], `"CN=Huge"`) || !strings.Contains(b.Skipped[0], "16384 bits") || !strings.Contains(b.Skipped[1], "damaged") {
		t.Errorf("kept %s, and skipped %q", commonNames(b.Certificates...), b.Skipped)
	}
	_, err := trust.Store{Anchors: b}.Verify(newRoot("CN=Huge").leaf("CN=leaf").Certificate, nil, now, nil)
	wantError(t, err, `"CN=Huge"`, "16384 bits")

	b = must(trust.ParseBundle(pemOf(append(slices.Repeat(raw(huge), 100), root.Raw))))
	if len(b.Skipped) != 9 || b.Skipped[8] != "92 more cannot be used" {
		t.Errorf("of 100, it skipped %q", b.Skipped)
	}
	_, err = trust.ParseBundle(pemOf(raw(huge)))
	wantError(t, err, "no usable certificate", `"CN=Huge"`)
	_, err = trust.ParseBundle(nil)
	wantError(t, err, "empty")

	if got := commonNames(trust.Parse([][]byte{huge.Raw, root.Raw, damaged, root.Raw})...); got != "Root" {
		t.Errorf("Parse kept %s", got)
	}
}
