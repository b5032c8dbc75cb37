package trust_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
)

const year = 365 * 24 * time.Hour

// now is within the validity of the shared hierarchies.
var now = time.Date(2028, time.January, 1, 0, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func requireEnv(t testing.TB, name string) string {
	t.Helper()
	value := os.Getenv(name)
	if value == "" && os.Getenv("CI") != "" {
		t.Fatalf("%s must be set in CI", name)
	}
	if value == "" {
		t.Skipf("%s is not set", name)
	}
	return value
}

// holder is a certificate with its key.
type holder struct {
	*x509.Certificate
	key crypto.Signer
}

type edit = func(*x509.Certificate)

func newKey() crypto.Signer { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

// certify makes a CA certificate for a name such as "/O=Example/CN=Root". A nil parent makes it self-signed.
func certify(parent *holder, name string, key crypto.Signer, edits ...edit) *holder {
	template := &x509.Certificate{
		RawSubject: must(pkicmp.ParseName(name)), NotBefore: now.Add(-year), NotAfter: now.Add(5 * year),
		BasicConstraintsValid: true, IsCA: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	if parent == nil {
		parent = &holder{template, key}
	} else {
		template.AuthorityKeyId = parent.SubjectKeyId
	}
	for _, edit := range edits {
		edit(template)
	}
	der := must(x509.CreateCertificate(rand.Reader, template, parent.Certificate, key.Public(), parent.key))
	return &holder{must(x509.ParseCertificate(der)), key}
}

func newRoot(name string, edits ...edit) *holder { return certify(nil, name, newKey(), edits...) }

func (h *holder) sub(name string, edits ...edit) *holder { return certify(h, name, newKey(), edits...) }

// cross certifies another CA's name and key again.
func (h *holder) cross(other *holder, edits ...edit) *holder {
	return certify(h, pkicmp.Name(other.RawSubject).String(), other.key, edits...)
}

func (h *holder) leaf(name string, edits ...edit) *holder {
	return h.sub(name, append([]edit{notCA}, edits...)...)
}

func notCA(c *x509.Certificate) { c.IsCA, c.KeyUsage = false, x509.KeyUsageDigitalSignature }

func lasting(d time.Duration) edit { return func(c *x509.Certificate) { c.NotAfter = now.Add(d) } }

func pathLength(n int) edit {
	return func(c *x509.Certificate) { c.MaxPathLen, c.MaxPathLenZero = n, n == 0 }
}

func extension(critical bool, value []byte, id ...int) edit {
	return func(c *x509.Certificate) {
		c.ExtraExtensions = append(c.ExtraExtensions, pkix.Extension{Id: id, Critical: critical, Value: value})
	}
}

func der(tag asn1.Tag, contents ...[]byte) []byte {
	var b cryptobyte.Builder
	b.AddASN1(tag, func(b *cryptobyte.Builder) {
		for _, content := range contents {
			b.AddBytes(content)
		}
	})
	return b.BytesOrPanic()
}

// generalName encodes "dns:example.com" and the like. An "ip:" is its bytes, in decimal with dots.
func generalName(text string) []byte {
	form, value, _ := strings.Cut(text, ":")
	switch form {
	case "dir":
		return der(0xa4, must(pkicmp.ParseName(value)))
	case "upn":
		return der(0xa0, der(asn1.OBJECT_IDENTIFIER, []byte{0x2b, 6, 1, 4, 1, 0x82, 0x37, 20, 2, 3}), der(0xa0, der(asn1.UTF8String, []byte(value))))
	case "ip":
		var octets []byte
		for octet := range strings.SplitSeq(value, ".") {
			octets = append(octets, byte(must(strconv.Atoi(octet))))
		}
		return der(0x87, octets)
	}
	return der(map[string]asn1.Tag{"email": 0x81, "dns": 0x82, "uri": 0x86}[form], []byte(value))
}

func altNames(names ...string) edit {
	var encoded [][]byte
	for _, name := range names {
		encoded = append(encoded, generalName(name))
	}
	return extension(false, der(asn1.SEQUENCE, encoded...), 2, 5, 29, 17)
}

func nameConstraints(critical bool, permitted, excluded []string) edit {
	var lists [][]byte
	for i, names := range [][]string{permitted, excluded} {
		var subtrees [][]byte
		for _, name := range names {
			subtrees = append(subtrees, der(asn1.SEQUENCE, generalName(name)))
		}
		if len(names) > 0 {
			lists = append(lists, der(asn1.Tag(0xa0+i), subtrees...))
		}
	}
	return extension(critical, der(asn1.SEQUENCE, lists...), 2, 5, 29, 30)
}

func permits(names ...string) edit  { return nameConstraints(true, names, nil) }
func excludes(names ...string) edit { return nameConstraints(true, nil, names) }

func raw(holders ...*holder) (ders [][]byte) {
	for _, h := range holders {
		ders = append(ders, h.Raw)
	}
	return ders
}

func rawOf(certificates ...*x509.Certificate) (ders [][]byte) {
	for _, certificate := range certificates {
		ders = append(ders, certificate.Raw)
	}
	return ders
}

func pemOf(ders [][]byte) (text []byte) {
	for _, der := range ders {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return text
}

func bundle(holders ...*holder) *trust.Bundle { return must(trust.ParseBundle(pemOf(raw(holders...)))) }

func trusting(anchors ...*holder) trust.Store { return trust.Store{Anchors: bundle(anchors...)} }

// opensslVerify returns what `openssl verify` holds against the first certificate of a chain, or "".
func opensslVerify(t *testing.T, chain, anchors [][]byte, options ...string) string {
	t.Helper()
	dir := t.TempDir()
	for name, ders := range map[string][][]byte{"chain.pem": chain, "anchors.pem": anchors} {
		if err := os.WriteFile(filepath.Join(dir, name), pemOf(ders), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	arguments := append([]string{"verify", "-attime", strconv.FormatInt(now.Unix(), 10), "-trusted", "anchors.pem", "-untrusted", "chain.pem"}, options...)
	command := exec.CommandContext(t.Context(), requireEnv(t, "OPENSSL"), append(arguments, "chain.pem")...)
	command.Dir, command.Env = dir, append(os.Environ(), "OPENSSL_CONF="+os.DevNull)
	out, err := command.CombinedOutput()
	if err == nil {
		return ""
	}
	if !strings.Contains(string(out), "verification failed") {
		t.Fatalf("openssl verify: %v\n%s", err, out)
	}
	return string(out)
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}
