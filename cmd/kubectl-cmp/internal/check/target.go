package check

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/manifest"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
)

// Target is the issuer to check, from a cluster or from files.
type Target struct {
	Issuer v1alpha1.Issuer
	// Cluster is nil if none is configured, which only files can do without.
	Cluster *kube.Cluster
	// Namespace is that of the flags or the kubeconfig.
	Namespace string

	// Files are nil if the issuer is applied. Otherwise InFile is the issuer.
	Files  *manifest.Manifest
	InFile manifest.Issuer
	// ReleaseNamespace is that of the flags, or empty.
	ReleaseNamespace string
}

// Secrets reads the issuer's Secrets and ConfigMaps.
func (t *Target) Secrets() (reader client.Reader) {
	if t.Cluster != nil {
		reader = t.Cluster.SecretReader()
	}
	if t.Files != nil {
		reader = t.Files.Reader(reader)
	}
	return reader
}

// SecretNamespace is where they live. Files that hold Secrets need no cluster to tell.
func (t *Target) SecretNamespace(ctx context.Context) (string, error) {
	if t.Files != nil {
		if named, held := t.Files.SecretNamespace(); held || t.Cluster == nil {
			return v1alpha1.SecretNamespace(t.Issuer, cmp.Or(t.ReleaseNamespace, named, kube.UsualNamespace)), nil
		}
	}
	return t.Cluster.SecretNamespace(ctx, t.Issuer)
}

// RequestNamespace is the one that names are tried in. One that does not exist yet has only its name as a label.
func (t *Target) RequestNamespace(ctx context.Context) (_ *policy.Namespace, err error) {
	namespace := &policy.Namespace{Name: cmp.Or(t.Issuer.GetNamespace(), t.Namespace)}
	if t.Cluster != nil {
		namespace.Labels, err = t.Cluster.LabelsFor(ctx, t.Issuer, namespace.Name)
	}
	if t.Files != nil && namespace.Labels == nil && client.IgnoreNotFound(err) == nil {
		namespace.Labels, err = map[string]string{corev1.LabelMetadataName: namespace.Name}, nil
	}
	return namespace, err
}
