package check

import (
	"context"
	"slices"
	"time"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

func (c *checker) ref() cmmeta.IssuerReference {
	return cmmeta.IssuerReference{Group: v1alpha1.Group, Kind: c.issuer.IssuerKind(), Name: c.issuer.GetName()}
}

// awaitStatus gives the controller a moment with an issuer that has only just been applied.
func (c *checker) awaitStatus(ctx context.Context) {
	// That it does not report in time is a finding of checkStatus.
	_ = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, issuers.RecheckInterval, true, func(ctx context.Context) (bool, error) {
		if c.condition(v1alpha1.ConditionReady) != nil {
			return true, nil
		}
		latest, err := c.cluster.Issuer(ctx, c.issuer.GetNamespace(), c.ref())
		if err == nil {
			c.issuer = latest
		}
		return false, err
	})
}

// checkStatus passes on what the controller sees, from inside the cluster and with its own rights.
func (c *checker) checkStatus() {
	ready := c.condition(v1alpha1.ConditionReady)
	switch {
	case ready == nil:
		c.add(Status, Fail, "the controller has not reported on this spec", "see that its pod is running, and read its log")
	case ready.Status == metav1.ConditionTrue:
		c.add(Status, Pass, "the controller reports the issuer Ready", "")
	default:
		c.addAdvised(Status, Fail, "the controller reports it not Ready: "+ready.Message, "; ")
	}
	if reachable := c.condition(v1alpha1.ConditionReachable); reachable != nil && reachable.Status == metav1.ConditionFalse {
		c.add(Status, Fail, "the controller's last try failed: "+reachable.Message,
			"if the endpoint passes from here, check the cluster's DNS, its network policies and the chart's proxy values")
	}
	if accepted := c.condition(v1alpha1.ConditionAccepted); accepted != nil && accepted.Status == metav1.ConditionFalse {
		c.addAdvised(Status, Fail, accepted.Message, "; ")
	}
	if capped := meta.FindStatusCondition(c.issuer.GetStatus().Conditions, v1alpha1.ConditionLifetimesCapped); capped != nil && capped.Status == metav1.ConditionTrue {
		c.addAdvised(Status, Warn, capped.Message, "; ")
	}
}

// condition is nil unless it is about the current spec.
func (c *checker) condition(conditionType string) *metav1.Condition {
	condition := meta.FindStatusCondition(c.issuer.GetStatus().Conditions, conditionType)
	if condition == nil || condition.ObservedGeneration != c.issuer.GetGeneration() {
		return nil
	}
	return condition
}

// onlyRequestsShow are the faults in credentials and trust that it takes a CMP exchange to find.
var onlyRequestsShow = []problem.Reason{
	problem.UnauthenticatedError, problem.TurnedAway, problem.UnverifiedResponse, problem.UntrustedCertificate,
}

// checkRequests learns from the requests that are waiting, one of each cause.
func (c *checker) checkRequests(ctx context.Context) {
	var requests cmapi.CertificateRequestList
	if err := c.cluster.Client.List(ctx, &requests, client.InNamespace(c.issuer.GetNamespace())); err != nil {
		c.addError(Status, kube.MayNot(err, "list its CertificateRequests"), "the CA's answers are not checked")
	}
	untold := slices.Clone(onlyRequestsShow)
	for _, request := range requests.Items {
		ready := apiutil.GetCertificateRequestCondition(&request, cmapi.CertificateRequestConditionReady)
		if request.Spec.IssuerRef != c.ref() || ready == nil || ready.Reason != cmapi.CertificateRequestReasonPending {
			continue
		}
		cause := problem.Parse(ready.Message)
		if i := slices.Index(untold, cause.Reason); i >= 0 {
			untold = slices.Delete(untold, i, i+1)
			c.addAdvised(Status, Fail, "request "+client.ObjectKeyFromObject(&request).String()+" is pending: "+cause.Message, "; ")
		}
	}
}
