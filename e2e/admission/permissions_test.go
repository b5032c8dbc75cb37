package admission

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
)

// grant binds a ClusterRole to the user in the namespace, and waits until the user can do this.
func grant(t testing.TB, user, role, namespace, verb, resource string) {
	t.Helper()
	kubectl(t, "create", "rolebinding", newName(), "--namespace", namespace, "--clusterrole", role, "--user", user).admitted()
	eventually(t, func() error { return canI(t, user, namespace, verb, resource).check(true) })
}

func canI(t testing.TB, user, namespace string, action ...string) reply {
	return kubectl(t, append([]string{"auth", "can-i", "--as", user, "--namespace", namespace}, action...)...)
}

func bindAsWebhook(t testing.TB, namespace string) reply {
	return kubectl(t, "create", "rolebinding", reader, "--dry-run=server", "--as", webhookAccount, "--namespace", namespace,
		"--clusterrole", reader, "--serviceaccount", sandbox.Namespace+":"+controllerSubject.Name)
}

func TestTenantNeedsNoAdministrator(t *testing.T) {
	t.Parallel()
	own, secrets := issuer{namespace: newNamespace(t), protocol: "initialEnrollment: IR"}.withCA(t)
	grant(t, "tenant", "edit", own.namespace, "create", "cmpissuers")
	eventually(t, func() error { return canI(t, "tenant", own.namespace, "create", "certificates").check(true) })

	web := certificate{namespace: own.namespace, issuerRef: own.ref()}
	apply(t, secrets+own.String()+"---"+web.String(), "--as=tenant").admitted().without("spec.issuerRef")
	web.awaitIssued(t)
	kubectl(t, "get", "cmptransactions", "--as=tenant", "--namespace", own.namespace).admitted(" IR ")
}

func TestAggregatedRoles(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t)
	grant(t, "viewer", "view", namespace, "list", "cmptransactions")
	canI(t, "viewer", namespace, "list", "cmpissuers").admitted("yes")
	canI(t, "viewer", namespace, "create", "cmpissuers").refused("no")

	grant(t, "owner", "admin", namespace, "delete", "cmpissuers")
	for _, verb := range []string{"create", "update", "patch", "delete", "deletecollection"} {
		canI(t, "owner", namespace, verb, "cmptransactions").refused("no")
	}
	canI(t, "owner", namespace, "update", "cmpissuers", "--subresource=status").refused("no")
}

func TestAuthorMustBeAbleToReadTheSecrets(t *testing.T) {
	t.Parallel()
	own := issuer{namespace: newNamespace(t)}
	grant(t, "author", "cmp-issuer-view", own.namespace, "get", "cmpissuers")
	grant(t, "author", "cmp-issuer-edit", own.namespace, "create", "cmpissuers")
	refusal := `"author" may not get Secrets in namespace ` + own.namespace

	apply(t, own.String(), "--as=author").refused(refusal)
	apply(t, own.String()).admitted()
	kubectl(t, "label", "cmpissuer", "ca", "team=a", "--as=author", "--namespace", own.namespace).admitted()
	own.url = "https://" + box.Webhook.HealthAddress + "/elsewhere"
	apply(t, own.String(), "--as=author").refused(refusal)

	kubectl(t, "create", "rolebinding", "readers", "--namespace", own.namespace, "--clusterrole", reader, "--group=readers").admitted()
	eventually(t, func() error { return apply(t, own.String(), "--as=author", "--as-group=readers").check(true) })
}

func TestAuthorOfAClusterIssuerIsCheckedInEveryNamespace(t *testing.T) {
	t.Parallel()
	user, open, closed := newName(), newNamespace(t), newNamespace(t)
	kubectl(t, "create", "clusterrole", user, "--verb=get,create,patch", "--resource=cmpclusterissuers").admitted()
	kubectl(t, "create", "clusterrolebinding", user, "--clusterrole", user, "--user", user).admitted()
	grant(t, user, reader, open, "get", "secrets")

	lister := clusterIssuer(open, closed)
	apply(t, lister.String(), "--as", user).refused("in namespace " + sandbox.Namespace + ", where this issuer's credentials live")
	grant(t, user, reader, sandbox.Namespace, "get", "secrets")
	apply(t, lister.listing(open).String(), "--as", user).admitted()
	apply(t, lister.String(), "--as", user).refused("spec.credentialNamespaces[1]: ", "may not get Secrets in namespace "+closed+":")

	// The longest list costs the API server the most that its budget for CEL allows.
	longest := slices.Repeat([]string{open}, 19)
	fromConfigMap := func(i issuer) string { return strings.Replace(i.String(), "caSecretRef", "caConfigMapRef", 1) }
	apply(t, fromConfigMap(lister.listing(append(longest, open)...)), "--as", user).admitted()
	apply(t, lister.listing(append(longest, closed)...).String(), "--as", user).refused("spec.credentialNamespaces[19]: ")
	apply(t, lister.listing(append(longest, open, closed)...).String(), "--as", user).refused("may list more than 20")
	apply(t, lister.listing(slices.Repeat(longest, 100)...).String()).admitted()
}

