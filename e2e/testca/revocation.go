package testca

import (
	"slices"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// revoke follows RFC 9483 section 4.2: the signer is the certificate itself, or an RA.
func (x *Exchange) revoke() {
	revocations := x.Request.Body.(*pkicmp.RevocationRequest).Revocations
	if len(revocations) != 1 {
		x.Reject(pkicmp.BadRequest, "exactly one certificate may be revoked")
		return
	}
	target, known := x.ca.Ledger.withID(revocations[0].CertID)
	if refused := x.authorizeRevocation(target, known); refused != nil {
		x.refuse(refused)
		return
	}
	carryOut := func(x *Exchange) (step, *refusal) {
		granted := step{response: &pkicmp.RevocationResponse{Statuses: []pkicmp.StatusInfo{{Status: pkicmp.Accepted}}}}
		if x.Behavior.RevocationNeedsApproval && !target.Revoked {
			if !x.ca.Ledger.queueRevocation(target.Certificate) {
				return step{}, reject(pkicmp.BadRequest, "The request is already awaiting approval.")
			}
			return granted, nil
		}
		if time.Now().After(target.NotAfter) || !x.ca.Ledger.Revoke(target.Certificate, revocations[0].Reason) {
			return step{}, reject(pkicmp.CertRevoked, "the certificate is already revoked or expired").because(AlreadyRevoked)
		}
		return granted, nil
	}

	tx := x.open(true)
	defer tx.mu.Unlock()
	if x.Behavior.DelayRevocation > 0 {
		tx.advance(x, x.Request.Header.SenderNonce, tx.waitByError(x, carryOut), nil)
		return
	}
	next, refused := carryOut(x)
	tx.advance(x, x.Request.Header.SenderNonce, next, refused)
}

func (x *Exchange) authorizeRevocation(target Certificate, known bool) *refusal {
	b := &x.Behavior
	switch {
	case x.Signer == nil && !b.RevokeUnderMAC:
		return refuse(pkicmp.WrongIntegrity, "an rr must be signed").because(RevocationUnderMAC)
	case !known:
		return reject(pkicmp.BadCertID, "unknown certificate")
	case x.Signer == nil:
		return nil
	}
	signer, _ := x.ca.Ledger.Certificate(x.Signer)
	ownKey := x.Signer.Equal(target.Certificate)
	isRA := slices.ContainsFunc(x.Signer.UnknownExtKeyUsage, oidCMCRA.Equal) || b.ClientsMayRevoke && !signer.enrolled()
	switch {
	case ownKey && b.SeparateRenewal && x.HTTP.URL.Path != b.RenewalPath:
		return refuse(pkicmp.BadRequest, "this alias does not take a certificate's own signature").because(MisplacedRevocation)
	case signer.Revoked && !ownKey: // In an rp, certRevoked would be about the certificate to revoke.
		return refuse(pkicmp.CertRevoked, "the signer's certificate is revoked").because(RevokedSigner)
	case signer.Revoked:
		return reject(pkicmp.CertRevoked, "the signer's certificate is already revoked").because(RevokedSigner)
	case !ownKey && !isRA:
		return reject(pkicmp.NotAuthorized, "only the certificate itself or an RA may revoke it")
	}
	return nil
}
