// Package access keeps the credential-reader RoleBindings, through which alone the controller
// reads Secrets.
package access

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/validation"
)

// Policy is what the chart says about the controller's access to Secrets.
type Policy struct {
	// Role names the credential-reader ClusterRole, and each binding of it.
	Role string
	// Controller is the controller's ServiceAccount. The chart itself binds its namespace.
	Controller types.NamespacedName
	// Managed is false where the webhook may write no binding at all.
	Managed bool
	// Selector limits the namespaces that it may bind.
	Selector labels.Selector
	// Namespaces are bound whether or not an issuer asks for them.
	Namespaces []string
}

// MayBind reports whether the webhook may write a binding in the namespace.
func (p *Policy) MayBind(namespace metav1.Object) bool {
	return p.Managed && !validation.ProtectedNamespace(namespace.GetName()) && p.Selector.Matches(labels.Set(namespace.GetLabels()))
}

// BindCommand is how an administrator makes the binding by hand.
func (p *Policy) BindCommand(namespace string) string {
	return fmt.Sprintf("kubectl create rolebinding %[1]s --namespace=%[2]s --clusterrole=%[1]s --serviceaccount=%[3]s:%[4]s",
		p.Role, namespace, p.Controller.Namespace, p.Controller.Name)
}

// RequestedBy lists the namespaces in which the issuer asks for a binding.
func RequestedBy(issuer v1alpha1.Issuer) []string {
	if issuer.IssuerKind() == v1alpha1.ClusterIssuerKind {
		return issuer.GetSpec().CredentialNamespaces
	}
	return []string{issuer.GetNamespace()}
}

// Namespace returns an empty Namespace in the one form in which they are cached.
func Namespace() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}}
}
