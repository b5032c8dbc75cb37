package cluster_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
)

const managedBindings = "cmp-issuer.io/managed=true"

func TestLifecycle(t *testing.T) {
	for _, helm := range []helm{helm4, helm3} {
		t.Run(helm.name, func(t *testing.T) {
			ctx := t.Context()
			tenant, departing := newTenant(t), newTenant(t)
			first := newRelease(t, helm, "cmp-issuer", "first-")
			check(t, first.deploy(ctx, "install"))
			tenant.applySamples(t)
			departing.applySamples(t)
			tenant.renew(t)
			departing.await(t, "web", 1)

			t.Log("upgrade and rolling restart under load")
			underLoad(t, func() {
				first.replacePods(t, func() {
					check(t, first.deploy(ctx, "upgrade", "--set", "logLevel=debug,controller.replicas=2,webhook.replicas=2"))
				})
				first.replacePods(t, func() {
					kubectl(t, "", "rollout", "restart", "deployments", "--namespace", first.namespace)
				})
			})

			t.Log("uninstall")
			if kubectl(t, "", "get", "rolebindings", "--namespace", string(tenant), "--selector", managedBindings, "--output=name") == "" {
				t.Fatal("the tenant has no managed binding to lose")
			}
			first.uninstall(t)
			tenant.await(t, "web", 2)
			kubectl(t, "", "annotate", "--namespace", string(tenant), "cmpissuer", sandbox.IssuerName, "example.com/edited=true")
			kubectl(t, "", "delete", "namespace", string(departing), "--timeout", patience.String())
			check(t, tenant.createCertificate(ctx, "meanwhile"))

			t.Log("reinstall")
			check(t, first.deploy(ctx, "install"))
			tenant.await(t, "meanwhile", 1)
			tenant.renew(t)
			first.uninstall(t)

			t.Log("install under another name and namespace")
			second := newRelease(t, helm, "successor", "second-")
			if err := second.deploy(ctx, "install"); err == nil || !strings.Contains(err.Error(), "invalid ownership metadata") {
				t.Fatalf("without --take-ownership: got %v, want Helm to refuse the former release's CRDs", err)
			}
			check(t, second.deploy(ctx, "install", "--take-ownership"))
			tenant.renew(t)
			second.checkNoCrashes(t)
		})
	}
}

// replacePods waits until the action has replaced every pod and the former ones are gone.
func (r release) replacePods(t *testing.T, action func()) {
	t.Helper()
	r.checkNoCrashes(t)
	former := map[string]bool{}
	for _, pod := range r.pods(t) {
		former[pod.Name] = true
	}
	action()
	kubectl(t, "", "rollout", "status", "deployments", "--namespace", r.namespace, "--timeout", patience.String())
	eventually(t, func() error {
		for _, pod := range r.pods(t) {
			if former[pod.Name] {
				return fmt.Errorf("pod %s was not replaced", pod.Name)
			}
		}
		return nil
	})
	r.checkNoCrashes(t)
}

// uninstall also checks that nothing stays that grants access or stands in the way of a request.
func (r release) uninstall(t *testing.T) {
	t.Helper()
	_, err := r.run(t.Context(), "uninstall", r.name)
	check(t, err)
	const kinds = "validatingwebhookconfigurations,mutatingwebhookconfigurations,validatingadmissionpolicies," +
		"validatingadmissionpolicybindings,clusterroles,clusterrolebindings,rolebindings,pods"
	eventually(t, func() error {
		left := kubectl(t, "", "get", kinds, "--all-namespaces", "--selector", r.selector(), "--output=name") +
			kubectl(t, "", "get", "rolebindings", "--all-namespaces", "--selector", managedBindings, "--output=name")
		// A Lease that is still held would keep a reinstall waiting.
		left += kubectl(t, "", "get", "leases", "--namespace", r.namespace, "--output=jsonpath={.items[*].spec.holderIdentity}")
		if strings.TrimSpace(left) != "" {
			return fmt.Errorf("the uninstall left:\n%s", left)
		}
		return nil
	})
}
