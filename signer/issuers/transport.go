package issuers

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
)

// transport returns the connection pool of the issuer's TLS settings, and its client certificate.
// Issuers with the same settings share one.
func (r *Registry) transport(issuer v1alpha1.Issuer, spec *v1alpha1.IssuerSpec, in *inputs, lease *lease) (_ http.RoundTripper, _ *x509.Certificate, err error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if settings := spec.Transport.TLS; settings != nil && settings.MaxVersion == v1alpha1.TLSVersion12 {
		config.MaxVersion = tls.VersionTLS12
	}
	guarded := issuer.IssuerKind() != v1alpha1.ClusterIssuerKind
	content := [][]byte{fmt.Appendf(nil, "transport %t %d", guarded, config.MaxVersion), nil}

	var anchors *trust.Bundle
	if in.tlsAnchors != nil {
		if anchors, err = parseEntry(in.tlsAnchors, in.tlsAnchorsKey, lease.bundle); err != nil {
			return nil, nil, err
		}
		content[1] = in.tlsAnchors.data[in.tlsAnchorsKey]
	}
	var certificate *x509.Certificate
	if in.tlsClient != nil {
		keys := &v1alpha1.SignatureProtection{CertificateKey: corev1.TLSCertKey, PrivateKeyKey: corev1.TLSPrivateKeyKey, PasswordKey: "password"}
		pair, err := readKeyPair(in.tlsClient, keys, lease)
		if err != nil {
			return nil, nil, err
		}
		certificate = pair.Chain[0]
		offered := &tls.Certificate{Certificate: pkicmp.RawCertificates(pair.Chain), PrivateKey: r.largeKeys.limit(pair.Key)}
		// Offered whatever CAs the server lists: its refusal says more than our silence would.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return offered, nil }
		// A front end that wants the certificate for one path asks once it has seen the request.
		config.Renegotiation = tls.RenegotiateOnceAsClient
		content = append(content, offered.Certificate...)
	}
	transport, err := share(lease, digestOf(content...), 0, func() (http.RoundTripper, error) {
		if anchors != nil {
			config.RootCAs = keyfile.Pool(anchors.Certificates)
		}
		if r.Transport != nil {
			return r.Transport, nil
		}
		transport := pkicmp.NewTransport(config)
		if guarded {
			r.Reach.Guard(transport)
		}
		return transport, nil
	})
	return fence{next: transport, leading: r.Leading}, certificate, err
}
