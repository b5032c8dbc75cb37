package validation

import (
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

// sizeLimits bound what an issuer costs in every cache, and what its rules cost each request. A
// tenant's issuer gets far less than an administrator's. Sizes are in bytes of JSON.
var sizeLimits = map[string]struct{ spec, policy, rules int }{
	v1alpha1.IssuerKind:        {spec: 16 << 10, policy: 4 << 10, rules: 16},
	v1alpha1.ClusterIssuerKind: {spec: 512 << 10, policy: 256 << 10, rules: 2000},
}

// SpecSize refuses a spec, in JSON, that is too large for its kind. The webhook asks before it decodes one.
func SpecSize(kind string, spec []byte) field.ErrorList {
	if limit := sizeLimits[kind].spec; len(spec) > limit {
		return field.ErrorList{field.Forbidden(field.NewPath("spec"), fmt.Sprintf(
			"takes %d bytes, and a %s may have %d: keep certificates in a Secret or ConfigMap, and shorten the lists", len(spec), kind, limit))}
	}
	return nil
}

func policySize(path *field.Path, p *v1alpha1.Policy, kind string) field.ErrorList {
	const fix = "cover more names with each pattern, using *, ** and {namespace}"
	limits := sizeLimits[kind]
	if len(p.Allow) > limits.rules {
		return field.ErrorList{field.Forbidden(path.Child("allow"), fmt.Sprintf("has %d rules, and a %s may have %d: %s", len(p.Allow), kind, limits.rules, fix))}
	}
	if encoded, _ := json.Marshal(p); len(encoded) > limits.policy {
		return field.ErrorList{field.Forbidden(path, fmt.Sprintf("takes %d bytes, and a %s may have %d: %s", len(encoded), kind, limits.policy, fix))}
	}
	return nil
}
