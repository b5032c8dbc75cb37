package controllers

import (
	"context"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/internal/caching"
	"github.com/cmp-issuer/cmp-issuer/signer"
)

// Cache keeps in memory only what is still needed: of a finished request, or another issuer's, just its name.
// Secrets and transactions are never cached.
func (o *Options) Cache() cache.Options {
	return cache.Options{ReaderFailOnMissingInformer: true, DefaultTransform: o.trim, NewInformer: caching.InPages(o.trim)}
}

func (o *Options) trim(object any) (any, error) {
	switch object := object.(type) {
	case *cmapi.CertificateRequest:
		if !(certificateRequests{}).isOpen(object) {
			return &cmapi.CertificateRequest{ObjectMeta: nameOnly(object)}, nil
		}
		trimCertificateRequest(object)
	case *certificatesv1.CertificateSigningRequest:
		if !(signingRequests{&cluster{options: *o}}).isOpen(object) {
			return &certificatesv1.CertificateSigningRequest{ObjectMeta: nameOnly(object)}, nil
		}
		trimRequest(&object.ObjectMeta)
	case *cmapi.Certificate:
		return essentials(object), nil
	case *v1alpha1.CMPRevocation:
		return trimRevocation(object), nil
	case *metav1.PartialObjectMetadata: // A namespace.
		object.Annotations = nil
	case v1alpha1.Issuer:
		caching.TrimIssuer(object)
	}
	return cache.TransformStripManagedFields()(object)
}

func emptyNamespace() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}}
}

// addNamespaceLabels gives policy.allow what its selectors match.
func (c *cluster) addNamespaceLabels(ctx context.Context, request *signer.Request) error {
	if request.Namespace == nil || len(request.Issuer.GetSpec().Policy.Allow) == 0 {
		return nil
	}
	namespace := emptyNamespace()
	err := c.client.Get(ctx, client.ObjectKey{Name: request.Namespace.Name}, namespace, client.UnsafeDisableDeepCopy)
	request.Namespace.Labels = namespace.Labels
	return err
}

func nameOnly(object metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
		ResourceVersion: object.GetResourceVersion(), Generation: object.GetGeneration(), DeletionTimestamp: object.GetDeletionTimestamp(),
	}
}

// essentials are the fields of a Certificate that the signer reads.
func essentials(certificate *cmapi.Certificate) *cmapi.Certificate {
	kept := &cmapi.Certificate{ObjectMeta: nameOnly(certificate)}
	spec, status := &certificate.Spec, &certificate.Status
	if spec.IssuerRef.Group != v1alpha1.Group {
		return kept
	}
	if name := certificate.Annotations[v1alpha1.CredentialsKey]; name != "" && len(name) <= validation.DNS1123SubdomainMaxLength {
		kept.Annotations = map[string]string{v1alpha1.CredentialsKey: name}
	}
	kept.Spec = cmapi.CertificateSpec{
		IssuerRef: clipReference(spec.IssuerRef), SecretName: clip(spec.SecretName),
		RenewBefore: spec.RenewBefore, RenewBeforePercentage: spec.RenewBeforePercentage, Renewal: trimRenewal(spec.Renewal),
	}
	kept.Status = cmapi.CertificateStatus{Revision: status.Revision, NotBefore: status.NotBefore, NotAfter: status.NotAfter}
	if name := status.NextPrivateKeySecretName; name != nil {
		kept.Status.NextPrivateKeySecretName = new(clip(*name))
	}
	for _, condition := range status.Conditions {
		if condition.Type == cmapi.CertificateConditionIssuing {
			kept.Status.Conditions = []cmapi.CertificateCondition{{Type: condition.Type, Status: condition.Status, Reason: clip(condition.Reason)}}
		}
	}
	return kept
}
