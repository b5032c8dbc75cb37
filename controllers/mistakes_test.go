package controllers_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// A mistake breaks an issuer before it is created. It returns what the request's condition must say, and the cure.
type mistake func(*harness.Namespace, *harness.CA, *harness.Issuer) (says []string, fix func())

func missingCredentials(ns *harness.Namespace, _ *harness.CA, issuer *harness.Issuer) ([]string, func()) {
	secret := issuer.Credentials
	issuer.Credentials = nil
	return []string{"SecretNotFound", secret.Name}, func() {
		issuer.WaitCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, "SecretNotFound", secret.Name)
		ns.Create(secret)
	}
}

func missingTrust(ns *harness.Namespace, _ *harness.CA, issuer *harness.Issuer) ([]string, func()) {
	secret := issuer.Trust
	issuer.Trust = nil
	return []string{"SecretNotFound", secret.Name}, func() { ns.Create(secret) }
}

const mistypedPassword = "not-the-password"

func wrongPassword(ns *harness.Namespace, _ *harness.CA, issuer *harness.Issuer) ([]string, func()) {
	issuer.Credentials.Data["secret"] = []byte(mistypedPassword)
	return []string{"wrong shared secret", "password"}, func() { ns.SetKey(issuer.Credentials, "secret", []byte(testca.Password)) }
}

func wrongAnchor(ns *harness.Namespace, ca *harness.CA, issuer *harness.Issuer) ([]string, func()) {
	issuer.Trust.Data["ca.crt"] = testca.New(testca.Options{Name: "Other"}).RootsPEM()
	return []string{"cmpTrust", ca.Root().Subject.CommonName}, func() { ns.SetKey(issuer.Trust, "ca.crt", ca.RootsPEM()) }
}

func expiredSigner(ns *harness.Namespace, ca *harness.CA, issuer *harness.Issuer) ([]string, func()) {
	expired := ca.NewClient("Expired", testca.ECDSA, expire)
	secret, valid := issuer.Credentials, issuer.Credentials.Data
	secret.Data = map[string][]byte{"tls.crt": expired.ChainPEM(), "tls.key": expired.KeyPEM()}
	return []string{secret.Name, "expired at"}, func() { ns.Update(secret, func() { secret.Data = valid }) }
}

func wrongClock(_ *harness.Namespace, ca *harness.CA, _ *harness.Issuer) ([]string, func()) {
	ca.Configure(harness.Before(func(x *testca.Exchange) { x.Fail(pkicmp.BadTime, "too old") }))
	return []string{"badTime", "clocks"}, func() { ca.Configure(harness.Before(nil)) }
}

func wrongPath(_ *harness.Namespace, ca *harness.CA, issuer *harness.Issuer) ([]string, func()) {
	wrong := ca.Server.URLOf("/no-such-alias")
	issuer.GetSpec().Endpoint.URL = wrong
	return []string{wrong, "404", "text/html"}, func() {
		issuer.Edit(func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.URL = ca.Server.URL() })
	}
}

func TestMistakeIsNamedAndFixingSuffices(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		mistake  mistake
		edits    []harness.SpecEdit
		behavior func(*testca.Behavior)
	}{
		"missing credentials":               {mistake: missingCredentials},
		"missing trust":                     {mistake: missingTrust},
		"wrong password":                    {mistake: wrongPassword},
		"wrong password, unprotected error": {mistake: wrongPassword, behavior: func(b *testca.Behavior) { b.UnprotectedAuthErrors = true }},
		"wrong password, IR":                {mistake: wrongPassword, edits: []harness.SpecEdit{harness.IR}},
		"wrong anchor, MAC":                 {mistake: wrongAnchor},
		"wrong anchor, signature":           {mistake: wrongAnchor, edits: []harness.SpecEdit{harness.Signature}},
		"wrong anchor, implicit":            {mistake: wrongAnchor, edits: []harness.SpecEdit{harness.Signature, harness.Implicit}},
		"expired signing certificate":       {mistake: expiredSigner, edits: []harness.SpecEdit{harness.Signature}},
		"wrong clock":                       {mistake: wrongClock},
		"wrong path":                        {mistake: wrongPath},
		"wrong path, implicit":              {mistake: wrongPath, edits: []harness.SpecEdit{harness.Implicit}},
	} {
		t.Run(name, func(t *testing.T) {
			harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
				// A repeat would cost a second certificate, so that the ledger shows any needless one.
				ca := ns.CA(func(b *testca.Behavior) { b.RepeatedRequest = testca.IssueAgain })
				if test.behavior != nil {
					ca.Configure(test.behavior)
				}
				issuer := ns.NewIssuer(v1alpha1.IssuerKind, ca, test.edits...)
				says, fix := test.mistake(ns, ca, issuer)
				certificate := issuer.Create().Certificate("web")
				request := certificate.Request(1)
				if message := request.WaitPending(says...); strings.Contains(message, mistypedPassword) {
					t.Errorf("the condition shows the password: %s", message)
				}

				fix()
				request.WaitIssued()
				certificate.WaitRevision(1)
				issuer.WaitReady()
				if issued := ca.Ledger.Certificates(); len(issued) != 1 || !issued[0].State.Accepted() {
					t.Errorf("the CA issued %d certificates, want one that is confirmed", len(issued))
				}
			})
		})
	}
}

func TestRequestWaitsForItsIssuer(t *testing.T) {
	kinds := map[string]string{"namespaced": v1alpha1.IssuerKind, "cluster": v1alpha1.ClusterIssuerKind}
	harness.EachInProcess(t, kinds, func(_ *testing.T, ns *harness.Namespace, kind string) {
		issuer := ns.NewIssuer(kind, ns.CA())
		request := issuer.Request("early")
		request.WaitPending("IssuerNotFound", kind, issuer.GetName()+" does not exist")
		issuer.Request("kindless", func(r *harness.Request) { r.Spec.IssuerRef.Kind = "" }).WaitPending("IssuerNotFound", "set it to CMPIssuer or CMPClusterIssuer")
		issuer.Create()
		request.WaitIssued()
	})
}
