package ca

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// evidence is a refusal, with what we know about it.
type evidence struct {
	status   pkicmp.StatusInfo
	message  *pkicmp.Message
	verified bool
	request  pkicmp.BodyType
}

func (e *evidence) mentions(words ...string) bool {
	text := strings.ToLower(pkicmp.Plain(strings.Join(e.status.Text, " "), 1000))
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}

func (e *evidence) has(failures pkicmp.FailInfo) bool { return e.status.FailInfo.Any(failures) }

// aRequestKeepsItsOperation ends any advice to change the operation.
const aRequestKeepsItsOperation = "delete this request, so that cert-manager makes a new one"

// advise names the setting that a refusal points to, or returns "". Most servers give one failInfo
// for many causes, so their words come first. Other tenants may see the result.
func (c *Conversation) advise(e evidence) (problem.Suspect, string) {
	switch facts := &c.Facts; {
	case e.request == pkicmp.TypeKUR && (e.has(pkicmp.CertRevoked) || e.mentions("is not active")): // The words are EJBCA's.
		return problem.SuspectOther, "a revoked certificate cannot sign a KUR: to enroll anew, annotate its Secret with " +
			"cmp-issuer.io/revoked=SERIAL, giving its serial number in hexadecimal, and " + aRequestKeepsItsOperation
	case e.has(pkicmp.SystemUnavail | pkicmp.SystemFailure | pkicmp.TimeNotAvailable | pkicmp.TransactionIDInUse | pkicmp.CertRevoked):
		return problem.NoSuspect, ""
	case facts.NoCommonName && e.mentions("commonname", "common name"):
		return problem.SuspectOther, "the CA demands a common name: set commonName in the Certificate, or the annotation cert-manager.io/common-name on its Ingress or Gateway"
	case e.mentions("status generated") && facts.Renewal:
		return problem.SuspectSpentPassword, "the one-time password is spent: set protocol.renewal: KUR and " + aRequestKeepsItsOperation + ", or have the end entity reset at the CA"
	case e.mentions("status generated"):
		return problem.SuspectSpentPassword, "the one-time password is spent: have the end entity reset at the CA"
	case e.mentions("iteration"):
		return problem.SuspectIterationCount, "set algorithm.iterationCount to a number that the CA takes"
	case e.has(pkicmp.WrongAuthority), e.mentions("recipient") && !e.has(pkicmp.BadRecipientNonce):
		return problem.SuspectRecipient, c.adviseOnRecipient(e.message.Header.Sender)
	case e.has(pkicmp.BadTime):
		return problem.SuspectOther, "check the clocks of this cluster and of the CA"
	case e.has(pkicmp.BadPOP) && facts.RAVerified:
		return problem.SuspectProofOfPossession, "set protocol.proofOfPossession: Signature, or have the CA allow raVerified; most take it only from a signing RA"
	case e.has(pkicmp.BadCertTemplate) && facts.CertProfile == "" && (len(e.status.Text) == 0 || e.mentions("profile", "badcerttemplate")):
		return problem.SuspectProfile, "no profile was named, and this CA may need protocol.certProfile"
	}
	return c.adviseOnCredentials(e)
}

// adviseOnRecipient allows for a server whose error has, as its sender, the very name that it refuses.
func (c *Conversation) adviseOnRecipient(sender pkicmp.Name) string {
	switch listed := c.Client.listed(); {
	case !sender.IsEmpty() && !c.Client.IsRecipient(sender):
		return "check protocol.recipient; the server calls itself " + sender.Quoted()
	case len(listed) > 0 && !c.Client.IsRecipient(listed[0].RawSubject):
		return "check protocol.recipient; the issuer lists the responder " + pkicmp.Name(listed[0].RawSubject).Quoted()
	}
	return "check protocol.recipient; a gateway or an RA may want its own name there, and not the CA's"
}

func (c *Conversation) adviseOnCredentials(e evidence) (problem.Suspect, string) {
	const aboutSigner = pkicmp.BadMessageCheck | pkicmp.WrongIntegrity | pkicmp.SignerNotTrusted | pkicmp.NotAuthorized
	isError, mac := e.message.Body.Type() == pkicmp.TypeError, c.mac()
	vague := isError && e.status.FailInfo&^pkicmp.BadRequest == 0
	switch {
	case e.request == pkicmp.TypeKUR && (vague || e.has(aboutSigner)):
		return problem.SuspectOperation, unsupportedAdvice(pkicmp.TypeKUR)
	case mac == nil && e.has(pkicmp.BadAlg):
		return problem.SuspectOther, "check that the CA takes this kind of key, and protocol.signatureDigest"
	case mac == nil && !c.Facts.OwnKey && (vague || e.has(aboutSigner)):
		return problem.SuspectOther, fmt.Sprintf("the request was protected with %s; check that the CA accepts it", c.Client.Credentials)
	case mac == nil:
		return problem.NoSuspect, ""
	// An old server calls a suite that it does not know a bad format.
	case e.has(pkicmp.BadAlg), isError && e.has(pkicmp.BadDataFormat), e.mentions("algorithm"):
		return problem.SuspectSuite, fmt.Sprintf("check that the CA supports the suite sent, %s", mac)
	case e.verified && e.message.ProtectionKind() == pkicmp.MACProtected && !e.has(aboutSigner):
		return problem.NoSuspect, "" // The CA knows the password.
	case e.has(aboutSigner), vague && (e.status.FailInfo == 0 || e.mentions("password", "secret", "verif", "authenticat", "protection")):
		return e.macSuspect(), fmt.Sprintf("check the reference and the password, and that the CA supports the suite sent, %s", mac)
	}
	return problem.NoSuspect, ""
}

// macSuspect is for a MAC that the CA could not verify.
func (e *evidence) macSuspect() problem.Suspect {
	if e.mentions("password", "secret", "reference", "authenticat") {
		return problem.SuspectPassword
	}
	return problem.SuspectPasswordOrSuite
}

// unsupportedAdvice is for a server that may not take this type of request at all.
func unsupportedAdvice(request pkicmp.BodyType) string {
	switch request {
	case pkicmp.TypeKUR:
		return "if the CA takes key updates elsewhere, set endpoint.renewalUrl; if it takes none, set protocol.renewal to P10CR, IR or CR and " + aRequestKeepsItsOperation
	case pkicmp.TypeP10CR:
		return "if the CA does not take P10CR, set protocol.initialEnrollment and protocol.renewal to IR or CR and " + aRequestKeepsItsOperation
	default:
		return ""
	}
}
