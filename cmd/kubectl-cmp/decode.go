package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/decode"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
)

type decodeOptions struct {
	decode.Decoder
	command      *cobra.Command
	passwordFile string
	format       *choice
	printer      decode.Printer
	printed      int
}

func decodeCommand() *cobra.Command {
	o := &decodeOptions{}
	o.command = &cobra.Command{
		Use:   "decode (FILE | FOLDER | LINE | -)...",
		Short: "Print CMP messages, from files or from the controller's log",
		Long: `Print CMP messages field by field, from files or from the controller's log. It needs no cluster.

A file holds DER, PEM, base64, hexadecimal, or a log, of which it prints the lines about CMP messages
and phases. Signatures are checked against the certificates that came with the messages, which does
not say whether to trust those. MACs and challenge passwords are never printed.`,
		Example: `  # The messages that check --save kept
  kubectl cmp decode exchange/

  # Follow what the controller sends and receives
  kubectl logs -n cmp-issuer-system deployment/cmp-issuer-controller -f | kubectl cmp decode -

  # Was this response protected with my password?
  kubectl cmp decode response.der --password-file password.txt`,
		RunE: o.run,
	}
	o.command.Flags().StringVar(&o.passwordFile, "password-file", "", "A `file` with the shared secret, to check MACs against")
	o.format = addChoice(o.command, "output", "o", "Output format", "", formatJSON)
	return o.command
}

func (o *decodeOptions) run(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return errors.New("name a file or a folder, or - for standard input\nsee 'kubectl cmp decode --help'")
	}
	if o.passwordFile != "" {
		password, err := os.ReadFile(o.passwordFile)
		if err != nil {
			return fmt.Errorf("--password-file: %w", err)
		}
		o.Password = append([]byte{}, keyfile.Text(password)...)
	}
	var failures []error
	for _, arg := range args {
		switch info, err := os.Stat(arg); {
		case arg == "-":
			failures = append(failures, o.print("standard input", o.command.InOrStdin()))
		case err == nil && info.IsDir():
			failures = append(failures, o.printFolder(arg))
		case err != nil && isPasted(arg):
			failures = append(failures, o.print("the argument", strings.NewReader(arg)))
		default:
			failures = append(failures, o.printFile(arg))
		}
	}
	return errors.Join(failures...)
}

// isPasted spots a log line, or a message in base64, where a file's name was expected.
func isPasted(arg string) bool {
	return strings.Contains(arg, `{"`) || strings.HasPrefix(arg, "M") && len(arg) > 64 && !strings.Contains(arg, ".")
}

// printFolder passes over the files that hold no message.
func (o *decodeOptions) printFolder(folder string) error {
	children, err := os.ReadDir(folder)
	failures, before := []error{err}, o.printed
	for _, child := range children {
		path := filepath.Join(folder, child.Name())
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			continue
		}
		if err := o.printFile(path); !errors.Is(err, decode.ErrNoMessage) && !errors.Is(err, decode.ErrCertificate) {
			failures = append(failures, err)
		}
	}
	if err := errors.Join(failures...); err != nil || o.printed > before {
		return err
	}
	return fmt.Errorf("%s: no file in this folder holds a CMP message; its subfolders are not searched", folder)
}

func (o *decodeOptions) printFile(path string) error {
	file, err := os.Open(path)
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("%s: %w", path, cause.Err)
	}
	defer file.Close()
	return o.print(path, file)
}

// print goes on after a line that cannot be read, and returns the first failure.
func (o *decodeOptions) print(source string, input io.Reader) (failure error) {
	for message, err := range o.Read(source, input) {
		if err == nil {
			if err := write(o.command, o.format, message, func(out *screen.Screen) { o.printer.Write(out, message) }); err != nil {
				return err
			}
			o.printed++
		} else if failure == nil {
			failure = fmt.Errorf("%s: %w", source, err)
		}
	}
	return failure
}
