package main

import (
	"github.com/spf13/cobra"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/check"
)

func checkCommand(connection *connection) *cobra.Command {
	command := &cobra.Command{
		Use:   "check (NAME | cmpissuer/NAME | cmpclusterissuer/NAME)",
		Short: "Check an issuer's spec, Secrets, RBAC, TLS and endpoint",
		Long: `Check an issuer's spec, Secrets, RBAC, TLS and endpoint, and give the fix for each failure.

It issues nothing and sends no CMP message. Secrets are read with your rights, and the endpoint is
tried from this machine; what you may not read is skipped, and the controller's own view comes last.
A bare name is a CMPIssuer in the namespace if there is one, and otherwise a CMPClusterIssuer.`,
		Example: `  # Check an issuer in a namespace
  kubectl cmp check -n shop corporate-ca

  # Ask which rule lets a namespace request a name
  kubectl cmp check -n shop cmpclusterissuer/corporate-ca --name web.shop.example.com

  # List only a cluster issuer's failures
  kubectl cmp check cmpclusterissuer/corporate-ca -o json | jq '.checks[] | select(.result == "fail")'`,
		ValidArgsFunction: connection.completeTargets(len(issuerKinds), issuerKinds...),
	}
	format := addChoice(command, "output", "o", "Output format", "", formatJSON)
	names := command.Flags().StringArray("name", nil, "A host, address, URI, email address or subject to try against policy.allow, as if requested in the namespace")
	command.RunE = func(command *cobra.Command, args []string) error {
		target, err := oneTarget(args, issuerKinds)
		if err != nil {
			return err
		}
		cluster, err := connection.connect()
		if err != nil {
			return err
		}
		issuer, err := target.issuer(command.Context(), cluster)
		if err != nil {
			return err
		}
		report := check.Issuer(command.Context(), cluster, issuer, *names)
		if err := write(command, format, report, report.Write); err != nil || !report.Failed() {
			return err
		}
		return &findingError{}
	}
	return command
}
