package keyfile_test

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
)

// folder holds files made by the real OpenSSL: root, intermediate and leaf, each as .key and .crt.
type folder struct {
	*testing.T
	dir string
}

func newFolder(t *testing.T) folder {
	t.Helper()
	if os.Getenv("OPENSSL") == "" {
		if os.Getenv("CI") != "" {
			t.Fatal("OPENSSL is not set")
		}
		t.Skip("set OPENSSL to the path of openssl, as make test does")
	}
	f := folder{t, t.TempDir()}
	const newKey = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "
	f.openssl(newKey + "-subj /CN=root -days 30 -keyout root.key -out root.crt")
	f.openssl(newKey + "-subj /CN=intermediate -days 20 -CA root.crt -CAkey root.key -keyout intermediate.key -out intermediate.crt")
	f.openssl(newKey + "-subj /CN=leaf -days 10 -CA intermediate.crt -CAkey intermediate.key -keyout leaf.key -out leaf.crt")
	return f
}

// openssl returns what the command prints.
func (f folder) openssl(arguments string) []byte {
	f.Helper()
	command := exec.CommandContext(f.Context(), os.Getenv("OPENSSL"), strings.Fields(arguments)...)
	var complaints bytes.Buffer
	command.Dir, command.Env, command.Stderr = f.dir, append(os.Environ(), "OPENSSL_CONF="+os.DevNull), &complaints
	out, err := command.Output()
	if err != nil {
		f.Fatalf("openssl %s: %v\n%s", arguments, err, &complaints)
	}
	return out
}

func (f folder) read(name string) []byte {
	f.Helper()
	data, err := os.ReadFile(filepath.Join(f.dir, name))
	if err != nil {
		f.Fatal(err)
	}
	return data
}

func (f folder) write(name string, data []byte) {
	f.Helper()
	if err := os.WriteFile(filepath.Join(f.dir, name), data, 0o600); err != nil {
		f.Fatal(err)
	}
}

func (f folder) certificates(data []byte) []*x509.Certificate {
	f.Helper()
	certificates, err := keyfile.Certificates(data)
	if err != nil {
		f.Fatal(err)
	}
	return certificates
}

func namesOf(certificates []*x509.Certificate) string {
	var names []string
	for _, certificate := range certificates {
		names = append(names, certificate.Subject.CommonName)
	}
	return strings.Join(names, " ")
}

func replace(data []byte, from, to string) []byte {
	return bytes.ReplaceAll(data, []byte(from), []byte(to))
}

func utf16(data []byte) []byte {
	encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(data)
	return encoded
}

// retypings are what editors, shells and web pages do to a PEM file.
var retypings = map[string]func([]byte) []byte{
	"unchanged":       func(text []byte) []byte { return text },
	"CRLF":            func(text []byte) []byte { return replace(text, "\n", "\r\n") },
	"CR":              func(text []byte) []byte { return replace(text, "\n", "\r") },
	"byte order mark": func(text []byte) []byte { return append([]byte("\ufeff"), text...) },
	"UTF-16":          func(text []byte) []byte { return utf16(replace(text, "\n", "\r\n")) },
	"indented":        func(text []byte) []byte { return replace(append([]byte("\n"), text...), "\n", " \n\t  ") },
	"blank lines":     func(text []byte) []byte { return replace(text, "\n", "\n\n") },
	"joined":          func(text []byte) []byte { return bytes.TrimSpace(replace(text, "-----\n-----", "----------")) },
	"with comments":   func(text []byte) []byte { return replace(text, "-----BEGIN", "# Zertifikat f\xfcr: x\n-----BEGIN") },
}

