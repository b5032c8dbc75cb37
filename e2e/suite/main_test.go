// Package suite tests the installed chart through a real API server and cert-manager.
//
// All tests share one sandbox. Each takes its own namespace and CA, and calls t.Parallel unless it
// disturbs the whole cluster, in which case it puts things back before it ends.
package suite

import (
	"testing"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
)

var cluster harness.Cluster

func TestMain(m *testing.M) { harness.Main(m, &cluster, sandbox.Options{}) }
