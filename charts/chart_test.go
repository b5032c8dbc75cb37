// Package charts tests what the chart renders. What the objects do is tested in e2e.
package charts

import (
	"encoding/json"
	"errors"
	"math"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
)

// everything turns on each optional object and field.
const everything = `
commonLabels: {team: pki}
imagePullSecrets: [{name: registry}]
image: {tag: v1, digest: "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
credentialNamespaces: [apps]
credentialAccess: {namespaceSelector: {matchExpressions: [{key: tier, operator: NotIn, values: [system]}]}}
kubelet: {servingIssuer: serving, clientIssuer: client}
proxy: {httpsProxy: "http://proxy.example.com:3128", noProxy: .example.com, credentialsSecretName: proxy}
controller:
  replicas: 2
  drainTimeoutSeconds: 100
  extraEnv: [{name: GOMEMLIMIT, value: 400MiB}]
  extraVolumes: [{name: roots, configMap: {name: roots}}]
  extraVolumeMounts: [{name: roots, mountPath: /etc/ssl/certs}]
  podLabels: {a: b}
  podAnnotations: {a: b}
  tolerations: [{operator: Exists}]
  priorityClassName: high
webhook: {replicas: 2, hostNetwork: true, port: 10260, configurationAnnotations: {admissions.enforcer/disabled: "true"}, podDisruptionBudget: {maxUnavailable: 50%}}
metrics: {serviceMonitor: {enabled: true, labels: {release: prometheus}}}
networkPolicy: {enabled: true, metricsFrom: [{namespaceSelector: {}}], egress: [{ports: [{port: 443}]}]}
`

func template(t *testing.T, release, namespace, values string) (string, error) {
	t.Helper()
	helm, err := sandbox.Program("helm")
	if err != nil {
		t.Fatal(err)
	}
	command := exec.CommandContext(t.Context(), helm, "template", release, "cmp-issuer", "--namespace", namespace, "--values=-")
	command.Stdin = strings.NewReader(values)
	output, err := command.CombinedOutput()
	return string(output), err
}

// manifests are rendered objects by "Kind/name", or "Kind/namespace/name" outside the release's namespace.
type manifests map[string]string

// render also holds each of Kubernetes' own kinds to its schema.
func render(t *testing.T, release, namespace, values string) manifests {
	t.Helper()
	output, err := template(t, release, namespace, values)
	if err != nil {
		t.Fatal(err, output)
	}
	strict := serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()
	objects := manifests{}
	for text := range strings.SplitSeq(output, "\n---\n") {
		var object metav1.PartialObjectMetadata
		_, _, err := strict.Decode([]byte(text), nil, nil)
		if err != nil && !runtime.IsNotRegisteredError(err) || yaml.Unmarshal([]byte(text), &object) != nil {
			t.Fatalf("%v in:\n%s", err, text)
		}
		if object.Namespace != "" && object.Namespace != namespace {
			object.Kind += "/" + object.Namespace
		}
		objects[object.Kind+"/"+object.Name] = text
	}
	return objects
}

func renderUsual(t *testing.T, values string) manifests {
	t.Helper()
	return render(t, sandbox.Release, sandbox.Namespace, values)
}

func (m manifests) pod(t *testing.T, component string) corev1.PodSpec {
	t.Helper()
	var deployment appsv1.Deployment
	if err := yaml.Unmarshal([]byte(m["Deployment/cmp-issuer-"+component]), &deployment); err != nil {
		t.Fatal(err)
	}
	return deployment.Spec.Template.Spec
}

func TestAnyReleaseNameAndNamespace(t *testing.T) {
	for _, release := range []string{"pki", "1.2", "true", strings.Repeat("a", 44) + "-" + strings.Repeat("b", 8)} {
		for key, text := range render(t, release, "123", everything+"nameOverride: x") {
			if name, ok := strings.CutPrefix(key, "Service/"); ok && len(validation.IsDNS1035Label(name)) > 0 {
				t.Errorf("release %s: %s is no name for a Service", release, name)
			}
			if stale := regexp.MustCompile(`cmp-issuer-(system|webhook|controller|credential|binder)|webhook-service`).FindString(text); stale != "" {
				t.Errorf("release %s: %s still names %s", release, key, stale)
			}
		}
	}
}

