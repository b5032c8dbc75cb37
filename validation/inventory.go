package validation

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

func inventory(path *field.Path, settings *v1alpha1.Inventory) field.ErrorList {
	if settings == nil {
		return nil
	}
	return duration(path.Child("retention"), settings.Retention)
}

func revocation(path *field.Path, settings *v1alpha1.AutomaticRevocation) field.ErrorList {
	if settings == nil {
		return nil
	}
	cases := []v1alpha1.RevocationCase{v1alpha1.CaseUndelivered, v1alpha1.CaseReplaced, v1alpha1.CaseDeleted}
	errs := duration(path.Child("gracePeriod"), settings.GracePeriod)
	for i, when := range settings.When {
		if !slices.Contains(cases, when) {
			return append(errs, field.NotSupported(path.Child("when").Index(i), shown(string(when)), cases))
		}
	}
	return errs
}

// revocationWarnings name the cases that can never act. spec must come from Effective.
func revocationWarnings(issuer v1alpha1.Issuer, spec *v1alpha1.IssuerSpec) []string {
	var password v1alpha1.SharedSecret
	if mac := spec.Protection.PasswordBasedMac; mac != nil {
		password = mac.SharedSecret
	} else if mac := spec.Protection.PBMAC1; mac != nil {
		password = mac.SharedSecret
	}
	switch {
	case spec.Revocation == nil:
	case len(spec.Revocation.When) == 0:
		return []string{"spec.revocation.when: is empty, so nothing is revoked automatically: list Undelivered, Replaced or Deleted"}
	case password.PerCertificate && password.SecretRef.Name == "":
		return []string{"spec.revocation.when: an unused certificate's key is gone, and this issuer has no password of its own to revoke it with: " +
			"set secretRef beside perCertificate"}
	case issuer.IssuerKind() == v1alpha1.ClusterIssuerKind && len(spec.CredentialNamespaces) == 0 && slices.Contains(spec.Revocation.When, v1alpha1.CaseDeleted):
		return []string{"spec.revocation.when: where Secrets cannot be read, Deleted acts only when a whole namespace is deleted: " +
			"for single Certificates, list their namespaces in spec.credentialNamespaces, unless they are bound in another way"}
	}
	return nil
}
