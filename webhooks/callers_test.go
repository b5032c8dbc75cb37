package webhooks

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/webhooks/access"
)

// accessReviews is a cluster in which every namespace exists, and which notes whom it is asked about.
type accessReviews struct {
	client.Client
	users []string
}

func (*accessReviews) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error {
	return nil
}

func (c *accessReviews) Create(_ context.Context, object client.Object, _ ...client.CreateOption) error {
	c.users = append(c.users, object.(*authorizationv1.SubjectAccessReview).Spec.User)
	return nil
}

func TestCallerCannotHaveTheWebhookAskAboutAUser(t *testing.T) {
	namespaces := make([]string, 5000)
	for i := range namespaces {
		namespaces[i] = fmt.Sprint("team-", i)
	}
	list, _ := json.Marshal(namespaces)
	cluster := &accessReviews{}
	r := &reviewer{client: cluster, policy: &access.Policy{Controller: client.ObjectKey{Namespace: "pki", Name: "controller"}}}
	response := r.validateIssuer(t.Context(), admission.Request{AdmissionRequest: admissionv1.AdmissionRequest{
		Kind: metav1.GroupVersionKind{Kind: v1alpha1.ClusterIssuerKind}, UserInfo: authenticationv1.UserInfo{Username: "somebody"},
		Object: runtime.RawExtension{Raw: fmt.Appendf(nil, `{"spec": {
			"endpoint": {"url": "https://ca.example.com"}, "protocol": {"recipient": "CN=CA"}, "credentialNamespaces": %s,
			"protection": {"pbmac1": {"secretRef": {"name": "a"}}}, "cmpTrust": {"caSecretRef": {"name": "a"}}}}`, list)},
	}})
	if !response.Allowed || len(cluster.users) != maxAccessReviews {
		t.Fatalf("%d access reviews, and the response %+v", len(cluster.users), response.Result)
	}
	for _, user := range cluster.users {
		if user != "system:serviceaccount:pki:controller" {
			t.Errorf("asked about %s", user)
		}
	}
}
