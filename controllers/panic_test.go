package controllers_test

import (
	"sync/atomic"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/inprocess"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

func TestPanicShowsOnTheRequestAndLosesNothing(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		var panicked atomic.Bool
		ns.Cluster.Memory.Intercept(func(call inprocess.Call, do func() error) error {
			err := do()
			if call.Verb == "update" && call.Kind == "CMPTransaction" && !panicked.Swap(true) {
				panic("planted")
			}
			return err
		})
		ca := ns.CA()
		issuer := ns.Issuer(ca)
		request := issuer.Request("web")
		request.WaitPending("InternalError", "bug")
		if panics := ns.Cluster.Memory.Metric("cmp_issuer_panics_total"); panics != 1 {
			t.Errorf("%v panics are counted", panics)
		}
		issuer.Request("other").WaitIssued()
		request.WaitIssued()
		ca.WantCertificates(testca.Confirmed, testca.Confirmed)
	})
}