func TestAuthorMustBeAbleToReadAConfigMapThatTheyName(t *testing.T) {
	t.Parallel()
	user, own := newName(), issuer{namespace: newNamespace(t)}
	kubectl(t, "create", "clusterrole", user, "--verb=get,create", "--resource=cmpissuers,secrets").admitted()
	grant(t, user, user, own.namespace, "create", "cmpissuers")
	forTLS := own
	forTLS.spec = "transport: {tls: {caConfigMapRef: {name: roots}, maxVersion: 1.2}}"
	for _, manifest := range []string{strings.Replace(own.String(), "caSecretRef", "caConfigMapRef", 1), forTLS.String()} {
		apply(t, manifest, "--as", user, "--dry-run=server").refused("may not get ConfigMaps in namespace " + own.namespace)
		apply(t, manifest, "--server-side").admitted()
		kubectl(t, "delete", "cmpissuer", "ca", "--namespace", own.namespace).admitted()
	}
	apply(t, own.String(), "--as", user).admitted()
	eventually(t, func() error { return canI(t, controllerAccount, own.namespace, "get", "configmaps").check(true) })
	canI(t, controllerAccount, own.namespace, "list", "configmaps").refused("no")
}

func TestOnlyTheControllerWritesATransaction(t *testing.T) {
	t.Parallel()
	own, secrets := issuer{namespace: newNamespace(t)}.withCA(t)
	web := certificate{namespace: own.namespace, issuerRef: own.ref()}
	apply(t, secrets+own.String()+"---"+web.String()).admitted()
	web.awaitIssued(t)
	grant(t, "namespace-owner", "cluster-admin", own.namespace, "create", "cmptransactions")
	owner, err := client.New(box.Impersonate("namespace-owner"), client.Options{})
	must(t, err)
	var transactions v1alpha1.CMPTransactionList
	must(t, owner.List(t.Context(), &transactions, client.InNamespace(own.namespace)))
	stored := &transactions.Items[0]

	forged, rewound := stored.DeepCopy(), stored.DeepCopy()
	forged.ObjectMeta = metav1.ObjectMeta{Namespace: own.namespace, Name: "forged"}
	rewound.Status.Phase = v1alpha1.PhasePolling
	for _, err := range []error{owner.Create(t.Context(), forged), owner.Update(t.Context(), rewound)} {
		if !strings.Contains(fmt.Sprint(err), "only cmp-issuer's controller may") {
			t.Errorf("got %v", err)
		}
	}
	kubectl(t, "annotate", "cmptransaction", stored.Name, "note=a", "--as=namespace-owner", "--namespace", own.namespace).admitted()
	must(t, owner.Delete(t.Context(), stored))
}

func TestControllersAccount(t *testing.T) {
	t.Parallel()
	bound, other := newNamespace(t), newNamespace(t)
	apply(t, issuer{namespace: bound}.String()).admitted()
	as := func(namespace string, args ...string) reply {
		return kubectl(t, append(args, "--as", controllerAccount, "--namespace", namespace)...)
	}
	for _, namespace := range []string{bound, other} {
		kubectl(t, "create", "secret", "generic", "key", "--namespace", namespace).admitted()
	}

	eventually(t, func() error { return as(bound, "get", "secret", "key").check(true) })
	as(other, "get", "secret", "key").refused(`cannot get resource "secrets"`)
	as(bound, "get", "secrets").refused(`cannot list resource "secrets"`)
	as(sandbox.Namespace, "get", "secrets").refused(`cannot list resource "secrets"`)
	as(other, "create", "rolebinding", reader, "--clusterrole", reader, "--user", controllerAccount).refused(`cannot create resource "rolebindings"`)
	canI(t, controllerAccount, bound, "update", "rolebindings/"+reader).refused("no")
}

func TestWebhooksAccount(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t)
	as := func(namespace string, args ...string) reply {
		return kubectl(t, append(args, "--as", webhookAccount, "--namespace", namespace)...)
	}
	bind := func(name, role string, subjects ...string) reply {
		return as(namespace, append([]string{"create", "rolebinding", name, "--clusterrole", role}, subjects...)...)
	}
	controller := "--serviceaccount=" + sandbox.Namespace + ":" + controllerSubject.Name
	itself := "--serviceaccount=" + sandbox.Namespace + ":cmp-issuer-webhook"

	bindAsWebhook(t, namespace).admitted()
	eventually(t, func() error { return bindAsWebhook(t, "kube-system").check(false, "may not bind in kube-*") })
	bind(reader, reader, itself).refused("may bind only the ServiceAccount")
	bind(reader, reader, controller, "--group=system:authenticated").refused("may bind only the ServiceAccount")
	bind(reader, reader, "--serviceaccount="+namespace+":"+controllerSubject.Name).refused("may bind only the ServiceAccount")
	bind("other", reader, controller).refused("only RoleBindings named")
	bind(reader, "cluster-admin", controller).refused("attempting to grant RBAC permissions not currently held")
	bind(reader, "cmp-issuer-binder", controller).refused("may bind only the ClusterRole") // RBAC allows a role that it holds.

	as(sandbox.Namespace, "get", "secret", "cmp-issuer-webhook-ca").admitted()
	as(sandbox.Namespace, "get", "secret", "credentials").refused(`cannot get resource "secrets"`)
	as(sandbox.Namespace, "get", "secrets").refused(`cannot list resource "secrets"`)
	as(sandbox.Namespace, "create", "secret", "generic", "other").refused("may create only the Opaque Secret")
	as(sandbox.Namespace, "create", "secret", "generic", "cmp-issuer-webhook-ca", "--type=example.com/other").refused("may create only the Opaque Secret")
}
