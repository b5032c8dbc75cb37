package controllers_test

import (
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/inprocess"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

const recordKind = "IssuedCertificate"

func lifetimeOf(d time.Duration) harness.BehaviorEdit {
	return func(b *testca.Behavior) { b.IgnoreValidity, b.DefaultLifetime = true, d }
}

// writesOf counts the writes among calls, less Events.
func writesOf(calls map[string]int) map[string]int {
	maps.DeleteFunc(calls, func(call string, _ int) bool { return strings.HasPrefix(call, "get ") || call == "create Event" })
	return calls
}

func wantMark(ns *harness.Namespace, certificate *x509.Certificate, want v1alpha1.UndeliveredReason) {
	ns.T.Helper()
	var got v1alpha1.UndeliveredReason
	if mark := ns.Record(certificate).Status.Undelivered; mark != nil {
		got = mark.Reason
	}
	if got != want {
		ns.T.Errorf("the record is marked %q, want %q", got, want)
	}
}

func TestRecordSaysWhatWasIssuedAndForWhom(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA()
		issuer := ns.ClusterIssuer(ca, harness.Inventory)
		certificate := issuer.Certificate("web")
		leaf := certificate.WaitRevision(1).Certificate()
		ns.WantInventoryOf(nil, ca)

		record := ns.Record(leaf)
		spec, want := record.Spec, v1alpha1.CertificateRef{Name: "web", UID: certificate.UID, Revision: 1, SecretName: "web-tls"}
		if record.Namespace != sandbox.Namespace || !strings.HasPrefix(record.Name, strings.ToLower(spec.SerialNumber)+"-") || record.Status != (v1alpha1.IssuedCertificateStatus{}) {
			t.Errorf("the record is %s/%s, with %+v", record.Namespace, record.Name, record.Status)
		}
		if spec.Subject != "CN=web.example.com" || len(spec.AltNames) != 1 || !strings.Contains(spec.AltNames[0], "web.example.com") || *spec.Certificate != want ||
			spec.Requester != harness.CertManagerUser || spec.RequestRef.UID != certificate.Request(1).UID || spec.IssuerRef.Name != issuer.GetName() ||
			spec.Operation != v1alpha1.OperationP10CR || spec.ClusterID == "" || !spec.NotBefore.Time.Equal(leaf.NotBefore) {
			t.Errorf("the record says %+v", spec)
		}
		if got := ns.Cluster.Memory.Metric("cmp_issuer_inventory_records", issuer.GetName()); got != 1 {
			t.Errorf("the metric counts %v records", got)
		}
	})
}

func TestInventoryCostsOneWriteAndNothingWhenIdle(t *testing.T) {
	harness.EachInProcess(t, map[string]harness.SpecEdit{
		"none": harness.AsIs[v1alpha1.IssuerSpec], "inventory": harness.Inventory, "revocation": harness.Revoking("1s"),
	}, func(t *testing.T, ns *harness.Namespace, edit harness.SpecEdit) {
		issuer, memory := ns.Issuer(ns.CA(), edit), ns.Cluster.Memory
		issuer.Certificate("first").WaitRevision(1)
		time.Sleep(time.Minute)
		memory.TakeCalls()
		issuer.Certificate("second").WaitRevision(1)
		time.Sleep(time.Minute)
		calls, want := memory.TakeCalls(), map[string]int{"create CMPTransaction": 1, "update CMPTransaction": 1, "update CertificateRequest": 1}
		if issuer.GetSpec().KeepsInventory() {
			want["create "+recordKind] = 1
		}
		if calls["get "+recordKind] > 0 || !maps.Equal(writesOf(calls), want) {
			t.Errorf("a certificate cost %v, want %v", calls, want)
		}

		memory.RestartController()
		time.Sleep(6 * time.Hour)
		if calls = memory.TakeCalls(); calls["get "+recordKind] > 0 || len(writesOf(calls)) > 0 {
			t.Errorf("a restart and idle hours cost %v", calls)
		}
	})
}

