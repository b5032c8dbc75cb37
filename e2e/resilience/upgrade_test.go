package resilience

import (
	"context"
	"crypto/x509"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// firstRelease stored cmp-issuer.io/v1alpha1 without counting sends.
const firstRelease = "b849d1a"

// leftover is a request that the former release stops at a phase.
type leftover struct {
	phase v1alpha1.Phase
	ca    []harness.BehaviorEdit
	fault harness.SharedFault
	// renewal is true for a KUR, and refused if the request must fail.
	renewal, refused bool
}

func hangOn(kind pkicmp.BodyType) harness.BehaviorEdit {
	return harness.Before(testca.On(kind, (*testca.Exchange).Hang))
}

func TestTransactionsOfTheFirstReleaseAreFinishedWithoutASecondCertificate(t *testing.T) {
	program, err := sandbox.BuildCommit(t.Context(), firstRelease)
	if err != nil {
		t.Fatal(err)
	}
	queue := func(b *testca.Behavior) { b.DelayEnrollment = testca.Forever }
	sign := func(b *testca.Behavior) { b.SignMACResponses = true }
	addName := harness.Certifying(func(c *x509.Certificate) { c.DNSNames = []string{"other.example.com"} })
	loseFirst := harness.After(testca.On(pkicmp.TypeP10CR, (*testca.Exchange).Hang))
	leftovers := map[string]leftover{
		"sent":            {phase: v1alpha1.PhaseSent, ca: []harness.BehaviorEdit{loseFirst}},
		"turned-away":     {phase: v1alpha1.PhaseTurnedAway, fault: harness.WrongPassword},
		"polling":         {phase: v1alpha1.PhasePolling, ca: []harness.BehaviorEdit{queue}},
		"unverified":      {phase: v1alpha1.PhaseUnverified, ca: []harness.BehaviorEdit{sign}, fault: harness.UntrustedRoot},
		"untrusted":       {phase: v1alpha1.PhaseUntrusted, fault: harness.UntrustedRoot},
		"issued":          {phase: v1alpha1.PhaseIssued, ca: []harness.BehaviorEdit{hangOn(pkicmp.TypeCertConf)}},
		"rejecting":       {phase: v1alpha1.PhaseRejecting, ca: []harness.BehaviorEdit{addName, hangOn(pkicmp.TypeCertConf)}, refused: true},
		"kur-polling":     {phase: v1alpha1.PhasePolling, ca: []harness.BehaviorEdit{queue}, renewal: true},
		"kur-unconfirmed": {phase: v1alpha1.PhaseIssued, ca: []harness.BehaviorEdit{hangOn(pkicmp.TypeCertConf)}, renewal: true},
	}
	ns := cluster.Namespace(t)
	ns.Must(cluster.Controller.Restart(t.Context(), sandbox.WithProgram(program), sandbox.WithoutChartArgs()))
	t.Cleanup(func() { ns.Must(cluster.Controller.Restart(context.WithoutCancel(t.Context()))) })

	var fixes, checks []func()
	for name, c := range leftovers {
		ca, fix := ns.CA(), func() {}
		issuer := ns.NewIssuer(v1alpha1.IssuerKind, ca, harness.KUR, func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.Timeout = "10m" })
		if c.fault != nil {
			fix = c.fault(ca, issuer)
		}
		misbehave := func() {
			for _, edit := range c.ca {
				ca.Configure(edit)
			}
		}
		issuer.Create()
		var request *harness.Request
		if c.renewal {
			certificate := issuer.Certificate(name)
			certificate.WaitRevision(1)
			misbehave()
			certificate.Renew()
			request = certificate.Request(2)
		} else {
			misbehave()
			request = issuer.Request(name)
		}
		request.WaitPhase(c.phase)
		if c.phase == v1alpha1.PhaseSent {
			ns.Await("the CA to issue", func() bool { return len(ca.Ledger.Certificates()) == 1 })
		}
		fixes = append(fixes, func() {
			ca.Configure(func(b *testca.Behavior) { b.Before, b.After, b.DelayEnrollment = nil, nil, 0 })
			fix()
		})
		checks = append(checks, func() { c.wantFinished(ns, ca, request) })
	}

	cluster.Controller.Kill()
	for _, fix := range fixes {
		fix()
	}
	ns.Must(cluster.Controller.Start(t.Context()))
	for _, check := range checks {
		check()
	}
}

func (c leftover) wantFinished(ns *harness.Namespace, ca *harness.CA, request *harness.Request) {
	ns.T.Helper()
	switch {
	case c.refused:
		request.WaitFailed("CertificateRefused")
		ca.WantCertificates(testca.Rejected)
	case c.renewal:
		request.WaitIssued()
		ca.WantCertificates(testca.Confirmed, testca.Confirmed)
	default:
		request.WaitIssued()
		ca.WantCertificates(testca.Confirmed)
	}
}
