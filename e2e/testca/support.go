package testca

import (
	"slices"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// inform answers a genm. It knows caCerts only.
func (x *Exchange) inform() {
	answer := &pkicmp.General{Kind: pkicmp.TypeGenP}
	for _, item := range x.Request.Body.(*pkicmp.General).Items {
		if !item.Type.Equal(pkicmp.CACertsInfo().Type) {
			continue
		}
		var certificates [][]byte
		if !x.Behavior.NoCACerts {
			certificates = rawOf(x.ca.Intermediates())
			slices.Reverse(certificates)
		}
		answer.Items = append(answer.Items, pkicmp.CACertsInfo(certificates[:min(len(certificates), pkicmp.MaxCertificates)]...))
	}
	x.Reply(answer)
}

// revoke follows RFC 9483 section 4.2: the signer is the certificate itself, or an RA.
func (x *Exchange) revoke() {
	revocations := x.Request.Body.(*pkicmp.RevocationRequest).Revocations
	if len(revocations) != 1 {
		x.Reject(pkicmp.BadRequest, "exactly one certificate may be revoked")
		return
	}
	target, known := x.ca.Ledger.withID(revocations[0].CertID)
	switch {
	case x.Signer == nil:
		x.Fail(pkicmp.WrongIntegrity, "an rr must be signed")
	case !known:
		x.Reject(pkicmp.BadCertID, "unknown certificate")
	case !x.Signer.Equal(target.Certificate) && !slices.ContainsFunc(x.Signer.UnknownExtKeyUsage, oidCMCRA.Equal):
		x.Reject(pkicmp.NotAuthorized, "only the certificate itself or an RA may revoke it")
	case time.Now().After(target.NotAfter) || !x.ca.Ledger.Revoke(target.Certificate, revocations[0].Reason):
		x.Reject(pkicmp.CertRevoked, "the certificate is already revoked or expired")
	default:
		x.Reply(&pkicmp.RevocationResponse{Statuses: []pkicmp.StatusInfo{{Status: pkicmp.Accepted}}})
	}
}
