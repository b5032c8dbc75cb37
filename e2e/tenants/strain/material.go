package strain

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

func caCertificate(subject, issuer string, key crypto.PublicKey, signer crypto.Signer) *x509.Certificate {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: subject}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, &x509.Certificate{Subject: pkix.Name{CommonName: issuer}}, key, signer)
	if err != nil {
		panic(err)
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		panic(err)
	}
	return certificate
}

// largeBundle is as many roots as fit in a Secret.
var largeBundle = sync.OnceValue(func() (bundle []byte) {
	for len(bundle) < 1_000_000 {
		name := fmt.Sprint("Root ", len(bundle))
		bundle = append(bundle, testca.PEM(caCertificate(name, name, requestKey.Public(), requestKey))...)
	}
	return slices.Clip(bundle)
})

// tangledSigner sends the most certificates that a message may carry. Each certifies all the others,
// so the paths among them are countless, and none ends at an anchor.
func tangledSigner() *pkicmp.Signer {
	signer := &pkicmp.Signer{Key: testca.ECDSAP384.Generate()}
	for range pkicmp.MaxCertificates {
		signer.Chain = append(signer.Chain, caCertificate("Tangled CA", "Tangled CA", signer.Key.Public(), signer.Key))
	}
	return signer
}

// withHugeKey is a root of the same name whose RSA key has half a million bits.
func withHugeKey(root *x509.Certificate) *x509.Certificate {
	modulus := new(big.Int).Lsh(big.NewInt(1), 500_000)
	name := root.Subject.CommonName
	return caCertificate(name, name, &rsa.PublicKey{N: modulus.Add(modulus, big.NewInt(1)), E: 1<<31 - 1}, requestKey)
}

// costlyMAC claims the most work that a message may ask for, and does none of it.
type costlyMAC struct{}

func (costlyMAC) Identify(m *pkicmp.Message) error {
	suite := pkicmp.MACSuite{PBMAC1: true, Derivation: crypto.SHA512, HMAC: crypto.SHA512, Iterations: pkicmp.MaxPBKDF2Work}
	return (&pkicmp.MAC{Suite: suite, Reference: []byte(testca.Reference)}).Identify(m)
}

func (costlyMAC) Protect(_, _ []byte) ([]byte, error) { return make([]byte, crypto.SHA512.Size()), nil }

// paddedCertificates are more than a transaction keeps.
var paddedCertificates = sync.OnceValue(func() (certificates [][]byte) {
	for i := range 20 {
		name := fmt.Sprint(i, strings.Repeat("a", 20<<10))
		certificates = append(certificates, caCertificate(name, "Padding", requestKey.Public(), requestKey).Raw)
	}
	return certificates
})

// largestKeyPair has an RSA key of 16,384 bits. Primes of that size take minutes to find, so its
// factors are none, which shows only when all the work of a signature has been done.
var largestKeyPair = sync.OnceValues(func() (certificate, key []byte) {
	one, e := big.NewInt(1), big.NewInt(65537)
	// 2^8192-1 and 2^8192-2^8190-1 share no factor, and 65537 divides neither less one.
	p := new(big.Int).Sub(new(big.Int).Lsh(one, pkicmp.MaxRSABits/2), one)
	q := new(big.Int).Sub(p, new(big.Int).Lsh(one, 8190))
	pLess1, qLess1 := new(big.Int).Sub(p, one), new(big.Int).Sub(q, one)
	n, d := new(big.Int).Mul(p, q), new(big.Int).ModInverse(e, new(big.Int).Mul(pLess1, qLess1))
	der, err := asn1.Marshal([]*big.Int{new(big.Int), n, e, d, p, q, new(big.Int).Mod(d, pLess1), new(big.Int).Mod(d, qLess1), new(big.Int).ModInverse(q, p)})
	if err != nil {
		panic(err)
	}
	return testca.PEM(caCertificate("Largest", "Largest", &rsa.PublicKey{N: n, E: int(e.Int64())}, requestKey)),
		pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: der})
})
