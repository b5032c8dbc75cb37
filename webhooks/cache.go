package webhooks

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/internal/caching"
	"github.com/cmp-issuer/cmp-issuer/webhooks/access"
)

// Cache keeps in memory only what the webhook reads: issuers' specs, namespaces' labels and its own bindings.
func Cache(policy *access.Policy) cache.Options {
	return cache.Options{ByObject: policy.CacheLimits(), DefaultTransform: trim, NewInformer: caching.InPages(trim)}
}

func trim(object any) (any, error) {
	switch object := object.(type) {
	case v1alpha1.Issuer:
		*object.GetStatus() = v1alpha1.IssuerStatus{}
		caching.TrimIssuer(object)
	case *metav1.PartialObjectMetadata:
		object.Annotations = nil
	}
	return cache.TransformStripManagedFields()(object)
}
