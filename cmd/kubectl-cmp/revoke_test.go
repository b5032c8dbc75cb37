package main

import (
	"context"
	"crypto/x509"
	"path"
	"slices"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/revoke"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
	"github.com/cmp-issuer/cmp-issuer/signer/workload"
)

func serialOf(certificate *x509.Certificate) string { return pkicmp.SerialOf(certificate.Raw) }

// wantRevoked requires that the CA has revoked exactly these certificates.
func wantRevoked(t *testing.T, ca *harness.CA, want ...*x509.Certificate) {
	t.Helper()
	for _, entry := range ca.Ledger.Certificates() {
		if wanted := slices.ContainsFunc(want, entry.Equal); entry.Revoked != wanted {
			t.Errorf("certificate %s of %s is revoked: %t, want %t", serialOf(entry.Certificate), entry.Subject, entry.Revoked, wanted)
		}
	}
}

func keptSecrets(ns *harness.Namespace) []corev1.Secret {
	var list corev1.SecretList
	ns.Must(ns.Cluster.Client.List(ns.T.Context(), &list, client.InNamespace(ns.Name)))
	return slices.DeleteFunc(list.Items, func(secret corev1.Secret) bool { return secret.Labels["cmp-issuer.io/awaits-revocation"] == "" })
}

// wantReplaced requires a valid certificate for another key, in the Secret that was never deleted.
func wantReplaced(t *testing.T, ca *harness.CA, certificate *harness.Certificate, old *harness.TLS) {
	t.Helper()
	current := certificate.TLS()
	if entry, _ := ca.Ledger.Certificate(current.Certificate()); entry.Revoked || keyfile.SameKey(current.Key.Public(), old.Key.Public()) {
		t.Error("the Secret holds a revoked certificate, or the old key")
	}
	if current.Secret.UID != old.Secret.UID {
		t.Error("the Secret was deleted in between")
	}
}

// ejbcaClientMode revokes only on the certificate's own signature.
func ejbcaClientMode(ns *harness.Namespace, edits ...harness.SpecEdit) (*harness.CA, []harness.SpecEdit) {
	ca := ns.CA()
	ca.Imitate(testca.EJBCAClientMode)
	return ca, append(edits, harness.IR, func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.RenewalURL = ca.Server.RenewalURL() })
}

func TestRevokeRefusesWhatIsAmbiguous(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA()
		issuer := ns.Issuer(ca)
		web, api := issuer.Certificate("web").WaitRevision(1), issuer.Certificate("api").WaitRevision(1)
		ns.Create(&corev1.Secret{ObjectMeta: ns.Meta("copy"), Data: web.Secret.Data})
		both := saveCertificates(t, web.Certificate(), api.Certificate())
		for line, want := range map[string]string{
			"":                      "name one Certificate or Secret",
			"web api":               "name one Certificate or Secret",
			"web --all":             "--all takes no name",
			"web -f " + both:        "only one",
			both:                    "holds 2 certificates",
			"shop/web":              "namespace after -n",
			"web --key tls.key":     "--key goes with",
			"--serial 0xZZ":         "hexadecimal",
			"--serial 01":           "kubectl cmp list -A --serial 01",
			"web --serial 01":       "has the serial number " + serialOf(web.Certificate()),
			"secret/copy":           "name one with --issuer",
			"secret/copy --replace": "no Certificate fills",
			"web --issuer other":    "there is no CMPIssuer other",
			"web --replace --reason cessationOfOperation": "no certificate follows",
		} {
			administrator(ns).run(exitError, "revoke --yes "+line, want)
		}
		administrator(ns).run(exitError, "revoke -", "pass --yes")
		ca.WantMessages("p10cr certConf p10cr certConf")
	})
}

func TestDryRunAndRefusalChangeNothing(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA()
		web := ns.Issuer(ca, harness.IR).Certificate("web")
		before := web.WaitRevision(1)
		plan := []string{serialOf(before.Certificate()), "get a new key and certificate; then revoke with its own key"}
		administrator(ns).run(0, "revoke web --replace --dry-run --yes", plan...)
		administrator(ns).run(exitFinding, "revoke web --replace", append(plan, "nothing was sent")...)
		if got := runForJSON[revoke.Revocation](administrator(ns), 0, "revoke web --dry-run=client"); got.Result != revoke.Planned {
			t.Errorf("the result is %s", got.Result)
		}
		time.Sleep(time.Minute)
		ca.WantMessages("ir certConf")
		if web.TLS().Secret.ResourceVersion != before.Secret.ResourceVersion || len(keptSecrets(ns)) > 0 {
			t.Error("a Secret was written")
		}
	})
}

