package pkicmp

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha3"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

var testKeys = sync.OnceValue(func() map[string]crypto.Signer {
	return map[string]crypto.Signer{
		"RSA":     must(rsa.GenerateKey(rand.Reader, 2048)),
		"P-256":   must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)),
		"P-384":   must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)),
		"P-521":   must(ecdsa.GenerateKey(elliptic.P521(), rand.Reader)),
		"Ed25519": ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)),
	}
})

func selfSigned(key crypto.Signer, algorithm x509.SignatureAlgorithm) *x509.Certificate {
	template := &x509.Certificate{RawSubject: CommonName("signer"), SubjectKeyId: []byte("key"), SignatureAlgorithm: algorithm}
	return must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))))
}

// algorithmOf is the certificate's signatureAlgorithm, as crypto/x509 encoded it.
func algorithmOf(certificate *x509.Certificate) []byte {
	s := cryptobyte.String(certificate.Raw)
	s.ReadASN1(&s, asn1.SEQUENCE)
	s.SkipASN1(asn1.SEQUENCE)
	return must(readSequence(&s))
}

func TestMACKnownAnswers(t *testing.T) {
	salt := must(hex.DecodeString("000102030405060708090a0b0c0d0e0f"))
	for pbmac1, want := range map[bool]string{
		false: "e5cacb6d41c32dc0d26ea36fce6b7e4a20072a7ea8dd1e0bcaf4b4ffacf7aaad",
		true:  "50c7f7f6c308c5e165fd6b0a1741b38a53705d0fc753276f1d3c4b497b7f2dec",
	} {
		suite := MACSuite{PBMAC1: pbmac1, Derivation: crypto.SHA256, HMAC: crypto.SHA256, Iterations: 1000}
		if got := must((&MAC{Secret: []byte("secret")}).Protect(must(suite.Identifier(salt)), []byte("abc"))); hex.EncodeToString(got) != want {
			t.Errorf("%s: got %x", suite, got)
		}
	}
}

func TestEveryMACSuiteVerifies(t *testing.T) {
	hashes := []crypto.Hash{crypto.SHA1, crypto.SHA256, crypto.SHA384, crypto.SHA512}
	for _, derivation := range hashes {
		for _, hmac := range hashes {
			for _, keyLength := range []int{0, hmac.Size()} {
				mac := testMAC()
				mac.Suite = MACSuite{PBMAC1: keyLength > 0, Derivation: derivation, HMAC: hmac, Iterations: 100, KeyLength: keyLength}
				m := must(Parse(must((&Message{Body: &Confirmed{}}).Seal(mac))))
				if must(m.MACSuite()) != mac.Suite || m.VerifyMAC(mac.Secret) != nil || !errors.Is(m.VerifyMAC([]byte("other")), ErrMACMismatch) {
					t.Errorf("%s does not come back", mac.Suite)
				}
			}
		}
	}
}

