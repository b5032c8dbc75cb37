package harness

import (
	"sync"
	"testing"
	"testing/synctest"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/cmp-issuer/cmp-issuer/e2e/inprocess"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
)

var silenceLog = sync.OnceFunc(func() { log.SetLogger(logr.Discard()) })

// InProcess runs a test, in parallel with others, on a fake clock and a cluster in memory that is its own.
func InProcess(t *testing.T, run func(t *testing.T, ns *Namespace)) {
	t.Parallel()
	silenceLog()
	synctest.Test(t, func(t *testing.T) {
		memory := inprocess.Start(t, scheme, sandbox.Namespace)
		run(t, (&Cluster{Client: memory.API, Memory: memory}).Namespace(t))
	})
}

// EachInProcess is [InProcess] for each of a table's cases.
func EachInProcess[Case any](t *testing.T, cases map[string]Case, run func(t *testing.T, ns *Namespace, c Case)) {
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			InProcess(t, func(t *testing.T, ns *Namespace) { run(t, ns, c) })
		})
	}
}
