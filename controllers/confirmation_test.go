package controllers_test

import (
	"crypto/x509"
	"testing"
	"time"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

func onConfirmation(hook testca.Hook) harness.BehaviorEdit {
	return harness.Before(testca.On(pkicmp.TypeCertConf, hook))
}

func TestRefusedConfirmationYieldsNoSecret(t *testing.T) {
	failures := map[string]pkicmp.FailInfo{"revoked meanwhile": pkicmp.CertRevoked, "against policy": pkicmp.UnacceptedPolicy}
	harness.EachInProcess(t, failures, func(_ *testing.T, ns *harness.Namespace, failure pkicmp.FailInfo) {
		ca := ns.CA(onConfirmation(func(x *testca.Exchange) { x.Fail(failure, "withdrawn") }))
		certificate := ns.Issuer(ca).Certificate("web")
		certificate.Request(1).WaitFailed("RejectedByCA", "refused our confirmation", "withdrawn")
		wantNoSecret(ns, certificate)
		ca.WantMessages("p10cr certConf")
	})
}

func TestConfirmationIsRepeatedUntilItIsAcknowledged(t *testing.T) {
	harness.EachInProcess(t, map[string]testca.Hook{
		"busy":       func(x *testca.Exchange) { x.Fail(pkicmp.SystemUnavail, "busy") },
		"no pkiconf": func(x *testca.Exchange) { x.Reply(&pkicmp.PollResponse{}) },
	}, func(_ *testing.T, ns *harness.Namespace, respond testca.Hook) {
		ca := ns.CA(onConfirmation(testca.Times(1, respond)))
		ns.Issuer(ca).Request("web").WaitIssued()
		ca.WantMessages("p10cr certConf certConf")
		ca.WantCertificates(testca.Confirmed)
	})
}

func TestCertificateThatExpiresUnconfirmedIsNotDelivered(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		release := make(chan struct{})
		ca := ns.CA(onConfirmation(func(x *testca.Exchange) { x.Wait(release) }), func(b *testca.Behavior) { b.DefaultLifetime = 8 * time.Second })
		request := ns.Issuer(ca).Request("web")
		ca.WaitMessages(2)
		time.Sleep(time.Until(ca.Ledger.Certificates()[0].NotAfter.Add(time.Second)))
		close(release)
		request.WaitFailed("TimedOut", "expired before it could be delivered")
	})
}

func TestRejectionThatTheCANeverHearsStillFailsTheRequest(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(harness.Certifying(func(c *x509.Certificate) { c.IsCA = true }), onConfirmation((*testca.Exchange).Drop))
		ns.Issuer(ca).Request("web").WaitFailed("CertificateRefused", "CA certificate")
		ca.WantCertificates(testca.Unconfirmed)
		if tries := len(ca.Ledger.Messages(pkicmp.TypeCertConf)); tries < 2 {
			t.Errorf("the rejection was sent %d times, want it repeated", tries)
		}
	})
}
