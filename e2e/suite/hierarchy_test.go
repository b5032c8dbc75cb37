package suite

import (
	"crypto/x509"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
)

// The root lasts 60 days and is refreshed after 30, the intermediate lasts 30 and is refreshed
// after 15, and leaves ask for 720 h.
func TestHierarchyOnSchedule(t *testing.T) {
	t.Parallel()
	const day = 2 * time.Second
	ns := cluster.Namespace(t)
	ca := ns.Serve(testca.New(testca.Options{RootLifetime: 60 * day, IntermediateLifetime: 30 * day}), testca.HTTP)
	start := ca.Root().NotBefore
	issuer := ns.Issuer(ca, asksForDuration, func(spec *v1alpha1.IssuerSpec) {
		// The early part of the usual window, since the last tenth would be only seconds long.
		spec.Rotation.Window = &v1alpha1.RotationWindow{From: new(int32(70)), To: new(int32(75))}
	})

	var certificates []*harness.Certificate
	held := map[*harness.Certificate][]*x509.Certificate{}
	watch := func() {
		for _, certificate := range certificates {
			before := time.Now()
			chain := certificate.TLS().Chain
			if before.After(chain[0].NotAfter) {
				t.Fatalf("%s has had no valid certificate since %s", certificate.Name, chain[0].NotAfter)
			}
			if !slices.ContainsFunc(held[certificate], chain[0].Equal) {
				held[certificate] = append(held[certificate], chain[0])
				if !chain[0].NotAfter.Equal(chain[1].NotAfter) {
					t.Errorf("%s ends at %s, its intermediate at %s", certificate.Name, chain[0].NotAfter, chain[1].NotAfter)
				}
			}
		}
	}
	watchUntil := func(days int) {
		ns.Await(fmt.Sprintf("day %d", days), func() bool { watch(); return time.Since(start) >= time.Duration(days)*day })
	}
	join := func(name string) {
		certificate := issuer.Certificate(name, lastingHours(720))
		certificate.WaitRevision(1)
		certificates = append(certificates, certificate)
	}

	join("first")
	watchUntil(6)
	join("second")
	watchUntil(15)
	ca.RotateIntermediate(30 * day)
	watchUntil(30)
	ca.RotateRoot(60*day, 30*day)
	ns.SetKey(issuer.Trust, "ca.crt", ca.RootsPEM())
	ns.Await("a certificate from each intermediate", func() bool {
		watch()
		return len(held[certificates[0]]) >= 3 && len(held[certificates[1]]) >= 3
	})

	lifetimes := map[time.Duration]bool{}
	for certificate, leaves := range held {
		for i, leaf := range leaves {
			granted := leaf.NotAfter.Sub(leaf.NotBefore)
			lifetimes[granted] = true
			t.Logf("%s, revision %d: %.1f days from %s", certificate.Name, i+1, float64(granted)/float64(day), leaf.Issuer.CommonName)
			ns.WaitEvent(certificate.Request(i+1), "LifetimeCappedByCA",
				"granted "+lifetime.Format(granted), leaf.Issuer.CommonName, lifetime.Timestamp(leaf.NotAfter))
		}
	}
	if len(lifetimes) < 3 {
		t.Errorf("the lifetimes are %v, want them to vary", lifetimes)
	}
}

func TestKURAcrossCARotation(t *testing.T) {
	t.Parallel()
	const year = 365 * 24 * time.Hour
	ns := cluster.Namespace(t)
	ca := ns.CA()
	issuer := ns.Issuer(ca, harness.IR)
	generation := issuer.GetGeneration()
	certificate := issuer.Certificate("web")
	current := certificate.WaitRevision(1)
	renew := func(revision int) {
		t.Helper()
		certificate.Renew()
		next := certificate.WaitRevision(revision)
		if !next.Chain[1].Equal(ca.Intermediate().Certificate()) || !next.Root.Equal(ca.Root()) {
			t.Errorf("revision %d chains through %s to %s, not the current CAs", revision, next.Chain[1].Subject, next.Root.Subject)
		}
		if entry, _ := ca.Ledger.Certificate(next.Certificate()); entry.Operation != pkicmp.TypeKUR || !current.Certificate().Equal(entry.Replaces) {
			t.Errorf("revision %d came by %s, want a KUR of the one before", revision, entry.Operation)
		}
		current = next
	}

	ca.RotateIntermediate(year)
	renew(2)
	ca.RotateRoot(2*year, year)
	ns.SetKey(issuer.Trust, "ca.crt", ca.RootsPEM())
	renew(3)
	ns.SetKey(issuer.Trust, "ca.crt", testca.PEM(ca.Root()))
	renew(4)

	ca.WantCertificates(testca.Confirmed, testca.Confirmed, testca.Confirmed, testca.Confirmed)
	if ns.Get(issuer.Issuer); issuer.GetGeneration() != generation {
		t.Error("the issuer's spec changed")
	}
}
