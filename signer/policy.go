package signer

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// kubeletRules are Kubernetes' rules for one of its two kubelet signers.
type kubeletRules struct {
	usage      certificatesv1.KeyUsage
	eku, other x509.ExtKeyUsage
	serving    bool
}

// kubeletRules returns nil unless the request is for a kubelet signer.
func (r *Request) kubeletRules() *kubeletRules {
	if r.SigningRequest == nil {
		return nil
	}
	switch r.SigningRequest.Spec.SignerName {
	case certificatesv1.KubeletServingSignerName:
		return &kubeletRules{usage: certificatesv1.UsageServerAuth, eku: x509.ExtKeyUsageServerAuth, other: x509.ExtKeyUsageClientAuth, serving: true}
	case certificatesv1.KubeAPIServerClientKubeletSignerName:
		return &kubeletRules{usage: certificatesv1.UsageClientAuth, eku: x509.ExtKeyUsageClientAuth, other: x509.ExtKeyUsageServerAuth}
	}
	return nil
}

// admit refuses what must never be asked of the CA.
func (r *run) admit() error {
	rules := r.request.kubeletRules()
	issuer := r.request.Issuer
	reserved := issuer.IssuerKind() == v1alpha1.ClusterIssuerKind && issuer.GetName() == r.KubeletClientIssuer
	if reserved && (rules == nil || rules.serving) {
		return failed(ReasonNotPermitted, "CMPClusterIssuer %s signs kubelets' client certificates, which the API server trusts, "+
			"so it serves nothing else; use another issuer", issuer.GetName())
	}
	if r.csr.isCA && !r.request.wantsCA() {
		return failed(ReasonInvalidRequest, "the CSR asks for a CA certificate, but the request does not set isCA")
	}
	if mark := r.authority.responderMark(r.csr.subject, r.csr.otherUsages); mark != "" && !r.request.wantsCA() {
		return failed(ReasonNotPermitted, "the CSR asks for %s, which would let its holder answer in the CA's place; remove that", mark)
	}
	if rules != nil {
		if err := rules.checkRequest(r.csr, r.request.SigningRequest.Spec.Usages); err != nil {
			return failed(ReasonInvalidRequest, "signer %s requires %v", r.request.SigningRequest.Spec.SignerName, err)
		}
	} else if name := r.systemName(r.csr.subject); name != "" {
		return failed(ReasonNotPermitted, "the subject has %s; while cmp-issuer signs kubelets' client certificates, "+
			"no other request may use a system: name in CN or O", name)
	}
	return nil
}

// systemName returns a name that the API server would take for one of its own, while that matters.
func (r *run) systemName(subject pkicmp.Name) string {
	if r.KubeletClientIssuer == "" {
		return ""
	}
	for _, attribute := range subject.Attributes() {
		// A CA might trim or fold the value, or decode a string type that we show in hexadecimal.
		value := strings.ToLower(strings.TrimSpace(attribute.Value))
		if (attribute.Type == "CN" || attribute.Type == "O") && (strings.HasPrefix(value, "system:") || strings.HasPrefix(value, "#1c")) {
			return pkicmp.Quote(attribute.Type + "=" + attribute.Value)
		}
	}
	return ""
}

func (k *kubeletRules) checkRequest(request *csr, usages []certificatesv1.KeyUsage) error {
	names := request.subject.Values("CN")
	if !slices.Equal(request.subject.Values("O"), []string{"system:nodes"}) || len(names) != 1 || !strings.HasPrefix(names[0], "system:node:") {
		return fmt.Errorf("the subject O=system:nodes, CN=system:node:<name>, not %s", request.subject.Quoted())
	}
	notHost := func(name string) bool { return !strings.HasPrefix(name, "DNS:") && !strings.HasPrefix(name, "IP:") }
	if k.serving && (len(request.altNames) == 0 || slices.ContainsFunc(request.altNames, notHost)) {
		return errors.New("at least one DNS or IP SAN, and no SAN of another kind")
	}
	if !k.serving && len(request.altNames) > 0 {
		return errors.New("a request without SANs")
	}
	required := []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, k.usage}
	usages = slices.DeleteFunc(slices.Clone(usages), func(usage certificatesv1.KeyUsage) bool { return usage == certificatesv1.UsageKeyEncipherment })
	slices.Sort(required)
	slices.Sort(usages)
	if !slices.Equal(slices.Compact(usages), required) {
		return fmt.Errorf("the usages %q and %q, and at most %q besides", certificatesv1.UsageDigitalSignature, k.usage, certificatesv1.UsageKeyEncipherment)
	}
	return nil
}

// checkCertificate holds whatever grantedModifications says: the names are a node's identity.
func (k *kubeletRules) checkCertificate(requested, certified identity, leaf *x509.Certificate) error {
	if !requested.subject.Same(certified.subject) {
		return fmt.Errorf("its subject is %s, but a kubelet's must stay %s", certified.subject.Quoted(), requested.subject.Quoted())
	}
	if !slices.Equal(requested.altNames, certified.altNames) {
		return fmt.Errorf("its SANs are %s, but a kubelet's must stay %s",
			pkicmp.Quote(strings.Join(certified.altNames, ", ")), pkicmp.Quote(strings.Join(requested.altNames, ", ")))
	}
	if !slices.Contains(leaf.ExtKeyUsage, k.eku) || slices.Contains(leaf.ExtKeyUsage, k.other) || slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageAny) {
		return fmt.Errorf("it must have the extended key usage %s, without %s or any; "+
			"a kubelet's CSR carries no usages, so the CA's profile must add exactly that one", k.eku, k.other)
	}
	return nil
}
