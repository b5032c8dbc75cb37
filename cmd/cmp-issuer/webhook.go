package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/cmp-issuer/cmp-issuer/webhooks"
	"github.com/cmp-issuer/cmp-issuer/webhooks/access"
)

type webhookOptions struct {
	commonOptions
	listenAddress, namespaceSelector string
	shutdownDelay                    time.Duration
	serving                          webhooks.Serving
	policy                           access.Policy
}

func webhookCommand() *cobra.Command {
	var o webhookOptions
	command := &cobra.Command{
		Use:   "webhook",
		Short: "Admit issuers and Certificates, and manage the credential-reader RoleBindings",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return o.run(command.Context()) },
	}
	flags := command.Flags()
	o.addFlags(flags)
	flags.StringVar(&o.listenAddress, "listen-address", ":10250", "host:port for admission requests")
	flags.DurationVar(&o.shutdownDelay, "shutdown-delay", 0, "how long to keep serving after SIGTERM, while the Service drops this pod")
	// Not a slice flag, so that a later one replaces the list.
	flags.Func("dns-names", "comma-separated names for the serving certificate", func(names string) error {
		o.serving.DNSNames = strings.Split(names, ",")
		return nil
	})
	flags.StringVar(&o.serving.CASecret.Name, "ca-secret", "cmp-issuer-webhook-ca", "the Secret, in --namespace, that holds the serving CA")
	flags.StringVar(&o.serving.Configuration, "webhook-configuration", "cmp-issuer-webhook", "the name of both webhook configurations")
	flags.StringVar(&o.policy.Controller.Name, "controller-service-account", "cmp-issuer-controller", "the controller's ServiceAccount, in --namespace")
	flags.StringVar(&o.policy.Role, "credential-reader", "cmp-issuer-credential-reader", "the name of the ClusterRole that reads Secrets, and of its bindings")
	flags.BoolVar(&o.policy.Managed, "manage-bindings", true, "create, repair and remove those bindings")
	flags.StringSliceVar(&o.policy.Namespaces, "credential-namespaces", nil, "namespaces to bind whether or not an issuer asks")
	flags.StringVar(&o.namespaceSelector, "namespace-selector", "{}", "bind only in namespaces that match this LabelSelector, in JSON")
	cobra.CheckErr(command.MarkFlagRequired("dns-names"))
	return command
}

func (o *webhookOptions) run(ctx context.Context) (err error) {
	o.policy.Controller.Namespace, o.serving.CASecret.Namespace = o.Namespace, o.Namespace
	if o.policy.Selector, err = parseSelector(o.namespaceSelector); err != nil {
		return fmt.Errorf("--namespace-selector: %w", err)
	}
	address, err := net.ResolveTCPAddr("tcp", o.listenAddress)
	if err != nil {
		return fmt.Errorf("--listen-address: %w", err)
	}
	host, _, _ := net.SplitHostPort(address.String())

	manager, err := o.newManager(ctrl.Options{
		WebhookServer: webhook.NewServer(webhook.Options{Host: host, Port: address.Port, TLSOpts: []func(*tls.Config){o.serving.Configure}}),
		Cache:         webhooks.Cache(&o.policy),
	})
	if err != nil {
		return err
	}
	if err := errors.Join(o.serving.AddTo(manager), webhooks.Register(ctx, manager, &o.policy)); err != nil {
		return err
	}
	if o.policy.Managed {
		if err := access.Manage(ctx, manager, &o.policy); err != nil {
			return err
		}
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	context.AfterFunc(ctx, func() { time.AfterFunc(o.shutdownDelay, stop) })
	return manager.Start(running)
}

func parseSelector(text string) (labels.Selector, error) {
	var selector metav1.LabelSelector
	if err := json.Unmarshal([]byte(text), &selector); err != nil {
		return nil, err
	}
	return metav1.LabelSelectorAsSelector(&selector)
}
