package kubelet

import (
	"crypto/x509/pkix"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
)

type access = authorizationv1.ResourceAttributes

func allowed(ns *harness.Namespace, user, group string, to access) bool {
	ns.T.Helper()
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: user, Groups: []string{group}, ResourceAttributes: &to}}
	ns.Create(review)
	return review.Status.Allowed
}

// awaitAllowed waits for the API server's authorizer to learn of a binding.
func awaitAllowed(ns *harness.Namespace, group string, to access) {
	ns.T.Helper()
	ns.Await(group+" to be allowed to "+to.Verb, func() bool { return allowed(ns, "anyone", group, to) })
}

func TestKubeletSignersAreOptIn(t *testing.T) {
	ns := cluster.Namespace(t)
	wantSigners := func(serving, client bool) {
		t.Helper()
		maySign := func(name string) bool {
			return allowed(ns, "system:serviceaccount:"+sandbox.Namespace+":"+cluster.Controller.ServiceAccount(), "system:serviceaccounts",
				access{Verb: "sign", Group: certificatesv1.GroupName, Resource: "signers", Name: name})
		}
		ns.Await("sign to be granted as the values say", func() bool {
			return maySign(certificatesv1.KubeletServingSignerName) == serving && maySign(certificatesv1.KubeAPIServerClientKubeletSignerName) == client &&
				!maySign(certificatesv1.KubeAPIServerClientSignerName)
		})
	}
	wantSigners(true, true)
	defer func() { ns.Must(cluster.Upgrade(t.Context(), bothOn)) }()

	ns.Must(cluster.Upgrade(t.Context(), sandbox.Values{"kubelet": sandbox.Values{"servingIssuer": servingIssuer}}))
	wantSigners(true, false)

	ns.Must(cluster.Upgrade(t.Context(), sandbox.Values{}))
	wantSigners(false, false)
	s := newSigners(ns, freshCA())
	ignored := []*request{clientDraft("node-1").approved(ns), servingDraft("node-1").approved(ns)}
	// With the client signer off, no issuer is reserved and neither is any name.
	d := workloadDraft(s.client)
	d.Subject, d.Usages = pkix.Name{CommonName: "system:monitor"}, clientDraft("").Usages
	d.approved(ns).waitIssued()
	s.clientCA.WantMessages("p10cr certConf")
	s.servingCA.WantMessages("")
	for _, request := range ignored {
		ns.Delete(request.CertificateSigningRequest)
	}
}