func TestSwitches(t *testing.T) {
	defaults := renderUsual(t, "")
	for values, toggled := range map[string][]string{
		"certManager: {approve: false}":              {"ClusterRoleBinding/cmp-issuer-approver"},
		"rbac: {aggregate: false}":                   {"ClusterRole/cmp-issuer-view", "ClusterRole/cmp-issuer-edit"},
		"crds: {enabled: false}":                     {"CustomResourceDefinition/cmpissuers.cmp-issuer.io"},
		"metrics: {enabled: false}":                  {"Service/cmp-issuer-metrics"},
		"metrics: {serviceMonitor: {enabled: true}}": {"ServiceMonitor/cmp-issuer", "Secret/cmp-issuer-metrics-reader"},
		"networkPolicy: {enabled: true}":             {"NetworkPolicy/cmp-issuer-pods"},
		"webhook: {replicas: 2}":                     {"PodDisruptionBudget/cmp-issuer-webhook"},
		"{credentialAccess: {managed: false}, credentialNamespaces: [kube-system]}": {
			"ClusterRole/cmp-issuer-binder", "ValidatingAdmissionPolicy/cmp-issuer-binder", "RoleBinding/kube-system/cmp-issuer-credential-reader",
		},
	} {
		changed := renderUsual(t, values)
		for _, key := range toggled {
			if (defaults[key] == "") == (changed[key] == "") {
				t.Errorf("%s does not switch %s", values, key)
			}
		}
	}
}

func TestCRDsSurviveUninstall(t *testing.T) {
	objects := renderUsual(t, "")
	for _, plural := range []string{"cmpissuers", "cmpclusterissuers", "cmptransactions", "issuedcertificates", "cmprevocations"} {
		if !strings.Contains(objects["CustomResourceDefinition/"+plural+".cmp-issuer.io"], "helm.sh/resource-policy: keep") {
			t.Errorf("%s is not kept", plural)
		}
	}
}

func TestKubeletSignersAreGrantedOnlyOnRequest(t *testing.T) {
	for values, want := range map[string][]string{
		"":                            nil,
		"kubelet: {servingIssuer: a}": {"kubernetes.io/kubelet-serving"},
		"kubelet: {clientIssuer: a}":  {"kubernetes.io/kube-apiserver-client-kubelet"},
	} {
		role := renderUsual(t, values)["ClusterRole/cmp-issuer-controller"]
		if got := regexp.MustCompile(`kubernetes\.io/kube[a-z-]+`).FindAllString(role, -1); !slices.Equal(got, want) {
			t.Errorf("%q grants %v, want %v", values, got, want)
		}
	}
}

func TestApprovalCanBeLimitedToNamespacedIssuers(t *testing.T) {
	for values, cluster := range map[string]bool{"": true, "certManager: {approve: namespaced}": false} {
		role := renderUsual(t, values)["ClusterRole/cmp-issuer-approver"]
		if !strings.Contains(role, "cmpissuers.") || strings.Contains(role, "cmpclusterissuers.") != cluster {
			t.Errorf("%q gives %s", values, role)
		}
	}
}

func TestReachOfNamespacedIssuers(t *testing.T) {
	const local = "--blocked-networks=127.0.0.0/8,::1/128,169.254.0.0/16,fe80::/10,0.0.0.0/8,::/128"
	for values, want := range map[string]string{
		"":                        local,
		"namespacedIssuers: null": local,
		"namespacedIssuers: {blockedNetworks: []}":                                                             "",
		"namespacedIssuers: {blockedNetworks: [10.0.0.0/8], allowedHosts: ['*.example.com', '2001:db8::/32']}": "--blocked-networks=10.0.0.0/8 --allowed-hosts=*.example.com,2001:db8::/32",
	} {
		args := slices.DeleteFunc(renderUsual(t, values).pod(t, "controller").Containers[0].Args, func(arg string) bool {
			return !strings.HasPrefix(arg, "--blocked") && !strings.HasPrefix(arg, "--allowed")
		})
		if got := strings.Join(args, " "); got != want {
			t.Errorf("%q gives %q", values, got)
		}
	}
}

// The API server stores any integer that the schema admits, and then no Go client can list the kind.
func TestEveryInt32InACRDIsBounded(t *testing.T) {
	var check func(path string, node apiextensionsv1.JSONSchemaProps)
	check = func(path string, node apiextensionsv1.JSONSchemaProps) {
		if node.Format == "int32" && (node.Minimum == nil || node.Maximum == nil || *node.Minimum < math.MinInt32 || *node.Maximum > math.MaxInt32) {
			t.Errorf("%s needs Minimum and Maximum markers", path)
		}
		for name, child := range node.Properties {
			check(path+"."+name, child)
		}
		if node.Items != nil {
			check(path+"[]", *node.Items.Schema)
		}
	}
	for key, text := range renderUsual(t, "") {
		var crd apiextensionsv1.CustomResourceDefinition
		if strings.HasPrefix(key, "CustomResourceDefinition/") {
			if err := yaml.Unmarshal([]byte(text), &crd); err != nil {
				t.Fatal(err)
			}
			check(crd.Name, *crd.Spec.Versions[0].Schema.OpenAPIV3Schema)
		}
	}
}

