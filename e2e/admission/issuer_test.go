package admission

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
)

// bothApplies runs a test with client-side and with server-side apply.
func bothApplies(t *testing.T, test func(t *testing.T, mode string)) {
	for _, mode := range []string{"--server-side=false", "--server-side=true"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			test(t, mode)
		})
	}
}

func TestOneReplyListsEveryProblem(t *testing.T) {
	t.Parallel()
	bad := issuer{
		namespace: newNamespace(t), url: "https://user:hunter2@localhost/cmp", recipient: "Issuing CA",
		endpoint: "renewalUrl: 'https://localhost/kur'", protocol: "requestedValidity: Duration",
		spec: "credentialNamespaces: [other], transaction: {maximumDuration: 1d}",
	}
	problems := []string{
		"spec.endpoint.url: ", "spec.endpoint.renewalUrl: ", "set spec.protocol.renewal to KUR", "spec.protocol.recipient: ",
		"spec.protocol.requestedValidity: ", "spec.credentialNamespaces: ", "write 24h",
	}
	// The schema would catch all but the first, and so keep the validating webhook from running.
	for name, tc := range map[string]struct{ from, to, problem string }{
		"webhook rules only": {},
		"missing field":      {"cmpTrust: {caSecretRef: {name: trust}},", "", "spec.cmpTrust.caSecretRef.name: Required value: name the Secret"},
		"unknown value":      {"protocol: {", "protocol: {confirmation: explicit, ", `supported values: "Explicit", "Implicit"`},
		"wrong type":         {"endpoint: {", "endpoint: {timeout: 30, ", "spec.endpoint.timeout: Invalid value: write a number with its unit"},
	} {
		t.Run(name, func(t *testing.T) {
			apply(t, strings.Replace(bad.String(), tc.from, tc.to, 1)).refused(problems...).refused(tc.problem).without("hunter2")
		})
	}
}

func TestIssuerWarnings(t *testing.T) {
	t.Parallel()
	const dryRun = "--dry-run=server"
	namespace := newNamespace(t)
	apply(t, issuer{namespace: namespace}.String(), dryRun).admitted().without("Warning")
	apply(t, issuer{namespace: namespace, url: "http://localhost/cmp"}.String(), dryRun).admitted("Warning: spec.endpoint.url: plain http")
	apply(t, issuer{namespace: namespace, protocol: "sender: CN=me", protection: "signature: {secretRef: {name: id}}"}.String(), dryRun).
		admitted("Warning: spec.protocol.sender: has no effect")
	apply(t, issuer{protocol: "renewal: KUR"}.String(), dryRun).admitted("Warning: spec.credentialNamespaces: is empty")
	apply(t, clusterIssuer("default", "not-yet").String(), dryRun).admitted("Warning: spec.credentialNamespaces: namespace not-yet not found")
	apply(t, clusterIssuer("default", "kube-system").String(), dryRun).refused("spec.credentialNamespaces[1]: Forbidden: kube-system is protected")
}

func TestSamplesAreAdmitted(t *testing.T) {
	t.Parallel()
	root, err := sandbox.Root()
	must(t, err)
	kubectl(t, "apply", "--dry-run=server", "--filename", filepath.Join(root, "config", "samples")).admitted("cmpissuer.", "cmpclusterissuer.")
}

// Each step must leave what a fresh issuer would have, and applying it again must change nothing.
func TestEditsLeaveNoStaleDefaultAndNoDrift(t *testing.T) {
	t.Parallel()
	bothApplies(t, func(t *testing.T, mode string) {
		namespace := newNamespace(t)
		for _, step := range []issuer{
			{},
			{protocol: "validationProfile: RFC9483, initialEnrollment: IR", protection: "signature: {secretRef: {name: id}}"},
			{protocol: "macResponseProtection: AllowSignature", protection: "pbmac1: {secretRef: {name: mac}}", spec: "rotation: {window: {}}"},
			{protocol: "renewal: KUR, renewalFallback: InitialEnrollment", endpoint: "timeout: 90s", spec: "rotation: {window: {from: 50}}"},
			{},
		} {
			step.namespace = namespace
			apply(t, step.String(), mode).admitted()
			stored := step.stored(t)

			var fresh v1alpha1.CMPIssuer
			must(t, yaml.UnmarshalStrict([]byte(step.String()), &fresh))
			fresh.Spec.Default()
			if diff := cmp.Diff(&fresh.Spec, stored.GetSpec()); diff != "" {
				t.Fatalf("the stored spec is not a fresh one's:\n%s", diff)
			}

			apply(t, step.String(), mode).admitted()
			if again := step.stored(t); again.GetGeneration() != stored.GetGeneration() {
				t.Fatalf("applying again changed the spec:\n%s", cmp.Diff(stored.GetSpec(), again.GetSpec()))
			}
			// The controller's status write may fall between the two reads of a diff.
			eventually(t, func() error { return kubectlWith(t, step.String(), "diff", "--filename=-", mode).check(true) })
		}
	})
}

