// Package tenants tests what docs/security.md promises about tenants, in a sandbox of its own. Tests
// that stop a process or measure one are not parallel.
package tenants

import (
	"context"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
)

var cluster harness.Cluster

func TestMain(m *testing.M) {
	harness.Main(m, &cluster, sandbox.Options{ControllerArgs: []string{"--leader-elect=false"}})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// withoutCertManager stops cert-manager's controllers, and so its approver, for the rest of the test.
func withoutCertManager(t *testing.T) {
	cluster.CertManager.StopControllers()
	t.Cleanup(func() { must(t, cluster.CertManager.StartControllers(context.WithoutCancel(t.Context()))) })
}

// restartController starts the controller with these options for the rest of the test.
func restartController(t *testing.T, options ...sandbox.StartOption) {
	restart := func(options ...sandbox.StartOption) {
		cluster.Controller.Kill()
		must(t, cluster.Controller.Start(context.WithoutCancel(t.Context()), options...))
	}
	restart(options...)
	if len(options) > 0 {
		t.Cleanup(func() { restart() })
	}
}
