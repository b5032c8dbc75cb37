package harness

import (
	"testing"

	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// Each runs a table's cases in parallel, each in a namespace of its own. The test itself is parallel too.
func Each[Case any](t *testing.T, cluster *Cluster, cases map[string]Case, run func(t *testing.T, ns *Namespace, c Case)) {
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t, cluster.Namespace(t), c)
		})
	}
}

// BehaviorEdit changes a test CA's behavior.
type BehaviorEdit = func(*testca.Behavior)

// Before sets the hook that sees each request before it is served.
func Before(hook testca.Hook) BehaviorEdit { return func(b *testca.Behavior) { b.Before = hook } }

// After sets the hook that sees each response.
func After(hook testca.Hook) BehaviorEdit { return func(b *testca.Behavior) { b.After = hook } }
