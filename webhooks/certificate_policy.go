package webhooks

import (
	"context"
	"slices"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/webhooks/access"
)

// checkPolicy lists what the signer would refuse under policy.allow and policy.allowCA. Whatever
// else the policy holds against the Certificate is a warning.
func (r *reviewer) checkPolicy(ctx context.Context, issuer v1alpha1.Issuer, stored, edited *cmapi.Certificate) (refusals field.ErrorList, warnings []string, _ error) {
	preview, err := previewFrom(ctx, r.client, issuer, edited)
	if err != nil || preview.Names != nil || preview.Authority != nil {
		// The rule, the namespace or its label may have come a moment ago, from the same file.
		current := v1alpha1.NewIssuer(issuer.IssuerKind())
		if err := r.live.Get(ctx, client.ObjectKeyFromObject(issuer), current); err != nil {
			return nil, nil, err
		}
		if preview, err = previewFrom(ctx, r.live, current, edited); err != nil {
			return nil, nil, err
		}
	}

	// An edit that asks for nothing new is admitted, so that a rule made later blocks no label, finalizer or other setting.
	keepsIssuer := stored.Spec.IssuerRef == edited.Spec.IssuerRef
	judge := func(err error, admitted func() bool) {
		if err == nil {
			return
		}
		why := issuer.IssuerKind() + " " + issuer.GetName() + ": " + problem.In(err).Message
		if admitted() {
			warnings = append(warnings, "this Certificate will not be issued or renewed by "+why)
		} else {
			refusals = append(refusals, field.Forbidden(field.NewPath("spec"), why))
		}
	}
	judge(preview.Names, func() bool { return keepsIssuer && sameNames(stored, edited) })
	judge(preview.Authority, func() bool {
		return keepsIssuer && stored.Spec.IsCA == edited.Spec.IsCA && slices.Equal(stored.Spec.Usages, edited.Spec.Usages)
	})
	judge(preview.Profile, func() bool { return true })
	return refusals, warnings, nil
}

func previewFrom(ctx context.Context, reader client.Reader, issuer v1alpha1.Issuer, certificate *cmapi.Certificate) (policy.Preview, error) {
	namespace := access.Namespace()
	if len(issuer.GetSpec().Policy.Allow) > 0 {
		if err := reader.Get(ctx, client.ObjectKey{Name: certificate.Namespace}, namespace); err != nil {
			return policy.Preview{}, err
		}
	}
	return policy.PreviewCertificate(issuer, certificate, namespace.Labels), nil
}

func sameNames(stored, edited *cmapi.Certificate) bool {
	before, beforeErr := policy.RequestedBy(stored)
	after, afterErr := policy.RequestedBy(edited)
	return beforeErr == nil && afterErr == nil && before.Subject.Same(after.Subject) && slices.Equal(before.AltNames, after.AltNames)
}
