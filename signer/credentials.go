package signer

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
	"github.com/cmp-issuer/cmp-issuer/validation"
)

// transports holds one connection pool for each TLS configuration, however many issuers use it.
var transports = lru.New(1024)

// LoadAuthority validates an issuer and reads its Secrets. What its owner can mend is a Problem.
func LoadAuthority(ctx context.Context, reader client.Reader, issuer v1alpha1.Issuer, releaseNamespace string) (*Authority, error) {
	spec, err := effectiveSpec(issuer)
	if err != nil {
		return nil, err
	}
	credentials, err := readCredentials(spec, func(name string) (*corev1.Secret, error) {
		return readSecret(ctx, reader, client.ObjectKey{Namespace: v1alpha1.SecretNamespace(issuer, releaseNamespace), Name: name})
	})
	if err != nil {
		return nil, err
	}
	return credentials.authority(spec)
}

func effectiveSpec(issuer v1alpha1.Issuer) (*v1alpha1.IssuerSpec, error) {
	if errs := validation.Issuer(issuer); len(errs) > 0 {
		return nil, blocked(ReasonInvalidSpec, "%s", pkicmp.Plain(errs.ToAggregate().Error(), 4000))
	}
	return issuer.GetSpec().Effective(), nil
}

// credentials are an issuer's Secrets by their role. Those that the spec does not name are nil.
type credentials struct {
	protection, trust, responders, tlsTrust, tlsClient *corev1.Secret
	protectionErr                                      error
}

func readCredentials(spec *v1alpha1.IssuerSpec, read func(name string) (*corev1.Secret, error)) (*credentials, error) {
	c := &credentials{}
	c.protection, c.protectionErr = read(protectionSecret(&spec.Protection))
	if c.protectionErr != nil && ReasonOf(c.protectionErr) == "" {
		return nil, c.protectionErr
	}
	var err error
	c.trust, err = read(spec.CMPTrust.CASecretRef.Name)
	if ref := spec.CMPTrust.SignerCertificatesSecretRef; ref != nil && err == nil {
		c.responders, err = read(ref.Name)
	}
	if settings := spec.Transport.TLS; settings != nil {
		if ref := settings.CASecretRef; ref != nil && err == nil {
			c.tlsTrust, err = read(ref.Name)
		}
		if ref := settings.ClientCertificateSecretRef; ref != nil && err == nil {
			c.tlsClient, err = read(ref.Name)
		}
	}
	return c, err
}

func protectionSecret(protection *v1alpha1.Protection) string {
	switch protection.Type {
	case v1alpha1.ProtectionPasswordBasedMac:
		return protection.PasswordBasedMac.SecretRef.Name
	case v1alpha1.ProtectionPBMAC1:
		return protection.PBMAC1.SecretRef.Name
	default:
		return protection.Signature.SecretRef.Name
	}
}

func (c *credentials) version() string {
	return string(ReasonOf(c.protectionErr)) + versionOf(c.protection, c.trust, c.responders, c.tlsTrust, c.tlsClient)
}

func versionOf(secrets ...*corev1.Secret) string {
	var version strings.Builder
	for _, secret := range secrets {
		if version.WriteByte('/'); secret != nil {
			version.WriteString(string(secret.UID) + "@" + secret.ResourceVersion)
		}
	}
	return version.String()
}

func (c *credentials) authority(spec *v1alpha1.IssuerSpec) (a *Authority, err error) {
	a = &Authority{Spec: spec, protectorErr: c.protectionErr}
	if a.Anchors, err = parseEntry(c.trust, spec.CMPTrust.CASecretRef.Key, keyfile.Certificates); err != nil {
		return nil, err
	}
	a.roots = keyfile.Pool(a.Anchors)
	if c.responders != nil {
		if a.responders, err = parseEntry(c.responders, spec.CMPTrust.SignerCertificatesSecretRef.Key, keyfile.Certificates); err != nil {
			return nil, err
		}
	}
	if err = c.connect(a); err != nil {
		return nil, err
	}
	if c.protection != nil {
		a.protector, a.protectorErr = c.protector(a)
	}

	known := slices.Concat(a.Anchors, a.responders)
	if signer, ok := a.protector.(*pkicmp.Signer); ok {
		known = append(known, signer.Chain...)
	}
	if a.recipient, err = pkicmp.ParseName(spec.Protocol.Recipient); err != nil {
		return nil, fmt.Errorf("recipient: %w", err)
	}
	a.recipient = spellRecipient(a.recipient, known)
	if spec.Protocol.Sender != "" {
		a.sender, err = pkicmp.ParseName(spec.Protocol.Sender)
	}
	return a, err
}

