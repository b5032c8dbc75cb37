package check

import (
	"fmt"
	"strings"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
)

func TestTheLatestRequestsDecide(t *testing.T) {
	const issued, rejected, denied = "Issued", "Failed RejectedByCA: no profile", "Pending PolicyDenied: not that name"
	for _, c := range []struct {
		oldestFirst []string
		fails       bool
		want        string
	}{
		{[]string{rejected}, true, "its latest request has no certificate; /0 failed with RejectedByCA: no profile"},
		{[]string{issued, rejected, "Failed CertificateRefused: a CA", "Pending NoAnswer: timed out"}, true, "its latest 3 requests have no certificate; /3 is pending with NoAnswer"},
		{[]string{issued, rejected, rejected}, false, "WARN  status    its latest 2 requests"},
		{[]string{rejected, rejected, rejected, issued}, false, "PASS  status    its latest request, /3, got its certificate"},
		{[]string{issued, denied, denied, denied, "Pending WaitingForCA: queued"}, false, "PASS"},
		{[]string{"Pending TurnedAway: refused; check the password", issued}, true, "Fix: check the password"},
		{nil, false, ""},
	} {
		issuer := cmmeta.IssuerReference{Name: "ours"}
		requests := []cmapi.CertificateRequest{{Status: cmapi.CertificateRequestStatus{Conditions: []cmapi.CertificateRequestCondition{
			{Type: cmapi.CertificateRequestConditionReady, Status: cmmeta.ConditionTrue, LastTransitionTime: new(metav1.Now())},
		}}}}
		for i, state := range c.oldestFirst {
			ready := cmapi.CertificateRequestCondition{
				Type: cmapi.CertificateRequestConditionReady, Status: cmmeta.ConditionFalse, LastTransitionTime: &metav1.Time{Time: time.Unix(int64(i), 0)},
			}
			if ready.Reason, ready.Message, _ = strings.Cut(state, " "); state == issued {
				ready.Status = cmmeta.ConditionTrue
			}
			request := cmapi.CertificateRequest{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i)}}
			request.Spec.IssuerRef, request.Status.Conditions = issuer, []cmapi.CertificateRequestCondition{ready}
			requests = append(requests, request)
		}
		var checker checker
		var out strings.Builder
		checker.judgeOutcomes(outcomesOf(requests, issuer))
		if checker.Write(screen.New(&out)); checker.Failed() != c.fails || !strings.Contains(out.String(), c.want) {
			t.Errorf("%q gives:\n%s", c.oldestFirst, &out)
		}
	}
}

func TestKubeletsRequestsCountToo(t *testing.T) {
	failed := certificatesv1.CertificateSigningRequest{Spec: certificatesv1.CertificateSigningRequestSpec{SignerName: certificatesv1.KubeletServingSignerName}}
	failed.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateFailed, Reason: "CertificateRefused"}}
	for issuer, fails := range map[string]bool{"serving": true, "other": false} {
		var checker checker
		checker.judgeOutcomes(outcomesOfCSRs([]certificatesv1.CertificateSigningRequest{failed}, client.ObjectKey{Name: issuer}, kube.Release{KubeletServingIssuer: "serving"}))
		if checker.Failed() != fails {
			t.Errorf("issuer %s has %+v", issuer, checker.Findings)
		}
	}
}
