package v1alpha1

import (
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/types"
)

// An issuer's own signer name is one of these, and then its name or, for a CMPIssuer, NAMESPACE.NAME.
const (
	IssuerSignerPrefix        = "cmpissuers." + Group + "/"
	ClusterIssuerSignerPrefix = "cmpclusterissuers." + Group + "/"
)

// IssuerOfSigner names the issuer that serves a Kubernetes CSR, given the CMPClusterIssuers of the kubelet signers.
// It has no name if the signer is not ours, or is malformed.
func IssuerOfSigner(signerName, kubeletServing, kubeletClient string) types.NamespacedName {
	switch {
	case signerName == certificatesv1.KubeletServingSignerName:
		return types.NamespacedName{Name: kubeletServing}
	case signerName == certificatesv1.KubeAPIServerClientKubeletSignerName:
		return types.NamespacedName{Name: kubeletClient}
	case strings.HasPrefix(signerName, ClusterIssuerSignerPrefix):
		return types.NamespacedName{Name: strings.TrimPrefix(signerName, ClusterIssuerSignerPrefix)}
	case strings.HasPrefix(signerName, IssuerSignerPrefix):
		// A namespace has no dots, though an issuer's name may.
		if namespace, name, _ := strings.Cut(strings.TrimPrefix(signerName, IssuerSignerPrefix), "."); namespace != "" {
			return types.NamespacedName{Namespace: namespace, Name: name}
		}
	}
	return types.NamespacedName{}
}
