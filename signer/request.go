package signer

import (
	"crypto/x509"
	"encoding/asn1"
	"slices"
	"strings"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// Request is an approved request for a certificate. Exactly one of its first two fields is set.
type Request struct {
	CertificateRequest *cmapi.CertificateRequest
	SigningRequest     *certificatesv1.CertificateSigningRequest

	// Certificate is the one that the CertificateRequest's controlling owner names, if it exists.
	Certificate *cmapi.Certificate
	Issuer      v1alpha1.Issuer

	// Wake asks for another call of Sign, when a request that was Queued can go ahead.
	Wake func()
	// Notify tells the request's owner of a choice made on the way.
	Notify func(Note)
	// Yield is called when the CA is slow to answer, so that other work can take the caller's place.
	Yield func()
}

// Issued is a certificate, accepted and ready to deliver.
type Issued struct {
	// Chain is the leaf, its intermediates, and the anchor from cmpTrust.
	Chain []*x509.Certificate
	Notes []Note
}

func (r *Request) meta() *metav1.ObjectMeta {
	if r.SigningRequest != nil {
		return &r.SigningRequest.ObjectMeta
	}
	return &r.CertificateRequest.ObjectMeta
}

func (r *Request) owner() metav1.OwnerReference {
	owner := metav1.OwnerReference{
		APIVersion: cmapi.SchemeGroupVersion.String(), Kind: cmapi.CertificateRequestKind,
		Name: r.meta().Name, UID: r.meta().UID, Controller: new(true),
	}
	if r.SigningRequest != nil {
		owner.APIVersion, owner.Kind = certificatesv1.SchemeGroupVersion.String(), "CertificateSigningRequest"
	}
	return owner
}

// duration is the lifetime asked for, or zero.
func (r *Request) duration() time.Duration {
	if csr := r.SigningRequest; csr != nil && csr.Spec.ExpirationSeconds != nil {
		return time.Duration(*csr.Spec.ExpirationSeconds) * time.Second
	}
	if cr := r.CertificateRequest; cr != nil && cr.Spec.Duration != nil {
		return cr.Spec.Duration.Duration
	}
	return 0
}

func (r *Request) wantsCA() bool {
	return r.CertificateRequest != nil && r.CertificateRequest.Spec.IsCA
}

// identity is what a certificate or a request names.
type identity struct {
	subject  pkicmp.Name
	altNames []string
}

func identityOf(certificate *x509.Certificate) (identity, error) {
	altNames, err := pkicmp.AltNames(certificate.Extensions)
	return identity{subject: certificate.RawSubject, altNames: altNames}, err
}

// altNameChanges lists how a certificate's SANs differ from the requested ones, or returns "".
// A CA may copy the common name into them.
func (requested identity) altNameChanges(certified identity, missingIs, addedIs string) string {
	var copies []string
	for _, name := range requested.subject.Values("CN") {
		copies = append(copies, "DNS:"+strings.ToLower(name), "IP:"+name, "email:"+name)
	}
	var changes []string
	if missing := without(requested.altNames, certified.altNames); len(missing) > 0 {
		changes = append(changes, missingIs+" "+pkicmp.Quote(strings.Join(missing, ", ")))
	}
	if added := without(without(certified.altNames, requested.altNames), slices.Sorted(slices.Values(copies))); len(added) > 0 {
		changes = append(changes, addedIs+" "+pkicmp.Quote(strings.Join(added, ", ")))
	}
	return strings.Join(changes, " and ")
}

func without(names, sorted []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, found := slices.BinarySearch(sorted, name)
		return found
	})
}

// csr is a PKCS #10 request whose signature verifies.
type csr struct {
	*x509.CertificateRequest
	identity
	isCA        bool
	otherUsages []asn1.ObjectIdentifier
}

func (r *Request) parseCSR() (*csr, error) {
	var encoded []byte
	if r.SigningRequest != nil {
		encoded = r.SigningRequest.Spec.Request
	} else {
		encoded = r.CertificateRequest.Spec.Request
	}
	parsed, err := parseCSR(encoded)
	if err != nil {
		return nil, failed(ReasonInvalidRequest, "the CSR cannot be used: %s", pkicmp.Plain(err.Error(), 300))
	}
	return parsed, nil
}

func parseCSR(encoded []byte) (*csr, error) {
	request, err := pki.DecodeX509CertificateRequestBytes(encoded)
	if err != nil {
		return nil, err
	}
	if len(request.Raw) > maxCertificateSize || oversizedKey(request.PublicKey) {
		return nil, errCSRTooLarge
	}
	if err := request.CheckSignature(); err != nil {
		return nil, err
	}
	parsed := &csr{CertificateRequest: request, identity: identity{subject: request.RawSubject}}
	parsed.altNames, err = pkicmp.AltNames(request.Extensions)
	for _, extension := range request.Extensions {
		switch {
		case err != nil:
		case extension.Id.Equal(pki.OIDExtensionBasicConstraints):
			parsed.isCA, _, err = pki.UnmarshalBasicConstraints(extension.Value)
		case extension.Id.Equal(pki.OIDExtensionExtendedKeyUsage):
			_, parsed.otherUsages, err = pki.UnmarshalExtKeyUsage(extension.Value)
		}
	}
	return parsed, err
}
