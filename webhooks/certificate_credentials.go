package webhooks

import (
	"fmt"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

var credentialsAnnotation = field.NewPath("metadata", "annotations").Key(v1alpha1.CredentialsKey)

// checkOwnPassword judges the annotation that names a Certificate's password. A missing one is only a
// warning, since a restored Certificate renews by KUR without it.
func checkOwnPassword(spec *v1alpha1.IssuerSpec, stored, edited *cmapi.Certificate) (refusals field.ErrorList, warnings []string) {
	name, annotated := edited.Annotations[v1alpha1.CredentialsKey]
	unchanged := name == stored.Annotations[v1alpha1.CredentialsKey] && edited.Spec.IssuerRef == stored.Spec.IssuerRef
	renewsByKUR := spec.Protocol.Renewal == v1alpha1.OperationKUR && stored.Status.Revision != nil
	switch perCertificate := spec.Protection.PerCertificate(); {
	case unchanged:
	case !perCertificate && annotated:
		warnings = append(warnings, credentialsAnnotation.String()+": has no effect, as this issuer uses its own credentials: "+
			"remove the annotation, or use an issuer with perCertificate")
	case perCertificate && !annotated && !renewsByKUR:
		warnings = append(warnings, credentialsAnnotation.String()+": is missing, but this issuer takes a password from each Certificate: "+
			"set it to the name of the Secret that holds one")
	case perCertificate && annotated && len(apivalidation.NameIsDNSSubdomain(name, false)) > 0:
		// The value may be the password itself, so it is not repeated.
		refusals = append(refusals, field.Invalid(credentialsAnnotation, field.OmitValueType{},
			"is no Secret's name: give the name alone, of a Secret in this namespace with the label "+v1alpha1.CredentialsKey+"=true"))
	case perCertificate && name == edited.Spec.SecretName:
		refusals = append(refusals, field.Invalid(credentialsAnnotation, name,
			"is also spec.secretName, where workloads would read the password: keep it in a Secret of its own"))
	}
	return refusals, warnings
}

// signingSecretWarnings are for a Certificate that fills its own issuer's signing Secret.
func signingSecretWarnings(spec *v1alpha1.IssuerSpec, secretNamespace string, certificate *cmapi.Certificate) (warnings []string) {
	signature, name := spec.Protection.Signature, certificate.Spec.SecretName
	if signature == nil || signature.SecretRef.Name != name || certificate.Namespace != secretNamespace {
		return nil
	}
	keystores := certificate.Spec.Keystores
	readsKeystore := signature.PKCS12Key == cmapi.PKCS12SecretKey && keystores != nil && keystores.PKCS12 != nil && keystores.PKCS12.Create
	readsPair := signature.PKCS12Key == "" && signature.CertificateKey == corev1.TLSCertKey && signature.PrivateKeyKey == corev1.TLSPrivateKeyKey
	if !readsPair && !readsKeystore {
		warnings = append(warnings, "spec.secretName: the issuer signs with other entries of this Secret than tls.crt and tls.key, "+
			"so it will not use the renewed certificate: remove certificateKey, privateKeyKey and pkcs12Key from the issuer once this Certificate is Ready")
	}
	if anchors := spec.CMPTrust.CASecretRef; anchors != nil && anchors.Name == name && anchors.Key == cmmeta.TLSCAKey {
		warnings = append(warnings, fmt.Sprintf("spec.secretName: cert-manager will overwrite ca.crt in Secret %s, which holds the issuer's cmpTrust: "+
			"move the anchors to a Secret of their own", pkicmp.Quote(name)))
	}
	return warnings
}
