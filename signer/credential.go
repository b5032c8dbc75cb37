package signer

import (
	"crypto/x509"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
)

// renewedCredential returns the issuer's signing certificate if the request is cert-manager's, for the
// Certificate that fills the issuer's signing Secret. Otherwise it returns nil.
func (o *order) renewedCredential() *x509.Certificate {
	signature, claim := o.issuer.Spec.Protection.Signature, o.request.Claim
	if signature == nil || claim == nil {
		return nil
	}
	if _, err := o.signer.Workload.Authorize(claim); err != nil {
		return nil
	}
	if claim.Certificate.Namespace != v1alpha1.SecretNamespace(o.request.Issuer, o.signer.Issuers.Namespace) || claim.Certificate.Spec.SecretName != signature.SecretRef.Name {
		return nil
	}
	return o.issuer.ProtectionCertificate()
}

// issuerCredentials keeps to the certificate that signed the request when that has since been renewed,
// because a CA expects one signer throughout a transaction.
func (o *order) issuerCredentials() (pkicmp.Protector, error) {
	now := o.signer.Now()
	credentials, err := o.issuer.Credentials(now)
	current, signs := credentials.(*pkicmp.Signer)
	if err != nil || !signs {
		return credentials, err
	}
	if former := o.session.signedWith; former != nil && !former.Chain[0].Equal(current.Chain[0]) &&
		pkicmp.Name(former.Chain[0].RawSubject).Same(current.Chain[0].RawSubject) && lifetime.NotValid(former.Chain[0], now) == "" {
		return former, nil
	}
	o.session.signedWith = current
	return current, nil
}
