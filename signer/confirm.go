package signer

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// confirm tells the CA that we accept the saved certificate, and delivers it.
func (r *run) confirm(ctx context.Context) error {
	status := r.status()
	if status.ImplicitConfirm {
		return r.deliver()
	}
	// One try is owed even after the deadline, which may have passed while no controller ran.
	if limit := r.exhausted(); limit != "" && (status.Delay != nil || r.failures > 0) {
		return r.deliver(r.unconfirmed("it did not answer within " + limit))
	}
	var answer *reply
	var err error
	if status.Delay != nil {
		answer, err = r.pollWhenDue(ctx)
	} else {
		answer, err = r.followUp(ctx, r.certConf(nil))
	}
	if err != nil {
		return err
	}

	doubt := r.authenticate(ctx, answer)
	if refusal, ok := answer.refusal(); ok {
		return r.confirmationRefused(answer, refusal, doubt)
	}
	if wait, waiting := r.delayIn(answer.Message); waiting && doubt == nil {
		r.postpone(answer, wait)
		return nil
	}
	if doubt == nil && answer.Body.Type() != pkicmp.TypePKIConf {
		doubt = fmt.Errorf("it is a %s, not a pkiconf", answer.Body.Type())
	}
	if doubt != nil {
		return pending(ReasonUnverifiedAnswer, "the certificate is saved, but the CA's answer to its confirmation does not count: %v", doubt)
	}
	return r.deliver()
}

func (r *run) confirmationRefused(answer *reply, refusal pkicmp.StatusInfo, doubt error) error {
	failures := refusal.FailInfo
	if doubt == nil && failures.Any(pkicmp.CertConfirmed) {
		return r.deliver()
	}
	if problem := r.passingRefusal(answer, refusal, doubt); problem != nil {
		return pending(problem.Reason, "the certificate is saved, but not yet confirmed: %s", problem.Message)
	}
	// No one code means "unknown transaction". Servers use these, or after a repeat almost any.
	const unknown = pkicmp.BadRequest | pkicmp.BadCertID | pkicmp.BadRecipientNonce
	if forgotten := answer.repeated || failures&^unknown == 0; forgotten && !failures.Any(pkicmp.CertRevoked) {
		return r.deliver(r.unconfirmed(fmt.Sprintf("it no longer knows the transaction (%s)", refusal)))
	}
	return failed(ReasonRejectedByCA, "the CA refused our confirmation of certificate %s with %s", r.status().SerialNumber, refusal)
}

func (r *run) unconfirmed(why string) Note {
	return warning(ReasonUnconfirmed, "The CA has not acknowledged our confirmation of certificate %s in transaction %s: %s. "+
		"Check there that the certificate is not revoked", r.status().SerialNumber, r.status().TransactionID, why)
}

func (r *run) certConf(verdict *pkicmp.StatusInfo) *pkicmp.CertConfirm {
	certStatus := pkicmp.NewCertStatus(r.status().Chain[0], r.status().CertReqID)
	certStatus.StatusInfo = verdict
	return &pkicmp.CertConfirm{Statuses: []pkicmp.CertStatus{certStatus}}
}

func (r *run) deliver(notes ...Note) error {
	chain := make([]*x509.Certificate, len(r.status().Chain))
	for i, der := range r.status().Chain {
		var err error
		if chain[i], err = x509.ParseCertificate(der); err != nil {
			return r.outcomeUnknown("the saved chain cannot be read")
		}
	}
	if r.now().After(chain[0].NotAfter) {
		return failed(ReasonTimedOut, "certificate %s expired before it could be delivered. %s", r.status().SerialNumber, howToRetry)
	}
	r.issued = &Issued{Chain: chain, Notes: append(notes, r.remarks(chain)...)}
	return nil
}

// refuse turns the saved certificate down. After implicit confirmation there is no telling the CA.
func (r *run) refuse(why error) error {
	status := r.status()
	problem := failed(ReasonCertificateRefused, "refused certificate %s of transaction %s: %v", status.SerialNumber, status.TransactionID, why)
	if status.ImplicitConfirm {
		problem.Message += ". It was confirmed implicitly, so revoke it at the CA"
		return problem
	}
	status.Chain = status.Chain[:1]
	r.record(v1alpha1.PhaseRejecting, problem)
	return nil
}

// reject sends the rejecting certConf. Whatever the CA answers, the request has failed; and a CA that
// cannot be told takes the missing confirmation for a rejection.
func (r *run) reject(ctx context.Context) error {
	_, err := r.followUp(ctx, r.certConf(&pkicmp.StatusInfo{
		Status: pkicmp.Rejection, FailInfo: pkicmp.IncorrectData, Text: []string{pkicmp.Plain(r.status().Message, 500)},
	}))
	if problem, ok := errors.AsType[*Problem](err); err != nil && (!ok || !problem.Final) {
		if r.fruitless++; r.fruitless < maxFruitlessSends {
			return err
		}
	}
	return r.recorded()
}
