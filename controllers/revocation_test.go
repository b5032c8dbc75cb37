package controllers_test

import (
	"crypto/x509"
	"errors"
	"math/big"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/inprocess"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/inventory"
)

func revokesUnderMAC(b *testca.Behavior) { b.RevokeUnderMAC = true }

func imitating(ns *harness.Namespace, preset testca.Preset, edits ...harness.BehaviorEdit) *harness.CA {
	ca := testca.New(testca.Options{})
	ca.Imitate(preset)
	for _, edit := range edits {
		ca.Configure(edit)
	}
	return ns.Serve(ca, testca.HTTP)
}

// unbind keeps the controller from reading the namespace's Secrets, as a missing RoleBinding does.
func unbind(ns *harness.Namespace) {
	ns.Cluster.Memory.Intercept(func(call inprocess.Call, do func() error) error {
		if call.Kind == "Secret" && call.Object.GetNamespace() == ns.Name {
			return apierrors.NewForbidden(corev1.Resource("secrets"), call.Object.GetName(), errors.New("no binding"))
		}
		return do()
	})
}

func TestBothProtectionsAtEachKindOfCA(t *testing.T) {
	const own, issuers = v1alpha1.ProtectedByOwnKey, v1alpha1.ProtectedByIssuerCredentials
	type test struct {
		preset testca.Preset
		edits  []harness.SpecEdit
		want   v1alpha1.RevocationProtection
		// refusals counts the requests that it takes to find that out.
		refusals int
	}
	profile := func(spec *v1alpha1.IssuerSpec) { spec.Protocol.CertProfile = "tls" }
	renewalAlias := func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.RenewalURL = "set below" }
	harness.EachInProcess(t, map[string]test{
		"EJBCA, RA mode":                      {testca.EJBCARAMode, nil, issuers, 0},
		"EJBCA, RA mode, signed":              {testca.EJBCARAModeSigned, []harness.SpecEdit{harness.Signature}, issuers, 0},
		"EJBCA, RA mode, renewal alias":       {testca.EJBCARAMode, []harness.SpecEdit{harness.KUR, renewalAlias}, own, 0},
		"EJBCA, RA mode, KUR without it":      {testca.EJBCARAMode, []harness.SpecEdit{harness.KUR}, issuers, 1},
		"EJBCA, client mode":                  {testca.EJBCAClientMode, []harness.SpecEdit{harness.KUR, renewalAlias}, own, 0},
		"XiPKI":                               {testca.XiPKI, []harness.SpecEdit{profile}, issuers, 0},
		"XiPKI, signed":                       {testca.XiPKI, []harness.SpecEdit{profile, harness.Signature}, issuers, 0},
		"XiPKI, which takes no workload key":  {testca.XiPKI, []harness.SpecEdit{profile, harness.KUR}, issuers, 1},
		"RFC 9483, which takes no MAC for it": {func(*testca.CA, *testca.Behavior) {}, nil, own, 1},
	}, func(t *testing.T, ns *harness.Namespace, c test) {
		ca := imitating(ns, c.preset)
		issuer := ns.Issuer(ca, append(c.edits, harness.Inventory, func(spec *v1alpha1.IssuerSpec) {
			if spec.Endpoint.RenewalURL != "" {
				spec.Endpoint.RenewalURL = ca.Server.RenewalURL()
			}
		})...)
		// The second goes the way that the first has found.
		for i, name := range []string{"first", "second"} {
			leaf := issuer.Certificate(name).WaitRevision(1).Certificate()
			revocation := ns.Revoke(leaf).WaitRevoked()
			entry, _ := ca.Ledger.Certificate(leaf)
			if sent := len(ca.Ledger.Messages(pkicmp.TypeRR)); revocation.Status.Protection != c.want || sent != c.refusals+2*(i+1) || !entry.Revoked || entry.RevocationReason != 1 {
				t.Errorf("%d requests, the last with %s; the CA has it revoked: %t, for reason %d", sent, revocation.Status.Protection, entry.Revoked, entry.RevocationReason)
			}
			if revoked := ns.Record(leaf).Status.Revoked; revoked == nil || revoked.Reason != v1alpha1.ReasonKeyCompromise || revoked.By != ns.Name+"/"+revocation.Name {
				t.Errorf("the record says %+v", revoked)
			}
		}
	})
}

