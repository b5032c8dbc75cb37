package main

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"unicode"

	xunicode "golang.org/x/text/encoding/unicode"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/decode"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// sharedFolder skips the test without the variable, except in CI.
func sharedFolder(t testing.TB, variable string) string {
	t.Helper()
	folder := os.Getenv(variable)
	if folder == "" && os.Getenv("CI") == "true" {
		t.Fatalf("%s must be set in CI", variable)
	} else if folder == "" {
		t.Skipf("%s is not set", variable)
	}
	return folder
}

func realMessages(t testing.TB) (paths []string) {
	for _, variable := range []string{"CMP_CAPTURES", "CMP_VECTORS"} {
		before := len(paths)
		must(t, filepath.WalkDir(sharedFolder(t, variable), func(path string, _ fs.DirEntry, err error) error {
			if slices.Contains([]string{".der", ".bin", ".PKI"}, filepath.Ext(path)) {
				paths = append(paths, path)
			}
			return err
		}))
		if len(paths) == before {
			t.Fatalf("%s holds no message", variable)
		}
	}
	return paths
}

func contentOf(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func TestDecodePrintsEveryRealMessage(t *testing.T) {
	t.Parallel()
	for _, path := range realMessages(t) {
		message, err := pkicmp.Parse(contentOf(t, path))
		must(t, err)
		output := plugin(t, 0, "decode", path)
		want := []string{fmt.Sprintf("body %s", message.Body.Type()), fmt.Sprintf("%x", message.Header.TransactionID)}
		for _, certificate := range message.ExtraCerts {
			want = append(want, pkicmp.SerialOf(certificate))
		}
		switch body := message.Body.(type) {
		case *pkicmp.ErrorReport:
			want = append(want, "status "+body.StatusInfo.Status.String(), body.StatusInfo.FailInfo.String())
		case *pkicmp.CertResponses:
			if certificate := body.Responses[0].Certificate; certificate != nil {
				want = append(want, "serialNumber "+pkicmp.SerialOf(certificate))
			}
		case *pkicmp.CertRequests, *pkicmp.PKCS10:
			want = append(want, "publicKey")
		}
		wantText(t, output, want...)
		if strings.Contains(output, "unreadable") || strings.Contains(output, "NOT valid") {
			t.Errorf("a part of it is misread:\n%s", output)
		}
		if len(message.Protection) > 0 && strings.Contains(output, fmt.Sprintf("%x", message.Protection[:8])) {
			t.Errorf("%s: the protection is printed", path)
		}
	}
}

func TestDecodeNamesWhatAnEngineerLooksFor(t *testing.T) {
	t.Parallel()
	captures, vectors := sharedFolder(t, "CMP_CAPTURES"), sharedFolder(t, "CMP_VECTORS")
	wantText(t, plugin(t, 0, "decode", captures+"/ejbca-7.11.0/client-mode"),
		"01b-cp.der: cp (accepted), 3988 bytes", "protectionAlg PasswordBasedMac salt 7ea5a95199a0adf8f48e1e448bf5de48 owf SHA-256 iterationCount 1024 mac HMAC-SHA-256",
		`senderKID "e-client-doc.example.com"`, "extKeyUsage clientAuth, emailProtection", "keyUsage digitalSignature, keyEncipherment (critical)",
		`valid under the key of "O=Example,CN=Example Issuing CA 1" in extraCerts[0]`, "serial 72B6C27F19A564D745D817DC475E22894106C718, as above",
		"oldCertID issuer O=Example,CN=Example Issuing CA 1 serialNumber 443FDF5112D125C8211AE1EEF196B660CC03FFE7 popo signature, sha256WithRSAEncryption, valid")
	wantText(t, plugin(t, 0, "decode", vectors+"/lightweightcmpra"), "PBMAC1 with PBKDF2", "keyLength 4096", `certProfile "certProfileForRr"`, "checkAfter 1 s", "reasonCode")
	request := vectors + "/openssl/CR_protected_PBM_1234.der"
	wantText(t, plugin(t, 0, "decode", request, "--password-file", save(t, t.TempDir(), "right", []byte("1234\n"))), "valid under the password")
	wantText(t, plugin(t, 0, "decode", request, "--password-file", save(t, t.TempDir(), "wrong", []byte("4321\n"))), "NOT valid: its MAC does not match")
}

func anError(t testing.TB, text string) []byte {
	message := &pkicmp.Message{
		Header: pkicmp.Header{Version: 2, TransactionID: []byte{0xab, 0xcd}},
		Body:   &pkicmp.ErrorReport{StatusInfo: pkicmp.StatusInfo{Status: pkicmp.Rejection, FailInfo: pkicmp.BadPOP, Text: []string{text}}},
	}
	der, err := message.Seal(nil)
	must(t, err)
	return der
}

func TestDecodeTakesEveryForm(t *testing.T) {
	t.Parallel()
	der := anError(t, "no \x1b[31mproof\n")
	encoded := base64.StdEncoding.EncodeToString(der)
	line := fmt.Sprintf(`{"level":"debug","msg":"CMP message","namespace":"shop","name":"web-1","der":%q}`, encoded)
	wrapped, _ := json.Marshal(map[string]string{"log": line})
	utf16, _ := xunicode.UTF16(xunicode.LittleEndian, xunicode.UseBOM).NewEncoder().String(line + "\r\n")
	for name, form := range map[string]string{
		"DER": string(der), "DER with a line end": string(der) + "\n", "base64": encoded[:20] + "\r\n" + encoded[20:],
		"PEM": string(pem.EncodeToMemory(&pem.Block{Type: "PKIMESSAGE", Bytes: der})), "hexadecimal": fmt.Sprintf("% X\n", der),
		"a log": "{\"msg\":\"Starting\"}\nnot JSON\n[pod/a/b] 2027-01-01T00:00:00Z " + line + "\n", "a collector's log": string(wrapped), "PowerShell's": utf16,
	} {
		output := plugin(t, 0, "decode", save(t, t.TempDir(), name, []byte(form)))
		wantText(t, output, "error (rejection badPOP)", "transactionID abcd", "protection none")
		if strings.ContainsFunc(output, func(r rune) bool { return unicode.IsControl(r) && r != '\n' }) {
			t.Errorf("%s: the output has control characters: %q", name, output)
		}
	}
	wantText(t, plugin(t, 0, "decode", line), "request shop/web-1", "failInfo badPOP")
	wantText(t, plugin(t, 0, "decode", save(t, t.TempDir(), "two", der, der)), "message 1: error", "message 2: error")
	var message decode.Field
	must(t, json.Unmarshal([]byte(plugin(t, 0, "decode", encoded, "-o=json")), &message))
	if message.Fields[1].Value != "error" {
		t.Errorf("the JSON is %+v", message)
	}
}

func TestDecodeSaysWhyItCannot(t *testing.T) {
	t.Parallel()
	der, folder := anError(t, strings.Repeat("words ", 50)), t.TempDir()
	for want, content := range map[string]string{
		"it holds no CMP message":   "<html>",
		"may have been cut short":   string(der[:len(der)-9]),
		"use kubectl cmp explain":   string(testca.New(testca.Options{}).RootsPEM()),
		"line 2: not a DER":         "\n" + `{"msg":"CMP message","der":"` + base64.StdEncoding.EncodeToString(der[:90]),
		"too large to be a CMP mes": strings.Repeat("A", 33<<20),
	} {
		wantText(t, plugin(t, 2, "decode", save(t, folder, "input", []byte(content))), want)
	}
	wantText(t, plugin(t, 2, "decode", t.TempDir()), "no file in this folder holds a CMP message")
	wantText(t, plugin(t, 2, "decode", "missing.der"), "missing.der: no such file")
}

func TestDecodeSurvivesDamagedMessages(t *testing.T) {
	t.Parallel()
	random, readable := rand.New(rand.NewPCG(1, 2)), 0
	for _, path := range realMessages(t) {
		for range 4 {
			der := contentOf(t, path)
			der[random.IntN(min(len(der), 1200))] = byte(random.Uint32())
			if _, err := new(decode.Decoder).Message(path, der); err == nil {
				readable++
			}
		}
	}
	if readable == 0 {
		t.Error("no damaged message got past the parser")
	}
}

func TestVersion(t *testing.T) {
	t.Parallel()
	installed := &debug.BuildInfo{Main: debug.Module{Version: "v1.2.3"}}
	for want, got := range map[string]string{
		"v1.2.3": pluginVersion("", installed), "v2.0.0": pluginVersion("v2.0.0", installed),
		"v0.0.0-dev": pluginVersion("", &debug.BuildInfo{Main: debug.Module{Version: "(devel)"}}),
	} {
		if got != want {
			t.Errorf("the version is %s, want %s", got, want)
		}
	}
	wantText(t, plugin(t, 0, "version", "--kubeconfig", save(t, t.TempDir(), "empty")), "Plugin v", "Controller unknown: no cluster is configured")
}

func BenchmarkDecodeLog(b *testing.B) {
	response := contentOf(b, sharedFolder(b, "CMP_CAPTURES")+"/ejbca-7.11.0/client-mode/01b-cp.der")
	lines := strings.Repeat(`{"level":"info","logger":"certificaterequests","msg":"Certificate issued","namespace":"default","name":"web-1"}`+"\n", 10) +
		fmt.Sprintf(`{"msg":"CMP message","der":%q}`+"\n", base64.StdEncoding.EncodeToString(response))
	for _, count := range []int{1, 1000} {
		log := save(b, b.TempDir(), "log", []byte(strings.Repeat(lines, count)))
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				plugin(b, 0, "decode", log)
			}
		})
	}
}
