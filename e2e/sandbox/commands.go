package sandbox

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Command prepares one of the programs that Program finds, such as kubectl, to run as administrator.
func (c *Cluster) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	path, err := Program(program)
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Err = err
	cmd.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig, "KUBECACHEDIR="+filepath.Join(c.Dir, "cache"))
	return cmd
}

func (c *Cluster) helm(ctx context.Context, values Values, args ...string) error {
	encoded, err := json.Marshal(values)
	if err != nil {
		return err
	}
	_, err = c.run(ctx, string(encoded), "thirdparty", slices.Concat([]string{"helm", "--values", "-"}, args)...)
	return err
}

// Kubectl runs kubectl as administrator with this standard input, and returns all that it printed.
// An error holds that text too.
func (c *Cluster) Kubectl(ctx context.Context, stdin string, args ...string) (string, error) {
	return c.run(ctx, stdin, "kubectl", args...)
}

func (c *Cluster) run(ctx context.Context, stdin, program string, args ...string) (string, error) {
	cmd := c.Command(ctx, program, args...)
	cmd.Stdin = strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, output)
	}
	return string(output), err
}
