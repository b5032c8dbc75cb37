package fips

import (
	"crypto/x509"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/e2e/interop"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
)

func TestFilesFromOpenSSL(t *testing.T) {
	t.Parallel()
	const password = "sesame"
	dir := t.TempDir()
	openssl := func(t *testing.T, arguments string) []byte {
		command := exec.CommandContext(t.Context(), interop.OpenSSL(t), strings.Fields(arguments)...)
		command.Dir, command.Env = dir, []string{"OPENSSL_CONF=" + os.DevNull}
		output, err := command.Output()
		if err != nil {
			t.Fatalf("openssl %s: %v", arguments, err)
		}
		return output
	}
	for name, key := range map[string]string{
		"ec": "ec -pkeyopt ec_paramgen_curve:P-256", "rsa": "rsa:2048", "ed": "ed25519", "ml": "ML-DSA-65",
		"small": "rsa:1024", "three": "rsa:2048 -pkeyopt rsa_keygen_pubexp:3",
	} {
		openssl(t, "req -x509 -nodes -subj /CN=leaf -keyout "+name+".key -out "+name+".crt -newkey "+key)
	}

	const pkcs8, pkcs12 = "pkcs8 -topk8 -in ec.key -passout pass:" + password, "pkcs12 -export -in ec.crt -inkey ec.key -passout pass:" + password
	const csr = "req -new -subj /CN=leaf -key "
	for command, refused := range map[string]string{
		"pkey -in rsa.key": "", "pkey -in ed.key": "", "pkey -in ml.key": "", "pkey -in small.key": "1024 bits", "pkey -in three.key": "exponent 3",
		"x509 -in rsa.crt": "", "x509 -in ml.crt": "", "x509 -in small.crt": "1024 bits", "x509 -in three.crt": "exponent 3",

		csr + "ec.key": "", csr + "ml.key": "", csr + "ec.key -sha1": "SHA-1", csr + "rsa.key -sha1": "SHA-1", csr + "small.key": "1024 bits",

		"ec -aes256 -in ec.key -passout pass:" + password: "MD5",

		pkcs8: "", pkcs8 + " -v2 des3": "3DES", pkcs8 + " -v1 PBE-SHA1-3DES": "3DES",
		pkcs8 + " -v2prf hmacWithSHA1": "SHA-1", pkcs8 + " -saltlen 8": "salt of 8 bytes",

		pkcs12: "", pkcs12 + " -macalg sha1": "", pkcs12 + " -legacy": "RC2",
		pkcs12 + " -certpbe des-ede3-cbc": "3DES", pkcs12 + " -keypbe PBE-SHA1-3DES": "3DES",
	} {
		t.Run(command, func(t *testing.T) {
			var err error
			switch data := openssl(t, command); strings.Fields(command)[0] {
			case "x509":
				_, err = trust.ParseBundle(data)
			case "req":
				_, err = policy.ParseCSR(data)
			case "pkcs12":
				_, _, err = keyfile.PKCS12(data, []byte(password))
			default:
				_, err = keyfile.DecryptedKey(data, []byte(password))
			}
			if refused != "" {
				wantRefused(t, err, refused)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
}

// Other implementations have used SHA-1 in MACs, in signatures and in certificates.
func TestCapturedMessagesAreCheckedOrRefused(t *testing.T) {
	t.Parallel()
	var checked, refused int
	check := func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		if message, parseErr := pkicmp.Parse(data); parseErr == nil {
			if checked++; isRefused(message) {
				refused++
			}
		}
		return err
	}
	for _, variable := range []string{"CMP_CAPTURES", "CMP_VECTORS"} {
		if os.Getenv(variable) == "" && os.Getenv("CI") != "true" {
			t.Skipf("%s is not set", variable)
		}
		if err := filepath.WalkDir(os.Getenv(variable), check); err != nil {
			t.Fatalf("%s: %v", variable, err)
		}
	}
	if refused == 0 || refused == checked {
		t.Errorf("%d of %d messages were refused", refused, checked)
	}
}

func isRefused(message *pkicmp.Message) bool {
	if body, ok := message.Body.(*pkicmp.CertResponses); ok {
		for _, response := range body.Responses {
			pkicmp.NewCertStatus(response.Certificate, 0)
		}
	}
	errs := []error{message.VerifyMAC([]byte("any"))}
	for _, der := range message.ExtraCerts {
		if certificate, err := x509.ParseCertificate(der); err == nil {
			errs = append(errs, message.VerifySignature(certificate.PublicKey))
		}
	}
	return errors.Is(errors.Join(errs...), pkicmp.ErrFIPS)
}
