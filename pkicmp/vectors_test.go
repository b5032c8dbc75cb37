package pkicmp

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// requireEnv skips the test without the variable, except in CI.
func requireEnv(t testing.TB, name string) string {
	t.Helper()
	value := os.Getenv(name)
	if value == "" && os.Getenv("CI") == "true" {
		t.Fatalf("%s must be set in CI", name)
	}
	if value == "" {
		t.Skipf("%s is not set", name)
	}
	return value
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// capture is a message made by another implementation, and what verifies it.
type capture struct {
	kind       BodyType
	protection ProtectionKind
	// key is a shared secret, or a signer's file. Empty is the first of extraCerts, or a secret that is not known.
	key string
}

const (
	rustSecret = "1234-5678-1234-5678"
	rustSigner = "rustcrypto/ec384-server-key.crt"
	delayed    = "lightweightcmpra/CrDelayed_downstream_"
	withMAC    = "lightweightcmpra/IrWithMacProtection_downstream_"
)

var captures = map[string]capture{
	"openssl/CR_protected_PBM_1234.der":     {TypeCR, MACProtected, "1234"},
	"openssl/IP_PBM.der":                    {TypeIP, MACProtected, "insta"},
	"openssl/IP_waitingStatus_PBM.der":      {TypeIP, MACProtected, "9pp8-b35i-Xd3Q-udNR"},
	"openssl/IR_protected.der":              {TypeIR, Signed, "openssl/server.crt"},
	"openssl/IR_protected_0_extraCerts.der": {TypeIR, Signed, "openssl/insta.cert.pem"},
	"openssl/IR_rmprotection.der":           {TypeIP, Unprotected, ""},
	"openssl/IR_unprotected.der":            {TypeIR, Unprotected, ""},

	"rustcrypto/ir_req_01.bin":    {TypeIR, MACProtected, rustSecret},
	"rustcrypto/ir_rsp_01.bin":    {TypeIP, Signed, rustSigner},
	"rustcrypto/cr_req_01.bin":    {TypeCR, MACProtected, rustSecret},
	"rustcrypto/cr_rsp_01.bin":    {TypeCP, Signed, rustSigner},
	"rustcrypto/p10cr_req_01.bin": {TypeP10CR, MACProtected, rustSecret},
	"rustcrypto/p10cr_rsp_01.bin": {TypeCP, MACProtected, rustSecret},
	"rustcrypto/kur_req_01.bin":   {TypeKUR, MACProtected, rustSecret},
	"rustcrypto/kur_rsp_01.bin":   {TypeKUP, MACProtected, rustSecret},
	"rustcrypto/rr_req_01.bin":    {TypeRR, MACProtected, rustSecret},
	"rustcrypto/rr_rsp_01.bin":    {TypeRP, MACProtected, rustSecret},
	"rustcrypto/genm_req_01.bin":  {TypeGenM, MACProtected, rustSecret},
	"rustcrypto/genm_rsp_01.bin":  {TypeGenP, MACProtected, rustSecret},

	delayed + "CERT_REQ.PKI":                            {TypeCR, Signed, ""},
	delayed + "POLL_REP.PKI":                            {TypePollRep, Signed, ""},
	delayed + "POLL_REQ.PKI":                            {TypePollReq, Signed, ""},
	delayed + "CERT_REP.PKI":                            {TypeCP, Signed, ""},
	delayed + "CERT_CONFIRM.PKI":                        {TypeCertConf, Signed, ""},
	delayed + "CONFIRM.PKI":                             {TypePKIConf, Signed, ""},
	withMAC + "INIT_REQ.PKI":                            {TypeIR, MACProtected, ""},
	withMAC + "INIT_REP.PKI":                            {TypeIP, Signed, ""},
	withMAC + "CERT_CONFIRM.PKI":                        {TypeCertConf, MACProtected, ""},
	withMAC + "CONFIRM.PKI":                             {TypePKIConf, Signed, ""},
	"lightweightcmpra/Rr_downstream_REVOCATION_REQ.PKI": {TypeRR, Signed, ""},
	"lightweightcmpra/Rr_downstream_REVOCATION_REP.PKI": {TypeRP, Signed, ""},

	"onap/ReturnedFailurePKIMessageBadPassword.der":              {TypeError, Unprotected, ""},
	"onap/ReturnedSuccessPKIMessageWithValidCertificateFile.der": {TypeIP, Signed, ""},
	"pyasn1-alt-modules/certconf_pvno3.der":                      {TypeCertConf, MACProtected, ""},
	"cmp-test-suite/example-cmp-response-accept.der":             {TypeIP, Signed, ""},
	"cmp-test-suite/example-response-p10rp-cert.der":             {TypeCP, Signed, ""},
}

func readVector(t *testing.T, name string) []byte {
	t.Helper()
	return must(os.ReadFile(filepath.Join(requireEnv(t, "CMP_VECTORS"), name)))
}

func parseVector(t *testing.T, name string) *Message {
	t.Helper()
	m, err := Parse(readVector(t, name))
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return m
}

func vectorFiles(folder string) []string {
	return slices.DeleteFunc(must(filepath.Glob(filepath.Join(folder, "*", "*"))), func(path string) bool {
		return !slices.Contains([]string{".der", ".bin", ".PKI"}, filepath.Ext(path))
	})
}

func TestEveryCaptureIsListed(t *testing.T) {
	folder := requireEnv(t, "CMP_VECTORS")
	for _, path := range vectorFiles(folder) {
		if _, listed := captures[filepath.ToSlash(must(filepath.Rel(folder, path)))]; !listed {
			t.Errorf("%s is not tested", path)
		}
	}
}

func TestCapturesDecodeAndVerify(t *testing.T) {
	for name, want := range captures {
		t.Run(name, func(t *testing.T) {
			m := parseVector(t, name)
			if m.Body.Type() != want.kind || m.ProtectionKind() != want.protection {
				t.Fatalf("got a %s with protection %d", m.Body.Type(), m.ProtectionKind())
			}
			if requests, ok := m.Body.(*CertRequests); ok {
				if err := requests.Requests[0].VerifyProof(); err != nil {
					t.Errorf("proof of possession: %v", err)
				}
			}
			verify := func() error { return m.VerifyMAC([]byte(want.key)) }
			switch {
			case want.protection == Signed:
				key := signerOf(t, m, want.key)
				verify = func() error { return m.VerifySignature(key) }
			case want.key == "":
				if m.VerifyMAC([]byte("insta")) == nil {
					t.Error("it verifies under a secret that is not its own")
				}
				return
			}
			if err := verify(); err != nil {
				t.Fatal(err)
			}
			m.covered[len(m.covered)-1] ^= 1
			if verify() == nil {
				t.Error("it still verifies after a change to its body")
			}
		})
	}
}

func signerOf(t *testing.T, m *Message, file string) crypto.PublicKey {
	t.Helper()
	if file == "" {
		return must(x509.ParseCertificate(m.ExtraCerts[0])).PublicKey
	}
	block, _ := pem.Decode(readVector(t, file))
	return must(x509.ParseCertificate(block.Bytes)).PublicKey
}

func TestCapturedCertHashes(t *testing.T) {
	for issuance, confirmation := range map[string]string{
		delayed + "CERT_REP.PKI": delayed + "CERT_CONFIRM.PKI",
		withMAC + "INIT_REP.PKI": withMAC + "CERT_CONFIRM.PKI",
	} {
		response := parseVector(t, issuance).Body.(*CertResponses).Responses[0]
		want := parseVector(t, confirmation).Body.(*CertConfirm).Statuses[0]
		if got := NewCertStatus(response.Certificate, response.ID); !bytes.Equal(got.Hash, want.Hash) || got.ID != want.ID || got.HashAlg != nil {
			t.Errorf("%s: got %+v, want %+v", issuance, got, want)
		}
	}
}

func TestCapturedFields(t *testing.T) {
	response := func(name string) CertResponse { return parseVector(t, name).Body.(*CertResponses).Responses[0] }
	ejbca := "onap/ReturnedSuccessPKIMessageWithValidCertificateFile.der"
	waiting := parseVector(t, "openssl/IP_waitingStatus_PBM.der")
	refusal := parseVector(t, "onap/ReturnedFailurePKIMessageBadPassword.der").Body.(*ErrorReport).StatusInfo
	version3 := parseVector(t, "pyasn1-alt-modules/certconf_pvno3.der")
	for fact, holds := range map[string]bool{
		"EJBCA grants implicitConfirm": parseVector(t, ejbca).Header.ImplicitConfirm(),
		"EJBCA's certReqId":            response(ejbca).ID == 616983213,
		"EJBCA's refusal":              refusal.Status == Rejection && refusal.FailInfo == BadRequest && len(refusal.Text) > 0,
		"waiting, without messageTime": response("openssl/IP_waitingStatus_PBM.der").StatusInfo.Status == Waiting && waiting.Header.Time.IsZero(),
		"caPubs while waiting":         len(waiting.Body.(*CertResponses).CAPubs) > 0,
		"accepted without certificate": response("rustcrypto/ir_rsp_01.bin").Certificate == nil,
		"NULL-DN sender":               parseVector(t, "rustcrypto/p10cr_req_01.bin").Header.Sender.IsEmpty(),
		"oldCertID":                    parseVector(t, "rustcrypto/kur_req_01.bin").Body.(*CertRequests).Requests[0].OldCert != nil,
		"bare certProfile":             parseVector(t, delayed+"CERT_REQ.PKI").Header.CertProfile() != "",
		"version 3 with hashAlg":       version3.Header.Version == 3 && version3.Body.(*CertConfirm).Version() == 3,
		"Insta's suite":                must(parseVector(t, "openssl/IP_PBM.der").MACSuite()) == MACSuite{Derivation: crypto.SHA1, HMAC: crypto.SHA1, Iterations: 1024},
		"Siemens' suite": must(parseVector(t, withMAC+"INIT_REQ.PKI").MACSuite()) ==
			MACSuite{PBMAC1: true, Derivation: crypto.SHA256, HMAC: crypto.SHA256, Iterations: 10000, KeyLength: 4096},
		"the final response echoes the delayed request": bytes.Equal(
			parseVector(t, delayed+"CERT_REP.PKI").Header.RecipNonce, parseVector(t, delayed+"CERT_REQ.PKI").Header.SenderNonce),
	} {
		if !holds {
			t.Errorf("not so: %s", fact)
		}
	}
}

// What we would send is what others sent, byte for byte.
func TestCapturedRequestsEncodeTheSame(t *testing.T) {
	for _, name := range []string{
		"rustcrypto/ir_req_01.bin", "rustcrypto/kur_req_01.bin", "rustcrypto/p10cr_req_01.bin", "rustcrypto/genm_req_01.bin",
		"openssl/IR_protected.der", "openssl/IP_PBM.der", "pyasn1-alt-modules/certconf_pvno3.der",
		delayed + "POLL_REQ.PKI", delayed + "CERT_CONFIRM.PKI", "lightweightcmpra/Rr_downstream_REVOCATION_REQ.PKI",
	} {
		m := parseVector(t, name)
		want := m.covered
		if requests, ok := m.Body.(*CertRequests); ok {
			requests.Requests[0].signed = encode(requests.Requests[0].marshalRequest)
		}
		if must(m.Seal(nil)); !bytes.Equal(m.covered, want) {
			t.Errorf("%s:\n got %x\nwant %x", name, m.covered, want)
		}
	}
}
