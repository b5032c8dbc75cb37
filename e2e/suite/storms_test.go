package suite

import (
	"regexp"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// stormyCertificate is granted 3602 s, and renewed 3601 s before its end.
func stormyCertificate(ns *harness.Namespace) (*harness.CA, *harness.Certificate) {
	ns.T.Helper()
	ca := ns.CA(func(b *testca.Behavior) { b.DefaultLifetime = 3602 * time.Second })
	return ca, ns.Issuer(ca).Certificate("web", func(c *cmapi.Certificate) {
		c.Spec.RenewBefore = &metav1.Duration{Duration: 3601 * time.Second}
	})
}

var holdsUntil = regexp.MustCompile(`held until ([0-9T:-]+Z)`)

// waitHold waits until a revision is delivered as due on arrival, and returns the end of the hold.
func waitHold(ns *harness.Namespace, certificate *harness.Certificate, revision int, why ...string) time.Time {
	ns.T.Helper()
	request := certificate.Request(revision)
	request.WaitIssued()
	event := ns.WaitEvent(request, "DueOnArrival", append(why, "held until")...)
	until, err := time.Parse(time.RFC3339, holdsUntil.FindStringSubmatch(event.Message)[1])
	ns.Must(err)
	return until
}

func TestRenewalStormIsHeld(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca, certificate := stormyCertificate(ns)
	certificate.WaitRevision(1)
	ns.WaitEvent(certificate, "DueOnArrival", "renews 1h 1s before the end", "lower renewBefore")

	end := ca.Ledger.Enrollments()[0].At.Add(20 * time.Second)
	ns.Await("the first 20 s, and a renewal after the hold", func() bool {
		if leaf := certificate.TLS().Certificate(); time.Now().After(leaf.NotAfter) {
			t.Fatalf("the Secret expired at %s", leaf.NotAfter)
		}
		return time.Now().After(end) && len(ca.Ledger.Certificates()) > 1
	})
	asked := 0
	for _, enrollment := range ca.Ledger.Enrollments() {
		if enrollment.At.Before(end) {
			asked++
		}
	}
	if t.Logf("the CA was asked %d times in the first 20 s", asked); asked > 3 {
		t.Error("want at most 3")
	}
	held := certificate.Request(3)
	if held.WaitPending("RenewalHeld", "due for renewal on arrival"); held.Transaction() != nil {
		t.Error("a held request has a transaction")
	}
}

func TestHoldsGrowButLetPeopleThrough(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca, certificate := stormyCertificate(ns)
	// Each certificate lengthens the hold, until it is longer than this test would wait.
	var hold time.Duration
	revision := 1
	for ; hold < 2*harness.Timeout; revision++ {
		if revision > 1 {
			certificate.Renew()
		}
		longer := waitHold(ns, certificate, revision).Sub(ca.Ledger.Certificates()[revision-1].NotBefore)
		if longer <= hold {
			t.Fatalf("after revision %d the hold is %s, no longer than %s", revision, longer, hold)
		}
		hold = longer
		certificate.WaitRevision(revision)
		certificate.Request(revision + 1)
	}

	certificate.Request(revision).WaitPending("RenewalHeld")
	certificate.Renew()
	certificate.WaitRevision(revision)

	certificate.Request(revision + 1).WaitPending("RenewalHeld")
	certificate.Edit(func(spec *cmapi.CertificateSpec) { spec.DNSNames = append(spec.DNSNames, "new.example.com") })
	ns.Await("the changed spec to be issued", func() bool { return len(certificate.TLS().Certificate().DNSNames) == 2 })
}

func TestBackdatingCAIsHeldNeverPastExpiry(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA(func(b *testca.Behavior) { b.Backdate, b.DefaultLifetime = time.Hour, 24*time.Second })
	certificate := ns.Issuer(ca, harness.IR).Certificate("web")
	// The second hold would be longer than the certificate has left.
	for revision := 1; revision <= 2; revision++ {
		until := waitHold(ns, certificate, revision, "counting from a notBefore 1h")
		if leaf := ca.Ledger.Certificates()[revision-1]; !until.Before(leaf.NotAfter) {
			t.Errorf("revision %d expires at %s, but its renewal is held until %s", revision, leaf.NotAfter, until)
		}
	}
}

func TestExpiringCAIsHeldUntilItRotates(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA()
	issuer := ns.Issuer(ca)
	ca.RotateIntermediate(time.Minute)
	certificate := issuer.Certificate("web", func(c *cmapi.Certificate) { c.Spec.RenewBeforePercentage = new(int32(85)) })
	waitHold(ns, certificate, 2, "no later than the one it replaces")
	ca.RotateIntermediate(365 * 24 * time.Hour)

	certificate.Request(3).WaitIssued()
	issued := ca.Ledger.Certificates()
	if len(issued) != 3 || issued[2].Issuer.CommonName != "Test Issuing CA 3" {
		t.Errorf("the CA issued %d certificates, the last by %s; want the third by the new CA", len(issued), issued[len(issued)-1].Issuer)
	}
}
