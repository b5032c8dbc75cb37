package pkicmp

import (
	"bytes"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/cryptobyte/asn1"
)

func TestParseName(t *testing.T) {
	for want, inputs := range map[string][]string{
		"CN=Issuing CA,O=Example,C=DE": {
			"CN=Issuing CA,O=Example,C=DE", "cn=Issuing CA,o=Example,c=DE", " CN=Issuing CA;O=Example;C=DE\r\n",
			"C = DE, O = Example, CN = Issuing CA", "subject=C=DE, O=Example, CN=Issuing CA\n", "  Issuer: C=DE, O=Example, CN=Issuing CA",
			"/C=DE/O=Example/CN=Issuing CA", "subject= /c=DE/o=Example/cn=Issuing CA", `CN="Issuing CA",O=Example,C=DE`,
			"countryName = DE\r\n  organizationName = Example\r\n  commonName = Issuing CA\r\n",
			"2.5.4.3=Issuing CA,OID.2.5.4.10=Example,C=#13024445",
		},
		`CN=X,O=Example\, Inc.`: {`CN=X,O=Example\, Inc.`, `CN=X,O=Example\2C Inc.`, `O = "Example, Inc.", CN = X`, "O=Example, Inc., CN=X", "/O=Example, Inc./CN=X"},
		`CN=X,O=Foo Co.\,Ltd`:   {"O=Foo Co.,Ltd, CN=X", "O = Foo Co.,Ltd\nCN = X", "/O=Foo Co.,Ltd/CN=X"},
		"CN=Müller 東😀":          {"CN=Müller 東😀", `CN=M\C3\BCller \E6\9D\B1😀`, `/CN=M\xC3\xBCller 東😀`, `CN=M\FCller \U6771\W0001F600`},
		"OU=a+UID=7,O=Y":        {"OU=a+UID=7,O=Y", "UID=7+OU=a,O=Y", "O = Y, OU = a + UID = 7", "/O=Y/OU=a+UID=7"},
		"OU=b,OU=a":             {"OU=b,OU=a", "/OU=a/OU=b"},
		`CN=A\+B`:               {"CN=A+B", `CN=A\+B`},
		"CN=a/b":                {"CN=a/b", "/CN=a/b", `/CN=a\/b`},
		`CN=\#1\ `:              {`CN=\#1\ `, `CN="#1 "`},
		"1.2.3=#020101":         {"1.2.3=#020101"},
		"":                      {"/"},
	} {
		for _, input := range inputs {
			if got, err := ParseName(input); err != nil || got.String() != want {
				t.Errorf("%q: got %q, %v; want %q", input, got, err, want)
			}
		}
	}
}

func TestParseNameRefusals(t *testing.T) {
	for input, want := range map[string]string{
		"":               "expected TYPE=value",
		"Issuing CA":     "expected TYPE=value",
		"CN=X,Y":         `write a comma inside a value as \,`,
		"CN=X,":          "expected TYPE=value",
		"O=Y, CN=X,,C=Z": "expected TYPE=value",
		"CN=":            "empty",
		"CM=X":           `unknown attribute type "CM"`,
		"3.1=X":          "unknown attribute type",
		`CN="X`:          "closing quotation mark is missing",
		`CN="X"Y`:        "text follows",
		`CN=X\`:          "backslash",

		"CN=" + strings.Repeat("x", MaxNameLength): "longer than",
	} {
		if got, err := ParseName(input); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %q, %v; want %q", input, got, err, want)
		}
	}
}

func TestParseNameChoosesStringTypes(t *testing.T) {
	for input, want := range map[string]asn1.Tag{
		"CN=x": asn1.UTF8String, "C=DE": asn1.PrintableString, "DC=a_b": asn1.IA5String, "E=a@b": asn1.IA5String,
		"serialNumber=a_b": asn1.UTF8String, "DC=ü": asn1.UTF8String,
	} {
		_, value, _ := strings.Cut(input, "=")
		if name := must(ParseName(input)); !bytes.HasSuffix(name, wrap(want, []byte(value))) {
			t.Errorf("%s: %x", input, []byte(name))
		}
	}
}

func TestNamesAsOpenSSLPrintsThem(t *testing.T) {
	openssl, key := requireEnv(t, "OPENSSL"), testKeys()["Ed25519"]
	for _, text := range []string{
		"CN=Issuing CA 1,OU=PKI,OU=IT,O=Example,C=DE",
		`emailAddress=ca@example.com,CN=Müller\, Söhne \+ Co. 東京 😀,O=Foo Co.\,Ltd,DC=example,DC=com`,
		`CN=a\"b\;c/d,OU=x+UID=7,ST=\#a = b,serialNumber=42,organizationIdentifier=VATDE-1`,
	} {
		want := must(ParseName(text))
		template := &x509.Certificate{RawSubject: want}
		der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
		for _, option := range []string{
			"", "compat", "RFC2253", "oneline", "multiline", "utf8", "oneline,-esc_msb", "RFC2253,-esc_msb", "multiline,utf8,-esc_msb",
			"RFC2253,oid", "RFC2253,lname", "RFC2253,dump_all", "sep_comma_plus_space", "sep_semi_plus_space,utf8", "sep_multiline,utf8",
			"oneline,dn_rev", "RFC2253,-dn_rev",
		} {
			cmd := exec.CommandContext(t.Context(), openssl, "x509", "-inform", "DER", "-noout", "-subject")
			if option != "" {
				cmd.Args = append(cmd.Args, "-nameopt", option)
			}
			cmd.Stdin = bytes.NewReader(der)
			printed := string(must(cmd.Output()))
			got, err := ParseName(printed)
			if strings.HasSuffix(option, "dn_rev") { // The text cannot tell; the order is settled against the CA's certificates.
				got = got.Reversed()
			}
			if err != nil || !bytes.Equal(got, want) {
				t.Errorf("-nameopt %s printed %s which gives %s, %v", option, printed, got, err)
			}
		}
	}
}