func TestRevokeFindsTheCertificateInEachForm(t *testing.T) {
	type form func(t *testing.T, web *harness.TLS, u *user) string
	harness.EachInProcess(t, map[string]form{
		"certificate": func(*testing.T, *harness.TLS, *user) string { return "certificate web" },
		"secret":      func(*testing.T, *harness.TLS, *user) string { return "secret/web-tls" },
		"serial": func(_ *testing.T, web *harness.TLS, _ *user) string {
			return "--serial 0x00" + web.Certificate().SerialNumber.Text(16)
		},
		"DER file": func(t *testing.T, web *harness.TLS, _ *user) string {
			return save(t, t.TempDir(), "web.der", web.Certificate().Raw)
		},
		"CA first": func(t *testing.T, web *harness.TLS, _ *user) string {
			return saveCertificates(t, web.Chain[1], web.Chain[0])
		},
		"standard input": func(_ *testing.T, web *harness.TLS, u *user) string { u.stdin = string(web.ChainPEM()); return "-f -" },
	}, func(t *testing.T, ns *harness.Namespace, target form) {
		ca, u := ns.CA(), administrator(ns)
		issuer := ns.Issuer(ca)
		web := issuer.Certificate("web").WaitRevision(1)
		issuer.Certificate("other").WaitRevision(1)
		u.run(0, "revoke -y "+target(t, web, u), "in Secret "+ns.Name+"/web-tls is revoked", "certificate/web --reason unspecified --replace")
		wantRevoked(t, ca, web.Certificate())
	})
}

func TestFileRevokesACertificateThatNoSecretHolds(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca, folder := ns.CA(), t.TempDir()
		issuer := ns.Issuer(ca)
		issued := issuer.Request("legacy").WaitIssued()
		line := "revoke -y --issuer " + issuer.GetName() + " " + save(t, folder, "tls.crt", issued.ChainPEM())
		administrator(ns).run(exitError, line, "give its file with --key")
		administrator(ns).run(0, line+" --key "+save(t, folder, "tls.key", issued.KeyPEM()), "is revoked")
		wantRevoked(t, ca, issued.Certificate())
	})
}

func TestReplaceRenewsBeforeItRevokes(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca, edits := ejbcaClientMode(ns)
		web := ns.Issuer(ca, edits...).Certificate("web")
		old := web.WaitRevision(1)
		administrator(ns).run(0, "revoke web --replace --reason keyCompromise -y", "with a new key", "is revoked", "Restart whatever", "renew it by KUR")
		wantRevoked(t, ca, old.Certificate())
		wantReplaced(t, ca, web, old)
		if len(keptSecrets(ns)) > 0 {
			t.Error("the old key is still kept")
		}
	})
}

func TestFailedReplacementRevokesNothingAndIsTakenUpAgain(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca, u := ns.CA(), administrator(ns)
		web := ns.Issuer(ca, harness.IR).Certificate("web")
		leaked := web.WaitRevision(1)
		ca.Server.Close()
		failed := runForJSON[revoke.Revocation](u, exitFinding, "revoke web --replace --reason keyCompromise -y")
		wantText(t, failed.Message, "could not be replaced first", "Unreachable")

		ca.Reopen()
		between := web.WaitRevision(2) // The Secret no longer shows the leaked one.
		wantRevoked(t, ca)
		u.run(0, failed.Next.Commands[1]+" --dry-run", serialOf(leaked.Certificate()), "revoke with its own key")
		u.run(0, failed.Next.Commands[0]+" -y", serialOf(leaked.Certificate())+" is revoked")
		wantRevoked(t, ca, leaked.Certificate(), between.Certificate())
		if wantReplaced(t, ca, web, between); len(keptSecrets(ns)) > 0 {
			t.Error("an old key is still kept")
		}
	})
}

func TestFailedRevocationAfterAReplacementCanBeFinished(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca, u := ns.CA(), administrator(ns)
		old := ns.Issuer(ca, harness.IR).Certificate("web").WaitRevision(1)
		ca.Configure(func(b *testca.Behavior) { b.Unsupported = []pkicmp.BodyType{pkicmp.TypeRR} })
		failed := runForJSON[revoke.Revocation](u, exitFinding, "revoke web --replace -y")
		ca.Configure(func(b *testca.Behavior) { b.Unsupported = nil })
		u.run(0, failed.Next.Commands[0]+" -y", "is revoked")
		if wantRevoked(t, ca, old.Certificate()); failed.ReplacedBy == "" || len(keptSecrets(ns)) > 0 {
			t.Errorf("it was replaced by %q, and %d old keys are kept", failed.ReplacedBy, len(keptSecrets(ns)))
		}
	})
}

