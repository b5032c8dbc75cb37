package cluster_test

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestFreshInstallIssuesAtOnce(t *testing.T) {
	names := []struct{ release, namespacePrefix string }{
		{"cmp-issuer", "cmp-issuer-system-"},
		{"x", "a"},
		{"9.lives.example", "0-"},
		{"123", "true"},
		{strings.Repeat("long-", 10) + "end", strings.Repeat("n", 58)}, // the longest that each may be
	}
	for _, name := range names {
		for _, helm := range helms {
			t.Run(fmt.Sprintf("%s/%s", helm.name, name.release), func(t *testing.T) {
				tenant := newTenant(t)
				release := newRelease(t, helm, name.release, name.namespacePrefix)

				began := time.Now()
				check(t, release.deploy(t.Context(), "install"))
				installed := time.Since(began)
				tenant.applySamples(t)
				tenant.await(t, "web", 1)
				t.Logf("installed after %.1fs, certificate after %.1fs", installed.Seconds(), time.Since(began).Seconds())
				release.checkNoCrashes(t)
			})
		}
	}
}
