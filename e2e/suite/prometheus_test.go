package suite

import (
	"context"
	"fmt"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
)

// Not parallel: it stops the controller. The webhook stays up, and must not pass for one.
func TestPrometheusFiresForAStoppedController(t *testing.T) {
	const down, withoutIssuer = "CMPIssuerControllerDown", "CMPIssuerRequestsWithoutIssuer"
	ns := cluster.Namespace(t)
	rules := alertRules(ns, "metrics.prometheusRule.alerts."+down+".for=1s", "metrics.prometheusRule.alerts."+withoutIssuer+".for=1s")
	prometheus, err := cluster.StartPrometheus(t.Context(), rules, metricsToken(ns))
	ns.Must(err)
	defer prometheus.Stop()
	await := func(query string, want int) {
		t.Helper()
		ns.Eventually(func() error {
			got, err := prometheus.Count(t.Context(), query)
			if err == nil && got != want {
				err = fmt.Errorf("%s has %d series, want %d", query, got, want)
			}
			return err
		})
	}
	firing := func(alert string) string { return `ALERTS{alertstate="firing", alertname="` + alert + `"}` }

	ns.Issuer(ns.CA()).Request("lost", func(r *harness.Request) { r.Spec.IssuerRef.Name = "misspelled" })
	await("up == 1", 2)
	await(firing(withoutIssuer), 1)
	await(firing(down), 0)

	ns.Must(cluster.Controller.Terminate(t.Context()))
	defer func() {
		if !cluster.Controller.Running() {
			ns.Must(cluster.Controller.Start(context.WithoutCancel(t.Context())))
		}
	}()
	await(firing(down), 1)
	ns.Must(cluster.Controller.Start(t.Context()))
	await(firing(down), 0)
}
