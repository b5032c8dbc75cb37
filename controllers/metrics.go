package controllers

import (
	"cmp"
	"context"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/controllers/schedule"
	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// metrics is the Prometheus collector of all that concerns requests.
type metrics struct {
	outcomes, received, undelivered *prometheus.CounterVec
	revocations                     *prometheus.CounterVec
	latency                         *prometheus.HistogramVec
	panics                          prometheus.Counter
	active                          prometheus.Gauge

	inFlight, queued, pending, held *prometheus.Desc
	scheduler                       *schedule.Scheduler
	// sources add their waiting requests to the counts.
	sources []func(counts map[waiting]int)
}

func newMetrics(scheduler *schedule.Scheduler) *metrics {
	issuer := []string{"issuer"}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append([]string{"issuer"}, labels...))
	}
	return &metrics{
		scheduler:   scheduler,
		outcomes:    counter("cmp_issuer_outcomes_total", "Requests issued, failed, or newly pending for a reason.", "operation", "outcome", "reason"),
		received:    counter("cmp_issuer_certificates_received_total", "Certificates seen in the CA's responses."),
		undelivered: counter("cmp_issuer_certificates_undelivered_total", "Certificates that the CA issued and no request got. The log has each serial."),
		revocations: counter("cmp_issuer_revocations_total", "Revocations that ended, or are newly pending for a reason.", "trigger", "outcome", "reason"),
		latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "cmp_issuer_ca_exchange_duration_seconds", Help: "Time of one HTTP exchange with the CA, failed ones included.",
			Buckets: []float64{0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30},
		}, issuer),
		panics:   prometheus.NewCounter(prometheus.CounterOpts{Name: "cmp_issuer_panics_total", Help: "Turns that ended in a panic."}),
		active:   prometheus.NewGauge(prometheus.GaugeOpts{Name: "cmp_issuer_controller_active", Help: "1 while this replica leads and serves requests, otherwise 0."}),
		inFlight: prometheus.NewDesc("cmp_issuer_requests_in_flight", "Requests that hold one of the issuer's maxConcurrentRequests.", issuer, nil),
		queued:   prometheus.NewDesc("cmp_issuer_requests_queued", "Requests that wait for their turn at the issuer.", issuer, nil),
		pending:  prometheus.NewDesc("cmp_issuer_requests_pending", "Requests that wait for anything else, by reason.", []string{"issuer", "reason"}, nil),
		held:     prometheus.NewDesc("cmp_issuer_renewals_held", "Automatic renewals held back to stop a renewal storm.", issuer, nil),
	}
}

func (m *metrics) byIssuer() []*prometheus.MetricVec {
	return []*prometheus.MetricVec{m.outcomes.MetricVec, m.received.MetricVec, m.undelivered.MetricVec, m.revocations.MetricVec, m.latency.MetricVec}
}

func (m *metrics) forget(issuer client.ObjectKey) {
	for _, vector := range m.byIssuer() {
		vector.DeletePartialMatch(prometheus.Labels{"issuer": issuers.Label(issuer)})
	}
}

func outcomeName(outcome *signer.Outcome) string {
	switch {
	case outcome.Issued != nil:
		return "issued"
	case outcome.Problem.Final:
		return "failed"
	}
	return "pending"
}

// count counts an outcome, once it has been reported.
func (m *metrics) count(issuer client.ObjectKey, outcome *signer.Outcome) {
	var reason problem.Reason
	if outcome.Problem != nil {
		reason = outcome.Problem.Reason
	}
	m.outcomes.WithLabelValues(issuers.Label(issuer), string(outcome.Operation), outcomeName(outcome), string(reason)).Inc()
}

// Start implements manager.Runnable. A manager calls it once its caches are filled and it holds the Lease.
func (m *metrics) Start(ctx context.Context) error {
	m.active.Set(1)
	<-ctx.Done()
	m.active.Set(0)
	return nil
}

// countRevocation counts a revocation's outcome, once it has been reported.
func (m *metrics) countRevocation(issuer client.ObjectKey, when v1alpha1.RevocationCase, phase v1alpha1.RevocationPhase, reason problem.Reason) {
	m.revocations.WithLabelValues(issuers.Label(issuer), cmp.Or(string(when), "requested"), strings.ToLower(string(phase)), string(reason)).Inc()
}

// Describe implements prometheus.Collector.
func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, vector := range m.byIssuer() {
		vector.Describe(out)
	}
	for _, desc := range []*prometheus.Desc{m.panics.Desc(), m.active.Desc(), m.inFlight, m.queued, m.pending, m.held} {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	for _, vector := range m.byIssuer() {
		vector.Collect(out)
	}
	out <- m.panics
	out <- m.active
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	counts := map[waiting]int{}
	for _, source := range m.sources {
		source(counts)
	}
	for issuer, load := range m.scheduler.Loads() {
		label := issuers.Label(issuer)
		gauge(m.inFlight, load.InFlight, label)
		gauge(m.queued, counts[waiting{issuer, problem.Queued}], label)
		gauge(m.held, counts[waiting{issuer, problem.RenewalHeld}], label)
	}
	for waiting, count := range counts {
		if waiting.reason != problem.Queued && waiting.reason != problem.RenewalHeld {
			gauge(m.pending, count, issuers.Label(waiting.issuer), string(waiting.reason))
		}
	}
}
