package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/check"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/manifest"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
)

type checkOptions struct {
	connection   *connection
	files, names []string
	format       *choice
	trial        trialOptions
}

func checkCommand(connection *connection) *cobra.Command {
	o := &checkOptions{connection: connection}
	command := &cobra.Command{
		Use:   "check (NAME | cmpissuer/NAME | cmpclusterissuer/NAME | -f FILE)",
		Short: "Check an issuer's spec, Secrets, RBAC, TLS and endpoint, or try it at the CA",
		Long: `Check an issuer's spec, Secrets, RBAC, TLS and endpoint, and give the fix for each failure.

Secrets are read with your rights, and the endpoint is tried from this machine; what you may not
read is skipped. A bare name is a CMPIssuer in the namespace if there is one, and otherwise a
CMPClusterIssuer. An issuer in a file needs no cluster if its Secrets are in the files too.

Only with --enroll does it send CMP messages. After confirmation it then enrolls a throwaway key,
renews it the issuer's way and revokes both certificates. That spends a one-time password.`,
		Example: `  # Check an issuer in a namespace
  kubectl cmp check -n shop corporate-ca

  # Find the settings that a CA takes, before anything is applied, and keep the messages
  kubectl cmp check -f issuer.yaml -f secrets.yaml --enroll test.example.com --save exchange/

  # Ask which rule lets a namespace request a name
  kubectl cmp check -n shop cmpclusterissuer/corporate-ca --name web.shop.example.com

  # List only a cluster issuer's failures
  kubectl cmp check cmpclusterissuer/corporate-ca -o json | jq '.checks[] | select(.result == "fail")'`,
		ValidArgsFunction: connection.completeTargets(len(issuerKinds), issuerKinds...),
		RunE:              o.run,
	}
	o.format = addChoice(command, "output", "o", "Output format", "", formatJSON)
	flags := command.Flags()
	flags.StringArrayVarP(&o.files, "filename", "f", nil, "A manifest `file` with the issuer or its Secrets, a folder of them, or - for standard input")
	flags.StringArrayVar(&o.names, "name", nil, "A host, address, URI, email address or subject to try against policy.allow, as if requested in the namespace")
	o.trial.addFlags(command)
	return command
}

func (o *checkOptions) run(command *cobra.Command, args []string) error {
	args = slices.DeleteFunc(slices.Clone(args), func(arg string) bool {
		_, err := os.Stat(arg)
		isFile := manifest.IsFileName(arg) && err == nil
		if isFile {
			o.files = append(o.files, arg)
		}
		return isFile
	})
	if err := o.trial.validate(command, slices.Contains(o.files, "-")); err != nil {
		return err
	}
	find := o.inCluster
	if len(o.files) > 0 {
		find = o.inFiles
	}
	target, err := find(command, args)
	if err != nil {
		return err
	}
	report := check.Issuer(command.Context(), target, o.names)
	trialErr := o.trial.run(command, report, target)
	if err := errors.Join(write(command, o.format, report, report.Write), trialErr); err != nil || !report.Failed() {
		return err
	}
	return &findingError{}
}

func (o *checkOptions) inCluster(command *cobra.Command, args []string) (*check.Target, error) {
	named, err := oneTarget(args, issuerKinds)
	if err != nil {
		return nil, fmt.Errorf("%w, or give a manifest with -f", err)
	}
	cluster, err := o.connection.connect()
	if err != nil {
		return nil, err
	}
	issuer, err := named.issuer(command.Context(), cluster)
	return &check.Target{Issuer: issuer, Cluster: cluster, Namespace: cluster.Namespace}, err
}

func (o *checkOptions) inFiles(command *cobra.Command, args []string) (*check.Target, error) {
	files, err := manifest.Read(o.files, command.InOrStdin())
	if err != nil {
		return nil, err
	}
	target := &check.Target{Files: files, ReleaseNamespace: o.connection.release.Namespace}
	if target.InFile, err = chooseIssuer(files.Issuers, args); err != nil {
		return nil, err
	}
	if target.Namespace, _, err = o.connection.kubectl.ToRawKubeConfigLoader().Namespace(); err != nil {
		return nil, err
	}
	if target.Issuer = target.InFile.Issuer; target.Issuer.IssuerKind() == v1alpha1.ClusterIssuerKind {
		target.Issuer.SetNamespace("")
	} else if target.Issuer.GetNamespace() == "" {
		target.Issuer.SetNamespace(target.Namespace)
	}
	target.Cluster, err = o.connection.connectIfConfigured()
	return target, err
}

// chooseIssuer needs no name where the files hold just one.
func chooseIssuer(all []manifest.Issuer, args []string) (manifest.Issuer, error) {
	chosen := all
	if len(args) > 0 {
		named, err := oneTarget(args, issuerKinds)
		if err != nil {
			return manifest.Issuer{}, err
		}
		chosen = slices.DeleteFunc(slices.Clone(all), func(issuer manifest.Issuer) bool {
			return issuer.GetName() != named.name || named.kind != "" && named.kind != issuer.IssuerKind()
		})
	}
	if len(chosen) == 1 {
		return chosen[0], nil
	}
	if len(all) == 0 {
		return manifest.Issuer{}, errors.New("the files hold no CMPIssuer and no CMPClusterIssuer")
	}
	var names []string
	for _, issuer := range all {
		names = append(names, strings.ToLower(issuer.IssuerKind())+"/"+issuer.GetName())
	}
	return manifest.Issuer{}, fmt.Errorf("name just one of the issuers in the files: %s", screen.List(names))
}
