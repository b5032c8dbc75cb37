package keyfile_test

import (
	"bytes"
	"crypto/mldsa"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
)

func TestMLDSAKeysAsOpenSSLWritesThem(t *testing.T) {
	t.Parallel()
	const form = " -provparam ml-dsa.output_formats="
	f := newFolder(t)
	for _, name := range []string{"ML-DSA-44", "ML-DSA-65", "ML-DSA-87"} {
		f.openssl("req -x509 -newkey " + name + " -nodes -subj /CN=leaf -keyout leaf.key -out leaf.crt")
		want := f.certificates(f.read("leaf.crt"))[0].PublicKey
		for _, command := range []string{
			"pkey", "pkey -outform DER", "pkey" + form + "seed-priv", "pkey" + form + "seed-only", "pkey" + form + "bare-seed", "pkcs8 -topk8" + passOut,
		} {
			if key, err := keyfile.DecryptedKey(f.openssl(command+" -in leaf.key"), []byte(password)); err != nil || !keyfile.SameKey(key.Public(), want) {
				t.Errorf("%s, %s: got another key, or %v", name, command, err)
			}
		}
		for _, seedless := range []string{"priv-only", "bare-priv", "oqskeypair"} {
			_, err := keyfile.PrivateKey(f.openssl("pkey -in leaf.key" + form + seedless))
			wantError(t, name+", "+seedless, err, "lacks the seed")
		}

		key, certificates, err := keyfile.PKCS12(f.openssl("pkcs12 -export -in leaf.crt -inkey leaf.key"+passOut), []byte(password))
		if err != nil || namesOf(certificates) != "leaf" || !keyfile.SameKey(key.Public(), want) {
			t.Fatalf("%s, PKCS #12: got %q, %v", name, namesOf(certificates), err)
		}
		both := f.openssl("pkey -in leaf.key -outform DER")
		both[bytes.Index(both, key.(*mldsa.PrivateKey).Bytes())]++
		_, err = keyfile.PrivateKey(both)
		wantError(t, name+", another seed", err, "do not belong together")
	}
}
