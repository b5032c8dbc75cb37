package interop_test

import (
	"crypto/x509"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cmp-issuer/cmp-issuer/e2e/interop"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
)

// In the other tests Go makes the certificates and the CSRs, and OpenSSL judges them.
func TestMLDSAChainAndCSRFromOpenSSL(t *testing.T) {
	dir := t.TempDir()
	for _, arguments := range []string{
		"req -x509 -newkey ML-DSA-87 -keyout root.key -out root.crt -subj /CN=Root -addext basicConstraints=critical,CA:TRUE",
		"req -x509 -newkey ML-DSA-65 -keyout ca.key -out ca.crt -subj /CN=CA -addext basicConstraints=critical,CA:TRUE -CA root.crt -CAkey root.key",
		"req -new -newkey ML-DSA-44 -keyout leaf.key -out leaf.csr -subj /CN=leaf",
		"req -in leaf.csr -out leaf.crt -CA ca.crt -CAkey ca.key",
	} {
		command := exec.CommandContext(t.Context(), interop.OpenSSL(t), strings.Fields(arguments+" -nodes -config "+os.DevNull)...)
		command.Dir = dir
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("openssl %s: %v\n%s", arguments, err, output)
		}
	}
	read := func(name string) []byte {
		data, _ := os.ReadFile(filepath.Join(dir, name)) // Its parser refuses an empty file.
		return data
	}
	bundle := func(name string) *trust.Bundle {
		bundle, err := trust.ParseBundle(read(name))
		if err != nil {
			t.Fatal(err)
		}
		return bundle
	}

	offered := pkicmp.RawCertificates(bundle("ca.crt").Certificates)
	chain, err := trust.Store{Anchors: bundle("root.crt")}.Verify(bundle("leaf.crt").Certificates[0], offered, time.Now(), &trust.Budget{})
	if err != nil || len(chain.Certificates) != 2 {
		t.Errorf("the chain: %v", err)
	}
	if csr, err := policy.ParseCSR(read("leaf.csr")); err != nil || csr.SignatureAlgorithm != x509.MLDSA44 {
		t.Errorf("the CSR: %v", err)
	}
}
