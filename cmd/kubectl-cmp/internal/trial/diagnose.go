package trial

import (
	"cmp"
	"crypto"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/check"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/ca"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

const askAdministrator = "have the CA's administrator look up the transaction; --save keeps the messages for them"

// diagnose says why a step got no certificate. It words that anew from the evidence, since the
// controller's messages also say what it does next, and speak of requests to delete.
func (s *step) diagnose(outcome signer.Outcome, err error) check.Finding {
	finding := check.Finding{Area: s.area, Result: check.Fail}
	cause, read := outcome.Problem, s.last.Reading
	switch {
	case err != nil:
		finding.Detail = err.Error()
	case cause.Reason == problem.KURRefused:
		finding.Detail = problem.In(cmp.Or[error](s.keyUpdateRefusal(), cause)).Message
		finding.Remedy = s.renewAsEnrolled("change the CA's profile, or renew as you enroll:")
	case s.last.Request == nil:
		finding = check.Advised(s.area, check.Fail, "nothing was sent: "+cause.Message)
	case cause.Reason == problem.WaitingForCA:
		finding.Detail = fmt.Sprintf("the CA has queued transaction %s, and has not decided on it", outcome.TransactionID)
		finding.Fix = fmt.Sprintf("if requests are approved by hand there, run this again with a --wait longer than %s", lifetime.Format(s.options.Wait))
	case cause.Reason == problem.CertificateRefused && s.certificate != nil:
		finding = s.diagnoseCertificate(cause)
	case s.last.Failure != nil:
		finding.Detail = fmt.Sprintf("the %s failed: %v", s.last.Request.Body.Type(), s.last.Failure)
		finding.Remedy = s.remedyForFailure(s.last.Failure)
	case read.Kind == transaction.Rejection || read.Kind == transaction.Error:
		finding.Detail, finding.Remedy = s.describeRefusal(), s.remedyForRefusal(read)
	case read.VerifyErr != "":
		finding = check.Advised(s.area, check.Fail, fmt.Sprintf("the CA's %s failed verification: %s", s.last.Response.Body.Type(), read.VerifyErr))
	case read.Verdict.Untrusted != "":
		finding = check.Advised(s.area, check.Fail, "the certificate does not chain to cmpTrust: "+read.Verdict.Untrusted)
	default:
		finding = check.Advised(s.area, check.Fail, cause.Message)
	}
	if finding.Fix == "" && s.last.Request != nil {
		finding.Fix = askAdministrator
	}
	return finding
}

func (s *step) describeRefusal() string {
	read, unverified := s.last.Reading, ""
	if read.Verification != transaction.Verified {
		unverified = ", unauthenticated,"
	}
	return fmt.Sprintf("the CA refused the %s of transaction %x%s with %s", s.last.Request.Body.Type(), s.last.Request.Header.TransactionID, unverified, read.Status)
}

func (s *step) keyUpdateRefusal() error {
	return policy.CheckKeyUpdate(s.received[len(s.received)-1].parsed, s.csr.Names, time.Now())
}

// diagnoseCertificate finds out whether policy.grantedModifications is all that stands in the way.
func (s *step) diagnoseCertificate(cause *problem.Problem) check.Finding {
	finding := check.Advised(s.area, check.Fail, cmp.Or(s.refusal, cause.Message))
	finding.Detail = fmt.Sprintf("certificate %s is refused: %s", pkicmp.SerialOf(s.certificate.der), finding.Detail)
	strict, lenient := s.issuer.Rules, s.issuer.Rules
	lenient.GrantedModifications = v1alpha1.ModificationsAccept
	grant := policy.Grant{Certificate: s.certificate.parsed, Status: s.granted}
	if grant.Certificate != nil && strict.Judge(&s.request.Request, s.csr, grant, time.Now()) != nil && lenient.Judge(&s.request.Request, s.csr, grant, time.Now()) == nil {
		finding.Remedy = set("ask for what the CA grants, or change its profile. Or, if the changes below are fine with you, accept them:",
			"policy.grantedModifications", string(v1alpha1.ModificationsAccept))
	}
	return finding
}

func set(fix, field, value string) check.Remedy {
	return check.Remedy{Fix: fix, Set: []check.Setting{{Field: "spec." + field, Value: value}}}
}

func (s *step) remedyForFailure(failure *pkicmp.ExchangeError) check.Remedy {
	if remedy := s.otherOperation(); failure.HTTP.Code == http.StatusInternalServerError && remedy.Fix != "" {
		return remedy
	}
	if failure.Delivery == pkicmp.MaybeServed {
		return check.Remedy{}
	}
	return check.Remedy{Fix: cmp.Or(ca.FailureAdvice(failure, s.last.Request.Body.Type()),
		"the messages go from this machine, so run this where the CA is reachable, or set HTTPS_PROXY")}
}

func (s *step) remedyForRefusal(read *transaction.Response) check.Remedy {
	switch read.Suspect {
	case problem.SuspectSpentPassword:
		if s.area == check.Renew {
			return set("the password works once, so renew with the certificate. Have the end entity reset at the CA before the next try, and set:",
				"protocol.renewal", string(v1alpha1.OperationKUR))
		}
	case problem.SuspectPassword:
		return check.Remedy{Fix: "check the reference and the password"}
	case problem.SuspectPasswordOrSuite:
		remedy := s.otherSuite()
		remedy.Fix = "check the reference and the password first. If they are right, " + remedy.Fix
		return remedy
	case problem.SuspectSuite:
		return s.otherSuite()
	case problem.SuspectIterationCount:
		return s.otherIterationCount()
	case problem.SuspectRecipient:
		return s.otherRecipient()
	case problem.SuspectProofOfPossession:
		return set("have the CA allow raVerified, which most take only from a signing RA, or set:", "protocol.proofOfPossession", string(v1alpha1.ProofSignature))
	case problem.SuspectProfile:
		return set("the CA may need the name of a certificate profile:", "protocol.certProfile", "<the profile's name>")
	case problem.SuspectOperation:
		return s.otherOperation()
	case problem.NoSuspect:
		return s.guess(read)
	case problem.SuspectOther:
	}
	return check.Remedy{Fix: read.Advice}
}

// guess is for an error about the whole message, whose words point to no setting.
func (s *step) guess(read *transaction.Response) check.Remedy {
	if read.Kind != transaction.Error || read.FailInfo&^pkicmp.BadRequest != 0 {
		return check.Remedy{}
	}
	remedy := s.otherOperation()
	if remedy.Fix == "" && s.last.MAC != nil && s.area == check.Enroll && !s.served {
		remedy = s.otherSuite()
	}
	if remedy.Fix != "" {
		remedy.Fix = "unless the CA's words say otherwise, " + remedy.Fix
	}
	return remedy
}

// otherOperation is for a CA that may not take this type of request. Every CA takes IR.
func (s *step) otherOperation() check.Remedy {
	protocol := &s.issuer.Spec.Protocol
	switch kind := s.last.Request.Body.Type(); {
	case kind == pkicmp.TypeKUR && s.issuer.Spec.Endpoint.RenewalURL == "":
		remedy := set("if the CA takes key updates at another URL, as EJBCA does at a second alias, set:", "endpoint.renewalUrl", "<that URL>")
		remedy.Otherwise = new(s.renewAsEnrolled("if it takes none, renew as you enroll:"))
		return remedy
	case kind == pkicmp.TypeKUR:
		return s.renewAsEnrolled("check spec.endpoint.renewalUrl. If the CA takes no key updates, renew as you enroll:")
	case kind != pkicmp.TypeP10CR && kind != pkicmp.TypeCR:
		return check.Remedy{}
	case s.area == check.Renew && protocol.Renewal == protocol.InitialEnrollment:
		return set("the CA may enroll a name only once, so try a key update:", "protocol.renewal", string(v1alpha1.OperationKUR))
	case s.area == check.Renew:
		return s.renewAsEnrolled(fmt.Sprintf("the CA may not take %s, so renew as you enroll:", protocol.Renewal))
	}
	return set(fmt.Sprintf("the CA may not take %s, so try:", protocol.InitialEnrollment), "protocol.initialEnrollment", string(v1alpha1.OperationIR))
}

func (s *step) renewAsEnrolled(fix string) check.Remedy {
	return set(fix, "protocol.renewal", string(s.issuer.Spec.Protocol.InitialEnrollment))
}

func (s *step) otherRecipient() check.Remedy {
	// Some servers put the very name that they refuse in their error.
	if sender := s.last.Response.Header.Sender; !sender.IsEmpty() && !s.issuer.Client.IsRecipient(sender) {
		return set("the server goes by another name. If that is your CA's, set:", "protocol.recipient", fmt.Sprintf("%q", sender.String()))
	}
	return set("a gateway or an RA may want its own name, and not the CA's:", "protocol.recipient", "<the subject of the server's CMP certificate>")
}

func (s *step) algorithmField(name string) string {
	if s.issuer.Spec.Protection.Type == v1alpha1.ProtectionPBMAC1 {
		return "protection.pbmac1.algorithm." + name
	}
	return "protection.passwordBasedMac.algorithm." + name
}

// usualIterations lies within the bounds of every known server.
const usualIterations = 1024

func (s *step) otherIterationCount() check.Remedy {
	if s.last.MAC != nil && s.last.MAC.Suite.Iterations != usualIterations {
		return set("the CA may bound the iterations, so try:", s.algorithmField("iterationCount"), fmt.Sprint(usualIterations))
	}
	return set("the CA bounds the iterations:", s.algorithmField("iterationCount"), "<a number that it takes>")
}

// otherSuite gives up as little at a time as known servers call for, and ends with no shared secret at all.
func (s *step) otherSuite() check.Remedy {
	suite, protection := s.last.MAC.Suite, &s.issuer.Spec.Protection
	switch {
	case suite.PBMAC1:
		secret := protection.PBMAC1.SharedSecret
		return set("the CA may not take PBMAC1, so try:", "protection", fmt.Sprintf("{passwordBasedMac: {%s}}", sharedSecret(secret)))
	case suite.Iterations != usualIterations:
		return s.otherIterationCount()
	case suite.HMAC != crypto.SHA1 && (suite.HMAC != crypto.SHA256 || suite.Derivation != crypto.SHA256):
		return set("the CA may take only the usual hash, so try:", strings.TrimSuffix(s.algorithmField(""), "."), "{owf: SHA256, mac: HMACSHA256}")
	case suite.HMAC != crypto.SHA1:
		return set("the CA may take only HMAC-SHA1, as older servers do, so try:", s.algorithmField("mac"), string(v1alpha1.HMACSHA1))
	case suite.Derivation != crypto.SHA1:
		return set("the CA may take only SHA-1 as the one-way function too, so try:", s.algorithmField("owf"), string(v1alpha1.SHA1))
	}
	return set("ask which MAC the CA takes. If it takes no shared secret, sign with a certificate that it knows:",
		"protection", "{signature: {secretRef: {name: <a Secret with tls.crt and tls.key>}}}")
}

// sharedSecret writes the fields that both MACs have, as YAML.
func sharedSecret(secret v1alpha1.SharedSecret) string {
	encoded, _ := json.Marshal(secret)
	return strings.NewReplacer(`":`, `": `, `,"`, `, "`).Replace(string(encoded[1 : len(encoded)-1]))
}
