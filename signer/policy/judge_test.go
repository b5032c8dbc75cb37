package policy_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/cert-manager/cert-manager/pkg/util/pki"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
)

var issuedAt = time.Date(2027, time.March, 1, 0, 0, 0, 0, time.UTC)

func made[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// deal is a request and what the CA makes of it. It starts as one for web.example.com, granted as asked for a day.
type deal struct {
	key      crypto.Signer
	request  policy.Request
	asked    x509.CertificateRequest
	granted  x509.Certificate
	status   pkicmp.StatusInfo
	replaces *x509.Certificate
	// issuing and root are the CAs of its chain.
	issuing, root x509.Certificate
}

type dealEdit = func(*deal)

func newDeal(edits ...dealEdit) *deal {
	d := &deal{key: made(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
	d.asked.Subject.CommonName, d.asked.DNSNames = "web.example.com", []string{"web.example.com"}
	d.granted = x509.Certificate{
		Subject: d.asked.Subject, DNSNames: []string{"web.example.com"}, PublicKey: d.key.Public(), NotBefore: issuedAt, NotAfter: issuedAt.Add(24 * time.Hour),
	}
	for name, ca := range map[string]*x509.Certificate{"Issuing": &d.issuing, "Root": &d.root} {
		*ca = x509.Certificate{RawSubject: pkicmp.CommonName(name), RawIssuer: pkicmp.CommonName("Root"),
			NotAfter: issuedAt.AddDate(10, 0, 0), BasicConstraintsValid: true, IsCA: true, MaxPathLen: -1}
	}
	for _, edit := range edits {
		edit(d)
	}
	return d
}

func (d *deal) csr() *policy.CSR {
	der := made(x509.CreateCertificateRequest(rand.Reader, &d.asked, d.key))
	return made(policy.ParseCSR(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})))
}

func (d *deal) certificate() *x509.Certificate {
	return made(x509.ParseCertificate(made(x509.CreateCertificate(rand.Reader, &d.granted, &d.issuing, d.granted.PublicKey, d.key))))
}

func (d *deal) chain() *trust.Chain {
	return &trust.Chain{Path: []*x509.Certificate{d.certificate(), &d.issuing, &d.root}}
}

func (d *deal) judge(modifications v1alpha1.GrantedModifications) error {
	rules := policy.Rules{ReservedAs: func(pkicmp.Name) string { return "" }}
	rules.GrantedModifications = modifications
	chain := d.chain()
	return rules.Judge(&d.request, d.csr(), policy.Grant{Certificate: chain.Path[0], Status: d.status, Chain: chain, Replaces: d.replaces}, issuedAt)
}

func commonNames(asked, granted string) dealEdit {
	return func(d *deal) { d.asked.Subject.CommonName, d.granted.Subject.CommonName = asked, granted }
}

func dnsNames(asked, granted string) dealEdit {
	return func(d *deal) { d.asked.DNSNames, d.granted.DNSNames = strings.Fields(asked), strings.Fields(granted) }
}

func organizations(asked, granted string) dealEdit {
	return func(d *deal) {
		d.asked.Subject.Organization, d.granted.Subject.Organization = strings.Fields(asked), strings.Fields(granted)
	}
}

func asksToServe(d *deal)   { d.request.Usages.Extended = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} }
func forClients(d *deal)    { d.granted.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} }
func underClientCA(d *deal) { d.issuing.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} }
func asksForCA(d *deal)     { d.request.IsCA = true }
func grantsCA(d *deal)      { d.granted.IsCA, d.granted.BasicConstraintsValid = true, true }

// subCA asks for one that permits two domains and excludes a third, and grants these.
func subCA(permitted, excluded string) dealEdit {
	return func(d *deal) {
		asksForCA(d)
		grantsCA(d)
		d.asked.ExtraExtensions = []pkix.Extension{made(pki.MarshalNameConstraints(
			&pki.NameConstraints{PermittedDNSDomains: []string{"a.com", "b.com"}, ExcludedDNSDomains: []string{"x.a.com"}}, true))}
		d.granted.PermittedDNSDomains, d.granted.ExcludedDNSDomains = strings.Fields(permitted), strings.Fields(excluded)
	}
}

func says(err error, want string) bool {
	return err == nil && want == "" || err != nil && want != "" && strings.Contains(err.Error(), want)
}

