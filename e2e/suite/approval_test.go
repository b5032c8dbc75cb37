package suite

import (
	"context"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// Not parallel: it stops cert-manager, whose approver would otherwise decide first.
func TestApprovalAndDenial(t *testing.T) {
	ns := cluster.Namespace(t)
	ca := ns.CA()
	issuer := ns.Issuer(ca)
	cluster.CertManager.StopControllers()
	t.Cleanup(func() { ns.Must(cluster.CertManager.StartControllers(context.WithoutCancel(t.Context()))) })

	undecided, denied, approved := issuer.Request("undecided"), issuer.Request("denied"), issuer.Request("approved")
	denied.Decide(cmapi.CertificateRequestConditionDenied)
	denied.Wait(cmapi.CertificateRequestReasonDenied, "Decided by a test")
	if denied.Status.FailureTime == nil {
		t.Error("the denied request has no failureTime")
	}
	approved.Decide(cmapi.CertificateRequestConditionApproved)
	approved.WaitIssued()

	// The controller has by now dealt with two requests that came after the undecided one.
	ca.WantMessages("p10cr certConf")
	if undecided.Transaction() != nil || denied.Transaction() != nil || undecided.Ready().Reason != "" {
		t.Error("a request was acted on without approval")
	}
	undecided.Decide(cmapi.CertificateRequestConditionApproved)
	undecided.WaitIssued()
	ca.WantCertificates(testca.Confirmed, testca.Confirmed)
}

// The checks on a workload's key rest on this.
func TestTheAuthorOfARequestCannotBeForged(t *testing.T) {
	t.Parallel()
	const tenant = "system:serviceaccount:tenant:default"
	ns := cluster.Namespace(t)
	author, err := harness.NewClient(cluster.Impersonate(tenant, "system:masters"))
	ns.Must(err)
	forged := &cmapi.CertificateRequest{ObjectMeta: ns.Meta("forged"), Spec: ns.Issuer(ns.CA()).Request("web").Spec}
	forged.Spec.Username = harness.CertManagerUser
	if ns.Must(author.Create(t.Context(), forged)); forged.Spec.Username != tenant {
		t.Errorf("the request is stored as %s's", forged.Spec.Username)
	}
}
