package controllers

import (
	"context"
	"slices"
	"strings"
	"time"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	"github.com/cert-manager/cert-manager/pkg/apis/certmanager"
	authorizationv1 "k8s.io/api/authorization/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// kubeletWait is how long client-go's certificate manager waits, before it makes a new request with a new key.
const kubeletWait = 15 * time.Minute

type signingRequest = certificatesv1.CertificateSigningRequest

// signingRequests serves Kubernetes' own CertificateSigningRequests.
type signingRequests struct{ *cluster }

func setupSigningRequests(ctx context.Context, host Host, shared *cluster) error {
	_, err := setupRequests(ctx, host, shared, "certificatesigningrequests", signingRequests{shared})
	return err
}

func (signingRequests) empty() *signingRequest { return &signingRequest{} }

func (signingRequests) emptyList() client.ObjectList {
	return &certificatesv1.CertificateSigningRequestList{}
}

func hasCondition(request *signingRequest, conditionType certificatesv1.RequestConditionType) bool {
	return slices.ContainsFunc(request.Status.Conditions, func(condition certificatesv1.CertificateSigningRequestCondition) bool {
		return condition.Type == conditionType && condition.Status == corev1.ConditionTrue
	})
}

func (s signingRequests) isOpen(request *signingRequest) bool {
	ours := s.issuerOf(request).Name != "" || strings.HasPrefix(request.Spec.SignerName, v1alpha1.IssuerSignerPrefix)
	return ours && request.DeletionTimestamp == nil && len(request.Status.Certificate) == 0 &&
		!hasCondition(request, certificatesv1.CertificateDenied) && !hasCondition(request, certificatesv1.CertificateFailed)
}

// issuerOf has no name if the signer is not ours, or is malformed.
func (s signingRequests) issuerOf(request *signingRequest) client.ObjectKey {
	return v1alpha1.IssuerOfSigner(request.Spec.SignerName, s.options.KubeletServingIssuer, s.options.KubeletClientIssuer)
}

func (s signingRequests) prepare(ctx context.Context, request *signingRequest, cleared bool) (*signer.Request, error) {
	if !hasCondition(request, certificatesv1.CertificateApproved) {
		return nil, nil
	}
	issuer := s.issuerOf(request)
	if issuer.Name == "" {
		return nil, problem.Failed(problem.InvalidRequest, "the signer name of a CMPIssuer is %s<namespace>.<name>", v1alpha1.IssuerSignerPrefix)
	}
	if issuer.Namespace != "" && !cleared {
		if err := s.checkReference(ctx, request, issuer); err != nil {
			return nil, err
		}
	}
	spec := &request.Spec
	prepared := &signer.Request{
		Request: policy.Request{PEM: spec.Request, Usages: usagesOf(spec.Usages), Kubelet: policy.KubeletRoleOf(spec.SignerName)},
		Owner:   ownerReference(request, certificatesv1.SchemeGroupVersion.WithKind("CertificateSigningRequest")),
	}
	if spec.ExpirationSeconds != nil {
		prepared.Duration = time.Duration(*spec.ExpirationSeconds) * time.Second
	}
	if prepared.Kubelet == policy.NoKubelet {
		prepared.CertProfile = request.Annotations[v1alpha1.CertProfileAnnotation]
	} else if request.GenerateName != "" { // A kubelet that does not rotate names its request itself, and comes back to it.
		prepared.GivenUpAt = request.CreationTimestamp.Add(kubeletWait)
	}
	return prepared, nil
}

func usagesOf(names []certificatesv1.KeyUsage) (usages policy.Usages) {
	for _, name := range names {
		if usage, ok := apiutil.KeyUsageTypeKube(name); ok {
			usages.Key |= usage
		} else if usage, ok := apiutil.ExtKeyUsageTypeKube(name); ok && !slices.Contains(usages.Extended, usage) {
			usages.Extended = append(usages.Extended, usage)
		}
	}
	return usages
}

// checkReference asks what cert-manager asks of a namespaced issuer: may the requester use it?
func (s signingRequests) checkReference(ctx context.Context, request *signingRequest, issuer client.ObjectKey) error {
	requester := &request.Spec
	extra := make(map[string]authorizationv1.ExtraValue, len(requester.Extra))
	for key, values := range requester.Extra {
		extra[key] = authorizationv1.ExtraValue(values)
	}
	for _, name := range []string{issuer.Name, "*"} {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: requester.Username, UID: requester.UID, Groups: requester.Groups, Extra: extra,
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Verb: "reference", Group: certmanager.GroupName, Version: "*", Resource: "signers", Namespace: issuer.Namespace, Name: name,
			},
		}}
		if err := s.client.Create(ctx, review); err != nil || review.Status.Allowed {
			return err
		}
	}
	return problem.Failed(problem.NotPermitted,
		"%s may not use CMPIssuer %s; grant the verb reference on signers.%s named %q in that namespace, and make a new request",
		pkicmp.Quote(requester.Username), issuer, certmanager.GroupName, issuer.Name)
}

// record writes nothing for a pending request, which Kubernetes has no condition for. Events tell of it.
func (signingRequests) record(request *signingRequest, outcome *signer.Outcome) bool {
	if outcome.Issued != nil {
		request.Status.Certificate = encodePEM(outcome.Issued.Certificates)
	} else if cause := outcome.Problem; cause.Final {
		request.Status.Conditions = append(request.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{
			Type: certificatesv1.CertificateFailed, Status: corev1.ConditionTrue,
			Reason: string(cause.Reason), Message: cause.Message, LastUpdateTime: metav1.Now(),
		})
	}
	return outcome.Final()
}

func (signingRequests) applicationOf(request *signingRequest) (applicant, []byte) {
	return applicant{user: request.Spec.Username}, request.Spec.Request
}

func (signingRequests) shown(*signingRequest) *problem.Problem { return nil }

func (signingRequests) certificateOf(request *signingRequest) []byte {
	return request.Status.Certificate
}

// isPartial is true because an update of a CSR's status also writes its metadata.
func (signingRequests) isPartial(*signingRequest) bool { return true }
