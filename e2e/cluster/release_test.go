package cluster_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const patience = 3 * time.Minute

// helm is one of the two ways to manage a release. Both take the same arguments.
type helm struct {
	name, program string
	prefix        []string
}

var (
	helm4 = helm{"helm4", "helm", nil}
	helm3 = helm{"helm3-sdk", "thirdparty", []string{"helm"}}
)

type release struct {
	helm            helm
	name, namespace string
}

// newRelease makes the release's namespace, and has the test end with no trace of cmp-issuer.
func newRelease(t *testing.T, helm helm, name, namespacePrefix string) release {
	t.Helper()
	r := release{helm, name, newNamespace(t, namespacePrefix)}
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		if t.Failed() {
			r.describe(ctx, t)
		}
		_, _ = r.run(ctx, "uninstall", r.name) // fails if the test has uninstalled it
		crds, err := ourCRDs(ctx)
		check(t, err)
		if len(crds) > 0 {
			_, err = cluster.Kubectl(ctx, "", append([]string{"delete", "--timeout=" + patience.String()}, crds...)...)
			check(t, err)
		}
	})
	return r
}

func (r release) run(ctx context.Context, args ...string) (string, error) {
	common := []string{"--namespace", r.namespace, "--wait", "--timeout", patience.String()}
	cmd := cluster.Command(ctx, r.helm.program, slices.Concat(r.helm.prefix, args, common)...)
	cmd.Dir = cluster.Dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %v: %w\n%s", r.helm.name, args, err, output)
	}
	return string(output), err
}

// deploy runs helm install or helm upgrade.
func (r release) deploy(ctx context.Context, verb string, args ...string) error {
	_, err := r.run(ctx, append([]string{verb, r.name, chart}, args...)...)
	return err
}

func (r release) selector() string { return "app.kubernetes.io/instance=" + r.name }

func (r release) pods(t *testing.T) []corev1.Pod {
	t.Helper()
	var pods corev1.PodList
	check(t, kube.List(t.Context(), &pods, client.InNamespace(r.namespace)))
	return pods.Items
}

func (r release) checkNoCrashes(t *testing.T) {
	t.Helper()
	for _, pod := range r.pods(t) {
		for _, container := range pod.Status.ContainerStatuses {
			if container.RestartCount > 0 {
				t.Errorf("pod %s restarted: %s", pod.Name, container.LastTerminationState.String())
			}
		}
	}
}

func (r release) describe(ctx context.Context, t *testing.T) {
	t.Helper()
	for _, args := range [][]string{
		{"get", "pods", "--namespace", r.namespace, "--output=wide"},
		{"events", "--namespace", r.namespace, "--types=Warning"},
		{"logs", "--namespace", r.namespace, "--selector", r.selector(), "--prefix", "--tail=25"},
		{"get", "cmpissuers,certificaterequests", "--all-namespaces", "--output=wide"},
	} {
		output, _ := cluster.Kubectl(ctx, "", args...)
		t.Logf("kubectl %v\n%s", args, output)
	}
}

// newNamespace makes a namespace that admits only pods of the restricted Pod Security level.
func newNamespace(t *testing.T, prefix string) string {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: prefix,
		Labels:       map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}
	check(t, kube.Create(t.Context(), namespace))
	t.Cleanup(func() { check(t, client.IgnoreNotFound(kube.Delete(context.WithoutCancel(t.Context()), namespace))) })
	return namespace.Name
}

func kubectl(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	output, err := cluster.Kubectl(t.Context(), stdin, args...)
	check(t, err)
	return output
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, condition func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := condition(); err != nil; err = condition() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}
