package testca_test

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// A setting that did nothing would let each test that relies on it pass for no reason.
func TestEachHabitShows(t *testing.T) {
	type seen struct {
		response, pkiconf *pkicmp.Message
		leaf, old         *x509.Certificate
	}
	for habit, test := range map[string]struct {
		kind   pkicmp.BodyType
		signed bool
		set    func(*testca.Behavior)
		shows  func(seen) bool
	}{
		"SignMACResponses": {pkicmp.TypeIR, false, func(b *testca.Behavior) { b.SignMACResponses = true },
			func(s seen) bool { return s.response.ProtectionKind() == pkicmp.Signed }},
		"EchoSenderKID": {pkicmp.TypeKUR, true, func(b *testca.Behavior) { b.EchoSenderKID = true },
			func(s seen) bool { return bytes.Equal(s.response.Header.SenderKID, s.old.SubjectKeyId) }},
		"ResponseSuite": {pkicmp.TypeIR, false,
			func(b *testca.Behavior) {
				b.ResponseSuite = &pkicmp.MACSuite{Derivation: crypto.SHA1, HMAC: crypto.SHA1, Iterations: 500}
			},
			func(s seen) bool { suite, _ := s.response.MACSuite(); return suite.HMAC == crypto.SHA1 }},
		"P10CRCertReqID": {pkicmp.TypeP10CR, false, func(b *testca.Behavior) { b.P10CRCertReqID = 0 },
			func(s seen) bool { return s.response.Body.(*pkicmp.CertResponses).Responses[0].ID == 0 }},
		"CAPubs": {pkicmp.TypeKUR, true, func(b *testca.Behavior) { b.CAPubs = []pkicmp.BodyType{pkicmp.TypeKUP} },
			func(s seen) bool { return len(s.response.Body.(*pkicmp.CertResponses).CAPubs) == 1 }},
		"OmitChain": {pkicmp.TypeIR, false, func(b *testca.Behavior) { b.OmitChain = true },
			func(s seen) bool { return s.response.ExtraCerts == nil }},
		"OmitSigner": {pkicmp.TypeIR, true, func(b *testca.Behavior) { b.OmitSigner = true },
			func(s seen) bool { return s.pkiconf.ExtraCerts == nil }},
		"BareFollowUps": {pkicmp.TypeIR, true, func(b *testca.Behavior) { b.BareFollowUps = true },
			func(s seen) bool { return s.pkiconf.ExtraCerts == nil && s.pkiconf.Header.SenderKID == nil }},
		"OmitMessageTime": {pkicmp.TypeIR, false, func(b *testca.Behavior) { b.OmitMessageTime = true },
			func(s seen) bool { return s.response.Header.Time.IsZero() }},
		"EchoBareProfile": {pkicmp.TypeIR, false, func(b *testca.Behavior) { b.EchoBareProfile = true },
			func(s seen) bool { return s.response.Header.CertProfile() == "server" }},
		"Backdate": {pkicmp.TypeIR, false, func(b *testca.Behavior) { b.Backdate = time.Hour },
			func(s seen) bool { return time.Since(s.leaf.NotBefore) >= time.Hour }},
		"IgnoreValidity": {pkicmp.TypeIR, false, func(b *testca.Behavior) { b.IgnoreValidity = true },
			func(s seen) bool { return time.Until(s.leaf.NotAfter) > time.Hour }},
		"ValidityGetsMods": {pkicmp.TypeIR, false, func(b *testca.Behavior) { b.ValidityGetsMods = true },
			func(s seen) bool {
				return s.response.Body.(*pkicmp.CertResponses).Responses[0].StatusInfo.Status == pkicmp.GrantedWithMods
			}},
		"KeepValidityOnKUR": {pkicmp.TypeKUR, true, func(b *testca.Behavior) { b.KeepValidityOnKUR = true },
			func(s seen) bool { return s.leaf.NotAfter.Equal(s.old.NotAfter) }},
		"DefaultExtKeyUsage": {pkicmp.TypeP10CR, false,
			func(b *testca.Behavior) { b.DefaultExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} },
			func(s seen) bool { return slices.Contains(s.leaf.ExtKeyUsage, x509.ExtKeyUsageServerAuth) }},
	} {
		t.Run(habit, func(t *testing.T) {
			f := start(t, testca.Options{}, nil)
			old := f.first()
			for _, want := range []bool{false, true} {
				d := f.dialog(testca.MAC())
				if test.signed {
					d.Protector = old.Signer()
				}
				d.Header.GeneralInfo = []pkicmp.Info{pkicmp.CertProfileInfo("server")}
				leaf := f.enroll(d, f.request(test.kind, func(r *pkicmp.CertRequest) { r.Template.NotAfter = time.Now().Add(time.Hour) }))
				if got := test.shows(seen{d.Responses[0], d.Responses[1], leaf.Certificate(), old.Certificate()}); got != want {
					t.Errorf("it shows: %t, want %t", got, want)
				}
				f.Configure(test.set)
			}
		})
	}
}