func TestJudge(t *testing.T) {
	const always, byDefault = true, false
	for name, c := range map[string]struct {
		deal *deal
		// refusal is empty for a certificate that is accepted.
		refusal string
		always  bool
	}{
		"as asked":                        {deal: newDeal()},
		"a CN from the SANs":              {deal: newDeal(commonNames("", "web.example.com"))},
		"a CN from the second SAN":        {deal: newDeal(commonNames("", "b.example.com"), dnsNames("a.example.com B.example.com", "b.example.com a.example.com"))},
		"a SAN from the CN":               {deal: newDeal(commonNames("Web.example.com", "Web.example.com"), dnsNames("", "web.example.com"))},
		"a CN in lower case":              {deal: newDeal(commonNames("WEB.example.com", "web.example.com"))},
		"a further attribute":             {deal: newDeal(organizations("", "Example"))},
		"no usage, so every usage":        {deal: newDeal(asksToServe)},
		"the constraints, reordered":      {deal: newDeal(subCA("b.com a.com", "x.a.com"))},
		"the constraints, in upper case":  {deal: newDeal(subCA("A.com B.com", "X.a.com"))},
		"tighter constraints":             {deal: newDeal(subCA("a.com", "x.a.com y.a.com"))},
		"a sub-CA within the path length": {deal: newDeal(asksForCA, grantsCA, func(d *deal) { d.issuing.MaxPathLen, d.root.MaxPathLen = 1, 2 })},
		"a leaf at the path length":       {deal: newDeal(func(d *deal) { d.issuing.MaxPathLen, d.root.MaxPathLen = 0, 1 })},
		"a CN from an address": {deal: newDeal(commonNames("", "192.0.2.1"), func(d *deal) {
			d.asked.IPAddresses = []net.IP{{192, 0, 2, 1}}
			d.granted.IPAddresses = d.asked.IPAddresses
		})},

		"another CN":            {newDeal(commonNames("web.example.com", "db.example.com")), "common name changed", byDefault},
		"a CN from nowhere":     {newDeal(commonNames("", "db.example.com")), "common name changed", byDefault},
		"no CN":                 {newDeal(commonNames("client", "")), "common name changed", byDefault},
		"a person's CN, folded": {newDeal(commonNames("Jane Doe", "jane doe")), "common name changed", byDefault},
		"a SAN less":            {newDeal(dnsNames("a.example.com b.example.com", "a.example.com")), `lack "DNS:b.example.com"`, byDefault},
		"a SAN more":            {newDeal(dnsNames("a.example.com", "a.example.com b.example.com")), `add "DNS:b.example.com"`, byDefault},
		"only for clients":      {newDeal(asksToServe, forClients), "lacks serverAuth", byDefault},
		"a CA only for clients": {newDeal(asksToServe, underClientCA), `"CN=Issuing" does not allow serverAuth`, byDefault},
		"grantedWithMods":       {newDeal(func(d *deal) { d.status.Status = pkicmp.GrantedWithMods }), "grantedWithMods", byDefault},

		"another key":                         {newDeal(func(d *deal) { d.granted.PublicKey = newDeal().key.Public() }), "another key", always},
		"expired":                             {newDeal(func(d *deal) { d.granted.NotAfter = issuedAt.Add(-time.Second) }), "expired", always},
		"a CA unasked":                        {newDeal(grantsCA), "not asked for", always},
		"no CA":                               {newDeal(asksForCA), "no CA certificate", always},
		"no constraints":                      {newDeal(subCA("", "")), "name constraints", always},
		"nothing excluded":                    {newDeal(subCA("a.com b.com", "")), "name constraints", always},
		"more permitted":                      {newDeal(subCA("a.com b.com c.com", "x.a.com")), "name constraints", always},
		"everything permitted":                {newDeal(subCA("", "x.a.com")), "name constraints", always},
		"the old validity":                    {newDeal(func(d *deal) { d.replaces = d.certificate() }), "validity is that of", always},
		"a sub-CA that its CA allows none of": {newDeal(asksForCA, grantsCA, func(d *deal) { d.issuing.MaxPathLen = 0 }), `path length constraint of "CN=Issuing"`, always},
		"a sub-CA too far below the root":     {newDeal(asksForCA, grantsCA, func(d *deal) { d.root.MaxPathLen = 1 }), `path length constraint of "CN=Root"`, always},
	} {
		if err := c.deal.judge(v1alpha1.ModificationsReject); !says(err, c.refusal) {
			t.Errorf("%s: got %v, want %q", name, err, c.refusal)
		}
		if err := c.deal.judge(v1alpha1.ModificationsAccept); (err != nil) != c.always {
			t.Errorf("%s, with modifications accepted: got %v", name, err)
		}
	}
}

