// Command kubectl-cmp is the kubectl plugin of cmp-issuer.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // As in kubectl.
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
)

const (
	exitFinding = 1
	exitError   = 2
)

// findingError is bad news from a command that ran to its end. Its text is empty if the report has said all.
type findingError struct{ text string }

func (e *findingError) Error() string { return e.text }

func main() {
	log.SetLogger(logr.Discard())
	args := os.Args[1:]
	// kubectl completes a plugin's arguments by running this name, so a link to this program will do.
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl_complete-") {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	os.Exit(run(context.Background(), args, genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}

func run(ctx context.Context, args []string, streams genericiooptions.IOStreams) int {
	root := rootCommand()
	root.SetArgs(args)
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	prefix := "error: "
	for line := range strings.Lines(err.Error()) {
		if line = strings.TrimSpace(line); line != "" {
			fmt.Fprintln(streams.ErrOut, prefix+screen.Text(line))
			prefix = "       "
		}
	}
	if _, found := errors.AsType[*findingError](err); found {
		return exitFinding
	}
	return exitError
}

func rootCommand() *cobra.Command {
	build, _ := debug.ReadBuildInfo()
	root := &cobra.Command{
		Use:   "kubectl-cmp",
		Short: "Explain, check, list and revoke what cmp-issuer issues",
		Long: `Explain, check, list and revoke what cmp-issuer issues.

The exit status is 0 if all is well, 1 if something is wrong with what was looked at or a
revocation did not happen, and 2 if the command could not do its work.

For completion through kubectl, put a link to this program named kubectl_complete-cmp on the PATH.`,
		Version:       pluginVersion(version, build),
		SilenceUsage:  true,
		SilenceErrors: true,
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl cmp"},
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w\nsee '%s --help'", err, command.CommandPath())
	})
	connection := newConnection(root)
	root.AddCommand(explainCommand(connection), checkCommand(connection), revokeCommand(connection), optionsCommand())
	root.AddCommand(listCommand(connection), decodeCommand(), versionCommand(connection))
	root.SetUsageTemplate(withoutGlobalFlags(root.UsageTemplate()))
	return root
}

// withoutGlobalFlags keeps kubectl's many flags from burying a command's own, as kubectl does.
func withoutGlobalFlags(usage string) string {
	return strings.NewReplacer(
		"{{if .HasAvailableLocalFlags}}", "{{if and .HasParent .HasAvailableLocalFlags}}",
		"Global Flags:\n{{.InheritedFlags.FlagUsages | trimTrailingWhitespaces}}", `Use "kubectl cmp options" for the flags of every command, such as --namespace and --context.`,
	).Replace(usage)
}

func optionsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "options",
		Short: "List the flags that every command takes",
		Args:  cobra.NoArgs,
		Run: func(command *cobra.Command, _ []string) {
			fmt.Fprint(command.OutOrStdout(), command.InheritedFlags().FlagUsages())
		},
	}
}
