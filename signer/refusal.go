package signer

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

const (
	// aboutLoad are the failures that pass by themselves.
	aboutLoad = pkicmp.SystemUnavail | pkicmp.SystemFailure | pkicmp.TimeNotAvailable
	// aboutUs are the failures that a change to the issuer, its Secrets or our clock can mend.
	aboutUs = pkicmp.BadAlg | pkicmp.BadMessageCheck | pkicmp.WrongIntegrity | pkicmp.SignerNotTrusted | pkicmp.NotAuthorized |
		pkicmp.WrongAuthority | pkicmp.BadTime | pkicmp.UnsupportedVersion
)

// refusal returns the status of an error message, or of a response that rejects.
func (a *reply) refusal() (pkicmp.StatusInfo, bool) {
	switch body := a.Body.(type) {
	case *pkicmp.ErrorReport:
		return redact(body.Summary(), a.sentWith), body.StatusInfo.Status != pkicmp.Waiting
	case *pkicmp.CertResponses:
		if len(body.Responses) == 1 && body.Responses[0].StatusInfo.Status == pkicmp.Rejection {
			return redact(body.Responses[0].StatusInfo, a.sentWith), true
		}
	}
	return pkicmp.StatusInfo{}, false
}

// refused decides about a refusal of the request, or of a poll for it. doubt is why it does not count, if it does not.
func (r *run) refused(answer *reply, refusal pkicmp.StatusInfo, doubt error) error {
	status := r.status()
	polling := status.Delay != nil
	problem := r.passingRefusal(answer, refusal, doubt)
	inUse := doubt == nil && refusal.FailInfo.Any(pkicmp.TransactionIDInUse)
	switch {
	case inUse && (answer.repeated || r.reusedID && status.ImplicitConfirm):
		return r.outcomeUnknown("an answer was lost, and the CA will not repeat it: %s", refusal)
	case inUse && !polling:
		return r.turnedAway(pending(ReasonTurnedAway, "the CA answered %s", refusal))
	case problem == nil && answer.repeated && (!polling || answer.Body.Type() == pkicmp.TypeError):
		return r.outcomeUnknown("an answer was lost, and the CA refused the repeated message with %s", refusal)
	case problem == nil, polling && doubt == nil && answer.Body.Type() != pkicmp.TypeError:
		return failed(ReasonRejectedByCA, "the CA rejected the %s with %s", r.transaction.Spec.Operation, refusal)
	case polling:
		return r.stillTrying(problem)
	case answer.repeated:
		if doubt == nil && refusal.FailInfo.Any(pkicmp.BadTime|pkicmp.WrongAuthority|pkicmp.BadAlg) {
			status.Request = nil // These bytes will never do, so they are composed anew from the issuer as it will be.
		}
		return r.stillTrying(problem)
	}
	return r.turnedAway(problem)
}

// passingRefusal returns a pending Problem if a refusal is no verdict on the request itself, and otherwise nil.
func (r *run) passingRefusal(answer *reply, refusal pkicmp.StatusInfo, doubt error) *Problem {
	_, sentMAC := answer.sentWith.(*pkicmp.MAC)
	credentials := fmt.Sprintf("the request was protected with %s; check that the CA accepts it", answer.sentWith)
	if sentMAC {
		credentials = fmt.Sprintf("check the reference and the password, and that the CA supports the suite sent, %s", answer.sentWith)
	}
	if doubt != nil {
		if errors.Is(doubt, pkicmp.ErrMACMismatch) {
			credentials = "the password is probably wrong; " + credentials
		}
		return pending(ReasonUnauthenticatedError, "the CA answered, unauthenticated, %s (%v); %s", refusal, doubt, credentials)
	}

	failures, isError := refusal.FailInfo, answer.Body.Type() == pkicmp.TypeError
	var advice string
	switch {
	case failures.Any(pkicmp.CertRevoked):
		return nil
	case failures.Any(aboutLoad):
		advice = "it will be asked again"
	case failures.Any(pkicmp.BadTime):
		advice = "check the clocks of this cluster and of the CA"
	case isError && !answer.repeated && failures&^(pkicmp.BadRequest|pkicmp.WrongAuthority) == 0 && r.misspelledRecipient():
		advice = "it is asked once more, with its name encoded as it does itself"
	case failures.Any(pkicmp.WrongAuthority):
		advice = "check protocol.recipient; the CA calls itself " + answer.Header.Sender.Quoted()
	case failures.Any(pkicmp.BadPOP) && r.transaction.Spec.ConfigurationDigest == "" && r.transaction.Spec.Operation != v1alpha1.OperationP10CR:
		advice = "allow raVerified at the CA; most take it only from a signing RA"
	// An old server calls a MAC suite that it does not know a bad format.
	case failures.Any(aboutUs), sentMAC && isError && failures.Any(pkicmp.BadDataFormat):
		advice = credentials
	default:
		return nil
	}
	return pending(ReasonTurnedAway, "the CA answered %s; %s", refusal, advice)
}

// misspelledRecipient reports whether the CA has since shown us another spelling of the name in the stored request.
func (r *run) misspelledRecipient() bool {
	sent, err := pkicmp.Parse(*r.outgoing())
	if err != nil {
		return false
	}
	recipient := r.authority.recipientName()
	return !bytes.Equal(sent.Header.Recipient, recipient) && sent.Header.Recipient.Matches(recipient)
}

// redact takes our password out of a CA's words, should it quote it.
func redact(status pkicmp.StatusInfo, sentWith pkicmp.Protector) pkicmp.StatusInfo {
	// Hiding a shorter one would garble the text, and give it away by the gaps.
	const shortest = 4
	mac, ok := sentWith.(*pkicmp.MAC)
	if !ok || len(mac.Secret) < shortest {
		return status
	}
	lines := make([]string, len(status.Text))
	for i, line := range status.Text {
		lines[i] = string(bytes.ReplaceAll([]byte(line), mac.Secret, []byte("[redacted]")))
	}
	status.Text = lines
	return status
}
