package controllers_test

import (
	"math"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

func pollEvery(interval v1alpha1.Duration) harness.SpecEdit {
	return func(spec *v1alpha1.IssuerSpec) {
		spec.Transaction.MinimumPollInterval, spec.Transaction.MaximumPollInterval = interval, interval
	}
}

func delivering(delivery testca.Delivery) harness.BehaviorEdit {
	return func(b *testca.Behavior) { b.Delivery = delivery }
}

func TestDelayedDelivery(t *testing.T) {
	type delay struct {
		delivery testca.Delivery
		want     string
	}
	delays := map[string]delay{}
	for name, c := range map[string]delay{
		"enrollment":          {testca.Delivery{DelayEnrollment: 2}, "p10cr pollReq pollReq certConf"},
		"enrollment by error": {testca.Delivery{DelayEnrollment: 2, WaitByError: true}, "p10cr pollReq pollReq certConf"},
		"confirmation":        {testca.Delivery{DelayConfirmation: 2}, "p10cr certConf pollReq pollReq"},
		"both":                {testca.Delivery{DelayEnrollment: 2, DelayConfirmation: 2}, "p10cr pollReq pollReq certConf pollReq pollReq"},
	} {
		c.delivery.CheckAfter = math.MaxInt64 // Only maximumPollInterval lets the test end.
		delays[name+" with the last poll's nonce"] = c
		c.delivery.FinalEchoesRequest = true
		delays[name+" with the request's nonce"] = c
	}
	harness.EachInProcess(t, delays, func(_ *testing.T, ns *harness.Namespace, c delay) {
		ca := ns.CA(delivering(c.delivery))
		ns.Issuer(ca, pollEvery("100ms")).Request("web").WaitIssued()
		ca.WantMessages(c.want)
		ca.WantCertificates(testca.Confirmed)
	})
}

func TestSiemensRAImitation(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA()
		ca.Imitate(testca.SiemensRA)
		harness.IssueAndRenew(ns.Issuer(ca, harness.IR, harness.PBMAC1, pollEvery("100ms"), func(spec *v1alpha1.IssuerSpec) { spec.Protocol.CertProfile = "tls" }))
		ca.WantMessages("ir pollReq pollReq certConf kur pollReq pollReq certConf")
		ca.WantCertificates(testca.Confirmed, testca.Confirmed)
	})
}

func TestPollWaitsForTheLongerOfCheckAfterAndTheMinimum(t *testing.T) {
	type wait struct {
		checkAfter int64
		minimum    v1alpha1.Duration
	}
	harness.EachInProcess(t, map[string]wait{"checkAfter": {240, "1s"}, "minimumPollInterval": {0, "4m"}}, func(t *testing.T, ns *harness.Namespace, c wait) {
		ca := ns.CA(delivering(testca.Delivery{DelayEnrollment: testca.Forever, CheckAfter: c.checkAfter}))
		request := ns.Issuer(ca, func(spec *v1alpha1.IssuerSpec) { spec.Transaction.MinimumPollInterval = c.minimum }).Request("web")
		request.WaitPending("WaitingForCA", ca.WaitMessages(1)[0].TransactionID)
		ca.WantMessages("p10cr pollReq")
		polled, next := ca.Ledger.Messages()[1].At, request.Transaction().Status.Delay.NextPollAt
		if wait := next.Sub(polled); wait.Minutes() < 4 {
			t.Errorf("the next poll is due after %s, want 4m", wait)
		}
	})
}

func TestPollingEndsAtItsLimit(t *testing.T) {
	limits := map[string]harness.SpecEdit{
		"maximumPolls":    func(spec *v1alpha1.IssuerSpec) { spec.Transaction.MaximumPolls = new(int32(3)) },
		"maximumDuration": func(spec *v1alpha1.IssuerSpec) { spec.Transaction.MaximumDuration = "1s" },
	}
	t.Parallel()
	for name, limit := range limits {
		t.Run(name+" fails a delayed enrollment", func(t *testing.T) {
			harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
				ca := ns.CA(delivering(testca.Delivery{DelayEnrollment: testca.Forever}))
				ns.Issuer(ca, pollEvery("200ms"), limit).Request("web").WaitFailed("TimedOut", name, ca.WaitMessages(1)[0].TransactionID)
				if ca.WantCertificates(); name == "maximumPolls" {
					ca.WantMessages("p10cr pollReq pollReq pollReq")
				}
			})
		})
		t.Run(name+" delivers despite a delayed confirmation", func(t *testing.T) {
			harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
				ca := ns.CA(delivering(testca.Delivery{DelayConfirmation: testca.Forever}))
				request := ns.Issuer(ca, pollEvery("200ms"), limit).Request("web")
				request.WaitIssued()
				ns.WaitEvent(request, "Unconfirmed", name)
				ca.WantCertificates(testca.Confirmed)
			})
		})
	}
}