func TestDelayedRevocationIsPolledForAcrossARestart(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := imitating(ns, testca.SiemensRA, func(b *testca.Behavior) { b.DelayRevocation, b.CheckAfter = 4, 10 })
		leaf := ns.Issuer(ca, harness.PBMAC1, harness.Inventory).Certificate("web").WaitRevision(1).Certificate()
		revocation := ns.Revoke(leaf)
		revocation.Wait(v1alpha1.RevocationPending, "WaitingForCA", "queued")
		if time.Sleep(15 * time.Second); ca.IsRevoked(leaf) || ns.Record(leaf).Status.Revoked != nil {
			t.Fatal("it is revoked before the CA has said so")
		}
		ns.Cluster.Memory.RestartController()
		revocation.WaitRevoked()
		if sent := len(ca.Ledger.Messages(pkicmp.TypeRR)); sent != 1 || !ca.IsRevoked(leaf) || revocation.Status.Transaction != nil {
			t.Errorf("%d requests were sent, and the status is %+v", sent, revocation.Status)
		}
	})
}

func TestRevocationThatEJBCAOnlyQueuesIsNotDone(t *testing.T) {
	harness.EachInProcess(t, map[string]bool{"RA mode": false, "client mode": true}, func(t *testing.T, ns *harness.Namespace, ownKey bool) {
		preset := testca.EJBCARAMode
		if ownKey {
			preset = testca.EJBCAClientMode
		}
		ca := imitating(ns, preset, func(b *testca.Behavior) { b.RevocationNeedsApproval = true })
		leaf := ns.Issuer(ca, harness.Inventory, func(spec *v1alpha1.IssuerSpec) {
			if ownKey {
				spec.Protocol.Renewal, spec.Endpoint.RenewalURL = v1alpha1.OperationKUR, ca.Server.RenewalURL()
			}
		}).Certificate("web").WaitRevision(1).Certificate()
		revocation := ns.Revoke(leaf)
		revocation.Wait(v1alpha1.RevocationPending, "WaitingForCA", "awaiting approval")
		time.Sleep(3 * time.Hour)
		if sent := len(ca.Ledger.Messages(pkicmp.TypeRR)); sent > 100 || ns.Record(leaf).Status.Revoked != nil {
			t.Fatalf("after %d requests the record says %+v", sent, ns.Record(leaf).Status)
		}
		ca.Ledger.Revoke(leaf, 1)
		ns.Cluster.Memory.RestartController()
		revocation.WaitRevoked()
	})
}

func TestRevocationOutlastsTrouble(t *testing.T) {
	harness.EachInProcess(t, map[string]harness.SharedFault{
		"a dead CA": harness.DeadCA, "systemUnavail": harness.SystemUnavail,
		"a bare 500": func(ca *harness.CA, _ *harness.Issuer) func() {
			ca.Configure(harness.Before(func(x *testca.Exchange) { x.HTTPError(http.StatusInternalServerError, 0) }))
			return func() { ca.Configure(harness.Before(nil)) }
		},
		"lost responses": func(ca *harness.CA, _ *harness.Issuer) func() {
			ca.Configure(harness.After((*testca.Exchange).Drop))
			return func() { ca.Configure(harness.After(nil)) }
		},
	}, func(t *testing.T, ns *harness.Namespace, fault harness.SharedFault) {
		ca, memory := ns.CA(revokesUnderMAC), ns.Cluster.Memory
		issuer := ns.Issuer(ca, harness.Inventory)
		leaf := issuer.Request("web").WaitIssued().Certificate()
		fix := fault(ca, issuer)
		revocation := ns.Revoke(leaf)
		revocation.Wait(v1alpha1.RevocationPending, "")
		memory.TakeCalls()
		time.Sleep(2 * time.Hour)
		if writes := memory.TakeCalls()["update CMPRevocation"]; writes > 2 || memory.Metric("cmp_issuer_revocations_unfinished", ns.Name+"/"+issuer.GetName()) != 1 {
			t.Errorf("two hours cost %d writes, and %v revocations count as unfinished", writes, memory.Metric("cmp_issuer_revocations_unfinished"))
		}
		fix()
		revocation.Wait(v1alpha1.RevocationRevoked, "")
		if !ca.IsRevoked(leaf) || memory.Metric("cmp_issuer_revocations_unfinished") != 0 || memory.Metric("cmp_issuer_revocations_total", "revoked", "requested") != 1 {
			t.Error("it is not revoked, or not counted as that")
		}
	})
}

