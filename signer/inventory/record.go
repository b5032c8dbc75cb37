package inventory

import (
	"crypto/x509"
	"fmt"
	"math/big"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// Limits on what a CA can make us store.
const (
	maxAltNamesSize = 4 << 10
	maxNameLength   = 300
	maxDNLength     = 1024
	maxRawCASize    = 4 << 10
	// maxSerialSize is three times what RFC 5280 allows.
	maxSerialSize = 60
)

// Name is that of a certificate's record. It begins with the serial number, so that kubectl finds one by it.
func Name(serial, fingerprint string) string {
	return strings.ToLower(Digits(serial[:min(len(serial), 2*maxSerialSize)]) + "-" + fingerprint[:min(len(fingerprint), 16)])
}

// NewRecord completes a spec that says who asked, with what a certificate's DER says. namespace is where the record lives.
func NewRecord(namespace string, spec v1alpha1.IssuedCertificateSpec, der []byte, now time.Time) *v1alpha1.IssuedCertificate {
	spec.SerialNumber, spec.Fingerprint, spec.RecordedAt = pkicmp.SerialOf(der), Fingerprint(der), metav1.NewTime(now.Truncate(time.Second))
	spec.NotBefore, spec.NotAfter = spec.RecordedAt, spec.RecordedAt
	spec.Requester = pkicmp.Plain(spec.Requester, maxNameLength)
	if certificate, err := x509.ParseCertificate(der); err == nil {
		describe(&spec, certificate)
	}
	return &v1alpha1.IssuedCertificate{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: Name(spec.SerialNumber, spec.Fingerprint), Labels: map[string]string{v1alpha1.NamespaceLabel: spec.Namespace},
	}}
}

func describe(spec *v1alpha1.IssuedCertificateSpec, certificate *x509.Certificate) {
	spec.NotBefore, spec.NotAfter = metav1.NewTime(certificate.NotBefore), metav1.NewTime(certificate.NotAfter)
	spec.Subject = pkicmp.Plain(pkicmp.Name(certificate.RawSubject).String(), maxDNLength)
	spec.CA = pkicmp.Plain(pkicmp.Name(certificate.RawIssuer).String(), maxDNLength)
	if len(certificate.RawIssuer) <= maxRawCASize && certificate.SerialNumber.BitLen() <= 8*maxSerialSize {
		spec.RawCA = append(spec.RawCA, certificate.RawIssuer...)
	}
	names, _ := pkicmp.AltNames(certificate.Extensions) // Names that cannot be read get the certificate refused.
	size := 0
	for i, name := range names {
		name = pkicmp.Plain(name, maxNameLength)
		if size += len(name); size > maxAltNamesSize {
			spec.AltNames = append(spec.AltNames, fmt.Sprintf("and %d more", len(names)-i))
			return
		}
		spec.AltNames = append(spec.AltNames, name)
	}
}

// CertID is how a revocation request names a record's certificate. ok is false if the record cannot tell.
func CertID(record *v1alpha1.IssuedCertificate) (id pkicmp.CertID, ok bool) {
	serial, ok := new(big.Int).SetString(record.Spec.SerialNumber, 16)
	return pkicmp.CertID{Issuer: record.Spec.RawCA, Serial: serial}, ok && len(record.Spec.RawCA) > 0
}

// Unverified reports whether a record rests on a response that anyone may have sent.
func Unverified(record *v1alpha1.IssuedCertificate) bool {
	return record.Status.Undelivered != nil && record.Status.Undelivered.Reason == v1alpha1.UndeliveredUnverified
}
