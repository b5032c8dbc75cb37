package controllers_test

import (
	"crypto"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

func TestEJBCAsUnprotectedErrorForAWrongPassword(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA()
		ca.Imitate(testca.EJBCAClientMode)
		issuer := ns.NewIssuer(v1alpha1.IssuerKind, ca)
		issuer.Credentials.Data["secret"] = []byte("another password")
		request := issuer.Create().Request("web")
		request.WaitPending("unauthenticated", "Authentication failed", "password")
		ns.SetKey(issuer.Credentials, "secret", []byte(testca.Password))
		request.WaitIssued()
		ca.WantCertificates(testca.Confirmed)
	})
}

func TestUnauthenticatedRejectionNeverFailsARequest(t *testing.T) {
	stranger := testca.New(testca.Options{Name: "Stranger"})
	harness.EachInProcess(t, map[string]testca.Hook{
		"unprotected":          func(x *testca.Exchange) { x.Protect(nil) },
		"another password":     func(x *testca.Exchange) { x.Protect(harness.MACWith("another password")) },
		"signed by a stranger": func(x *testca.Exchange) { x.Protect(stranger.Intermediate().Signer()) },
		"replayed":             func(x *testca.Exchange) { x.Response.Header.RecipNonce = pkicmp.NewNonce() },
	}, func(_ *testing.T, ns *harness.Namespace, spoil testca.Hook) {
		ca := ns.CA(harness.Before(func(x *testca.Exchange) {
			x.Reject(pkicmp.BadCertTemplate, "never ask again")
			spoil(x)
		}))
		request := ns.Issuer(ca).Request("web")
		request.WaitPending("unauthenticated", "badCertTemplate", "never ask again")
		ca.Configure(harness.Before(nil))
		request.WaitIssued()
	})
}

func TestVerifiedRefusalIsToldInFull(t *testing.T) {
	const failInfo, words = pkicmp.BadCertTemplate | pkicmp.UnacceptedPolicy, "domain not allowed"
	type refusal struct {
		refuse harness.BehaviorEdit
		// Only a rejection in the response is final.
		condition, reason string
	}
	harness.EachInProcess(t, map[string]refusal{
		"in a response": {harness.Before(func(x *testca.Exchange) { x.Reject(failInfo, words) }), "Failed", "RejectedByCA"},
		"signed without the signer": {edited(signResponses, func(b *testca.Behavior) { b.BareRejections = true },
			harness.Before(testca.OnEnrollment(func(x *testca.Exchange) { x.Reject(failInfo, words) }))), "Failed", "RejectedByCA"},
		"in an error": {harness.Before(func(x *testca.Exchange) { x.Fail(failInfo, words) }), "Pending", "TurnedAway"},
		"in errorDetails": {harness.Before(func(x *testca.Exchange) {
			x.Reply(&pkicmp.ErrorReport{StatusInfo: pkicmp.StatusInfo{Status: pkicmp.Rejection, FailInfo: failInfo}, Details: []string{words}})
		}), "Pending", "TurnedAway"},
	}, func(t *testing.T, ns *harness.Namespace, c refusal) {
		ca := ns.CA(c.refuse)
		request, says := ns.Issuer(ca).Request("web"), []string{"rejection", "badCertTemplate", "unacceptedPolicy", words}
		request.Wait(c.condition, says...)
		if event := ns.WaitEvent(request, c.reason, says...); event.Type != corev1.EventTypeWarning {
			t.Errorf("the Event is %s, want Warning", event.Type)
		}
		if sent := len(ca.Ledger.Messages(pkicmp.TypeP10CR, pkicmp.TypeCertConf)); sent != 1 {
			t.Errorf("the CA saw %v, want one p10cr and no certConf", ca.Ledger.Types())
		}
	})
}

func TestRefusedMACSuiteIsNamedAndNeverLowered(t *testing.T) {
	type refusal struct {
		preset testca.Preset
		issuer harness.SpecEdit
		suite  pkicmp.MACSuite
		code   string
	}
	usual := pkicmp.MACSuite{Derivation: crypto.SHA256, HMAC: crypto.SHA256, Iterations: 1024}
	longer, pbmac1 := usual, usual
	longer.Iterations, pbmac1.PBMAC1 = 4096, true
	harness.EachInProcess(t, map[string]refusal{
		"HMAC-SHA256 as a bad format": {testca.Insta, harness.AsIs[v1alpha1.IssuerSpec], usual, "badDataFormat"},
		"the count as a bad password": {testca.Insta, func(spec *v1alpha1.IssuerSpec) {
			spec.Protection.PasswordBasedMac.Algorithm.IterationCount = new(int32(4096))
		}, longer, "badMessageCheck"},
		"PBMAC1 as a bad signature": {testca.XiPKI, harness.PBMAC1, pbmac1, "badMessageCheck"},
	}, func(_ *testing.T, ns *harness.Namespace, c refusal) {
		ca := ns.CA()
		ca.Imitate(c.preset)
		ns.Issuer(ca, c.issuer).Request("web").WaitPending(c.code, c.suite.String())
		ca.WaitMessages(2)
		wantOnlySuite(ns, ca, c.suite)
	})
}

func TestRefusalOfARepeatLeavesTheOutcomeUnknown(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(harness.After(testca.Times(1, (*testca.Exchange).Drop)))
		issuer := ns.Issuer(ca, func(spec *v1alpha1.IssuerSpec) { spec.Protocol.Recipient = "CN=Another CA" })
		issuer.Request("web").WaitFailed("OutcomeUnknown", "wrongAuthority", "protocol.recipient", ca.Recipient())
		ca.WantMessages("p10cr p10cr")
	})
}
