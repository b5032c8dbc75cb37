package controllers

import (
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

// Cache keeps in memory only what is still needed: of a finished request, or another issuer's, just its name.
// Secrets and transactions are never cached.
func (o *Options) Cache() cache.Options {
	signingRequests := signingRequests{options: *o}
	return cache.Options{
		ReaderFailOnMissingInformer: true,
		DefaultTransform: func(object any) (any, error) {
			switch object := object.(type) {
			case *cmapi.CertificateRequest:
				if !(certificateRequests{}).isOpen(object) {
					return &cmapi.CertificateRequest{ObjectMeta: nameOnly(object)}, nil
				}
			case *certificatesv1.CertificateSigningRequest:
				if !signingRequests.isOpen(object) {
					return &certificatesv1.CertificateSigningRequest{ObjectMeta: nameOnly(object)}, nil
				}
			case *cmapi.Certificate:
				return essentials(object), nil
			}
			return cache.TransformStripManagedFields()(object)
		},
	}
}

func nameOnly(object metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
		ResourceVersion: object.GetResourceVersion(), Generation: object.GetGeneration(),
	}
}

// essentials are the fields of a Certificate that the signer reads.
func essentials(certificate *cmapi.Certificate) *cmapi.Certificate {
	kept := &cmapi.Certificate{ObjectMeta: nameOnly(certificate)}
	spec, status := &certificate.Spec, &certificate.Status
	if spec.IssuerRef.Group != v1alpha1.Group {
		return kept
	}
	kept.Spec = cmapi.CertificateSpec{
		IssuerRef: spec.IssuerRef, SecretName: spec.SecretName,
		RenewBefore: spec.RenewBefore, RenewBeforePercentage: spec.RenewBeforePercentage, Renewal: spec.Renewal,
	}
	kept.Status = cmapi.CertificateStatus{Revision: status.Revision, NextPrivateKeySecretName: status.NextPrivateKeySecretName, NotAfter: status.NotAfter}
	for _, condition := range status.Conditions {
		if condition.Type == cmapi.CertificateConditionIssuing {
			kept.Status.Conditions = []cmapi.CertificateCondition{{Type: condition.Type, Status: condition.Status, Reason: condition.Reason}}
		}
	}
	return kept
}