func TestEachRuleRefuses(t *testing.T) {
	raVerified := func(r *pkicmp.CertRequest) { r.RAVerified = true }
	for rule, test := range map[string]struct {
		kind   pkicmp.BodyType
		signed bool
		edit   func(*pkicmp.CertRequest)
		set    func(*testca.Behavior)
		want   pkicmp.FailInfo
	}{
		"RAVerifiedNever":    {pkicmp.TypeIR, true, raVerified, func(b *testca.Behavior) { b.RAVerified = testca.RAVerifiedNever }, pkicmp.BadPOP},
		"RAVerifiedIfSigned": {pkicmp.TypeIR, false, raVerified, func(b *testca.Behavior) { b.RAVerified = testca.RAVerifiedIfSigned }, pkicmp.BadPOP},
		"RequireOldCertID":   {pkicmp.TypeKUR, true, nil, func(b *testca.Behavior) { b.RequireOldCertID = true }, pkicmp.BadCertID},
		"RefuseSameKey":      {pkicmp.TypeKUR, true, nil, func(b *testca.Behavior) { b.RefuseSameKey = true }, pkicmp.BadRequest},
		"P10CRNeedsProfile":  {pkicmp.TypeP10CR, false, nil, func(b *testca.Behavior) { b.P10CRNeedsProfile = true }, pkicmp.BadCertTemplate},
		"CRMFNeedsProfile":   {pkicmp.TypeIR, false, nil, func(b *testca.Behavior) { b.CRMFNeedsProfile = true }, pkicmp.BadCertTemplate},
		"SHA256Only":         {pkicmp.TypeIR, true, nil, func(b *testca.Behavior) { b.SHA256Only = true }, pkicmp.BadAlg},
		"MaxMessageAge":      {pkicmp.TypeIR, false, nil, func(b *testca.Behavior) { b.MaxMessageAge = time.Nanosecond }, pkicmp.BadTime},
		"SubjectIsSigner": {pkicmp.TypeCR, true, func(r *pkicmp.CertRequest) { r.Template.Subject = pkicmp.CommonName("other") },
			func(b *testca.Behavior) { b.SubjectIsSigner = true }, pkicmp.BadRequest},
		"Unsupported": {pkicmp.TypeCR, false, nil, func(b *testca.Behavior) { b.Unsupported = []pkicmp.BodyType{pkicmp.TypeCR} }, pkicmp.BadRequest},
	} {
		t.Run(rule, func(t *testing.T) {
			f := start(t, testca.Options{}, nil)
			f.key = testca.ECDSAP384.Generate()
			var protector pkicmp.Protector = testca.MAC()
			if test.signed {
				protector = f.first().Signer()
			}
			request := f.request(test.kind)
			if test.edit != nil {
				request = f.request(test.kind, test.edit)
			}
			f.enroll(f.dialog(protector), request)
			f.Configure(test.set)
			f.wantRefusal(f.dialog(protector), request, test.want)
		})
	}
}

func TestRateLimit(t *testing.T) {
	f := start(t, testca.Options{}, func(b *testca.Behavior) { b.RateLimit = 1 })
	for range 100 {
		_, err := f.dialog(testca.MAC()).Send(t.Context(), &pkicmp.General{Kind: pkicmp.TypeGenM})
		if failure, ok := errors.AsType[*pkicmp.ExchangeError](err); ok && failure.HTTP.Code == http.StatusServiceUnavailable {
			return
		}
	}
	t.Error("no message was turned away")
}

func TestLedgerCountsExchangesButNoProbes(t *testing.T) {
	const clients = 10
	var arrived, done sync.WaitGroup
	arrived.Add(clients)
	f := start(t, testca.Options{}, func(b *testca.Behavior) {
		b.LeanLedger = true
		b.Before = testca.OnEnrollment(func(*testca.Exchange) {
			arrived.Done()
			arrived.Wait()
		})
	})
	server, err := f.Serve("127.0.0.1:0", testca.MutualTLS)
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	connect := func(certificates ...tls.Certificate) http.RoundTripper {
		return pkicmp.NewTransport(&tls.Config{RootCAs: testca.Pool(f.TLSRoot()), Certificates: certificates})
	}
	probe := func(transport http.RoundTripper) error {
		_, err := (&pkicmp.Client{Transport: transport, Timeout: time.Minute}).Probe(t.Context(), server.URL())
		return err
	}
	if probe(connect()) == nil || probe(connect(f.TLSClient().TLS())) != nil {
		t.Fatal("the TLS client certificate does not decide who gets in")
	}
	for range clients {
		done.Go(func() {
			d := testca.Dialog{URL: server.URL(), Protector: testca.MAC(), Transport: connect(f.TLSClient().TLS())}
			if _, err := d.Enroll(t.Context(), f.request(pkicmp.TypeP10CR)); err != nil {
				t.Error(err)
			}
		})
	}
	done.Wait()
	want := testca.Stats{Messages: 2 * clients, Certificates: clients, PeakInFlight: clients, Connections: clients}
	if got := f.Ledger.Stats(); got != want || len(f.Ledger.CertificatesFor(f.key.Public())) != clients || f.Ledger.Messages()[0].Request != nil {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