// The cases far over a limit would run for hours if they were not refused first.
func TestMACWorkIsRefusedBeforehand(t *testing.T) {
	for name, test := range map[string]struct {
		suite MACSuite
		salt  int
		want  string
	}{
		"rounds at the limit":       {suite: MACSuite{Iterations: MaxIterations}},
		"rounds over it":            {suite: MACSuite{Iterations: MaxIterations + 1}, want: "limit"},
		"endless rounds":            {suite: MACSuite{Iterations: math.MaxInt}, want: "limit"},
		"no rounds":                 {suite: MACSuite{}, want: "iterationCount"},
		"PBKDF2 as Siemens has it":  {suite: MACSuite{PBMAC1: true, Iterations: 10000, KeyLength: 4096}},
		"PBKDF2 rounds":             {suite: MACSuite{PBMAC1: true, Iterations: MaxPBKDF2Work + 1}, want: "limit"},
		"PBKDF2 rounds times block": {suite: MACSuite{PBMAC1: true, Iterations: MaxPBKDF2Work/2 + 1, KeyLength: 33}, want: "limit"},
		"PBKDF2 that overflows":     {suite: MACSuite{PBMAC1: true, Iterations: math.MaxInt, KeyLength: math.MaxInt}, want: "limit"},
		"a key that can be guessed": {suite: MACSuite{PBMAC1: true, Iterations: 100, KeyLength: 1}, want: "keyLength"},
		"a salt hashed per block":   {suite: MACSuite{PBMAC1: true, Iterations: 1, KeyLength: 1 << 16}, salt: 1 << 20, want: "limit"},
	} {
		test.suite.Derivation, test.suite.HMAC = crypto.SHA256, crypto.SHA256
		m := Message{Header: Header{ProtectionAlg: must(test.suite.Identifier(make([]byte, test.salt)))}}
		if err := m.VerifyMAC([]byte("secret")); errors.Is(err, ErrMACMismatch) != (test.want == "") || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestSignaturesAndProofs(t *testing.T) {
	for _, test := range []struct {
		key    string
		digest crypto.Hash
		want   x509.SignatureAlgorithm
	}{
		{"RSA", 0, x509.SHA256WithRSA}, {"RSA", crypto.SHA512, x509.SHA512WithRSA},
		{"P-256", 0, x509.ECDSAWithSHA256}, {"P-384", 0, x509.ECDSAWithSHA384}, {"P-521", 0, x509.ECDSAWithSHA512},
		{"P-384", crypto.SHA256, x509.ECDSAWithSHA256}, {"Ed25519", 0, x509.PureEd25519}, {"Ed25519", crypto.SHA384, x509.PureEd25519},
	} {
		t.Run(fmt.Sprint(test.key, " ", test.want), func(t *testing.T) {
			key := testKeys()[test.key]
			certificate := selfSigned(key, test.want)
			request := CertRequest{Template: Template{Subject: certificate.RawSubject, PublicKey: certificate.RawSubjectPublicKeyInfo}}
			if err := request.Prove(key, test.digest); err != nil {
				t.Fatal(err)
			}
			m := &Message{Body: &CertRequests{Kind: TypeKUR, Requests: []CertRequest{request}}}
			m = must(Parse(must(m.Seal(&Signer{Key: key, Chain: []*x509.Certificate{certificate}, Digest: test.digest}))))

			if !bytes.Equal(m.Header.ProtectionAlg, algorithmOf(certificate)) || string(m.Header.SenderKID) != "key" ||
				m.Header.Sender.String() != "CN=signer" || !bytes.Equal(m.ExtraCerts[0], certificate.Raw) {
				t.Errorf("the signer is misnamed in %+v", m.Header)
			}
			if err := certificate.CheckSignature(test.want, m.protectedPart(), m.Protection); err != nil {
				t.Errorf("crypto/x509 disagrees: %v", err)
			}
			for name, other := range testKeys() {
				if err := m.VerifySignature(other.Public()); (err == nil) != (name == test.key) {
					t.Errorf("with the %s key: %v", name, err)
				}
			}
			received := m.Body.(*CertRequests).Requests[0]
			if err := received.VerifyProof(); err != nil {
				t.Error(err)
			}
			if received.signed[len(received.signed)-1] ^= 1; received.VerifyProof() == nil {
				t.Error("the proof holds for a changed request")
			}
		})
	}
}

// A certificate made by crypto/x509 is an independent sample of a signature algorithm.
func TestSchemesAndCertHashes(t *testing.T) {
	for _, test := range []struct {
		key       string
		algorithm x509.SignatureAlgorithm
		hash      crypto.Hash
	}{
		{"RSA", x509.SHA256WithRSAPSS, crypto.SHA256}, {"RSA", x509.SHA384WithRSAPSS, crypto.SHA384}, {"RSA", x509.SHA512WithRSAPSS, crypto.SHA512},
		{"RSA", x509.SHA384WithRSA, crypto.SHA384}, {"P-384", x509.ECDSAWithSHA256, crypto.SHA256}, {"Ed25519", x509.PureEd25519, crypto.SHA512},
	} {
		c := selfSigned(testKeys()[test.key], test.algorithm)
		if err := verifySignature(c.PublicKey, algorithmOf(c), c.RawTBSCertificate, c.Signature); err != nil {
			t.Errorf("%s: %v", test.algorithm, err)
		}
		if err := verifySignature(c.PublicKey, algorithmOf(c), c.Raw, c.Signature); !errors.Is(err, ErrSignatureMismatch) {
			t.Errorf("%s over other data: %v", test.algorithm, err)
		}
		if status := NewCertStatus(c.Raw, 0); !bytes.Equal(status.Hash, sum(test.hash, c.Raw)) || status.HashAlg != nil {
			t.Errorf("%s: certHash is not %s", test.algorithm, test.hash)
		}
	}

	signedWith := func(id oid) []byte {
		return wrap(asn1.SEQUENCE, append(wrap(asn1.SEQUENCE, nil), encode(Info{Type: id}.marshal)...))
	}
	ed448, mlDSA := signedWith(oid{1, 3, 101, 113}), signedWith(oid{2, 16, 840, 1, 101, 3, 4, 3, 18})
	if status := NewCertStatus(ed448, 0); !bytes.Equal(status.Hash, sha3.SumSHAKE256(ed448, 64)) || status.HashAlg != nil {
		t.Errorf("Ed448: %+v", status)
	}
	confirm := CertConfirm{Statuses: []CertStatus{NewCertStatus(mlDSA, 0)}}
	if status := confirm.Statuses[0]; !bytes.Equal(status.Hash, sum(crypto.SHA256, mlDSA)) ||
		hex.EncodeToString(status.HashAlg) != "300b0609608648016503040201" || confirm.Version() != 3 {
		t.Errorf("ML-DSA: %+v", status)
	}
}

func TestHugeRSAKeyIsRefused(t *testing.T) {
	key := &rsa.PublicKey{N: new(big.Int).Lsh(big.NewInt(1), MaxRSABits), E: 65537}
	if err := verifySignature(key, must(signatureAlgorithmFor(key, 0)), nil, nil); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Error(err)
	}
}

func TestProtectorsPrintNoSecret(t *testing.T) {
	mac, key := testMAC(), testKeys()["Ed25519"]
	signer := &Signer{Key: key, Chain: []*x509.Certificate{selfSigned(key, 0)}}
	want := `PasswordBasedMac with SHA-256, 100 iterations and HMAC-SHA-256; a signature by "CN=signer"`
	if got := fmt.Sprintf("%+v; %+v", mac, signer); got != want {
		t.Error(got)
	}
}

func TestKeptSaltProtectsLikeAFreshOne(t *testing.T) {
	for _, pbmac1 := range []bool{false, true} {
		suite := MACSuite{PBMAC1: pbmac1, Derivation: crypto.SHA256, HMAC: crypto.SHA384, Iterations: 100}
		kept, fresh := &MAC{Suite: suite, Secret: []byte("secret")}, &MAC{Suite: suite, Secret: []byte("secret")}
		if err := kept.KeepSalt(); err != nil {
			t.Fatal(err)
		}
		seal := func(protector Protector) *Message {
			return must(Parse(must((&Message{Body: &Confirmed{}}).Seal(protector))))
		}
		first, second, other := seal(kept), seal(kept), seal(fresh)
		if err := second.VerifyMAC(kept.Secret); err != nil || !bytes.Equal(first.Header.ProtectionAlg, second.Header.ProtectionAlg) {
			t.Errorf("%s: the second message has another salt, or does not verify: %v", suite, err)
		}
		// As after a restart, when a stored request has an earlier salt.
		if sealed := other.Raw; !bytes.Equal(must(other.Reseal(kept)), sealed) {
			t.Errorf("%s: the kept key was used for another salt", suite)
		}
	}
}
