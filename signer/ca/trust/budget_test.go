package trust_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"testing"

	"golang.org/x/crypto/cryptobyte/asn1"

	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
)

// withRSAKey certifies a modulus that nobody has the factors of, which costs as much to verify with.
func withRSAKey(parent *holder, name string, bits, exponent int) *holder {
	modulus := must(rand.Int(rand.Reader, new(big.Int).Lsh(big.NewInt(1), uint(bits))))
	key := &rsa.PublicKey{N: modulus.SetBit(modulus, bits-1, 1).SetBit(modulus, 0, 1), E: exponent}
	template := newRoot(name).Certificate
	template.SubjectKeyId = nil
	return &holder{Certificate: must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, parent.Certificate, key, parent.key))))}
}

// response is what a CA sends, and what its issuer trusts.
type response struct {
	anchors []byte
	leaf    *x509.Certificate
	offered [][]byte
}

func hostileResponses() map[string]response {
	root := newRoot("CN=Root")
	responses := map[string]response{}
	for _, bits := range []int{4096, 16384} {
		var namesakes holders
		for range 200 {
			namesakes = append(namesakes, withRSAKey(root, "CN=CA", bits, 1<<31-1))
		}
		leaf := newRoot("CN=CA").leaf("CN=leaf")
		leaf.SignatureAlgorithm, leaf.Signature = x509.SHA256WithRSA, append([]byte{0}, slices.Repeat([]byte{7}, bits/8-1)...)
		responses[fmt.Sprintf("anchors of RSA-%d", bits)] = response{pemOf(raw(namesakes...)), leaf.Certificate, nil}
	}

	for _, curve := range []elliptic.Curve{elliptic.P256(), elliptic.P384(), elliptic.P521()} {
		// CAs that have all certified one another, and no way out.
		var cas, mesh holders
		for i := range 8 {
			cas = append(cas, certify(nil, fmt.Sprintf("CN=CA %d", i), must(ecdsa.GenerateKey(curve, rand.Reader))))
		}
		for _, ca := range cas {
			for _, other := range cas {
				if other != ca {
					mesh = append(mesh, ca.cross(other))
				}
			}
		}
		responses["a mesh of "+curve.Params().Name] = response{pemOf(raw(root)), cas[0].leaf("CN=leaf").Certificate, raw(mesh...)}
	}

	many := func(format string, count int) (names []string) {
		for i := range count {
			names = append(names, fmt.Sprintf(format, i))
		}
		return names
	}
	stack := func(leaf edit, ca ...edit) response {
		chain := holders{root}
		for i := range 8 {
			chain = append(chain, chain[i].sub(fmt.Sprintf("CN=CA %d", i), ca...))
		}
		return response{pemOf(raw(root)), chain[8].leaf("CN=leaf", leaf).Certificate, raw(chain...)}
	}
	pair := func(leaf, ca edit) response {
		constrained := newRoot("CN=Root", ca)
		return response{pemOf(raw(constrained)), constrained.leaf("CN=leaf", leaf).Certificate, nil}
	}
	responses["directory names"] = pair(altNames(many("dir:/O=a%d", 5000)...), excludes(many("dir:/O=b%d", 5000)...))
	responses["email addresses"] = pair(altNames(many("email:a@%d.z", 5000)...), permits(append(many("email:%d.y", 5000), "email:.z")...))
	responses["host names"] = stack(altNames(many("dns:%d.a", 10000)...), excludes(many("dns:%d.b", 10000)...))
	var policies [][]byte
	for i := range 10000 {
		policies = append(policies, der(asn1.SEQUENCE, der(asn1.OBJECT_IDENTIFIER, []byte{42, byte(i / 128), byte(i % 128)})))
	}
	withPolicies := extension(false, der(asn1.SEQUENCE, policies...), 2, 5, 29, 32)
	responses["policies"] = stack(withPolicies, withPolicies, excludes("dns:b"))
	return responses
}

