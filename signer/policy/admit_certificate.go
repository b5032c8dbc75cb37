package policy

import (
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/validation"
)

// Preview is what an issuer's spec.policy will make of a Certificate's requests. It takes no Secret,
// so the webhook and the plugin can show it. Each error is a Problem.
type Preview struct {
	// Rule is the index of the rule of policy.allow that covers the names, or -1.
	Rule int
	// Names is the refusal by policy.allow, Authority by policy.allowCA, and Profile by policy.certProfiles.
	Names, Authority, Profile error
}

// PreviewCertificate judges a Certificate whose namespace has these labels.
func PreviewCertificate(issuer v1alpha1.Issuer, certificate *cmapi.Certificate, namespaceLabels map[string]string) Preview {
	rules := Rules{Policy: issuer.GetSpec().Policy, AllowsCA: v1alpha1.AllowsCA(issuer)}
	request := &Request{IsCA: certificate.Spec.IsCA, CertProfile: certificate.Annotations[v1alpha1.CertProfileAnnotation]}
	// cert-manager's own webhook refuses usages and names that it cannot encode.
	request.Usages.Key, request.Usages.Extended, _ = pki.KeyUsagesForCertificateOrCertificateRequest(certificate.Spec.Usages, request.IsCA)
	preview := Preview{Rule: -1, Authority: rules.admitAuthority(request), Profile: rules.admitProfile(request)}
	if len(rules.Allow) == 0 {
		return preview
	}
	if names, err := RequestedBy(certificate); err == nil {
		preview.Rule, preview.Names = rules.coveringRule(&Namespace{Name: certificate.Namespace, Labels: namespaceLabels}, names)
	}
	return preview
}

// RequestedBy returns the names that cert-manager will put in a Certificate's CSR.
func RequestedBy(certificate *cmapi.Certificate) (Identity, error) {
	subject, altNames, err := validation.RequestedNames(certificate)
	return Identity{Subject: subject, AltNames: altNames}, err
}
