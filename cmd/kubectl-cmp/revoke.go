package main

import (
	"bufio"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/revoke"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
)

type revokeOptions struct {
	revoke.Options
	connection     *connection
	issuer         string
	yes            bool
	reason, format *choice
}

func revokeCommand(connection *connection) *cobra.Command {
	o := &revokeOptions{connection: connection}
	command := &cobra.Command{
		Use:   "revoke (NAME | certificate/NAME | secret/NAME)",
		Short: "Have the CA revoke the current certificate of a Certificate or a Secret",
		Long: `Have the CA revoke the current certificate of a Certificate or a Secret, by a CMP revocation request.

The request goes from this machine, signed with the certificate's own key, so you must be allowed
to read its Secret, the issuer and the issuer's Secrets. Nothing in the cluster is changed: the
command ends by saying how to replace the certificate. One that is already revoked counts as done.`,
		Example: `  # Revoke a Certificate's current certificate, after confirmation
  kubectl cmp revoke -n shop web --reason keyCompromise

  # From a script, at a CA that takes revocations only from an RA
  kubectl cmp revoke -n shop web --reason superseded --use-issuer-credentials --yes

  # A Secret that cert-manager did not make
  kubectl cmp revoke -n shop secret/legacy-tls --issuer cmpclusterissuer/corporate-ca`,
		ValidArgsFunction: connection.completeTargets(1, holderKinds...),
		RunE:              o.run,
	}
	flags := command.Flags()
	o.reason = addChoice(command, "reason", "", "Why it is revoked", "unspecified",
		slices.SortedFunc(maps.Keys(revoke.Reasons), func(a, b string) int { return revoke.Reasons[a] - revoke.Reasons[b] })...)
	flags.BoolVarP(&o.yes, "yes", "y", false, "Do not ask for confirmation")
	flags.BoolVar(&o.AsIssuer, "use-issuer-credentials", false, "Protect the request with the issuer's credentials, not the certificate's own key")
	flags.StringVar(&o.Serial, "serial", "", "The serial number that the certificate must have, in hexadecimal")
	flags.StringVar(&o.issuer, "issuer", "", "The issuer whose CA to ask (default: the one that cert-manager noted on the Secret)")
	flags.StringVar(&o.URL, "url", "", "Where to send the request (default: the issuer's spec.endpoint.url)")
	o.format = addChoice(command, "output", "o", "Output format", "", formatJSON)
	cobra.CheckErr(command.RegisterFlagCompletionFunc("issuer", connection.completeTargets(len(issuerKinds), issuerKinds...)))
	return command
}

func (o *revokeOptions) run(command *cobra.Command, args []string) error {
	ctx := command.Context()
	target, err := oneTarget(args, holderKinds)
	if err != nil {
		return err
	}
	cluster, err := o.connection.connect()
	if err != nil {
		return err
	}
	holder, err := target.holder(ctx, cluster)
	if err != nil {
		return err
	}
	if o.Issuer, err = o.namedIssuer(ctx, cluster); err != nil {
		return err
	}
	o.Reason = o.reason.value
	revocation, err := revoke.Prepare(ctx, cluster, holder, o.Options)
	if err != nil {
		return err
	}

	if !o.yes && !revocation.Expired(time.Now()) && !confirm(command, revocation) {
		return &findingError{"not confirmed, so nothing was sent; answer yes, or pass --yes"}
	}
	if err := revocation.Send(ctx); err != nil {
		return &findingError{err.Error()}
	}
	return write(command, o.format, revocation, revocation.WriteOutcome)
}

func (o *revokeOptions) namedIssuer(ctx context.Context, cluster *kube.Cluster) (v1alpha1.Issuer, error) {
	if o.issuer == "" {
		return nil, nil
	}
	target, err := oneTarget([]string{o.issuer}, issuerKinds)
	if err != nil {
		return nil, fmt.Errorf("--issuer: %w", err)
	}
	return target.issuer(ctx, cluster)
}

// confirm asks on standard error, which leaves standard output to the result.
func confirm(command *cobra.Command, revocation *revoke.Revocation) bool {
	out := screen.New(command.ErrOrStderr())
	revocation.WritePlan(out)
	fmt.Fprint(out, "\nRevoke this certificate? That cannot be undone. [y/N] ")
	answer, err := bufio.NewReader(command.InOrStdin()).ReadString('\n')
	if err != nil {
		out.Blank()
	}
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}
