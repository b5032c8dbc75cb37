package validation

import (
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// RequestedNames gives a Certificate's subject and SANs as cert-manager will put them in the CSR.
func RequestedNames(certificate *cmapi.Certificate) (pkicmp.Name, []string, error) {
	csr, err := pki.GenerateCSR(certificate, pki.WithUseLiteralSubject(true), pki.WithOtherNames(true))
	if err != nil {
		return nil, nil, err
	}
	altNames, err := pkicmp.AltNames(csr.ExtraExtensions)
	return csr.RawSubject, altNames, err
}
