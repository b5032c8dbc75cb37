package controllers_test

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"slices"
	"strings"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// wantUndelivered requires that the CA's only certificate is logged and counted as one that nobody got.
func wantUndelivered(ns *harness.Namespace, ca *harness.CA) {
	ns.T.Helper()
	certificate := ca.Ledger.Certificates()[0]
	ns.Await("the certificate to be counted", func() bool { return ns.Cluster.Memory.Metric("cmp_issuer_certificates_undelivered_total") == 1 })
	if !slices.ContainsFunc(ns.Cluster.Memory.Log(), func(line string) bool {
		return strings.Contains(line, "not delivered") && strings.Contains(line, pkicmp.SerialOf(certificate.Raw)) && strings.Contains(line, certificate.TransactionID)
	}) {
		ns.T.Error("no log line has its serial and transaction ID")
	}
}

func TestCertificateThatArrivesAfterADeletionIsLoggedAndRejected(t *testing.T) {
	harness.EachInProcess(t, map[string]bool{"of the request": true, "of the issuer": false}, func(_ *testing.T, ns *harness.Namespace, ofRequest bool) {
		ca := ns.CA(func(b *testca.Behavior) { b.Latency = 10 * time.Second })
		issuer := ns.Issuer(ca)
		request := issuer.Request("web")
		request.WaitPhase(v1alpha1.PhaseSent)
		if ofRequest {
			ns.Delete(request.CertificateRequest)
		} else {
			ns.Delete(issuer.Issuer)
		}
		time.Sleep(time.Hour)
		ca.WantMessages("p10cr certConf")
		ca.WantCertificates(testca.Rejected)
		wantUndelivered(ns, ca)
	})
}

func TestCertificateIsNotDeliveredOnceItsConfirmWaitTimeHasPassed(t *testing.T) {
	harness.InProcess(t, func(_ *testing.T, ns *harness.Namespace) {
		ca := ns.CA(func(b *testca.Behavior) { b.ConfirmWaitTime = 5 * time.Minute })
		issuer := ns.NewIssuer(v1alpha1.IssuerKind, ca)
		fix := harness.UntrustedRoot(ca, issuer)
		request := issuer.Create().Request("web")
		request.WaitPhase(v1alpha1.PhaseUntrusted)
		time.Sleep(6 * time.Minute)
		fix()
		request.WaitFailed("confirmWaitTime", "revoke it at the CA")
		wantUndelivered(ns, ca)
	})
}

func TestDeletedTransactionIsNeverSentAgain(t *testing.T) {
	harness.InProcess(t, func(_ *testing.T, ns *harness.Namespace) {
		ca := ns.CA(func(b *testca.Behavior) { b.DelayEnrollment = testca.Forever })
		request := ns.Issuer(ca).Request("web")
		request.WaitPending("WaitingForCA")
		transaction := request.Transaction()
		ns.Delete(transaction)
		request.WaitFailed("OutcomeUnknown", transaction.Status.TransactionID)
		if sends := len(ca.Ledger.Enrollments()); sends != 1 {
			ns.T.Errorf("the request was sent %d times", sends)
		}
	})
}

func TestCSRThatOurOwnParserWouldRefuseFailsAtOnce(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		nested := asn1.NullRawValue
		for range 30 {
			inner, err := asn1.Marshal(nested)
			ns.Must(err)
			nested = asn1.RawValue{Tag: asn1.TagSequence, IsCompound: true, Bytes: inner}
		}
		id := asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 32473, 1}
		attribute := pkix.AttributeTypeAndValueSET{Type: id, Value: [][]pkix.AttributeTypeAndValue{{{Type: id, Value: nested}}}}
		ca, began := ns.CA(), time.Now()
		request := ns.Issuer(ca).Request("web", func(r *harness.Request) {
			r.Spec.Request = ns.CSR(r.Key, &x509.CertificateRequest{Subject: subject, Attributes: []pkix.AttributeTypeAndValueSET{attribute}}) //nolint:staticcheck // Nothing else adds an attribute.
		})
		request.WaitFailed("InvalidRequest", "nested")
		if ca.WantMessages(""); time.Since(began) > time.Second || request.Transaction() != nil {
			t.Errorf("it took %s, and left the transaction %+v", time.Since(began), request.Transaction())
		}
	})
}

// EJBCA backdates by ten minutes, and counts in whole seconds.
func TestKURWaitsOutTheSecondOfTheLastCertificate(t *testing.T) {
	harness.InProcess(t, func(_ *testing.T, ns *harness.Namespace) {
		ca := ns.CA(func(b *testca.Behavior) { b.Backdate = 10 * time.Minute })
		certificate := ns.Issuer(ca, harness.IR).Certificate("web")
		certificate.WaitRevision(1)
		certificate.Edit(func(spec *cmapi.CertificateSpec) { spec.Usages = []cmapi.KeyUsage{cmapi.UsageDigitalSignature} })
		certificate.WaitRevision(2)
		ca.WantMessages("ir certConf kur certConf")
	})
}
