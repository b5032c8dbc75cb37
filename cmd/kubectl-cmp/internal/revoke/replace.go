package revoke

import (
	"cmp"
	"context"
	"fmt"
	"time"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
	"github.com/cmp-issuer/cmp-issuer/signer/workload"
)

// replace has cert-manager put a new key and certificate in the Secret. It comes before the revocation,
// because a revoked certificate cannot sign a KUR, and so that the workload always has a valid one.
func (v *Revoker) replace(ctx context.Context, r *Revocation) error {
	revoked, err := v.markIfRevoked(ctx, r)
	if err != nil {
		return err
	}
	if err := v.keep(ctx, r); err != nil {
		return err
	}
	// An unset policy keeps the key before cert-manager 1.18.
	if key := r.certificate.Spec.PrivateKey; key == nil || key.RotationPolicy != cmapi.RotationPolicyAlways {
		former := `null`
		if key != nil && key.RotationPolicy != "" {
			former = fmt.Sprintf(`{"rotationPolicy":%q}`, key.RotationPolicy)
		} else if key != nil {
			former = `{"rotationPolicy":null}`
		}
		if err := v.patchPrivateKey(ctx, r, `{"rotationPolicy":"Always"}`); err != nil {
			return err
		}
		defer v.restorePrivateKey(ctx, r, former)
	}
	if err := v.trigger(ctx, r, revoked); err != nil {
		return err
	}
	return v.awaitReplacement(ctx, r)
}

func (v *Revoker) patchPrivateKey(ctx context.Context, r *Revocation, value string) error {
	patch := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"privateKey":`+value+`}}`))
	return kube.MayNot(v.Cluster.Client.Patch(ctx, r.certificate.DeepCopy(), patch), "edit Certificate %s, to set its rotationPolicy", r.Certificate)
}

// restorePrivateKey first lets cert-manager's cache show the new key. Until then, it may issue once more with the old one.
func (v *Revoker) restorePrivateKey(ctx context.Context, r *Revocation, former string) {
	const longestCacheLag = 10 * time.Second
	if r.replacement != nil {
		_, _ = poll(ctx, longestCacheLag, func() (bool, error) { // The policy is restored in any case.
			certificate, err := v.latest(ctx, r)
			notBefore := certificate.Status.NotBefore
			return err == nil && issuingOf(certificate) == nil && notBefore != nil && !notBefore.Time.Before(r.replacement.NotBefore), err
		})
	}
	if err := v.patchPrivateKey(ctx, r, former); err != nil {
		v.Progress(fmt.Sprintf("Warning: Certificate %s is left with rotationPolicy: Always: %v", r.Certificate, err))
	}
}

// trigger does what cmctl renew does, unless an issuance is under way.
func (v *Revoker) trigger(ctx context.Context, r *Revocation, revoked bool) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		certificate, err := v.latest(ctx, r)
		if err != nil {
			return err
		}
		if issuing := issuingOf(certificate); issuing != nil && issuing.Status == cmmeta.ConditionTrue {
			return v.restartIfFutile(ctx, r, certificate, revoked)
		}
		apiutil.SetCertificateCondition(certificate, certificate.Generation, cmapi.CertificateConditionIssuing, cmmeta.ConditionTrue,
			"ManuallyTriggered", "kubectl cmp revoke --replace asked for a new key and certificate")
		return kube.MayNot(v.Cluster.Client.Status().Update(ctx, certificate), "update the status of Certificate %s, to renew it", r.Certificate)
	})
}

// restartIfFutile deletes the staged key, so that cert-manager makes another and a new request, if that
// key is the old one, or if the request may be a KUR that a revoked certificate has to sign.
func (v *Revoker) restartIfFutile(ctx context.Context, r *Revocation, certificate *cmapi.Certificate, revoked bool) error {
	name, staged := certificate.Status.NextPrivateKeySecretName, &corev1.Secret{}
	if name == nil {
		return nil
	}
	if err := v.Cluster.Client.Get(ctx, client.ObjectKey{Namespace: certificate.Namespace, Name: *name}, staged); err != nil {
		return client.IgnoreNotFound(err)
	}
	key, err := keyfile.PrivateKey(staged.Data[corev1.TLSPrivateKeyKey])
	sameKey := err == nil && keyfile.SameKey(key.Public(), r.known.Chain[0].PublicKey)
	if (revoked || sameKey) && metav1.IsControlledBy(staged, certificate) && staged.Labels[cmapi.IsNextPrivateKeySecretLabelKey] == "true" {
		return client.IgnoreNotFound(v.Cluster.Client.Delete(ctx, staged))
	}
	return nil
}

func (v *Revoker) latest(ctx context.Context, r *Revocation) (*cmapi.Certificate, error) {
	certificate := &cmapi.Certificate{}
	return certificate, v.Cluster.Client.Get(ctx, client.ObjectKeyFromObject(r.certificate), certificate)
}

func issuingOf(certificate *cmapi.Certificate) *cmapi.CertificateCondition {
	return apiutil.GetCertificateCondition(certificate, cmapi.CertificateConditionIssuing)
}

func (v *Revoker) awaitReplacement(ctx context.Context, r *Revocation) error {
	const reportEvery = 5 * time.Second
	old, reportedAt, why := r.known.Chain[0], time.Now(), ""
	inTime, err := poll(ctx, v.Timeout, func() (bool, error) {
		certificate, err := v.latest(ctx, r)
		secret := &corev1.Secret{}
		if err := cmp.Or(err, v.Cluster.Client.Get(ctx, client.ObjectKeyFromObject(r.secret), secret)); err != nil {
			return false, err
		}
		if chain, err := keyfile.Certificates(secret.Data[corev1.TLSCertKey]); err == nil && !chain[0].Equal(old) {
			if keyfile.SameKey(chain[0].PublicKey, old.PublicKey) {
				return false, finalError("cert-manager renewed it with the same key; set spec.privateKey.rotationPolicy to Always wherever the Certificate is managed")
			}
			r.replacement, r.ReplacedBy = chain[0], pkicmp.SerialOf(chain[0].Raw)
			return true, nil
		}
		if issuing := issuingOf(certificate); issuing != nil && issuing.Status == cmmeta.ConditionFalse {
			return false, finalError(issuing.Message)
		}
		if time.Since(reportedAt) >= reportEvery {
			reportedAt = time.Now()
			if now := v.whyWaiting(ctx, certificate); now != why {
				why = now
				v.Progress(fmt.Sprintf("Waiting for the replacement of Certificate %s: %s", r.Certificate, why))
			}
		}
		return false, nil
	})
	if !inTime && err == nil {
		return fmt.Errorf("no new certificate came within %s: %s", v.Timeout, v.whyWaiting(ctx, r.certificate))
	}
	return err
}

func (v *Revoker) whyWaiting(ctx context.Context, certificate *cmapi.Certificate) string {
	why := "cert-manager has made no request yet"
	err := kube.EachPage(ctx, v.Cluster, func(page *cmapi.CertificateRequestList) {
		for _, request := range page.Items {
			if !metav1.IsControlledBy(&request, certificate) || workload.ClaimOf(&request).Revision != workload.NextRevision(certificate) {
				continue
			}
			why = "CertificateRequest " + request.Name + " awaits an approver or its turn"
			if ready := apiutil.GetCertificateRequestCondition(&request, cmapi.CertificateRequestConditionReady); ready != nil {
				why = ready.Message
			}
		}
	}, client.InNamespace(certificate.Namespace))
	if err != nil {
		return "its request cannot be read"
	}
	return why
}
