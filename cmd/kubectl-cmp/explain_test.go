package main

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/mattn/go-runewidth"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/explain"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
)

func report(t *testing.T, status int, args ...string) (r explain.Report) {
	t.Helper()
	output := plugin(t, status, append([]string{"explain", "-o=json"}, args...)...)
	must(t, json.NewDecoder(strings.NewReader(output)).Decode(&r))
	return r
}

func TestExplainAnswersTheOperators(t *testing.T) {
	s := newStory(t)
	answer := []string{
		"Why they last 1, 30, 24, 22, 22 and 21 days",
		"A CA cuts each certificate off at its own expiry",
		"lasts 30d and is refreshed after 15d, so it has between 15d and 30d left",
		"rotates at a random 70 to 90% of the lifetime that it actually got (here at 70 to 80%), so that nodes do not all rotate at once",
		"The first lasted only 1d, as is usual for the first certificate of a new cluster",
		"let it last 45d or more",
		"kubelet-client-2026-05-09-09-00-00.pem = kubelet-client-current.pem",
	}
	t.Run("from the folder alone", func(t *testing.T) {
		wantText(t, plugin(t, 0, "explain", s.folder(t, 2), at(storyEnds)), append(answer, "6 of these 6", "not verified to a root")...)
	})
	t.Run("from leaves and their CAs", func(t *testing.T) {
		output := plugin(t, 0, "explain", s.folder(t, 1), "--ca", saveCertificates(t, slices.Concat(s.roots, s.intermediates)...), "--duration=720h", at(storyEnds))
		wantText(t, output, append(answer, "The root CA lasts 60d and is refreshed after 30d", "5 of these 6 end with their CA, although 30d were asked for", "verified against --ca",
			`Asked for 30d, granted 24d: the certificate ends with its CA "CN=Issuing CA 2", which expires at 2026-04-15T09:00:00Z`)...)
	})
	t.Run("under a table", func(t *testing.T) {
		wantText(t, plugin(t, 0, "explain", s.folder(t, 2), "-o=table", at(storyEnds)), answer[:6]...)
	})
	t.Run("from a folder that is named like a kind", func(t *testing.T) {
		t.Chdir(t.TempDir())
		must(t, os.Symlink(s.folder(t, 2), "certs"))
		wantText(t, plugin(t, 0, "explain", "certs", saveCertificates(t, s.roots...), at(storyEnds)), answer...)
	})
	t.Run("from leaves alone", func(t *testing.T) {
		wantText(t, plugin(t, 0, "explain", s.folder(t, 1), at(storyEnds)), answer[0], answer[3], answer[4], "they end on a beat of 15d", "--ca")
	})
}

func TestExplainCountsEachCertificateOnce(t *testing.T) {
	s := newStory(t)
	folder := s.folder(t, 2)
	r := report(t, 0, folder, "-f", filepath.Join(folder, "kubelet-client-current.pem"), folder, "--ca", saveCertificates(t, s.roots...), at(storyEnds))
	var days []int64
	for _, c := range r.Certificates {
		if days = append(days, (c.GrantedSeconds+43200)/86400); !c.Verified || c.Cause != lifetime.CappedByCA || len(c.Chain) != 2 {
			t.Errorf("%+v: want it verified through two CAs, and capped", c)
		}
	}
	if !slices.Equal(days, []int64{1, 30, 24, 22, 22, 21}) || len(r.Certificates[5].Sources) != 2 {
		t.Errorf("the lifetimes are %v, and the last one's sources %v", days, r.Certificates[len(days)-1].Sources)
	}
}

func TestExplainKeepsClientAndServingApart(t *testing.T) {
	root := certify(t, nil, authority("Root"), 0, 900)
	client := certify(t, root, node("a", x509.ExtKeyUsageClientAuth), 0, 30)
	serving := certify(t, root, node("a", x509.ExtKeyUsageServerAuth), 1, 31)
	wantText(t, plugin(t, 0, "explain", saveCertificates(t, client.Certificate(), serving.Certificate(), root.Root), at(2)),
		"system:node:a (client)", "system:node:a (serving)")
}

