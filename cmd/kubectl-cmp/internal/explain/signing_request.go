package explain

import (
	"context"
	"slices"
	"time"

	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// signingRequest explains the certificate of a Kubernetes CSR, or why it has none.
func (o *Objects) signingRequest(ctx context.Context, request *certificatesv1.CertificateSigningRequest) (*Entry, error) {
	e := &Entry{Sources: []string{kube.SigningRequestKind + " " + request.Name}}
	if seconds := request.Spec.ExpirationSeconds; seconds != nil {
		e.asked = time.Duration(*seconds) * time.Second
	}
	if len(request.Status.Certificate) == 0 {
		e.problem("there is no certificate: %s", o.whyUnsigned(ctx, request))
	} else if err := o.readPEM(e, request.Status.Certificate, nil, ""); err != nil {
		e.problem("its status.certificate cannot be read: %v", err)
	}
	issuer, err := o.issuerOfSigner(ctx, request.Spec.SignerName)
	switch {
	case kube.Unseen(err) != nil:
		e.note("its issuer is unknown: %v", err)
	case problem.In(err) != nil:
		e.note("%s", problem.In(err).Message)
	case err != nil:
		return e, err
	case issuer == nil:
		e.note("cmp-issuer does not serve its signer, %s", request.Spec.SignerName)
	default:
		e.note("its signer, %s, is served by %s", request.Spec.SignerName, kube.Describe(issuer))
		if e.trust = issuer.trust; issuer.loadErr != nil {
			e.note("the issuer's cmpTrust is not checked: %v", issuer.loadErr)
		}
		if protocol := &issuer.loaded.Spec.Protocol; protocol.InitialEnrollment == v1alpha1.OperationP10CR || protocol.ReadsWorkloadKey(protocol.InitialEnrollment) {
			e.durationUnsent = "expirationSeconds is sent only by IR or CR with proofOfPossession: RAVerified"
		}
	}
	return e, nil
}

// issuerOfSigner returns nil for a signer that is not ours.
func (o *Objects) issuerOfSigner(ctx context.Context, signerName string) (_ *issuerView, err error) {
	var release kube.Release
	if policy.KubeletRoleOf(signerName) != policy.NoKubelet {
		if release, err = o.Cluster.Release(ctx); err != nil {
			return nil, err
		}
	}
	key, kind := v1alpha1.IssuerOfSigner(signerName, release.KubeletServingIssuer, release.KubeletClientIssuer), v1alpha1.IssuerKind
	if key.Name == "" {
		return nil, nil
	}
	if key.Namespace == "" {
		kind = v1alpha1.ClusterIssuerKind
	}
	return o.issuer(ctx, key.Namespace, cmmeta.IssuerReference{Kind: kind, Name: key.Name})
}

// whyUnsigned ends with the Events, since a CSR has no condition for a wait.
func (o *Objects) whyUnsigned(ctx context.Context, request *certificatesv1.CertificateSigningRequest) string {
	approved := false
	for _, condition := range request.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == certificatesv1.CertificateApproved:
			approved = true
		case condition.Type == certificatesv1.CertificateDenied:
			return "an approver denied it: " + condition.Message
		case condition.Type == certificatesv1.CertificateFailed:
			return "it failed: " + condition.Message
		}
	}
	if !approved {
		return "no approver has decided on it; to approve it by hand, run kubectl certificate approve " + request.Name
	}
	var events corev1.EventList
	// Without them there is only less to say.
	_ = o.Cluster.Client.List(ctx, &events, client.InNamespace(metav1.NamespaceDefault), client.MatchingFields{"involvedObject.uid": string(request.UID)})
	waits := slices.DeleteFunc(events.Items, func(event corev1.Event) bool { return event.Reason == string(problem.WaitingForApproval) })
	if len(waits) == 0 {
		return "it is approved, and its signer has not signed it yet"
	}
	latest := slices.MaxFunc(waits, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	return "it is waiting: " + latest.Reason + ": " + latest.Message
}
