package controllers

import (
	"context"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// needsNoPassword reports whether the trouble is only that a spent password was deleted: the issuer
// has Certificates, and each holds a valid certificate to sign its KUR with.
func (c *cluster) needsNoPassword(ctx context.Context, key client.ObjectKey, issuer *issuers.Issuer, trouble *problem.Problem) bool {
	if issuer == nil || trouble == nil || trouble.Reason != problem.SecretNotFound {
		return false
	}
	if spec := issuer.Spec; spec.Protection.Signature != nil || spec.Protection.PerCertificate() || spec.Protocol.Renewal != v1alpha1.OperationKUR {
		return false
	}
	var certificates cmapi.CertificateList
	if c.client.List(ctx, &certificates, client.InNamespace(key.Namespace), client.UnsafeDisableDeepCopy) != nil {
		return false
	}
	found := false
	for i := range certificates.Items {
		certificate := &certificates.Items[i]
		if ref := certificate.Spec.IssuerRef; ref.Group != v1alpha1.Group || v1alpha1.IssuerKey(ref.Kind, certificate.Namespace, ref.Name) != key {
			continue
		}
		if notAfter := certificate.Status.NotAfter; notAfter == nil || time.Now().After(notAfter.Time) {
			return false
		}
		found = true
	}
	return found
}
