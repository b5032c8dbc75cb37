package main

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"os"
	"path/filepath"
	"testing"

	"software.sslmate.com/src/go-pkcs12"
)

func TestExplainReadsPKCS12(t *testing.T) {
	root := certify(t, nil, authority("Root"), 0, 900)
	web := certify(t, root, x509.Certificate{Subject: pkix.Name{CommonName: "web"}}, 0, 30)
	data, err := pkcs12.Modern.Encode(web.Key, web.Certificate(), []*x509.Certificate{root.Root}, "sesame")
	must(t, err)
	file := save(t, t.TempDir(), "web.p12", data)

	wantText(t, plugin(t, 2, "explain", file, at(1)), "web.p12", "PKCS12_PASSWORD")
	t.Setenv("PKCS12_PASSWORD", "sesame")
	wantText(t, plugin(t, 0, "explain", file, at(1)), "web", "verified to the root that came with it")
}

func TestExplainJudgesHierarchiesAsAnIssuerDoes(t *testing.T) {
	hierarchies := os.Getenv("CMP_HIERARCHIES")
	if hierarchies == "" && os.Getenv("CI") == "" {
		t.Skip("CMP_HIERARCHIES is not set")
	}
	for anchors, want := range map[string]struct {
		status int
		text   string
	}{
		"pkcs7/trust.p7b":              {0, "verified against --ca"},
		"bundle-negative/trust.pem":    {0, "verified against --ca"},
		"cross-both/trust.pem":         {0, "verified against --ca"},
		"nc-dirname/trust.pem":         {0, "verified against --ca"},
		"nc-dirname-outside/trust.pem": {1, "outside the permitted directoryName"},
		"string-type/trust.pem":        {1, "string type"},
		"issuing-negative/trust.pem":   {2, "negative serial"},
		"pss-key/trust.pem":            {2, "RSASSA-PSS"},
	} {
		t.Run(filepath.Dir(anchors), func(t *testing.T) {
			anchors := filepath.Join(hierarchies, anchors)
			offered := filepath.Join(filepath.Dir(anchors), "offered.pem")
			wantText(t, plugin(t, want.status, "explain", offered, "--ca", anchors, "--at=2028-01-01"), want.text)
		})
	}
}