func TestAdviceFollowsTheReasonAndCostsNoOutage(t *testing.T) {
	harness.EachInProcess(t, map[string]string{
		"keyCompromise": "--replace", "superseded": "--replace", "affiliationChanged": "kubectl edit certificate",
		"cessationOfOperation": "kubectl delete certificate", "privilegeWithdrawn": "kubectl delete certificate",
	}, func(t *testing.T, ns *harness.Namespace, want string) {
		ca, u := ns.CA(), administrator(ns)
		web := ns.Issuer(ca, harness.IR).Certificate("web")
		old := web.WaitRevision(1)
		reason := path.Base(t.Name())
		command := runForJSON[revoke.Revocation](u, 0, "revoke web -y --reason "+reason).Next.Commands[0]
		if entry, _ := ca.Ledger.Certificate(old.Certificate()); entry.RevocationReason != v1alpha1.RevocationReasonCodes[v1alpha1.RevocationReason(reason)] {
			t.Errorf("the CA got the reason %d", entry.RevocationReason)
		}
		switch wantText(t, command, want); want {
		case "--replace":
			u.run(0, command+" -y", "was already revoked")
		case "kubectl edit certificate":
			web.Edit(func(spec *cmapi.CertificateSpec) { spec.Subject = &cmapi.X509Subject{Organizations: []string{"Other"}} })
			web.WaitRevision(2)
		default:
			return
		}
		wantReplaced(t, ca, web, old)
	})
}

func TestSecondRevocationAtEJBCAInClientMode(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca, edits := ejbcaClientMode(ns)
		u, web := administrator(ns), ns.Issuer(ca, edits...).Certificate("web").WaitRevision(1)
		u.run(0, "revoke web -y", "is revoked")
		u.run(0, "revoke web -y", "was already revoked")
		// Anyone on the way can send that response.
		ns.Update(web.Secret, func() { delete(web.Secret.Annotations, workload.RevokedAnnotation) })
		u.run(exitFinding, "revoke web -y", "does not protect that response")
	})
}

func TestForgedMarkDoesNotStandInForTheCA(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA()
		web := ns.Issuer(ca).Certificate("web").WaitRevision(1)
		ns.Update(web.Secret, func() {
			metav1.SetMetaDataAnnotation(&web.Secret.ObjectMeta, workload.RevokedAnnotation, serialOf(web.Certificate()))
		})
		administrator(ns).run(0, "revoke web -y", "is revoked")
		wantRevoked(t, ca, web.Certificate())
	})
}

func TestQueuedRevocationIsNotDone(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(func(b *testca.Behavior) { b.DelayRevocation, b.CheckAfter = 3, 30 })
		web := ns.Issuer(ca).Certificate("web")
		leaf := web.WaitRevision(1).Certificate()
		administrator(ns).run(exitFinding, "revoke web -y --timeout 10s", "not revoked yet, only queued")
		if wantRevoked(t, ca); workload.MarkedRevoked(web.TLS().Secret, leaf) {
			t.Error("the Secret says that it is revoked")
		}
		administrator(ns).run(0, "revoke web -y --timeout 10m", "is revoked")
	})
}

func TestAllGoesOnPastOneThatCannotBeRevoked(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca, elsewhere := ns.CA(), ns.Cluster.Namespace(t)
		chosen, other := ns.Issuer(ca), ns.Issuer(ca)
		web, api := chosen.Certificate("web").WaitRevision(1), chosen.Certificate("api").WaitRevision(1)
		other.Certificate("other").WaitRevision(1)
		theirs := elsewhere.Issuer(ca).Certificate("web").WaitRevision(1)
		copied := &corev1.Secret{ObjectMeta: ns.Meta("copied"), Data: map[string][]byte{corev1.TLSCertKey: theirs.ChainPEM()}}
		copied.Annotations = web.Secret.Annotations
		ns.Create(copied)

		u := administrator(ns)
		u.stdin = "yes\n"
		u.run(exitFinding, "revoke --all --issuer "+chosen.GetName(), "these 2 certificates", "secret/copied", "not revoked: 1 of 3")
		wantRevoked(t, ca, web.Certificate(), api.Certificate())
	})
}

func TestUnreadableInventoryStopsTheCommand(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA()
		ns.Issuer(ca).Certificate("web").WaitRevision(1)
		u := &user{ns: ns, client: failingRecords{ns.Cluster.Client}}
		u.run(exitError, "revoke --all -y", "cannot read the inventory")
		u.run(exitError, "list", "cannot read the inventory")
		wantRevoked(t, ca)
	})
}

type failingRecords struct{ client.Client }

func (c failingRecords) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if _, records := list.(*v1alpha1.IssuedCertificateList); records {
		return context.DeadlineExceeded
	}
	return c.Client.List(ctx, list, options...)
}