func TestMaximumDurationDoesNotRunWhileTurnedAway(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		// The back-off after four refusals adds up to several seconds.
		ca := ns.CA(harness.Before(testca.Times(4, func(x *testca.Exchange) { x.Fail(pkicmp.SystemUnavail, "busy") })))
		ns.Issuer(ca, pollEvery("200ms"), func(spec *v1alpha1.IssuerSpec) { spec.Transaction.MaximumDuration = "1s" }).Request("web").WaitIssued()
		ca.WantCertificates(testca.Confirmed)
	})
}

func TestRejectionAtTheEndOfPolling(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(delivering(testca.Delivery{DelayEnrollment: testca.Forever}), harness.Before(testca.On(pkicmp.TypePollReq, func(x *testca.Exchange) {
			x.Reply(&pkicmp.CertResponses{Kind: pkicmp.TypeCP, Responses: []pkicmp.CertResponse{{ID: -1, StatusInfo: pkicmp.StatusInfo{
				Status: pkicmp.Rejection, FailInfo: pkicmp.NotAuthorized, Text: []string{"declined by the officer"},
			}}}})
		})))
		ns.Issuer(ca).Request("web").WaitFailed("RejectedByCA", "declined by the officer")
		ca.WantMessages("p10cr pollReq")
	})
}

func TestHarmlessEditsDoNotDisturbPolling(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(delivering(testca.Delivery{DelayEnrollment: testca.Forever}))
		issuer := ns.Issuer(ca, harness.IR, pollEvery("200ms"))
		certificate := issuer.Certificate("web")
		certificate.Request(1).WaitPending("WaitingForCA")

		ns.SetKey(issuer.Trust, "ca.crt", testca.PEM(testca.New(testca.Options{Name: "Next"}).Root(), ca.Root()))
		ns.Update(issuer.Issuer, func() {
			issuer.SetLabels(map[string]string{"team": "web"})
			issuer.GetSpec().Endpoint.Timeout = "45s"
		})
		issuer.WaitReady()
		ca.WaitMessages(len(ca.Ledger.Messages()) + 2)
		ca.Configure(delivering(testca.Delivery{DelayEnrollment: 1}))
		certificate.WaitRevision(1)
		ca.WantCertificates(testca.Confirmed)
		if sent := len(ca.Ledger.Enrollments()); sent != 1 {
			t.Errorf("the request was sent %d times", sent)
		}
	})
}

func TestRequestWithoutAUsableResponseEndsAtMaximumDuration(t *testing.T) {
	type silence struct {
		habit func(*harness.CA) harness.BehaviorEdit
		says  string
		state testca.State
	}
	harness.EachInProcess(t, map[string]silence{
		"no response":    {func(*harness.CA) harness.BehaviorEdit { return harness.After((*testca.Exchange).Drop) }, "outcome unknown: no response came", testca.Unconfirmed},
		"unknown signer": {func(ca *harness.CA) harness.BehaviorEdit { return respondAs(ca.NewClient("RA", testca.ECDSA)) }, "CertificateRefused", testca.Rejected},
	}, func(_ *testing.T, ns *harness.Namespace, c silence) {
		ca := ns.CA()
		issuer := ns.Issuer(ca, func(spec *v1alpha1.IssuerSpec) { spec.Transaction.MaximumDuration = "1s" })
		ca.Configure(c.habit(ca))
		issuer.Request("web").WaitFailed("maximumDuration", c.says, ca.WaitMessages(1)[0].TransactionID)
		ca.WantCertificates(c.state)
	})
}
