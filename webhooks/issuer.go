package webhooks

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/validation"
)

// maxListedProblems bounds a refusal.
const maxListedProblems = 50

// defaultIssuer fills in the constant defaults.
//
// The API server checks the CRD's schema between this webhook and the validating one, and stops
// there, listing only what the schema knows. So an issuer that the schema would refuse gets the
// whole verdict here. Any other is judged last, after every mutating webhook has had its turn.
func defaultIssuer(_ context.Context, request admission.Request) admission.Response {
	spec, issuer, problems, err := readIssuer(request, request.Object.Raw)
	switch {
	case err != nil:
		return admission.Errored(http.StatusBadRequest, err)
	case keepsSpec(request, issuer):
		return admission.Allowed("")
	case issuer == nil || slices.ContainsFunc(problems, breaksSchema):
		return refused(request, problems)
	}
	defaulted := issuer.DeepCopyObject().(v1alpha1.Issuer)
	defaulted.GetSpec().Default()
	response, err := patched(fmt.Appendf(nil, `{"spec":%s}`, spec), issuer, defaulted)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return response
}

func breaksSchema(problem *field.Error) bool {
	return problem.Type != field.ErrorTypeInvalid && problem.Type != field.ErrorTypeForbidden
}

// validateIssuer judges the spec. The chart's admission policy judges the author.
func (r *reviewer) validateIssuer(ctx context.Context, request admission.Request) admission.Response {
	_, issuer, problems, err := readIssuer(request, request.Object.Raw)
	switch {
	case err != nil:
		return admission.Errored(http.StatusBadRequest, err)
	case keepsSpec(request, issuer):
		return admission.Allowed("")
	case len(problems) > 0:
		return refused(request, problems)
	}
	warnings, err := r.accessWarnings(ctx, issuer)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.Allowed("").WithWarnings(slices.Concat(validation.Warnings(issuer), warnings)...)
}

func refused(request admission.Request, problems field.ErrorList) admission.Response {
	kind := schema.GroupKind{Group: request.Kind.Group, Kind: request.Kind.Kind}
	refusal := apierrors.NewInvalid(kind, request.Name, problems[:min(len(problems), maxListedProblems)])
	return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{Result: &refusal.ErrStatus}}
}

// readIssuer decodes and validates the spec alone, since the rest has no bound yet and grows manyfold
// when decoded. The issuer is nil if the spec is too large to decode.
func readIssuer(request admission.Request, object []byte) (spec json.RawMessage, _ v1alpha1.Issuer, _ field.ErrorList, _ error) {
	issuer := v1alpha1.NewIssuer(request.Kind.Kind)
	if issuer == nil {
		return nil, nil, nil, fmt.Errorf("%q is not an issuer kind of %s", request.Kind.Kind, v1alpha1.Group)
	}
	parts := struct {
		Spec json.RawMessage `json:"spec"`
	}{Spec: []byte("{}")}
	if err := json.Unmarshal(object, &parts); err != nil {
		return nil, nil, nil, err
	}
	if problems := validation.SpecSize(request.Kind.Kind, parts.Spec); len(problems) > 0 {
		return nil, nil, problems, nil
	}
	if issuer.IssuerKind() == v1alpha1.IssuerKind {
		issuer.SetNamespace(request.Namespace)
	}
	err := json.Unmarshal(parts.Spec, issuer.GetSpec())
	return parts.Spec, issuer, validation.Issuer(issuer), err
}

// keepsSpec reports whether an update leaves the spec as stored. It is then admitted whatever the
// spec holds, so that labels and deletion never depend on the rules.
func keepsSpec(request admission.Request, issuer v1alpha1.Issuer) bool {
	if request.Operation != admissionv1.Update || issuer == nil {
		return false
	}
	_, stored, _, err := readIssuer(request, request.OldObject.Raw)
	return err == nil && stored != nil && equality.Semantic.DeepEqual(stored.GetSpec(), issuer.GetSpec())
}