func TestIssuerThatBypassedAdmission(t *testing.T) {
	bad := issuer{namespace: newNamespace(t), recipient: "Issuing CA", endpoint: "timeout: 1d", protocol: "requestedValidity: Duration"}
	refusal := apply(t, bad.String()).refused().text

	selectIssuers(t, `{"matchLabels": {"matches": "nothing"}}`)
	eventually(t, func() error { return apply(t, bad.String()).check(true) })
	selectIssuers(t, "null")
	eventually(t, func() error { return apply(t, bad.listing("other").String(), "--dry-run=server").check(false) })

	var ready *metav1.Condition
	eventually(t, func() error {
		if ready = meta.FindStatusCondition(bad.stored(t).GetStatus().Conditions, v1alpha1.ConditionReady); ready == nil {
			return fmt.Errorf("issuer %s has no Ready condition", bad.key())
		}
		return nil
	})
	problems := strings.Split(strings.TrimSpace(refusal), "\n* ")[1:]
	if ready.Status != metav1.ConditionFalse || len(problems) != 3 {
		t.Fatalf("Ready is %+v after the refusal %s", ready, refusal)
	}
	for _, problem := range problems {
		if !strings.Contains(ready.Message, problem) {
			t.Errorf("Ready lacks %q: %s", problem, ready.Message)
		}
	}
	kubectl(t, "label", "cmpissuer", "ca", "team=a", "--namespace", bad.namespace).admitted()
	kubectl(t, "delete", "cmpissuer", "ca", "--cascade=foreground", "--namespace", bad.namespace).admitted()
}

// An earlier release admitted such a number, and no client could list issuers afterwards.
func TestStoredNumberBeyondItsTypeStopsNoOtherIssuer(t *testing.T) {
	const bound = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/protocol/properties/p10crResponseCertReqId/maximum"
	setBound := func(value string) {
		kubectl(t, "patch", "crd", "cmpissuers.cmp-issuer.io", "--type=json", "--patch", `[{"op": "replace", "path": "`+bound+`", "value": `+value+`}]`).admitted()
	}
	bad := issuer{namespace: newNamespace(t), protocol: "p10crResponseCertReqId: 99999999999"}
	setBound("99999999999")
	selectIssuers(t, `{"matchLabels": {"matches": "nothing"}}`)
	eventually(t, func() error { return apply(t, bad.String()).check(true) })
	selectIssuers(t, "null")
	setBound("2147483647")

	must(t, box.Webhook.Restart(t.Context()))
	must(t, box.Controller.Restart(t.Context()))
	sound, secrets := issuer{namespace: newNamespace(t)}.withCA(t)
	web := certificate{namespace: sound.namespace, issuerRef: sound.ref()}
	eventually(t, func() error { return apply(t, secrets+sound.String()+"---"+web.String()).check(true) })
	web.awaitIssued(t)
	eventually(t, func() error {
		return kubectl(t, "get", "cmpissuers", "--namespace", bad.namespace, "--output=wide").check(true, "spec.protocol.p10crResponseCertReqId")
	})
	bad.protocol = "p10crResponseCertReqId: 0"
	apply(t, bad.String()).admitted()
}

// selectIssuers sets the objectSelector of both issuer webhooks.
func selectIssuers(t *testing.T, selector string) {
	for kind, webhook := range map[string]string{"mutating": "default", "validating": "validate"} {
		kubectl(t, "patch", kind+"webhookconfiguration", "cmp-issuer-webhook", "--patch",
			fmt.Sprintf(`{"webhooks": [{"name": "%s.issuers.cmp-issuer.io", "objectSelector": %s}]}`, webhook, selector)).admitted()
	}
}

func TestWithTheWebhookDown(t *testing.T) {
	existing, secrets := issuer{namespace: newNamespace(t), protocol: "initialEnrollment: IR"}.withCA(t)
	apply(t, secrets+existing.String()).admitted()
	awaitBinding(t, existing.namespace)

	must(t, box.Webhook.Terminate(t.Context()))
	t.Cleanup(func() { must(t, box.Webhook.Start(context.WithoutCancel(t.Context()))) })

	web := certificate{namespace: existing.namespace, issuerRef: existing.ref()}
	apply(t, web.String()).admitted()
	web.awaitIssued(t)

	apply(t, issuer{namespace: existing.namespace, name: "new"}.String()).refused("failed calling webhook")
	kubectl(t, "label", "cmpissuer", "ca", "team=a", "--namespace", existing.namespace).admitted()
	kubectl(t, "delete", "cmpissuer", "ca", "--namespace", existing.namespace).admitted()
}
