package keyfile_test

import (
	"bytes"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"math/big"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/cryptobyte"
	cbasn1 "golang.org/x/crypto/cryptobyte/asn1"

	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
)

const (
	password = "sésame"
	passOut  = " -passout pass:" + password
)

// asBER writes DER again as Bouncy Castle does, down to a depth: with indefinite lengths, and with
// long strings in pieces.
func asBER(s cryptobyte.String, depth int) (ber []byte) {
	for !s.Empty() {
		var whole, content cryptobyte.String
		var tag cbasn1.Tag
		s.ReadAnyASN1Element(&whole, &tag)
		rest := whole
		rest.ReadAnyASN1(&content, &tag)
		switch {
		case depth > 0 && tag == tag.Constructed():
			ber = slices.Concat(ber, []byte{byte(tag), 0x80}, asBER(content, depth-1), []byte{0, 0})
		case depth > 0 && len(content) > 100 && (tag == cbasn1.OCTET_STRING || tag == cbasn1.Tag(0).ContextSpecific()):
			if inner := content; inner.SkipASN1(cbasn1.SEQUENCE) && inner.Empty() {
				content = asBER(content, depth-1)
			}
			ber = append(ber, byte(tag.Constructed()), 0x80)
			for piece := range slices.Chunk(content, 100) {
				ber = append(append(ber, byte(cbasn1.OCTET_STRING), byte(len(piece))), piece...)
			}
			ber = append(ber, 0, 0)
		default:
			ber = append(ber, whole...)
		}
	}
	return ber
}

func wantError(t *testing.T, name string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), password) {
		t.Errorf("%s: got %v, want %q and not the password", name, err, want)
	}
}

func TestDecryptedKeyInEveryForm(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	want := f.certificates(f.read("leaf.crt"))[0].PublicKey
	forms := map[string][]byte{}
	for _, command := range []string{
		"pkcs8 -topk8", "pkcs8 -topk8 -outform DER", "pkcs8 -topk8 -v2 des3", "pkcs8 -topk8 -v2 aes-128-cbc -v2prf hmacWithSHA1",
		"pkcs8 -topk8 -v2 aes-192-cbc -v2prf hmacWithSHA512", "pkcs8 -topk8 -v1 PBE-SHA1-3DES", "ec -aes256", "ec -des3",
	} {
		forms[command] = f.openssl(command + " -in leaf.key" + passOut)
	}
	for name, retype := range retypings {
		forms["PKCS #8, "+name], forms["traditional, "+name] = retype(forms["pkcs8 -topk8"]), retype(forms["ec -aes256"])
	}
	for name, data := range forms {
		if key, err := keyfile.DecryptedKey(data, []byte(password)); err != nil || !keyfile.SameKey(key.Public(), want) {
			t.Errorf("%s: got another key, or %v", name, err)
		}
		_, err := keyfile.DecryptedKey(data, nil)
		wantError(t, name, err, "passwordKey")
		if _, err := keyfile.DecryptedKey(data, []byte("wrong")); !errors.Is(err, keyfile.ErrPassword) {
			t.Errorf("%s: a wrong password got %v", name, err)
		}
	}
	if _, err := keyfile.DecryptedKey(f.read("leaf.key"), []byte(password)); err != nil {
		t.Errorf("a password beside a plain key: %v", err)
	}
}

func TestPKCS12InEveryForm(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.openssl("req -x509 -newkey rsa:2048 -nodes -subj /CN=leaf -CA intermediate.crt -CAkey intermediate.key -keyout leaf.key -out leaf.crt")
	const export = "pkcs12 -export -in leaf.crt -inkey leaf.key -certfile intermediate.crt "
	check := func(name string, data, password []byte) {
		key, certificates, err := keyfile.PKCS12(data, password)
		if err != nil || namesOf(certificates) != "leaf intermediate" || !keyfile.SameKey(key.Public(), certificates[0].PublicKey) {
			t.Errorf("%s: got %q, %v", name, namesOf(certificates), err)
		}
	}
	for _, options := range []string{
		"", "-legacy", "-legacy -descert", "-macalg sha384 -name client", "-nomac -certpbe aes-128-cbc", "-certpbe NONE", "-keypbe NONE",
	} {
		data := f.openssl(export + options + passOut)
		check(options, data, []byte(password))
		check("BER "+options, asBER(data, 10), []byte(password))
		_, _, err := keyfile.PKCS12(data, nil)
		wantError(t, options, err, "passwordKey")
		// With the key in the clear, one wrong password in 256 gives valid padding, and another message.
		if _, _, err := keyfile.PKCS12(data, []byte("wrong")); !errors.Is(err, keyfile.ErrPassword) && (err == nil || options != "-keypbe NONE") {
			t.Errorf("%s: a wrong password got %v", options, err)
		}
		check("no password "+options, f.openssl(export+options+" -passout pass:"), nil)
	}
}