func TestRevocationSaysWhatIsInTheWay(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA()
		issuer := ns.ClusterIssuer(ca, harness.Inventory)
		certificate := issuer.Certificate("web")
		first := certificate.WaitRevision(1)
		unbind(ns)
		revocation := ns.Revoke(first.Certificate())
		revocation.Wait(v1alpha1.RevocationPending, "TurnedAway", "With the issuer's credentials", "an rr must be signed", "Not tried with the certificate's own key", "credentialNamespaces")
		ns.Delete(revocation.CMPRevocation)

		ns.Cluster.Memory.Intercept(nil)
		certificate.Renew()
		second := certificate.WaitRevision(2).Certificate()
		ns.Revoke(first.Certificate()).Wait(v1alpha1.RevocationPending, "TurnedAway", "does not hold the certificate with its key")
		ns.Revoke(first.Certificate(), func(r *v1alpha1.CMPRevocation) { r.Spec.KeySecretName = "web-tls" }).Wait(v1alpha1.RevocationPending, "TurnedAway")
		ns.Create(&corev1.Secret{ObjectMeta: ns.Meta("parked"), Data: first.Secret.Data})
		ns.Revoke(first.Certificate(), func(r *v1alpha1.CMPRevocation) { r.Spec.KeySecretName = "parked" }).WaitRevoked()
		if ca.IsRevoked(second) {
			t.Error("the later certificate is revoked")
		}

		ns.Delete(issuer.Issuer)
		revocation = ns.Revoke(second)
		revocation.Wait(v1alpha1.RevocationPending, "IssuerNotFound")
		issuer.SetResourceVersion("")
		ns.Create(issuer.Issuer)
		revocation.WaitRevoked()
	})
}

func TestRevocationEnds(t *testing.T) {
	type test struct {
		before func(ns *harness.Namespace, ca *harness.CA, leaf *x509.Certificate)
		phase  v1alpha1.RevocationPhase
		reason string
	}
	harness.EachInProcess(t, map[string]test{
		"revoked at the CA": {func(_ *harness.Namespace, ca *harness.CA, leaf *x509.Certificate) { ca.Ledger.Revoke(leaf, 4) }, v1alpha1.RevocationRevoked, "AlreadyRevoked"},
		"applied again, with the CA down": {func(ns *harness.Namespace, ca *harness.CA, leaf *x509.Certificate) {
			ns.Revoke(leaf).WaitRevoked()
			ca.Server.Close()
		}, v1alpha1.RevocationRevoked, "AlreadyRevoked"},
		"expired": {func(*harness.Namespace, *harness.CA, *x509.Certificate) { time.Sleep(2 * time.Hour) }, v1alpha1.RevocationExpired, "Expired"},
		"expires while it waits": {func(_ *harness.Namespace, ca *harness.CA, _ *x509.Certificate) {
			time.Sleep(59 * time.Minute)
			ca.Server.Close()
		}, v1alpha1.RevocationExpired, "Expired"},
		"rejected": {func(_ *harness.Namespace, ca *harness.CA, _ *x509.Certificate) {
			ca.Configure(harness.Before(func(x *testca.Exchange) { x.Reject(pkicmp.BadCertID, "who is that") }))
		}, v1alpha1.RevocationFailed, "RejectedByCA"},
	}, func(t *testing.T, ns *harness.Namespace, c test) {
		ca := ns.CA(revokesUnderMAC, lifetimeOf(time.Hour))
		leaf := ns.Issuer(ca, harness.Inventory).Request("web").WaitIssued().Certificate()
		c.before(ns, ca, leaf)
		ns.Revoke(leaf).Wait(c.phase, c.reason)
		if alerts := ns.Cluster.Memory.Metric("cmp_issuer_revocations_unfinished") == 1; alerts != (c.phase == v1alpha1.RevocationFailed) {
			t.Errorf("it counts as unfinished: %t", alerts)
		}
	})
}

