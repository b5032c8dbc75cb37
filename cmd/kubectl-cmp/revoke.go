package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/explain"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/revoke"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
	"github.com/cmp-issuer/cmp-issuer/signer/inventory"
)

// connector is a connection, or what a test puts in its place.
type connector interface {
	connect() (*kube.Cluster, error)
	completeTargets(bare int, kinds ...string) cobra.CompletionFunc
}

type revokeOptions struct {
	revoke.Options
	connection       connector
	file, keyFile    string
	all, yes, dryRun bool
	reason, format   *choice
}

func revokeCommand(connection connector) *cobra.Command {
	o := &revokeOptions{connection: connection, Options: revoke.Options{Timeout: 2 * time.Minute}}
	command := &cobra.Command{
		Use:   "revoke (NAME | certificate/NAME | secret/NAME | FILE | --serial NUMBER | --all)",
		Short: "Have the CA revoke certificates, and replace them first if you like",
		Long: `Have the CA revoke the certificate of a Certificate, a Secret or a file, the one with a serial number,
or all of a namespace. It shows what it will do, and asks first.

Where the issuer has an inventory, the controller sends the request, and the role edit is all that
you need. Otherwise it goes from this machine, so you must be allowed to read the issuer's Secrets.
A certificate that is already revoked counts as done. One that the CA has only queued does not.`,
		Example: `  # A key has leaked: get a new key and certificate, and then revoke the old one
  kubectl cmp revoke -n shop web --replace --reason keyCompromise

  # A certificate that no Secret holds any longer
  kubectl cmp revoke -n shop --serial 3a:6f:01:c2 --reason superseded

  # What would closing a namespace revoke?
  kubectl cmp revoke -n shop --all --reason cessationOfOperation --dry-run

  # From a script, without an inventory, at a CA that takes revocations only from an RA
  kubectl cmp revoke -n shop web --reason superseded --use-issuer-credentials --yes`,
		ValidArgsFunction: connection.completeTargets(1, holderKinds...),
		RunE:              o.run,
	}
	flags := command.Flags()
	var reasons []string
	codes := v1alpha1.RevocationReasonCodes
	for _, reason := range slices.SortedFunc(maps.Keys(codes), func(a, b v1alpha1.RevocationReason) int { return codes[a] - codes[b] }) {
		reasons = append(reasons, string(reason))
	}
	o.reason = addChoice(command, "reason", "", "Why it is revoked", string(v1alpha1.ReasonUnspecified), reasons...)
	flags.BoolVar(&o.Replace, "replace", false, "First have cert-manager put a new key and certificate in the Secret")
	flags.BoolVar(&o.all, "all", false, "Revoke every valid certificate of the namespace that came from a CMP issuer")
	flags.StringVarP(&o.file, "filename", "f", "", "A PEM or DER `file` with the certificate, or - for standard input")
	flags.StringVar(&o.keyFile, "key", "", "A `file` with that certificate's key, if the request goes from this machine")
	addParsed(command, &o.Serial, "serial", "The certificate's serial `number`, in hexadecimal", inventory.ParseSerial)
	addIssuerFlag(command, connection, &o.Issuer, "The certificate's `issuer` (default: the one in its record, or that cert-manager noted on the Secret)")
	flags.BoolFunc("dry-run", "Only show what would be done", func(value string) error {
		if o.dryRun = slices.Contains([]string{"true", "client", "server"}, value); !o.dryRun && value != "false" && value != "none" {
			return errors.New("give it no value, or as in kubectl client, server or none")
		}
		return nil
	})
	flags.BoolVarP(&o.yes, "yes", "y", false, "Do not ask for confirmation")
	addParsed(command, &o.Timeout, "timeout", "The `duration` to wait for a replacement, and then for the CA (default: 2m)", parseDuration)
	flags.BoolVar(&o.AsIssuer, "use-issuer-credentials", false, "Protect a request from this machine with the issuer's credentials, not the certificate's own key")
	flags.StringVar(&o.URL, "url", "", "Send the request from this machine, to this URL")
	o.format = addChoice(command, "output", "o", "Output format", "", formatJSON)
	return command
}

// namesFile is stricter than explain, so that a stray file or folder never stands in for a Certificate.
func namesFile(arg string) bool {
	if word, _, nested := strings.Cut(filepath.ToSlash(arg), "/"); nested {
		return kube.Kind(word) == ""
	}
	_, err := os.Stat(arg)
	return arg == "-" || err == nil && explain.HasCertificateExtension(arg)
}

// checkTarget returns the arguments that name an object.
func (o *revokeOptions) checkTarget(args []string) ([]string, error) {
	if len(args) == 1 && o.file == "" && namesFile(args[0]) {
		o.file, args = args[0], nil
	}
	switch named := len(args) > 0; {
	case o.all && (named || o.file != "" || o.Serial != ""):
		return nil, errors.New("--all takes no name, file or --serial; to narrow it, use --issuer")
	case named && o.file != "":
		return nil, errors.New("name a Certificate, a Secret or a file, but only one")
	case !o.all && !named && o.file == "" && o.Serial == "":
		return nil, errors.New("name one Certificate or Secret, or a file, or give --serial or --all\nsee 'kubectl cmp revoke --help'")
	case o.keyFile != "" && o.file == "":
		return nil, errors.New("--key goes with a certificate's file; name that too")
	case o.file == "-" && !o.yes && !o.dryRun:
		return nil, errors.New("standard input holds the certificate, so you cannot be asked; pass --yes or --dry-run")
	case o.Replace && revoke.EndsTheUse(o.Reason):
		return nil, fmt.Errorf("%s says that no certificate follows; leave out --replace, or give another --reason, such as superseded", o.Reason)
	}
	return args, nil
}