func TestUnusablePKCS12IsExplained(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	const export = "pkcs12 -export -in leaf.crt -inkey leaf.key -out file.p12" + passOut
	made := func(options string) []byte {
		f.openssl(export + options)
		return f.read("file.p12")
	}
	whole := made("")
	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"encoded twice":  {f.openssl("base64 -in file.p12"), "decode it once"},
		"PEM":            {f.read("leaf.crt"), "certificateKey"},
		"nothing":        {nil, "not a PKCS #12 file"},
		"cut short":      {whole[:len(whole)/2], "cut short"},
		"too large":      {slices.Concat(whole, make([]byte, 1<<20)), "too large"},
		"no key":         {made(" -nokeys"), "one private key"},
		"no certificate": {made(" -nocerts"), "certificate missing"},
		"another cipher": {made(" -keypbe camellia-128-cbc"), "encrypt it again"},
	} {
		_, _, err := keyfile.PKCS12(c.data, []byte(password))
		wantError(t, name, err, c.want)
	}
}

// Each of these would take seconds or minutes to work on.
func TestWorkIsBoundedBeforeItIsDone(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	// OpenSSL is spared the work too: it writes a count of the same length, which is then raised.
	costly := func(command string) []byte {
		return replace(f.openssl(command+" -iter 32768"+passOut), "\x02\x03\x00\x80\x00", "\x02\x03\x7f\xff\xff")
	}
	for _, options := range []string{"", " -v1 PBE-SHA1-3DES"} {
		_, err := keyfile.DecryptedKey(costly("pkcs8 -topk8 -in leaf.key -outform DER"+options), []byte(password))
		wantError(t, "PKCS #8"+options, err, "600000 iterations")
	}
	for _, options := range []string{" -keypbe NONE", " -certpbe NONE", " -legacy -keypbe NONE"} {
		_, _, err := keyfile.PKCS12(costly("pkcs12 -export -in leaf.crt -inkey leaf.key"+options), []byte(password))
		wantError(t, "PKCS #12"+options, err, "600000 iterations")
	}
	_, err := keyfile.DecryptedKey(f.openssl("pkcs8 -topk8 -scrypt -in leaf.key"+passOut), []byte(password))
	wantError(t, "scrypt", err, "encrypt it again")

	small, large := big.NewInt(65537), new(big.Int).SetBytes(bytes.Repeat([]byte{0x7f}, 9000))
	for name, numbers := range map[string][]*big.Int{
		"a large modulus":          {new(big.Int), large, small, small, small, small, small, small, small},
		"a large prime":            {new(big.Int), small, small, small, large, small, small, small, small},
		"values left to calculate": {new(big.Int), small, small, small, small, small},
	} {
		pkcs1, err := asn1.Marshal(numbers)
		if err != nil {
			t.Fatal(err)
		}
		pkcs8, err := asn1.Marshal(struct {
			Version   int
			Algorithm []asn1.ObjectIdentifier
			Key       []byte
		}{0, []asn1.ObjectIdentifier{{1, 2, 840, 113549, 1, 1, 1}}, pkcs1})
		if err != nil {
			t.Fatal(err)
		}
		for _, der := range [][]byte{pkcs1, pkcs8} {
			_, err = keyfile.PrivateKey(der)
			wantError(t, name, err, "16384 bits")
			block, _ := x509.EncryptPEMBlock(bytes.NewReader(make([]byte, 16)), "PRIVATE KEY", der, []byte(password), x509.PEMCipherAES128) //nolint:staticcheck // Users have such files.
			_, err = keyfile.DecryptedKey(pem.EncodeToMemory(block), []byte(password))
			wantError(t, name+", encrypted", err, "16384 bits")
		}
	}
}

func TestNoDamageCausesAPanic(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	const export = "pkcs12 -export -in leaf.crt -inkey leaf.key -iter 1" + passOut
	for _, whole := range [][]byte{
		f.openssl(export), asBER(f.openssl(export+" -legacy"), 10), f.openssl("pkcs8 -topk8 -in leaf.key -outform DER -iter 1" + passOut),
		asBER(f.openssl("crl2pkcs7 -nocrl -certfile leaf.crt -outform DER"), 4),
	} {
		for i := range whole {
			for _, flip := range []byte{0x01, 0x20, 0x80} {
				data := slices.Clone(whole)
				data[i] ^= flip
				if key, certificates, err := keyfile.PKCS12(data, []byte(password)); err == nil && (key == nil || len(certificates) == 0) {
					t.Fatalf("byte %d: neither a credential nor an error", i)
				}
				if key, err := keyfile.DecryptedKey(data, []byte(password)); (err == nil) == (key == nil) {
					t.Fatalf("byte %d: got %T and %v", i, key, err)
				}
				if certificates, err := keyfile.Certificates(data); (err == nil) == (len(certificates) == 0) {
					t.Fatalf("byte %d: got %d certificates and %v", i, len(certificates), err)
				}
			}
		}
	}
}
