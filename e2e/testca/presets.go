package testca

import (
	"crypto"
	"crypto/x509"
	"net"
	"net/http"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// A Preset imitates a product's habits, as its captured messages, its source or its documentation
// show them. Passing against an imitation is not passing against the product.
type Preset func(*CA, *Behavior)

// Presets has every preset, by the product's name.
var Presets = map[string]Preset{
	"EJBCA client mode":      EJBCAClientMode,
	"EJBCA RA mode":          EJBCARAMode,
	"EJBCA RA mode, signed":  EJBCARAModeSigned,
	"XiPKI":                  XiPKI,
	"Siemens RA":             SiemensRA,
	"Siemens RA, forwarding": SiemensRAForwarding,
	"Trustpoint":             Trustpoint,
	"cryptlib":               Cryptlib,
	"NCM":                    NCM,
	"Vault":                  Vault,
	"Insta":                  Insta,
}

// Imitate applies a preset. It may change the paths and the recipient, so call it before reading those.
func (ca *CA) Imitate(preset Preset) { ca.Configure(func(b *Behavior) { preset(ca, b) }) }

func badRequest(text string) Refusal { return Refusal{FailInfo: pkicmp.BadRequest, Text: text} }

// ejbca is EJBCA 7.11, with a second alias that takes a workload's own signature.
func ejbca(b *Behavior, alias string) {
	b.Path, b.RenewalPath = "/ejbca/publicweb/cmp/"+alias, "/ejbca/publicweb/cmp/"+alias+"-kur"
	b.SeparateRenewal = true
	b.Unsupported = []pkicmp.BodyType{pkicmp.TypeGenM, pkicmp.TypePollReq}
	b.RefuseSuite = refuseSuites(func(suite pkicmp.MACSuite) bool { return suite.Iterations > 10000 })
	b.IgnoreRecipient, b.RecipientPicksConfirmSigner = true, true
	b.SignMACResponses, b.UnprotectedErrors, b.UnprotectedAuthErrors = true, true, true
	b.AlwaysConfirms, b.RejectedStaysValid = true, true
	b.RequireCommonName, b.IgnoreValidity = true, true
	b.Backdate = 10 * time.Minute
	b.P10CRCertReqID = 0
	b.CAPubs = []pkicmp.BodyType{pkicmp.TypeIP, pkicmp.TypeCP, pkicmp.TypeKUP}
	b.Refusals = map[Cause]Refusal{
		UnsupportedSuite: badRequest("Iteration count can not exceed 10000"),
		RevokedSigner:    badRequest("The certificate attached to the PKIMessage in the extraCert field is not active."),
		MisplacedKUR: badRequest("EndEntityCertificate authentication module is not configured. For a KeyUpdate request to be " +
			"authentication in RA mode, EndEntityCertificate authentication module has to be set and configured"),
		MisplacedRevocation: badRequest("Protection algorithm id expected '1.2.840.113533.7.66.13' (passwordBasedMac) but was '{protectionAlg}'."),
		NoCommonName:        {FailInfo: pkicmp.IncorrectData, Text: "Subject DN field 'COMMONNAME' must exist."},
		AlreadyRevoked:      {FailInfo: pkicmp.CertRevoked, Text: "Already revoked.", InBody: true},
	}
}

// EJBCAClientMode is an alias whose end entities enroll once, with a second alias for key updates.
func EJBCAClientMode(_ *CA, b *Behavior) {
	ejbca(b, "client")
	b.OneTimeSecret, b.SubjectIsSigner = true, true
	b.RepeatedRequest = Generated
	b.RAVerified = RAVerifiedNever
	b.Refusals[WrongPassword] = badRequest("Authentication failed for message. {commonName}.")
	b.Refusals[SpentSecret] = badRequest(generatedText + ": {commonName}.")
	b.Refusals[UnregisteredSubject] = Refusal{FailInfo: pkicmp.IncorrectData, Text: "Wrong username or password", InBody: true}
	b.Refusals[RevocationUnderMAC] = Refusal{HTTPStatus: http.StatusInternalServerError}
}

// EJBCARAMode is an alias that creates end entities and allows raVerified, with a second alias for key updates.
func EJBCARAMode(_ *CA, b *Behavior) {
	ejbca(b, "ra")
	b.RepeatedRequest = IssueAgain
	b.RevokeUnderMAC = true
	b.Refusals[WrongPassword] = badRequest("Failed to verify message using both Global Shared Secret and CMP RA Authentication Secret")
}

// EJBCARAModeSigned is EJBCARAMode for an alias that an administrator's certificate signs for.
func EJBCARAModeSigned(ca *CA, b *Behavior) {
	EJBCARAMode(ca, b)
	b.ClientsMayRevoke = true
	b.Refusals[MisplacedRevocation] = badRequest("'{sender}' is not an authorized administrator.")
}

// XiPKI is the CMP gateway of version 6.7, with the shipped settings and the profile tls. Its
// certificate is self-signed.
func XiPKI(_ *CA, b *Behavior) {
	b.Path, b.RenewalPath = "/gw/cmp/myca", "/gw/cmp/myca"
	b.Unsupported = []pkicmp.BodyType{pkicmp.TypePollReq}
	gateway := newTemplate("XiPKI Gateway", year)
	gateway.KeyUsage = x509.KeyUsageDigitalSignature
	b.Responder, b.RecipientIsResponder = selfSigned(gateway, ECDSA.Generate()), true
	b.ListedSignersOnly, b.SHA256Only, b.NoPBMAC1 = true, true, true
	b.RefuseSuite = refuseSuites(func(suite pkicmp.MACSuite) bool {
		return suite.Iterations < 1000 || suite.Derivation != crypto.SHA256 || suite.HMAC != crypto.SHA256
	})
	b.MaxMessageAge = 300 * time.Second
	b.P10CRNeedsProfile, b.CRMFNeedsProfile, b.RequireCommonName = true, true, true
	b.RAVerified = RAVerifiedNever
	b.RepeatedRequest, b.ConfirmWaitTime = IssueAgain, 300*time.Second
	b.AlwaysConfirms, b.UnconfirmedStaysValid = true, true
	b.RevokeUnderMAC, b.ClientsMayRevoke = true, true
	b.OmitSenderNonce, b.OmitMessageTime, b.OmitChain, b.UnprotectedAuthErrors = true, true, true, true
	b.EchoRecipientInErrors = true
	b.P10CRCertReqID = 0
	b.ResponseSuite = &pkicmp.MACSuite{Derivation: crypto.SHA256, HMAC: crypto.SHA256, Iterations: 10240}
	protection := func(fault string) Refusal {
		return Refusal{FailInfo: pkicmp.BadMessageCheck, Text: "request is protected " + fault}
	}
	b.Refusals = map[Cause]Refusal{
		UnsupportedAlgorithm: protection("by signature but the algorithm is forbidden"),
		UnsupportedSuite:     protection("by MAC but the algorithm is forbidden"),
		WrongPassword:        protection("by MAC but invalid"),
		UntrustedSigner:      protection("but the requestor is not authorized"),
		WrongRecipient:       badRequest("I am not the intended recipient"),
		StaleMessage:         {FailInfo: pkicmp.BadTime, Text: "message too old"},
		NoProfileInP10CR:     {FailInfo: pkicmp.BadCertTemplate, Text: "badCertTemplate", InBody: true},
		NoProfileInCRMF:      {FailInfo: pkicmp.BadCertTemplate, Text: "number of specified cert profile names is not correct", InBody: true},
		NoCommonName: {FailInfo: pkicmp.BadCertTemplate, InBody: true,
			Text: "error code: BAD_CERT_TEMPLATE, error message: required subject DN of type 2.5.4.3 (at-commonName) is not present"},
		UnwantedRAVerified: {FailInfo: pkicmp.BadPOP, Text: "invalid POP", InBody: true},
		AlreadyRevoked:     {FailInfo: pkicmp.CertRevoked, Text: "certificate already revoked with reason keyCompromise", InBody: true},
	}
}

// SiemensRA is the Lightweight CMP RA in front of EJBCA. It protects responses anew, and has
// enrollments and revocations polled for.
func SiemensRA(ca *CA, b *Behavior) {
	const wrongMAC = "downstream: PasswordBasedMac protection check failed"
	b.Path, b.RenewalPath = "/lra", "/lra"
	b.Responder = ca.NewResponder("Lightweight RA", ECDSA)
	b.MaxMessageAge = time.Hour
	b.DelayEnrollment, b.DelayRevocation, b.FinalEchoesRequest = 2, 2, true
	b.RepeatedRequest, b.RepeatedConfirm = TransactionIDInUse, TransactionIDInUse
	b.RevokeUnderMAC = true
	b.P10CRCertReqID = 0
	b.CAPubs = []pkicmp.BodyType{pkicmp.TypeIP, pkicmp.TypeCP, pkicmp.TypeKUP}
	b.WaitingText = map[pkicmp.BodyType]string{}
	for kind, name := range map[pkicmp.BodyType]string{
		pkicmp.TypeIR: "INIT_REQ", pkicmp.TypeCR: "CERT_REQ", pkicmp.TypeKUR: "KEY_UPDATE_REQ", pkicmp.TypeRR: "REVOCATION_REQ",
	} {
		b.WaitingText[kind] = "delayed delivery of " + name + " at CMP upstream"
	}
	b.Refusals = map[Cause]Refusal{
		WrongPassword:      {FailInfo: pkicmp.BadMessageCheck, Text: wrongMAC + "; " + wrongMAC},
		UnknownTransaction: {FailInfo: pkicmp.TransactionIDInUse, Text: "transaction does not start with a request"},
		AlreadyRevoked:     {FailInfo: pkicmp.CertRevoked, Text: "Already revoked.", InBody: true},
	}
}

// SiemensRAForwarding is that RA as it was in 2022, forwarding the CA's protection: the signer
// changes within a transaction.
func SiemensRAForwarding(ca *CA, b *Behavior) {
	SiemensRA(ca, b)
	b.Responder, b.FollowUpResponder = nil, b.Responder
	b.SignMACResponses, b.EchoBareProfile = true, true
}

// Trustpoint is version 0.6, with its profile for TLS servers.
func Trustpoint(_ *CA, b *Behavior) {
	b.Path = "/.well-known/cmp/p/example/tls_server"
	b.RenewalPath = b.Path
	b.Unsupported = []pkicmp.BodyType{pkicmp.TypeP10CR, pkicmp.TypeKUR, pkicmp.TypeGenM, pkicmp.TypePollReq}
	b.RefuseSuite = refuseSuites(func(suite pkicmp.MACSuite) bool { return suite.HMAC != crypto.SHA1 })
	b.MACAuthErrors, b.ClientsMayRevoke = true, true
	b.AddedIPs = []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback}
	b.DefaultExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	b.DefaultLifetime, b.Backdate = 10*24*time.Hour, time.Hour
	unexplained := Refusal{Text: "An error occurred processing the CMP request."}
	b.Refusals = map[Cause]Refusal{
		UnsupportedRequest: {HTTPStatus: http.StatusInternalServerError},
		UnsupportedSuite:   unexplained,
		WrongPassword:      unexplained,
		RevokedSigner:      unexplained,
		AlreadyRevoked:     {FailInfo: pkicmp.CertRevoked, Text: "The certificate is already revoked."},
	}
}

