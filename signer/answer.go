package signer

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// receive handles the answer to the request, or to a poll for it.
func (r *run) receive(ctx context.Context, answer *reply) error {
	doubt := r.authenticate(ctx, answer)
	if refusal, ok := answer.refusal(); ok {
		return r.refused(answer, refusal, doubt)
	}
	authentic := doubt == nil
	if authentic {
		doubt = r.checkShape(answer.Message)
	}
	if doubt == nil {
		return r.accept(ctx, answer)
	}
	if _, ok := errors.AsType[mendableError](doubt); ok && len(answer.Raw) <= maxKeptSize {
		return r.keep(answer, authentic)
	}

	problem := pending(ReasonUnverifiedAnswer, "the CA's answer does not count: %v", doubt)
	if r.fruitless++; r.fruitless >= maxFruitlessSends {
		return r.outcomeUnknown("%s", problem.Message)
	}
	if r.status().Delay != nil {
		return problem
	}
	return r.answerLost(problem)
}

// checkShape requires the kind of answer that the transaction's state allows.
func (r *run) checkShape(answer *pkicmp.Message) error {
	operation, protocol := r.transaction.Spec.Operation, &r.authority.Spec.Protocol
	if _, waiting := r.delayIn(answer); waiting && answer.Body.Type() != requestType(operation).Response() {
		return nil
	}
	body, ok := answer.Body.(*pkicmp.CertResponses)
	if !ok || body.Kind != requestType(operation).Response() {
		return fmt.Errorf("it is a %s, not a %s", answer.Body.Type(), requestType(operation).Response())
	}
	if len(body.Responses) != 1 {
		return fmt.Errorf("it holds %d responses to our one request", len(body.Responses))
	}
	switch id, want := body.Responses[0].ID, protocol.P10CRResponseCertReqID; {
	case id != 0 && (id != -1 || operation != v1alpha1.OperationP10CR):
		return fmt.Errorf("its certReqId %d is not our request's", id)
	case operation == v1alpha1.OperationP10CR && want != nil && id != int64(*want):
		return mendable("its certReqId is %d, but p10crResponseCertReqId is %d (RFC 9483 section 4.1.4 requires -1); "+
			"use validationProfile: Interoperable and leave p10crResponseCertReqId out", id, *want)
	case operation == v1alpha1.OperationKUR && len(body.CAPubs) > 0 && protocol.KURResponseCAPubs == v1alpha1.CAPubsRequireAbsent:
		return mendable("it has caPubs, which kurResponseCaPubs: RequireAbsent (RFC 9483 section 4.1.3) forbids; " +
			"turn them off at the CA, or use validationProfile: Interoperable with kurResponseCaPubs: Accept")
	}
	return nil
}

// keep saves an answer that may hold the only copy of the certificate.
func (r *run) keep(answer *reply, authentic bool) (err error) {
	status := r.status()
	status.Phase, status.Answer = v1alpha1.PhaseUnverified, answer.Raw
	if authentic && answer.ProtectionKind() == pkicmp.MACProtected {
		status.Answer, err = answer.Reseal(nil)
	}
	return err
}

// reverify judges a kept answer by the issuer as it is now.
func (r *run) reverify(ctx context.Context) error {
	message, err := pkicmp.Parse(r.status().Answer)
	if err != nil {
		return r.outcomeUnknown("the kept answer cannot be read: %v", err)
	}
	answer := &reply{Message: message}
	if answer.sentWith, err = r.protector(ctx); err != nil {
		return err
	}
	var doubt error
	if message.ProtectionKind() != pkicmp.Unprotected { // Otherwise its MAC was verified before it was kept.
		doubt = r.authenticate(ctx, answer)
	}
	if doubt == nil {
		doubt = r.checkShape(message)
	}
	switch {
	case doubt == nil:
		return r.accept(ctx, answer)
	case r.overdue():
		return r.outcomeUnknown("the CA's answer could not be accepted within %s: %v", r.maximumDuration(), doubt)
	}
	return pending(ReasonUnverifiedAnswer, "the CA's answer is kept, and judged again when the issuer or its Secrets change: %v", doubt)
}

