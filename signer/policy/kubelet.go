package policy

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// KubeletRole is one of Kubernetes' two kubelet signers, each of which has rules of its own.
type KubeletRole string

// The values of KubeletRole.
const (
	NoKubelet      KubeletRole = ""
	KubeletServing KubeletRole = "serving"
	KubeletClient  KubeletRole = "client"
)

// KubeletRoleOf returns the role of a signer name.
func KubeletRoleOf(signerName string) KubeletRole {
	for _, role := range []KubeletRole{KubeletServing, KubeletClient} {
		if role.signerName() == signerName {
			return role
		}
	}
	return NoKubelet
}

func (k KubeletRole) signerName() string {
	if k == KubeletServing {
		return certificatesv1.KubeletServingSignerName
	}
	return certificatesv1.KubeAPIServerClientKubeletSignerName
}

// usages returns the extended key usage that the role needs, its name in a CSR's spec, and the one that it must not have.
func (k KubeletRole) usages() (needed x509.ExtKeyUsage, name certificatesv1.KeyUsage, barred x509.ExtKeyUsage) {
	if k == KubeletServing {
		return x509.ExtKeyUsageServerAuth, certificatesv1.UsageServerAuth, x509.ExtKeyUsageClientAuth
	}
	return x509.ExtKeyUsageClientAuth, certificatesv1.UsageClientAuth, x509.ExtKeyUsageServerAuth
}

func (k KubeletRole) checkRequest(names Identity, usages Usages) error {
	commonNames := names.Subject.Values("CN")
	if !slices.Equal(names.Subject.Values("O"), []string{"system:nodes"}) || len(commonNames) != 1 || !strings.HasPrefix(commonNames[0], "system:node:") {
		return fmt.Errorf("the subject O=system:nodes, CN=system:node:<name>, not %s", names.Subject.Quoted())
	}
	if k == KubeletServing && (len(names.AltNames) == 0 || slices.ContainsFunc(names.AltNames, func(name string) bool { return !isHost(name) })) {
		return errors.New("at least one DNS or IP SAN, and no SAN of another kind")
	}
	if k == KubeletClient && len(names.AltNames) > 0 {
		return errors.New("a request without SANs")
	}
	needed, name, _ := k.usages()
	if usages.Key&^x509.KeyUsageKeyEncipherment != x509.KeyUsageDigitalSignature || !slices.Equal(usages.Extended, []x509.ExtKeyUsage{needed}) {
		return fmt.Errorf("the usages %q and %q, and at most %q besides", certificatesv1.UsageDigitalSignature, name, certificatesv1.UsageKeyEncipherment)
	}
	return nil
}

func isHost(altName string) bool {
	return strings.HasPrefix(altName, "DNS:") || strings.HasPrefix(altName, "IP:")
}

// checkCertificate holds whatever grantedModifications says: the names are a node's identity.
func (k KubeletRole) checkCertificate(requested, certified Identity, leaf *x509.Certificate) error {
	if !requested.Subject.Same(certified.Subject) {
		return fmt.Errorf("its subject is %s, but a kubelet's must stay %s", certified.Subject.Quoted(), requested.Subject.Quoted())
	}
	if !slices.Equal(requested.AltNames, certified.AltNames) {
		return fmt.Errorf("its SANs are %s, but a kubelet's must stay %s",
			pkicmp.Quote(strings.Join(certified.AltNames, ", ")), pkicmp.Quote(strings.Join(requested.AltNames, ", ")))
	}
	needed, _, barred := k.usages()
	if !slices.Contains(leaf.ExtKeyUsage, needed) || slices.Contains(leaf.ExtKeyUsage, barred) || slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageAny) {
		return fmt.Errorf("it must have the extended key usage %s, without %s or any; "+
			"a kubelet's CSR carries no usages, so the CA's profile must add exactly that one", needed, barred)
	}
	return nil
}
