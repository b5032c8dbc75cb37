package explain

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/records"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
)

// checkRevoked goes by what the namespace shows, and asks no CA. certificate is empty if none fills the Secret.
func (o *Objects) checkRevoked(ctx context.Context, e *Entry, secret client.ObjectKey, certificate string) error {
	if len(e.chain) == 0 {
		return nil
	}
	revocations, err := o.revocations.Get(secret.Namespace, func() (*records.Revocations, error) {
		return records.ReadRevocations(ctx, o.Cluster, secret.Namespace)
	})
	if err != nil {
		return err
	}
	revoked, detail := revocations.Of(records.Describe(secret.Namespace, e.chain), certificate), ""
	if revoked != nil && revoked.By != "" {
		detail = fmt.Sprintf(" (%s, at %s, by CMPRevocation %s)", revoked.Reason, lifetime.Timestamp(revoked.Time.Time), revoked.By)
	}
	switch e.Revoked = e.Revoked || revoked != nil; {
	case !e.Revoked:
	case certificate == "":
		e.problem("it is revoked%s; replace or delete Secret %s", detail, secret.Name)
	default:
		e.problem("it is revoked%s, but Secret %s still holds it; run kubectl cmp revoke -n %s %s --replace", detail, secret.Name, secret.Namespace, certificate)
	}
	return nil
}