func TestCertificatesInEveryForm(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	both := func(options string) []byte {
		return slices.Concat(f.openssl("x509 -in leaf.crt "+options), f.openssl("x509 -in root.crt "+options))
	}
	f.openssl("pkcs12 -export -in leaf.crt -inkey leaf.key -certfile root.crt -passout pass: -out both.p12")
	forms := map[string][]byte{
		"DER":               both("-outform DER"),
		"with text":         both("-text -subject -fingerprint"),
		"trusted":           both("-trustout -addtrust serverAuth"),
		"with bags and key": f.openssl("pkcs12 -in both.p12 -passin pass: -nodes"),
	}
	const toPKCS7 = "crl2pkcs7 -nocrl -certfile leaf.crt -certfile root.crt"
	bundle := f.openssl(toPKCS7)
	forms["PKCS #7 DER"] = f.openssl(toPKCS7 + " -outform DER")
	forms["PKCS #7 BER"] = asBER(forms["PKCS #7 DER"], 4)
	forms["PKCS #7 of Microsoft"] = replace(bundle, " PKCS7-", " CERTIFICATE-")
	forms["CMS"] = replace(bundle, " PKCS7-", " CMS-")
	forms["PKCS #7 after PEM"] = slices.Concat(f.read("leaf.crt"), f.openssl("crl2pkcs7 -nocrl -certfile root.crt"))
	for name, retype := range retypings {
		forms[name], forms["PKCS #7, "+name] = retype(both("")), retype(bundle)
	}
	for name, data := range forms {
		certificates, err := keyfile.Certificates(data)
		if err != nil || len(certificates) != 2 || !bytes.Equal(slices.Concat(certificates[0].Raw, certificates[1].Raw), forms["DER"]) {
			t.Errorf("%s: got %q, %v; want the leaf and the root", name, namesOf(certificates), err)
		}
	}
}

func TestPrivateKeyInEveryForm(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	for kind, generate := range map[string]string{
		"RSA":     "genrsa -traditional 2048",
		"P-256":   "ecparam -genkey -name prime256v1", // It puts a block of parameters first.
		"P-384":   "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-384",
		"P-521":   "ecparam -genkey -noout -name secp521r1",
		"Ed25519": "genpkey -algorithm ED25519",
	} {
		generated := f.openssl(generate)
		f.write("key", generated)
		forms := map[string][]byte{
			"PKCS #8":             f.openssl("pkcs8 -topk8 -nocrypt -in key"),
			"PKCS #8 DER":         f.openssl("pkcs8 -topk8 -nocrypt -in key -outform DER"),
			"with text":           f.openssl("pkey -in key -text"),
			"after a certificate": slices.Concat(f.read("leaf.crt"), generated),
		}
		if kind != "Ed25519" {
			forms["PKCS #1 or SEC 1"] = f.openssl("pkey -in key -traditional")
			block, _ := pem.Decode(forms["PKCS #1 or SEC 1"])
			forms["PKCS #1 or SEC 1 DER"] = block.Bytes
		}
		for name, retype := range retypings {
			forms[name] = retype(generated)
		}
		want, err := x509.ParsePKIXPublicKey(f.openssl("pkey -in key -pubout -outform DER"))
		if err != nil {
			t.Fatal(err)
		}
		for name, data := range forms {
			if key, err := keyfile.PrivateKey(data); err != nil || !keyfile.SameKey(key.Public(), want) {
				t.Errorf("%s, %s: got another key, or %v", kind, name, err)
			}
		}
	}
}

// The commands in each message are run, and what they make must be readable.
func TestMessageGivesACommandThatConverts(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	const passIn, passOut = " -passin pass:sesame", " -passout pass:sesame"
	want := f.certificates(f.read("leaf.crt"))[0]
	for name, c := range map[string]struct {
		data []byte
		// The commands read file, need options, and write each of makes.
		file, options, makes string
	}{
		"encrypted PKCS #8":     {f.openssl("pkcs8 -topk8 -in leaf.key" + passOut), "encrypted.key", passIn, "tls.key"},
		"encrypted PKCS #8 DER": {f.openssl("pkcs8 -topk8 -in leaf.key -outform DER" + passOut), "encrypted.key", passIn, "tls.key"},
		"encrypted SEC 1":       {f.openssl("ec -in leaf.key -aes256" + passOut), "encrypted.key", passIn, "tls.key"},
		"PKCS #12":              {f.openssl("pkcs12 -export -in leaf.crt -inkey leaf.key" + passOut), "file.p12", passIn, "tls.crt tls.key"},
	} {
		isLeafs := func(role string, data []byte) (bool, error) {
			if role == "tls.key" {
				key, err := keyfile.PrivateKey(data)
				return err == nil && keyfile.SameKey(key.Public(), want.PublicKey), err
			}
			certificates, err := keyfile.Certificates(data)
			return err == nil && certificates[0].Equal(want), err
		}
		f.write(c.file, c.data)
		for role := range strings.FieldsSeq(c.makes) {
			f.write(role, nil)
			_, refusal := isLeafs(role, c.data)
			if refusal == nil {
				t.Fatalf("%s was read as %s", name, role)
			}
			for _, command := range regexp.MustCompile(`openssl ([^&(]+)`).FindAllStringSubmatch(refusal.Error(), -1) {
				f.openssl(command[1] + c.options)
			}
			if ok, err := isLeafs(role, f.read(role)); !ok {
				t.Errorf("%s: following %q gave no usable %s: %v", name, refusal, role, err)
			}
		}
	}
}

