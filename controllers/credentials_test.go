package controllers_test

import (
	"bytes"
	"crypto/x509"
	"encoding/asn1"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/inprocess"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

func perCertificate(spec *v1alpha1.IssuerSpec) {
	spec.Protection.PasswordBasedMac.SharedSecret = v1alpha1.SharedSecret{PerCertificate: true}
}

// withPassword stores a host's password, and has its Certificate name it.
func withPassword(ns *harness.Namespace, host, password string) harness.CertificateEdit {
	secret := &corev1.Secret{ObjectMeta: ns.Meta(host + "-password"), Data: map[string][]byte{"reference": []byte(host), "secret": []byte(password + "\n")}}
	secret.Labels = map[string]string{v1alpha1.CredentialsKey: "true"}
	ns.Create(secret)
	return func(c *cmapi.Certificate) { c.Annotations = map[string]string{v1alpha1.CredentialsKey: secret.Name} }
}

func TestHostsEnrollWithOneTimePasswordsAndRenewWithout(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		passwords := map[string]string{}
		for i := range 50 {
			passwords[fmt.Sprint("host-", i)] = fmt.Sprint("one-time-", i)
		}
		ca := ns.CA(func(b *testca.Behavior) { b.Passwords, b.OneTimeSecret = passwords, true })
		issuer := ns.Issuer(ca, harness.IR, perCertificate)
		var hosts []*harness.Certificate
		for host, password := range passwords {
			hosts = append(hosts, issuer.Certificate(host, withPassword(ns, host, password)))
		}
		for _, host := range hosts {
			host.WaitRevision(1)
			ns.Delete(ns.Secret(host.Name + "-password"))
			host.Renew()
		}
		for _, host := range hosts {
			host.WaitRevision(2)
		}
		issuer.WaitReady()
		if enrolled, renewed := len(ca.Ledger.Messages(pkicmp.TypeIR)), len(ca.Ledger.Messages(pkicmp.TypeKUR)); enrolled != 50 || renewed != 50 {
			t.Errorf("the CA saw %d ir and %d kur, want 50 of each", enrolled, renewed)
		}
	})
}

func TestWrongPasswordHoldsUpOnlyItsOwnRequest(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(func(b *testca.Behavior) { b.Passwords = map[string]string{"good": "right one", "bad-0": "right too"} })
		issuer := ns.Issuer(ca, perCertificate)
		var wrong []*harness.Certificate
		for i := range 8 {
			host := fmt.Sprint("bad-", i)
			wrong = append(wrong, issuer.Certificate(host, withPassword(ns, host, "mistyped")))
			wrong[i].Request(1).WaitPending("Secret " + host + "-password")
		}
		time.Sleep(10 * time.Minute)
		if tries := len(ca.Ledger.Messages()); tries > 8*5 {
			t.Errorf("eight wrong passwords were tried %d times in ten minutes", tries)
		}
		began := time.Now()
		issuer.Certificate("good", withPassword(ns, "good", "right one")).WaitRevision(1)
		if waited := time.Since(began); waited > time.Second {
			t.Errorf("the right password waited %s", waited)
		}
		ns.SetKey(ns.Secret("bad-0-password"), "secret", []byte("right too"))
		if wrong[0].WaitRevision(1); time.Since(began) > 15*time.Second {
			t.Errorf("the corrected password waited %s", time.Since(began))
		}
	})
}

func TestOwnPasswordOutlastsALostResponseAndARestart(t *testing.T) {
	harness.EachInProcess(t, map[string]harness.SpecEdit{"PBM": harness.AsIs[v1alpha1.IssuerSpec], "PBMAC1": harness.PBMAC1},
		func(t *testing.T, ns *harness.Namespace, protection harness.SpecEdit) {
			ca := ns.CA(func(b *testca.Behavior) {
				b.Passwords, b.DelayEnrollment, b.CheckAfter, b.Before = map[string]string{"web": "one-time"}, 3, 10, (*testca.Exchange).Drop
			})
			web := ns.Issuer(ca, perCertificate, protection).Certificate("web", withPassword(ns, "web", "one-time"))
			ca.WaitMessages(1)
			ca.Configure(func(b *testca.Behavior) { b.Before = nil })
			ns.Cluster.Memory.RestartController()
			ca.WaitMessages(1, pkicmp.TypePollReq)
			ns.Cluster.Memory.RestartController()
			web.WaitRevision(1)
			if sent := ca.Ledger.Messages(pkicmp.TypeP10CR); len(sent) != 2 || !bytes.Equal(sent[0].Request.Raw, sent[1].Request.Raw) {
				t.Errorf("the request was sent %d times, want twice and the same", len(sent))
			}
		})
}