func TestExplainVerdicts(t *testing.T) {
	root := certify(t, nil, authority("Root"), 0, 3650)
	intermediate := certify(t, root, authority("Issuing"), 0, 100)
	web := x509.Certificate{Subject: pkix.Name{CommonName: "web"}}
	file := func(id *testca.Identity) string { return saveCertificates(t, id.Chain...) }
	good, trust := certify(t, intermediate, web, 10, 40), "--ca="+file(root)
	tampered := *good.Certificate()
	tampered.Raw = bytes.Replace(tampered.Raw, []byte("\x03web"), []byte("\x03wob"), 1)
	constrained := authority("Constrained")
	constrained.PermittedDNSDomains = []string{"example.org"}

	for name, test := range map[string]struct {
		args   []string
		status int
		want   string
	}{
		"as asked":            {[]string{file(good), trust, "--duration=30d"}, 0, "nothing cut it short"},
		"policy":              {[]string{file(good), trust, "--duration=90d"}, 0, "Asked for 90d, granted 30d: the CA's own policy"},
		"more":                {[]string{file(good), trust, "--duration=1d"}, 0, "profile gives more"},
		"no CA to judge":      {[]string{saveCertificates(t, good.Certificate()), "--duration=90d"}, 0, "takes the CA's certificate to tell"},
		"outlives":            {[]string{file(certify(t, intermediate, web, 10, 200)), trust}, 0, "stops verifying earlier"},
		"CA expired":          {[]string{file(certify(t, intermediate, web, 10, 200)), trust, at(101)}, 1, `its CA "Issuing" expired 1d ago`},
		"expired":             {[]string{file(good), trust, at(45)}, 1, "it expired 5d ago"},
		"early":               {[]string{file(good), trust, at(5)}, 1, "not valid before"},
		"overdue":             {[]string{file(good), "--window=50-60", at(30)}, 1, "its rotation window has passed"},
		"another root":        {[]string{file(good), "--ca", file(certify(t, nil, authority("Root"), 0, 3650))}, 1, "does not reach --ca"},
		"own root":            {[]string{file(good), file(root)}, 0, "verified to the root that came with it"},
		"untrusted root":      {[]string{file(good), file(root), "--ca", file(certify(t, nil, authority("Other"), 0, 3650))}, 1, `its root "CN=Root" is not in --ca`},
		"tampered":            {[]string{saveCertificates(t, &tampered, intermediate.Certificate())}, 1, `the signature of "CN=Issuing" on "CN=wob" does not verify`},
		"tampered, with --ca": {[]string{saveCertificates(t, &tampered, intermediate.Certificate()), trust}, 1, "does not verify"},
		"constraints": {[]string{file(certify(t, certify(t, root, constrained, 0, 100), x509.Certificate{DNSNames: []string{"example.com"}}, 10, 40)), trust},
			1, "not permitted"},
		"self-signed": {[]string{file(certify(t, nil, web, 0, 30))}, 0, "it signed itself"},
		"only CAs":    {[]string{file(intermediate), file(root)}, 0, "Subject CN=Issuing"},
	} {
		t.Run(name, func(t *testing.T) {
			wantText(t, plugin(t, test.status, append([]string{"explain", at(20)}, test.args...)...), test.want)
		})
	}
}

func TestExplainNamesWhatItCannotRead(t *testing.T) {
	s := newStory(t)
	folder, leaf := s.folder(t, 2), s.leaves[5]
	save(t, folder, "cut.pem", leaf.ChainPEM()[:200])
	save(t, folder, "README", []byte("Not a certificate."))
	must(t, os.Symlink("gone.pem", filepath.Join(folder, "kubelet-server-current.pem")))
	if r := report(t, 2, folder, at(storyEnds)); len(r.Certificates) != 6 || len(r.Errors) != 2 {
		t.Errorf("got %d certificates and the errors %q, want 6 and those of the cut file and the broken link", len(r.Certificates), r.Errors)
	}
	for want, args := range map[string][]string{
		"holds no certificate":      {filepath.Join(folder, "kubelet.key")},
		"no file in this folder":    {t.TempDir()},
		"pki/x: no such file":       {"pki/x"},
		"--ca missing.crt: no such": {folder, "--ca=missing.crt"},
		"such as 720h or 30d":       {folder, "--duration=30"},
		"such as 70-90":             {folder, "--window=90-70"},
		"use one of timeline":       {folder, "-o=xml"},
		"name a Certificate":        nil,
	} {
		wantText(t, plugin(t, 2, append([]string{"explain"}, args...)...), want)
	}
}

