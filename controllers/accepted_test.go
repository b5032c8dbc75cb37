package controllers_test

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

func TestAcceptedIsFalseWhileTheCARefusesTheRequests(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA()
		issuer := ns.NewIssuer(v1alpha1.IssuerKind, ca)
		fix := harness.WrongPassword(ca, issuer)
		issuer.Create().WaitCondition(v1alpha1.ConditionAccepted, metav1.ConditionUnknown, "NotTried")
		issuer.Request("first")
		issuer.WaitCondition(v1alpha1.ConditionAccepted, metav1.ConditionFalse, "", "badMessageCheck", "password")
		issuer.WaitReady()
		fix()
		issuer.WaitCondition(v1alpha1.ConditionAccepted, metav1.ConditionTrue, "Accepted")

		const words = "not for payments.example.com"
		ca.Configure(harness.Before(func(x *testca.Exchange) { x.Reject(pkicmp.BadCertTemplate, words) }))
		issuer.Request("odd").WaitFailed(words)
		issuer.WaitCondition(v1alpha1.ConditionAccepted, metav1.ConditionTrue, "Accepted") // One refusal shows little.
		for i := range 2 {
			issuer.Request(fmt.Sprint("odd-", i)).WaitFailed(words)
		}
		if refused := issuer.WaitCondition(v1alpha1.ConditionAccepted, metav1.ConditionFalse, "RejectedByCA"); strings.Contains(refused.Message, words) {
			t.Errorf("the issuer shows what the CA said to one tenant: %s", refused.Message)
		}
	})
}
