package policy

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"slices"

	"github.com/cert-manager/cert-manager/pkg/util/pki"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// Template carries the CSR's name, key and extensions over byte for byte, and adds the usages and the CA bit
// of the request's spec where the CSR lacks them. A KUR keeps the names of the certificate that it replaces,
// as the CA spelled them, since some compare bytes.
func Template(request *Request, csr *CSR, replaces *x509.Certificate) (pkicmp.Template, error) {
	template := pkicmp.Template{Subject: csr.RawSubject, PublicKey: csr.RawSubjectPublicKeyInfo, Extensions: slices.Clone(csr.Extensions)}
	var err error
	set := func(extension pkix.Extension, marshalErr error) {
		if present := findExtension(template.Extensions, extension.Id); marshalErr != nil {
			err = marshalErr
		} else if present != nil {
			present.Value = extension.Value
		} else {
			template.Extensions = append(template.Extensions, extension)
		}
	}

	keyUsage := csr.usages.Key
	if keyUsage == 0 {
		keyUsage = request.Usages.Key
	}
	if keyUsage &^= impossibleUsages(csr.PublicKeyAlgorithm); keyUsage == 0 {
		template.Extensions = slices.DeleteFunc(template.Extensions, func(e pkix.Extension) bool { return e.Id.Equal(pki.OIDExtensionKeyUsage) })
	} else if keyUsage != csr.usages.Key {
		set(pki.MarshalKeyUsage(keyUsage))
	}
	if len(csr.usages.Extended) == 0 && len(request.Usages.Extended) > 0 {
		set(pki.MarshalExtKeyUsage(request.Usages.Extended, nil))
	}
	if request.IsCA && !csr.isCA {
		set(pki.MarshalBasicConstraints(true, nil))
	}
	if replaces != nil {
		template.Subject = replaces.RawSubject
		certified, _ := IdentityOf(replaces) // CheckKeyUpdate has read it.
		if altNames := findExtension(replaces.Extensions, oidSubjectAltName); altNames != nil && !slices.Equal(certified.AltNames, csr.Names.AltNames) {
			set(*altNames, nil)
		}
	}
	if kept := request.keptUsages(template.Subject); len(kept) > 0 { // A Certificate has no way to ask for these.
		usages := request.Usages.Extended
		if len(usages) == 0 {
			usages = request.Credential.ExtKeyUsage
		}
		set(pki.MarshalExtKeyUsage(usages, kept))
	}
	return template, err
}

// impossibleUsages are those that RFC 3279, RFC 8813 and RFC 9295 rule out for a type of key.
func impossibleUsages(algorithm x509.PublicKeyAlgorithm) x509.KeyUsage {
	const encipherment = x509.KeyUsageKeyEncipherment | x509.KeyUsageDataEncipherment
	const agreement = x509.KeyUsageKeyAgreement | x509.KeyUsageEncipherOnly | x509.KeyUsageDecipherOnly
	switch algorithm {
	case x509.RSA:
		return agreement
	case x509.ECDSA:
		return encipherment
	default:
		return encipherment | agreement
	}
}
