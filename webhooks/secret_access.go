package webhooks

import (
	"context"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/webhooks/access"
)

// maxAccessReviews bounds what one admission request costs the API server.
const maxAccessReviews = 10

// accessWarnings says where the issuer will lack the binding that it asks for.
func (r *reviewer) accessWarnings(ctx context.Context, issuer v1alpha1.Issuer) ([]string, error) {
	var missing, unmanaged, warnings []string
	for _, name := range access.RequestedBy(issuer) {
		switch mayBind, err := r.mayBind(ctx, name); {
		case apierrors.IsNotFound(err) && issuer.IssuerKind() == v1alpha1.ClusterIssuerKind:
			missing = append(missing, name)
		case client.IgnoreNotFound(err) != nil:
			return nil, err
		case !mayBind:
			unmanaged = append(unmanaged, name)
		}
	}
	if len(missing) > 0 {
		warnings = append(warnings, "spec.credentialNamespaces: "+describeNamespaces(missing)+
			" not found: check the spelling, or carry on if that is yet to be created")
	}
	closed, err := r.closedToController(ctx, unmanaged)
	if len(closed) > 0 {
		warnings = append(warnings, fmt.Sprintf("cmp-issuer cannot read Secrets in %s, and may not bind itself there: have an administrator run: %s",
			describeNamespaces(closed), r.policy.BindCommand(closed[0])))
	}
	return warnings, err
}

// mayBind reports whether a binding asked for in this namespace will be made. For a namespace that
// the cache lacks it judges by the name alone, and also returns NotFound.
func (r *reviewer) mayBind(ctx context.Context, name string) (bool, error) {
	namespace := access.Namespace()
	namespace.Name = name
	err := r.client.Get(ctx, client.ObjectKey{Name: name}, namespace)
	return r.policy.MayBind(namespace), err
}

// closedToController returns those of the first few namespaces in which the controller may not get
// Secrets. The webhook cannot tell who calls it, so it asks about no other account.
func (r *reviewer) closedToController(ctx context.Context, namespaces []string) ([]string, error) {
	account := r.policy.Controller
	var closed []string
	for _, namespace := range namespaces[:min(len(namespaces), maxAccessReviews)] {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               serviceaccount.MakeUsername(account.Namespace, account.Name),
			Groups:             serviceaccount.MakeGroupNames(account.Namespace),
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "get", Version: "v1", Resource: "secrets", Namespace: namespace},
		}}
		if err := r.client.Create(ctx, review); err != nil {
			return nil, fmt.Errorf("asking the API server where the controller may get Secrets: %w", err)
		}
		if !review.Status.Allowed {
			closed = append(closed, namespace)
		}
	}
	return closed, nil
}

func describeNamespaces(names []string) string {
	const most = 10
	list := pkicmp.Plain(strings.Join(names[:min(len(names), most)], ", "), 1000)
	switch {
	case len(names) == 1:
		return "namespace " + list
	case len(names) > most:
		return fmt.Sprintf("namespaces %s and %d more", list, len(names)-most)
	}
	return "namespaces " + list
}
