package admission

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/webhooks/access"
)

var controllerSubject = rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: sandbox.Namespace, Name: "cmp-issuer-controller"}

func getBinding(t testing.TB, namespace string) (*rbacv1.RoleBinding, error) {
	var binding rbacv1.RoleBinding
	return &binding, admin.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: reader}, &binding)
}

func awaitBinding(t testing.TB, namespace string) (binding *rbacv1.RoleBinding) {
	t.Helper()
	eventually(t, func() (err error) {
		if binding, err = getBinding(t, namespace); err != nil {
			return err
		}
		if binding.RoleRef.Name != reader || !slices.Equal(binding.Subjects, []rbacv1.Subject{controllerSubject}) ||
			binding.Labels[access.ManagedLabel] != "true" || len(binding.OwnerReferences) != 1 {
			return fmt.Errorf("the binding is wrong: %+v", binding)
		}
		return nil
	})
	return binding
}

func unbound(t testing.TB, namespace string) error {
	if _, err := getBinding(t, namespace); !apierrors.IsNotFound(err) {
		return errors.Join(fmt.Errorf("namespace %s has a binding", namespace), err)
	}
	return nil
}

func awaitUnbound(t testing.TB, namespace string) {
	t.Helper()
	eventually(t, func() error { return unbound(t, namespace) })
}

// settle waits until the reconciler has acted on later changes of both issuer kinds, after which
// the absence of a write means something.
func settle(t testing.TB) {
	t.Helper()
	own, listed := newNamespace(t), newNamespace(t)
	kubectl(t, "label", "namespace", own, listed, "tier=apps").admitted()
	apply(t, issuer{namespace: own}.String()+"---"+clusterIssuer(listed).String()).admitted()
	awaitBinding(t, own)
	awaitBinding(t, listed)
}

func TestBindingLastsExactlyAsLongAsAReason(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t)
	first, second, own := clusterIssuer(), clusterIssuer(namespace), issuer{namespace: namespace}
	apply(t, first.String()).admitted()
	apply(t, second.String()+"---"+own.String(), "--dry-run=server").admitted()
	settle(t)
	must(t, unbound(t, namespace))

	apply(t, first.listing(namespace).String()).admitted()
	original := awaitBinding(t, namespace)
	apply(t, second.String()+"---"+own.String()).admitted()
	settle(t)
	apply(t, first.String()).admitted()
	must(t, admin.Delete(t.Context(), second.stored(t)))
	settle(t)
	if awaitBinding(t, namespace).UID != original.UID {
		t.Error("the binding went while a reason for it remained")
	}
	must(t, admin.Delete(t.Context(), own.stored(t)))
	awaitUnbound(t, namespace)
}

func TestBindingAppearsWithItsNamespaceAndIsRepaired(t *testing.T) {
	t.Parallel()
	namespace := newName()
	lister := clusterIssuer(namespace)
	apply(t, lister.String()).admitted()
	createNamespace(t, namespace)

	must(t, admin.Delete(t.Context(), awaitBinding(t, namespace)))
	for _, edit := range []func(*rbacv1.RoleBinding){
		func(b *rbacv1.RoleBinding) {
			b.Subjects = append(b.Subjects, rbacv1.Subject{Kind: rbacv1.UserKind, Name: "someone"})
		},
		func(b *rbacv1.RoleBinding) { b.Subjects, b.Labels = nil, nil },
		func(b *rbacv1.RoleBinding) { b.OwnerReferences = nil },
	} {
		binding := awaitBinding(t, namespace)
		edit(binding)
		must(t, admin.Update(t.Context(), binding))
	}
	awaitBinding(t, namespace)

	apply(t, lister.listing().String()).admitted()
	awaitUnbound(t, namespace)
}

// Uninstalling relies on this, and so does a reinstall on the bindings' return.
func TestBindingsFollowTheirClusterRole(t *testing.T) {
	namespace := newNamespace(t)
	apply(t, issuer{namespace: namespace}.String()).admitted()
	awaitBinding(t, namespace)

	kubectl(t, "delete", "clusterrole", reader).admitted()
	awaitUnbound(t, namespace)
	must(t, box.Upgrade(t.Context(), nil))
	awaitBinding(t, namespace)
}

