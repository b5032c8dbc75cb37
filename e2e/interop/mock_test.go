package interop_test

import (
	"crypto"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cmp-issuer/cmp-issuer/e2e/interop"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

const name = "app.example.com"

var keyTypes = []testca.KeyType{testca.RSA, testca.ECDSA, testca.Ed25519, testca.MLDSA44, testca.MLDSA65, testca.MLDSA87}

// peers are a CA and two keys of one type: one that holds a certificate, and one that is to get one.
type peers struct {
	ca  *testca.CA
	old *testca.Identity
	key crypto.Signer
}

func newPeers(t *testing.T, keyType testca.KeyType) peers {
	p := peers{ca: testca.New(testca.Options{Key: keyType}), old: &testca.Identity{Key: keyType.Generate()}, key: keyType.Generate()}
	p.old.Chain = append(p.old.Chain, interop.Certify(t, p.ca, p.old.Key.Public(), name, time.Hour), p.ca.Intermediate().Certificate())
	return p
}

func (p peers) oldID() pkicmp.CertID {
	return pkicmp.CertID{Issuer: p.old.Certificate().RawIssuer, Serial: p.old.Certificate().SerialNumber}
}

func (p peers) request(kind pkicmp.BodyType) pkicmp.Body {
	return testca.NewRequest(kind, p.key, name, func(r *pkicmp.CertRequest) {
		r.Template.NotBefore, r.Template.NotAfter = time.Now(), time.Now().AddDate(30, 0, 0)
		if kind == pkicmp.TypeKUR {
			r.OldCert = new(p.oldID())
		}
	})
}

func (p peers) start(t *testing.T, signed bool, args ...string) (*interop.Mock, *testca.Dialog) {
	t.Helper()
	mock := interop.StartMock(t, interop.MockOptions{
		CA: p.ca, Issues: interop.Certify(t, p.ca, p.key.Public(), name, 2*time.Hour), Signed: signed, Args: args,
	})
	dialog := &testca.Dialog{URL: mock.URL, Protector: testca.MAC(), Responders: p.ca.Intermediates()}
	if signed {
		dialog.Protector = p.old.Signer()
	}
	return mock, dialog
}

func (p peers) enroll(t *testing.T, mock *interop.Mock, dialog *testca.Dialog, kind pkicmp.BodyType, wantAfter string) {
	t.Helper()
	certificate, err := dialog.Enroll(t.Context(), p.request(kind))
	if err != nil {
		t.Fatal(err)
	}
	if !p.key.Public().(interface{ Equal(crypto.PublicKey) bool }).Equal(certificate.PublicKey) {
		t.Error("the certificate is for another key")
	}
	if got, want := mock.Received(), strings.ToUpper(kind.String())+wantAfter; got != want {
		t.Errorf("the mock received %s, want %s", got, want)
	}
}

func TestOurClientEnrollsAtOpenSSL(t *testing.T) {
	for _, keyType := range keyTypes {
		p := newPeers(t, keyType)
		for protection, signed := range map[string]bool{"MAC": false, "signature": true} {
			for _, kind := range []pkicmp.BodyType{pkicmp.TypeP10CR, pkicmp.TypeIR, pkicmp.TypeCR, pkicmp.TypeKUR} {
				if kind == pkicmp.TypeKUR && !signed {
					continue
				}
				t.Run(fmt.Sprint(keyType, "/", protection, "/", kind), func(t *testing.T) {
					mock, dialog := p.start(t, signed)
					p.enroll(t, mock, dialog, kind, " CERTCONF")
				})
			}
		}
	}
}

func TestOurClientPollsAtOpenSSL(t *testing.T) {
	p := newPeers(t, testca.ECDSA)
	for _, kind := range []pkicmp.BodyType{pkicmp.TypeP10CR, pkicmp.TypeIR, pkicmp.TypeKUR} {
		t.Run(kind.String(), func(t *testing.T) {
			mock, dialog := p.start(t, kind == pkicmp.TypeKUR, "-poll_count", "2")
			p.enroll(t, mock, dialog, kind, " POLLREQ POLLREQ CERTCONF POLLREQ POLLREQ")
		})
	}
}

func TestOpenSSLGrantsImplicitConfirmation(t *testing.T) {
	p := newPeers(t, testca.ECDSA)
	mock, dialog := p.start(t, false, "-grant_implicitconf")
	dialog.Header.GeneralInfo = []pkicmp.Info{pkicmp.ImplicitConfirmInfo(), pkicmp.CertProfileInfo("profile1")}
	p.enroll(t, mock, dialog, pkicmp.TypeIR, "")
}

func TestOpenSSLTakesEachMACSuite(t *testing.T) {
	p := newPeers(t, testca.ECDSA)
	for _, hash := range []crypto.Hash{crypto.SHA384, crypto.SHA512} {
		mock, dialog := p.start(t, false)
		dialog.Protector.(*pkicmp.MAC).Suite = pkicmp.MACSuite{Derivation: hash, HMAC: hash, Iterations: 100}
		p.enroll(t, mock, dialog, pkicmp.TypeIR, " CERTCONF")
	}
}

func TestOpenSSLRejects(t *testing.T) {
	p := newPeers(t, testca.ECDSA)
	_, dialog := p.start(t, false, "-pkistatus", "2", "-failure", "19", "-statusstring", "not this name")
	_, err := dialog.Enroll(t.Context(), p.request(pkicmp.TypeIR))
	if want := `status rejection, failInfo badCertTemplate: "not this name"`; fmt.Sprint(err) != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

// The other tests would prove little if the mock took anything.
func TestOpenSSLChecksWhatWeSend(t *testing.T) {
	p := newPeers(t, testca.ECDSA)
	for fault, test := range map[string]struct {
		protector pkicmp.Protector
		request   pkicmp.Body
	}{
		"signed with another key": {&pkicmp.Signer{Key: p.key, Chain: p.old.Chain}, p.request(pkicmp.TypeKUR)},
		"proven with another key": {p.old.Signer(), testca.NewRequest(pkicmp.TypeKUR, p.key, name, func(r *pkicmp.CertRequest) {
			r.Template.PublicKey = p.old.Certificate().RawSubjectPublicKeyInfo
		})},
	} {
		_, dialog := p.start(t, true)
		dialog.Protector = test.protector
		_, err := dialog.Enroll(t.Context(), test.request)
		if _, refused := errors.AsType[*testca.RefusedError](err); !refused {
			t.Errorf("%s: %v", fault, err)
		}
	}
}

func TestOpenSSLTakesOurRejectionAndRevocation(t *testing.T) {
	p := newPeers(t, testca.ECDSA)
	mock, dialog := p.start(t, true)
	response, err := dialog.Ask(t.Context(), p.request(pkicmp.TypeCR))
	if err != nil {
		t.Fatal(err)
	}
	status := pkicmp.NewCertStatus(response.Body.(*pkicmp.CertResponses).Responses[0].Certificate, 0)
	status.StatusInfo = &pkicmp.StatusInfo{Status: pkicmp.Rejection, FailInfo: pkicmp.IncorrectData, Text: []string{"wrong name"}}
	if _, err := dialog.Ask(t.Context(), &pkicmp.CertConfirm{Statuses: []pkicmp.CertStatus{status}}); err != nil || !strings.Contains(mock.Log(), "rejected by client") {
		t.Errorf("the rejection was not noted: %v", err)
	}

	_, dialog = p.start(t, true)
	if _, err := dialog.Ask(t.Context(), &pkicmp.RevocationRequest{Revocations: []pkicmp.Revocation{{CertID: p.oldID(), Reason: 1}}}); err != nil {
		t.Error(err)
	}
}
