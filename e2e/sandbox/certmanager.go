package sandbox

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509/pkix"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/client-go/util/cert"
)

const certManagerNamespace = "cert-manager"

// CertManager is cert-manager's controllers, webhook and CA injector as local processes, under
// the CRDs, ServiceAccounts and RBAC of cert-manager's own chart.
type CertManager struct {
	cluster              *Cluster
	controllers, webhook *process
}

// StartCertManager installs cert-manager in a cluster whose API server shares this machine's
// loopback interface. It runs until the Cluster is stopped.
func (c *Cluster) StartCertManager(ctx context.Context) (*CertManager, error) {
	m, err := c.launchCertManager(ctx)
	if err != nil {
		return nil, err
	}
	return m, m.awaitReady(ctx)
}

func (c *Cluster) launchCertManager(ctx context.Context) (*CertManager, error) {
	root, err := Root()
	if err != nil {
		return nil, err
	}
	chart := filepath.Join(root, ".tools", "charts", "cert-manager")
	if _, err := os.Stat(chart); err != nil {
		return nil, fmt.Errorf("cert-manager's chart is missing: run `make` in %s: %w", root, err)
	}
	address := freeAddress()
	err = c.helm(ctx, Values{
		"crds":            Values{"enabled": true},
		"replicaCount":    0,
		"webhook":         Values{"replicaCount": 0},
		"cainjector":      Values{"replicaCount": 0},
		"startupapicheck": Values{"enabled": false},
	}, "install", "cert-manager", chart, "--namespace", certManagerNamespace, "--create-namespace",
		"--disable-openapi-validation", "--webhook-url", localhostURL(address))
	if err != nil {
		return nil, err
	}

	m := &CertManager{cluster: c}
	if m.webhook, err = m.launch(ctx, "cert-manager-webhook", "webhook", address); err != nil {
		return nil, err
	}
	if _, err = m.launch(ctx, "cert-manager-cainjector", "cainjector"); err != nil {
		return nil, err
	}
	return m, m.StartControllers(ctx)
}

// StopControllers ends the Certificate controllers and the approver. The webhook stays up.
func (m *CertManager) StopControllers() { m.controllers.kill() }

// StartControllers starts them again, unless they are running.
func (m *CertManager) StartControllers(ctx context.Context) (err error) {
	if !m.controllers.running() {
		m.controllers, err = m.launch(ctx, "cert-manager", "controller")
	}
	return err
}

// StartGatewayShim starts the controller that makes Certificates for Gateways. Install their CRD first.
func (m *CertManager) StartGatewayShim(ctx context.Context) error {
	_, err := m.launch(ctx, "cert-manager", "gateway-shim")
	return err
}

func (m *CertManager) launch(ctx context.Context, account string, args ...string) (*process, error) {
	config, err := m.cluster.ServiceAccountConfig(ctx, certManagerNamespace, account)
	if err != nil {
		return nil, err
	}
	kubeconfig := filepath.Join(m.cluster.Dir, "accounts", account)
	if err := WriteKubeconfig(kubeconfig, config, certManagerNamespace); err != nil {
		return nil, err
	}
	return m.cluster.launch(account, "thirdparty", append([]string{"cert-manager"}, args...), []string{"KUBECONFIG=" + kubeconfig})
}

// awaitReady waits until the API server can call both the validating and the mutating webhook.
func (m *CertManager) awaitReady(ctx context.Context) error {
	body, err := probeRequest()
	if err != nil {
		return err
	}
	return m.webhook.await(ctx, func(ctx context.Context) error {
		return m.cluster.client.Discovery().RESTClient().Post().
			AbsPath("/apis/cert-manager.io/v1/namespaces", certManagerNamespace, "certificaterequests").
			Param("dryRun", "All").SetHeader("Content-Type", "application/json").MaxRetries(0).Body(body).Do(ctx).Error()
	})
}

func probeRequest() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	csr, err := cert.MakeCSR(key, &pkix.Name{CommonName: "probe"}, nil, nil)
	if err != nil {
		return nil, err
	}
	return fmt.Appendf(nil, `{"apiVersion": "cert-manager.io/v1", "kind": "CertificateRequest", "metadata": {"name": "probe"},
		"spec": {"issuerRef": {"name": "probe"}, "request": %q}}`, base64.StdEncoding.EncodeToString(csr)), nil
}
