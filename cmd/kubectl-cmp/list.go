package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/records"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
	"github.com/cmp-issuer/cmp-issuer/signer/inventory"
)

const formatCSV = "csv"

type listOptions struct {
	records.Filter
	connection    connector
	allNamespaces bool
	within        time.Duration
	format        *choice
}

func listCommand(connection connector) *cobra.Command {
	o := &listOptions{connection: connection}
	command := &cobra.Command{
		Use:   "list",
		Short: "List every recorded certificate, with its state",
		Long: `List the certificates that issuers with an inventory have recorded, whether or not a Secret still
holds them. Each is InUse, Replaced, Deleted, Undelivered, Revoked or Expired. Times are in UTC.

A cluster issuer's records are in the namespace where cmp-issuer is installed. If you may not read
them, you see the certificates that still have a CertificateRequest in your namespace.`,
		Example: `  # Every certificate of a namespace
  kubectl cmp list -n shop

  # Valid certificates that nothing uses
  kubectl cmp list -A --state replaced,deleted,undelivered

  # Who has had a certificate for this host?
  kubectl cmp list -A --name web.example.com

  # For a spreadsheet
  kubectl cmp list -A --issuer corporate-ca -o csv > certificates.csv`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("list takes no arguments; to look for %q, use --name", args[0])
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              o.run,
	}
	flags := command.Flags()
	flags.BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "List those of every namespace, and of Kubernetes CSRs")
	addIssuerFlag(command, connection, &o.Issuer, "Only those of this `issuer`")
	addParsed(command, &o.Name, "name", "Only those with this `name`: a Certificate's, a common name or a SAN; * stands for any text", records.ParseName)
	addParsed(command, &o.Serial, "serial", "Only those with this serial `number`, in hexadecimal", inventory.ParseSerial)
	flags.Func("state", "Only those in these `states`: "+strings.Join(records.StateNames(), ", "), func(text string) error {
		states, err := records.ParseStates(text)
		o.States = append(o.States, states...)
		return err
	})
	completeFlag(command, "state", func(*cobra.Command) []string { return records.StateNames() })
	addParsed(command, &o.within, "expires-within", "Only those that expire between now and this `duration` from now, such as 30d", parseDuration)
	addParsed(command, &o.ExpiresAfter, "expires-after", "Only those that expire at or after this `time`, such as 2026-10-01", parseTime)
	addParsed(command, &o.ExpiresBefore, "expires-before", "Only those that expire before this `time`", parseTime)
	command.MarkFlagsMutuallyExclusive("expires-within", "expires-after")
	command.MarkFlagsMutuallyExclusive("expires-within", "expires-before")
	o.format = addChoice(command, "output", "o", "Output format", formatTable, formatTable, formatJSON, formatCSV)
	return command
}

// addIssuerFlag leaves the kind empty for a bare name.
func addIssuerFlag(command *cobra.Command, connection connector, into *v1alpha1.IssuerRef, usage string) {
	command.Flags().Func("issuer", usage, func(text string) error {
		target, err := oneTarget([]string{text}, issuerKinds)
		*into = v1alpha1.IssuerRef{Kind: target.kind, Name: target.name}
		return err
	})
	cobra.CheckErr(command.RegisterFlagCompletionFunc("issuer", connection.completeTargets(len(issuerKinds), issuerKinds...)))
}

func (o *listOptions) run(command *cobra.Command, _ []string) error {
	now := time.Now()
	if o.within > 0 {
		o.ExpiresAfter, o.ExpiresBefore = now, now.Add(o.within)
	}
	if !o.ExpiresBefore.IsZero() && !o.ExpiresAfter.Before(o.ExpiresBefore) {
		return errors.New("no certificate can match: give an earlier time to --expires-after than to --expires-before")
	}
	cluster, err := o.connection.connect()
	if err != nil {
		return err
	}
	namespace, where := cluster.Namespace, "namespace "+cluster.Namespace
	if o.allNamespaces {
		namespace, where = "", "any namespace"
	}
	list, err := records.NewList(command.Context(), cluster, namespace, o.Filter, now)
	if err != nil {
		return fmt.Errorf("cannot read the inventory: %w", err)
	}
	err = write(command, o.format, list, func(out *screen.Screen) {
		switch {
		case o.format.value == formatCSV:
			list.WriteCSV(out)
		case len(list.Certificates) == 0:
			command.PrintErrf("No certificate was found in %s.\n", where)
		default:
			list.WriteTable(out)
		}
	})
	for _, note := range list.Notes {
		screen.New(command.ErrOrStderr()).Item(screen.Yellow, "Note: ", note)
	}
	return err
}
