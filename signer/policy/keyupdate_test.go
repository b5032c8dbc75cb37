package policy_test

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"github.com/cmp-issuer/cmp-issuer/signer/policy"
)

// Here a deal's certificate is the current one, and its request is the renewal.
func TestCheckKeyUpdate(t *testing.T) {
	for name, c := range map[string]struct {
		deal          *deal
		refusal, kept string
	}{
		"unchanged":               {deal: newDeal()},
		"the CA took a CN":        {deal: newDeal(commonNames("", "web.example.com"))},
		"the CA took a SAN":       {deal: newDeal(dnsNames("", "web.example.com"))},
		"the CA folded the names": {deal: newDeal(commonNames("Web.example.com", "web.example.com"), dnsNames("Web.example.com", "web.example.com"))},
		"the CA added O":          {deal: newDeal(organizations("", "Example")), kept: `"O=Example"`},
		"the CA added another O":  {deal: newDeal(organizations("Team", "Example Team")), kept: `"O=Example"`},

		"another O":      {deal: newDeal(organizations("Other", "Example")), refusal: `from "CN=web.example.com,O=Example" to "CN=web.example.com,O=Other"`},
		"a new O":        {deal: newDeal(organizations("Example", "")), refusal: "subject would change"},
		"another CN":     {deal: newDeal(commonNames("db.example.com", "web.example.com")), refusal: "subject would change"},
		"a new SAN":      {deal: newDeal(dnsNames("web.example.com db.example.com", "web.example.com")), refusal: `gain "DNS:db.example.com"`},
		"a SAN less":     {deal: newDeal(dnsNames("web.example.com", "web.example.com db.example.com")), refusal: `lose "DNS:db.example.com"`},
		"expired":        {deal: newDeal(func(d *deal) { d.granted.NotAfter = issuedAt.Add(-time.Second) }), refusal: "expired at"},
		"unable to sign": {deal: newDeal(func(d *deal) { d.granted.KeyUsage = x509.KeyUsageKeyAgreement }), refusal: "digitalSignature"},
	} {
		current, requested := c.deal.certificate(), c.deal.csr().Names
		if err := policy.CheckKeyUpdate(current, requested, issuedAt); !says(err, c.refusal) {
			t.Errorf("%s: got %v, want %q", name, err, c.refusal)
		}
		events := policy.KeptAttributes(requested, made(policy.IdentityOf(current)))
		if c.refusal == "" && (len(events) > 0 != (c.kept != "") || c.kept != "" && !strings.Contains(events[0].Message, c.kept)) {
			t.Errorf("%s: got %v, want %q kept", name, events, c.kept)
		}
	}
}
