package revoke

import (
	"context"
	"errors"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/records"
	"github.com/cmp-issuer/cmp-issuer/signer/workload"
)

const (
	// keptLabel marks a Secret in which --replace keeps a certificate and its key until that is revoked.
	keptLabel = "cmp-issuer.io/awaits-revocation"
	// keptFrom is that Secret's annotation with the name of the one that they were in.
	keptFrom = "cmp-issuer.io/replaced-in"
)

// keep copies the certificate and its key, because some CAs revoke only on that key's signature, and so
// that an interrupted run can be finished.
func (v *Revoker) keep(ctx context.Context, r *Revocation) error {
	if r.kept != nil || r.needsNoRequest() {
		return nil
	}
	const longestStem = 40
	from := r.secret
	stem := strings.TrimRight(from.Name[:min(len(from.Name), longestStem)], ".-")
	kept := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: from.Namespace, GenerateName: stem + "-replaced-",
			Labels: map[string]string{keptLabel: "true"}, Annotations: map[string]string{keptFrom: from.Name},
		},
		Data: map[string][]byte{corev1.TLSCertKey: from.Data[corev1.TLSCertKey], corev1.TLSPrivateKeyKey: from.Data[corev1.TLSPrivateKeyKey]},
	}
	for _, name := range []string{cmapi.IssuerGroupAnnotationKey, cmapi.IssuerKindAnnotationKey, cmapi.IssuerNameAnnotationKey, workload.RevokedAnnotation} {
		if value, ok := from.Annotations[name]; ok {
			kept.Annotations[name] = value
		}
	}
	if err := v.Cluster.Client.Create(ctx, kept); err != nil {
		return kube.MayNot(err, "create a Secret in namespace %s, to keep the old key until its certificate is revoked", from.Namespace)
	}
	r.kept = kept
	return nil
}

// mark notes on the Secret that its certificate is revoked, so that the next one is not asked for by KUR.
func (v *Revoker) mark(ctx context.Context, r *Revocation) error {
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		secret := &corev1.Secret{}
		if err := v.Cluster.Client.Get(ctx, client.ObjectKeyFromObject(r.secret), secret); err != nil {
			return err
		}
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, workload.RevokedAnnotation, r.Serial)
		return v.Cluster.Client.Update(ctx, secret)
	})
	return kube.MayNot(err, "annotate Secret %s, to note that its certificate is revoked", r.Secret)
}

// markIfRevoked is for a certificate that was revoked in another way than by this command.
func (v *Revoker) markIfRevoked(ctx context.Context, r *Revocation) (revoked bool, _ error) {
	if workload.MarkedRevoked(r.secret, r.known.Chain[0]) {
		return true, nil
	}
	if r.known.Status.Revoked == nil {
		namespace := r.secret.Namespace
		revocations, err := v.revocations.Get(namespace, func() (*records.Revocations, error) { return records.ReadRevocations(ctx, v.Cluster, namespace) })
		if err != nil || revocations.Of(r.known, r.certificate.Name) == nil {
			return false, err
		}
	}
	return true, v.mark(ctx, r)
}

// tidyUp follows a revocation that is done.
func (v *Revoker) tidyUp(ctx context.Context, r *Revocation) (err error) {
	if !r.Result.Done() {
		return nil
	}
	if r.secret != nil && r.ReplacedBy == "" && r.Result != Expired && !workload.MarkedRevoked(r.secret, r.known.Chain[0]) {
		err = v.mark(ctx, r)
	}
	if r.kept != nil {
		deleteErr := client.IgnoreNotFound(v.Cluster.Client.Delete(ctx, r.kept))
		err = errors.Join(err, kube.MayNot(deleteErr, "delete Secret %s, which is no longer needed", r.kept.Name))
	}
	return err
}
