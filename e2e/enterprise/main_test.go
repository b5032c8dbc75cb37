// Package enterprise tests that the right certificate is delivered from PKIs as enterprises have
// them: their hierarchies, profiles, credentials and front ends. It needs OpenSSL and Debian's apache2-bin.
package enterprise

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
)

var cluster harness.Cluster

func TestMain(m *testing.M) { harness.Main(m, &cluster, sandbox.Options{}) }

// files are the contents of a folder, by name.
type files map[string][]byte

func (f files) write(ns *harness.Namespace) (dir string) {
	ns.T.Helper()
	dir = ns.T.TempDir()
	for name, data := range f {
		ns.Must(os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	return dir
}

// openssl runs a command among the files, and returns what it prints.
func (f files) openssl(ns *harness.Namespace, arguments string) []byte {
	ns.T.Helper()
	program := os.Getenv("OPENSSL")
	if program == "" {
		ns.T.Fatal("set OPENSSL to the path of openssl, as make test does")
	}
	command := exec.CommandContext(ns.T.Context(), program, strings.Fields(arguments)...)
	var complaints bytes.Buffer
	command.Dir, command.Env, command.Stderr = f.write(ns), append(os.Environ(), "OPENSSL_CONF="+os.DevNull), &complaints
	out, err := command.Output()
	if err != nil {
		ns.T.Fatalf("openssl %s: %v\n%s", arguments, err, &complaints)
	}
	return out
}

func wantWithout(t testing.TB, message string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if strings.Contains(message, text) {
			t.Errorf("%q should not say %q", message, text)
		}
	}
}
