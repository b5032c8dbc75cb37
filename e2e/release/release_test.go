// Package release_test builds a release for this machine's platform, publishes it to a registry on
// loopback under a key of its own, and verifies it. It does nothing unless `make test-release` runs it.
package release_test

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"sigs.k8s.io/yaml"

	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
)

var enabled = flag.Bool("release", false, "build and publish a release")

const version, platform = "v9.8.7", runtime.GOOS + "-" + runtime.GOARCH

// shell runs commands with the project's tools on the PATH.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func (s shell) in(dir string) shell { return shell{s.t, dir, s.env} }

func (s shell) try(script string) (string, error) {
	command := exec.CommandContext(s.t.Context(), "bash", "-euo", "pipefail", "-c", script)
	command.Dir, command.Env = s.dir, s.env
	output, err := command.CombinedOutput()
	return string(output), err
}

func (s shell) run(script string) string {
	s.t.Helper()
	output, err := s.try(script)
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return output
}

func (s shell) read(name string) []byte {
	s.t.Helper()
	content, err := os.ReadFile(filepath.Join(s.dir, name))
	if err != nil {
		s.t.Fatal(err)
	}
	return content
}

// copyCheckout stands for another builder, who has other paths, file times and permissions.
func (s shell) copyCheckout(umask string) shell {
	dir := s.t.TempDir()
	s.run(fmt.Sprintf(`git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - |
		(umask %s && tar -x --touch --no-same-permissions -C %[2]q); ln -s "$PWD/.tools" %[2]q`, umask, dir))
	return s.in(dir)
}

func TestARelease(t *testing.T) {
	if !*enabled {
		t.Skip("only `make test-release` runs this")
	}
	root, err := sandbox.Root()
	if err != nil {
		t.Fatal(err)
	}
	images := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer images.Close()
	// Loopback is exempt from a proxy, so this one hears only of what would leave the machine.
	outside := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("a tool tried to reach %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	defer outside.Close()
	host, keys := images.Listener.Addr().String(), t.TempDir()
	checkout := shell{t, root, append(os.Environ(),
		"PATH="+root+"/.tools/bin:"+root+"/.tools/conda/bin:"+os.Getenv("PATH"), "MAKEFLAGS=",
		"HTTP_PROXY="+outside.URL, "HTTPS_PROXY="+outside.URL, "NO_PROXY=", "no_proxy=", "GOPROXY=off", "DOCKER_CONFIG="+keys,
		"VERSION="+version, "PLATFORMS="+platform, "SOURCE_DATE_EPOCH=1700000000", "IMAGE="+host+"/cmp-issuer",
		"CHART_REPOSITORY=oci://"+host+"/charts", "PUSHFLAGS=--plain-http", "KEYS="+keys, "COSIGN_PASSWORD=test",
	)}
	checkout.in(keys).run("cosign generate-key-pair && cosign generate-key-pair --output-key-prefix other")

	first, second := checkout.copyCheckout("022"), checkout.copyCheckout("077")
	first.run("make publish COSIGN_KEY=$KEYS/cosign.key")
	second.run("umask 077; make release")
	files := first.in(filepath.Join(first.dir, "dist", "release"))

	t.Run("is reproducible, and holds no path of its builder", func(t *testing.T) {
		first, files := shell{t, first.dir, first.env}, shell{t, files.dir, files.env}
		if a, b := files.read("checksums.txt"), second.read("dist/release/checksums.txt"); !bytes.Equal(a, b) {
			t.Errorf("two builds differ:\n%s\n%s", a, b)
		}
		unpacked := []byte(first.run("zcat --force dist/release/* dist/" + platform + "/*"))
		for path := range strings.Lines(first.run("pwd; go env GOMODCACHE GOROOT")) {
			if bytes.Contains(unpacked, []byte(strings.TrimSpace(path))) {
				t.Errorf("the release names %s", path)
			}
		}
	})

	t.Run("verifies under its key alone", func(t *testing.T) {
		files := shell{t, files.dir, files.env}
		files.run("sha256sum --check checksums.txt")
		for _, verify := range []string{
			"verify-blob --bundle checksums.txt.sigstore.json checksums.txt",
			`verify "$(cat image.txt)"`,
			"verify " + host + "/charts/cmp-issuer:" + version[1:],
		} {
			files.run("cosign " + verify + " --insecure-ignore-tlog --key $KEYS/cosign.pub")
			if _, err := files.try("cosign " + verify + " --insecure-ignore-tlog --key $KEYS/other.pub"); err == nil {
				t.Errorf("%s passes under another key", verify)
			}
		}
	})

	t.Run("has parts that agree", func(t *testing.T) {
		files := shell{t, files.dir, files.env}
		image := strings.TrimSpace(string(files.read("image.txt")))
		if count := bytes.Count(files.read("cmp-issuer.yaml"), []byte(image)); count != 2 {
			t.Errorf("the manifest names %s %d times, want once for each Deployment", image, count)
		}
		rendered := files.run("helm template oci://" + host + "/charts/cmp-issuer --plain-http --version " + version[1:])
		if !strings.Contains(rendered, `"`+host+"/cmp-issuer:"+version+`"`) {
			t.Error("the pushed chart does not name the pushed image")
		}
		for _, program := range []string{"cmp-issuer", "kubectl-cmp"} {
			if sbom := files.read(program + "-" + platform + ".spdx.json"); !bytes.Contains(sbom, []byte("pkg:golang/golang.org/x/crypto@v")) {
				t.Errorf("the SBOM of %s lacks a module that it links", program)
			}
		}

		var krew struct {
			Spec struct {
				Platforms []struct{ URI, SHA256, Bin string }
			}
		}
		if err := yaml.Unmarshal(files.read("cmp.yaml"), &krew); err != nil || len(krew.Spec.Platforms) != 1 {
			t.Fatalf("the krew manifest has %+v: %v", krew, err)
		}
		listed := krew.Spec.Platforms[0]
		archive := filepath.Base(listed.URI)
		if fmt.Sprintf("%x", sha256.Sum256(files.read(archive))) != listed.SHA256 {
			t.Errorf("the krew manifest has another checksum than %s", archive)
		}
		if printed := files.run(fmt.Sprintf("tar -xzf %s -C $KEYS && $KEYS/%s --version", archive, listed.Bin)); !strings.Contains(printed, version) {
			t.Errorf("the plugin says %q", printed)
		}
	})
}
