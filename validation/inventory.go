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
