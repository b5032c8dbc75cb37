package records

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/signer"
)

// APIStore is the Store in the cluster.
type APIStore struct {
	// Reader reads from the API server, never from a cache.
	Reader client.Reader
	Writer client.Writer
}

// Get implements Store.
func (s APIStore) Get(ctx context.Context, key Key) (*v1alpha1.IssuedCertificate, error) {
	record := &v1alpha1.IssuedCertificate{}
	return record, s.Reader.Get(ctx, key, record)
}

// Create implements Store. It rides out a hiccup, because a certificate waits for it.
func (s APIStore) Create(ctx context.Context, record *v1alpha1.IssuedCertificate) error {
	return retry.OnError(signer.WriteBackoff, signer.Transient, func() error { return s.Writer.Create(ctx, record) })
}

// Update implements Store.
func (s APIStore) Update(ctx context.Context, record *v1alpha1.IssuedCertificate) error {
	return s.Writer.Update(ctx, record)
}

// Delete implements Store.
func (s APIStore) Delete(ctx context.Context, key Key) error {
	return s.Writer.Delete(ctx, &v1alpha1.IssuedCertificate{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}})
}
