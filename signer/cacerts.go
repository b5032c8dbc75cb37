package signer

import (
	"context"
	"errors"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// completeChains asks the CA for its certificates (RFC 9483 section 4.3.1) if a missing one caused the
// error, and reports whether to try again. Requests that need them at the same time share one answer.
func (r *run) completeChains(ctx context.Context, cause error) bool {
	authority := r.authority
	if _, missing := errors.AsType[*missingIssuerError](cause); !missing || r.askedCACerts == authority.version {
		return false
	}
	slow := time.AfterFunc(patience, r.request.Yield)
	authority.asking.Lock()
	defer authority.asking.Unlock()
	slow.Stop()
	if authority.askedAt.Before(r.started) && !r.askCACerts(ctx) {
		return false
	}
	r.askedCACerts = authority.version
	return true
}

// askCACerts reports whether the CA answered. The answer is not verified, because its signer may be the
// very certificate that is missing, and it earns no trust: only a chain to an anchor does.
func (r *run) askCACerts(ctx context.Context) bool {
	protector, err := r.protector(ctx)
	if err != nil || r.pauses.peek(r.authority, r.status().URL, r.now()) != nil {
		return false
	}
	question := pkicmp.Message{
		Header: r.authority.header(pkicmp.NewNonce(), pkicmp.NewNonce(), r.now()),
		Body:   &pkicmp.General{Kind: pkicmp.TypeGenM, Items: []pkicmp.Info{pkicmp.CACertsInfo()}},
	}
	der, err := question.Seal(protector)
	if err != nil {
		return false
	}
	answer, _, problem := r.exchange(ctx, der)
	if r.keys = nil; problem != nil {
		return false
	}
	if body, ok := answer.Body.(*pkicmp.General); ok {
		listed, _ := body.CACerts() // A list that cannot be read is an empty one.
		certificates := parseCandidates(listed, answer.ExtraCerts)
		r.authority.learn(certificates[:min(len(certificates), pkicmp.MaxCertificates)])
	}
	r.authority.askedAt = r.now()
	return true
}
