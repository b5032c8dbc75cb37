package trust_test

import (
	"crypto/x509"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
)

// ending is what the README of the hierarchies gives as a folder's right result.
type ending struct {
	// tlsCrt is the common names in tls.crt, if it is issued.
	tlsCrt string
	// roots is how many of the anchors, each alone, verify tls.crt.
	roots               int
	skipped, forbidding string
	// refusal is the parts of the message, otherwise.
	refusal    []string
	constraint bool
}

const usualChain = "web.example.com, Field Issuing"

var endings = map[string]ending{
	"chain-as-trust":     {tlsCrt: usualChain, roots: 1},
	"pkcs7":              {tlsCrt: usualChain, roots: 1},
	"bundle-negative":    {tlsCrt: usualChain, roots: 1, skipped: "Unrelated Old Root"},
	"nc-dirname":         {tlsCrt: usualChain, roots: 1},
	"cross-both":         {tlsCrt: usualChain + ", Field Root", roots: 2},
	"eku-server":         {tlsCrt: usualChain, roots: 1, forbidding: "Field Issuing"},
	"nc-dirname-outside": {refusal: []string{"Field Issuing", "O=Elsewhere", `permitted directoryName "O=Example"`}, constraint: true},
	"issuing-negative":   {refusal: []string{"Field Issuing", "negative serial"}},
	"issuing-brainpool":  {refusal: []string{"Field Issuing", "elliptic curve"}},
	"issuing-underscore": {refusal: []string{"Field_Issuing", "PrintableString"}},
	"pss-key":            {refusal: []string{"Field Root", "RSASSA-PSS"}},
	"string-type":        {refusal: []string{"Field Issuing", "string type"}},
}

func TestEveryHierarchyEndsAsItsREADMESays(t *testing.T) {
	t.Parallel()
	folders := must(filepath.Glob(filepath.Join(requireEnv(t, "CMP_HIERARCHIES"), "*", "offered.pem")))
	if len(folders) != len(endings) {
		t.Fatalf("found %d hierarchies, and know the endings of %d", len(folders), len(endings))
	}
	for _, file := range folders {
		folder := filepath.Dir(file)
		t.Run(filepath.Base(folder), func(t *testing.T) {
			want := endings[filepath.Base(folder)]
			trustFile := must(os.ReadFile(must(filepath.Glob(filepath.Join(folder, "trust.*")))[0]))
			offered, anchors := must(keyfile.RawCertificates(must(os.ReadFile(file)))), must(keyfile.RawCertificates(trustFile))

			chain, skipped, err := verifyFiles(trustFile, offered)
			if want.refusal != nil {
				wantError(t, err, want.refusal...)
				_, isConstraint := errors.AsType[*trust.ConstraintError](err)
				if err == nil || isConstraint != want.constraint || strings.Contains(err.Error(), "missing") {
					t.Errorf("got %T: %v", err, err)
				}
				// The others are sound to OpenSSL, and it is only Go that cannot use them.
				if verdict := opensslVerify(t, offered, anchors); (verdict != "") != want.constraint {
					t.Errorf("OpenSSL says %q", verdict)
				}
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			if got := commonNames(chain.Certificates...); got != want.tlsCrt || commonNames(chain.Root) != "Field Root" || chain.Root.CheckSignatureFrom(chain.Root) != nil {
				t.Errorf("tls.crt is %s, and ca.crt %s", got, chain.Root.Subject)
			}
			if !strings.Contains(skipped, want.skipped) || (skipped == "") != (want.skipped == "") {
				t.Errorf("skipped %q, want %q", skipped, want.skipped)
			}
			roots := 0
			for _, anchor := range anchors {
				if opensslVerify(t, rawOf(chain.Certificates...), [][]byte{anchor}) == "" {
					roots++
				}
			}
			if roots != want.roots {
				t.Errorf("OpenSSL verifies tls.crt against %d roots, want %d", roots, want.roots)
			}
			forbidding := commonNames(chain.Forbids(x509.ExtKeyUsageClientAuth))
			verdict := opensslVerify(t, rawOf(chain.Certificates...), rawOf(chain.Root), "-purpose", "sslclient")
			if forbidding != want.forbidding || (verdict == "") != (forbidding == "") {
				t.Errorf("clientAuth is forbidden by %q, want %q; OpenSSL says %q", forbidding, want.forbidding, verdict)
			}
		})
	}
}

func verifyFiles(trustFile []byte, offered [][]byte) (chain *trust.Chain, skipped string, err error) {
	anchors, err := trust.ParseBundle(trustFile)
	if err != nil {
		return nil, "", err
	}
	leaf, err := trust.ParseCertificate(offered[0])
	if err != nil {
		return nil, "", err
	}
	chain, err = trust.Store{Anchors: anchors}.Verify(leaf, offered[1:], now, nil)
	return chain, strings.Join(anchors.Skipped, "; "), err
}

func commonNames(certificates ...*x509.Certificate) string {
	var names []string
	for _, certificate := range certificates {
		if certificate != nil {
			names = append(names, certificate.Subject.CommonName)
		}
	}
	return strings.Join(names, ", ")
}
