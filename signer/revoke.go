package signer

import (
	"context"
	"crypto/x509"
	"fmt"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// Revoke asks the CA at url to revoke a certificate, RFC 9483 section 4.2. reason is a CRLReason.
// The protector is the certificate's own key, or an RA's credentials. already is true if the
// certificate was revoked before.
func (a *Authority) Revoke(ctx context.Context, url string, certificate *x509.Certificate, reason int, protector pkicmp.Protector) (already bool, err error) {
	now := time.Now()
	request := pkicmp.Message{
		Header: a.header(pkicmp.NewNonce(), pkicmp.NewNonce(), now),
		Body: &pkicmp.RevocationRequest{Revocations: []pkicmp.Revocation{{
			CertID: pkicmp.CertID{Issuer: certificate.RawIssuer, Serial: certificate.SerialNumber}, Reason: reason,
		}}},
	}
	der, err := request.Seal(protector)
	if err != nil {
		return false, err
	}
	answer, _, err := a.Client.Exchange(ctx, url, der)
	if err != nil {
		return false, err
	}

	want := expectation{transactionID: request.Header.TransactionID, nonces: [][]byte{request.Header.SenderNonce}, sentWith: protector}
	if signer, ok := protector.(*pkicmp.Signer); ok {
		want.knownSigner = rawOf(signer.Chain[1:])
	}
	_, doubt := a.verify(answer, want, now)
	var status pkicmp.StatusInfo
	switch body := answer.Body.(type) {
	case *pkicmp.ErrorReport:
		status = body.Summary()
	case *pkicmp.RevocationResponse:
		if len(body.Statuses) != 1 {
			return false, fmt.Errorf("the CA answered one revocation with %d statuses", len(body.Statuses))
		}
		status = body.Statuses[0]
	default:
		return false, fmt.Errorf("the CA answered with a %s, not an rp", answer.Body.Type())
	}
	switch status = redact(status, protector); {
	case doubt != nil:
		return false, fmt.Errorf("the CA answered, unauthenticated, %s (%w)", status, doubt)
	case status.FailInfo.Any(pkicmp.CertRevoked):
		return true, nil
	case status.Status == pkicmp.Waiting:
		return false, fmt.Errorf("the CA has queued the revocation as transaction %x; run this again later to see whether it is done", want.transactionID)
	case answer.Body.Type() == pkicmp.TypeRP && (status.Status == pkicmp.Accepted || status.Status == pkicmp.GrantedWithMods):
		return false, nil
	}
	return false, fmt.Errorf("the CA refused the revocation with %s", status)
}
