package controllers

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cert-manager/cert-manager/pkg/apis/certmanager"
	authorizationv1 "k8s.io/api/authorization/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer"
)

const (
	issuerSignerPrefix        = "cmpissuers." + v1alpha1.Group + "/"
	clusterIssuerSignerPrefix = "cmpclusterissuers." + v1alpha1.Group + "/"
)

type signingRequest = certificatesv1.CertificateSigningRequest

// signingRequests serves Kubernetes' own CertificateSigningRequests.
type signingRequests struct {
	*cluster
	options Options
}

func setupSigningRequests(ctx context.Context, manager ctrl.Manager, shared *cluster, options Options) error {
	_, err := setupRequests(ctx, manager, shared, "certificatesigningrequests", options.Workers, signingRequests{shared, options})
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
	ours := s.issuerOf(request).Name != "" || strings.HasPrefix(request.Spec.SignerName, issuerSignerPrefix)
	return ours && request.DeletionTimestamp == nil && len(request.Status.Certificate) == 0 &&
		!hasCondition(request, certificatesv1.CertificateDenied) && !hasCondition(request, certificatesv1.CertificateFailed)
}

// issuerOf has no name if the signer is not ours, or is malformed.
func (s signingRequests) issuerOf(request *signingRequest) client.ObjectKey {
	switch name := request.Spec.SignerName; {
	case name == certificatesv1.KubeletServingSignerName:
		return client.ObjectKey{Name: s.options.KubeletServingIssuer}
	case name == certificatesv1.KubeAPIServerClientKubeletSignerName:
		return client.ObjectKey{Name: s.options.KubeletClientIssuer}
	case strings.HasPrefix(name, clusterIssuerSignerPrefix):
		return client.ObjectKey{Name: strings.TrimPrefix(name, clusterIssuerSignerPrefix)}
	case strings.HasPrefix(name, issuerSignerPrefix):
		// A namespace has no dots, though an issuer's name may.
		if namespace, name, _ := strings.Cut(strings.TrimPrefix(name, issuerSignerPrefix), "."); namespace != "" {
			return client.ObjectKey{Namespace: namespace, Name: name}
		}
	}
	return client.ObjectKey{}
}

func (s signingRequests) prepare(ctx context.Context, request *signingRequest, cleared bool) (*signer.Request, error) {
	if !hasCondition(request, certificatesv1.CertificateApproved) {
		return nil, nil
	}
	issuer := s.issuerOf(request)
	if issuer.Name == "" {
		return nil, &signer.Problem{Reason: signer.ReasonInvalidRequest, Final: true,
			Message: "the signer name of a CMPIssuer is " + issuerSignerPrefix + "<namespace>.<name>"}
	}
	if issuer.Namespace != "" && !cleared {
		if err := s.checkReference(ctx, request, issuer); err != nil {
			return nil, err
		}
	}
	return &signer.Request{SigningRequest: request}, nil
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
	return &signer.Problem{Reason: signer.ReasonNotPermitted, Final: true, Message: fmt.Sprintf(
		"%s may not use CMPIssuer %s; grant the verb reference on signers.%s named %q in that namespace, and make a new request",
		pkicmp.Quote(requester.Username), issuer, certmanager.GroupName, issuer.Name)}
}

// record writes nothing for a pending request, which Kubernetes has no condition for. Events tell of it.
func (signingRequests) record(request *signingRequest, outcome *signer.Outcome) bool {
	if outcome.Issued != nil {
		request.Status.Certificate, _ = encodeChain(outcome.Issued.Chain)
	} else if problem := outcome.Problem; problem.Final {
		request.Status.Conditions = append(request.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{
			Type: certificatesv1.CertificateFailed, Status: corev1.ConditionTrue,
			Reason: string(problem.Reason), Message: problem.Message, LastUpdateTime: metav1.Now(),
		})
	}
	return outcome.Final()
}

func (signingRequests) shows(*signingRequest, *signer.Problem) bool { return false }
