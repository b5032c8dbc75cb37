package fips

import (
	"crypto/rand"
	"crypto/x509"
	"os/exec"
	"strings"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/e2e/interop"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

func TestDecodeVerifiesMLDSAAndNamesSHA1(t *testing.T) {
	t.Parallel()
	csr := elsewhere(func() ([]byte, error) {
		return x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{SignatureAlgorithm: x509.ECDSAWithSHA1}, testca.ECDSA.Generate())
	})
	signer := testca.New(testca.Options{}).NewClient("Client", testca.MLDSA65).Signer()
	message, err := (&pkicmp.Message{Header: pkicmp.Header{Version: 2}, Body: &pkicmp.PKCS10{DER: csr}}).Seal(signer)
	if err != nil {
		t.Fatal(err)
	}
	plugin, err := sandbox.Program("kubectl-cmp")
	if err != nil {
		t.Fatal(err)
	}
	command := exec.CommandContext(t.Context(), plugin, "decode", interop.File(t, message))
	command.Env = []string{"GODEBUG=fips140=only"}
	output, err := command.CombinedOutput()
	text := strings.Join(strings.Fields(string(output)), " ")
	for _, want := range []string{"ML-DSA-65", `valid under the key of "`, "a signature with SHA-1 is " + pkicmp.ErrFIPS.Error()} {
		if err != nil || !strings.Contains(text, want) {
			t.Fatalf("want %q, got %v:\n%s", want, err, output)
		}
	}
}
