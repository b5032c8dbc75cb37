package trial

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/check"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/signer/trace"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

// cessationOfOperation is a CRLReason.
const cessationOfOperation = 5

// revokeAll accounts for every certificate that the CA has, or may have, issued.
func (t *Trial) revokeAll(ctx context.Context) {
	for _, certificate := range t.received {
		finding := t.revoke(ctx, certificate)
		t.report.Add(finding)
		t.report.Certificates = append(t.report.Certificates, check.Certificate{
			Serial: pkicmp.SerialOf(certificate.der), TransactionID: certificate.transactionID, Revoked: finding.Result == check.Pass,
		})
	}
	for _, id := range t.doubtful {
		t.report.Add(check.Finding{
			Area: check.Revoke, Result: check.Warn, Detail: "the CA may have issued, or may yet issue, a certificate in transaction " + id,
			Remedy: check.Remedy{Fix: "look for it at the CA, and withdraw the request or revoke the certificate; its key is gone"},
		})
		t.report.Certificates = append(t.report.Certificates, check.Certificate{TransactionID: id})
	}
	if len(t.received)+len(t.doubtful) == 0 {
		t.report.Add(check.Finding{Area: check.Revoke, Result: check.Skip, Detail: "the CA issued nothing"})
	}
}

// way is one protection for a revocation request.
type way struct {
	name   string
	ownKey *pkicmp.Signer
}

// waysToRevoke puts first what suits the issuer. A request names only an issuer and a serial number, so the
// issuer's credentials are used only for a certificate that is known to be the CA's, and to be for our key.
func (t *Trial) waysToRevoke(certificate *received) (ways []way) {
	if certificate.key == nil {
		return nil
	}
	chain, genuine := certificate.chain, certificate.verified
	if chain == nil {
		chain = []*x509.Certificate{certificate.parsed}
	}
	if verified, err := t.issuer.Client.Verify(chain, time.Now()); err == nil {
		chain, genuine = verified.Certificates, true
	}
	ways = []way{{"its own key", &pkicmp.Signer{Key: certificate.key, Chain: chain, Digest: t.issuer.Client.Digest}}}
	if _, err := t.issuer.Credentials(time.Now()); genuine && err == nil {
		ways = append(ways, way{name: "the issuer's credentials"})
	}
	if t.issuer.Spec.Protocol.Renewal != v1alpha1.OperationKUR {
		slices.Reverse(ways)
	}
	return ways
}

func (t *Trial) revoke(ctx context.Context, certificate *received) check.Finding {
	serial := pkicmp.SerialOf(certificate.der)
	var failures []string
	for _, way := range t.waysToRevoke(certificate) {
		already, failure := t.sendRevocation(ctx, certificate.parsed, way)
		switch {
		case failure != "":
			failures = append(failures, fmt.Sprintf("With %s, %s", way.name, failure))
		case already:
			return check.Finding{Area: check.Revoke, Result: check.Pass, Detail: fmt.Sprintf("certificate %s was already revoked", serial)}
		default:
			return check.Finding{Area: check.Revoke, Result: check.Pass, Detail: fmt.Sprintf("certificate %s is revoked, with %s", serial, way.name)}
		}
	}
	finding := check.Finding{Area: check.Revoke, Result: check.Warn}
	finding.Fix = fmt.Sprintf("revoke certificate %s at the CA; its key is gone", serial)
	if t.issuer.Spec.Revocation != nil && certificate.chain != nil {
		finding.Result = check.Fail
		finding.Fix += ". For spec.revocation to work, have the CA take revocation requests"
	}
	if certificate.key == nil {
		failures = []string{"It is not for the key that was sent, so nothing was asked"}
		finding.Fix = "look it up at the CA, and revoke it only if it was issued in that transaction"
	}
	finding.Detail = fmt.Sprintf("certificate %s of transaction %s may still be valid. %s", serial, certificate.transactionID, strings.Join(failures, ". "))
	return finding
}

func (t *Trial) sendRevocation(ctx context.Context, certificate *x509.Certificate, way way) (already bool, failure string) {
	step := &step{Trial: t, area: check.Revoke}
	// Each message also has the issuer's own timeout.
	ctx, cancel := context.WithTimeout(trace.With(ctx, step), t.options.Wait+t.issuer.Client.HTTP.Timeout)
	defer cancel()
	already, err := signer.Revoke(ctx, signer.Revocation{
		Issuer: t.issuer, Certificate: pkicmp.CertID{Issuer: certificate.RawIssuer, Serial: certificate.SerialNumber},
		Reason: cessationOfOperation, OwnKey: way.ownKey,
	})
	switch read, cause := step.last.Reading, problem.In(err); {
	case err == nil:
		return already, ""
	case cause != nil && cause.Reason == problem.WaitingForCA:
		return false, "the CA has queued the revocation"
	case step.last.Failure != nil:
		return false, step.last.Failure.Error()
	case read != nil && (read.Kind == transaction.Rejection || read.Kind == transaction.Error):
		return false, "the CA refused with " + read.Status
	case read != nil && read.VerifyErr != "":
		return false, "the CA's response failed verification"
	case cause != nil:
		return false, cause.Message
	}
	return false, err.Error()
}