// Cryptlib is the CMP server of cryptlib 3.4.9, which explains no error. Why it refused each
// captured kur is not known.
func Cryptlib(_ *CA, b *Behavior) {
	b.RefuseSuite = refuseSuites(func(suite pkicmp.MACSuite) bool {
		return suite.PBMAC1 || suite.Derivation != crypto.SHA1 || suite.HMAC != crypto.SHA1
	})
	b.ListedSignersOnly = true
	b.OmitChain, b.OmitSigner = true, true
	b.Refusals = map[Cause]Refusal{
		UnsupportedSuite: {FailInfo: pkicmp.BadAlg},
		UntrustedSigner:  {FailInfo: pkicmp.BadMessageCheck},
	}
}

// NCM is Nokia's NetGuard Certificate Manager. Its rate limit and a profile that keeps the old
// validity are left to RateLimit and KeepValidityOnKUR.
func NCM(_ *CA, b *Behavior) {
	b.Path, b.RenewalPath = "/pkix/", "/pkix/"
	b.NoPBMAC1 = true
	b.P10CRCertReqID = 0
	b.RequireSignerInExtraCerts, b.RequireOldCertID = true, true
	b.BareFollowUps, b.BareRejections = true, true
	b.RepeatedRequest = TransactionIDInUse
	b.ValidityGetsMods = true
	b.RAVerified = RAVerifiedIfSigned
}