func TestUnusableFileIsExplainedWithoutBeingQuoted(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	certificate, key := f.read("leaf.crt"), f.read("leaf.key")
	keyLines := strings.Split(string(key), "\n")
	for name, c := range map[string]struct {
		data                 []byte
		asCertificate, asKey string
	}{
		"nothing":           {nil, "empty", "empty"},
		"a line end":        {[]byte("\n"), "empty", "empty"},
		"a path":            {[]byte("/etc/ssl/ca.crt"), "neither PEM nor DER", "neither PEM nor DER"},
		"a bare body":       {[]byte(keyLines[1]), "bare base64", "bare base64"},
		"encoded twice":     {f.openssl("base64 -in leaf.key"), "decode it once", "decode it once"},
		"on one line":       {replace(key, "\n", " "), "line breaks", "line breaks"},
		"second cut short":  {slices.Concat(certificate, key[:len(key)/2]), "cut short", "cut short"},
		"DER cut short":     {f.openssl("x509 -in leaf.crt -outform DER")[:3], "cut short", "cut short"},
		"PKCS #7 cut short": {f.openssl("crl2pkcs7 -nocrl -certfile leaf.crt -outform DER")[:200], "cut short", "not an RSA"},
		"empty PKCS #7":     {f.openssl("crl2pkcs7 -nocrl"), "no certificate", "no private key"},
		"endless BER":       {append([]byte{0x30, 0x80, 6, 1, 42}, bytes.Repeat([]byte{0x30, 0x80}, 1<<19)...), "damaged", "not an RSA"},
		"a CSR":             {f.openssl("req -new -key leaf.key -subj /CN=x"), "no certificate", "no private key"},
		"a public key":      {f.openssl("pkey -in leaf.key -pubout"), "no certificate", "no private key"},
		"another curve":     {f.openssl("ecparam -genkey -name brainpoolP256r1"), "no certificate", "NIST curve"},
		"cannot sign":       {f.openssl("genpkey -algorithm X25519"), "no certificate", "not an RSA"},
		"mislabelled key":   {replace(key, "PRIVATE KEY", "CERTIFICATE"), "certificate 1 cannot be read", "no private key"},
	} {
		_, certificateErr := keyfile.Certificates(c.data)
		_, keyErr := keyfile.PrivateKey(c.data)
		for i, err := range []error{certificateErr, keyErr} {
			want := []string{c.asCertificate, c.asKey}[i]
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), keyLines[1][48:]) {
				t.Errorf("%s: got %v, want %q and nothing of the input", name, err, want)
			}
		}
	}
}

func TestChainOfOrdersAnyOrder(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.openssl("req -x509 -key leaf.key -subj /CN=former -days 1 -CA intermediate.crt -CAkey intermediate.key -out former.crt")
	key, err := keyfile.PrivateKey(f.read("leaf.key"))
	if err != nil {
		t.Fatal(err)
	}
	for given, want := range map[string]string{
		"leaf":                             "leaf",
		"leaf root intermediate":           "leaf intermediate root",
		"root intermediate leaf":           "leaf intermediate root",
		"intermediate leaf root":           "leaf intermediate root",
		"root leaf intermediate leaf root": "leaf intermediate root",
		"former intermediate leaf":         "leaf intermediate former",
		"root intermediate":                "",
	} {
		var bundle []byte
		for name := range strings.FieldsSeq(given) {
			bundle = append(bundle, f.read(name+".crt")...)
		}
		if chain, err := keyfile.ChainOf(key, f.certificates(bundle)); namesOf(chain) != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q, %v; want %q", given, namesOf(chain), err, want)
		}
	}
}

func TestText(t *testing.T) {
	t.Parallel()
	for given, want := range map[string]string{
		"sesame":                        "sesame",
		"sesame\n  \n":                  "sesame",
		"two\nlines\n":                  "two\nlines",
		"sesame\n":                      "sesame",
		"sesame\r\n\r\n":                "sesame",
		"\ufeffsésame\r\n":              "sésame",
		string(utf16([]byte("sé\r\n"))): "sé",
		" open sesame \n":               " open sesame ",
		"\x00\x01binary\n":              "\x00\x01binary\n",
		"\x9f\xffbinary\r":              "\x9f\xffbinary\r",
	} {
		if got := keyfile.Text([]byte(given)); string(got) != want {
			t.Errorf("Text(%q) = %q, want %q", given, got, want)
		}
	}
}
