package testca_test

import (
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

const name = "app.example.com"

type fixture struct {
	*testca.CA
	t      *testing.T
	server *testca.Server // Nil in memory.
	key    crypto.Signer
}

func start(t *testing.T, options testca.Options, edit func(*testca.Behavior)) *fixture {
	t.Helper()
	ca := testca.New(options)
	if edit != nil {
		ca.Configure(edit)
	}
	server, err := ca.Serve("127.0.0.1:0", testca.HTTP)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return &fixture{CA: ca, t: t, server: server, key: testca.ECDSA.Generate()}
}

func inMemory(t *testing.T, edit func(*testca.Behavior)) *fixture {
	ca := testca.New(testca.Options{})
	ca.Configure(edit)
	return &fixture{CA: ca, t: t, key: testca.ECDSA.Generate()}
}

func (f *fixture) dialog(protector pkicmp.Protector) *testca.Dialog {
	if f.server == nil {
		return &testca.Dialog{URL: "http://ca.invalid" + f.Behavior().Path, Transport: f.CA, Protector: protector}
	}
	return &testca.Dialog{URL: f.server.URL(), Protector: protector}
}

func (f *fixture) request(kind pkicmp.BodyType, edits ...func(*pkicmp.CertRequest)) pkicmp.Body {
	return testca.NewRequest(kind, f.key, name, edits...)
}

func (f *fixture) enroll(d *testca.Dialog, request pkicmp.Body) *testca.Identity {
	f.t.Helper()
	certificate, err := d.Enroll(f.t.Context(), request)
	if err != nil {
		f.t.Fatal(err)
	}
	_, err = certificate.Verify(x509.VerifyOptions{Roots: testca.Pool(f.Roots()...), Intermediates: testca.Pool(f.Intermediates()...)})
	if err != nil {
		f.t.Fatal(err)
	}
	return &testca.Identity{Key: f.key, Chain: []*x509.Certificate{certificate}}
}

func (f *fixture) first() *testca.Identity {
	f.t.Helper()
	return f.enroll(f.dialog(testca.MAC()), f.request(pkicmp.TypeIR))
}

func (f *fixture) send(d *testca.Dialog, body pkicmp.Body) *pkicmp.Message {
	f.t.Helper()
	response, err := d.Send(f.t.Context(), body)
	if err != nil {
		f.t.Fatal(err)
	}
	return response
}

func (f *fixture) wantRefusal(d *testca.Dialog, body pkicmp.Body, want pkicmp.FailInfo) {
	f.t.Helper()
	_, err := d.Ask(f.t.Context(), body)
	if refused, ok := errors.AsType[*testca.RefusedError](err); !ok || refused.FailInfo != want {
		f.t.Errorf("%s: got %v, want %s", body.Type(), err, want)
	}
}

func (f *fixture) wantStates(want ...testca.State) {
	f.t.Helper()
	var got []testca.State
	for _, certificate := range f.Ledger.Certificates() {
		got = append(got, certificate.State)
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("certificates are %v, want %v", got, want)
	}
}

func confirmation(response *pkicmp.Message) *pkicmp.CertConfirm {
	issued := response.Body.(*pkicmp.CertResponses).Responses[0]
	return &pkicmp.CertConfirm{Statuses: []pkicmp.CertStatus{pkicmp.NewCertStatus(issued.Certificate, issued.ID)}}
}

func TestEnrollsAndUpdates(t *testing.T) {
	for _, key := range []testca.KeyType{testca.ECDSA, testca.RSA, testca.Ed25519, testca.ECDSAP384} {
		f := start(t, testca.Options{Key: key}, nil)
		f.key = key.Generate()
		pbmac1 := testca.MAC()
		pbmac1.Suite.PBMAC1 = true
		protectors := map[string]pkicmp.Protector{"PBM": testca.MAC(), "PBMAC1": pbmac1, "signature": f.NewClient("client", key).Signer()}
		for protection, protector := range protectors {
			for _, kind := range []pkicmp.BodyType{pkicmp.TypeP10CR, pkicmp.TypeIR, pkicmp.TypeCR} {
				t.Run(fmt.Sprint(key, "/", protection, "/", kind), func(t *testing.T) {
					f.t = t
					old := f.enroll(f.dialog(protector), f.request(kind))
					renewed := f.enroll(f.dialog(old.Signer()), f.request(pkicmp.TypeKUR))
					entry, _ := f.Ledger.Certificate(renewed.Certificate())
					messages := f.Ledger.Transaction(entry.TransactionID)
					if entry.State != testca.Confirmed || !entry.Replaces.Equal(old.Certificate()) || entry.DNSNames[0] != name ||
						len(messages) != 2 || !messages[0].Signer.Equal(old.Certificate()) {
						t.Errorf("the ledger has %+v and %+v", entry, messages)
					}
				})
			}
		}
		if stats := f.Ledger.Stats(); stats != (testca.Stats{Messages: 36, Certificates: 18, PeakInFlight: 1, Connections: 1}) {
			t.Errorf("stats: %+v", stats)
		}
	}
}

func TestRefusesWhatDoesNotVerify(t *testing.T) {
	f := start(t, testca.Options{}, nil)
	ir := f.request(pkicmp.TypeIR)
	wrongSecret, wrongReference := testca.MAC(), testca.MAC()
	wrongSecret.Secret, wrongReference.Reference = []byte("other"), []byte("other")
	wrongKey := f.NewClient("client", testca.ECDSA)
	wrongKey.Key = f.key
	expired := f.NewClient("client", testca.ECDSA, func(c *x509.Certificate) { c.NotAfter = c.NotBefore.Add(-time.Hour) })

	f.wantRefusal(f.dialog(nil), ir, pkicmp.WrongIntegrity)
	f.wantRefusal(f.dialog(wrongSecret), ir, pkicmp.BadMessageCheck)
	f.wantRefusal(f.dialog(wrongReference), ir, pkicmp.BadMessageCheck)
	f.wantRefusal(f.dialog(wrongKey.Signer()), ir, pkicmp.BadMessageCheck)
	f.wantRefusal(f.dialog(expired.Signer()), ir, pkicmp.SignerNotTrusted)
	f.wantRefusal(f.dialog(testca.New(testca.Options{}).NewClient("client", testca.ECDSA).Signer()), ir, pkicmp.SignerNotTrusted)

	stranger := f.dialog(testca.MAC())
	stranger.Header.Recipient = pkicmp.CommonName("Another CA")
	f.wantRefusal(stranger, ir, pkicmp.WrongAuthority)

	f.wantRefusal(f.dialog(testca.MAC()), f.request(pkicmp.TypeIR, func(r *pkicmp.CertRequest) {
		r.Template.PublicKey = expired.Certificate().RawSubjectPublicKeyInfo
	}), pkicmp.BadPOP)
	csr := f.request(pkicmp.TypeP10CR).(*pkicmp.PKCS10)
	csr.DER[len(csr.DER)-1] ^= 1
	f.wantRefusal(f.dialog(testca.MAC()), csr, pkicmp.BadPOP)
	f.wantStates()
}

func TestVetsKeyUpdates(t *testing.T) {
	f := start(t, testca.Options{}, nil)
	old, kur := f.first(), f.request(pkicmp.TypeKUR)
	f.wantRefusal(f.dialog(testca.MAC()), kur, pkicmp.WrongIntegrity)
	f.wantRefusal(f.dialog(old.Signer()), testca.NewRequest(pkicmp.TypeKUR, f.key, "other.example.com"), pkicmp.BadCertTemplate)
	f.wantRefusal(f.dialog(old.Signer()), f.request(pkicmp.TypeKUR, func(r *pkicmp.CertRequest) {
		r.OldCert = &pkicmp.CertID{Issuer: old.Certificate().RawIssuer, Serial: f.Root().SerialNumber}
	}), pkicmp.BadCertID)

	vendor := testca.New(testca.Options{Name: "Vendor"})
	f.Configure(func(b *testca.Behavior) { b.ClientRoots = testca.Pool(vendor.Root()) })
	device := vendor.NewClient(name, testca.ECDSA).Signer()
	f.enroll(f.dialog(device), f.request(pkicmp.TypeIR))
	f.wantRefusal(f.dialog(device), kur, pkicmp.BadCertID)

	rr := &pkicmp.RevocationRequest{Revocations: []pkicmp.Revocation{
		{CertID: pkicmp.CertID{Issuer: old.Certificate().RawIssuer, Serial: old.Certificate().SerialNumber}, Reason: 1},
	}}
	f.wantRefusal(f.dialog(device), rr, pkicmp.NotAuthorized)
	if _, err := f.dialog(old.Signer()).Ask(t.Context(), rr); err != nil {
		t.Fatal(err)
	}
	f.wantRefusal(f.dialog(old.Signer()), rr, pkicmp.CertRevoked)
	f.wantRefusal(f.dialog(old.Signer()), kur, pkicmp.CertRevoked)
}

func TestConfirmation(t *testing.T) {
	f := start(t, testca.Options{}, nil)
	d := f.dialog(testca.MAC())
	response := f.send(d, f.request(pkicmp.TypeP10CR))
	for want, spoil := range map[pkicmp.FailInfo]func(*testca.Dialog, *pkicmp.CertStatus){
		pkicmp.BadCertID:         func(_ *testca.Dialog, s *pkicmp.CertStatus) { s.Hash[0] ^= 1 },
		pkicmp.BadRequest:        func(_ *testca.Dialog, s *pkicmp.CertStatus) { s.ID = 0 },
		pkicmp.BadRecipientNonce: func(d *testca.Dialog, _ *pkicmp.CertStatus) { d.Header.RecipNonce = pkicmp.NewNonce() },
		pkicmp.NotAuthorized:     func(d *testca.Dialog, _ *pkicmp.CertStatus) { d.Protector = f.NewClient("x", testca.ECDSA).Signer() },
	} {
		spoiled, conf := *d, confirmation(response)
		spoil(&spoiled, &conf.Statuses[0])
		f.wantRefusal(&spoiled, conf, want)
	}
	f.wantStates(testca.Unconfirmed)

	conf := confirmation(response)
	conf.Statuses[0].StatusInfo = &pkicmp.StatusInfo{Status: pkicmp.Rejection}
	f.send(d, conf)
	for _, decline := range []bool{false, true} {
		f.Configure(func(b *testca.Behavior) { b.DeclineImplicit = decline })
		d = f.dialog(testca.MAC())
		d.Header.GeneralInfo = []pkicmp.Info{pkicmp.ImplicitConfirmInfo()}
		f.enroll(d, f.request(pkicmp.TypeIR))
	}
	f.wantStates(testca.Rejected, testca.Implicit, testca.Confirmed)
}

func TestDelays(t *testing.T) {
	for _, other := range []bool{false, true} {
		f := start(t, testca.Options{}, func(b *testca.Behavior) {
			b.DelayEnrollment, b.DelayConfirmation, b.WaitByError, b.FinalEchoesRequest = 2, 1, other, other
		})
		d := f.dialog(testca.MAC())
		f.enroll(d, f.request(pkicmp.TypeIR))
		if got := fmt.Sprintf("%v", f.Ledger.Types()); got != "[ir pollReq pollReq certConf pollReq]" {
			t.Error(got)
		}
		echoesRequest := slices.Equal(d.Responses[2].Header.RecipNonce, f.Ledger.Messages()[0].Request.Header.SenderNonce)
		if echoesRequest != other || (d.Responses[0].Body.Type() == pkicmp.TypeError) != other {
			t.Errorf("the first response is a %s; the final one echoes the request: %t", d.Responses[0].Body.Type(), echoesRequest)
		}
	}
}

func TestRepeats(t *testing.T) {
	for repeat, want := range map[testca.Repeat]pkicmp.FailInfo{
		testca.Replay: 0, testca.Forgotten: pkicmp.BadRequest, testca.TransactionIDInUse: pkicmp.TransactionIDInUse,
		testca.CertConfirmed: pkicmp.CertConfirmed, testca.BadRecipientNonce: pkicmp.BadRecipientNonce, testca.Generated: pkicmp.BadRequest,
	} {
		f := start(t, testca.Options{}, func(b *testca.Behavior) {
			b.DelayEnrollment, b.RepeatedPoll, b.RepeatedConfirm = 1, repeat, repeat
		})
		d := f.dialog(testca.MAC())
		twice := func(body pkicmp.Body, want pkicmp.FailInfo) *pkicmp.Message {
			first, again := f.send(d, body), *d
			second, err := again.Resend(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			got := f.Ledger.Messages(body.Type())[1].Status().FailInfo
			if got != want || slices.Equal(first.Header.SenderNonce, second.Header.SenderNonce) != (want == 0) {
				t.Errorf("mode %d: a repeated %s got %q, want %q", repeat, body.Type(), got, want)
			}
			return first
		}
		twice(f.request(pkicmp.TypeIR), 0)
		twice(confirmation(twice(&pkicmp.PollRequest{IDs: []int64{0}}, want)), want)
		f.wantStates(testca.Confirmed)
	}

	f := start(t, testca.Options{}, func(b *testca.Behavior) {
		b.RepeatedRequest, b.After = testca.IssueAgain, testca.Times(1, (*testca.Exchange).Drop)
	})
	d := f.dialog(testca.MAC())
	if _, err := d.Send(t.Context(), f.request(pkicmp.TypeIR)); err == nil {
		t.Fatal("the response was not dropped")
	}
	response, err := d.Resend(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	f.send(d, confirmation(response))
	f.wantStates(testca.Unconfirmed, testca.Confirmed)
}

func TestLifetimesAndRotation(t *testing.T) {
	f := start(t, testca.Options{IntermediateLifetime: 100 * time.Hour}, func(b *testca.Behavior) {
		b.DefaultLifetime, b.MaxLifetime = time.Hour, 10*time.Hour
	})
	now := time.Now().Truncate(time.Second)
	asking := func(lifetime time.Duration) *x509.Certificate {
		return f.enroll(f.dialog(testca.MAC()), f.request(pkicmp.TypeIR, func(r *pkicmp.CertRequest) {
			r.Template.NotBefore, r.Template.NotAfter = now, now.Add(lifetime)
		})).Certificate()
	}
	old := f.first()
	for want, got := range map[time.Duration]*x509.Certificate{
		time.Hour: old.Certificate(), 5 * time.Hour: asking(5 * time.Hour), 10 * time.Hour: asking(50 * time.Hour),
	} {
		if lifetime := got.NotAfter.Sub(got.NotBefore); lifetime != want || got.NotBefore.Before(now) {
			t.Errorf("got %s from %s, want %s", lifetime, got.NotBefore, want)
		}
	}

	d := f.dialog(old.Signer())
	d.Header.Recipient = old.Certificate().RawIssuer
	f.RotateRoot(time.Hour, time.Hour)
	f.RotateIntermediate(30 * time.Minute)
	renewed := f.enroll(d, f.request(pkicmp.TypeKUR)).Certificate()
	if renewed.Issuer.CommonName != "Test Issuing CA 3" || !renewed.NotAfter.Equal(f.Intermediate().Certificate().NotAfter) {
		t.Errorf("renewed by %s until %s", renewed.Issuer, renewed.NotAfter)
	}
}

func TestHooks(t *testing.T) {
	f := start(t, testca.Options{}, func(b *testca.Behavior) {
		b.Before = testca.Times(1, func(x *testca.Exchange) { x.HTTPError(503, 7*time.Second) })
		b.Template = func(_ *testca.Exchange, c *x509.Certificate) {
			c.DNSNames, c.Subject.CommonName = []string{"added"}, "changed"
		}
	})
	_, err := f.dialog(testca.MAC()).Send(t.Context(), f.request(pkicmp.TypeIR))
	if failure, ok := errors.AsType[*pkicmp.ExchangeError](err); !ok || failure.HTTP != (pkicmp.HTTPStatus{Code: 503, RetryAfter: 7 * time.Second}) {
		t.Errorf("got %v", err)
	}
	f.wantStates()
	if got := f.first().Certificate(); got.Subject.CommonName != "changed" || !slices.Equal(got.DNSNames, []string{"added"}) {
		t.Errorf("issued to %s, %s", got.Subject, got.DNSNames)
	}

	other := testca.New(testca.Options{Name: "Other"}).Intermediate()
	f.Configure(func(b *testca.Behavior) {
		b.After = testca.Times(1, func(x *testca.Exchange) {
			x.CertResponse().Certificate = nil
			x.Protect(other.Signer())
		})
	})
	d := f.dialog(testca.MAC())
	if response := f.send(d, f.request(pkicmp.TypeIR)); response.VerifySignature(other.Key.Public()) != nil || response.Body.(*pkicmp.CertResponses).Responses[0].Certificate != nil {
		t.Error("the hook's edits were lost")
	}
	if replay, err := d.Resend(t.Context()); err != nil || replay.Body.(*pkicmp.CertResponses).Responses[0].Certificate == nil {
		t.Errorf("the hook's edit reached the replay: %v", err)
	}
}

// The other presets are held against captures.
func TestUncapturedPresetsServeASuitableClient(t *testing.T) {
	for product, preset := range map[string]testca.Preset{
		"NCM": testca.NCM, "Vault": testca.Vault, "Siemens": testca.SiemensRAForwarding, "Insta": testca.Insta,
	} {
		t.Run(product, func(t *testing.T) {
			f := start(t, testca.Options{}, nil)
			f.Imitate(preset)
			d := f.dialog(testca.MAC())
			if want := map[string]pkicmp.FailInfo{"Vault": pkicmp.BadAlg, "Insta": pkicmp.BadDataFormat}[product]; want != 0 {
				f.wantRefusal(d, f.request(pkicmp.TypeIR), want)
				d = f.dialog(f.NewClient("client", testca.ECDSA).Signer())
			}
			d.Header.Recipient, _ = pkicmp.ParseName(f.Recipient())
			old := f.enroll(d, f.request(pkicmp.TypeIR))
			kur := f.request(pkicmp.TypeKUR, func(r *pkicmp.CertRequest) {
				r.OldCert = &pkicmp.CertID{Issuer: old.Certificate().RawIssuer, Serial: old.Certificate().SerialNumber}
			})
			f.enroll(&testca.Dialog{URL: f.server.RenewalURL(), Protector: old.Signer()}, kur)
			f.wantStates(testca.Confirmed, testca.Confirmed)
		})
	}
}

func BenchmarkEnrollment(b *testing.B) {
	ca := testca.New(testca.Options{})
	server, err := ca.Serve("127.0.0.1:0", testca.HTTP)
	if err != nil {
		b.Fatal(err)
	}
	defer server.Close()
	request := testca.NewRequest(pkicmp.TypeP10CR, testca.ECDSA.Generate(), name)
	for b.Loop() {
		if _, err := (&testca.Dialog{URL: server.URL(), Protector: testca.MAC()}).Enroll(b.Context(), request); err != nil {
			b.Fatal(err)
		}
	}
}
