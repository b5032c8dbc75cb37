package access

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

// RBAC cannot limit a create to one name, or a bind to one subject: the chart's admission policy does.

// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=rolebindings,verbs=create
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=rolebindings,resourceNames=cmp-issuer-credential-reader,verbs=get;list;watch;update;delete
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=clusterroles,resourceNames=cmp-issuer-credential-reader,verbs=get;list;watch;bind

// ManagedLabel marks the bindings that the webhook keeps.
const ManagedLabel = "cmp-issuer.io/managed"

const (
	byRequestedNamespace = "requestedNamespace"
	workers              = 8
)

// CacheLimits confines the manager's cache to the RBAC objects that the webhook may read.
func (p *Policy) CacheLimits() map[client.Object]cache.ByObject {
	named := cache.ByObject{Field: fields.OneTermEqualSelector(metav1.ObjectNameField, p.Role)}
	return map[client.Object]cache.ByObject{&rbacv1.RoleBinding{}: named, &rbacv1.ClusterRole{}: named}
}

// reconciler keeps the binding of the namespace that each request names.
type reconciler struct {
	client client.Client
	policy *Policy
}

// Manage has the manager keep a binding exactly where the chart or an issuer asks for one.
func Manage(ctx context.Context, manager ctrl.Manager, policy *Policy) error {
	r := &reconciler{client: manager.GetClient(), policy: policy}
	requested := func(issuer client.Object) []string { return RequestedBy(issuer.(v1alpha1.Issuer)) }
	b := ctrl.NewControllerManagedBy(manager).
		Named("credential-bindings").
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		For(Namespace()).
		Watches(&rbacv1.RoleBinding{}, enqueue(func(binding client.Object) []string { return []string{binding.GetNamespace()} })).
		Watches(&rbacv1.ClusterRole{}, handler.EnqueueRequestsFromMapFunc(r.everyNamespace))
	for _, kind := range []client.Object{&v1alpha1.CMPIssuer{}, &v1alpha1.CMPClusterIssuer{}} {
		if err := manager.GetFieldIndexer().IndexField(ctx, kind, byRequestedNamespace, requested); err != nil {
			return err
		}
		changed := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
			return !slices.Equal(requested(e.ObjectOld), requested(e.ObjectNew))
		}}
		b = b.Watches(kind, enqueue(requested), builder.WithPredicates(changed))
	}
	return b.Complete(r)
}

func enqueue(namespacesOf func(client.Object) []string) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) (requests []ctrl.Request) {
		for _, name := range namespacesOf(object) {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKey{Name: name}})
		}
		return requests
	})
}

func (r *reconciler) everyNamespace(ctx context.Context, _ client.Object) (requests []ctrl.Request) {
	namespaces := &metav1.PartialObjectMetadataList{TypeMeta: Namespace().TypeMeta}
	if err := r.client.List(ctx, namespaces); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot list namespaces")
	}
	for _, namespace := range namespaces.Items {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKey{Name: namespace.Name}})
	}
	return requests
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	err := r.reconcile(ctx, request.Name)
	// Each of these means that an object is gone, or that the event of a newer one is on its way.
	if apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) ||
		apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		err = nil
	}
	return ctrl.Result{}, err
}

func (r *reconciler) reconcile(ctx context.Context, namespace string) error {
	if namespace == r.policy.Controller.Namespace {
		return nil
	}
	wanted, err := r.wanted(ctx, namespace)
	if err != nil {
		return err
	}
	var role rbacv1.ClusterRole
	if err := r.client.Get(ctx, client.ObjectKey{Name: r.policy.Role}, &role); err != nil {
		return err
	}
	desired := r.binding(namespace, &role)

	var current rbacv1.RoleBinding
	switch err := r.client.Get(ctx, client.ObjectKeyFromObject(desired), &current); {
	case apierrors.IsNotFound(err) && wanted:
		return logged(ctx, "Created", r.client.Create(ctx, desired))
	case err != nil || !r.manages(&current):
		return err
	case !wanted || current.RoleRef != desired.RoleRef: // A roleRef cannot be edited, so the binding is made anew.
		return logged(ctx, "Deleted", r.client.Delete(ctx, &current, client.Preconditions{ResourceVersion: &current.ResourceVersion}))
	}

	repaired := current.DeepCopy()
	repaired.Subjects, repaired.OwnerReferences = desired.Subjects, desired.OwnerReferences
	metav1.SetMetaDataLabel(&repaired.ObjectMeta, ManagedLabel, "true")
	if equality.Semantic.DeepEqual(repaired, &current) {
		return nil
	}
	return logged(ctx, "Repaired", r.client.Update(ctx, repaired))
}

func logged(ctx context.Context, done string, err error) error {
	if err != nil {
		return fmt.Errorf("writing the credential-reader RoleBinding: %w", err)
	}
	ctrl.LoggerFrom(ctx).Info(done + " the credential-reader RoleBinding")
	return nil
}

func (r *reconciler) wanted(ctx context.Context, name string) (bool, error) {
	namespace := Namespace()
	if err := r.client.Get(ctx, client.ObjectKey{Name: name}, namespace); err != nil || !r.policy.MayBind(namespace) {
		return false, err
	}
	if slices.Contains(r.policy.Namespaces, name) {
		return true, nil
	}
	for _, issuers := range []client.ObjectList{&v1alpha1.CMPIssuerList{}, &v1alpha1.CMPClusterIssuerList{}} {
		err := r.client.List(ctx, issuers, client.MatchingFields{byRequestedNamespace: name}, client.Limit(1))
		if err != nil || meta.LenList(issuers) > 0 {
			return err == nil, err
		}
	}
	return false, nil
}

// binding is owned by the chart's ClusterRole, so that the garbage collector removes it on uninstall.
func (r *reconciler) binding(namespace string, role *rbacv1.ClusterRole) *rbacv1.RoleBinding {
	account := r.policy.Controller
	return &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{
			Name:      role.Name,
			Namespace: namespace,
			Labels:    map[string]string{ManagedLabel: "true"},
			OwnerReferences: []metav1.OwnerReference{
				{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole", Name: role.Name, UID: role.UID},
			},
		},
		RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role.Name},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name}},
	}
}

// manages tells our bindings from those made by hand. Either mark will do, so that an edit which
// drops the other is repaired.
func (r *reconciler) manages(binding *rbacv1.RoleBinding) bool {
	return metav1.HasLabel(binding.ObjectMeta, ManagedLabel) ||
		slices.ContainsFunc(binding.OwnerReferences, func(owner metav1.OwnerReference) bool {
			return owner.Kind == "ClusterRole" && owner.Name == r.policy.Role
		})
}
