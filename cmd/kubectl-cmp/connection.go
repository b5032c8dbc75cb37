package main

import (
	"errors"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
)

// connection is the flags that say which cluster to use.
type connection struct {
	kubectl *genericclioptions.ConfigFlags
	release kube.Release
}

func newConnection(root *cobra.Command) *connection {
	c := &connection{kubectl: genericclioptions.NewConfigFlags(true)}
	c.kubectl.CacheDir = nil // There is no discovery to cache.
	flags := root.PersistentFlags()
	c.kubectl.AddFlags(flags)
	flags.StringVar(&c.release.Namespace, "release-namespace", "", "The namespace where cmp-issuer is installed, if its Deployment cannot be found")
	flags.StringVar(&c.release.ServiceAccount, "controller-service-account", "", "The ServiceAccount of cmp-issuer's controller, if its Deployment cannot be found")

	for _, flag := range []string{"namespace", "release-namespace"} {
		completeFlag(root, flag, func(command *cobra.Command) []string { return c.names(command, "Namespace") })
	}
	completeFlag(root, "context", func(*cobra.Command) []string {
		config, _ := c.kubectl.ToRawKubeConfigLoader().RawConfig() // Without one there is nothing to offer.
		return slices.Sorted(maps.Keys(config.Contexts))
	})
	return c
}

var errNoCluster = errors.New("no cluster is configured")

// connectIfConfigured returns nil where kubectl would only try its default address.
func (c *connection) connectIfConfigured() (*kube.Cluster, error) {
	kubeconfig, err := c.kubectl.ToRawKubeConfigLoader().RawConfig()
	if err != nil || len(kubeconfig.Clusters) == 0 && *c.kubectl.APIServer == "" && os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		return nil, err
	}
	return c.connect()
}

func (c *connection) connect() (*kube.Cluster, error) {
	loader := c.kubectl.ToRawKubeConfigLoader()
	config, err := c.kubectl.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return nil, err
	}
	return kube.Connect(config, namespace, c.release)
}
