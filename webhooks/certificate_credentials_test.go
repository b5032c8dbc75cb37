package webhooks

import (
	"fmt"
	"strings"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"sigs.k8s.io/yaml"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

func decode[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), value); err != nil {
		t.Fatal(err)
	}
	return value
}

func wantOne(t *testing.T, kind string, got []string, want string) {
	t.Helper()
	if want == "" && len(got) > 0 || want != "" && (len(got) != 1 || !strings.Contains(got[0], want)) {
		t.Errorf("the %s are %q, want %q", kind, got, want)
	}
}

func TestPasswordAnnotationIsJudgedWhenItOrTheIssuerChanges(t *testing.T) {
	const (
		own    = "protocol: {initialEnrollment: IR}, protection: {pbmac1: {perCertificate: true}}"
		shared = "protection: {passwordBasedMac: {secretRef: {name: a}}}"
		bare   = "spec: {secretName: web-tls, issuerRef: {name: ca}}"
		issued = ", status: {revision: 1}"
	)
	naming := func(name string) string {
		return fmt.Sprintf("metadata: {annotations: {%s: %q}}, %s", v1alpha1.CredentialsKey, name, bare)
	}
	for name, c := range map[string]struct{ issuer, stored, edited, refusal, warning string }{
		"named":               {issuer: own, edited: naming("web-password")},
		"missing":             {issuer: own, edited: bare, warning: "is missing"},
		"removed once spent":  {issuer: own, stored: naming("web-password") + issued, edited: bare},
		"with a namespace":    {issuer: own, edited: naming("shop/web-password"), refusal: "give the name alone"},
		"empty":               {issuer: own, edited: naming(""), refusal: "give the name alone"},
		"the password itself": {issuer: own, stored: bare, edited: naming("Hunter2!"), refusal: "no Secret's name"},
		"the TLS Secret":      {issuer: own, edited: naming("web-tls"), refusal: "a Secret of its own"},
		"wrong but unchanged": {issuer: own, stored: naming("a/b"), edited: naming("a/b")},
		"without effect":      {issuer: shared, edited: naming("web-password"), warning: "has no effect"},
		"not needed":          {issuer: shared, edited: bare},
	} {
		t.Run(name, func(t *testing.T) {
			spec := decode[v1alpha1.IssuerSpec](t, c.issuer).Effective()
			errs, warnings := checkOwnPassword(spec, decode[cmapi.Certificate](t, c.stored), decode[cmapi.Certificate](t, c.edited))
			var refusals []string
			for _, err := range errs {
				if refusals = append(refusals, err.Error()); strings.Contains(err.Error(), "Hunter2") {
					t.Error("the refusal repeats the password")
				}
			}
			wantOne(t, "refusals", refusals, c.refusal)
			wantOne(t, "warnings", warnings, c.warning)
		})
	}
}

func TestCertificateForTheSigningSecretIsWarned(t *testing.T) {
	const keystore = ", keystores: {pkcs12: {create: true}}"
	for name, c := range map[string]struct{ signature, trust, namespace, more, warning string }{
		"as documented":     {trust: "trust", namespace: "home"},
		"other entries":     {signature: ", certificateKey: ra.pem", trust: "trust", namespace: "home", warning: "will not use the renewed"},
		"a PKCS #12 file":   {signature: ", pkcs12Key: ra.p12", trust: "trust", namespace: "home", more: keystore, warning: "will not use the renewed"},
		"its own keystore":  {signature: ", pkcs12Key: keystore.p12", trust: "trust", namespace: "home", more: keystore},
		"anchors beside it": {trust: "ra", namespace: "home", warning: "will overwrite ca.crt"},
		"another namespace": {trust: "ra", namespace: "shop"},
	} {
		t.Run(name, func(t *testing.T) {
			spec := decode[v1alpha1.IssuerSpec](t, "protection: {signature: {secretRef: {name: ra}"+c.signature+"}}, cmpTrust: {caSecretRef: {name: "+c.trust+"}}")
			certificate := decode[cmapi.Certificate](t, "metadata: {namespace: "+c.namespace+"}, spec: {secretName: ra"+c.more+"}")
			wantOne(t, "warnings", signingSecretWarnings(spec.Effective(), "home", certificate), c.warning)
		})
	}
}
