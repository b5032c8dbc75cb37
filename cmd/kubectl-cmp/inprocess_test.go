package main

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
)

// user runs list and revoke against a cluster in memory.
type user struct {
	ns     *harness.Namespace
	client client.Client
	stdin  string
}

func administrator(ns *harness.Namespace) *user { return &user{ns: ns, client: ns.Cluster.Client} }

// tenant may do anything in the namespace, and nothing outside.
func tenant(ns *harness.Namespace) *user {
	return &user{ns: ns, client: confined{ns.Cluster.Client, ns.Name}}
}

func (u *user) connect() (*kube.Cluster, error) {
	return &kube.Cluster{Client: u.client, Namespace: u.ns.Name, Transport: u.ns.Cluster.Memory.Network}, nil
}

func (*user) completeTargets(int, ...string) cobra.CompletionFunc { return cobra.NoFileCompletions }

type output struct{ stdout, all string }

// run requires an exit status, and each text in the output.
func (u *user) run(status int, line string, texts ...string) output {
	t := u.ns.T
	t.Helper()
	var stdout, stderr lockedText
	root := &cobra.Command{SilenceUsage: true, SilenceErrors: true}
	root.PersistentFlags().StringP("namespace", "n", "", "")
	root.AddCommand(listCommand(u), revokeCommand(u))
	root.SetArgs(strings.Fields(strings.TrimPrefix(line, "kubectl cmp ")))
	root.SetIn(strings.NewReader(u.stdin))
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	got, result := 0, output{}
	if err := root.ExecuteContext(t.Context()); err != nil {
		got, result.all = exitError, err.Error()+"\n"
		if _, found := errors.AsType[*findingError](err); found {
			got = exitFinding
		}
	}
	result.stdout = stdout.text.String()
	result.all = stderr.text.String() + result.stdout + result.all
	if t.Logf("%s\n%s", line, result.all); got != status {
		t.Fatalf("the exit status is %d, want %d", got, status)
	}
	wantText(t, result.all, texts...)
	return result
}

func runForJSON[T any](u *user, status int, line string) (result T) {
	u.ns.T.Helper()
	u.ns.Must(json.Unmarshal([]byte(u.run(status, line+" -o json").stdout), &result))
	return result
}

type lockedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedText) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(data)
}

type confined struct {
	client.Client
	namespace string
}

func (c confined) within(namespace string, do func() error) error {
	if namespace != c.namespace {
		return apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("outside the tenant's namespace"))
	}
	return do()
}

func (c confined) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	return c.within(key.Namespace, func() error { return c.Client.Get(ctx, key, object, options...) })
}

func (c confined) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	return c.within((&client.ListOptions{}).ApplyOptions(options).Namespace, func() error { return c.Client.List(ctx, list, options...) })
}

func (c confined) Create(ctx context.Context, object client.Object, options ...client.CreateOption) error {
	return c.within(object.GetNamespace(), func() error { return c.Client.Create(ctx, object, options...) })
}
