package revoke

import (
	"fmt"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

// Advice is how to replace a revoked certificate.
type Advice struct {
	Text     string   `json:"text"`
	Commands []string `json:"commands,omitempty"`
}

// advise allows for KUR, which a revoked certificate cannot sign. The Certificate may be nil.
func advise(certificate *cmapi.Certificate, secret *corev1.Secret, protocol v1alpha1.Protocol) *Advice {
	const stillThere = "The Secret still holds it, and cert-manager does not notice a revocation. "
	if certificate == nil {
		return &Advice{Text: "The Secret still holds it. Replace or delete the Secret, and restart what uses it."}
	}
	deleteSecret := fmt.Sprintf("kubectl delete secret -n %s %s", secret.Namespace, secret.Name)
	keepsKey := certificate.Spec.PrivateKey != nil && certificate.Spec.PrivateKey.RotationPolicy == cmapi.RotationPolicyNever
	switch byKUR := protocol.Renewal == v1alpha1.OperationKUR; {
	case byKUR && protocol.RenewalFallback != v1alpha1.FallbackInitialEnrollment:
		return &Advice{
			Text: stillThere + "A revoked certificate cannot be renewed by KUR, so enroll anew: delete both with these commands, and then apply the Certificate again.",
			Commands: []string{
				fmt.Sprintf("kubectl delete certificate -n %s %s", certificate.Namespace, certificate.Name), deleteSecret + " --ignore-not-found",
			},
		}
	case byKUR, keepsKey:
		return &Advice{Text: stillThere + "Delete the Secret to enroll anew, with a new key:", Commands: []string{deleteSecret}}
	}
	return &Advice{
		Text:     stillThere + "Renew it now, with a new key:",
		Commands: []string{fmt.Sprintf("cmctl renew -n %s %s", certificate.Namespace, certificate.Name)},
	}
}
