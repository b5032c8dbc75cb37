package charts

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

type alertRule struct {
	Alert, Expr, For string
	Labels           struct{ Severity string }
}

func alertValues(alerts string) string {
	return "metrics: {prometheusRule: {enabled: true, alerts: {" + alerts + "}}}"
}

func alertRules(t *testing.T, alerts string) map[string]alertRule {
	t.Helper()
	var object struct {
		Spec struct{ Groups []struct{ Rules []alertRule } }
	}
	if err := yaml.Unmarshal([]byte(renderUsual(t, alertValues(alerts))["PrometheusRule/cmp-issuer"]), &object); err != nil {
		t.Fatal(err)
	}
	rules := map[string]alertRule{}
	for _, rule := range object.Spec.Groups[0].Rules {
		rules[rule.Alert] = rule
	}
	return rules
}

func TestValuesChangeSingleAlerts(t *testing.T) {
	t.Parallel()
	want := alertRules(t, "")
	got := alertRules(t, `CMPIssuerLifetimesCapped: {enabled: false}, CMPIssuerRequestsFailed: {threshold: 5},
  CMPIssuerCAExpiresSoon: {threshold: 30, for: 1h30m, severity: page}, CMPIssuerCredentialExpiresSoon: {threshold: 0.5}`)

	delete(want, "CMPIssuerLifetimesCapped")
	for name, change := range map[string]func(*alertRule){
		"CMPIssuerRequestsFailed":        func(r *alertRule) { r.Expr = strings.TrimSuffix(r.Expr, "> 0\n") + "> 5" },
		"CMPIssuerCredentialExpiresSoon": func(r *alertRule) { r.Expr = strings.TrimSuffix(r.Expr, "< 14") + "< 0.5" },
		"CMPIssuerCAExpiresSoon": func(r *alertRule) {
			r.Expr, r.For, r.Labels.Severity = strings.TrimSuffix(r.Expr, "< 7")+"< 30", "1h30m", "page"
		},
	} {
		rule := want[name]
		change(&rule)
		want[name] = rule
	}
	if len(got) != len(want) {
		t.Errorf("got %d alerts, want %d", len(got), len(want))
	}
	for name, rule := range want {
		if got[name] != rule {
			t.Errorf("got %+v, want %+v", got[name], rule)
		}
	}
}

func TestMistakesInAlertsAreRefused(t *testing.T) {
	t.Parallel()
	for alerts, want := range map[string]string{
		"CAExpiresSoon: {threshold: 30}":       "is no alert: choose from CMPIssuerControllerDown, ",
		"CMPIssuerNotReady: {threshold: 3}":    "has no threshold",
		"CMPIssuerNotReady: {for: 10 minutes}": "does not match pattern",
	} {
		if output, err := template(t, "cmp-issuer", "default", alertValues(alerts)); err == nil || !strings.Contains(output, want) {
			t.Errorf("%s: want an error with %q, got %.300s", alerts, want, output)
		}
	}
}
