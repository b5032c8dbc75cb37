package main

import (
	"archive/tar"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func TestEachPlatformPullsItsOwnBinary(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	tag, err := name.NewTag(server.Listener.Addr().String() + "/cmp-issuer:v1.2.3")
	check(t, err)

	architectures := []string{"amd64", "arm64"}
	var binaries []string
	for _, arch := range architectures {
		path := filepath.Join(t.TempDir(), "binary")
		check(t, os.WriteFile(path, []byte(arch), 0o600))
		binaries = append(binaries, arch+"="+path)
	}
	check(t, run(tag.String(), "", false, binaries))

	for _, arch := range architectures {
		image, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
		check(t, err)
		config, err := image.ConfigFile()
		check(t, err)
		files := tar.NewReader(mutate.Extract(image))
		header, err := files.Next()
		check(t, err)
		content, err := io.ReadAll(files)
		check(t, err)
		if string(content) != arch || config.Architecture != arch {
			t.Errorf("%s pulled the binary for %s in an image for %s", arch, content, config.Architecture)
		}
		if config.Config.Entrypoint[0] != "/"+header.Name || header.Mode&0o001 == 0 || config.Config.User != "65532:65532" {
			t.Errorf("user %s cannot run %v: the image holds %s, mode %o", config.Config.User, config.Config.Entrypoint, header.Name, header.Mode)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
