package issuers

import (
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// Label is an issuer in messages, metrics and logs: namespace/name, or a cluster issuer's bare name.
func Label(issuer client.ObjectKey) string {
	// Any real issuer fits, but cert-manager lets a reference hold any text.
	const longest = 63 + len("/") + 253
	return pkicmp.Plain(strings.TrimPrefix(issuer.String(), "/"), longest)
}

// UnknownKind is the Problem of a reference to our group that names neither of its issuer kinds.
func UnknownKind(kind string) *problem.Problem {
	return unusable(problem.IssuerNotFound, "issuerRef.kind is %s; set it to %s or %s", pkicmp.Quote(kind), v1alpha1.IssuerKind, v1alpha1.ClusterIssuerKind)
}

// NotFound is the Problem of a reference to an issuer that does not exist.
func NotFound(kind string, issuer client.ObjectKey) *problem.Problem {
	return unusable(problem.IssuerNotFound, "%s %s does not exist; create it, or correct the name and kind", kind, Label(issuer))
}

func unusable(reason problem.Reason, format string, args ...any) *problem.Problem {
	return problem.Pending(reason, problem.InIssuer, format, args...)
}