func TestNamesRoundTrip(t *testing.T) {
	for seed := range uint64(3000) {
		want := newGenerator(seed).name()
		if got, err := ParseName(want.String()); err != nil || !slices.Equal(got.Attributes(), want.Attributes()) {
			t.Fatalf("seed %d: %q gives %q, %v", seed, want, got, err)
		}
	}
}

func TestNamesCompare(t *testing.T) {
	for _, test := range []struct {
		a, b          string
		same, matches bool
	}{
		{"CN=X,O=Y", "O=Y,CN=X", true, true},
		{"CN=X", "CN=#130158", true, true},   // PrintableString
		{"CN=ü", "CN=#1401FC", true, true},   // T61String
		{"CN=東", "CN=#1E026771", true, true}, // BMPString
		{"CN=My CA", "CN=my  ca", false, true},
		{"CN=X,O=Y", "CN=Y,O=X", false, false},
		{"OU=a,OU=a", "OU=a", false, false},
		{`CN=\#020101`, "CN=#020101", false, false},
		{"CN=X", "/", false, false},
	} {
		if a, b := must(ParseName(test.a)), must(ParseName(test.b)); a.Same(b) != test.same || a.Matches(b) != test.matches {
			t.Errorf("%s and %s: same %t, matches %t", test.a, test.b, a.Same(b), a.Matches(b))
		}
	}
	if broken := (Name{0x30, 1, 0}); broken.Same(nil) || !Name(nil).Same(must(ParseName("/"))) {
		t.Error("a malformed name is taken for the NULL-DN, or an absent one is not")
	}
}

func TestAltNames(t *testing.T) {
	names := wrap(asn1.SEQUENCE, slices.Concat(
		wrap(primitive(2), []byte("B.example")), wrap(primitive(2), []byte("b.example")), wrap(primitive(1), []byte("Al@EXAMPLE.com")),
		wrap(primitive(6), []byte("spiffe://a/B")), wrap(primitive(7), []byte{10, 0, 0, 1}), wrap(primitive(7), []byte{1}),
		wrap(tagged(4), CommonName("x")), wrap(tagged(0), append([]byte{6, 2, 42, 3}, wrap(tagged(0), wrap(asn1.UTF8String, []byte("upn")))...)),
	))
	want := []string{"DNS:b.example", "IP:10.0.0.1", "URI:spiffe://a/B", "[7]:01", "dirName:CN=x", "email:Al@example.com", "otherName:1.2.3:upn"}
	if got, err := AltNames([]pkix.Extension{{Id: oidReasonCode}, {Id: oidSubjectAltName, Value: names}}); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := AltNames([]pkix.Extension{{Id: oidSubjectAltName, Value: names[:9]}}); err == nil {
		t.Error("a cut-off list is taken")
	}
}

func FuzzParseName(f *testing.F) {
	for _, text := range []string{`CN=a\,b+UID=7,O=#0C0158`, `subject=C = DE, O = "M\C3\BC, x"`, `/O=\xC3\xBC/CN=a\/b`, "O = \\U6771\\FC\n  1.2.3 = \\W0001F600"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		name, err := ParseName(text)
		if err != nil {
			return
		}
		printed := name.String()
		if name.IsEmpty() || len(printed) > MaxNameLength {
			return
		}
		if again, err := ParseName(printed); err != nil || !again.Same(name) || !name.Reversed().Same(name) {
			t.Fatalf("%q is printed as %q, which gives %q, %v", text, printed, again, err)
		}
	})
}