func TestControllerPod(t *testing.T) {
	pod := renderUsual(t, everything).pod(t, "controller")
	container := pod.Containers[0]
	for _, arg := range []string{"--drain-timeout=100s", "--workers=128", "--kubelet-serving-issuer=serving", "--kubelet-client-issuer=client"} {
		if !slices.Contains(container.Args, arg) {
			t.Errorf("%s is not in %v", arg, container.Args)
		}
	}
	fromSecret := func(key string) *corev1.EnvVarSource {
		return &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "proxy"}, Key: key}}
	}
	if want := []corev1.EnvVar{
		{Name: "HTTPS_PROXY", Value: "http://proxy.example.com:3128"},
		{Name: "PROXY_USERNAME", ValueFrom: fromSecret("username")},
		{Name: "PROXY_PASSWORD", ValueFrom: fromSecret("password")},
		{Name: "NO_PROXY", Value: ".example.com,$(KUBERNETES_SERVICE_HOST)"},
		{Name: "GOGC", Value: "75"},
		{Name: "POD_NAME", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}},
		{Name: "POD_UID", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.uid"}}},
		{Name: "GOMEMLIMIT", Value: "400MiB"},
	}; !reflect.DeepEqual(container.Env, want) {
		t.Errorf("the environment is %v", container.Env)
	}
	if *pod.TerminationGracePeriodSeconds != 115 || !strings.Contains(container.Image, ":v1@sha256:0123") ||
		len(pod.ImagePullSecrets) != 1 || len(pod.Tolerations) != 1 || pod.PriorityClassName != "high" || len(pod.Volumes) != 1 || len(container.VolumeMounts) != 1 {
		t.Errorf("values are missing from %+v", pod)
	}
}

func TestGOMEMLIMITIsBelowTheLimit(t *testing.T) {
	for limit, want := range map[string]string{
		"512Mi": "483183820", "1.5Gi": "1449551462", "1G": "900000000", "2000000000": "1800000000", "'1e9'": "900000000", "null": "",
	} {
		var got string
		for _, variable := range renderUsual(t, "webhook: {resources: {limits: {memory: "+limit+"}}}").pod(t, "webhook").Containers[0].Env {
			if variable.Name == "GOMEMLIMIT" {
				got = variable.Value
			}
		}
		if got != want {
			t.Errorf("a limit of %s gives %q, want %q", limit, got, want)
		}
	}
}

func TestWebhookConfigurationsTakeAnnotations(t *testing.T) {
	objects := renderUsual(t, everything)
	for _, kind := range []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"} {
		text := objects[kind+"/cmp-issuer-webhook"]
		if !strings.Contains(text, `admissions.enforcer/disabled: "true"`) || !strings.Contains(text, "inject-ca-from-secret: cmp-issuer-system/cmp-issuer-webhook-ca") {
			t.Errorf("an annotation is missing from %s", text)
		}
	}
}

func TestMistakenValuesAreRefused(t *testing.T) {
	for values, want := range map[string]string{
		"kubelet: {servingIssuer: a, clientIssuer: a}":               "an issuer and a CA of its own",
		"credentialNamespaces: [kube-system]":                        "kube-system is protected",
		"credentialNamespaces: [Apps]":                               "credentialNamespaces",
		"credentialNamespace: [apps]":                                "credentialNamespace",
		"credentialAccess: {namespaceSelector: {tier: apps}}":        "namespaceSelector",
		"namespacedIssuers: {blockedNetworks: [loopback]}":           "blockedNetworks",
		"namespacedIssuers: {allowedHosts: ['https://ca']}":          "allowedHosts",
		"proxy: {credentialsSecretName: a}":                          "no proxy to log in to",
		"controller: {resources: {limits: {memory: 512MB}}}":         "like 512Mi",
		"controller: {workers: 0}":                                   "workers",
		"image: {digest: abc}":                                       "digest",
		"webhook: {hostNetwork: true}":                               "set webhook.port",
		"metrics: {enabled: false, serviceMonitor: {enabled: true}}": "nothing to scrape",
	} {
		if output, err := template(t, sandbox.Release, sandbox.Namespace, values); err == nil || !strings.Contains(output, want) {
			t.Errorf("%s: want a refusal that says %q, got %v: %.300s", values, want, err, output)
		}
	}
}

type schema struct {
	Properties map[string]schema `json:"properties"`
}

func TestREADMEDocumentsEveryValue(t *testing.T) {
	readme, readmeErr := os.ReadFile("cmp-issuer/README.md")
	text, schemaErr := os.ReadFile("cmp-issuer/values.schema.json")
	var root schema
	if err := errors.Join(readmeErr, schemaErr, json.Unmarshal(text, &root)); err != nil {
		t.Fatal(err)
	}
	delete(root.Properties, "global") // These two are a parent chart's.
	delete(root.Properties, "enabled")

	var check func(path string, node schema)
	check = func(path string, node schema) {
		shared := regexp.MustCompile(`^(controller|webhook)\.`).ReplaceAllString(path, "*.")
		if strings.Contains(string(readme), "`"+path+"`") || strings.Contains(string(readme), "`"+shared+"`") {
			return
		}
		if len(node.Properties) == 0 {
			t.Errorf("the README lacks %s", path)
		}
		for name, child := range node.Properties {
			check(strings.TrimPrefix(path+"."+name, "."), child)
		}
	}
	for name, child := range root.Properties {
		check(name, child)
	}
}
