package webhooks

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	servertls "github.com/cert-manager/cert-manager/pkg/server/tls"
	"github.com/cert-manager/cert-manager/pkg/server/tls/authority"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// RBAC cannot limit a create to one name: the chart's admission policy does.

// +kubebuilder:rbac:namespace=cmp-issuer-system,groups="",resources=secrets,verbs=create
// +kubebuilder:rbac:namespace=cmp-issuer-system,groups="",resources=secrets,resourceNames=cmp-issuer-webhook-ca,verbs=get;list;watch;update
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=mutatingwebhookconfigurations;validatingwebhookconfigurations,resourceNames=cmp-issuer-webhook,verbs=get

// Serving is the webhook's TLS identity: a certificate from a CA that the replicas make and renew
// in a Secret, and that cert-manager's cainjector copies into the webhook configurations.
type Serving struct {
	// CASecret holds the CA.
	CASecret client.ObjectKey
	// Configuration names both the mutating and the validating webhook configuration.
	Configuration string
	// DNSNames are the names by which the API server calls.
	DNSNames []string

	source  servertls.DynamicSource
	trusted atomic.Bool
}

// Configure is an option for the webhook server's TLS.
func (s *Serving) Configure(config *tls.Config) { config.GetCertificate = s.source.GetCertificate }

// AddTo has the manager keep the certificate, and report ready only once the API server trusts it.
func (s *Serving) AddTo(manager ctrl.Manager) error {
	s.source.DNSNames = s.DNSNames
	s.source.RetryInterval = 200 * time.Millisecond
	s.source.Authority = &authority.DynamicAuthority{
		SecretNamespace: s.CASecret.Namespace,
		SecretName:      s.CASecret.Name,
		CommonName:      s.CASecret.Name,
		RESTConfig:      manager.GetConfig(),
	}
	return errors.Join(
		manager.Add(&s.source),
		manager.AddReadyzCheck("listening", manager.GetWebhookServer().StartedChecker()),
		manager.AddReadyzCheck("ca-injected", func(probe *http.Request) error {
			// Later gaps, as when the CA is renewed, would take every replica out at once.
			if s.trusted.Load() {
				return nil
			}
			err := s.checkInjected(probe.Context(), manager.GetAPIReader())
			if s.trusted.Store(err == nil); err != nil {
				ctrl.Log.Info("Not ready yet", "cause", err.Error()) // The response to a probe withholds it.
			}
			return err
		}))
}

func (s *Serving) checkInjected(ctx context.Context, reader client.Reader) error {
	certificate, err := s.source.GetCertificate(nil)
	if err != nil {
		return err
	}
	var mutating registrationv1.MutatingWebhookConfiguration
	var validating registrationv1.ValidatingWebhookConfiguration
	key := client.ObjectKey{Name: s.Configuration}
	if err := errors.Join(reader.Get(ctx, key, &mutating), reader.Get(ctx, key, &validating)); err != nil {
		return err
	}
	bundles := map[string][]byte{}
	for _, webhook := range mutating.Webhooks {
		bundles[webhook.Name] = webhook.ClientConfig.CABundle
	}
	for _, webhook := range validating.Webhooks {
		bundles[webhook.Name] = webhook.ClientConfig.CABundle
	}
	for name, bundle := range bundles {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(bundle)
		if _, err := certificate.Leaf.Verify(x509.VerifyOptions{Roots: roots}); err != nil {
			return fmt.Errorf("webhook %s does not carry the CA of Secret %s yet; cert-manager's cainjector must be running: %w", name, s.CASecret, err)
		}
	}
	return nil
}
