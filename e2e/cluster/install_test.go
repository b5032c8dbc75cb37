package cluster_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
)

func TestFreshInstallIssuesAtOnce(t *testing.T) {
	for _, c := range []struct {
		helm                     helm
		release, namespacePrefix string
	}{
		{helm3, "9.lives.example", "0-"},
		{helm4, strings.Repeat("long-", 10) + "end", strings.Repeat("n", 58)}, // the longest that each may be
	} {
		t.Run(fmt.Sprintf("%s/%s", c.helm.name, c.release), func(t *testing.T) {
			tenant := newTenant(t)
			release := newRelease(t, c.helm, c.release, c.namespacePrefix)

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

func TestTheSingleManifestIssues(t *testing.T) {
	tenant, installed := newTenant(t), release{name: sandbox.Release, namespace: sandbox.Namespace}
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		if t.Failed() {
			installed.describe(ctx, t)
		}
		_, err := cluster.Kubectl(ctx, "", "delete", "--filename", *manifestFlag, "--ignore-not-found", "--timeout", patience.String())
		check(t, err)
	})
	kubectl(t, "", "apply", "--server-side", "--filename", *manifestFlag)
	kubectl(t, "", "rollout", "status", "deployments", "--namespace", installed.namespace, "--timeout", patience.String())
	tenant.applySamples(t)
	tenant.await(t, "web", 1)
	installed.checkNoCrashes(t)
}
