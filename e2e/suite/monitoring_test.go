package suite

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// rendered is one template of the chart, with its value turned on and with further settings.
func rendered(ns *harness.Namespace, template, value string, settings ...string) []byte {
	ns.T.Helper()
	out, err := cluster.Command(ns.T.Context(), "helm", "template", "../../charts/cmp-issuer", "--kube-version=1.34.0",
		"--set", strings.Join(append(settings, value+"=true"), ","), "--show-only", "templates/"+template).Output()
	ns.Must(err)
	return out
}

func alertRules(ns *harness.Namespace, settings ...string) []byte {
	var rule struct{ Spec json.RawMessage }
	ns.Must(yaml.Unmarshal(rendered(ns, "monitoring-alerts.yaml", "metrics.prometheusRule.enabled", settings...), &rule))
	return rule.Spec
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	ns, dir := cluster.Namespace(t), t.TempDir()
	rules := alertRules(ns)
	tests, err := os.ReadFile("testdata/alerts_test.yaml")
	ns.Must(err)
	ns.Must(os.WriteFile(filepath.Join(dir, "rules.yaml"), rules, 0o600))
	ns.Must(os.WriteFile(filepath.Join(dir, "tests.yaml"), tests, 0o600))
	if out, err := cluster.Command(t.Context(), "promtool", "test", "rules", filepath.Join(dir, "tests.yaml")).CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, out)
	}
	for _, alert := range regexp.MustCompile(`"alert":"(\w+)"`).FindAllSubmatch(rules, -1) {
		if !strings.Contains(string(tests), "alertname: "+string(alert[1])+"\n") {
			t.Errorf("alert %s has no test", alert[1])
		}
	}
}

func scrape(ns *harness.Namespace, token string) (status int, body string) {
	request, err := http.NewRequestWithContext(ns.T.Context(), http.MethodGet, "https://"+cluster.Controller.MetricsAddress+"/metrics", nil)
	ns.Must(err)
	request.Header.Set("Authorization", "Bearer "+token)
	request.Close = true
	ns.Eventually(func() error { // The metrics server may start after the process is ready.
		response, err := (&http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}).RoundTrip(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		data, err := io.ReadAll(response.Body)
		status, body = response.StatusCode, string(data)
		return err
	})
	return status, body
}

func tokenOf(ns *harness.Namespace, account string) string {
	ns.Create(&corev1.ServiceAccount{ObjectMeta: ns.Meta(account)})
	config, err := cluster.ServiceAccountConfig(ns.T.Context(), ns.Name, account)
	ns.Must(err)
	return config.BearerToken
}

// metricsToken is that of a new account with the chart's role for reading metrics.
func metricsToken(ns *harness.Namespace) string {
	ns.Create(&rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: ns.Name},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: sandbox.Release + "-metrics-reader"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: ns.Name, Name: "prometheus"}},
	})
	return tokenOf(ns, "prometheus")
}

func TestMetricsAndLogs(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	token := metricsToken(ns)
	for who, token := range map[string]string{"nobody": "", "an account without the role": tokenOf(ns, "other")} {
		if status, _ := scrape(ns, token); status != http.StatusUnauthorized && status != http.StatusForbidden {
			t.Errorf("%s got HTTP %d", who, status)
		}
	}

	ca := ns.CA()
	issuer := ns.Issuer(ca, harness.Signature)
	issued := issuer.Request("issued")
	issued.WaitIssued()
	ca.Configure(func(b *testca.Behavior) {
		b.Before = func(x *testca.Exchange) { x.Reject(pkicmp.BadCertTemplate, "no") }
	})
	issuer.Request("rejected").WaitFailed()
	ca.Configure(func(b *testca.Behavior) { b.Before, b.DelayEnrollment, b.CheckAfter = nil, testca.Forever, 60 })
	issuer.Request("waiting").WaitPending()
	ns.Create(&v1alpha1.CMPRevocation{ObjectMeta: ns.Meta("unrecorded"), Spec: v1alpha1.RevocationSpec{SerialNumber: "0123456789"}})

	label := fmt.Sprintf(`issuer="%s/%s"`, ns.Name, issuer.GetName())
	var metrics string
	ns.Eventually(func() error {
		_, metrics = scrape(ns, token)
		for _, line := range []string{
			`cmp_issuer_outcomes_total{` + label + `,operation="P10CR",outcome="issued",reason=""} 1`,
			`cmp_issuer_outcomes_total{` + label + `,operation="P10CR",outcome="failed",reason="RejectedByCA"} 1`,
			`cmp_issuer_requests_pending{` + label + `,reason="WaitingForCA"} 1`,
			`cmp_issuer_ca_exchange_duration_seconds_count{` + label + `} 5`,
			`cmp_issuer_controller_active 1`,
			`cmp_issuer_requests_in_flight{` + label + `} 0`,
			`cmp_issuer_condition{condition="Ready",` + label + `} 1`,
			fmt.Sprintf(`cmp_issuer_ca_expiry_timestamp_seconds{%s} %g`, label, float64(ca.Intermediate().Certificate().NotAfter.Unix())),
			fmt.Sprintf(`cmp_issuer_credential_expiry_timestamp_seconds{credential="protection",%s} %g`, label, float64(ca.Client.Certificate().NotAfter.Unix())),
		} {
			if !strings.Contains(metrics, line+"\n") {
				return fmt.Errorf("the metrics lack %s", line)
			}
		}
		if !strings.Contains(metrics, `reason="NotRecorded"}`) {
			return errors.New("the metrics lack the revocation")
		}
		return nil
	})

	for source, queries := range map[string][]string{"dashboard": dashboardQueries(ns), "alert rules": {string(alertRules(ns))}} {
		for _, query := range queries {
			names := regexp.MustCompile(`\b(cmp_issuer|workqueue)_\w+`).FindAllString(query, -1)
			if len(names) == 0 {
				t.Errorf("the %s: %s names none of our metrics", source, query)
			}
			for _, name := range names {
				if !regexp.MustCompile("\n" + name + "[{ ]").MatchString(metrics) {
					t.Errorf("the %s: metric %s does not exist", source, name)
				}
			}
		}
	}

	var lines []string
	for _, line := range ns.ControllerLog() {
		if strings.Contains(line, `"name":"issued"`) {
			lines = append(lines, line)
		}
	}
	id := ca.Ledger.Enrollments()[0].TransactionID
	malformed := func(line string) bool {
		return !json.Valid([]byte(line)) || !strings.Contains(line, `"transactionID":"`+id+`"`)
	}
	if len(lines) != 2 || slices.ContainsFunc(lines, malformed) {
		t.Errorf("want one JSON line for the receipt and one for the outcome, each with transaction %s; got %q", id, lines)
	}
}

func dashboardQueries(ns *harness.Namespace) (queries []string) {
	var configMap corev1.ConfigMap
	ns.Must(yaml.Unmarshal(rendered(ns, "monitoring-dashboard.yaml", "metrics.dashboard.enabled"), &configMap))
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	ns.Must(json.Unmarshal([]byte(configMap.Data["cmp-issuer.json"]), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	if len(queries) == 0 {
		ns.T.Fatal("the dashboard has no queries")
	}
	return queries
}
