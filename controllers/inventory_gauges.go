package controllers

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/controllers/records"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
)

var (
	recordsDesc    = prometheus.NewDesc("cmp_issuer_inventory_records", "IssuedCertificates.", []string{"issuer"}, nil)
	unfinishedDesc = prometheus.NewDesc("cmp_issuer_revocations_unfinished",
		"CMPRevocations that wait or have failed while their certificate may still be valid, by reason.", []string{"issuer", "reason"}, nil)
)

// inventoryGauges is the Prometheus collector of what the caches hold of records and revocations.
type inventoryGauges struct{ *cluster }

// Describe implements prometheus.Collector.
func (inventoryGauges) Describe(out chan<- *prometheus.Desc) {
	out <- recordsDesc
	out <- unfinishedDesc
}

// Collect implements prometheus.Collector. A replica that does not lead has listed no records, and reports nothing.
func (g inventoryGauges) Collect(out chan<- prometheus.Metric) {
	select {
	case <-g.inventory.listed:
	default:
		return
	}
	byIssuer := map[client.ObjectKey]int{}
	for _, e := range g.inventory.All() {
		byIssuer[e.Scope().Issuer]++
	}
	// Records outlive their issuer, but its series do not.
	label := func(issuer client.ObjectKey) string {
		if !g.exists(context.Background(), issuer) {
			return ""
		}
		return issuers.Label(issuer)
	}
	byLabel := map[string]int{}
	for issuer, count := range byIssuer {
		byLabel[label(issuer)] += count
	}
	for issuer, count := range byLabel {
		out <- prometheus.MustNewConstMetric(recordsDesc, prometheus.GaugeValue, float64(count), issuer)
	}

	revocations, unfinished := &v1alpha1.CMPRevocationList{}, map[[2]string]int{}
	_ = g.client.List(context.Background(), revocations, client.UnsafeDisableDeepCopy) // This fails only once the cache has stopped.
	for i := range revocations.Items {
		revocation := &revocations.Items[i]
		if condition := meta.FindStatusCondition(revocation.Status.Conditions, v1alpha1.ConditionRevoked); condition != nil && g.mayBeValid(revocation) {
			unfinished[[2]string{label(targetIssuer(revocation)), condition.Reason}]++
		}
	}
	for labels, count := range unfinished {
		out <- prometheus.MustNewConstMetric(unfinishedDesc, prometheus.GaugeValue, float64(count), labels[:]...)
	}
}

// mayBeValid is also true if the revocation has found no record, since someone believes that there is a certificate.
func (g inventoryGauges) mayBeValid(revocation *v1alpha1.CMPRevocation) bool {
	target := revocation.Status.Target
	if target == nil {
		return true
	}
	key := records.Key{Namespace: revocation.Namespace, Name: target.RecordName}
	if target.IssuerRef.Kind == v1alpha1.ClusterIssuerKind {
		key.Namespace = g.options.Namespace
	}
	e := g.inventory.Get(key)
	return e != nil && !e.Revoked && time.Now().Before(e.NotAfter())
}
