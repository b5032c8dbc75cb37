package controllers_test

import (
	"testing"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

func rfc9483(spec *v1alpha1.IssuerSpec) { spec.Protocol.ValidationProfile = v1alpha1.ProfileRFC9483 }

// deviation is a server's departure from RFC 9483 that the default profile lets pass.
type deviation struct {
	options  testca.Options
	behavior harness.BehaviorEdit
	issuer   harness.SpecEdit
	// control forbids it without the profile, if one does. says names the rule.
	control harness.SpecEdit
	says    string
	onKUR   bool
}

var deviations = map[string]deviation{
	"certReqId 0": {
		behavior: func(b *testca.Behavior) { b.P10CRCertReqID = 0 }, says: "p10crResponseCertReqId",
		control: func(spec *v1alpha1.IssuerSpec) { spec.Protocol.P10CRResponseCertReqID = new(int32(-1)) },
	},
	"signed response to a MAC": {
		behavior: signResponses, says: "macResponseProtection",
		control: func(spec *v1alpha1.IssuerSpec) { spec.Protocol.MACResponseProtection = v1alpha1.MACResponseStrict },
	},
	"caPubs in a kup": {
		behavior: func(b *testca.Behavior) { b.CAPubs = []pkicmp.BodyType{pkicmp.TypeCP, pkicmp.TypeKUP} }, says: "kurResponseCaPubs", onKUR: true,
		control: func(spec *v1alpha1.IssuerSpec) { spec.Protocol.KURResponseCAPubs = v1alpha1.CAPubsRequireAbsent },
	},
	"no senderNonce":                  {behavior: func(b *testca.Behavior) { b.OmitSenderNonce = true }, says: "senderNonce"},
	"signer without digitalSignature": {options: testca.Options{NoDigitalSignature: true}, issuer: harness.Signature, says: "digitalSignature"},
	"our senderKID on a signed response": {
		behavior: func(b *testca.Behavior) { b.EchoSenderKID = true }, issuer: harness.Signature, says: "senderKID",
	},
}

func (d deviation) setUp(ns *harness.Namespace, strictness harness.SpecEdit) (*harness.CA, *harness.Issuer) {
	ca, edits := ns.Serve(testca.New(d.options), testca.HTTP), []harness.SpecEdit{harness.KUR, strictness}
	if d.behavior != nil {
		ca.Configure(d.behavior)
	}
	if d.issuer != nil {
		edits = append(edits, d.issuer)
	}
	return ca, ns.Issuer(ca, edits...)
}

func TestInteroperableProfileTakesDeviations(t *testing.T) {
	harness.EachInProcess(t, deviations, func(_ *testing.T, ns *harness.Namespace, d deviation) {
		ca, issuer := d.setUp(ns, harness.AsIs)
		harness.IssueAndRenew(issuer)
		ca.WantMessages("p10cr certConf kur certConf")
	})
}

func TestStrictIssuerNamesTheRuleAndKeepsTheResponse(t *testing.T) {
	strict := map[string]deviation{"certReqId -1 by its control": {
		says: "p10crResponseCertReqId", control: func(spec *v1alpha1.IssuerSpec) { spec.Protocol.P10CRResponseCertReqID = new(int32(0)) },
	}}
	for name, d := range deviations {
		if d.control != nil {
			strict[name+" by its control"] = d
		}
		d.control = rfc9483
		strict[name+" by RFC9483"] = d
	}
	harness.EachInProcess(t, strict, func(_ *testing.T, ns *harness.Namespace, d deviation) {
		ca, issuer := d.setUp(ns, d.control)
		certificate, revision, sent := issuer.Certificate("web"), 1, "p10cr"
		if d.onKUR {
			certificate.WaitRevision(1)
			certificate.Renew()
			revision, sent = 2, "p10cr certConf kur"
		}
		certificate.Request(revision).WaitPending("UnverifiedAnswer", d.says, "RFC 9483")
		ca.WantMessages(sent)
		issuer.Edit(harness.Interoperable)
		certificate.WaitRevision(revision)
		ca.WantMessages(sent + " certConf")
	})
}

func TestRFC9483ProfileTakesAConformingCA(t *testing.T) {
	// Under a MAC, the response rightly carries our own senderKID.
	protections := map[string]harness.SpecEdit{"MAC": harness.AsIs[v1alpha1.IssuerSpec], "signature": harness.Signature}
	harness.EachInProcess(t, protections, func(_ *testing.T, ns *harness.Namespace, protection harness.SpecEdit) {
		ca := ns.CA()
		harness.IssueAndRenew(ns.Issuer(ca, rfc9483, harness.KUR, protection))
		ca.WantMessages("p10cr certConf kur certConf")
	})
}

func TestStrictMACStillCountsASignedError(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(func(b *testca.Behavior) { b.SignErrors = true }, harness.Before(func(x *testca.Exchange) { x.Fail(pkicmp.BadRequest, "no") }))
		ns.Issuer(ca, rfc9483).Request("web").WaitPending("TurnedAway", "badRequest")
	})
}
