// Package sandbox runs cmp-issuer in a real Kubernetes control plane made of local processes:
// etcd, kube-apiserver, kube-controller-manager, cert-manager, and the chart's Deployments, each
// under its own ServiceAccount. It needs neither root nor Docker, and listens on loopback only.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"sync"

	"k8s.io/client-go/rest"
)

// The chart is installed under these names.
const (
	Release   = "cmp-issuer"
	Namespace = "cmp-issuer-system"
)

// Values are Helm values.
type Values = map[string]any

// Options configure a sandbox. The zero value installs this checkout's chart with its defaults.
type Options struct {
	// Dir holds the kubeconfig, the logs and etcd's data, and must not be an earlier sandbox's.
	// It defaults to a temporary folder that Stop removes.
	Dir string
	// Chart is a chart folder or archive. It defaults to charts/cmp-issuer.
	Chart string
	// Values override the chart's defaults. The sandbox's own change is to leave loopback open to CMPIssuers.
	Values Values
	// ControllerArgs are added to the controller's arguments at every start.
	ControllerArgs []string
	// ClientCAs is PEM: the API server accepts client certificates from these CAs.
	ClientCAs []byte
	// APIServerArgs are added to kube-apiserver's arguments.
	APIServerArgs []string
	// WithoutChart leaves the chart out until the first Upgrade.
	WithoutChart bool
}

// Sandbox is a running cluster. Config and Kubeconfig are an administrator's.
type Sandbox struct {
	*Cluster
	// CertManager is cert-manager's three processes.
	CertManager *CertManager
	// Controller and Webhook are the first replica of each of the chart's Deployments.
	Controller, Webhook *Replica
	// EtcdAddress is where the API server stores its objects, without authentication.
	EtcdAddress string

	options   Options
	installed bool

	mu       sync.Mutex
	replicas []*Replica
	proxies  []*Proxy
}

// Start returns a sandbox in which everything is ready. The context limits only the start.
func Start(ctx context.Context, options Options) (*Sandbox, error) {
	root, err := Root()
	if err != nil {
		return nil, err
	}
	options.Chart = cmp.Or(options.Chart, filepath.Join(root, "charts", "cmp-issuer"))
	dir := options.Dir
	if dir == "" {
		dir, err = os.MkdirTemp("", "cmp-sandbox-")
	} else {
		dir, err = filepath.Abs(dir)
	}
	if err != nil {
		return nil, err
	}

	s := &Sandbox{Cluster: &Cluster{Dir: dir}, options: options}
	s.Controller, s.Webhook = s.addReplica(controllerComponent), s.addReplica(webhookComponent)
	if err := s.start(ctx); err != nil {
		s.Cluster.Stop()
		return nil, fmt.Errorf("starting the sandbox (logs in %s): %w", s.LogDir(), err)
	}
	return s, nil
}

func (s *Sandbox) start(ctx context.Context) (err error) {
	if err := s.startAPIServer(ctx); err != nil {
		return err
	}
	if s.CertManager, err = s.launchCertManager(ctx); err != nil {
		return err
	}
	if !s.options.WithoutChart {
		if err := s.deploy(ctx, s.options.Values); err != nil {
			return err
		}
	}
	// The garbage collector looks for new kinds only every 30 s, so it starts after the CRDs exist.
	if err := s.startControllerManager(ctx); err != nil {
		return err
	}
	if err := s.CertManager.awaitReady(ctx); err != nil {
		return err
	}
	if s.options.WithoutChart {
		return nil
	}
	return s.startChart(ctx)
}

// Stop ends every process.
func (s *Sandbox) Stop() {
	s.Cluster.Stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, proxy := range s.proxies {
		proxy.Close()
	}
	if s.options.Dir == "" {
		_ = os.RemoveAll(s.Dir)
	}
}

// DataRaces returns each report of the race detector in the logs of the controller and the webhook.
func (s *Sandbox) DataRaces() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var races []error
	for _, replica := range s.replicas {
		log, _ := os.ReadFile(replica.LogPath()) // A replica that never ran has none.
		for _, report := range raceReport.FindAll(log, -1) {
			races = append(races, fmt.Errorf("%s: %s", replica.name, report))
		}
	}
	return errors.Join(races...)
}

// A report ends with a rule, unless the process was killed first.
var raceReport = regexp.MustCompile(`(?s)WARNING: DATA RACE.*?(?:\n={18}|\z)`)

// Upgrade runs helm upgrade with these values in place of the former ones, and restarts each
// running replica whose arguments or environment changed.
func (s *Sandbox) Upgrade(ctx context.Context, values Values) error {
	first := !s.installed
	if err := s.deploy(ctx, values); err != nil {
		return err
	}
	if first {
		return s.startChart(ctx)
	}
	s.mu.Lock()
	replicas := s.replicas
	s.mu.Unlock()
	for _, replica := range replicas {
		if err := replica.restartIfChanged(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sandbox) deploy(ctx context.Context, values Values) error {
	verb := "install"
	if s.installed {
		verb = "upgrade"
	}
	err := s.helm(ctx, withLoopbackOpen(values), verb, Release, s.options.Chart, "--namespace", Namespace, "--create-namespace",
		"--webhook-url", localhostURL(s.Webhook.webhookAddress))
	s.installed = s.installed || err == nil
	return err
}

// withLoopbackOpen lets a CMPIssuer reach the test CA, unless the values say what is blocked.
func withLoopbackOpen(values Values) Values {
	const section = "namespacedIssuers"
	reach := Values{"blockedNetworks": []string{"169.254.0.0/16", "fe80::/10", "0.0.0.0/8", "::/128"}}
	if given, ok := values[section].(Values); ok {
		maps.Copy(reach, given)
	}
	opened := Values{}
	maps.Copy(opened, values)
	opened[section] = reach
	return opened
}

func (s *Sandbox) startChart(ctx context.Context) error {
	if err := s.Webhook.Start(ctx); err != nil {
		return err
	}
	return s.Controller.Start(ctx)
}

// Impersonate returns a configuration that acts as this user.
func (s *Sandbox) Impersonate(user string, groups ...string) *rest.Config {
	config := rest.CopyConfig(s.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: groups}
	return config
}