func TestOwnPasswordIsNotRepeatedFromTheCA(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(func(b *testca.Behavior) {
			b.Refusals = map[testca.Cause]testca.Refusal{testca.WrongPassword: {FailInfo: pkicmp.BadMessageCheck, Text: "not mistyped-secret"}}
		})
		ns.Issuer(ca, perCertificate).Certificate("web", withPassword(ns, "web", "mistyped-secret")).Request(1).WaitPending("not [redacted]")
		if slices.ContainsFunc(ns.Cluster.Memory.Log(), func(line string) bool { return strings.Contains(line, "mistyped-secret") }) {
			t.Error("the log has the password")
		}
	})
}

func TestFaultOfTheIssuerIsNotBlamedOnEachPassword(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(func(b *testca.Behavior) { b.Passwords = map[string]string{} })
		for i := range 100 {
			ca.Behavior().Passwords[fmt.Sprint("host-", i)] = "right"
		}
		issuer := ns.Issuer(ca, perCertificate, func(spec *v1alpha1.IssuerSpec) { spec.Protocol.Recipient = "CN=Another CA" })
		for host, password := range ca.Behavior().Passwords {
			issuer.Certificate(host, withPassword(ns, host, password))
		}
		issuer.WaitCondition(v1alpha1.ConditionAccepted, metav1.ConditionFalse, "", "protocol.recipient")
		if time.Sleep(10 * time.Minute); len(ca.Ledger.Messages()) > 50 {
			t.Errorf("one wrong recipient cost %d messages in ten minutes", len(ca.Ledger.Messages()))
		}
	})
}

func TestPasswordIsReadOnlyInTheCertificatesNamespace(t *testing.T) {
	harness.InProcess(t, func(_ *testing.T, ns *harness.Namespace) {
		ca := ns.CA(func(b *testca.Behavior) { b.Passwords = map[string]string{"web": "one-time"} })
		other := ns.Cluster.Namespace(ns.T)
		withPassword(other, "web", "one-time")
		issuer := ns.ClusterIssuer(ca, func(spec *v1alpha1.IssuerSpec) { spec.Protection.PasswordBasedMac.PerCertificate = true })
		for name, c := range map[string]struct{ annotation, want string }{
			"same-name": {"web-password", "does not exist"},
			"path":      {"../" + other.Name + "/web-password", "name of a Secret in this namespace"},
			"issuers":   {issuer.Credentials.Name, "does not exist"},
			"long":      {strings.Repeat("a", 100_000), "name of a Secret in this namespace"},
			"none":      {"", "name of a Secret in this namespace"}, // The issuer's own password is no fallback.
		} {
			issuer.Certificate(name, func(certificate *cmapi.Certificate) {
				certificate.Annotations = map[string]string{v1alpha1.CredentialsKey: c.annotation}
			}).Request(1).WaitPending(c.want)
		}
		ca.WantMessages("")
	})
}

func TestPasswordMustBeNamedAndLabelled(t *testing.T) {
	harness.InProcess(t, func(_ *testing.T, ns *harness.Namespace) {
		ca := ns.CA(func(b *testca.Behavior) { b.Passwords = map[string]string{"web": "one-time"} })
		certificate := ns.Issuer(ca, perCertificate).Certificate("web")
		certificate.Request(1).WaitPending("annotation " + v1alpha1.CredentialsKey)

		annotate, secret := withPassword(ns, "web", "one-time"), ns.Secret("web-password")
		ns.Update(secret, func() { secret.Labels = nil })
		ns.Update(certificate.Certificate, func() { annotate(certificate.Certificate) })
		certificate.Request(1).WaitPending("label it")
		ca.WantMessages("")

		ns.Update(secret, func() { secret.Labels = map[string]string{v1alpha1.CredentialsKey: "true"} })
		certificate.WaitRevision(1)
	})
}

func TestSpentPasswordLeavesTheIssuerReadyUntilOneIsNeeded(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		issuer := ns.Issuer(ns.CA(), harness.IR)
		issuer.Certificate("web").WaitRevision(1)
		ns.Delete(issuer.Credentials)
		issuer.WaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, "RenewalsOnly")
		if ns.Cluster.Memory.Metric("cmp_issuer_condition", "Ready") != 1 {
			t.Error("the metric would raise an alert")
		}
		issuer.Certificate("new")
		issuer.WaitCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, "SecretNotFound")
	})
}

var cmcRA = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 3, 28}

// raIssuer signs with an RA's certificate. The edit makes a Certificate renew that.
func raIssuer(ns *harness.Namespace, ca *harness.CA, edits ...harness.SpecEdit) (*harness.Issuer, harness.CertificateEdit) {
	ca.Client = ca.NewClient("Cluster RA", testca.ECDSA, func(c *x509.Certificate) { c.UnknownExtKeyUsage = []asn1.ObjectIdentifier{cmcRA} })
	issuer := ns.Issuer(ca, append(edits, harness.Signature)...)
	return issuer, func(c *cmapi.Certificate) {
		c.Spec.SecretName, c.Spec.CommonName, c.Spec.DNSNames = issuer.Credentials.Name, "", nil
		c.Spec.LiteralSubject = ca.Client.Certificate().Subject.String()
	}
}

