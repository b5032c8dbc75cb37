package main

import (
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/explain"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/records"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/revoke"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

func underMAC(b *testca.Behavior) { b.RevokeUnderMAC = true }

func revocationsIn(ns *harness.Namespace) []v1alpha1.CMPRevocation {
	var list v1alpha1.CMPRevocationList
	ns.Must(ns.Cluster.Client.List(ns.T.Context(), &list, client.InNamespace(ns.Name)))
	return list.Items
}

func wantStates(u *user, want string) {
	u.ns.T.Helper()
	var got []string
	for _, row := range runForJSON[records.List](u, 0, "list").Certificates {
		got = append(got, fmt.Sprintf("%s-%d:%s", row.Certificate, row.Revision, row.State))
	}
	if strings.Join(got, " ") != want {
		u.ns.T.Errorf("the list is %q, want %q", got, want)
	}
}

func TestListShowsEveryState(t *testing.T) {
	harness.InProcess(t, func(_ *testing.T, ns *harness.Namespace) {
		ca := ns.CA(underMAC)
		issuer := ns.ClusterIssuer(ca, harness.Inventory)
		harness.IssueAndRenew(issuer)
		ns.Revoke(issuer.Certificate("revoked").WaitRevision(1).Certificate()).WaitRevoked()
		deleted, orphan := issuer.Certificate("deleted"), issuer.Certificate("orphan")
		secret := deleted.WaitRevision(1).Secret
		orphan.WaitRevision(1)
		for _, object := range []client.Object{deleted.Certificate, secret, orphan.Certificate} {
			ns.Delete(object)
		}
		ca.Configure(harness.Certifying(func(c *x509.Certificate) { c.IsCA = true }))
		issuer.Certificate("refused").Request(1).WaitFailed()
		ca.Configure(harness.Certifying(func(c *x509.Certificate) { c.NotAfter = time.Now().Add(time.Hour) }))
		issuer.Certificate("brief").WaitRevision(1)
		time.Sleep(2 * time.Hour)

		wantStates(administrator(ns), "brief-1:Expired deleted-1:Deleted orphan-1:InUse refused-1:Undelivered revoked-1:Revoked web-1:Replaced web-2:InUse")
		wantStates(tenant(ns), "brief-1:Expired revoked-1:Revoked web-1:Replaced web-2:InUse")
		tenant(ns).run(0, "list -A", "you may not read every record")
	})
}

func TestListFindsWhatManySecretsStillHold(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		issuer := ns.Issuer(ns.CA(), harness.Inventory)
		for i := range 60 {
			certificate := issuer.Certificate(fmt.Sprint("host-", i))
			secret := certificate.WaitRevision(1).Secret
			if ns.Delete(certificate.Certificate); i < 7 {
				ns.Delete(secret)
			}
		}
		if got := runForJSON[records.List](administrator(ns), 0, "list --state deleted").Certificates; len(got) != 7 {
			t.Errorf("%d are deleted, want 7", len(got))
		}
	})
}

func TestTenantReplacesAndRevokesAtEachKindOfCA(t *testing.T) {
	harness.EachInProcess(t, map[string]testca.Preset{
		"own key only": testca.EJBCAClientMode, "issuer only": testca.EJBCARAMode, "polled": testca.SiemensRA,
	}, func(t *testing.T, ns *harness.Namespace, preset testca.Preset) {
		ca := ns.CA()
		ca.Imitate(preset)
		web := ns.ClusterIssuer(ca, harness.IR, harness.Inventory, func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.RenewalURL = ca.Server.RenewalURL() }).Certificate("web")
		old := web.WaitRevision(1)
		tenant(ns).run(0, "revoke web --replace --reason keyCompromise -y", "through the controller", serialOf(old.Certificate())+" is revoked")
		wantRevoked(t, ca, old.Certificate())
		if wantReplaced(t, ca, web, old); len(keptSecrets(ns)) > 0 || ns.Record(old.Certificate()).Status.Revoked == nil {
			t.Error("the old key is still kept, or the record does not know")
		}
		for _, u := range []*user{tenant(ns), administrator(ns)} {
			u.run(0, "revoke -y --serial "+serialOf(old.Certificate()), "was already revoked")
		}
	})
}

