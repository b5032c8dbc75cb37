package controllers_test

import (
	"testing"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/workload"
)

func TestRevokedCertificateIsFollowedByOneFirstEnrollment(t *testing.T) {
	harness.InProcess(t, func(_ *testing.T, ns *harness.Namespace) {
		ca := ns.CA()
		web := ns.Issuer(ca, harness.IR).Certificate("web")
		revoked := web.WaitRevision(1)
		ca.Ledger.Revoke(revoked.Certificate(), 1)
		for revision := 2; revision <= 3; revision++ { // The mark stays, and means nothing for the next certificate.
			ns.Update(revoked.Secret, func() {
				revoked.Secret.Annotations[workload.RevokedAnnotation] = pkicmp.SerialOf(revoked.Certificate().Raw)
			})
			web.Renew()
			web.WaitRevision(revision)
		}
		ca.WantMessages("ir certConf ir certConf kur certConf")
	})
}

func TestCertificateRevokedAtTheCAIsReplacedByTheAdvice(t *testing.T) {
	harness.EachInProcess(t, map[string]testca.Preset{"certRevoked": func(*testca.CA, *testca.Behavior) {}, "EJBCA": testca.EJBCARAMode},
		func(_ *testing.T, ns *harness.Namespace, preset testca.Preset) {
			ca := ns.CA()
			ca.Imitate(preset)
			web := ns.Issuer(ca, harness.IR, func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.RenewalURL = ca.Server.RenewalURL() }).Certificate("web")
			revoked := web.WaitRevision(1)
			ca.Ledger.Revoke(revoked.Certificate(), 1)
			web.Renew()
			stuck := web.Request(2)
			stuck.WaitPending(workload.RevokedAnnotation+"=SERIAL", "delete this request")
			ns.Update(revoked.Secret, func() {
				revoked.Secret.Annotations[workload.RevokedAnnotation] = revoked.Certificate().SerialNumber.Text(16)
			})
			ns.Delete(stuck.CertificateRequest)
			web.WaitRevision(2)
		})
}