// Vault is Vault Enterprise's CMP endpoint as first released: signed ir, cr and kur only.
func Vault(_ *CA, b *Behavior) {
	b.Path, b.RenewalPath = "/v1/pki/cmp", "/v1/pki/cmp"
	b.Unsupported = []pkicmp.BodyType{pkicmp.TypeP10CR, pkicmp.TypeRR, pkicmp.TypeGenM, pkicmp.TypePollReq}
	b.RefuseSuite = refuseSuites(func(pkicmp.MACSuite) bool { return true })
}

// Insta is the Insta Demo CA, which takes only HMAC-SHA1 and says so in misleading ways.
func Insta(_ *CA, b *Behavior) {
	b.Path, b.RenewalPath = "/pkix/", "/pkix/"
	b.NoPBMAC1, b.OmitMessageTime = true, true
	b.ResponseSuite = &pkicmp.MACSuite{Derivation: crypto.SHA1, HMAC: crypto.SHA1, Iterations: 1024}
	b.RefuseSuite = func(suite pkicmp.MACSuite) pkicmp.FailInfo {
		switch {
		case suite.Iterations > 2047:
			return pkicmp.BadMessageCheck
		case suite.HMAC != crypto.SHA1:
			return pkicmp.BadDataFormat
		}
		return 0
	}
}

func refuseSuites(refused func(pkicmp.MACSuite) bool) func(pkicmp.MACSuite) pkicmp.FailInfo {
	return func(suite pkicmp.MACSuite) pkicmp.FailInfo {
		if refused(suite) {
			return pkicmp.BadAlg
		}
		return 0
	}
}
