package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/spf13/cobra"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/check"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/trial"
)

// trialOptions are check's flags that go with --enroll.
type trialOptions struct {
	trial.Options
	keyAlgorithm *choice
	yes          bool
}

var trialFlags = []string{"save", "duration", "usage", "key-algorithm", "cert-profile", "credentials", "wait"}

func (o *trialOptions) addFlags(command *cobra.Command) {
	o.Wait = 2 * time.Minute
	flags := command.Flags()
	flags.StringArrayVar(&o.Names, "enroll", nil, "Enroll, renew and revoke a certificate for this `name`: a host, address, URI, email address or subject. Repeat it for more")
	flags.BoolVarP(&o.yes, "yes", "y", false, "Do not ask for confirmation")
	flags.StringVar(&o.SaveTo, "save", "", "Keep each message, byte for byte, in this `folder`")
	addParsed(command, &o.Duration, "duration", "The `lifetime` to ask for, such as 720h or 30d (default: none)", parseDuration)
	flags.Func("usage", `A key `+"`usage`"+` to ask for, such as "server auth". Repeat it for more (default: digital signature and key encipherment)`, o.addUsages)
	o.keyAlgorithm = addChoice(command, "key-algorithm", "", "The throwaway key's algorithm", string(cmapi.RSAKeyAlgorithm),
		string(cmapi.RSAKeyAlgorithm), string(cmapi.ECDSAKeyAlgorithm), string(cmapi.Ed25519KeyAlgorithm))
	flags.StringVar(&o.CertProfile, "cert-profile", "", "A `profile` from the issuer's policy.certProfiles")
	flags.StringVar(&o.PasswordSecret, "credentials", "", "The `Secret` with this name's own password, for an issuer with perCertificate")
	addParsed(command, &o.Wait, "wait", "How long to poll in each step while the CA says to wait, as a `duration` (default 2m)", parseDuration)
}

var knownUsages = []cmapi.KeyUsage{
	cmapi.UsageDigitalSignature, cmapi.UsageKeyEncipherment, cmapi.UsageKeyAgreement, cmapi.UsageDataEncipherment, cmapi.UsageContentCommitment,
	cmapi.UsageServerAuth, cmapi.UsageClientAuth, cmapi.UsageCodeSigning, cmapi.UsageEmailProtection, cmapi.UsageTimestamping,
	cmapi.UsageIPsecEndSystem, cmapi.UsageIPsecTunnel, cmapi.UsageIPsecUser,
}

// addUsages takes cert-manager's "server auth" and RFC 5280's serverAuth alike.
func (o *trialOptions) addUsages(list string) error {
	squeeze := strings.NewReplacer(" ", "", "-", "", "_", "").Replace
	for text := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(knownUsages, func(usage cmapi.KeyUsage) bool { return strings.EqualFold(squeeze(string(usage)), squeeze(text)) })
		if i < 0 {
			return fmt.Errorf("use one of %q", knownUsages)
		}
		o.Usages = append(o.Usages, knownUsages[i])
	}
	return nil
}

func (o *trialOptions) validate(command *cobra.Command, stdinTaken bool) error {
	o.KeyAlgorithm = cmapi.PrivateKeyAlgorithm(o.keyAlgorithm.value)
	switch i := slices.IndexFunc(trialFlags, command.Flags().Changed); {
	case len(o.Names) == 0 && i >= 0:
		return fmt.Errorf("--%s goes with --enroll NAME", trialFlags[i])
	case slices.ContainsFunc(o.Names, func(name string) bool { return strings.TrimSpace(name) == "" || strings.HasPrefix(name, "-") }):
		return errors.New("--enroll takes the name to certify, such as --enroll test.example.com")
	case len(o.Names) > 0 && stdinTaken && !o.yes:
		return errors.New("standard input holds the manifest, so it cannot confirm --enroll; pass --yes")
	}
	return nil
}

// run adds the trial's findings to the report, if one is asked for.
func (o *trialOptions) run(command *cobra.Command, report *check.Report, target *check.Target) error {
	if len(o.Names) == 0 {
		return nil
	}
	if !report.AllowsTrial() {
		report.Add(check.Finding{Area: check.Enroll, Result: check.Skip, Detail: "it takes the spec, the Secrets and a way to the CA"})
		if report.Failed() {
			return nil
		}
		return errors.New("nothing was enrolled, as you may not read the issuer's Secrets")
	}
	out := screen.New(command.ErrOrStderr())
	t, err := trial.Prepare(command.Context(), report, target, &o.Options, out)
	if err != nil {
		return err
	}
	t.WritePlan(out)
	if !o.yes && !ask(command, "Enroll?") {
		return &findingError{"not confirmed, so nothing was enrolled; answer yes, or pass --yes"}
	}
	ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second interrupt ends the program at once.
	defer context.AfterFunc(ctx, stop)()
	t.Run(ctx)
	out.Blank()
	return nil
}
