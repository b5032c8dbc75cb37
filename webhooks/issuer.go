package webhooks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/validation"
)

// defaultIssuer fills in the constant defaults.
//
// The API server checks the CRD's schema between this webhook and the validating one, and stops
// there, listing only what the schema knows. So an issuer that the schema would refuse gets the
// whole verdict here. Any other is judged last, after every mutating webhook has had its turn.
func (r *reviewer) defaultIssuer(ctx context.Context, request admission.Request) admission.Response {
	issuer, problems, err := readIssuer(request)
	switch {
	case err != nil:
		return admission.Errored(http.StatusBadRequest, err)
	case keepsSpec(request, issuer):
		return admission.Allowed("")
	case slices.ContainsFunc(problems, breaksSchema):
		return r.judge(ctx, request, issuer, problems)
	}
	defaulted := issuer.DeepCopyObject().(v1alpha1.Issuer)
	defaulted.GetSpec().Default()
	return patched(request, issuer, defaulted)
}

func breaksSchema(problem *field.Error) bool {
	return problem.Type != field.ErrorTypeInvalid && problem.Type != field.ErrorTypeForbidden
}

func (r *reviewer) validateIssuer(ctx context.Context, request admission.Request) admission.Response {
	issuer, problems, err := readIssuer(request)
	switch {
	case err != nil:
		return admission.Errored(http.StatusBadRequest, err)
	case keepsSpec(request, issuer):
		return admission.Allowed("")
	}
	return r.judge(ctx, request, issuer, problems)
}

// judge adds what depends on the author and the cluster to the spec's own problems.
func (r *reviewer) judge(ctx context.Context, request admission.Request, issuer v1alpha1.Issuer, problems field.ErrorList) admission.Response {
	forbidden, err := r.checkAuthor(ctx, request.UserInfo, issuer)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	if problems = append(problems, forbidden...); len(problems) > 0 {
		kind := v1alpha1.GroupVersion.WithKind(issuer.IssuerKind()).GroupKind()
		refusal := apierrors.NewInvalid(kind, issuer.GetName(), problems)
		return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{Result: &refusal.ErrStatus}}
	}
	warnings, err := r.accessWarnings(ctx, issuer)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.Allowed("").WithWarnings(slices.Concat(validation.Warnings(issuer), warnings)...)
}

// readIssuer decodes and validates. A value of the wrong type, such as "timeout: 30", is one more problem.
func readIssuer(request admission.Request) (v1alpha1.Issuer, field.ErrorList, error) {
	issuer := v1alpha1.NewIssuer(request.Kind.Kind)
	if issuer == nil {
		return nil, nil, fmt.Errorf("%q is not an issuer kind of %s", request.Kind.Kind, v1alpha1.Group)
	}
	err := json.Unmarshal(request.Object.Raw, issuer)
	mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return issuer, validation.Issuer(issuer), err
	}
	path := strings.Replace(mistyped.Field, ".SharedSecret.", ".", 1) // The decoder names embedded structs too.
	others := slices.DeleteFunc(validation.Issuer(issuer), func(problem *field.Error) bool {
		return problem.Field == path || strings.HasPrefix(problem.Field, path+".")
	})
	return issuer, append(others, field.TypeInvalid(field.NewPath(path), field.OmitValueType{}, "write "+describeType(mistyped.Type))), nil
}

func describeType(wanted reflect.Type) string {
	switch kind := wanted.Kind(); {
	case wanted == reflect.TypeFor[v1alpha1.Duration]():
		return "a number with its unit, like 30s, 5m or 24h"
	case kind == reflect.String:
		return "text, in quotation marks"
	case kind == reflect.Slice:
		return "a list, like [a, b]"
	case kind == reflect.Struct:
		return "a block of fields, which kubectl explain lists"
	default:
		return "a whole number within this field's range, without quotation marks"
	}
}

// keepsSpec reports whether an update leaves the spec as stored. It is then admitted whatever the
// spec holds and whoever sends it, so that labels and deletion never depend on the rules.
func keepsSpec(request admission.Request, issuer v1alpha1.Issuer) bool {
	stored := v1alpha1.NewIssuer(issuer.IssuerKind())
	return request.Operation == admissionv1.Update && json.Unmarshal(request.OldObject.Raw, stored) == nil &&
		equality.Semantic.DeepEqual(stored.GetSpec(), issuer.GetSpec())
}
