package controllers

import (
	"crypto/x509"
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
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

func (g *issuerGauges) register(registry prometheus.Registerer) (err error) {
	for _, gauge := range g.all() {
		err = errors.Join(err, registry.Register(gauge))
	}
	return err
}

func (g *issuerGauges) forget(issuer client.ObjectKey) {
	for _, gauge := range g.all() {
		gauge.DeletePartialMatch(prometheus.Labels{"issuer": issuers.Label(issuer)})
	}
}

func (g *issuerGauges) set(key client.ObjectKey, status *v1alpha1.IssuerStatus, issuer *issuers.Issuer) {
	label := issuers.Label(key)
	for _, conditionType := range conditionTypes {
		switch condition := meta.FindStatusCondition(status.Conditions, conditionType); {
		case condition == nil, conditionType == v1alpha1.ConditionAccepted && condition.Status == metav1.ConditionUnknown:
			g.condition.DeleteLabelValues(label, conditionType)
		case condition.Status == metav1.ConditionTrue:
			g.condition.WithLabelValues(label, conditionType).Set(1)
		default:
			g.condition.WithLabelValues(label, conditionType).Set(0)
		}
	}
	if ca := status.IssuingCA; ca != nil {
		g.caExpiry.WithLabelValues(label).Set(float64(ca.NotAfter.Unix()))
	}
	if issuer == nil {
		return
	}
	expiry := func(credential string, certificate *x509.Certificate) {
		if certificate == nil {
			g.credentialExpiry.DeleteLabelValues(label, credential)
		} else {
			g.credentialExpiry.WithLabelValues(label, credential).Set(float64(certificate.NotAfter.Unix()))
		}
	}
	expiry("protection", issuer.ProtectionCertificate())
	expiry("tls_client", issuer.TLSCertificate)
	expiry("trust_anchor", issuer.LastAnchor())
}