func TestNothingIsConfirmedOrDeliveredWithoutItsRecord(t *testing.T) {
	forbidden := apierrors.NewForbidden(corev1.Resource("issuedcertificates"), "", errors.New("exceeded quota"))
	type test struct {
		failure error
		edit    harness.SpecEdit
	}
	harness.EachInProcess(t, map[string]test{
		"an outage": {errors.New("etcd is down"), harness.AsIs[v1alpha1.IssuerSpec]}, "a quota": {forbidden, harness.AsIs[v1alpha1.IssuerSpec]},
		"an outage, implicit": {errors.New("etcd is down"), harness.Implicit},
	}, func(t *testing.T, ns *harness.Namespace, c test) {
		ca, memory := ns.CA(), ns.Cluster.Memory
		issuer := ns.Issuer(ca, harness.Inventory, c.edit)
		memory.Intercept(func(call inprocess.Call, do func() error) error {
			if call.Kind == recordKind {
				return c.failure
			}
			return do()
		})
		request := issuer.Request("web")
		request.WaitPhase(v1alpha1.PhaseIssued)
		if apierrors.IsForbidden(c.failure) {
			request.WaitPending("RecordDenied", "exceeded quota")
			issuer.Request("next").WaitPending("RecordDenied")
		}
		memory.TakeCalls()
		time.Sleep(10 * time.Minute)
		if calls := memory.TakeCalls(); calls["update CMPTransaction"] > 0 || calls["create "+recordKind] > 1000 {
			t.Errorf("ten minutes cost %v", calls)
		}
		if ca.WantMessages("p10cr"); request.Ready().Reason == cmapi.CertificateRequestReasonIssued {
			t.Fatal("the certificate was delivered")
		}

		memory.KillController()
		memory.Intercept(nil)
		memory.StartController()
		wantMark(ns, request.WaitIssued().Certificate(), "")
		time.Sleep(time.Minute)
		ns.WantInventoryOf(nil, ca)
	})
}

func TestRecordIsWrittenAfterItsRequestHasGone(t *testing.T) {
	harness.InProcess(t, func(_ *testing.T, ns *harness.Namespace) {
		ca, memory := ns.CA(), ns.Cluster.Memory
		issuer := ns.Issuer(ca, harness.Inventory)
		memory.Intercept(func(call inprocess.Call, do func() error) error {
			if call.Kind == recordKind {
				return errors.New("etcd is down")
			}
			return do()
		})
		request := issuer.Request("web")
		request.WaitPhase(v1alpha1.PhaseIssued)
		ns.Delete(request.CertificateRequest)
		time.Sleep(time.Hour)
		memory.Intercept(nil)
		time.Sleep(time.Minute)
		wantMark(ns, ca.Ledger.Certificates()[0].Certificate, v1alpha1.UndeliveredAbandoned)
	})
}

func TestRecordSaysWhyItWasNotDelivered(t *testing.T) {
	type test struct {
		behavior harness.BehaviorEdit
		// deleteIn is the phase in which the request is deleted.
		deleteIn v1alpha1.Phase
		want     v1alpha1.UndeliveredReason
	}
	slow := func(b *testca.Behavior) { b.Latency = 5 * time.Second }
	harness.EachInProcess(t, map[string]test{
		"another name": {behavior: harness.Certifying(func(c *x509.Certificate) { c.DNSNames = []string{"other.example.com"} }), want: v1alpha1.UndeliveredRefused},
		"its confirmation is refused": {
			behavior: harness.Before(testca.On(pkicmp.TypeCertConf, func(x *testca.Exchange) { x.Fail(pkicmp.BadCertID, "no") })), want: v1alpha1.UndeliveredRefused,
		},
		"deleted while it is issued":    {slow, v1alpha1.PhaseSent, v1alpha1.UndeliveredRefused},
		"deleted while it is confirmed": {slow, v1alpha1.PhaseIssued, v1alpha1.UndeliveredAbandoned},
		"a garbled nonce": {behavior: func(b *testca.Behavior) {
			harness.IssuingAgain(b)
			b.After = testca.Times(1, harness.LostResponses["garbled nonce"])
		}, want: v1alpha1.UndeliveredUnverified},
		"a garbled nonce, and then the same certificate": {behavior: func(b *testca.Behavior) {
			b.RepeatedRequest, b.After = testca.Replay, testca.Times(1, harness.LostResponses["garbled nonce"])
		}},
	}, func(_ *testing.T, ns *harness.Namespace, c test) {
		ca := ns.CA(c.behavior)
		request := ns.Issuer(ca, harness.Inventory).Request("web")
		if c.deleteIn != "" {
			request.WaitPhase(c.deleteIn)
			ns.Delete(request.CertificateRequest)
		}
		time.Sleep(time.Minute)
		ns.WantInventoryOf(nil, ca)
		wantMark(ns, ca.Ledger.Certificates()[0].Certificate, c.want)
	})
}