func TestHostileResponsesUseUpTheBudget(t *testing.T) {
	t.Parallel()
	for name, r := range hostileResponses() {
		budget := &trust.Budget{}
		_, err := trust.Store{Anchors: must(trust.ParseBundle(r.anchors))}.Verify(r.leaf, r.offered, now, budget)
		if !errors.Is(err, trust.ErrBudget) || budget.Spend(r.leaf) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestBudgetWeighsKeysAndBytes(t *testing.T) {
	t.Parallel()
	root := newRoot("CN=Root")
	onCurve := func(curve elliptic.Curve) *holder {
		return certify(nil, "CN=x", must(ecdsa.GenerateKey(curve, rand.Reader)))
	}
	for name, c := range map[string]struct {
		signer      *holder
		size        int
		least, most int
	}{
		"P-256":                {root, 0, 100, 1000},
		"P-256, of 10 MiB":     {root, 10 << 20, 1, 4},
		"P-384":                {onCurve(elliptic.P384()), 0, 32, 128},
		"P-521":                {onCurve(elliptic.P521()), 0, 16, 64},
		"RSA-4096":             {withRSAKey(root, "CN=x", 4096, 65537), 0, 64, 256},
		"RSA-16384":            {withRSAKey(root, "CN=x", 16384, 65537), 0, 8, 20},
		"RSA-16384, a large e": {withRSAKey(root, "CN=x", 16384, 1<<31-1), 0, 2, 8},
	} {
		checks := 0
		for budget := new(trust.Budget); checks <= c.most && budget.SpendOn(c.signer.Certificate, c.size); {
			checks++
		}
		if checks < c.least || checks > c.most {
			t.Errorf("%s: %d checks, want %d to %d", name, checks, c.least, c.most)
		}
	}
}

// A chain that has been seen costs one signature, the new certificate's.
func TestKnownSignaturesAreNotPaidForAgain(t *testing.T) {
	t.Parallel()
	root := certify(nil, "CN=Root", must(ecdsa.GenerateKey(elliptic.P521(), rand.Reader)))
	issuing := root.sub("CN=Issuing")
	store, budget := trusting(root), &trust.Budget{}
	for i := range 200 { // The root's key could be paid for some thirty times.
		if _, err := store.Verify(issuing.leaf("CN=leaf").Certificate, raw(issuing), now, budget); err != nil {
			t.Fatalf("certificate %d: %v", i, err)
		}
	}
}

func BenchmarkHostileResponses(b *testing.B) {
	for name, r := range hostileResponses() {
		b.Run(name, func(b *testing.B) {
			store := trust.Store{Anchors: must(trust.ParseBundle(r.anchors))}
			for b.Loop() {
				if _, err := store.Verify(r.leaf, r.offered, now, nil); err == nil {
					b.Fatal("it verified")
				}
			}
		})
	}
}

// BenchmarkVerify compares a response's chain here with the same work by crypto/x509 alone.
func BenchmarkVerify(b *testing.B) {
	for name, edits := range map[string][]edit{
		"plain":       nil,
		"constrained": {nameConstraints(false, []string{"dns:example.com", "dir:/O=Example"}, nil)},
	} {
		root := newRoot("/O=Example/CN=Root")
		issuing := root.sub("/O=Example/CN=Issuing", edits...)
		leaf := issuing.leaf("/O=Example/CN=web.example.com", altNames("dns:web.example.com"))
		offered := raw(issuing, root)
		b.Run(name+"/trust", func(b *testing.B) {
			store := trusting(root)
			for b.Loop() {
				must(store.Verify(leaf.Certificate, offered, now, &trust.Budget{}))
			}
		})
		b.Run(name+"/x509", func(b *testing.B) {
			roots := keyfile.Pool([]*x509.Certificate{root.Certificate})
			for b.Loop() {
				must(leaf.Verify(x509.VerifyOptions{Roots: roots, Intermediates: keyfile.Pool(trust.Parse(offered)), CurrentTime: now}))
			}
		})
	}
}
