package revoke

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/inventory"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/signer/workload"
)

// planDirect reads all that a request from this machine takes.
func (v *Revoker) planDirect(ctx context.Context, r *Revocation) error {
	if _, named := inventory.CertID(r.known.IssuedCertificate); !named {
		return errors.New("a request must name the certificate's CA; give its Secret or its file")
	}
	issuer, err := v.issuerOf(ctx, r)
	if err != nil {
		return err
	}
	loaded, err := v.loaded.Get(r.known.Spec.IssuerRef, func() (*issuers.Issuer, error) {
		loaded, err := v.Cluster.Load(ctx, issuer)
		if err == nil && v.URL != "" {
			loaded.Client.URL, loaded.Client.RenewalURL, loaded.Client.BackupURL = v.URL, "", ""
		}
		return loaded, err
	})
	if err != nil {
		return fmt.Errorf("a request from this machine takes the Secrets of %s: %w", r.Issuer, err)
	}
	// A request names only a CA and a serial number, and anyone can put those of another's in a Secret.
	if !r.known.Recorded {
		if _, err := loaded.Client.Verify(r.known.Chain, time.Now()); err != nil {
			return fmt.Errorf("the certificate is not from the CA of %s: %w", r.Issuer, err)
		}
	}
	if err := v.checkProtection(r, loaded); err != nil {
		return err
	}
	r.direct = loaded
	return nil
}

func (v *Revoker) checkProtection(r *Revocation, issuer *issuers.Issuer) error {
	noKey := cmp.Or(r.keyErr, errors.New("no Secret that you can read holds the certificate's key"))
	if !v.AsIssuer {
		if r.key == nil {
			return fmt.Errorf("%w; without it, try --use-issuer-credentials", noKey)
		}
		return nil
	}
	// A tenant must not have a cluster issuer's credentials revoke a certificate that they only copied
	// into their Secret. A CMPIssuer's credentials are the namespace's own.
	if r.key == nil && !r.known.Recorded && v.Serial != r.known.Spec.SerialNumber && r.known.Spec.IssuerRef.Kind != v1alpha1.IssuerKind {
		return fmt.Errorf("%w; so the certificate, %s, may be a copy of somebody else's; to revoke it all the same, give --serial with the number from the CA's records",
			noKey, pkicmp.Quote(r.Subject))
	}
	_, err := issuer.Credentials(time.Now())
	return err
}

func (v *Revoker) sendDirect(ctx context.Context, r *Revocation) {
	id, _ := inventory.CertID(r.known.IssuedCertificate) // The plan has checked it.
	request := signer.Revocation{Issuer: r.direct, Certificate: id, Reason: v1alpha1.RevocationReasonCodes[r.Reason]}
	if chain := r.known.Chain; !v.AsIssuer {
		request.OwnKey = &pkicmp.Signer{Key: r.key, Chain: chain[:min(len(chain), pkicmp.MaxCertificates)], Digest: r.direct.Client.Digest}
	}
	ctx, cancel := context.WithTimeout(ctx, v.Timeout)
	defer cancel()
	already, err := signer.Revoke(ctx, request)
	switch cause := problem.In(err); {
	case err == nil && already:
		r.Result = AlreadyRevoked
	case err == nil:
		r.Result = Revoked
	case cause == nil:
		r.end(Failed, err.Error())
	case cause.Reason == problem.WaitingForCA:
		r.end(Queued, cause.Message)
	case request.OwnKey != nil && strings.Contains(cause.Message, ejbcaRevokedSigner) && r.markedRevoked():
		r.Result = AlreadyRevoked
	default:
		r.end(Failed, v.explainFailure(cause))
	}
}

// ejbcaRevokedSigner is how EJBCA refuses a revoked certificate's own signature. That response is not
// protected, so it counts only beside our own note of an earlier revocation, and the note only beside it.
const ejbcaRevokedSigner = "in the extraCert field is not active"

func (v *Revoker) explainFailure(cause *problem.Problem) string {
	switch {
	case cause.Reason == problem.NoResponse, cause.Reason == problem.UnverifiedResponse, cause.Reason == problem.OutcomeUnknown:
		return cmp.Or(cause.Summary, cause.Message) + ". The CA may have revoked it all the same; run this again to find out"
	case cause.Reason == problem.Unreachable, cause.Reason == problem.HTTPError:
		return cause.Message + ". The request goes from this machine; if the CA is reached in another way from here, set --url or HTTPS_PROXY"
	case v.AsIssuer:
		return cause.Message
	case strings.Contains(cause.Message, ejbcaRevokedSigner):
		return cause.Message + ". EJBCA says so of a certificate that is already revoked, but does not protect that response; look the serial number up at the CA"
	}
	return cause.Message + ". If this CA takes revocations only from an RA, add --use-issuer-credentials"
}

func (r *Revocation) markedRevoked() bool {
	marks := func(secret *corev1.Secret) bool {
		return secret != nil && workload.MarkedRevoked(secret, r.known.Chain[0])
	}
	return marks(r.secret) || marks(r.kept)
}
