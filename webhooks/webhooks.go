// Package webhooks admits issuers, and Certificates that name one. It only reads and decides, so a
// dry run changes nothing; package access writes.
package webhooks

import (
	"context"
	"net/http"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/webhooks/access"
)

// The chart adds each webhook's matchConditions.

// +kubebuilder:webhook:name=default.issuers.cmp-issuer.io,path=/default-issuer,mutating=true,failurePolicy=fail,groups=cmp-issuer.io,versions=v1alpha1,resources=cmpissuers;cmpclusterissuers,verbs=create;update,sideEffects=None,admissionReviewVersions=v1
// +kubebuilder:webhook:name=validate.issuers.cmp-issuer.io,path=/validate-issuer,mutating=false,failurePolicy=fail,groups=cmp-issuer.io,versions=v1alpha1,resources=cmpissuers;cmpclusterissuers,verbs=create;update,sideEffects=None,admissionReviewVersions=v1
// +kubebuilder:webhook:name=certificates.cmp-issuer.io,path=/review-certificate,mutating=true,failurePolicy=ignore,groups=cert-manager.io,versions=v1,resources=certificates,verbs=create;update,sideEffects=None,admissionReviewVersions=v1

// +kubebuilder:rbac:groups=cmp-issuer.io,resources=cmpissuers;cmpclusterissuers,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get;list;watch
// +kubebuilder:rbac:groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create
// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create

// Leader election. Some clusters, such as OpenShift, let only those who may delete a Lease change its owner.
// +kubebuilder:rbac:namespace=cmp-issuer-system,groups=coordination.k8s.io,resources=leases,verbs=create
// +kubebuilder:rbac:namespace=cmp-issuer-system,groups=coordination.k8s.io,resources=leases,resourceNames=cmp-issuer-webhook,verbs=get;update;delete
// +kubebuilder:rbac:namespace=cmp-issuer-system,groups="",resources=events,verbs=create;patch

// longestReview is the most that an API server waits for a webhook.
const longestReview = 30 * time.Second

// reviewer reviews admission requests.
type reviewer struct {
	client client.Client // reads from the cache
	live   client.Reader
	policy *access.Policy
}

// Register adds the admission webhooks to the manager's server. The context ends when the process
// is told to stop, which should be a while before the manager does.
func Register(ctx context.Context, manager ctrl.Manager, policy *access.Policy) error {
	// Every replica serves requests, so each fills these caches before it is ready.
	for _, kind := range []client.Object{&v1alpha1.CMPIssuer{}, &v1alpha1.CMPClusterIssuer{}, access.Namespace()} {
		if _, err := manager.GetCache().GetInformer(ctx, kind); err != nil {
			return err
		}
	}
	r := &reviewer{client: manager.GetClient(), live: manager.GetAPIReader(), policy: policy}
	large := make(largeReviews, maxLargeReviews)
	for path, handler := range map[string]admission.HandlerFunc{
		"/default-issuer":     defaultIssuer,
		"/validate-issuer":    r.validateIssuer,
		"/review-certificate": r.reviewCertificate,
	} {
		manager.GetWebhookServer().Register(path, hangUpAfter(ctx, large.limit(&admission.Webhook{Handler: handler})))
	}
	return nil
}

// hangUpAfter moves the API server's pooled connections to other replicas once the context ends.
// Left open, they would be closed at exit, and a request just being sent on one would fail.
func hangUpAfter(ctx context.Context, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if ctx.Err() != nil {
			w.Header().Set("Connection", "close")
		}
		// A request's context ends with the manager's, which would turn a review under way into a refusal.
		review, cancel := context.WithTimeout(context.WithoutCancel(request.Context()), longestReview)
		defer cancel()
		next.ServeHTTP(w, request.WithContext(review))
	})
}