func TestExplainPrintsNoKeyAndNoEscape(t *testing.T) {
	const hostile = "x\x1b]0;title\a\x1b[2J\u009b31m\u202e\r\n\tx"
	root := certify(t, nil, authority(hostile), 0, 30)
	folder, keys := t.TempDir(), ""
	for i := range 2 {
		leaf := certify(t, root, node(hostile, x509.ExtKeyUsageClientAuth), float64(i), 30)
		save(t, folder, fmt.Sprint(hostile, i, ".pem"), leaf.KeyPEM(), leaf.ChainPEM(), root.ChainPEM())
		save(t, folder, fmt.Sprint(hostile, i, ".crt"), bytes.ReplaceAll(leaf.KeyPEM(), []byte("PRIVATE KEY"), []byte("CERTIFICATE")))
		keys += string(leaf.KeyPEM())
	}
	for _, format := range []string{"timeline", "table", "json"} {
		output := plugin(t, 2, "explain", folder, "-o", format, at(40))
		if i := strings.IndexFunc(output, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }); i >= 0 {
			t.Errorf("%s has %q", format, output[i:])
		}
		for line := range strings.Lines(keys) {
			if strings.Contains(output, strings.TrimSpace(line)) {
				t.Errorf("%s has a line of a key", format)
			}
		}
	}
}

func TestTimeline(t *testing.T) {
	s := newStory(t)
	t.Setenv("COLUMNS", "80")
	output := plugin(t, 0, "explain", s.folder(t, 2), "--ca", saveCertificates(t, s.roots...), at(storyEnds))
	// The manual shows this very drawing.
	manual, err := os.ReadFile("../../docs/lifetimes.md")
	must(t, err)
	if drawing, _, _ := strings.Cut(output, "\n#1 "); !strings.Contains(string(manual), drawing) {
		t.Errorf("docs/lifetimes.md does not show:\n%s", drawing)
	}
}

func TestTimelineFitsAnyWidthAndAnyDates(t *testing.T) {
	forever := authority(strings.Repeat("認証局", 20))
	root := certify(t, nil, forever, -20000, 100000)
	for _, days := range []float64{0, 0.0001, 0.01, 0.5, 3, 90, 4000, 90000} {
		file := saveCertificates(t, certify(t, root, node("a", x509.ExtKeyUsageClientAuth), 0, days).Certificate(), root.Root)
		for _, width := range []int{40, 57, 80, 200} {
			t.Setenv("COLUMNS", strconv.Itoa(width))
			drawing, _, _ := strings.Cut(plugin(t, 0, "explain", file, at(0)), "\nFile")
			for line := range strings.Lines(drawing) {
				if runewidth.StringWidth(strings.TrimSuffix(line, "\n")) > width {
					t.Errorf("%v days in %d columns: too long: %s", days, width, line)
				}
			}
		}
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"720h": 30 * day, "720h0m0s": 30 * day, "30d": 30 * day, "30 days": 30 * day, "1d12h": 36 * time.Hour, "1.5d": 36 * time.Hour,
		"30": 0, "-1h": 0, "0d": 0, "d": 0, "": 0,
	} {
		if got, err := parseDuration(text); got != want || (err == nil) != (want > 0) {
			t.Errorf("%q is %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestParseTargets(t *testing.T) {
	for args, want := range map[string]string{
		"web certs/a secret/b":             "[{ web} {Certificate a} {Secret b}]",
		"certificates.cert-manager.io a b": "[{Certificate a} {Certificate b}]",
		"secret":                           "[{ secret}]",
		"cert.example.io web":              "[{ cert.example.io} { web}]",
		"shop/web":                         "[]",
		"cmpissuer/ca":                     "[]",
		"secret/":                          "[]",
	} {
		if got, err := parseTargets(strings.Fields(args), holderKinds); fmt.Sprint(got) != want || (err != nil) != (want == "[]") {
			t.Errorf("%q is %v, %v; want %s", args, got, err, want)
		}
	}
}

func BenchmarkExplainFiles(b *testing.B) {
	root := certify(b, nil, authority("Root"), 0, 60)
	intermediate := certify(b, root, authority("Issuing"), 0, 30)
	for _, count := range []int{1, 1000} {
		folder, trust := b.TempDir(), saveCertificates(b, root.Root)
		for i := range count {
			leaf := certify(b, intermediate, node(strconv.Itoa(i), x509.ExtKeyUsageClientAuth), 5, 30)
			save(b, folder, fmt.Sprint(i, ".pem"), leaf.ChainPEM(), leaf.KeyPEM())
		}
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			for b.Loop() {
				plugin(b, 0, "explain", folder, "--ca", trust, at(10))
			}
		})
	}
}
