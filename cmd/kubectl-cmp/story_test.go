package main

import (
	"bytes"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

const day = 24 * time.Hour

var dayZero = time.Date(2026, time.March, 1, 9, 0, 0, 0, time.UTC)

func onDay(days float64) time.Time { return dayZero.Add(time.Duration(days * float64(day))) }

// at is the flag that makes a day the present.
func at(days float64) string { return "--at=" + onDay(days).Format(time.RFC3339) }

// certify makes a certificate under the parent, or a self-signed one. Its Chain leaves out the root.
func certify(t testing.TB, parent *testca.Identity, template x509.Certificate, from, to float64) *testca.Identity {
	t.Helper()
	id := &testca.Identity{Key: testca.ECDSA.Generate()}
	template.NotBefore, template.NotAfter = onDay(from), onDay(to)
	issuer, key := &template, id.Key
	if parent != nil {
		issuer, key, id.Root = parent.Certificate(), parent.Key, parent.Root
		id.Chain = slices.DeleteFunc(slices.Clone(parent.Chain), parent.Root.Equal)
	}
	der, err := x509.CreateCertificate(rand.Reader, &template, issuer, id.Key.Public(), key)
	must(t, err)
	certificate, err := x509.ParseCertificate(der)
	must(t, err)
	if id.Chain = slices.Insert(id.Chain, 0, certificate); parent == nil {
		id.Root = certificate
	}
	return id
}

func authority(name string) x509.Certificate {
	return x509.Certificate{Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
}

func node(name string, usage x509.ExtKeyUsage) x509.Certificate {
	return x509.Certificate{Subject: pkix.Name{Organization: []string{"system:nodes"}, CommonName: "system:node:" + name}, ExtKeyUsage: []x509.ExtKeyUsage{usage}}
}

// story is a node's certificates under a root that lasts 60 days and is refreshed after 30, and an
// intermediate that lasts 30 and is refreshed after 15. A new cluster's first CA lasts one day.
type story struct {
	leaves               []*testca.Identity
	roots, intermediates []*x509.Certificate
}

// storyEnds is a day on which the last certificate is in use.
const storyEnds = 80

func newStory(t testing.TB) *story {
	s := &story{}
	var root *testca.Identity
	issue := func(name string, from, to, signs float64) {
		intermediate := certify(t, root, authority(name), from, to)
		s.intermediates = append(s.intermediates, intermediate.Certificate())
		s.leaves = append(s.leaves, certify(t, intermediate, node("worker-1", x509.ExtKeyUsageClientAuth), signs, to))
	}
	for i, signs := range []float64{0, 21, 38, 53.4, 69} {
		from := float64(15 * i)
		if i%2 == 0 {
			root = certify(t, nil, authority(fmt.Sprintf("Root CA %d", i/2+1)), from-1, from+59)
			s.roots = append(s.roots, root.Root)
		}
		if i == 0 {
			issue("Bootstrap CA", -0.8, 0.2, -0.8)
		}
		issue(fmt.Sprintf("Issuing CA %d", i+1), from, from+30, signs)
	}
	return s
}

// folder is laid out as the kubelet does it: each file has the key and that many certificates.
func (s *story) folder(t testing.TB, certificates int) string {
	folder, last := t.TempDir(), ""
	for _, leaf := range s.leaves {
		last = "kubelet-client-" + leaf.Certificate().NotBefore.Format("2006-01-02-15-04-05") + ".pem"
		save(t, folder, last, testca.PEM(leaf.Chain[:certificates]...), leaf.KeyPEM())
	}
	must(t, os.Symlink(last, filepath.Join(folder, "kubelet-client-current.pem")))
	save(t, folder, "kubelet.key", s.leaves[0].KeyPEM())
	return folder
}

func save(t testing.TB, folder, name string, parts ...[]byte) string {
	t.Helper()
	path := filepath.Join(folder, name)
	must(t, os.WriteFile(path, bytes.Join(parts, nil), 0o600))
	return path
}

func saveCertificates(t testing.TB, certificates ...*x509.Certificate) string {
	return save(t, t.TempDir(), "certificates.pem", testca.PEM(certificates...))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// plugin runs the program, requires an exit status, and returns both of its outputs.
func plugin(t testing.TB, status int, args ...string) string {
	t.Helper()
	var out strings.Builder
	if got := run(t.Context(), args, genericiooptions.IOStreams{In: strings.NewReader(""), Out: &out, ErrOut: &out}); got != status {
		t.Errorf("%q exits with %d, want %d:\n%s", args, got, status, &out)
	}
	return out.String()
}

func wantText(t testing.TB, output string, texts ...string) {
	t.Helper()
	unwrapped := strings.Join(strings.Fields(output), " ")
	for _, text := range texts {
		if !strings.Contains(unwrapped, text) {
			t.Errorf("%q is not in:\n%s", text, output)
		}
	}
}
