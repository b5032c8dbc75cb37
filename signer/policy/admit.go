package policy

import (
	"cmp"
	"crypto/x509"
	"encoding/asn1"
	"slices"
	"strings"

	"github.com/cert-manager/cert-manager/pkg/util/pki"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// Admit returns a Problem for what must not be asked of the CA. It is final unless a change to the issuer can lift it.
func (r *Rules) Admit(request *Request, csr *CSR) error {
	switch {
	case r.Kubelet != NoKubelet && r.Kubelet != request.Kubelet:
		return problem.Failed(problem.NotPermitted, "this issuer signs kubelets' %s certificates, which Kubernetes trusts, "+
			"so it serves nothing else; use another issuer", r.Kubelet)
	case csr.isCA && !request.IsCA:
		return problem.Failed(problem.InvalidRequest, "the CSR asks for a CA certificate, but the request does not set isCA")
	case slices.ContainsFunc(csr.otherUsages, pkicmp.IsResponderUsage):
		return problem.Failed(problem.NotPermitted, "the CSR asks for the cmcRA or cmcCA usage, which would let its holder respond in the CA's place; remove it")
	case request.Kubelet != NoKubelet:
		if err := request.Kubelet.checkRequest(csr.Names, request.Usages); err != nil {
			return problem.Failed(problem.InvalidRequest, "signer %s requires %v", request.Kubelet.signerName(), err)
		}
	}
	if !csr.usages.within(request.Usages) || len(csr.otherUsages) > 0 {
		return problem.Failed(problem.InvalidRequest, "the CSR asks for usages that the request's spec.usages does not list, so no approver saw them; "+
			"list them there, or remove them from the CSR")
	}
	if err := r.AdmitNames(request, csr.Names); err != nil {
		return err
	}
	return cmp.Or(r.admitAuthority(request), r.admitProfile(request), r.admitExtensions(csr))
}

// AdmitNames judges the names that are sent: the CSR's, or those that a KUR keeps.
func (r *Rules) AdmitNames(request *Request, names Identity) error {
	if err := request.admitCredential(names.Subject); err != nil {
		return err
	}
	if whose := r.reservedAs(request, names.Subject); whose != "" {
		return problem.Failed(problem.NotPermitted, "the subject is that of %s, so its holder could act in that one's place; ask for another subject", whose)
	}
	if name := r.systemName(request, names.Subject); name != "" {
		return problem.Failed(problem.NotPermitted, "the subject has %s; while cmp-issuer signs kubelets' client certificates, "+
			"no other request may use a system: name or one of kubeadm's in CN or O", name)
	}
	_, err := r.coveringRule(request.Namespace, names)
	return err
}

func (r *Rules) coveringRule(namespace *Namespace, names Identity) (int, error) {
	rule, err := CheckNames(r.Allow, namespace, names.Subject, names.AltNames)
	if err != nil {
		return rule, denied("%v", err)
	}
	return rule, nil
}

// admitAuthority guards what would let a certificate speak for the CA about other certificates.
func (r *Rules) admitAuthority(request *Request) error {
	switch {
	case r.AllowsCA:
	case request.IsCA:
		return denied("the issuer does not allow CA certificates; remove isCA, or have policy.allowCA set to true")
	case request.Usages.Key&(x509.KeyUsageCertSign|x509.KeyUsageCRLSign) != 0:
		return denied("the usages cert sign and crl sign are a CA's; remove them, or have policy.allowCA set to true")
	case slices.Contains(request.Usages.Extended, x509.ExtKeyUsageOCSPSigning):
		return denied("the usage ocsp signing would let its holder vouch for any certificate of this CA; remove it, or have policy.allowCA set to true")
	}
	return nil
}

func (r *Rules) admitProfile(request *Request) error {
	if profile := request.CertProfile; profile != "" && !slices.Contains(r.CertProfiles, profile) {
		return denied("the annotation %s is %s, but the issuer's policy.certProfiles lists %s; choose one of those, or remove the annotation",
			v1alpha1.CertProfileAnnotation, pkicmp.Quote(profile), pkicmp.Quote(strings.Join(r.CertProfiles, ", ")))
	}
	return nil
}

func denied(format string, args ...any) *problem.Problem {
	return problem.Pending(problem.PolicyDenied, problem.InCluster, format, args...)
}

func (u Usages) within(approved Usages) bool {
	return u.Key&^approved.Key == 0 && !slices.ContainsFunc(u.Extended, func(usage x509.ExtKeyUsage) bool { return !slices.Contains(approved.Extended, usage) })
}

// systemName returns a name that the API server would take for one of its own, while that matters.
func (r *Rules) systemName(request *Request, subject pkicmp.Name) string {
	if !r.GuardSystemNames || request.Kubelet != NoKubelet {
		return ""
	}
	// A CA might decode a UniversalString, which we show in hexadecimal.
	prefixes := []string{"system:", "kubeadm:", "kube-apiserver-kubelet-client", "#1c"}
	for _, attribute := range subject.Attributes() {
		value := strings.ToLower(strings.TrimSpace(attribute.Value)) // A CA might trim or fold it.
		if (attribute.Type == "CN" || attribute.Type == "O") && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(value, prefix) }) {
			return pkicmp.Quote(attribute.Type + "=" + attribute.Value)
		}
	}
	return ""
}

var (
	oidChallengePassword = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 7}
	oidExtensionRequest  = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 14}
	oidSubjectAltName    = asn1.ObjectIdentifier{2, 5, 29, 17}

	// usualExtensions are those that cert-manager itself puts in a CSR.
	usualExtensions = []asn1.ObjectIdentifier{
		oidSubjectAltName, pki.OIDExtensionKeyUsage, pki.OIDExtensionExtendedKeyUsage, pki.OIDExtensionBasicConstraints, pki.OIDExtensionNameConstraints,
	}
)

// admitExtensions keeps a shared issuer from forwarding what no approver looks at.
func (r *Rules) admitExtensions(csr *CSR) error {
	if !r.Shared {
		return nil
	}
	var info struct {
		Version            int
		Subject, PublicKey asn1.RawValue
		Attributes         []struct {
			Type   asn1.ObjectIdentifier
			Values []asn1.RawValue `asn1:"set"`
		} `asn1:"tag:0"`
	}
	if _, err := asn1.Unmarshal(csr.RawTBSCertificateRequest, &info); err != nil {
		return problem.Failed(problem.InvalidRequest, "the CSR's attributes cannot be read; make it again")
	}
	var unusual []asn1.ObjectIdentifier
	extensionLists := 0
	for _, attribute := range info.Attributes {
		if attribute.Type.Equal(oidExtensionRequest) {
			extensionLists += len(attribute.Values)
		} else if !attribute.Type.Equal(oidChallengePassword) {
			unusual = append(unusual, attribute.Type)
		}
	}
	if extensionLists > 1 {
		return problem.Failed(problem.InvalidRequest, "the CSR has several lists of extensions, and a CA may read another than we do; make it again with one")
	}
	for _, extension := range csr.Extensions {
		if !slices.ContainsFunc(usualExtensions, extension.Id.Equal) {
			unusual = append(unusual, extension.Id)
		}
	}
	for _, id := range unusual {
		if !slices.Contains(r.AllowedExtensions, id.String()) {
			return denied("the CSR has the extension or attribute %s, which a cluster issuer does not forward; "+
				"remove it, or have it listed in policy.allowedExtensions", pkicmp.Plain(id.String(), 100))
		}
	}
	return nil
}
