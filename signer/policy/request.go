// Package policy says what may be asked of a CA, and whether a certificate is what was asked.
// The signer, the webhook and the plugin all judge by it.
package policy

import (
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"slices"
	"time"

	"github.com/cert-manager/cert-manager/pkg/util/pki"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// Request is what an approver saw.
type Request struct {
	// PEM is the PKCS #10 request.
	PEM    []byte
	IsCA   bool
	Usages Usages
	// Duration is the lifetime asked for, or zero.
	Duration time.Duration
	// CertProfile is the value of the annotation that chooses one, or empty.
	CertProfile string
	// Namespace is nil for a Kubernetes CSR.
	Namespace *Namespace
	Kubelet   KubeletRole
	// Credential is the issuer's signing certificate, if the request has been shown to renew it.
	Credential *x509.Certificate
}

// Usages are key usages and extended key usages.
type Usages struct {
	Key      x509.KeyUsage
	Extended []x509.ExtKeyUsage
}

// Rules are an issuer's side of policy.
type Rules struct {
	v1alpha1.Policy
	// Shared is true for a cluster issuer.
	Shared bool
	// AllowsCA is the effective value of allowCA.
	AllowsCA bool
	// ReservedAs says whose subject a name is, if it is a responder's or the issuer's own, or returns "".
	ReservedAs func(pkicmp.Name) string
	// Kubelet is the role that the issuer is set aside for, if any.
	Kubelet KubeletRole
	// GuardSystemNames is true while cmp-issuer signs certificates that the API server trusts.
	GuardSystemNames bool
}

// Identity is what a certificate or a request names.
type Identity struct {
	Subject pkicmp.Name
	// AltNames are as [pkicmp.AltNames] gives them.
	AltNames []string
}

// IdentityOf returns a certificate's names.
func IdentityOf(certificate *x509.Certificate) (Identity, error) {
	altNames, err := pkicmp.AltNames(certificate.Extensions)
	return Identity{Subject: certificate.RawSubject, AltNames: altNames}, err
}

// CSR is a PKCS #10 request whose signature verifies.
type CSR struct {
	*x509.CertificateRequest
	Names Identity

	isCA        bool
	usages      Usages
	otherUsages []asn1.ObjectIdentifier
}

// ParseCSR returns a final Problem for a request that cannot be used.
func ParseCSR(encoded []byte) (*CSR, error) {
	csr, err := parseCSR(encoded)
	if err != nil {
		return nil, problem.Failed(problem.InvalidRequest, "the CSR cannot be used: %s", pkicmp.Plain(err.Error(), 300))
	}
	return csr, nil
}

func parseCSR(encoded []byte) (*CSR, error) {
	request, err := pki.DecodeX509CertificateRequestBytes(encoded)
	if err != nil {
		return nil, err
	}
	if key, ok := request.PublicKey.(*rsa.PublicKey); len(request.Raw) > trust.MaxCertificateSize || ok && key.N.BitLen() > pkicmp.MaxRSABits {
		return nil, fmt.Errorf("it is over %d bytes long, or its RSA key has over %d bits", trust.MaxCertificateSize, pkicmp.MaxRSABits)
	}
	if request.PublicKey == nil {
		return nil, trust.UnsupportedKey(request.RawSubjectPublicKeyInfo)
	}
	if err := pkicmp.VerifyCSR(request); err != nil {
		return nil, err
	}
	csr := &CSR{CertificateRequest: request, Names: Identity{Subject: request.RawSubject}}
	csr.Names.AltNames, err = pkicmp.AltNames(request.Extensions)
	for _, extension := range request.Extensions {
		switch {
		case err != nil:
		case extension.Id.Equal(pki.OIDExtensionBasicConstraints):
			csr.isCA, _, err = pki.UnmarshalBasicConstraints(extension.Value)
		case extension.Id.Equal(pki.OIDExtensionKeyUsage):
			csr.usages.Key, err = pki.UnmarshalKeyUsage(extension.Value)
		case extension.Id.Equal(pki.OIDExtensionExtendedKeyUsage):
			csr.usages.Extended, csr.otherUsages, err = pki.UnmarshalExtKeyUsage(extension.Value)
		}
	}
	return csr, err
}

func findExtension(extensions []pkix.Extension, id asn1.ObjectIdentifier) *pkix.Extension {
	if i := slices.IndexFunc(extensions, func(extension pkix.Extension) bool { return extension.Id.Equal(id) }); i >= 0 {
		return &extensions[i]
	}
	return nil
}
