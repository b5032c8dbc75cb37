package controllers

import (
	"crypto/x509"
	"strings"

	"github.com/cert-manager/cert-manager/pkg/util/pki"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
)

// applicant is who made a request, and for which revision of a Certificate, if any.
type applicant struct {
	user     string
	revision int
}

// trail is what every log line about a request says of it, so that an issuer without an inventory can be audited too.
func (a applicant) trail(names policy.Identity) []any {
	return []any{
		"subject", pkicmp.Plain(names.Subject.String(), 1024), "altNames", pkicmp.Plain(strings.Join(names.AltNames, ", "), 4096),
		"requester", pkicmp.Plain(a.user, 512), "revision", a.revision,
	}
}

// namesAsked are empty if the CSR cannot be read.
func namesAsked(csrPEM []byte) (names policy.Identity) {
	if csr, err := pki.DecodeX509CertificateRequestBytes(csrPEM); err == nil {
		names.Subject = csr.RawSubject
		names.AltNames, _ = pkicmp.AltNames(csr.Extensions)
	}
	return names
}

// namesCertified are empty if the certificate cannot be read.
func namesCertified(der []byte) (names policy.Identity) {
	if certificate, err := x509.ParseCertificate(der); err == nil {
		names, _ = policy.IdentityOf(certificate)
	}
	return names
}