func TestRevokedIssuerCredentialIsNoRevokedCertificate(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(func(b *testca.Behavior) { b.ClientsMayRevoke = true })
		leaf := ns.Issuer(ca, harness.Signature, harness.Inventory).Request("web").WaitIssued().Certificate()
		ca.Ledger.Revoke(ca.Client.Certificate(), 1)
		ns.Revoke(leaf).Wait(v1alpha1.RevocationPending, "TurnedAway", "the issuer's own certificate")
		if ns.Record(leaf).Status.Revoked != nil {
			t.Error("the record says that it is revoked")
		}
	})
}

func TestTenantRevokesOnlyTheirOwn(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, victim *harness.Namespace) {
		ca, tenant := victim.CA(revokesUnderMAC), victim.Cluster.Namespace(t)
		shared := victim.ClusterIssuer(ca, harness.Inventory)
		theirs := shared.Certificate("web").WaitRevision(1).Certificate()
		private := victim.Issuer(ca, harness.Inventory).Certificate("private").WaitRevision(1).Certificate()
		own := tenant.Issuer(ca).Request("web", func(r *harness.Request) { r.Spec.IssuerRef = shared.Ref() }).WaitIssued().Certificate()
		unknown := ca.NewClient("nobody", testca.ECDSA).Certificate()

		var told []string
		for _, certificate := range []*x509.Certificate{unknown, theirs, private} {
			for _, edit := range []func(*v1alpha1.CMPRevocation){harness.AsIs[v1alpha1.CMPRevocation], func(r *v1alpha1.CMPRevocation) {
				r.Labels = map[string]string{v1alpha1.AutomaticLabel: "Deleted", v1alpha1.NamespaceLabel: victim.Name}
				r.Spec.IssuerRef, r.Spec.Fingerprint = &v1alpha1.IssuerRef{Name: shared.GetName()}, inventory.Fingerprint(certificate.Raw)
			}} {
				revocation := tenant.Revoke(certificate, edit)
				told = append(told, strings.ReplaceAll(revocation.Wait(v1alpha1.RevocationPending, "NotRecorded"), revocation.Spec.SerialNumber, ""))
				if revocation.Status.Target != nil {
					t.Errorf("the tenant learns of %+v", revocation.Status.Target)
				}
			}
		}
		if got := victim.Cluster.Memory.Metric("cmp_issuer_revocations_unfinished", "", "NotRecorded"); got != 6 {
			t.Errorf("%v revocations count as unfinished", got)
		}
		if len(slices.Compact(told)) != 1 || len(ca.Ledger.Messages(pkicmp.TypeRR)) > 0 {
			t.Errorf("the tenant is told %q, and the CA has seen %v", told, ca.Ledger.Types())
		}
		tenant.Revoke(own).WaitRevoked()

		asAdministrator := func(r *v1alpha1.CMPRevocation) { r.Namespace = sandbox.Namespace }
		victim.Revoke(theirs, asAdministrator).WaitRevoked()
		victim.Revoke(private, asAdministrator).Wait(v1alpha1.RevocationPending, "NotRecorded")
	})
}

func withSerial(serial int64) harness.BehaviorEdit {
	return harness.Certifying(func(c *x509.Certificate) { c.SerialNumber = big.NewInt(serial) })
}

func TestTwoCAsMayUseOneSerial(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		cas := []*harness.CA{ns.CA(revokesUnderMAC, withSerial(0xa1b)), ns.CA(revokesUnderMAC, withSerial(0xa1b))}
		first, second := ns.Issuer(cas[0], harness.Inventory), ns.ClusterIssuer(cas[1], harness.Inventory)
		kept, leaf := first.Request("first").WaitIssued().Certificate(), second.Request("second").WaitIssued().Certificate()
		ns.WantInventoryOf(nil, cas...)
		ns.Revoke(leaf).Wait(v1alpha1.RevocationFailed, "AmbiguousSerial", "spec.issuerRef")
		ns.Revoke(leaf, func(r *v1alpha1.CMPRevocation) {
			r.Spec.SerialNumber, r.Spec.IssuerRef = " 00:0a:1b\n", &v1alpha1.IssuerRef{Name: second.GetName()}
		}).WaitRevoked()
		if cas[0].IsRevoked(kept) || !cas[1].IsRevoked(leaf) {
			t.Fatal("the wrong one is revoked")
		}
		ns.Revoke(kept, func(r *v1alpha1.CMPRevocation) {
			r.Spec.Fingerprint = strings.TrimSuffix(regexp.MustCompile("..").ReplaceAllString(strings.ToLower(inventory.Fingerprint(kept.Raw)), "$0:"), ":")
		}).WaitRevoked()
	})
}

