package suite

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
)

func wantRevokedBy(t *testing.T, ca *harness.CA, leaf, signedBy *x509.Certificate, reason int) {
	t.Helper()
	if entry, _ := ca.Ledger.Certificate(leaf); !entry.Revoked || entry.RevocationReason != reason {
		t.Fatalf("the CA has it as revoked: %t, with reason %d; want reason %d", entry.Revoked, entry.RevocationReason, reason)
	}
	if requests := ca.Ledger.Messages(pkicmp.TypeRR); !requests[len(requests)-1].Signer.Equal(signedBy) {
		t.Errorf("the rr is signed by %s, want %s", requests[len(requests)-1].Signer.Subject, signedBy.Subject)
	}
}

// settled waits for a revision, and for any that cert-manager asks for after it because its cache lags.
func settled(ns *harness.Namespace, certificate *harness.Certificate, revision int) (current *harness.TLS) {
	ns.T.Helper()
	ns.Await("cert-manager to see its own Secret", func() bool {
		current = certificate.WaitRevision(revision)
		status := certificate.Status
		return apiutil.GetCertificateCondition(certificate.Certificate, cmapi.CertificateConditionIssuing) == nil &&
			status.NotAfter != nil && status.NotAfter.Time.Equal(current.Certificate().NotAfter)
	})
	return current
}

func wantNoRevocation(t *testing.T, ca *harness.CA) {
	t.Helper()
	if requests := ca.Ledger.Messages(pkicmp.TypeRR); len(requests) > 0 {
		t.Errorf("the CA saw %d rr", len(requests))
	}
}

func TestPluginRevokesAfterConfirmation(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA()
	leaf := settled(ns, ns.ClusterIssuer(ca).Certificate("web"), 1).Certificate()
	answer := func(text string) *pluginRun {
		return kubectlWithPlugin(ns, text, "cmp", "revoke", "-n", ns.Name, "web", "--reason=key-compromise")
	}
	for _, refusal := range []string{"", "\n", "no\n"} {
		answer(refusal).want(1, pkicmp.SerialOf(leaf.Raw), "CN=web.example.com", "nothing was sent")
	}
	kubectlCMP(ns, "revoke", "web", "--yes", "--reason=because").want(2, "use one of unspecified, keyCompromise")
	kubectlCMP(ns, "revoke", "web", "--yes", pluginUser(ns, "view", true)).want(2, "you may not read Secret")
	wantNoRevocation(t, ca)

	answer("Yes\r\n").want(0, "is revoked", "certificate/web --reason keyCompromise --replace")
	wantRevokedBy(t, ca, leaf, leaf, 1)
	again := decodePluginRun[struct{ Result string }](kubectlCMP(ns, "revoke", "secret/web-tls", "-y", "-o", "json").want(0))
	if again.Result != "AlreadyRevoked" {
		t.Errorf("the second result is %q", again.Result)
	}
}

func TestPluginRevokesAsRA(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA()
	ca.Client = ca.NewResponder("Cluster RA", testca.ECDSA)
	issuer := ns.Issuer(ca, harness.Signature)
	issued := issuer.Request("legacy").WaitIssued()
	store := func(name string, chain []byte) {
		ns.Create(&corev1.Secret{ObjectMeta: ns.Meta(name), Data: map[string][]byte{corev1.TLSCertKey: chain}})
	}
	store("keyless", issued.ChainPEM())
	// Another CA of the same name vouches for the same serial number.
	forged, err := testca.New(testca.Options{}).Intermediate().Sign(issued.Certificate())
	ns.Must(err)
	store("forged", testca.PEM(forged))

	store("expired", ca.NewClient("old", testca.ECDSA, func(c *x509.Certificate) { c.NotAfter = c.NotBefore.Add(-time.Second) }).ChainPEM())

	named := "--issuer=" + issuer.GetName()
	kubectlCMP(ns, "revoke", "secret/keyless", "-y").want(2, "name one with --issuer")
	kubectlCMP(ns, "revoke", "secret/keyless", "-y", named).want(2, "--use-issuer-credentials")
	kubectlCMP(ns, "revoke", "secret/forged", "-y", named, "--use-issuer-credentials").want(2, "is not from the CA of")
	kubectlCMP(ns, "revoke", "secret/expired", named).want(0, "nothing to revoke")
	ca.WantMessages("p10cr certConf")

	ca.Server.Close()
	kubectlCMP(ns, "revoke", "secret/keyless", "-y", named, "--use-issuer-credentials").want(1, "cannot connect", "--url")
	elsewhere := "--url=" + ns.Serve(ca.CA, testca.HTTP).Server.URL()
	kubectlCMP(ns, "revoke", "secret/keyless", "-y", named, "--use-issuer-credentials", "--reason=superseded", elsewhere).want(0, "is revoked")
	wantRevokedBy(t, ca, issued.Certificate(), ca.Client.Certificate(), 4)
}

func TestPluginRevokeBelievesOnlyTheCA(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA()
	ns.Issuer(ca).Certificate("web").WaitRevision(1)
	for want, hook := range map[string]testca.Hook{
		"--use-issuer-credentials": func(x *testca.Exchange) { x.Reject(pkicmp.NotAuthorized, "only\x1b[2J an RA") },
		"unauthenticated":          func(x *testca.Exchange) { x.Reject(pkicmp.CertRevoked, ""); x.Protect(nil) },
		"may have revoked it":      (*testca.Exchange).Drop,
	} {
		ca.Configure(func(b *testca.Behavior) { b.Before = hook })
		if run := kubectlCMP(ns, "revoke", "web", "-y").want(1, want); strings.Contains(run.stderr, "\x1b") {
			t.Error("the CA's escape sequence is printed")
		}
	}
}

func TestPluginRevokeAdviceGetsANewKeyWithoutAnOutage(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA()
	web := ns.Issuer(ca, harness.IR).Certificate("web", harness.Rotation(cmapi.RotationPolicyNever))
	revoked := settled(ns, web, 1)
	// A renewal by KUR, for the same key, is stuck when the certificate is revoked.
	ca.Configure(func(b *testca.Behavior) { b.Unsupported = []pkicmp.BodyType{pkicmp.TypeKUR} })
	earlier := len(ca.Ledger.Messages(pkicmp.TypeKUR))
	web.Renew()
	ca.WaitMessages(earlier+1, pkicmp.TypeKUR)

	outcome := decodePluginRun[struct{ Next struct{ Commands []string } }](kubectlCMP(ns, "revoke", "web", "-y", "-o=json").want(0))
	kubectlCMP(ns, "explain", "web").want(1, "it is revoked", "--replace")
	kubectlWithPlugin(ns, "y\n", strings.Fields(outcome.Next.Commands[0])[1:]...).want(0, "with a new key", "was already revoked")
	current := web.WaitRevision(2)
	if keyfile.SameKey(current.Key.Public(), revoked.Key.Public()) || current.Secret.UID != revoked.Secret.UID {
		t.Error("the new certificate has the revoked one's key, or the Secret was deleted")
	}
	if policy := web.Spec.PrivateKey.RotationPolicy; policy != cmapi.RotationPolicyNever {
		t.Errorf("the rotationPolicy is left as %s", policy)
	}
}
