// Package interop runs OpenSSL's CMP client and its mock server, as independent peers for tests.
package interop

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
)

// environment keeps the machine's OpenSSL configuration and proxy settings out of the tests.
var environment = []string{"OPENSSL_CONF=" + os.DevNull}

var findOpenSSL = sync.OnceValues(func() (string, error) {
	path, err := sandbox.Program("openssl")
	if err != nil {
		return "", err
	}
	version, err := exec.CommandContext(context.Background(), path, "version").Output()
	var major, minor int
	if _, _ = fmt.Sscanf(string(version), "OpenSSL %d.%d", &major, &minor); err == nil && major*100+minor < 306 {
		err = fmt.Errorf("%s is %s", path, version)
	}
	return path, err
})

// OpenSSL returns the path of OpenSSL 3.6 or later. Without one it skips the test, except in CI.
func OpenSSL(t testing.TB) string {
	t.Helper()
	path, err := findOpenSSL()
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatalf("CI needs OpenSSL 3.6: %v", err)
	}
	if err != nil {
		t.Skipf("set OPENSSL to OpenSSL 3.6: %v", err)
	}
	return path
}

// Client runs OpenSSL's CMP client, and returns its output.
func Client(t testing.TB, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), OpenSSL(t), append([]string{"cmp"}, args...)...)
	cmd.Env = environment
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// File saves content for OpenSSL to read, until the test ends, and returns the path.
func File(t testing.TB, content []byte) string {
	t.Helper()
	file, err := os.CreateTemp("", "cmp-interop-") //nolint:usetesting // t.TempDir may have a comma, at which OpenSSL splits a path.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.Remove(file.Name()) })
	_, err = file.Write(content)
	if err = errors.Join(err, file.Close()); err != nil {
		t.Fatal(err)
	}
	return file.Name()
}
