package tenants

import (
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
)

// user has one ClusterRole in one namespace.
type user struct {
	client.Client
	name string
	ns   *harness.Namespace
}

func newUser(ns *harness.Namespace, role string) user {
	ns.T.Helper()
	u := user{name: ns.Name + "-" + role, ns: ns}
	ns.Create(&rbacv1.RoleBinding{
		ObjectMeta: ns.Meta(role), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: u.name}},
	})
	var err error
	u.Client, err = harness.NewClient(cluster.Impersonate(u.name))
	ns.Must(err)
	for _, list := range []client.ObjectList{&v1alpha1.CMPIssuerList{}, &cmapi.CertificateList{}} {
		ns.Eventually(func() error { return u.List(ns.T.Context(), list, client.InNamespace(ns.Name)) })
	}
	return u
}

// kubectl returns what the command printed, and whether it succeeded.
func (u user) kubectl(input string, args ...string) (string, bool) {
	return run(u.ns, input, "kubectl", append(args, "--as", u.name)...)
}

func run(ns *harness.Namespace, input, program string, args ...string) (string, bool) {
	ns.T.Helper()
	_, err := sandbox.Program(program)
	ns.Must(err)
	command := cluster.Command(ns.T.Context(), program, append(args, "--namespace", ns.Name)...)
	command.Stdin = strings.NewReader(input)
	output, err := command.CombinedOutput()
	return strings.Join(strings.Fields(string(output)), " "), err == nil
}

func wantText(ns *harness.Namespace, output string, texts ...string) {
	ns.T.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			ns.T.Errorf("%q is not in: %s", text, output)
		}
	}
}
