package controllers_test

import (
	"fmt"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

func TestACertificateShowsWhyItsRequestWaits(t *testing.T) {
	type wait struct {
		behavior     func(*testca.Behavior)
		edit         harness.CertificateEdit
		reason, text string
	}
	harness.EachInProcess(t, map[string]wait{
		"a wrong password": {func(b *testca.Behavior) { b.Password = "another" }, harness.AsIs[cmapi.Certificate], "TurnedAway", "check the reference and the password"},
		"a queue":          {func(b *testca.Behavior) { b.DelayEnrollment = testca.Forever }, harness.AsIs[cmapi.Certificate], "WaitingForCA", "queued"},
		"no issuer":        {harness.AsIs[testca.Behavior], func(c *cmapi.Certificate) { c.Spec.IssuerRef.Name = "missing" }, "IssuerNotFound", "missing"},
	}, func(t *testing.T, ns *harness.Namespace, c wait) {
		ca := ns.CA()
		issuer := ns.Issuer(ca)
		ca.Configure(c.behavior)
		certificate := issuer.Certificate("web", c.edit)
		request := certificate.Request(1)
		ns.WaitEvent(certificate.Certificate, c.reason, "CertificateRequest "+request.Name+" is waiting", c.text)
		ns.WaitEvent(request.CertificateRequest, c.reason, c.text)
		time.Sleep(time.Hour)
		if events := ns.Events(certificate.Certificate); len(events) != 1 {
			t.Errorf("an hour's wait has %d Events", len(events))
		}
	})
}

func TestACertificateShowsThatItsRequestAwaitsApproval(t *testing.T) {
	harness.InProcess(t, func(_ *testing.T, ns *harness.Namespace) {
		s := stage(ns, 1)
		ns.UpdateStatus(s.certificate, func() { s.certificate.Status = s.status })
		ns.RequestAs(s.author, s.request)
		ns.WaitEvent(s.certificate, "WaitingForApproval", "web-request")
		ns.WaitEvent(s.request, "WaitingForApproval")
	})
}

func TestALeftoverRequestTellsTheCertificateNothing(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		s := stage(ns, 1)
		s.status.Revision = new(5)
		s.submit().WaitPending("Superseded")
		if events := ns.Events(s.certificate); len(events) > 0 {
			t.Errorf("the Certificate has the Event %q", events[0].Message)
		}
	})
}

func TestASharedFaultCostsOneEventForEachCertificate(t *testing.T) {
	const count = 300
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA()
		issuer := ns.NewIssuer(v1alpha1.IssuerKind, ca)
		harness.WrongPassword(ca, issuer)
		issuer.Create().WaitReady()
		var certificates []*harness.Certificate
		for i := range count {
			certificates = append(certificates, issuer.Certificate(fmt.Sprint("web-", i)))
		}
		time.Sleep(time.Hour)
		if events := ns.Cluster.Memory.TakeCalls()["create Event"]; events > count+40 {
			t.Errorf("%d Certificates have cost %d Events", count, events)
		}
		for _, certificate := range certificates {
			ns.WaitEvent(certificate.Certificate, "TurnedAway")
		}
	})
}