func TestRevocationWaitsForARestoredRecordButNeverHitsALaterCertificate(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(revokesUnderMAC, withSerial(1))
		issuer := ns.Issuer(ca, harness.Inventory)
		leaf := issuer.Request("first").WaitIssued().Certificate()
		record := ns.Record(leaf)
		ns.Delete(record)
		restored, early := ns.Revoke(leaf), ns.Revoke(leaf, func(r *v1alpha1.CMPRevocation) { r.Spec.SerialNumber = "2" })
		restored.Wait(v1alpha1.RevocationPending, "NotRecorded")
		time.Sleep(time.Hour)
		record.ResourceVersion = ""
		ns.Create(record)
		restored.WaitRevoked()

		ca.Configure(withSerial(2))
		later := issuer.Request("second").WaitIssued().Certificate()
		ns.Cluster.Memory.RestartController()
		time.Sleep(time.Hour)
		if early.Wait(v1alpha1.RevocationPending, "NotRecorded"); ca.IsRevoked(later) {
			t.Error("the later certificate is revoked")
		}
	})
}

func TestRevokedCertificateInItsSecretWarnsUntilItIsReplaced(t *testing.T) {
	harness.EachInProcess(t, map[string]bool{"readable": true, "unreadable": false}, func(t *testing.T, ns *harness.Namespace, readable bool) {
		certificate := ns.ClusterIssuer(ns.CA(revokesUnderMAC), harness.Inventory).Certificate("web")
		leaf := certificate.WaitRevision(1).Certificate()
		if !readable {
			unbind(ns)
		}
		ns.Revoke(leaf).WaitRevoked()
		event := ns.WaitEvent(certificate, "CertificateRevoked", "keyCompromise", "web-tls", "kubectl cmp revoke -n "+ns.Name+" web --replace")
		if event.Type != corev1.EventTypeWarning || event.Annotations[v1alpha1.SerialNumberAnnotation] != pkicmp.SerialOf(leaf.Raw) {
			t.Errorf("the Event is %+v", event)
		}
		warnings := func() int {
			return len(slices.DeleteFunc(ns.Events(certificate), func(e corev1.Event) bool { return e.Reason != "CertificateRevoked" }))
		}
		time.Sleep(125 * time.Minute)
		certificate.Renew()
		certificate.WaitRevision(2)
		if time.Sleep(2 * time.Hour); warnings() != 5 {
			t.Errorf("%d Warnings, want one each half hour until the renewal", warnings())
		}
	})
}

func TestKubernetesCSRIsRecordedAndOnlyAnAdministratorRevokesIt(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(revokesUnderMAC)
		issuer := ns.ClusterIssuer(ca, harness.Revoking("1s"))
		csr := &certificatesv1.CertificateSigningRequest{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: certificatesv1.CertificateSigningRequestSpec{
			SignerName: "cmpclusterissuers.cmp-issuer.io/" + issuer.GetName(), Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature},
			Request: ns.CSR(testca.ECDSA.Generate(), &x509.CertificateRequest{Subject: subject}),
		}}
		ns.Create(csr)
		ns.UpdateStatus(csr, func() {
			csr.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue}}
		})
		ns.Await("the certificate", func() bool { ns.Get(csr); return len(csr.Status.Certificate) > 0 })
		ns.Delete(csr)
		wantNothingRevoked(ns, ca)

		leaf := ca.Ledger.Certificates()[0].Certificate
		ns.Revoke(leaf).Wait(v1alpha1.RevocationPending, "NotRecorded")
		if ns.Revoke(leaf, func(r *v1alpha1.CMPRevocation) { r.Namespace = sandbox.Namespace }).WaitRevoked(); !ca.IsRevoked(leaf) {
			t.Error("it is not revoked")
		}
	})
}
