package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/cmp-issuer/cmp-issuer/controllers"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
)

func controllerCommand() *cobra.Command {
	var common commonOptions
	var options controllers.Options
	var drainTimeout time.Duration
	var pprofAddress string
	var blockedNetworks, allowedHosts []string
	command := &cobra.Command{
		Use:   "controller",
		Short: "Serve certificate requests over CMP",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			reach, err := issuers.ParseReach(blockedNetworks, allowedHosts)
			options.Namespace, options.Reach, options.Metrics = common.Namespace, reach, metrics.Registry
			options.Leading = common.leading
			if err := errors.Join(err, options.Validate(), addProxyCredentials()); err != nil {
				return err
			}
			manager, err := common.newManager(ctrl.Options{Cache: options.Cache(), GracefulShutdownTimeout: &drainTimeout, PprofBindAddress: pprofAddress})
			if err != nil {
				return err
			}
			options.Records, err = client.NewWithWatch(manager.GetConfig(), client.Options{
				Scheme: manager.GetScheme(), Mapper: manager.GetRESTMapper(), HTTPClient: manager.GetHTTPClient(),
			})
			if err != nil {
				return err
			}
			if err := controllers.Setup(command.Context(), manager, options); err != nil {
				return err
			}
			return manager.Start(command.Context())
		},
	}
	flags := command.Flags()
	common.addFlags(flags)
	flags.StringVar(&options.CertManagerNamespace, "cert-manager-namespace", "cert-manager", "the namespace of cert-manager's ServiceAccount")
	flags.StringVar(&options.CertManagerServiceAccount, "cert-manager-service-account", "cert-manager",
		"cert-manager's ServiceAccount; workload keys are read only for its requests")
	flags.IntVar(&options.Workers, "workers", 128, "requests worked on at once; one that waits for a slow CA does not count")
	flags.IntVar(&options.MaxRecords, "max-records-per-namespace", controllers.DefaultMaxRecords,
		"IssuedCertificates of one namespace's requests; with that many unexpired, its requests to issuers with an inventory wait")
	flags.StringVar(&options.KubeletServingIssuer, "kubelet-serving-issuer", "", "the CMPClusterIssuer for kubernetes.io/kubelet-serving; it then serves nothing else")
	flags.StringVar(&options.KubeletClientIssuer, "kubelet-client-issuer", "",
		"the CMPClusterIssuer for kubernetes.io/kube-apiserver-client-kubelet; it then serves nothing else")
	flags.StringSliceVar(&blockedNetworks, "blocked-networks", nil, "networks that no CMPIssuer may make the controller connect to")
	flags.StringSliceVar(&allowedHosts, "allowed-hosts", nil, "if set, the only hosts that a CMPIssuer may make the controller connect to")
	flags.DurationVar(&drainTimeout, "drain-timeout", time.Minute, "how long exchanges in flight may take to finish after SIGTERM")
	flags.StringVar(&pprofAddress, "pprof-address", "", "host:port for Go profiles, without authentication, so keep it on loopback; empty turns it off")
	return command
}
