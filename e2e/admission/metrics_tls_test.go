package admission

import (
	"crypto/tls"
	"crypto/x509"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
)

func TestBothPodsServeMetricsUnderTheCAInTheSecret(t *testing.T) {
	t.Parallel()
	for _, replica := range []*sandbox.Replica{box.Controller, box.Webhook} {
		eventually(t, func() error {
			var secret corev1.Secret
			must(t, admin.Get(t.Context(), client.ObjectKey{Namespace: sandbox.Namespace, Name: "cmp-issuer-metrics-ca"}, &secret))
			roots := x509.NewCertPool()
			roots.AppendCertsFromPEM(secret.Data["ca.crt"])
			dialer := tls.Dialer{Config: &tls.Config{RootCAs: roots, ServerName: "cmp-issuer-metrics.cmp-issuer-system.svc"}}
			connection, err := dialer.DialContext(t.Context(), "tcp", replica.MetricsAddress)
			if err != nil {
				return err
			}
			return connection.Close()
		})
	}
}