func (c *credentials) protector(a *Authority) (pkicmp.Protector, error) {
	switch protection := a.Spec.Protection; protection.Type {
	case v1alpha1.ProtectionPasswordBasedMac:
		algorithm := protection.PasswordBasedMac.Algorithm
		return c.mac(protection.PasswordBasedMac.SharedSecret, pkicmp.MACSuite{
			Derivation: hashOf(algorithm.OWF), HMAC: hashOf(algorithm.MAC), Iterations: int(*algorithm.IterationCount),
		})
	case v1alpha1.ProtectionPBMAC1:
		algorithm := protection.PBMAC1.Algorithm
		return c.mac(protection.PBMAC1.SharedSecret, pkicmp.MACSuite{
			PBMAC1: true, Derivation: hashOf(algorithm.PRF), HMAC: hashOf(algorithm.MAC), Iterations: int(*algorithm.IterationCount),
		})
	default:
		signature := protection.Signature
		signer, err := keyPair(c.protection, signature.PrivateKeyKey, signature.CertificateKey, signature.ChainKey)
		if err != nil {
			return nil, err
		}
		signer.Digest = a.Digest()
		return signer, nil
	}
}

func (c *credentials) mac(keys v1alpha1.SharedSecret, suite pkicmp.MACSuite) (pkicmp.Protector, error) {
	// The reference travels in the clear, and is stored in the transaction.
	const maxLength = 1024
	text := func(data []byte) ([]byte, error) {
		if data = keyfile.Text(data); len(data) == 0 || len(data) > maxLength {
			return nil, fmt.Errorf("it must hold 1 to %d bytes", maxLength)
		}
		return data, nil
	}
	mac := &pkicmp.MAC{Suite: suite}
	var err error
	if mac.Reference, err = parseEntry(c.protection, keys.ReferenceKey, text); err != nil {
		return nil, err
	}
	if mac.Secret, err = parseEntry(c.protection, keys.SecretKey, text); err != nil {
		return nil, err
	}
	return mac, mac.KeepSalt()
}

// keyPair reads a private key and, from each of the named entries, its certificate and chain.
func keyPair(secret *corev1.Secret, privateKeyKey string, certificateKeys ...string) (*pkicmp.Signer, error) {
	var certificates []*x509.Certificate
	for _, key := range slices.DeleteFunc(certificateKeys, func(key string) bool { return key == "" }) {
		more, err := parseEntry(secret, key, keyfile.Certificates)
		if err != nil {
			return nil, err
		}
		certificates = append(certificates, more...)
	}
	return parseEntry(secret, privateKeyKey, func(data []byte) (*pkicmp.Signer, error) {
		key, err := keyfile.PrivateKey(data)
		if err != nil {
			return nil, err
		}
		chain, err := keyfile.ChainOf(key, certificates)
		if err == nil && len(chain) > pkicmp.MaxCertificates {
			err = errors.New("it comes with more certificates than a message may carry; keep only its own chain")
		}
		return &pkicmp.Signer{Key: key, Chain: chain}, err
	})
}

// connect gives the authority its HTTP client.
func (c *credentials) connect(a *Authority) error {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	pool := versionOf(c.tlsTrust, c.tlsClient)
	if c.tlsTrust != nil {
		key := a.Spec.Transport.TLS.CASecretRef.Key
		anchors, err := parseEntry(c.tlsTrust, key, keyfile.Certificates)
		if err != nil {
			return err
		}
		config.RootCAs, pool = keyfile.Pool(anchors), pool+"/"+key
	}
	if c.tlsClient != nil {
		pair, err := keyPair(c.tlsClient, corev1.TLSPrivateKeyKey, corev1.TLSCertKey)
		if err != nil {
			return err
		}
		a.TLSCertificate = pair.Chain[0]
		// Offered whatever CAs the server lists: its refusal says more than our silence would.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &tls.Certificate{Certificate: rawOf(pair.Chain), PrivateKey: pair.Key}, nil
		}
	}
	transport, ok := transports.Get(pool)
	if !ok {
		transport = pkicmp.NewTransport(config)
		transports.Add(pool, transport)
	}
	a.Client = &pkicmp.Client{
		Transport:       transport.(http.RoundTripper),
		Timeout:         a.Spec.Endpoint.Timeout.Value(),
		MaxResponseSize: int64(*a.Spec.Endpoint.MaxResponseSize),
	}
	return nil
}