func TestHandMadeBindingIsLeftAlone(t *testing.T) {
	t.Parallel()
	own := issuer{namespace: newNamespace(t)}
	kubectl(t, "create", "rolebinding", reader, "--namespace", own.namespace, "--clusterrole", reader,
		"--user", controllerAccount, "--user=auditor").admitted()
	before, err := getBinding(t, own.namespace)
	must(t, err)

	apply(t, own.String()).admitted()
	settle(t)
	must(t, admin.Delete(t.Context(), own.stored(t)))
	settle(t)
	if after, err := getBinding(t, own.namespace); err != nil || after.ResourceVersion != before.ResourceVersion {
		t.Errorf("the binding was touched: %v, %+v", err, after)
	}
	kubectl(t, "delete", "rolebinding", reader, "--namespace", own.namespace, "--as", webhookAccount).refused("only the RoleBindings that it made")
}

func TestWarningsCommandOpensAProtectedNamespace(t *testing.T) {
	t.Parallel()
	own, secrets := issuer{namespace: createNamespace(t, "openshift-"+newName())}.withCA(t)
	warning := apply(t, secrets+own.String()).admitted("may not bind itself there").text
	settle(t)
	must(t, unbound(t, own.namespace))

	_, command, _ := strings.Cut(warning, "run: kubectl ")
	command, _, _ = strings.Cut(command, "\n")
	kubectl(t, strings.Fields(command)...).admitted()
	web := certificate{namespace: own.namespace, issuerRef: own.ref()}
	apply(t, web.String()).admitted()
	web.awaitIssued(t)

	own.endpoint = "timeout: 10s"
	apply(t, own.String()).admitted().without("may not bind")
}

func TestChartListAndSelector(t *testing.T) {
	listed, outside := newNamespace(t), newNamespace(t)
	kubectl(t, "label", "namespace", listed, "tier=apps").admitted()
	upgrade(t, sandbox.Values{
		"credentialNamespaces": []string{listed},
		"credentialAccess": sandbox.Values{"namespaceSelector": sandbox.Values{
			"matchLabels":      sandbox.Values{"tier": "apps"},
			"matchExpressions": []sandbox.Values{{"key": "sealed", "operator": "DoesNotExist"}},
		}},
	})
	awaitBinding(t, listed)

	apply(t, issuer{namespace: outside}.String()).admitted("may not bind itself there")
	settle(t)
	must(t, unbound(t, outside))
	eventually(t, func() error { return bindAsWebhook(t, outside).check(false, "credentialAccess.namespaceSelector") })

	kubectl(t, "label", "namespace", outside, "tier=apps").admitted()
	awaitBinding(t, outside)
	kubectl(t, "label", "namespace", outside, "sealed=yes").admitted()
	awaitUnbound(t, outside)
	eventually(t, func() error { return bindAsWebhook(t, outside).check(false, "credentialAccess.namespaceSelector") })
}

func TestUnmanagedBindings(t *testing.T) {
	listed, other := newNamespace(t), newNamespace(t)
	upgrade(t, sandbox.Values{"credentialNamespaces": []string{listed}, "credentialAccess": sandbox.Values{"managed": false}})

	eventually(t, func() error { return bindAsWebhook(t, other).check(false, `cannot create resource "rolebindings"`) })
	apply(t, issuer{namespace: other}.String()).admitted("kubectl create rolebinding " + reader + " --namespace=" + other)
	apply(t, issuer{namespace: listed}.String()).admitted().without("Warning")

	must(t, box.Upgrade(t.Context(), nil))
	awaitBinding(t, listed)
	awaitBinding(t, other)

	// Now that the webhook has made the listed binding, Helm must be told to adopt it.
	root, err := sandbox.Root()
	must(t, err)
	unmanage := func(flag string) reply {
		output, err := box.Command(t.Context(), "helm", "upgrade", sandbox.Release, filepath.Join(root, "charts", "cmp-issuer"),
			"--namespace", sandbox.Namespace, "--dry-run=server", "--set=credentialAccess.managed=false,credentialNamespaces={"+listed+"}", flag).CombinedOutput()
		return reply{t, string(output), err == nil}
	}
	unmanage("--take-ownership=false").refused("cannot be imported")
	unmanage("--take-ownership").admitted()
}
