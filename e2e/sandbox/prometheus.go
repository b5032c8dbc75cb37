package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Prometheus is a real server that scrapes the first replica of the controller and of the webhook.
type Prometheus struct {
	address string
	process *process
}

const prometheusConfig = `global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [rules.yaml]
scrape_configs:
  - job_name: cmp-issuer
    scheme: https
    authorization: {credentials: %q}
    tls_config: {ca_file: ca.crt, server_name: cmp-issuer-metrics.cmp-issuer-system.svc}
    static_configs: [{targets: [%q, %q]}]
`

// StartPrometheus evaluates these rules on what it can scrape with the token.
func (s *Sandbox) StartPrometheus(ctx context.Context, rules []byte, token string) (*Prometheus, error) {
	ca, err := s.client.CoreV1().Secrets(Namespace).Get(ctx, Release+"-metrics-ca", metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(s.Dir, "prometheus-")
	if err != nil {
		return nil, err
	}
	config := filepath.Join(dir, "prometheus.yaml")
	if err := errors.Join(
		os.WriteFile(config, fmt.Appendf(nil, prometheusConfig, token, s.Controller.MetricsAddress, s.Webhook.MetricsAddress), 0o600),
		os.WriteFile(filepath.Join(dir, "rules.yaml"), rules, 0o600),
		os.WriteFile(filepath.Join(dir, "ca.crt"), ca.Data["ca.crt"], 0o600),
	); err != nil {
		return nil, err
	}
	p := &Prometheus{address: freeAddress()}
	args := []string{"--config.file=" + config, "--storage.tsdb.path=" + filepath.Join(dir, "data"), "--web.listen-address=" + p.address}
	if p.process, err = s.launch("prometheus", "prometheus", args, nil); err != nil {
		return nil, err
	}
	return p, p.process.await(ctx, httpOK("http://"+p.address+"/-/ready"))
}

// Stop ends the server.
func (p *Prometheus) Stop() { p.process.kill() }

// Count returns how many series a PromQL query has now.
func (p *Prometheus) Count(ctx context.Context, query string) (int, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.address+"/api/v1/query?query="+url.QueryEscape(query), nil)
	if err != nil {
		return 0, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	var reply struct {
		Error string
		Data  struct{ Result []json.RawMessage }
	}
	if err = json.NewDecoder(response.Body).Decode(&reply); reply.Error != "" {
		err = errors.New(reply.Error)
	}
	return len(reply.Data.Result), err
}
