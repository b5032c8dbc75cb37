package main

import (
	"context"
	"crypto/tls"
	"errors"
	"time"

	servertls "github.com/cert-manager/cert-manager/pkg/server/tls"
	"github.com/cert-manager/cert-manager/pkg/server/tls/authority"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

const (
	// metricsCALifetime is long because a Prometheus without the operator holds a copy of the CA.
	metricsCALifetime = 10 * 365 * 24 * time.Hour
	// firstCertificateWait is how long a scrape just after the start waits for the certificate.
	firstCertificateWait = 5 * time.Second
	certificateRetry     = 200 * time.Millisecond
)

// metricsOptions say where /metrics is served, and under which certificate.
type metricsOptions struct {
	address, caSecret, dnsName string
}

func (o *metricsOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.address, "metrics-address", ":8443", "host:port for /metrics, over HTTPS with authentication; 0 turns it off")
	flags.StringVar(&o.caSecret, "metrics-ca-secret", "", "the Secret, in --namespace, in which to keep a CA for /metrics; without it the certificate is self-signed")
	flags.StringVar(&o.dnsName, "metrics-dns-name", "localhost", "the name in a certificate from that CA")
}

// server returns the server's options, and whatever has to run to keep its certificate.
func (o *metricsOptions) server(config *rest.Config, namespace string) (metricsserver.Options, []manager.Runnable) {
	server := metricsserver.Options{BindAddress: o.address, SecureServing: true, FilterProvider: filters.WithAuthenticationAndAuthorization}
	if o.caSecret == "" {
		return server, nil
	}
	source := &servertls.DynamicSource{DNSNames: []string{o.dnsName}, RetryInterval: certificateRetry, Authority: &authority.DynamicAuthority{
		SecretNamespace: namespace, SecretName: o.caSecret, CommonName: o.caSecret, CADuration: metricsCALifetime, RESTConfig: config,
	}}
	// Readiness does not wait for the certificate, so that trouble with metrics stops nothing else.
	awaitCertificate := func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		issued := func(context.Context) (bool, error) { return source.Healthy(), nil }
		if wait.PollUntilContextTimeout(hello.Context(), certificateRetry, firstCertificateWait, true, issued) != nil {
			return nil, errors.New("there is no certificate for /metrics: helm upgrade restores Secret " + o.caSecret + " if it was deleted")
		}
		return source.GetCertificate(hello)
	}
	server.TLSOpts = append(server.TLSOpts, func(config *tls.Config) { config.GetCertificate = awaitCertificate })
	return server, []manager.Runnable{source}
}
