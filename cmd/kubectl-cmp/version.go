package main

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
)

// version is set by the linker.
var version string

// pluginVersion falls back on what the go command recorded, as go install sets nothing.
func pluginVersion(linked string, build *debug.BuildInfo) string {
	if linked == "" && build != nil && build.Main.Version != "(devel)" {
		linked = build.Main.Version
	}
	return cmp.Or(linked, "v0.0.0-dev")
}

type versions struct {
	Plugin   string `json:"plugin"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
	// ControllerImage is what its Deployment names. Without it, ControllerUnknown says why.
	ControllerImage   string `json:"controllerImage,omitempty"`
	ControllerUnknown string `json:"controllerUnknown,omitempty"`
}

func versionCommand(connection *connection) *cobra.Command {
	command := &cobra.Command{
		Use:   "version",
		Short: "Print the plugin's version, and the image of the cluster's controller",
		Args:  cobra.NoArgs,
	}
	clientOnly := command.Flags().Bool("client", false, "Do not ask the cluster")
	format := addChoice(command, "output", "o", "Output format", "", formatJSON)
	command.RunE = func(command *cobra.Command, _ []string) error {
		v := versions{Plugin: command.Root().Version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
		if !*clientOnly {
			if image, err := controllerImage(command.Context(), connection); err != nil {
				v.ControllerUnknown = screen.Text(err.Error())
			} else {
				v.ControllerImage = screen.Text(image)
			}
		}
		return write(command, format, v, v.write)
	}
	return command
}

func controllerImage(ctx context.Context, connection *connection) (string, error) {
	cluster, err := connection.connectIfConfigured()
	if cluster == nil {
		return "", cmp.Or(err, errNoCluster)
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	release, err := cluster.Release(ctx)
	return release.Image, err
}

func (v versions) write(out *screen.Screen) {
	out.Item(screen.Bold, "Plugin      ", fmt.Sprintf("%s (%s, %s)", v.Plugin, v.Go, v.Platform))
	if v.ControllerImage != "" {
		out.Item(screen.Bold, "Controller  ", v.ControllerImage)
	} else if v.ControllerUnknown != "" {
		out.Item(screen.Bold, "Controller  ", "unknown: "+v.ControllerUnknown)
	}
}
