// Package validation holds the rules for an issuer's spec. The admission webhook, the issuer
// reconciler and the kubectl plugin all judge by them.
package validation

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

// Issuer lists every problem of the issuer's spec, each with its fix. When it lists none,
// spec.Effective() is complete and every value in it parses.
func Issuer(issuer v1alpha1.Issuer) field.ErrorList {
	encoded, _ := json.Marshal(issuer.GetSpec())
	if errs := SpecSize(issuer.IssuerKind(), encoded); len(errs) > 0 {
		return errs
	}
	errs := specProblems(issuer)
	if mistyped := issuer.GetSpec().Mistyped; mistyped != nil {
		path := strings.TrimSuffix("spec."+mistyped.Path, ".")
		errs = slices.DeleteFunc(errs, func(err *field.Error) bool { return err.Field == path || strings.HasPrefix(err.Field, path+".") })
		errs = append(errs, field.TypeInvalid(field.NewPath(path), field.OmitValueType{}, "write "+mistyped.Wanted))
	}
	return errs
}

func specProblems(issuer v1alpha1.Issuer) field.ErrorList {
	spec, path := issuer.GetSpec().Effective(), field.NewPath("spec")
	return slices.Concat(
		endpoint(path.Child("endpoint"), spec),
		protocol(path.Child("protocol"), &spec.Protocol),
		protection(path.Child("protection"), &spec.Protection),
		cmpTrust(path.Child("cmpTrust"), &spec.CMPTrust),
		transport(path.Child("transport", "tls"), spec),
		transaction(path.Child("transaction"), &spec.Transaction),
		policy(path.Child("policy"), &spec.Policy, issuer.IssuerKind()),
		inventory(path.Child("inventory"), spec.Inventory),
		revocation(path.Child("revocation"), spec.Revocation),
		rotationWindow(path.Child("rotation", "window"), spec.Rotation.Window),
		credentialNamespaces(path.Child("credentialNamespaces"), issuer),
	)
}

// ProtectedNamespace reports whether the namespace belongs to the cluster itself, so that only an
// administrator may open its Secrets to the controller. The chart's admission policy agrees.
func ProtectedNamespace(name string) bool {
	return strings.HasPrefix(name, "kube-") || strings.HasPrefix(name, "openshift-")
}

func cmpTrust(path *field.Path, trust *v1alpha1.CMPTrust) field.ErrorList {
	const content = "the CA's root certificate"
	errs := anchors(path, trust.CASecretRef, trust.CAConfigMapRef, content)
	if trust.CASecretRef == nil && trust.CAConfigMapRef == nil {
		errs = append(errs, field.Required(path.Child("caSecretRef", "name"),
			"name the Secret that holds "+content+", or name a ConfigMap in caConfigMapRef"))
	}
	return slices.Concat(errs,
		secretKeyRef(path.Child("signerCertificatesSecretRef"), trust.SignerCertificatesSecretRef, "the responders' certificates"),
		oneOf(path.Child("publish"), trust.Publish, v1alpha1.PublishChainRoot, v1alpha1.PublishAllAnchors))
}

func transaction(path *field.Path, limits *v1alpha1.TransactionLimits) field.ErrorList {
	minimumPath := path.Child("minimumPollInterval")
	errs := slices.Concat(
		duration(path.Child("maximumDuration"), limits.MaximumDuration),
		duration(minimumPath, limits.MinimumPollInterval),
		duration(path.Child("maximumPollInterval"), limits.MaximumPollInterval),
	)
	notAbove := func(name string, limit v1alpha1.Duration) {
		if limit.Value() > 0 && limits.MinimumPollInterval.Value() > limit.Value() {
			errs = append(errs, field.Invalid(minimumPath, limits.MinimumPollInterval,
				fmt.Sprintf("is longer than %s (%s): lower this field, or raise that one", name, limit)))
		}
	}
	notAbove("maximumPollInterval", limits.MaximumPollInterval)
	notAbove("maximumDuration", limits.MaximumDuration)
	if polls := limits.MaximumPolls; polls != nil && *polls < 1 {
		errs = append(errs, field.Invalid(path.Child("maximumPolls"), *polls,
			"use 1 or more, or remove this field to poll until maximumDuration"))
	}
	return errs
}

func rotationWindow(path *field.Path, window *v1alpha1.RotationWindow) field.ErrorList {
	if window == nil {
		return nil
	}
	errs := slices.Concat(between(path.Child("from"), window.From, 1, 99), between(path.Child("to"), window.To, 1, 99))
	if len(errs) == 0 && *window.From > *window.To {
		errs = append(errs, field.Invalid(path.Child("from"), *window.From,
			fmt.Sprintf("is later than window.to (%d): lower this field, or raise that one", *window.To)))
	}
	return errs
}

func credentialNamespaces(path *field.Path, issuer v1alpha1.Issuer) field.ErrorList {
	names := issuer.GetSpec().CredentialNamespaces
	if len(names) > 0 && issuer.IssuerKind() != v1alpha1.ClusterIssuerKind {
		return field.ErrorList{field.Forbidden(path,
			"a CMPIssuer serves only its own namespace, which needs no listing: remove this field, or use a CMPClusterIssuer")}
	}
	var errs field.ErrorList
	for i, name := range names {
		switch {
		case len(validation.IsDNS1123Label(name)) > 0:
			errs = append(errs, field.Invalid(path.Index(i), shown(name),
				"is not a namespace's name: list each namespace in full, in lower case, with no wildcard"))
		case ProtectedNamespace(name):
			errs = append(errs, field.Forbidden(path.Index(i), name+" is protected, like every kube-* and openshift-* namespace: "+
				"remove it, and have an administrator bind the credential-reader ClusterRole there by hand"))
		}
	}
	return errs
}
