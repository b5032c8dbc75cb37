// Package admission tests the webhooks, the managed RoleBindings and the chart's RBAC in a sandbox
// of their own. Tests that change the installation are not parallel. To keep the logs, set
// SANDBOX_DIR to a new folder.
package admission

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
)

const (
	reader            = "cmp-issuer-credential-reader"
	controllerAccount = "system:serviceaccount:" + sandbox.Namespace + ":cmp-issuer-controller"
	webhookAccount    = "system:serviceaccount:" + sandbox.Namespace + ":cmp-issuer-webhook"
	patience          = 2 * time.Minute
)

var (
	box   *sandbox.Sandbox
	admin client.Client
	names atomic.Int64
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		log.Fatal(err)
	}
}

func run(m *testing.M) (err error) {
	ctrllog.SetLogger(logr.Discard())
	kinds := runtime.NewSchemeBuilder(cmapi.AddToScheme, v1alpha1.AddToScheme)
	if err := kinds.AddToScheme(scheme.Scheme); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	if box, err = sandbox.Start(ctx, sandbox.Options{Dir: os.Getenv("SANDBOX_DIR")}); err != nil {
		return err
	}
	defer box.Stop()
	if admin, err = client.New(box.Config, client.Options{}); err != nil {
		return err
	}
	m.Run()
	return nil
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %v", patience, err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func newName() string { return fmt.Sprintf("test-%d", names.Add(1)) }

func createNamespace(t testing.TB, name string) string {
	t.Helper()
	must(t, admin.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	return name
}

func newNamespace(t testing.TB) string {
	t.Helper()
	return createNamespace(t, newName())
}

// upgrade changes the chart's values for the rest of the test.
func upgrade(t *testing.T, values sandbox.Values) {
	t.Helper()
	t.Cleanup(func() { must(t, box.Upgrade(context.WithoutCancel(t.Context()), nil)) })
	must(t, box.Upgrade(t.Context(), values))
}

// reply is what a command printed, warnings included, and whether it succeeded.
type reply struct {
	t    testing.TB
	text string
	ok   bool
}

func kubectlWith(t testing.TB, input string, args ...string) reply {
	command := box.Command(t.Context(), "kubectl", args...)
	command.Stdin = strings.NewReader(input)
	output, err := command.CombinedOutput()
	return reply{t, string(output), err == nil}
}

func kubectl(t testing.TB, args ...string) reply { return kubectlWith(t, "", args...) }

func apply(t testing.TB, manifest string, args ...string) reply {
	return kubectlWith(t, manifest, append([]string{"apply", "--filename=-"}, args...)...)
}

func (r reply) check(ok bool, phrases ...string) error {
	if r.ok != ok {
		return fmt.Errorf("the command succeeded: %t, want %t:\n%s", r.ok, ok, r.text)
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.text, phrase) {
			return fmt.Errorf("the command did not say %q:\n%s", phrase, r.text)
		}
	}
	return nil
}

func (r reply) admitted(phrases ...string) reply {
	r.t.Helper()
	must(r.t, r.check(true, phrases...))
	return r
}

func (r reply) refused(phrases ...string) reply {
	r.t.Helper()
	must(r.t, r.check(false, phrases...))
	return r
}

func (r reply) without(phrase string) {
	r.t.Helper()
	if strings.Contains(r.text, phrase) {
		r.t.Fatalf("the command said %q:\n%s", phrase, r.text)
	}
}
