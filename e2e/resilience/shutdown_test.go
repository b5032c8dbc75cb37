package resilience

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

func TestSIGTERMDrainsExchangesInFlight(t *testing.T) {
	const each = 4 // What a new issuer may have in flight.
	ns := cluster.Namespace(t)
	release := make(chan struct{})
	ca := ns.CA(strict.apply, func(b *testca.Behavior) {
		b.After = testca.OnEnrollment(func(x *testca.Exchange) { x.Wait(release) })
	})
	var requests []*harness.Request
	for _, issuer := range []*harness.Issuer{ns.Issuer(ca), ns.Issuer(ca, harness.Implicit)} {
		for i := range each {
			requests = append(requests, issuer.Request(fmt.Sprint(issuer.GetName(), "-", i)))
		}
	}
	ca.WaitMessages(len(requests))

	shutdowns := func() int {
		log, err := os.ReadFile(cluster.Controller.LogPath())
		ns.Must(err)
		return strings.Count(string(log), "Stopping and waiting for leader election runnables")
	}
	before, exited := shutdowns(), make(chan error)
	t.Cleanup(func() { ns.Must(cluster.Controller.Restart(context.WithoutCancel(t.Context()))) })
	go func() { exited <- cluster.Controller.Terminate(t.Context()) }()
	ns.Await("the controller to begin its shutdown", func() bool { return shutdowns() > before })
	close(release)
	ns.Must(<-exited)

	// No controller runs now, so whatever is there was delivered by the one that stopped.
	for _, request := range requests {
		if ready := request.Ready(); ready.Reason != "Issued" {
			t.Errorf("%s is %q: %s", request.Name, ready.Reason, ready.Message)
			continue
		}
		audit(ns, ca, request.CertificateRequest)
		ns.WaitEvent(request, "Issued")
	}
	if sent := len(ca.Ledger.Enrollments()); sent != len(requests) {
		t.Errorf("the CA saw %d enrollments for %d requests", sent, len(requests))
	}
}
