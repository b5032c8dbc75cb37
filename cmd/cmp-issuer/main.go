// Command cmp-issuer runs the two processes of the operator: the controller, which talks to CAs,
// and the webhook, which admits issuers and manages the controller's access to Secrets.
package main

import (
	"fmt"
	"os"
	_ "time/tzdata" // The image has no time zones, and a Certificate's renewal window can name one.

	"github.com/go-logr/zapr"
	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	_ "golang.org/x/crypto/x509roots/fallback" // The image has no trust store of its own.
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
)

// version is set by the linker.
var version = "v0.0.0-dev"

func main() {
	level := zap.NewAtomicLevel()
	logAsJSON(level)
	if err := rootCommand(level).ExecuteContext(ctrl.SetupSignalHandler()); err != nil {
		ctrl.Log.Error(err, "Exiting")
		os.Exit(1)
	}
}

func rootCommand(level zap.AtomicLevel) *cobra.Command {
	var levelName string
	root := &cobra.Command{
		Use:               "cmp-issuer",
		Short:             "Get and renew certificates over CMP, for cert-manager and kubelets",
		Version:           version,
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		PersistentPreRunE: func(*cobra.Command, []string) error {
			if err := level.UnmarshalText([]byte(levelName)); err != nil {
				return fmt.Errorf("--log-level %q: use debug, info or error", levelName)
			}
			return nil
		},
	}
	root.PersistentFlags().StringVar(&levelName, "log-level", "info", "the least severe messages to log: debug, info or error")
	root.AddCommand(controllerCommand(), webhookCommand())
	return root
}

// logAsJSON sends our logs, client-go's and the standard library's to standard error, one object a line.
func logAsJSON(level zap.AtomicLevel) {
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime = zapcore.RFC3339NanoTimeEncoder
	encoding.EncodeDuration = zapcore.StringDurationEncoder
	logger := zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.Lock(os.Stderr), level))
	zap.RedirectStdLog(logger)
	ctrl.SetLogger(zapr.NewLogger(logger))
	klog.SetLogger(zapr.NewLogger(logger))
}