func (o *revokeOptions) run(command *cobra.Command, args []string) error {
	ctx, prompts := command.Context(), screen.New(command.ErrOrStderr())
	o.Reason = v1alpha1.RevocationReason(o.reason.value)
	args, err := o.checkTarget(args)
	if err != nil {
		return err
	}
	cluster, err := o.connection.connect()
	if err != nil {
		return err
	}
	if err := o.resolveIssuer(ctx, cluster); err != nil {
		return fmt.Errorf("--issuer: %w", err)
	}
	var printing sync.Mutex
	revoker := &revoke.Revoker{Options: o.Options, Cluster: cluster, Progress: func(text string) {
		printing.Lock()
		defer printing.Unlock()
		prompts.Item(screen.Normal, "", text)
	}}
	revocations, err := o.plan(command, revoker, args)
	if err != nil {
		return err
	}
	if o.all && revoker.Hidden() {
		prompts.Item(screen.Yellow, "Note: ", "you may not read every record, so this misses certificates that are no longer in a Secret or a CertificateRequest; "+
			"an administrator can run the same command for those")
	}
	if len(revocations) == 0 {
		prompts.Item(screen.Normal, "", "No valid certificate from a CMP issuer was found for namespace "+cluster.Namespace+".")
		return write(command, o.format, o.result(revocations), func(*screen.Screen) {})
	}

	forPeople := func(out *screen.Screen) { revoker.WritePlan(out, revocations) }
	if !o.dryRun {
		if changes := count(revocations, revoker.Changes); changes > 0 {
			forPeople(prompts)
			if !o.yes && !ask(command, question(changes)) {
				return &findingError{"not confirmed, so nothing was sent; answer yes, or pass --yes"}
			}
			prompts.Blank()
		}
		revoker.CarryOut(ctx, revocations)
		forPeople = func(out *screen.Screen) { revoke.WriteOutcome(out, revocations) }
	}
	if err := write(command, o.format, o.result(revocations), forPeople); err != nil {
		return err
	}
	switch left := count(revocations, func(r *revoke.Revocation) bool { return !r.Result.Done() && r.Result != revoke.Planned }); {
	case left == 0:
		return nil
	case len(revocations) == 1 || o.dryRun:
		return &findingError{}
	default:
		return &findingError{fmt.Sprintf("not revoked: %d of %d certificates", left, len(revocations))}
	}
}

// resolveIssuer finds the kind of a bare name. One that the user cannot see is taken for a cluster issuer.
func (o *revokeOptions) resolveIssuer(ctx context.Context, cluster *kube.Cluster) error {
	if o.Issuer.Name == "" {
		return nil
	}
	issuer, err := target{o.Issuer.Kind, o.Issuer.Name}.issuer(ctx, cluster)
	switch {
	case err == nil:
		o.Issuer.Kind = issuer.IssuerKind()
	case kube.Unseen(err) == nil:
		return err
	case o.Issuer.Kind == "":
		o.Issuer.Kind = v1alpha1.ClusterIssuerKind
	}
	return nil
}

func (o *revokeOptions) plan(command *cobra.Command, revoker *revoke.Revoker, args []string) ([]*revoke.Revocation, error) {
	ctx := command.Context()
	switch {
	case o.all:
		return revoker.All(ctx)
	case o.file != "":
		data, err := explain.ReadInput(o.file, command.InOrStdin())
		keyData := data
		if err == nil && o.keyFile != "" {
			keyData, err = explain.ReadInput(o.keyFile, command.InOrStdin())
		}
		if err != nil {
			return nil, fmt.Errorf("%w\nif you meant an object, write certificate/NAME or secret/NAME, with its namespace after -n", err)
		}
		return revoker.InFile(ctx, o.file, data, keyData)
	case len(args) == 0:
		return revoker.BySerial(ctx)
	}
	target, err := oneTarget(args, holderKinds)
	if err != nil {
		return nil, err
	}
	holder, err := target.holder(ctx, revoker.Cluster)
	if err != nil {
		return nil, err
	}
	return revoker.Held(ctx, holder)
}

// revokeResult is the one certificate that was named, with those that an earlier --replace left. With --all it is only the list.
type revokeResult struct {
	*revoke.Revocation
	Revocations []*revoke.Revocation `json:"revocations,omitzero"`
}

func (o *revokeOptions) result(revocations []*revoke.Revocation) revokeResult {
	switch {
	case o.all:
		return revokeResult{Revocations: append([]*revoke.Revocation{}, revocations...)}
	case len(revocations) == 1:
		return revokeResult{Revocation: revocations[0]}
	}
	return revokeResult{revocations[0], revocations[1:]}
}

func count(revocations []*revoke.Revocation, counts func(*revoke.Revocation) bool) (n int) {
	for _, revocation := range revocations {
		if counts(revocation) {
			n++
		}
	}
	return n
}

func question(certificates int) string {
	what := "this certificate"
	if certificates > 1 {
		what = fmt.Sprintf("these %d certificates", certificates)
	}
	return "Go ahead with " + what + "? A revocation cannot be undone."
}