func TestRACredentialRenewsItselfUnderLoad(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(func(b *testca.Behavior) { b.DelayEnrollment, b.CheckAfter = 2, 7 }) // So that transactions span each renewal.
		issuer, asCredential := raIssuer(ns, ca, harness.IR)
		credential := issuer.Certificate("ra", asCredential)
		var load []*harness.Certificate
		for revision := 1; revision <= 3; revision++ {
			credential.Renew()
			for range 10 {
				load = append(load, issuer.Certificate(fmt.Sprint("load-", len(load))))
				time.Sleep(2 * time.Second)
			}
			if renewed := credential.WaitRevision(revision).Certificate(); !slices.ContainsFunc(renewed.UnknownExtKeyUsage, cmcRA.Equal) {
				t.Fatalf("revision %d lacks the RA usage", revision)
			}
		}
		for _, certificate := range load {
			certificate.WaitRevision(1)
		}
		for _, message := range ca.Ledger.Messages() {
			if message.Status().Status == pkicmp.Rejection {
				t.Errorf("the CA refused a %s: %s", message.Type, message.Status())
			}
		}
		if last := ca.Ledger.Messages(pkicmp.TypeIR); !last[len(last)-1].Signer.Equal(credential.TLS().Certificate()) {
			t.Error("the issuer does not sign with the renewed credential")
		}
	})
}

func TestOnlyTheSigningSecretsCertificateGetsTheRAsSubject(t *testing.T) {
	harness.InProcess(t, func(_ *testing.T, ns *harness.Namespace) {
		ca := ns.CA()
		issuer, asCredential := raIssuer(ns, ca)
		issuer.Certificate("other", asCredential, func(c *cmapi.Certificate) { c.Spec.SecretName = "mine" }).Request(1).WaitFailed("own credential")
		ca.WantMessages("")

		credential := issuer.Certificate("ra", asCredential)
		credential.Renew()
		credential.Request(1).WaitFailed("lacks the RA usage") // A P10CR cannot ask for it.
	})
}

func TestCredentialIsNotReplacedByOneThatCannotServe(t *testing.T) {
	type outcome struct {
		asked     harness.CertificateEdit
		certified func(*x509.Certificate)
		want      string
	}
	harness.EachInProcess(t, map[string]outcome{
		"mistyped subject": {asked: func(c *cmapi.Certificate) { c.Spec.LiteralSubject = "CN=Clutser RA" }},
		"changed subject": {harness.AsIs[cmapi.Certificate], func(c *x509.Certificate) {
			c.RawSubject, c.Subject.CommonName, c.Subject.Organization = nil, "Cluster RA", []string{"Added"}
		}, "another subject than the issuer's credential"},
		"no signing": {harness.AsIs[cmapi.Certificate], func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageKeyAgreement }, "may not sign"},
	}, func(t *testing.T, ns *harness.Namespace, c outcome) {
		ca := ns.CA()
		issuer, asCredential := raIssuer(ns, ca, harness.IR)
		credential := issuer.Certificate("ra", asCredential, c.asked)
		if c.certified == nil {
			credential.Renew()
			credential.Request(1).WaitPending("set literalSubject to", "CN=Cluster RA")
		} else {
			ca.Configure(harness.Certifying(c.certified))
			credential.Renew()
			credential.Request(1).WaitFailed(c.want)
		}
		if held := ns.Secret(issuer.Credentials.Name).Data[corev1.TLSCertKey]; string(held) != string(ca.Client.ChainPEM()) {
			t.Error("the credential was replaced")
		}
	})
}

func TestEveryOutcomeIsLoggedWithNamesAndRequester(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA()
		issuer := ns.Issuer(ca)
		issuer.Certificate("web").WaitRevision(1)
		ca.Configure(harness.Certifying(func(c *x509.Certificate) { c.IsCA = true }))
		issuer.Certificate("refused").Request(1).WaitFailed()
		time.Sleep(time.Second)
		for message, host := range map[string]string{"Certificate received": "web", "Certificate issued": "web", "Certificate not delivered": "refused", "No certificate": "refused"} {
			want := fmt.Sprintf(`"subject":"CN=%[1]s.example.com","altNames":"DNS:%[1]s.example.com","requester":%q,"revision":1`, host, inprocess.CertManagerUser)
			if !slices.ContainsFunc(ns.Cluster.Memory.Log(), func(line string) bool { return strings.Contains(line, message) && strings.Contains(line, want) }) {
				t.Errorf("no line %q has %s", message, want)
			}
		}
	})
}
