package check

import (
	"context"
	"time"

	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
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