func TestTenantReachesOnlyItsOwnThroughTheController(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca, attacker := ns.CA(underMAC), ns.Cluster.Namespace(t)
		web := ns.ClusterIssuer(ca, harness.Inventory).Certificate("web")
		first := web.WaitRevision(1)
		copied := &corev1.Secret{ObjectMeta: attacker.Meta("copied"), Data: map[string][]byte{corev1.TLSCertKey: first.ChainPEM()}}
		copied.Annotations = first.Secret.Annotations
		attacker.Create(copied)
		for _, target := range []string{"secret/copied", "--serial " + serialOf(first.Certificate()), "--all"} {
			tenant(attacker).run(exitFinding, "revoke -y "+target, "no record of this certificate")
		}
		administrator(attacker).run(exitError, "revoke -y secret/copied --use-issuer-credentials") // Nor does the victim's record count for a copy.
		if wantRevoked(t, ca); len(revocationsIn(attacker)) > 0 {
			t.Error("a CMPRevocation is left pending")
		}

		web.Renew()
		web.WaitRevision(2)
		ns.Delete(web.Request(1).CertificateRequest) // So that the tenant has nothing but its number.
		tenant(ns).run(0, "revoke -y --serial "+serialOf(first.Certificate()), "is revoked")
		wantRevoked(t, ca, first.Certificate())
	})
}

func TestApprovalAtTheCAIsNotCalledDone(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca, u := ns.CA(underMAC, func(b *testca.Behavior) { b.RevocationNeedsApproval = true }), tenant(ns)
		old := ns.ClusterIssuer(ca, harness.IR, harness.Inventory).Certificate("web").WaitRevision(1).Certificate()
		began := time.Now()
		queued := runForJSON[revoke.Revocation](u, exitFinding, "revoke web --replace -y")
		if queued.Result != revoke.Queued || time.Since(began) > time.Minute {
			t.Errorf("the result is %s, after %s", queued.Result, time.Since(began))
		}
		u.run(exitFinding, queued.Next.Commands[0]+" -y", "only queued")
		ca.Ledger.Revoke(old, 0)
		time.Sleep(10 * time.Minute)
		if u.run(0, queued.Next.Commands[0]+" -y"); len(keptSecrets(ns)) > 0 || len(revocationsIn(ns)) != 1 {
			t.Errorf("%d old keys are kept, and there are %d CMPRevocations", len(keptSecrets(ns)), len(revocationsIn(ns)))
		}
	})
}

func TestControllerFinishesAfterTheCommandHasGivenUp(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(underMAC)
		issuer := ns.Issuer(ca, harness.Inventory)
		var all []*x509.Certificate
		for i := range 40 {
			all = append(all, issuer.Certificate(fmt.Sprint("host-", i)).WaitRevision(1).Certificate())
		}
		ca.Server.Close()
		began := time.Now()
		tenant(ns).run(exitFinding, "revoke --all -y --timeout 1m", "is not revoked yet", "kubectl wait", "not revoked: 40 of 40")
		if waited := time.Since(began); waited > 90*time.Second {
			t.Errorf("it waited %s", waited)
		}
		ca.Reopen()
		time.Sleep(10 * time.Minute)
		wantRevoked(t, ca, all...)
		tenant(ns).run(0, "revoke --all", "No valid certificate")
	})
}

func TestStoppedControllerIsNamed(t *testing.T) {
	harness.InProcess(t, func(_ *testing.T, ns *harness.Namespace) {
		ns.Issuer(ns.CA(), harness.Inventory).Certificate("web").WaitRevision(1)
		ns.Cluster.Memory.KillController()
		tenant(ns).run(exitFinding, "revoke web -y", "see whether that is running")
		ns.Cluster.Memory.StartController()
		tenant(ns).run(0, "revoke web -y")
	})
}

func TestFailedRevocationIsTriedAfresh(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(underMAC)
		leaf := ns.Issuer(ca, harness.Inventory).Certificate("web").WaitRevision(1).Certificate()
		ca.Configure(func(b *testca.Behavior) {
			b.Before = func(x *testca.Exchange) { x.Reject(pkicmp.BadCertID, "not \x1b[2Jnow") }
		})
		if got := tenant(ns).run(exitFinding, "revoke web -y", "is not revoked:", "badCertId"); strings.Contains(got.all, "\x1b") {
			t.Error("the CA's escape sequence is printed")
		}
		ca.Configure(func(b *testca.Behavior) { b.Before = nil })
		tenant(ns).run(0, "revoke web -y", "is revoked")
		wantRevoked(t, ca, leaf)
	})
}

func TestCertificateFromBeforeTheInventoryIsRevokedDirectly(t *testing.T) {
	harness.EachInProcess(t, map[string]func(*harness.Namespace) *user{"tenant": tenant, "administrator": administrator},
		func(t *testing.T, ns *harness.Namespace, as func(*harness.Namespace) *user) {
			ca := ns.CA()
			issuer := ns.Issuer(ca)
			leaf := issuer.Certificate("web").WaitRevision(1).Certificate()
			issuer.Edit(harness.Inventory)
			as(ns).run(0, "revoke web -y", "is revoked")
			if wantRevoked(t, ca, leaf); len(revocationsIn(ns)) > 0 {
				t.Error("a CMPRevocation is left pending")
			}
		})
}

