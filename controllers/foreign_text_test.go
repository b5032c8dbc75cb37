package controllers_test

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

const hostileMarker = "MARK %s%!d{{.}}"

var hostile = hostileMarker + "\"\r\n{\"level\":\"error\"}\x1b[2J\x00\u202e\u2028" + strings.Repeat("é", 20_000)

// wantBoundedText waits until the hostile text is reported, and checks each place where it may show.
func wantBoundedText(ns *harness.Namespace, request *harness.Request) {
	ns.T.Helper()
	event := ns.WaitEvent(request, "", hostileMarker)
	ns.Await("the text in the log", func() bool { return strings.Contains(strings.Join(ns.ControllerLog(), ""), hostileMarker) })
	texts := append(ns.ControllerLog(), event.Message, request.Ready().Message)
	if transaction := request.Transaction(); transaction != nil {
		texts = append(texts, transaction.Status.Message)
	}
	for _, text := range texts {
		if len(text) > 2048 || !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
			ns.T.Errorf("%d bytes that are not one short printable line: %.500q", len(text), text)
		}
	}
}

func TestACAsTextStaysBoundedText(t *testing.T) {
	harness.EachInProcess(t, map[string]func(*harness.CA) harness.BehaviorEdit{
		"rejection": func(*harness.CA) harness.BehaviorEdit {
			return harness.Before(func(x *testca.Exchange) { x.Reject(pkicmp.BadRequest, hostile) })
		},
		"unprotected error": func(*harness.CA) harness.BehaviorEdit {
			return harness.Before(func(x *testca.Exchange) { x.Fail(pkicmp.BadRequest, hostile); x.Protect(nil) })
		},
		"signer's name": func(ca *harness.CA) harness.BehaviorEdit { return respondAs(ca.NewClient(hostile, testca.ECDSA)) },
		"certificate's subject": func(*harness.CA) harness.BehaviorEdit {
			return harness.Certifying(func(c *x509.Certificate) { c.Subject.CommonName = hostile })
		},
		"grantedWithMods": func(*harness.CA) harness.BehaviorEdit {
			return responding(func(r *pkicmp.CertResponse) {
				r.StatusInfo = pkicmp.StatusInfo{Status: pkicmp.GrantedWithMods, Text: []string{hostile, hostile}}
			})
		},
	}, func(_ *testing.T, ns *harness.Namespace, habit func(*harness.CA) harness.BehaviorEdit) {
		ca := ns.CA()
		issuer := ns.Issuer(ca)
		ca.Configure(habit(ca))
		request := issuer.Request("web")
		wantBoundedText(ns, request)
		if request.Transaction() == nil {
			ns.T.Error("the request has no transaction whose message could be checked")
		}
	})
}

func TestATenantsTextStaysBoundedText(t *testing.T) {
	harness.EachInProcess(t, map[string]func(*harness.Namespace, *harness.Request){
		"issuer's name": func(_ *harness.Namespace, r *harness.Request) { r.Spec.IssuerRef.Name = hostile },
		"issuer's kind": func(_ *harness.Namespace, r *harness.Request) { r.Spec.IssuerRef.Kind = hostile },
		"subject": func(ns *harness.Namespace, r *harness.Request) {
			name := string([]rune(hostile)[:5000]) // cert-manager limits a CSR's size.
			r.Spec.Request = ns.CSR(r.Key, &x509.CertificateRequest{Subject: pkix.Name{CommonName: name}})
		},
	}, func(_ *testing.T, ns *harness.Namespace, edit func(*harness.Namespace, *harness.Request)) {
		// A changed name has the refusal quote the requested one.
		ca := ns.CA(harness.Certifying(func(c *x509.Certificate) { c.Subject.CommonName = "another" }))
		wantBoundedText(ns, ns.Issuer(ca).Request("web", func(r *harness.Request) { edit(ns, r) }))
	})
}