func TestCertificateThatACrashLeavesBehindIsMarked(t *testing.T) {
	harness.InProcess(t, func(_ *testing.T, ns *harness.Namespace) {
		ca, memory := ns.CA(harness.IssuingAgain), ns.Cluster.Memory
		issuer := ns.Issuer(ca, harness.Inventory)
		var killed atomic.Bool
		memory.Intercept(func(call inprocess.Call, do func() error) error {
			err := do()
			if call.Kind == recordKind && !killed.Swap(true) {
				memory.KillController()
			}
			return err
		})
		request := issuer.Request("web")
		ns.Await("the crash", killed.Load)
		memory.StartController()
		wantMark(ns, request.WaitIssued().Certificate(), "")
		time.Sleep(time.Minute)
		ns.WantInventoryOf(nil, ca)
		wantMark(ns, ca.Ledger.Certificates()[0].Certificate, v1alpha1.UndeliveredAbandoned)
	})
}

func TestResponseKeptForTrustIsUnverifiedUntilItVerifies(t *testing.T) {
	harness.InProcess(t, func(_ *testing.T, ns *harness.Namespace) {
		ca := ns.CA(func(b *testca.Behavior) { b.SignMACResponses = true })
		issuer := ns.NewIssuer(v1alpha1.IssuerKind, ca, harness.Revoking("1s"))
		fix := harness.UntrustedRoot(ca, issuer)
		request := issuer.Create().Request("web")
		request.WaitPhase(v1alpha1.PhaseUnverified)
		time.Sleep(time.Hour)
		wantMark(ns, ca.Ledger.Certificates()[0].Certificate, v1alpha1.UndeliveredUnverified)
		fix()
		wantMark(ns, request.WaitIssued().Certificate(), "")
		wantNothingRevoked(ns, ca)
	})
}

func TestRecordsAreDeletedAfterTheirRetention(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(lifetimeOf(time.Hour))
		ns.Issuer(ca, func(spec *v1alpha1.IssuerSpec) { spec.Inventory = &v1alpha1.Inventory{Retention: "2h"} }).Request("brief").WaitIssued()
		// The default holds for the records of an issuer that is gone.
		orphan := ns.Records()[0]
		orphan.Name, orphan.ResourceVersion, orphan.Spec.IssuerRef.Name = "orphan", "", "gone"
		orphan.Spec.NotAfter.Time = time.Now().Add(-716 * time.Hour)
		orphan.Spec.RecordedAt = orphan.Spec.NotAfter
		ns.Create(&orphan)
		for _, step := range []struct {
			after time.Duration
			want  int
		}{{170 * time.Minute, 2}, {20 * time.Minute, 1}, {45 * time.Minute, 1}, {10 * time.Minute, 0}} {
			if time.Sleep(step.after); len(ns.Records()) != step.want {
				t.Fatalf("%s later there are %d records, want %d", step.after, len(ns.Records()), step.want)
			}
		}
	})
}

func TestNamespaceAtItsBoundWaitsAlone(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		const bound = 10
		memory := ns.Cluster.Memory
		memory.Options.MaxRecords = bound
		memory.RestartController()
		ca := ns.CA(lifetimeOf(time.Hour), func(b *testca.Behavior) { b.DelayEnrollment = 2 })
		issuer := ns.ClusterIssuer(ca, harness.Inventory)
		var requests []*harness.Request
		for i := range bound + 3 {
			requests = append(requests, issuer.Request(fmt.Sprint("web-", i)))
		}
		time.Sleep(time.Minute)
		waiting := slices.DeleteFunc(requests, func(r *harness.Request) bool { return r.Ready().Reason == cmapi.CertificateRequestReasonIssued })
		if len(waiting) != 3 || len(ca.Ledger.Enrollments()) != bound {
			t.Fatalf("%d requests wait, and %d were sent", len(waiting), len(ca.Ledger.Enrollments()))
		}
		waiting[0].WaitPending("InventoryFull", "limit of 10 unexpired certificates", "inventory.maxRecordsPerNamespace")

		neighbor := ns.Cluster.Namespace(t)
		neighbor.Issuer(ca).Request("web", func(r *harness.Request) { r.Spec.IssuerRef = issuer.Ref() }).WaitIssued()
		ns.Issuer(ca).Request("unrecorded").WaitIssued()

		time.Sleep(time.Hour)
		for _, request := range waiting {
			request.WaitIssued()
		}
		if len(ns.Records()) != bound || len(neighbor.Records()) != 1 {
			t.Errorf("the namespace has %d records, and its neighbor %d", len(ns.Records()), len(neighbor.Records()))
		}
	})
}
