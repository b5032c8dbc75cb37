package fips

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"
	"time"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

func TestApprovedAlgorithmsIssueAndRenew(t *testing.T) {
	type suite struct {
		key        testca.KeyType
		protection harness.SpecEdit
	}
	harness.EachInProcess(t, map[string]suite{
		"PasswordBasedMac": {testca.ECDSA, harness.KUR}, "PBMAC1": {testca.ECDSA, harness.PBMAC1},
		"RSA": {testca.RSA, harness.Signature}, "P-384": {testca.ECDSAP384, harness.Signature},
		"Ed25519": {testca.Ed25519, harness.Signature}, "ML-DSA": {testca.MLDSA65, harness.Signature},
	}, func(_ *testing.T, ns *harness.Namespace, c suite) {
		ca := ns.Serve(testca.New(testca.Options{Key: c.key}), testca.HTTP)
		ca.Client = ca.NewClient("Bootstrap Client", c.key)
		harness.IssueAndRenew(ns.Issuer(ca, harness.IR, c.protection))
		ca.WantMessages("ir certConf kur certConf")
	})
}

func TestResponsesWithOtherAlgorithmsAreRefusedByName(t *testing.T) {
	type response struct {
		protector func(*harness.CA) pkicmp.Protector
		name      string
	}
	mac := func(suite pkicmp.MACSuite, saltLength int) func(*harness.CA) pkicmp.Protector {
		return func(*harness.CA) pkicmp.Protector {
			suite.Iterations = 100
			return elsewhere(func() (*pkicmp.MAC, error) {
				return (&pkicmp.MAC{Suite: suite, Secret: []byte(testca.Password)}).WithSalt(make([]byte, saltLength))
			})
		}
	}
	harness.EachInProcess(t, map[string]response{
		"SHA-1 as the one-way function": {mac(pkicmp.MACSuite{Derivation: crypto.SHA1, HMAC: crypto.SHA256}, 16), "PasswordBasedMac with SHA-1"},
		"HMAC-SHA1":                     {mac(pkicmp.MACSuite{Derivation: crypto.SHA256, HMAC: crypto.SHA1}, 16), "HMAC-SHA-1"},
		"PBKDF2 over SHA-1":             {mac(pkicmp.MACSuite{PBMAC1: true, Derivation: crypto.SHA1, HMAC: crypto.SHA256}, 16), "PBKDF2 over HMAC-SHA-1"},
		"a short salt":                  {mac(pkicmp.MACSuite{PBMAC1: true, Derivation: crypto.SHA256, HMAC: crypto.SHA256}, 8), "salt of 8 bytes"},
		"a SHA-1 signature": {func(ca *harness.CA) pkicmp.Protector {
			return &pkicmp.Signer{Key: ca.Intermediate().Key, Chain: ca.Intermediate().Chain, Digest: crypto.SHA1}
		}, "signature with SHA-1"},
		"a small responder": {smallResponder, "RSA key of 1024 bits"},
	}, func(t *testing.T, ns *harness.Namespace, c response) {
		ca := ns.CA()
		protector := c.protector(ca)
		ca.Configure(func(b *testca.Behavior) { b.After = func(x *testca.Exchange) { x.Protect(protector) } })
		request := ns.Issuer(ca).Request("web")
		request.WaitPending(c.name, pkicmp.ErrFIPS.Error())
		if time.Sleep(25 * time.Hour); request.WaitFailed() == "" || len(ca.Ledger.Enrollments()) > 4 {
			t.Errorf("the request was sent %d times", len(ca.Ledger.Enrollments()))
		}
	})
}

func smallResponder(ca *harness.CA) pkicmp.Protector {
	key := elsewhere(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 1024) })
	certificate, err := ca.Intermediate().Sign(&x509.Certificate{
		PublicKey: key.Public(), Subject: pkix.Name{CommonName: "Responder"}, NotAfter: time.Now().AddDate(1, 0, 0), IsCA: true, BasicConstraintsValid: true,
	})
	if err != nil {
		panic(err)
	}
	return &pkicmp.Signer{Key: key, Chain: []*x509.Certificate{certificate}}
}

func TestCertificateSignedWithSHA1IsNotDelivered(t *testing.T) {
	harness.InProcess(t, func(_ *testing.T, ns *harness.Namespace) {
		ca := ns.CA(harness.Certifying(func(c *x509.Certificate) { c.SignatureAlgorithm = x509.ECDSAWithSHA1 }))
		request := ns.Issuer(ca).Request("web")
		request.WaitPending("SHA1")
		time.Sleep(25 * time.Hour)
		request.WaitFailed("SHA1")
		ca.WantCertificates(testca.Rejected)
	})
}