func TestRemarks(t *testing.T) {
	for name, c := range map[string]struct {
		deal *deal
		want string
	}{
		"as asked":                   {newDeal(), ""},
		"a CN from the SANs":         {newDeal(commonNames("", "web.example.com")), ""},
		"a further attribute":        {newDeal(organizations("", "Example")), "SubjectChanged"},
		"an attribute less":          {newDeal(organizations("Example", "")), "SubjectChanged KURAtRisk"},
		"hosts, only for clients":    {newDeal(forClients), "NotForTLS"},
		"hosts, under a client CA":   {newDeal(underClientCA), "NotForTLS"},
		"no hosts, only for clients": {newDeal(forClients, dnsNames("", "")), ""},
		"for clients, as asked":      {newDeal(forClients, func(d *deal) { d.request.Usages.Extended = d.granted.ExtKeyUsage }), ""},
	} {
		var reasons []string
		for _, event := range policy.Remarks(&c.deal.request, c.deal.csr(), c.deal.chain(), true) {
			if reasons = append(reasons, string(event.Reason)); !event.Warning {
				t.Errorf("%s: %s is no Warning", name, event.Reason)
			}
		}
		if got := strings.Join(reasons, " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestLifetimeRemark(t *testing.T) {
	const day, sent, unsent = 24 * time.Hour, true, false
	for name, c := range map[string]struct {
		duration, granted time.Duration
		sent              bool
		want              string
	}{
		"as asked":           {day, day, sent, ""},
		"shorter":            {90 * day, day, sent, "Normal LifetimeCappedByPolicy: Asked for 90d, granted 1d"},
		"shorter, unsent":    {90 * day, day, unsent, ""},
		"capped":             {2000 * day, 1000 * day, sent, "Warning LifetimeCappedByCA: Asked for 2000d, granted 1000d"},
		"capped, unsent":     {2000 * day, 1000 * day, unsent, "Warning LifetimeCappedByCA: Granted 1000d"},
		"far longer":         {time.Hour, 730 * day, sent, "Warning LifetimeLongerThanAsked: Asked for 1h, granted 730d"},
		"far longer, unsent": {time.Hour, 730 * day, unsent, "Warning LifetimeLongerThanAsked: Granted 730d, though the request's duration is 1h"},
		"no duration":        {0, 730 * day, unsent, ""},
	} {
		d := newDeal()
		d.request.Duration, d.granted.NotAfter, d.issuing.NotAfter = c.duration, issuedAt.Add(c.granted), issuedAt.Add(1000*day)
		_, events := policy.LifetimeRemark(&d.request, d.chain(), c.sent)
		var got string
		for _, event := range events {
			got += map[bool]string{true: "Warning ", false: "Normal "}[event.Warning] + string(event.Reason) + ": " + event.Message
		}
		if !strings.HasPrefix(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// BenchmarkJudge is all that policy does with one certificate, beside the parsing of its CSR for scale.
func BenchmarkJudge(b *testing.B) {
	d := newDeal(asksToServe)
	csr, chain := d.csr(), d.chain()
	rules := policy.Rules{ReservedAs: func(pkicmp.Name) string { return "" }}
	b.Run("judging", func(b *testing.B) {
		for b.Loop() {
			made(policy.Template(&d.request, csr, nil))
			if err := rules.Judge(&d.request, csr, policy.Grant{Certificate: chain.Path[0], Chain: chain}, issuedAt); err != nil {
				b.Fatal(err)
			}
			policy.Remarks(&d.request, csr, chain, true)
			policy.LifetimeRemark(&d.request, chain, true)
		}
	})
	b.Run("parsing the CSR", func(b *testing.B) {
		encoded := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: csr.Raw})
		for b.Loop() {
			made(policy.ParseCSR(encoded))
		}
	})
}
