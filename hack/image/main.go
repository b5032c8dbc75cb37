// Command image wraps static binaries in a container image with no base layer, without Docker.
//
//	image -tag NAME:TAG -output image.tar ARCH=BINARY   saves one platform
//	image -tag NAME:TAG ARCH=BINARY...                  pushes all of them under one index
//	image -tag NAME:TAG -digest ARCH=BINARY...          prints the digest of that index
package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// These match the Dockerfile.
const (
	program = "cmp-issuer"
	user    = "65532:65532"
)

func main() {
	log.SetFlags(0)
	tag := flag.String("tag", "", "the image's name and tag")
	output := flag.String("output", "", "save an archive here in place of pushing")
	digestOnly := flag.Bool("digest", false, "print the digest in place of pushing")
	flag.Parse()
	if err := run(*tag, *output, *digestOnly, flag.Args()); err != nil {
		log.Fatal("image: ", err)
	}
}

func run(reference, output string, digestOnly bool, binaries []string) error {
	tag, err := name.NewTag(reference, name.StrictValidation)
	if err != nil {
		return err
	}
	if len(binaries) == 0 || output != "" && len(binaries) > 1 {
		return errors.New("give one ARCH=BINARY with -output, or one or more without")
	}
	var index v1.ImageIndex = empty.Index
	for _, argument := range binaries {
		arch, binary, _ := strings.Cut(argument, "=")
		image, err := build(arch, binary, tag.TagStr())
		if err != nil {
			return fmt.Errorf("%s: %w", argument, err)
		}
		if output != "" {
			return tarball.WriteToFile(output, tag, image)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add:        image,
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}},
		})
	}
	if digestOnly {
		digest, err := index.Digest()
		fmt.Println(digest)
		return err
	}
	return remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain))
}

func build(arch, binary, version string) (v1.Image, error) {
	layer, err := layerOf(binary)
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS:           "linux",
		Architecture: arch,
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User:       user,
			Entrypoint: []string{"/" + program},
			Labels: map[string]string{
				"org.opencontainers.image.source":   "https://github.com/cmp-issuer/cmp-issuer",
				"org.opencontainers.image.licenses": "Apache-2.0",
				"org.opencontainers.image.version":  version,
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

func layerOf(binary string) (v1.Layer, error) {
	content, err := os.ReadFile(binary)
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	if err := writer.WriteHeader(&tar.Header{Name: program, Mode: 0o555, Size: int64(len(content))}); err != nil {
		return nil, err
	}
	if _, err := writer.Write(content); err != nil {
		return nil, err
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}
