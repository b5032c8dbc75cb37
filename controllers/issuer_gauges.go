package controllers

import (
	"crypto/x509"
	"errors"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/signer"
)

// issuerGauges show issuers' conditions and expiries to Prometheus.
type issuerGauges struct{ condition, caExpiry, credentialExpiry *prometheus.GaugeVec }

func newIssuerGauges() *issuerGauges {
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, append([]string{"issuer"}, labels...))
	}
	return &issuerGauges{
		condition:        gauge("cmp_issuer_condition", "1 if the issuer's condition is true, otherwise 0.", "condition"),
		caExpiry:         gauge("cmp_issuer_ca_expiry_timestamp_seconds", "When the CA that signed the issuer's latest certificate expires."),
		credentialExpiry: gauge("cmp_issuer_credential_expiry_timestamp_seconds", "When one of the issuer's own certificates expires.", "credential"),
	}
}

func (g *issuerGauges) all() []*prometheus.GaugeVec {
	return []*prometheus.GaugeVec{g.condition, g.caExpiry, g.credentialExpiry}
}

func (g *issuerGauges) register() (err error) {
	for _, gauge := range g.all() {
		err = errors.Join(err, metrics.Registry.Register(gauge))
	}
	return err
}

func (g *issuerGauges) forget(issuer client.ObjectKey) {
	for _, gauge := range g.all() {
		gauge.DeletePartialMatch(prometheus.Labels{"issuer": signer.IssuerLabel(issuer)})
	}
}

func (g *issuerGauges) set(issuer client.ObjectKey, status *v1alpha1.IssuerStatus, authority *signer.Authority) {
	label := signer.IssuerLabel(issuer)
	for _, condition := range status.Conditions {
		value := 0.0
		if meta.IsStatusConditionTrue(status.Conditions, condition.Type) {
			value = 1
		}
		g.condition.WithLabelValues(label, condition.Type).Set(value)
	}
	if ca := status.IssuingCA; ca != nil {
		g.caExpiry.WithLabelValues(label).Set(float64(ca.NotAfter.Unix()))
	}
	if authority == nil {
		return
	}
	expiry := func(credential string, certificate *x509.Certificate) {
		if certificate == nil {
			g.credentialExpiry.DeleteLabelValues(label, credential)
		} else {
			g.credentialExpiry.WithLabelValues(label, credential).Set(float64(certificate.NotAfter.Unix()))
		}
	}
	expiry("protection", authority.ProtectionCertificate())
	expiry("tls_client", authority.TLSCertificate)
	// The last to expire: an old root is expected to run out beside its successor.
	expiry("trust_anchor", slices.MaxFunc(authority.Anchors, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }))
}
