package cluster_test

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestUpgradeFromTheLatestReleaseUnderLoad(t *testing.T) {
	ctx := t.Context()
	tenant, release := newTenant(t), newRelease(t, helm4, "cmp-issuer", "upgrade-")
	previousChart, err := filepath.Abs(*previousChartFlag)
	check(t, err)
	colon := strings.LastIndex(*previousImageFlag, ":")
	// As that release's README says.
	_, err = release.run(ctx, "install", release.name, previousChart,
		"--set", "image.repository="+(*previousImageFlag)[:colon], "--set", "image.tag="+(*previousImageFlag)[colon+1:])
	check(t, err)
	tenant.applySamples(t)
	tenant.await(t, "web", 1)

	upgrade := []string{"upgrade", "--install", release.name, chart}
	if _, err := release.run(ctx, upgrade...); err == nil || !strings.Contains(err.Error(), "--reset-then-reuse-values --set image.tag=,image.digest= ") {
		t.Fatalf("got %v, want a refusal to keep the former image", err)
	}
	var notes string
	underLoad(t, func() {
		release.replacePods(t, func() {
			notes, err = release.run(ctx, append(upgrade, "--reset-then-reuse-values", "--set", "image.tag=,image.digest=")...)
			check(t, err)
		})
	})
	for _, pod := range release.pods(t) {
		if image := pod.Spec.Containers[0].Image; image == *previousImageFlag || !strings.Contains(notes, "\n"+image+"\n") {
			t.Errorf("pod %s runs %s, and Helm printed:\n%s", pod.Name, image, notes)
		}
	}
	tenant.renew(t)
}
