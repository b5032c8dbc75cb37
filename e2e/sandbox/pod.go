package sandbox

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// pod is what a kubelet would make of a Deployment's template.
type pod struct {
	args, env      []string
	serviceAccount string
	readinessPath  string
}

func (p pod) equal(other pod) bool {
	return slices.Equal(p.args, other.args) && slices.Equal(p.env, other.env) && p.serviceAccount == other.serviceAccount
}

func (s *Sandbox) podOf(ctx context.Context, component, name string) (pod, error) {
	selector := "app.kubernetes.io/component=" + component
	deployments, err := s.client.AppsV1().Deployments(Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return pod{}, err
	}
	if n := len(deployments.Items); n != 1 {
		return pod{}, fmt.Errorf("found %d Deployments with the label %s, want one", n, selector)
	}
	return resolvePod(&deployments.Items[0].Spec.Template.Spec, name)
}

var variableReference = regexp.MustCompile(`\$\$|\$\([^)]+\)`)

func resolvePod(spec *corev1.PodSpec, name string) (pod, error) {
	container := &spec.Containers[0]
	if container.ReadinessProbe == nil || container.ReadinessProbe.HTTPGet == nil {
		return pod{}, fmt.Errorf("container %s has no HTTP readiness probe", container.Name)
	}
	p := pod{serviceAccount: spec.ServiceAccountName, readinessPath: container.ReadinessProbe.HTTPGet.Path}

	replacements := map[string]string{"$$": "$"}
	expand := func(text string) string {
		return variableReference.ReplaceAllStringFunc(text, func(reference string) string {
			if value, ok := replacements[reference]; ok {
				return value
			}
			return reference
		})
	}
	for _, variable := range container.Env {
		value := expand(variable.Value)
		if variable.ValueFrom != nil {
			var ok bool
			if value, ok = downwardValue(variable.ValueFrom, spec, name); !ok {
				return pod{}, fmt.Errorf("the sandbox cannot resolve the source of variable %s", variable.Name)
			}
		}
		replacements["$("+variable.Name+")"] = value
		p.env = append(p.env, variable.Name+"="+value)
	}
	for _, arg := range container.Args {
		p.args = append(p.args, expand(arg))
	}
	return p, nil
}

func downwardValue(source *corev1.EnvVarSource, spec *corev1.PodSpec, name string) (value string, ok bool) {
	switch {
	case source.FieldRef != nil:
		value, ok = map[string]string{
			"metadata.name":           name,
			"metadata.uid":            "", // There is no pod that could own anything.
			"metadata.namespace":      Namespace,
			"spec.serviceAccountName": spec.ServiceAccountName,
			"spec.nodeName":           "sandbox",
			"status.podIP":            loopback,
		}[source.FieldRef.FieldPath]
	case source.ResourceFieldRef != nil:
		resources := spec.Containers[0].Resources
		kind, resource, _ := strings.Cut(source.ResourceFieldRef.Resource, ".")
		list := map[string]corev1.ResourceList{"limits": resources.Limits, "requests": resources.Requests}[kind]
		if quantity, set := list[corev1.ResourceName(resource)]; set {
			divisor := max(source.ResourceFieldRef.Divisor.Value(), 1)
			value = strconv.FormatInt((quantity.Value()+divisor-1)/divisor, 10)
		}
		ok = true
	}
	return value, ok
}
