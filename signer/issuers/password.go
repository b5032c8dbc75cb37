package issuers

import (
	"context"

	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// OwnPassword reads one Certificate's reference and password, for an issuer with perCertificate.
func (i *Issuer) OwnPassword(ctx context.Context, reader client.Reader, key client.ObjectKey) (*pkicmp.MAC, error) {
	if len(validation.IsDNS1123Subdomain(key.Name)) > 0 {
		return nil, problem.Pending(problem.InvalidCredentials, problem.InCluster, "the issuer takes a password from each Certificate, "+
			"but the annotation %s is %s; set it to the name of a Secret in this namespace", v1alpha1.CredentialsKey, pkicmp.Quote(key.Name))
	}
	secret, err := ReadSecret(ctx, reader, key, problem.InCluster)
	if err != nil {
		return nil, err
	}
	// Whoever makes a request can name any Secret, so its owner must have offered it.
	if secret.Labels[v1alpha1.CredentialsKey] != "true" {
		return nil, problem.Pending(problem.InvalidCredentials, problem.InCluster,
			"Secret %s is not meant for this use; if it holds the Certificate's password, label it %s=true", key, v1alpha1.CredentialsKey)
	}
	mac, err := readPassword(&source{name: "Secret " + key.String(), data: secret.Data}, &i.Spec.Protection)
	if cause := problem.In(err); cause != nil {
		cause.Fault = problem.InCluster
	}
	return mac, err
}
