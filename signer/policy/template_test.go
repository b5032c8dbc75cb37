package policy_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"slices"
	"testing"

	"github.com/cert-manager/cert-manager/pkg/util/pki"

	"github.com/cmp-issuer/cmp-issuer/signer/policy"
)

// signTemplate is a CA that grants exactly what the template holds.
func signTemplate(d *deal) *x509.Certificate {
	template := made(policy.Template(&d.request, d.csr(), d.replaces))
	granted := *d
	granted.granted = x509.Certificate{RawSubject: template.Subject, PublicKey: d.key.Public(), ExtraExtensions: template.Extensions}
	return granted.certificate()
}

func TestTemplateUsages(t *testing.T) {
	const sign, encipher, agree = x509.KeyUsageDigitalSignature, x509.KeyUsageKeyEncipherment, x509.KeyUsageKeyAgreement
	inSpec := func(usage x509.KeyUsage) dealEdit { return func(d *deal) { d.request.Usages.Key = usage } }
	inCSR := func(extension pkix.Extension) dealEdit {
		return func(d *deal) { d.asked.ExtraExtensions = append(d.asked.ExtraExtensions, extension) }
	}
	withEd25519 := func(d *deal) { _, d.key, _ = ed25519.GenerateKey(rand.Reader) }
	server, client := []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	for name, c := range map[string]struct {
		deal     *deal
		key      x509.KeyUsage
		extended []x509.ExtKeyUsage
	}{
		"none":                     {newDeal(), 0, nil},
		"from the spec":            {newDeal(inSpec(sign), asksToServe), sign, server},
		"the CSR's own":            {newDeal(inSpec(sign|agree), asksToServe, inCSR(made(pki.MarshalKeyUsage(agree))), inCSR(made(pki.MarshalExtKeyUsage(client, nil)))), agree, client},
		"ECDSA cannot encipher":    {newDeal(inCSR(made(pki.MarshalKeyUsage(sign | encipher)))), sign, nil},
		"Ed25519 can only sign":    {newDeal(withEd25519, inSpec(sign|encipher|agree)), sign, nil},
		"nothing that the key can": {newDeal(inCSR(made(pki.MarshalKeyUsage(encipher)))), 0, nil},
	} {
		if got := signTemplate(c.deal); got.KeyUsage != c.key || !slices.Equal(got.ExtKeyUsage, c.extended) || got.IsCA {
			t.Errorf("%s: got %v and %v, and IsCA is %t", name, got.KeyUsage, got.ExtKeyUsage, got.IsCA)
		}
	}
	for _, d := range []*deal{newDeal(asksForCA), newDeal(asksForCA, inCSR(made(pki.MarshalBasicConstraints(false, nil))))} {
		if !signTemplate(d).IsCA {
			t.Error("the template lacks the CA bit")
		}
	}
}

func TestTemplateOfAKURKeepsTheNamesThatTheCAChose(t *testing.T) {
	for name, d := range map[string]*deal{
		"a further attribute": newDeal(organizations("", "Example")),
		"a CN from the SANs":  newDeal(commonNames("", "web.example.com")),
		"a SAN from the CN":   newDeal(dnsNames("", "web.example.com")),
	} {
		d.replaces = d.certificate()
		if got := signTemplate(d); !bytes.Equal(got.RawSubject, d.replaces.RawSubject) || !slices.Equal(got.DNSNames, d.replaces.DNSNames) {
			t.Errorf("%s: got %s with %q", name, got.Subject, got.DNSNames)
		}
	}
}
