package controllers

import (
	"context"
	"errors"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer"
)

// certificateRequests follows cert-manager's contract for external issuers.
type certificateRequests struct{ *cluster }

func setupCertificateRequests(ctx context.Context, manager ctrl.Manager, shared *cluster, options Options) error {
	const byCertificate = "certificate"
	r, err := setupRequests(ctx, manager, shared, "certificaterequests", options.Workers, certificateRequests{shared})
	return errors.Join(err,
		r.index(ctx, manager, byCertificate, func(request *cmapi.CertificateRequest) string {
			if owner := signer.OwnerOf(request); owner != nil {
				return string(owner.UID)
			}
			return ""
		}),
		watch(ctx, manager, &cmapi.Certificate{}, func(c change[*cmapi.Certificate]) {
			if c.deleted {
				shared.signer.ForgetCertificate(c.object.UID)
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
		return nil, &signer.Problem{Reason: cmapi.CertificateRequestReasonDenied, Final: true,
			Message: "an approver denied the request: " + pkicmp.Quote(denial.Reason+": "+denial.Message)}
	}
	// Said before approval, which such a request never gets.
	if kind := request.Spec.IssuerRef.Kind; v1alpha1.NewIssuer(kind) == nil {
		return nil, signer.UnknownKind(kind)
	}
	if !apiutil.CertificateRequestIsApproved(request) {
		return nil, nil
	}
	certificate, err := c.ownerOf(ctx, request)
	return &signer.Request{CertificateRequest: request, Certificate: certificate}, err
}

// ownerOf asks the API server only if the cache does not show the Certificate waiting for this request.
func (c certificateRequests) ownerOf(ctx context.Context, request *cmapi.CertificateRequest) (*cmapi.Certificate, error) {
	owner := signer.OwnerOf(request)
	if owner == nil {
		return nil, nil
	}
	key, cached := client.ObjectKey{Namespace: request.Namespace, Name: owner.Name}, &cmapi.Certificate{}
	if c.client.Get(ctx, key, cached, client.UnsafeDisableDeepCopy) == nil && signer.InStep(request, cached) {
		return cached, nil
	}
	live := &cmapi.Certificate{}
	err := c.live.Get(ctx, key, live)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return live, err
}

func (c certificateRequests) record(request *cmapi.CertificateRequest, outcome *signer.Outcome) bool {
	setReady := func(status cmmeta.ConditionStatus, reason, message string) {
		apiutil.SetCertificateRequestCondition(request, cmapi.CertificateRequestConditionReady, status, reason, message)
	}
	switch problem := outcome.Problem; {
	case problem == nil:
		request.Status.Certificate, request.Status.CA = encodeChain(outcome.Issued.Chain)
		setReady(cmmeta.ConditionTrue, cmapi.CertificateRequestReasonIssued, issuedMessage(outcome))
	case !problem.Final:
		if c.shows(request, problem) {
			return false
		}
		setReady(cmmeta.ConditionFalse, cmapi.CertificateRequestReasonPending, problem.Error())
	case problem.Reason == cmapi.CertificateRequestReasonDenied:
		request.Status.FailureTime = new(metav1.Now())
		setReady(cmmeta.ConditionFalse, cmapi.CertificateRequestReasonDenied, problem.Error())
	default:
		request.Status.FailureTime = new(metav1.Now())
		setReady(cmmeta.ConditionFalse, cmapi.CertificateRequestReasonFailed, problem.Error())
	}
	return true
}

func (certificateRequests) shows(request *cmapi.CertificateRequest, problem *signer.Problem) bool {
	ready := apiutil.GetCertificateRequestCondition(request, cmapi.CertificateRequestConditionReady)
	return ready != nil && ready.Message == problem.Error()
}
