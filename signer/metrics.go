package signer

import (
	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type metrics struct {
	outcomes *prometheus.CounterVec
	latency  *prometheus.HistogramVec

	inFlight, queued, pending, held *prometheus.Desc
}

func newMetrics() *metrics {
	issuer := []string{"issuer"}
	return &metrics{
		outcomes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "cmp_issuer_outcomes_total", Help: "Requests issued, failed, or newly pending for a reason.",
		}, []string{"issuer", "operation", "outcome", "reason"}),
		latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "cmp_issuer_ca_exchange_duration_seconds", Help: "Time of one HTTP exchange with the CA, failed ones included.",
			Buckets: []float64{0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30},
		}, issuer),
		inFlight: prometheus.NewDesc("cmp_issuer_requests_in_flight", "Requests that hold one of the issuer's maxConcurrentRequests.", issuer, nil),
		queued:   prometheus.NewDesc("cmp_issuer_requests_queued", "Requests that wait for one of the issuer's maxConcurrentRequests.", issuer, nil),
		pending:  prometheus.NewDesc("cmp_issuer_requests_pending", "Requests that wait for anything else, by reason.", []string{"issuer", "reason"}, nil),
		held:     prometheus.NewDesc("cmp_issuer_renewals_held", "Automatic renewals held back to stop a renewal storm.", issuer, nil),
	}
}

func (m *metrics) forget(issuer client.ObjectKey) {
	labels := prometheus.Labels{"issuer": IssuerLabel(issuer)}
	m.outcomes.DeletePartialMatch(labels)
	m.latency.DeletePartialMatch(labels)
}

// Name is "issued", "failed" or "pending".
func (o *Outcome) Name() string {
	switch {
	case o.Issued != nil:
		return "issued"
	case o.Problem.Final:
		return "failed"
	}
	return "pending"
}

// Count counts an outcome, once it has been reported.
func (s *Signer) Count(issuer client.ObjectKey, outcome *Outcome) {
	var reason Reason
	if outcome.Problem != nil {
		reason = outcome.Problem.Reason
	}
	s.metrics.outcomes.WithLabelValues(IssuerLabel(issuer), string(outcome.Operation), outcome.Name(), string(reason)).Inc()
}

// Describe implements prometheus.Collector.
func (s *Signer) Describe(out chan<- *prometheus.Desc) {
	m := s.metrics
	m.outcomes.Describe(out)
	m.latency.Describe(out)
	for _, desc := range []*prometheus.Desc{m.inFlight, m.queued, m.pending, m.held} {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (s *Signer) Collect(out chan<- prometheus.Metric) {
	m := s.metrics
	m.outcomes.Collect(out)
	m.latency.Collect(out)
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	for issuer, load := range s.loads() {
		label := IssuerLabel(issuer)
		gauge(m.inFlight, load.inFlight, label)
		gauge(m.queued, load.queued, label)
		gauge(m.held, load.pending[ReasonRenewalHeld], label)
		for reason, count := range load.pending {
			if reason != ReasonRenewalHeld {
				gauge(m.pending, count, label, string(reason))
			}
		}
	}
}

type load struct {
	inFlight, queued int
	pending          map[Reason]int
}

func (s *Signer) loads() map[client.ObjectKey]load {
	s.mu.Lock()
	defer s.mu.Unlock()
	loads := make(map[client.ObjectKey]load, len(s.issuers))
	for _, issuer := range s.issuers {
		inFlight, queued := issuer.slots.usage()
		loads[issuer.key] = load{inFlight, queued, map[Reason]int{}}
	}
	for _, session := range s.sessions {
		if load, ok := loads[session.waitsAt.key]; ok && session.waitsFor != "" && session.waitsFor != ReasonQueued {
			load.pending[session.waitsFor]++
		}
	}
	return loads
}
