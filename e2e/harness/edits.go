package harness

import (
	"crypto/x509"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// Certifying edits each certificate before the CA signs it.
func Certifying(edit func(*x509.Certificate)) BehaviorEdit {
	return func(b *testca.Behavior) { b.Template = func(_ *testca.Exchange, c *x509.Certificate) { edit(c) } }
}

// Interoperable undoes every strict setting.
func Interoperable(spec *v1alpha1.IssuerSpec) {
	protocol := &spec.Protocol
	protocol.ValidationProfile = v1alpha1.ProfileInteroperable
	protocol.P10CRResponseCertReqID, protocol.MACResponseProtection, protocol.KURResponseCAPubs = nil, "", ""
}

// MACWith is the usual MAC under another password.
func MACWith(password string) *pkicmp.MAC {
	mac := testca.MAC()
	mac.Secret = []byte(password)
	return mac
}

// AsIs leaves an issuer's spec, a CA's behavior or anything else as it is.
func AsIs[T any](*T) {}

// CRMFOf returns the request in an ir, a cr or a kur.
func CRMFOf(message testca.Message) pkicmp.CertRequest {
	return message.Request.Body.(*pkicmp.CertRequests).Requests[0]
}

// IssueAndRenew takes a new Certificate to its second revision.
func IssueAndRenew(issuer *Issuer, edits ...CertificateEdit) {
	certificate := issuer.Certificate("web", edits...)
	certificate.WaitRevision(1)
	certificate.Renew()
	certificate.WaitRevision(2)
}

// SendTo sets the issuer's URL.
func SendTo(url string) SpecEdit {
	return func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.URL = url }
}
