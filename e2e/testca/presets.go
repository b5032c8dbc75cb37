package testca

import (
	"crypto"
	"crypto/x509"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// A Preset imitates a product's habits, as its documentation and captured messages show them.
// Passing against an imitation is not passing against the product.
type Preset func(*CA, *Behavior)

// Imitate applies a preset. It may change the paths and the recipient, so call it before reading those.
func (ca *CA) Imitate(preset Preset) { ca.Configure(func(b *Behavior) { preset(ca, b) }) }

func ejbca(b *Behavior, alias string) {
	b.Path, b.RenewalPath = "/ejbca/publicweb/cmp/"+alias, "/ejbca/publicweb/cmp/"+alias+"-kur"
	b.SeparateRenewal = true
	b.Unsupported = []pkicmp.BodyType{pkicmp.TypeGenM, pkicmp.TypePollReq}
	b.RefuseSuite = refusePBMAC1
	b.SignMACResponses, b.UnprotectedAuthErrors = true, true
	b.P10CRCertReqID = 0
	b.CAPubs = []pkicmp.BodyType{pkicmp.TypeIP, pkicmp.TypeCP, pkicmp.TypeKUP}
	b.IgnoreValidity = true
	b.Backdate = 10 * time.Minute
}

// EJBCAClientMode is an alias whose end entities enroll once, with a second alias for key updates.
func EJBCAClientMode(_ *CA, b *Behavior) {
	ejbca(b, "client")
	b.OneTimeSecret, b.SubjectIsSigner = true, true
	b.RepeatedRequest = Generated
	b.RAVerified = RAVerifiedNever
}

// EJBCARAMode is an alias that creates end entities and allows raVerified, with a second alias for key updates.
func EJBCARAMode(_ *CA, b *Behavior) {
	ejbca(b, "ra")
	b.RepeatedRequest = IssueAgain
}

// NCM is Nokia's NetGuard Certificate Manager. Its rate limit and a profile that keeps the old
// validity are left to RateLimit and KeepValidityOnKUR.
func NCM(_ *CA, b *Behavior) {
	b.Path, b.RenewalPath = "/pkix/", "/pkix/"
	b.RefuseSuite = refusePBMAC1
	b.P10CRCertReqID = 0
	b.RequireSignerInExtraCerts, b.RequireOldCertID = true, true
	b.BareFollowUps, b.BareRejections = true, true
	b.RepeatedRequest = TransactionIDInUse
	b.ValidityDrawsMods = true
	b.RAVerified = RAVerifiedIfSigned
}

// Vault is Vault Enterprise's CMP endpoint as first released: signed ir, cr and kur only.
func Vault(_ *CA, b *Behavior) {
	b.Path, b.RenewalPath = "/v1/pki/cmp", "/v1/pki/cmp"
	b.Unsupported = []pkicmp.BodyType{pkicmp.TypeP10CR, pkicmp.TypeRR, pkicmp.TypeGenM, pkicmp.TypePollReq}
	b.RefuseSuite = func(pkicmp.MACSuite) pkicmp.FailInfo { return pkicmp.BadAlg }
}

// XiPKI is its CMP gateway with the shipped settings. Its responder is authorized by name alone.
func XiPKI(ca *CA, b *Behavior) {
	b.Path, b.RenewalPath = "/gw/cmp/myca", "/gw/cmp/myca"
	b.Unsupported = []pkicmp.BodyType{pkicmp.TypePollReq}
	b.Responder = ca.NewResponder("XiPKI Gateway", ECDSA, func(c *x509.Certificate) { c.UnknownExtKeyUsage = nil })
	b.RecipientIsResponder, b.P10CRNeedsProfile, b.SHA256Only, b.OmitChain = true, true, true, true
	b.MaxMessageAge = 300 * time.Second
	b.ResponseSuite = &pkicmp.MACSuite{Derivation: crypto.SHA256, HMAC: crypto.SHA256, Iterations: 10240}
	b.RefuseSuite = func(suite pkicmp.MACSuite) pkicmp.FailInfo {
		if suite.Iterations < 1000 || suite.Derivation != crypto.SHA256 || suite.HMAC != crypto.SHA256 {
			return pkicmp.BadAlg
		}
		return refusePBMAC1(suite)
	}
}

// SiemensRA is the Lightweight CMP RA, which delays enrollments and forwards the CA's protection.
func SiemensRA(ca *CA, b *Behavior) {
	b.FollowUpResponder = ca.NewResponder("Lightweight RA", ECDSA)
	b.SignMACResponses, b.EchoBareProfile, b.FinalEchoesRequest = true, true, true
	b.DelayEnrollment = 2
	b.MaxMessageAge = time.Hour
	b.ResponseSuite = &pkicmp.MACSuite{PBMAC1: true, Derivation: crypto.SHA256, HMAC: crypto.SHA256, Iterations: 10000, KeyLength: 4096}
}

// Insta is the Insta Demo CA, which takes only HMAC-SHA1 and says so in misleading ways.
func Insta(_ *CA, b *Behavior) {
	b.Path, b.RenewalPath = "/pkix/", "/pkix/"
	b.OmitMessageTime = true
	b.ResponseSuite = &pkicmp.MACSuite{Derivation: crypto.SHA1, HMAC: crypto.SHA1, Iterations: 1024}
	b.RefuseSuite = func(suite pkicmp.MACSuite) pkicmp.FailInfo {
		switch {
		case suite.Iterations > 2047:
			return pkicmp.BadMessageCheck
		case suite.HMAC != crypto.SHA1:
			return pkicmp.BadDataFormat
		}
		return refusePBMAC1(suite)
	}
}

func refusePBMAC1(suite pkicmp.MACSuite) pkicmp.FailInfo {
	if suite.PBMAC1 {
		return pkicmp.BadAlg
	}
	return 0
}