func TestSerialOfTwoCAsNeedsTheIssuer(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		numbered := harness.Certifying(func(c *x509.Certificate) { c.SerialNumber = big.NewInt(0x1001) })
		first, second := ns.CA(numbered), ns.CA(numbered)
		ns.Issuer(first, harness.Inventory).Certificate("a").WaitRevision(1)
		chosen := ns.Issuer(second, harness.Inventory)
		leaf := chosen.Certificate("b").WaitRevision(1).Certificate()
		tenant(ns).run(exitError, "revoke -y --serial 10:01", "choose with --issuer")
		tenant(ns).run(0, "revoke -y --serial 10:01 --issuer "+chosen.GetName())
		wantRevoked(t, first)
		wantRevoked(t, second, leaf)
	})
}

func TestAllReachesWhatNoSecretHolds(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(underMAC)
		issuer := ns.ClusterIssuer(ca, harness.Inventory)
		web := issuer.Certificate("web")
		first := web.WaitRevision(1)
		web.Renew()
		second := web.WaitRevision(2)
		bare := issuer.Request("bare").WaitIssued()
		administrator(ns).run(0, "revoke --all --replace --reason keyCompromise -y")
		wantRevoked(t, ca, first.Certificate(), second.Certificate(), bare.Certificate())
		wantReplaced(t, ca, web, second)
	})
}

func TestRecordOfAnUnverifiedResponseIsNotRevokedInPassing(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(underMAC)
		issued := ns.Issuer(ca, harness.Inventory).Request("bare").WaitIssued().Certificate()
		record := ns.Record(issued)
		ns.Update(record, func() {
			record.Status.Undelivered = &v1alpha1.Undelivered{Reason: v1alpha1.UndeliveredUnverified, Time: metav1.Now()}
		})
		administrator(ns).run(exitFinding, "revoke --all -y", "failed verification")
		wantRevoked(t, ca)
		administrator(ns).run(0, "revoke -y --serial "+serialOf(issued), "is revoked")
	})
}

// explainAs explains a Certificate as it is now.
func explainAs(u *user, certificate *harness.Certificate) *explain.Entry {
	cluster, _ := u.connect()
	u.ns.Get(certificate.Certificate)
	entries, failures := (&explain.Objects{Cluster: cluster, Now: time.Now()}).Entries(u.ns.T.Context(), []client.Object{certificate.Certificate})
	u.ns.Must(errors.Join(failures...))
	return entries[0]
}

func TestExplainShowsOnlyTheRevokedCertificate(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		numbered := harness.Certifying(func(c *x509.Certificate) { c.SerialNumber = big.NewInt(0x1001) })
		issuer := ns.ClusterIssuer(ns.CA(underMAC, numbered), harness.Inventory)
		web := issuer.Certificate("web")
		ns.Revoke(web.WaitRevision(1).Certificate()).WaitRevoked()
		time.Sleep(time.Minute)
		sameSerial := ns.Issuer(ns.CA(numbered)).Certificate("other")
		sameSerial.WaitRevision(1)

		wantText(t, strings.Join(explainAs(tenant(ns), web).Problems, " "), "it is revoked (keyCompromise, at", "web --replace")
		if explainAs(tenant(ns), sameSerial).Revoked {
			t.Error("another CA's certificate with that serial number is shown as revoked")
		}
	})
}

func TestExplainNamesAMissingPassword(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA()
		issuer := ns.Issuer(ca)
		web := issuer.Certificate("web")
		web.WaitRevision(1)
		issuer.Edit(func(spec *v1alpha1.IssuerSpec) { spec.Protection.PasswordBasedMac.PerCertificate = true })
		wantText(t, strings.Join(explainAs(tenant(ns), web).Next.Blockers, " "), "takes a password from each Certificate")
	})
}

func TestReplaceAfterARevocationByHand(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(underMAC)
		web := ns.ClusterIssuer(ca, harness.IR, harness.Inventory).Certificate("web")
		old := web.WaitRevision(1)
		ns.Revoke(old.Certificate()).WaitRevoked()
		tenant(ns).run(0, "revoke web --replace -y", "with a new key", "was already revoked")
		if wantReplaced(t, ca, web, old); len(ca.Ledger.Messages(pkicmp.TypeKUR)) > 0 {
			t.Error("the revoked certificate signed a KUR")
		}
	})
}
