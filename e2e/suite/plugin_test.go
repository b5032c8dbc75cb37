package suite

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
)

// pluginRun is one run of kubectl with the plugin installed.
type pluginRun struct {
	ns             *harness.Namespace
	stdout, stderr string
	status         int
}

func kubectlWithPlugin(ns *harness.Namespace, stdin string, args ...string) *pluginRun {
	ns.T.Helper()
	program, err := sandbox.Program("kubectl-cmp")
	ns.Must(err)
	path := ns.T.TempDir()
	for _, name := range []string{"kubectl-cmp", "kubectl_complete-cmp"} {
		ns.Must(os.Symlink(program, filepath.Join(path, name)))
	}
	var stdout, stderr strings.Builder
	command := cluster.Command(ns.T.Context(), "kubectl", args...)
	command.Env = append(command.Environ(), "PATH="+path, "COLUMNS=")
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil {
		ns.T.Fatal(err)
	}
	ns.T.Logf("kubectl %s\n%s%s", strings.Join(args, " "), &stderr, &stdout)
	return &pluginRun{ns, stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

func kubectlCMP(ns *harness.Namespace, args ...string) *pluginRun {
	ns.T.Helper()
	return kubectlWithPlugin(ns, "", slices.Concat([]string{"cmp", "-n", ns.Name}, args)...)
}

// want requires the exit status, and each text in the output, however it is spaced.
func (r *pluginRun) want(status int, texts ...string) *pluginRun {
	r.ns.T.Helper()
	if r.status != status {
		r.ns.T.Errorf("the exit status is %d, want %d", r.status, status)
	}
	output := strings.Join(strings.Fields(r.stderr+r.stdout), " ")
	for _, text := range texts {
		if !strings.Contains(output, text) {
			r.ns.T.Errorf("the output lacks %q", text)
		}
	}
	return r
}

func decodePluginRun[T any](r *pluginRun) (result T) {
	r.ns.T.Helper()
	r.ns.Must(json.Unmarshal([]byte(r.stdout), &result))
	return result
}

// pluginUser has a ClusterRole in the namespace and, if asked, may see cluster issuers. It returns the flag to act as them.
func pluginUser(ns *harness.Namespace, role string, seesClusterIssuers bool) string {
	ns.T.Helper()
	name := ns.Name + "-" + role
	subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: name}}
	await := func(to authorizationv1.ResourceAttributes) {
		ns.Await("the binding to take effect", func() bool {
			review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: name, ResourceAttributes: &to}}
			ns.Create(review)
			return review.Status.Allowed
		})
	}
	ns.Create(&rbacv1.RoleBinding{ObjectMeta: ns.Meta(name), Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role}})
	await(authorizationv1.ResourceAttributes{Verb: "get", Group: "cert-manager.io", Resource: "certificates", Namespace: ns.Name})
	if seesClusterIssuers {
		binding := &rbacv1.ClusterRoleBinding{Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: sandbox.Release + "-view"}}
		binding.Name = name
		ns.Create(binding)
		await(authorizationv1.ResourceAttributes{Verb: "get", Group: "cmp-issuer.io", Resource: "cmpclusterissuers"})
	}
	return "--as=" + name
}

func TestPluginCompletesThroughKubectl(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	issuer := ns.Issuer(ns.CA())
	issuer.Certificate("web").WaitRevision(1)
	for typed, want := range map[string]string{
		"ex": "explain", "explain w": "web", "explain secret/": "secret/web-tls", "check iss": issuer.GetName(),
		"revoke web --reason key": "keyCompromise", "check -n " + ns.Name: ns.Name,
	} {
		run := kubectlWithPlugin(ns, "", slices.Concat([]string{"__complete", "cmp", "--namespace=" + ns.Name}, strings.Fields(typed))...)
		if !slices.Contains(strings.Fields(run.stdout), want) {
			t.Errorf("%q is not completed to %s", typed, want)
		}
	}
}
