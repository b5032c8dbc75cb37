package webhooks

import (
	"context"
	"fmt"
	"slices"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
	"github.com/cmp-issuer/cmp-issuer/validation"
	"github.com/cmp-issuer/cmp-issuer/webhooks/access"
)

// checkPolicy lists what the signer would refuse under policy.allow and policy.allowCA. It refuses
// only when sure: the signer enforces the same rules on whatever is admitted.
func (r *reviewer) checkPolicy(ctx context.Context, issuer v1alpha1.Issuer, certificate *cmapi.Certificate) (field.ErrorList, error) {
	if problems, err := policyProblems(ctx, r.client, issuer, certificate); err == nil && len(problems) == 0 {
		return nil, nil
	}
	// The rule, the namespace or its label may have come a moment ago, from the same file.
	current := v1alpha1.NewIssuer(issuer.IssuerKind())
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(issuer), current); err != nil {
		return nil, err
	}
	return policyProblems(ctx, r.live, current, certificate)
}

func policyProblems(ctx context.Context, reader client.Reader, issuer v1alpha1.Issuer, certificate *cmapi.Certificate) (field.ErrorList, error) {
	var problems field.ErrorList
	spec, label := field.NewPath("spec"), issuer.IssuerKind()+" "+issuer.GetName()
	if certificate.Spec.IsCA && !v1alpha1.AllowsCA(issuer) {
		problems = append(problems, field.Forbidden(spec.Child("isCA"),
			label+" issues no CA certificates: remove this field, or ask the issuer's owner to set spec.policy.allowCA"))
	}
	rules := issuer.GetSpec().Policy.Allow
	if len(rules) == 0 {
		return problems, nil
	}
	subject, altNames, err := validation.RequestedNames(certificate)
	if err != nil {
		return problems, nil // cert-manager's own webhook says what is wrong.
	}
	namespace := access.Namespace()
	if err := reader.Get(ctx, client.ObjectKey{Name: certificate.Namespace}, namespace); err != nil {
		return nil, err
	}
	if _, err := policy.CheckNames(rules, &policy.Namespace{Name: namespace.Name, Labels: namespace.Labels}, subject, altNames); err != nil {
		problems = append(problems, field.Forbidden(spec, fmt.Sprintf("%s: %v", label, err)))
	}
	return problems, nil
}

// asksTheSame reports whether an edit keeps all that the policy judges. Such an edit is admitted, so
// that a rule made later blocks no label, finalizer or other setting.
func asksTheSame(stored, edited *cmapi.Certificate) bool {
	if stored.Spec.IssuerRef != edited.Spec.IssuerRef || edited.Spec.IsCA && !stored.Spec.IsCA {
		return false
	}
	oldSubject, oldAltNames, oldErr := validation.RequestedNames(stored)
	subject, altNames, err := validation.RequestedNames(edited)
	return (oldErr == nil) == (err == nil) && subject.Same(oldSubject) && slices.Equal(altNames, oldAltNames)
}

func profileWarning(spec *v1alpha1.IssuerSpec, certificate *cmapi.Certificate) []string {
	profile := certificate.Annotations[v1alpha1.CertProfileAnnotation]
	if profile == "" || slices.Contains(spec.Policy.CertProfiles, profile) {
		return nil
	}
	fix := "have it added there, or remove the annotation"
	if len(spec.Policy.CertProfiles) > 0 {
		fix = "have it added there, or choose among " + pkicmp.Plain(strings.Join(spec.Policy.CertProfiles, ", "), 200)
	}
	return []string{fmt.Sprintf("metadata.annotations[%s]: %s is not in the issuer's spec.policy.certProfiles, so nothing will be issued: %s",
		v1alpha1.CertProfileAnnotation, pkicmp.Quote(profile), fix)}
}
