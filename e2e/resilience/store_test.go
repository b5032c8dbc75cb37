package resilience

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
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
	ns.Await("the quota to take effect", func() bool {
		ref := v1alpha1.ObjectRef{Kind: "Probe", Name: "probe", UID: quota.UID}
		probe := &v1alpha1.CMPTransaction{
			ObjectMeta: ns.Meta("probe"), Spec: v1alpha1.TransactionSpec{RequestRef: ref, IssuerRef: ref, Operation: v1alpha1.OperationP10CR},
			Status: v1alpha1.TransactionStatus{Phase: v1alpha1.PhaseSent},
		}
		return apierrors.IsForbidden(cluster.Client.Create(ns.T.Context(), probe, client.DryRunAll))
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

func TestMeddlingWithATransactionInFlightLosesNothing(t *testing.T) {
	for name, meddle := range map[string]func(*harness.Namespace, *v1alpha1.CMPTransaction){
		"labelled": func(ns *harness.Namespace, tx *v1alpha1.CMPTransaction) {
			ns.Update(tx, func() { tx.Labels = map[string]string{"backup": "yes"} })
		},
		"deleted": func(ns *harness.Namespace, tx *v1alpha1.CMPTransaction) { ns.Delete(tx) },
	} {
		t.Run(name, func(t *testing.T) {
			ns, release := cluster.Namespace(t), make(chan struct{})
			ca := ns.CA(harness.Before(testca.OnEnrollment(func(x *testca.Exchange) { x.Wait(release) })))
			request := ns.Issuer(ca).Request("web")
			ca.WaitMessages(1)
			meddle(ns, request.Transaction())
			close(release)
			request.WaitIssued()
			request.WaitPhase(v1alpha1.PhaseIssued)
			ca.WantMessages("p10cr certConf")
			ca.WantCertificates(testca.Confirmed)
		})
	}
}
