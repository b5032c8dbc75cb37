package validation

import (
	"crypto/x509"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/validation/pattern"
)

func policy(path *field.Path, p *v1alpha1.Policy, kind string) field.ErrorList {
	if errs := policySize(path, p, kind); len(errs) > 0 {
		return errs
	}
	errs := oneOf(path.Child("grantedModifications"), p.GrantedModifications, v1alpha1.ModificationsReject, v1alpha1.ModificationsAccept)
	if p.Allow != nil && len(p.Allow) == 0 {
		errs = append(errs, field.Required(path.Child("allow"), "is empty: add a rule, or remove this field to let anyone request any name"))
	}
	for i := range p.Allow {
		errs = append(errs, allowRule(path.Child("allow").Index(i), &p.Allow[i])...)
	}
	for i, text := range p.AllowedExtensions {
		if oid, err := x509.ParseOID(text); err != nil || oid.String() != text {
			errs = append(errs, field.Invalid(path.Child("allowedExtensions").Index(i), shown(text),
				"is not an OID: write its numbers with dots between them, like 1.3.6.1.4.1.311.20.2"))
		}
	}
	for i, name := range p.CertProfiles {
		errs = append(errs, certProfile(path.Child("certProfiles").Index(i), name)...)
	}
	return errs
}

func allowRule(path *field.Path, rule *v1alpha1.AllowRule) field.ErrorList {
	errs := metavalidation.ValidateLabelSelector(rule.NamespaceSelector, metavalidation.LabelSelectorValidationOptions{}, path.Child("namespaceSelector"))
	// A template that yields an empty list must not open the issuer to every name.
	hasList := rule.DNSNames != nil || rule.IPRanges != nil || rule.URIs != nil || rule.EmailAddresses != nil || rule.Subject != nil
	if hasList && !rule.ListsNames() {
		errs = append(errs, field.Forbidden(path, "has only empty lists: add a name, or remove the lists to allow any name"))
	}
	for _, list := range pattern.ListsOf(rule) {
		for i, text := range list.Texts {
			expanded, _ := pattern.Expand(text, "namespace")
			if _, err := list.Parse(expanded); err != nil {
				errs = append(errs, field.Invalid(path.Child(list.Field).Index(i), shown(text), err.Error()))
			}
		}
	}
	return errs
}

func policyWarnings(p *v1alpha1.Policy, kind string) []string {
	const most = 5 // The API server cuts long lists of warnings short.
	var warnings []string
	if kind == v1alpha1.IssuerKind && len(p.AllowedExtensions) > 0 {
		warnings = append(warnings, "spec.policy.allowedExtensions: has no effect, as a CMPIssuer forwards every extension: remove this field")
	}
	for i, rule := range p.Allow {
		path := fmt.Sprintf("spec.policy.allow[%d]", i)
		labels := selectedLabels(rule.NamespaceSelector)
		if len(labels) == 0 && !rule.ListsNames() {
			warnings = append(warnings, path+": lets every namespace request any name: add a namespaceSelector or names, and check the fields' spelling")
		}
		if other := slices.IndexFunc(labels, func(label string) bool { return label != corev1.LabelMetadataName }); other >= 0 {
			warnings = append(warnings, fmt.Sprintf("%s.namespaceSelector: whoever may edit a namespace can set its label %s: select by %s, or restrict who sets that label",
				path, pkicmp.Quote(labels[other]), corev1.LabelMetadataName))
		}
	}
	return warnings[:min(len(warnings), most)]
}

func selectedLabels(selector *metav1.LabelSelector) []string {
	if selector == nil {
		return nil
	}
	labels := slices.Sorted(maps.Keys(selector.MatchLabels))
	for _, expression := range selector.MatchExpressions {
		labels = append(labels, expression.Key)
	}
	return labels
}
