package controllers

import (
	"cmp"
	"context"
	"errors"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/signer/workload"
)

// certificateRequests follows cert-manager's contract for external issuers.
type certificateRequests struct{ *cluster }

func setupCertificateRequests(ctx context.Context, host Host, shared *cluster) error {
	const byCertificate = "certificate"
	r, err := setupRequests(ctx, host, shared, "certificaterequests", certificateRequests{shared})
	return errors.Join(err,
		r.index(ctx, host, byCertificate, func(request *cmapi.CertificateRequest) string {
			if owner := workload.OwnerOf(request); owner != nil {
				return string(owner.UID)
			}
			return ""
		}),
		watch(ctx, host, &cmapi.Certificate{}, func(c change[*cmapi.Certificate]) {
			if c.deleted {
				shared.holds.Forget(c.object.UID)
			}
			if c.object.Spec.IssuerRef.Group == v1alpha1.Group {
				r.enqueue(ctx, byCertificate, string(c.object.UID))
			}
		}),
	)
}

func (certificateRequests) empty() *cmapi.CertificateRequest { return &cmapi.CertificateRequest{} }

func (certificateRequests) emptyList() client.ObjectList { return &cmapi.CertificateRequestList{} }

func (certificateRequests) isOpen(request *cmapi.CertificateRequest) bool {
	if request.Spec.IssuerRef.Group != v1alpha1.Group || request.DeletionTimestamp != nil {
		return false
	}
	ready := apiutil.GetCertificateRequestCondition(request, cmapi.CertificateRequestConditionReady)
	return ready == nil || ready.Status != cmmeta.ConditionTrue &&
		ready.Reason != cmapi.CertificateRequestReasonFailed && ready.Reason != cmapi.CertificateRequestReasonDenied
}

func (certificateRequests) issuerOf(request *cmapi.CertificateRequest) client.ObjectKey {
	return v1alpha1.IssuerKey(request.Spec.IssuerRef.Kind, request.Namespace, request.Spec.IssuerRef.Name)
}

func (c certificateRequests) prepare(ctx context.Context, request *cmapi.CertificateRequest, _ bool) (*signer.Request, error) {
	if apiutil.CertificateRequestIsDenied(request) {
		denial := apiutil.GetCertificateRequestCondition(request, cmapi.CertificateRequestConditionDenied)
		return nil, problem.Failed(cmapi.CertificateRequestReasonDenied, "an approver denied the request: %s", pkicmp.Quote(denial.Reason+": "+denial.Message))
	}
	// Said before approval, which such a request never gets.
	spec := &request.Spec
	if v1alpha1.NewIssuer(spec.IssuerRef.Kind) == nil {
		return nil, issuers.UnknownKind(spec.IssuerRef.Kind)
	}
	if !apiutil.CertificateRequestIsApproved(request) {
		return nil, nil
	}
	asked := policy.Request{
		PEM: spec.Request, IsCA: spec.IsCA, CertProfile: request.Annotations[v1alpha1.CertProfileAnnotation], Namespace: &policy.Namespace{Name: request.Namespace},
	}
	// The schema admits no usage that cert-manager does not know.
	asked.Usages.Key, asked.Usages.Extended, _ = pki.KeyUsagesForCertificateOrCertificateRequest(spec.Usages, spec.IsCA)
	if spec.Duration != nil {
		asked.Duration = spec.Duration.Duration
	}
	claim := workload.ClaimOf(request)
	owner := ownerReference(request, cmapi.SchemeGroupVersion.WithKind(cmapi.CertificateRequestKind))
	prepared := &signer.Request{Request: asked, Owner: owner, Claim: &claim, PasswordSecret: request.Annotations[v1alpha1.CredentialsKey]}
	err := c.addCertificate(ctx, request.Namespace, &claim)
	if err == nil && claim.Awaited() { // cert-manager copies the annotation once, and misses a correction.
		prepared.PasswordSecret = cmp.Or(claim.Certificate.Annotations[v1alpha1.CredentialsKey], prepared.PasswordSecret)
	}
	return prepared, err
}

func (certificateRequests) applicationOf(request *cmapi.CertificateRequest) (applicant, []byte) {
	return applicant{user: request.Spec.Username, revision: workload.ClaimOf(request).Revision}, request.Spec.Request
}

// ownerReference leaves out blockOwnerDeletion, which would take a right to the owner's finalizers.
func ownerReference(request client.Object, kind schema.GroupVersionKind) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: request.GetName(), UID: request.GetUID(), Controller: new(true)}
}

// addCertificate asks the API server only if the cache does not show the Certificate waiting for this request.
func (c certificateRequests) addCertificate(ctx context.Context, namespace string, claim *workload.Claim) error {
	if claim.Owner == nil || len(validation.IsDNS1123Subdomain(claim.Owner.Name)) > 0 {
		return nil
	}
	key := client.ObjectKey{Namespace: namespace, Name: claim.Owner.Name}
	claim.Certificate = &cmapi.Certificate{}
	if c.client.Get(ctx, key, claim.Certificate, client.UnsafeDisableDeepCopy) == nil && claim.Awaited() {
		return nil
	}
	defer c.budgets.Reading(namespace)()
	current := &cmapi.Certificate{}
	err := c.live.Get(ctx, key, current)
	if claim.Certificate = nil; err == nil {
		claim.Certificate = essentials(current)
	}
	return client.IgnoreNotFound(err)
}

func (c certificateRequests) record(request *cmapi.CertificateRequest, outcome *signer.Outcome) bool {
	setReady := func(status cmmeta.ConditionStatus, reason, message string) {
		apiutil.SetCertificateRequestCondition(request, cmapi.CertificateRequestConditionReady, status, reason, message)
	}
	switch cause := outcome.Problem; {
	case cause == nil:
		request.Status.Certificate, request.Status.CA = encodePEM(outcome.Issued.Certificates), encodePEM(outcome.Issued.Anchors)
		setReady(cmmeta.ConditionTrue, cmapi.CertificateRequestReasonIssued, issuedMessage(outcome))
	case !cause.Final:
		if shown := c.shown(request); shown != nil && shown.Error() == cause.Error() {
			return false
		}
		setReady(cmmeta.ConditionFalse, cmapi.CertificateRequestReasonPending, cause.Error())
	case cause.Reason == cmapi.CertificateRequestReasonDenied:
		request.Status.FailureTime = new(metav1.Now())
		setReady(cmmeta.ConditionFalse, cmapi.CertificateRequestReasonDenied, cause.Error())
	default:
		request.Status.FailureTime = new(metav1.Now())
		setReady(cmmeta.ConditionFalse, cmapi.CertificateRequestReasonFailed, cause.Error())
	}
	return true
}

func (certificateRequests) shown(request *cmapi.CertificateRequest) *problem.Problem {
	if ready := apiutil.GetCertificateRequestCondition(request, cmapi.CertificateRequestConditionReady); ready != nil {
		return problem.Parse(ready.Message)
	}
	return nil
}

func (certificateRequests) certificateOf(request *cmapi.CertificateRequest) []byte {
	return request.Status.Certificate
}

func (certificateRequests) isPartial(request *cmapi.CertificateRequest) bool {
	return metav1.HasAnnotation(request.ObjectMeta, partialStatus)
}
