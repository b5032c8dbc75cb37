package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Root returns the checkout that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the sandbox must be started inside a checkout of cmp-issuer")
}

// Program returns the path of something that make builds or fetches: cmp-issuer, kubectl-cmp,
// kubectl, helm, promtool, openssl and so on. OpenSSL may also come from $OPENSSL or the PATH,
// and $CMP_ISSUER_PROGRAM takes the place of cmp-issuer. A path is taken from the checkout's root.
// $KUBERNETES_VERSION chooses another version of the control plane, which `make test-kubernetes` fetches.
func Program(name string) (string, error) {
	if name == "cmp-issuer" {
		name = cmp.Or(os.Getenv("CMP_ISSUER_PROGRAM"), name)
	}
	root, err := Root()
	if err != nil {
		return "", err
	}
	if name != filepath.Base(name) {
		if !filepath.IsAbs(name) { // Each test runs in its own package's folder.
			name = filepath.Join(root, name)
		}
		return exec.LookPath(name)
	}
	tools := filepath.Join(root, ".tools")
	if version := os.Getenv("KUBERNETES_VERSION"); version != "" && strings.HasPrefix(name, "kube-") {
		tools = filepath.Join(tools, "kubernetes-"+version)
	}
	candidates := []string{filepath.Join(root, "bin", name), filepath.Join(tools, "bin", name), filepath.Join(tools, "conda", "bin", name)}
	if name == "openssl" {
		candidates = append([]string{os.Getenv("OPENSSL")}, append(candidates, name)...)
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s has not been built or fetched: run `make` in %s", name, root)
}
