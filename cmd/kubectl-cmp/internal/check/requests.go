package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// latestRequests is how many of them must all have failed. One tenant's mistake among successes is no fault of the issuer.
const latestRequests = 3

// onlyRequestsShow are the faults in credentials and trust that it takes a CMP exchange to find.
var onlyRequestsShow = []problem.Reason{
	problem.UnauthenticatedError, problem.TurnedAway, problem.UnverifiedResponse, problem.UntrustedCertificate,
}

// sayNothing are the reasons that are an ordinary wait, or that any tenant can cause under a sound issuer.
var sayNothing = []problem.Reason{
	problem.WaitingForCA, problem.RenewalHeld, problem.Superseded, problem.PolicyDenied, problem.NotPermitted, problem.InvalidRequest,
	cmapi.CertificateRequestReasonDenied,
}

// outcome is where a request stands.
type outcome struct {
	request string
	at      time.Time
	// cause is nil if it is issued.
	cause *problem.Problem
}

// checkRequests learns from the requests that wait, one of each cause, and from the latest ones.
func (c *checker) checkRequests(ctx context.Context) {
	var requests cmapi.CertificateRequestList
	if err := c.cluster.Client.List(ctx, &requests, client.InNamespace(c.issuer.GetNamespace())); err != nil {
		c.addError(Status, kube.MayNot(err, "list its CertificateRequests"), "the CA's responses are not checked")
	}
	// A tenant may see neither, and has no CSRs as a rule.
	var signingRequests certificatesv1.CertificateSigningRequestList
	_ = c.cluster.Client.List(ctx, &signingRequests)
	release, _ := c.cluster.Release(ctx)
	c.judgeOutcomes(append(outcomesOf(requests.Items, c.ref()), outcomesOfCSRs(signingRequests.Items, client.ObjectKeyFromObject(c.issuer), release)...))
}

func outcomesOf(requests []cmapi.CertificateRequest, issuer cmmeta.IssuerReference) (outcomes []outcome) {
	for i := range requests {
		request := &requests[i]
		ready := apiutil.GetCertificateRequestCondition(request, cmapi.CertificateRequestConditionReady)
		if request.Spec.IssuerRef != issuer || ready == nil {
			continue
		}
		o := outcome{request: client.ObjectKeyFromObject(request).String(), at: request.CreationTimestamp.Time}
		if ready.LastTransitionTime != nil {
			o.at = ready.LastTransitionTime.Time
		}
		if ready.Status != cmmeta.ConditionTrue {
			o.cause = problem.Parse(ready.Message)
			o.cause.Final = ready.Reason != cmapi.CertificateRequestReasonPending
		}
		if request.Status.FailureTime != nil {
			o.at = request.Status.FailureTime.Time
		}
		outcomes = append(outcomes, o)
	}
	return outcomes
}

// outcomesOfCSRs lists only those that have ended, since a Kubernetes CSR has no condition for a wait.
func outcomesOfCSRs(requests []certificatesv1.CertificateSigningRequest, issuer client.ObjectKey, release kube.Release) (outcomes []outcome) {
	for i := range requests {
		request := &requests[i]
		if v1alpha1.IssuerOfSigner(request.Spec.SignerName, release.KubeletServingIssuer, release.KubeletClientIssuer) != issuer {
			continue
		}
		o := outcome{request: "csr/" + request.Name, at: request.CreationTimestamp.Time}
		for _, condition := range request.Status.Conditions {
			if condition.Type == certificatesv1.CertificateFailed {
				o.cause = problem.Failed(problem.Reason(condition.Reason), "%s", condition.Message)
			}
		}
		if o.cause != nil || len(request.Status.Certificate) > 0 {
			outcomes = append(outcomes, o)
		}
	}
	return outcomes
}

func (c *checker) judgeOutcomes(outcomes []outcome) {
	outcomes = slices.DeleteFunc(outcomes, func(o outcome) bool { return o.cause != nil && slices.Contains(sayNothing, o.cause.Reason) })
	slices.SortFunc(outcomes, func(a, b outcome) int { return cmp.Or(b.at.Compare(a.at), cmp.Compare(b.request, a.request)) })
	var reported []problem.Reason
	for _, o := range outcomes {
		if o.cause != nil && !o.cause.Final && slices.Contains(onlyRequestsShow, o.cause.Reason) && !slices.Contains(reported, o.cause.Reason) {
			reported = append(reported, o.cause.Reason)
			c.addAdvised(Status, Fail, "request "+o.request+" is pending: "+o.cause.Message, "; ")
		}
	}
	failing := slices.IndexFunc(outcomes, func(o outcome) bool { return o.cause == nil })
	if failing == 0 {
		c.add(Status, Pass, "its latest request, "+outcomes[0].request+", got its certificate", "")
	}
	allFail := failing < 0 || failing >= latestRequests
	if failing < 0 {
		failing = len(outcomes)
	}
	if failing == 0 || !outcomes[0].cause.Final && slices.Contains(reported, outcomes[0].cause.Reason) {
		return
	}
	latest, which := outcomes[0], "its latest request has no certificate"
	if failing > 1 {
		which = fmt.Sprintf("its latest %d requests have no certificate", failing)
	}
	result, state, fix := Warn, "is pending", "--enroll NAME tries the issuer from here, and names the setting at fault"
	if allFail {
		result = Fail
	}
	if latest.cause.Final {
		state, fix = "failed", fix+"; once that is fixed, cmctl renew gives a Certificate a new request at once"
	}
	c.add(Status, result, fmt.Sprintf("%s; %s %s with %v", which, latest.request, state, latest.cause), fix)
}
