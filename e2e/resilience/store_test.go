package resilience

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// exhaustQuota has the API server refuse new transactions in the namespace, until the quota is deleted.
func exhaustQuota(ns *harness.Namespace) *corev1.ResourceQuota {
	ns.T.Helper()
	none := corev1.ResourceList{"count/cmptransactions." + v1alpha1.Group: resource.MustParse("0")}
	quota := &corev1.ResourceQuota{ObjectMeta: ns.Meta("full"), Spec: corev1.ResourceQuotaSpec{Hard: none}}
	ns.Create(quota)
	// The sandbox runs no quota controller.
	ns.UpdateStatus(quota, func() { quota.Status = corev1.ResourceQuotaStatus{Hard: none, Used: none} })
	controller, err := harness.NewClient(cluster.Impersonate(serviceaccount.MakeUsername(sandbox.Namespace, cluster.Controller.ServiceAccount())))
	ns.Must(err)
	ns.Await("the quota to take effect", func() bool {
		ref := v1alpha1.ObjectRef{Kind: "Probe", Name: "probe", UID: quota.UID}
		probe := &v1alpha1.CMPTransaction{
			ObjectMeta: ns.Meta("probe"), Spec: v1alpha1.TransactionSpec{RequestRef: ref, IssuerRef: ref, Operation: v1alpha1.OperationP10CR},
			Status: v1alpha1.TransactionStatus{Phase: v1alpha1.PhaseSent},
		}
		err := controller.Create(ns.T.Context(), probe, client.DryRunAll)
		return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "quota")
	})
	return quota
}

func TestRequestThatCannotBeStoredIsNotSentAndFollowsItsIssuer(t *testing.T) {
	ns := cluster.Namespace(t)
	former, ca := ns.CA(), ns.CA()
	issuer := ns.Issuer(ca, func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.URL = former.Server.URL() })
	quota := exhaustQuota(ns)
	request := issuer.Request("web")
	request.WaitPending("TransactionDenied", "exceeded quota")

	issuer.Edit(func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.URL = ca.Server.URL() })
	issuer.WaitReady()
	ns.Delete(quota)
	request.WaitIssued()
	former.WantMessages("")
	ca.WantMessages("p10cr certConf")
}

func TestAFullQuotaDoesNotStrandAStoredTransaction(t *testing.T) {
	ns := cluster.Namespace(t)
	ca := ns.CA(harness.Before(testca.On(pkicmp.TypeCertConf, testca.Times(1, (*testca.Exchange).Hang))))
	request := ns.Issuer(ca).Request("web")
	ca.WaitMessages(2)
	cluster.Controller.Kill()
	exhaustQuota(ns)
	ns.Must(cluster.Controller.Start(t.Context()))
	request.WaitIssued()
	ca.WantCertificates(testca.Confirmed)
}

// meddle changes a request's transaction while the CA holds the request.
func meddle(ns *harness.Namespace, change func(*v1alpha1.CMPTransaction)) (*harness.CA, *harness.Request) {
	release := make(chan struct{})
	defer close(release)
	ca := ns.CA(harness.Before(testca.OnEnrollment(func(x *testca.Exchange) { x.Wait(release) })))
	request := ns.Issuer(ca).Request("web")
	ca.WaitMessages(1)
	change(request.Transaction())
	return ca, request
}

func TestLabelOnATransactionInFlightLosesNothing(t *testing.T) {
	ns := cluster.Namespace(t)
	ca, request := meddle(ns, func(tx *v1alpha1.CMPTransaction) { ns.Update(tx, func() { tx.Labels["backup"] = "yes" }) })
	request.WaitIssued()
	ca.WantMessages("p10cr certConf")
	if labels := request.WaitPhase(v1alpha1.PhaseIssued).Labels; labels["backup"] != "yes" {
		t.Errorf("the labels are %v", labels)
	}
}

func TestDeletedTransactionEndsAsOutcomeUnknown(t *testing.T) {
	ns := cluster.Namespace(t)
	ca, request := meddle(ns, func(tx *v1alpha1.CMPTransaction) { ns.Delete(tx) })
	request.WaitFailed("OutcomeUnknown", "was deleted", ca.Ledger.Messages()[0].TransactionID)
	ca.WantCertificates(testca.Rejected)
}