// accept acts on an answer that counts and is no refusal.
func (r *run) accept(ctx context.Context, answer *reply) error {
	status := r.status()
	if delay, waiting := r.delayIn(answer.Message); waiting {
		status.Phase = v1alpha1.PhasePolling
		r.postpone(answer, delay)
		return nil
	}
	body := answer.Body.(*pkicmp.CertResponses)
	response := body.Responses[0]
	response.StatusInfo = redact(response.StatusInfo, answer.sentWith)
	r.advance(answer)
	status.Delay, status.CertReqID = nil, response.ID
	status.ImplicitConfirm = status.ImplicitConfirm && answer.Header.ImplicitConfirm()

	if outcome := response.StatusInfo.Status; outcome != pkicmp.Accepted && outcome != pkicmp.GrantedWithMods || len(response.Certificate) == 0 {
		return failed(ReasonCertificateRefused, "the CA answered with %s, but no certificate that we can use", response.StatusInfo)
	}
	if len(response.Certificate) > maxCertificateSize {
		return failed(ReasonCertificateRefused, "the CA's certificate is over the limit of %d bytes", maxCertificateSize)
	}
	status.Chain = [][]byte{response.Certificate}
	leaf, err := x509.ParseCertificate(response.Certificate)
	if err != nil {
		return r.refuse(fmt.Errorf("it cannot be read: %s", pkicmp.Plain(err.Error(), 200)))
	}
	status.SerialNumber = Serial(leaf)
	var replaced *x509.Certificate
	if r.transaction.Spec.Operation == v1alpha1.OperationKUR {
		replaced = answer.sentWith.(*pkicmp.Signer).Chain[0]
	}
	if err := r.judge(leaf, replaced, response.StatusInfo); err != nil {
		return r.refuse(err)
	}

	offered := [][][]byte{answer.ExtraCerts, body.CAPubs, status.SignerChain}
	if replaced != nil {
		offered = append(offered, rawOf(answer.sentWith.(*pkicmp.Signer).Chain[1:]))
	}
	candidates := parseCandidates(offered...)
	if r.trust(leaf, candidates) != nil {
		status.Phase, status.Chain = v1alpha1.PhaseUntrusted, append(status.Chain, keepable(rawOf(candidates))...)
	} else if status.ImplicitConfirm {
		return r.confirm(ctx) // Nothing more is sent, so nothing needs saving.
	}
	return nil
}

// trust enters phase Issued if the certificate chains to cmpTrust.
func (r *run) trust(leaf *x509.Certificate, candidates []*x509.Certificate) error {
	at := r.now()
	if leaf.NotBefore.After(at) {
		at = leaf.NotBefore
	}
	chain, err := r.authority.Chain(leaf, candidates, at)
	if err == nil {
		r.status().Phase, r.status().Chain = v1alpha1.PhaseIssued, rawOf(chain)
	}
	return err
}

// rechain judges a saved certificate by the trust as it is now. Until then it is neither confirmed nor rejected.
func (r *run) rechain(ctx context.Context) error {
	saved := parseCandidates(r.status().Chain)
	if len(saved) == 0 {
		return r.outcomeUnknown("the saved certificate cannot be read")
	}
	err := r.trust(saved[0], saved[1:])
	if r.completeChains(ctx, err) {
		err = r.trust(saved[0], saved[1:])
	}
	switch {
	case err == nil:
		return nil
	case r.overdue() || r.now().After(saved[0].NotAfter):
		return r.refuse(fmt.Errorf("it did not chain to cmpTrust within its validity and %s: %w", r.maximumDuration(), err))
	}
	return pending(ReasonUntrustedCertificate, "certificate %s is saved, and judged again when the trust changes; it does not chain to cmpTrust: %v",
		r.status().SerialNumber, err)
}
