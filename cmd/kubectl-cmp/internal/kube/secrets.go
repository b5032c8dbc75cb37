package kube

import (
	"context"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// SecretKind is the kind of a Secret.
const SecretKind = "Secret"

// Secret reads a Secret once. The caller must not change it.
func (c *Cluster) Secret(ctx context.Context, key client.ObjectKey) (*corev1.Secret, error) {
	return c.secrets.Get(key, func() (*corev1.Secret, error) {
		secret := &corev1.Secret{}
		return secret, MayNot(c.Client.Get(ctx, key, secret), "read Secret %s", key)
	})
}

// PrefetchSecrets reads cert-manager's Secrets in a namespace, or in all, in one request.
func (c *Cluster) PrefetchSecrets(ctx context.Context, namespace string) {
	var list corev1.SecretList
	// A user who may not list them has each read by name.
	_ = c.Client.List(ctx, &list, client.InNamespace(namespace), client.MatchingLabels{cmapi.PartOfCertManagerControllerLabelKey: "true"})
	for i := range list.Items {
		secret := &list.Items[i]
		_, _ = c.secrets.Get(client.ObjectKeyFromObject(secret), func() (*corev1.Secret, error) { return secret, nil })
	}
}

// CertificateOf returns the Certificate that fills a Secret, or nil if the user can see none.
func (c *Cluster) CertificateOf(ctx context.Context, secret *corev1.Secret) *cmapi.Certificate {
	key, certificate := client.ObjectKey{Namespace: secret.Namespace, Name: secret.Annotations[cmapi.CertificateNameKey]}, &cmapi.Certificate{}
	if key.Name == "" || c.Client.Get(ctx, key, certificate) != nil || certificate.Spec.SecretName != secret.Name {
		return nil
	}
	return certificate
}

// SecretReader gives the signer's code the Secrets of [Cluster.Secret].
func (c *Cluster) SecretReader() client.Reader { return secretReader{c.Client, c} }

type secretReader struct {
	client.Reader
	cluster *Cluster
}

func (r secretReader) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	into, ok := object.(*corev1.Secret)
	if !ok {
		return MayNot(r.Reader.Get(ctx, key, object, options...), "read ConfigMap %s", key)
	}
	secret, err := r.cluster.Secret(ctx, key)
	*into = *secret
	return err
}
