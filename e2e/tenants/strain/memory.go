package strain

import (
	"context"
	"fmt"
	"os"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
)

// Memory is a process's peak resident memory and its Deployment's limit, in bytes.
type Memory struct {
	Component   string
	Peak, Limit int64
}

// PeakMemory measures the controller and the webhook, from Linux's /proc.
func PeakMemory(ctx context.Context, cluster *harness.Cluster) ([]Memory, error) {
	memory := []Memory{{Component: "controller"}, {Component: "webhook"}}
	for i, replica := range []*sandbox.Replica{cluster.Controller, cluster.Webhook} {
		process := &memory[i]
		var deployment appsv1.Deployment
		if err := cluster.Client.Get(ctx, client.ObjectKey{Namespace: sandbox.Namespace, Name: sandbox.Release + "-" + process.Component}, &deployment); err != nil {
			return nil, err
		}
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", replica.PID()))
		if err != nil {
			return nil, fmt.Errorf("the %s is not running: %w", process.Component, err)
		}
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		var kibibytes int64
		if _, err := fmt.Sscan(peak, &kibibytes); err != nil {
			return nil, err
		}
		process.Peak, process.Limit = kibibytes<<10, deployment.Spec.Template.Spec.Containers[0].Resources.Limits.Memory().Value()
	}
	return memory, nil
}
