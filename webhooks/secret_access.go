package webhooks

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/webhooks/access"
)

const concurrentReviews = 16

// checkAuthor keeps anyone from having the operator use a Secret that they could not read themselves.
func (r *reviewer) checkAuthor(ctx context.Context, author authenticationv1.UserInfo, issuer v1alpha1.Issuer) (field.ErrorList, error) {
	home := v1alpha1.SecretNamespace(issuer, r.policy.Controller.Namespace)
	closed, err := r.closedTo(ctx, author, append([]string{home}, access.RequestedBy(issuer)...))
	if err != nil {
		return nil, err
	}
	var errs field.ErrorList
	who := pkicmp.Quote(author.Username)
	if i := slices.Index(closed, home); i >= 0 {
		closed = slices.Delete(closed, i, i+1)
		errs = append(errs, field.Forbidden(field.NewPath("spec"), fmt.Sprintf(
			"%s may not get Secrets in namespace %s, where this issuer's credentials live: ask for that permission, or have someone who holds it make this change",
			who, home)))
	}
	if len(closed) > 0 {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "credentialNamespaces"), fmt.Sprintf(
			"%s may not get Secrets in %s: list only namespaces where you may, or have someone who may make this change",
			who, describeNamespaces(closed))))
	}
	return errs, nil
}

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

func (r *reviewer) closedToController(ctx context.Context, namespaces []string) ([]string, error) {
	account := r.policy.Controller
	return r.closedTo(ctx, authenticationv1.UserInfo{
		Username: serviceaccount.MakeUsername(account.Namespace, account.Name),
		Groups:   serviceaccount.MakeGroupNames(account.Namespace),
	}, namespaces)
}

// closedTo returns, sorted, those of the namespaces in which the user may not get Secrets.
func (r *reviewer) closedTo(ctx context.Context, user authenticationv1.UserInfo, namespaces []string) ([]string, error) {
	namespaces = slices.Compact(slices.Sorted(slices.Values(namespaces)))
	// Long lists mostly come from administrators, for whom one question settles it.
	if len(namespaces) > 1 {
		if everywhere, err := r.mayGetSecrets(ctx, user, metav1.NamespaceAll); everywhere || err != nil {
			return nil, err
		}
	}
	allowed := make([]bool, len(namespaces))
	reviews, ctx := errgroup.WithContext(ctx)
	reviews.SetLimit(concurrentReviews)
	for i, namespace := range namespaces {
		reviews.Go(func() (err error) {
			allowed[i], err = r.mayGetSecrets(ctx, user, namespace)
			return err
		})
	}
	if err := reviews.Wait(); err != nil {
		return nil, err
	}
	var closed []string
	for i, namespace := range namespaces {
		if !allowed[i] {
			closed = append(closed, namespace)
		}
	}
	return closed, nil
}

func (r *reviewer) mayGetSecrets(ctx context.Context, user authenticationv1.UserInfo, namespace string) (bool, error) {
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "get", Version: "v1", Resource: "secrets", Namespace: namespace},
	}}
	for key, values := range user.Extra {
		review.Spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	if err := r.client.Create(ctx, review); err != nil {
		return false, fmt.Errorf("asking the API server who may get Secrets: %w", err)
	}
	return review.Status.Allowed, nil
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
