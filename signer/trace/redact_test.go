package trace_test

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	encasn1 "encoding/asn1"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/cryptobyte/asn1"

	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/internal/der"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/trace"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

const reference, password, challenge = "my-reference", "my-long-password", "my-challenge"

var (
	mac      = &pkicmp.MAC{Reference: []byte(reference), Secret: []byte(password), Suite: pkicmp.MACSuite{Derivation: crypto.SHA256, HMAC: crypto.SHA256, Iterations: 100}}
	ca       = testca.New(testca.Options{})
	client   = ca.NewClient("client", testca.ECDSA)
	signer   = &pkicmp.Signer{Key: client.Key, Chain: client.Chain}
	accepted = &transaction.Response{Verification: transaction.Verified, Kind: transaction.Granted}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func sealed(body pkicmp.Body, protector pkicmp.Protector, edits ...func(*pkicmp.Message)) *pkicmp.Message {
	m := &pkicmp.Message{Header: pkicmp.Header{Version: 2, TransactionID: pkicmp.NewNonce()}, Body: body}
	for _, edit := range edits {
		edit(m)
	}
	return must(pkicmp.Parse(must(m.Seal(protector))))
}

// wantHidden also requires that the rest is still a message.
func wantHidden(t *testing.T, logged []byte, omitted []string, secrets ...[]byte) *pkicmp.Message {
	t.Helper()
	for i, secret := range secrets {
		if len(secret) == 0 || bytes.Contains(logged, secret) {
			t.Errorf("secret %d is in the message, which omits %q", i, omitted)
		}
	}
	return must(pkicmp.Parse(logged))
}

func granting(certificate []byte) *pkicmp.CertResponses {
	return &pkicmp.CertResponses{Kind: pkicmp.TypeCP, Responses: []pkicmp.CertResponse{{Certificate: certificate}}}
}

func TestASignedMessageWithNoSecretStaysAsItIs(t *testing.T) {
	e := trace.Exchange{Request: sealed(&pkicmp.Confirmed{}, signer), Response: sealed(granting(client.Certificate().Raw), signer), Reading: accepted}
	request, omitted := e.RedactedRequest()
	response, alsoOmitted := e.RedactedResponse()
	if !bytes.Equal(request, e.Request.Raw) || !bytes.Equal(response, e.Response.Raw) || len(omitted)+len(alsoOmitted) > 0 {
		t.Errorf("they omit %q and %q", omitted, alsoOmitted)
	}
}

func TestARequestLosesItsMACAndItsReference(t *testing.T) {
	guess := pkicmp.CommonName(password)
	body := &pkicmp.CertRequests{Kind: pkicmp.TypeIR, Requests: []pkicmp.CertRequest{{Template: pkicmp.Template{Subject: guess}, RAVerified: true}}}
	e := trace.Exchange{MAC: mac, Request: sealed(body, mac, func(m *pkicmp.Message) { m.Header.Sender = pkicmp.CommonName(reference) })}
	logged, omitted := e.RedactedRequest()
	m := wantHidden(t, logged, omitted, e.Request.Protection, []byte(reference))
	if suite, _ := m.MACSuite(); suite != mac.Suite || !bytes.Equal(m.Body.(*pkicmp.CertRequests).Requests[0].Template.Subject, guess) {
		t.Error("the suite is gone, or the log tells a tenant that the subject is the password")
	}
}

func TestAChallengePasswordGoesWithEverySignatureOverIt(t *testing.T) {
	id := encasn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 7}
	plain := der.Value(must(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, client.Key)))
	attribute := der.New(asn1.SEQUENCE, must(encasn1.Marshal(id)), der.New(asn1.SET, der.New(asn1.PrintableString, []byte(challenge))))
	csr := der.New(asn1.SEQUENCE, der.New(asn1.SEQUENCE, plain.At(0, 0), plain.At(0, 1), plain.At(0, 2), der.New(der.Context(0), attribute)), plain.At(1), plain.At(2))

	crmf := pkicmp.CertRequest{Template: pkicmp.Template{Extensions: []pkix.Extension{{Id: id, Critical: true, Value: []byte(challenge)}}}}
	if err := crmf.Prove(client.Key, 0); err != nil {
		t.Fatal(err)
	}
	for inner, body := range map[string]pkicmp.Body{
		string(plain.At(2).Content()): &pkicmp.PKCS10{DER: csr},
		string(crmf.Proof):            &pkicmp.CertRequests{Kind: pkicmp.TypeIR, Requests: []pkicmp.CertRequest{crmf}},
	} {
		e := trace.Exchange{Request: sealed(body, signer)}
		logged, omitted := e.RedactedRequest()
		if m := wantHidden(t, logged, omitted, []byte(challenge), []byte(inner), e.Request.Protection); !bytes.Equal(m.ExtraCerts[0], client.Certificate().Raw) {
			t.Error("the signer's certificate is changed")
		}
	}
}

func TestAResponseLosesWhatItEchoes(t *testing.T) {
	request := sealed(&pkicmp.Confirmed{}, mac)
	quoted := fmt.Sprintf("%s should have used %s, and not sent %x", reference, password, request.Protection)
	nested := der.New(asn1.SEQUENCE, request.Raw)
	for name, response := range map[string]*pkicmp.Message{
		"an error": sealed(&pkicmp.ErrorReport{StatusInfo: pkicmp.StatusInfo{Text: []string{quoted}}, Details: []string{quoted}}, signer),
		"a header": sealed(&pkicmp.Confirmed{}, signer, func(m *pkicmp.Message) {
			m.Header.Recipient, m.Header.RecipKID, m.Header.FreeText = pkicmp.CommonName(reference), []byte(reference), []string{quoted}
		}),
		"origPKIMessage": sealed(&pkicmp.Confirmed{}, signer, func(m *pkicmp.Message) {
			m.Header.GeneralInfo = []pkicmp.Info{{Type: encasn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 4, 15}, Value: nested}}
		}),
		"a nested message":          sealed(&pkicmp.Opaque{Kind: 20, DER: nested}, signer),
		"a MAC":                     sealed(&pkicmp.Confirmed{}, mac),
		"a MAC that we do not know": sealed(&pkicmp.Confirmed{}, unknownMAC{}),
	} {
		t.Run(name, func(t *testing.T) {
			logged, omitted := (&trace.Exchange{MAC: mac, Request: request, Response: response}).RedactedResponse()
			wantHidden(t, logged, omitted, []byte(reference), []byte(password), request.Protection, fmt.Appendf(nil, "%x", request.Protection), response.Protection)
		})
	}
}

type unknownMAC struct{}

func (unknownMAC) Identify(m *pkicmp.Message) error {
	m.Header.ProtectionAlg = der.New(asn1.SEQUENCE, must(encasn1.Marshal(encasn1.ObjectIdentifier{1, 2, 3})))
	return nil
}

func (unknownMAC) Protect(_, _ []byte) ([]byte, error) { return pkicmp.NewNonce(), nil }

func TestACertificateThatIsNotAcceptedCannotBeUsed(t *testing.T) {
	leaf := ca.NewClient("refused", testca.ECDSA).Certificate()
	response := sealed(granting(leaf.Raw), mac, func(m *pkicmp.Message) { m.ExtraCerts = [][]byte{leaf.Raw} })
	for _, reading := range []*transaction.Response{
		{Verification: transaction.Verified, Kind: transaction.Granted, Verdict: transaction.Verdict{Refusal: "it is a CA"}},
		{Verification: transaction.Unauthorized, Kind: transaction.Granted},
	} {
		logged, omitted := (&trace.Exchange{MAC: mac, Request: response, Response: response, Reading: reading}).RedactedResponse()
		m := wantHidden(t, logged, omitted, leaf.Signature)
		if shown := must(x509.ParseCertificate(m.Body.(*pkicmp.CertResponses).Responses[0].Certificate)); !bytes.Equal(shown.RawTBSCertificate, leaf.RawTBSCertificate) {
			t.Error("what it certifies is changed")
		}
	}
}

func TestAKeyThatComesWithACertificateIsLeftOut(t *testing.T) {
	key := pkicmp.NewNonce()
	pair := der.New(asn1.SEQUENCE, der.New(der.Context(0), client.Certificate().Raw), der.New(der.Context(0), der.New(asn1.OCTET_STRING, key)))
	zero := der.New(asn1.INTEGER, []byte{0})
	body := der.New(asn1.SEQUENCE, der.New(asn1.SEQUENCE, der.New(asn1.SEQUENCE, zero, der.New(asn1.SEQUENCE, zero), pair)))
	response := sealed(&pkicmp.Opaque{Kind: pkicmp.TypeCP, DER: body}, signer)
	logged, omitted := (&trace.Exchange{Request: response, Response: response, Reading: accepted}).RedactedResponse()
	if m := wantHidden(t, logged, omitted, key); !bytes.Equal(m.Body.(*pkicmp.CertResponses).Responses[0].Certificate, client.Certificate().Raw) {
		t.Error("the certificate is gone too")
	}
}

func TestALargeMessageIsCutDown(t *testing.T) {
	filler := der.New(asn1.SEQUENCE, der.New(asn1.OCTET_STRING, make([]byte, 30<<10)))
	e := trace.Exchange{Request: sealed(&pkicmp.Confirmed{}, mac, func(m *pkicmp.Message) { m.ExtraCerts = slices.Repeat([][]byte{filler}, 30) })}
	if logged, omitted := e.RedactedRequest(); len(logged) > 1000 || len(must(pkicmp.Parse(logged)).ExtraCerts) > 0 {
		t.Errorf("%d bytes are left, without %q", len(logged), omitted)
	}
	e.Request = sealed(&pkicmp.ErrorReport{Details: []string{strings.Repeat("x", 1<<20)}}, mac)
	if logged, omitted := e.RedactedRequest(); logged != nil || len(omitted) != 1 {
		t.Errorf("%d bytes are left, without %q", len(logged), omitted)
	}
}

func TestADamagedResponseStillLosesItsMAC(t *testing.T) {
	whole := sealed(granting(client.Certificate().Raw), mac, func(m *pkicmp.Message) { m.Header.RecipKID = []byte(reference) })
	random, readable := mathrand.New(mathrand.NewPCG(1, 2)), 0
	for range 5000 {
		damaged := bytes.Clone(whole.Raw)
		damaged[random.IntN(len(damaged))] = byte(random.Uint32())
		if response, err := pkicmp.Parse(damaged); err == nil && len(response.Protection) > 0 {
			readable++
			if logged, _ := (&trace.Exchange{MAC: mac, Request: whole, Response: response}).RedactedResponse(); bytes.Contains(logged, response.Protection) {
				t.Fatalf("the MAC stays in %x", damaged)
			}
		}
	}
	if readable == 0 {
		t.Error("no damaged message got past the parser")
	}
}

func BenchmarkRedaction(b *testing.B) {
	tiny := slices.Repeat([]der.Value{der.New(asn1.SEQUENCE, der.New(asn1.UTF8String))}, 11_000)
	for name, response := range map[string]*pkicmp.Message{
		"ordinary": sealed(granting(client.Certificate().Raw), signer),
		"hostile": sealed(&pkicmp.Confirmed{}, mac, func(m *pkicmp.Message) {
			m.Header.GeneralInfo = []pkicmp.Info{{Type: encasn1.ObjectIdentifier{1, 2, 3}, Value: der.New(asn1.SEQUENCE, tiny...)}}
		}),
	} {
		b.Run(name, func(b *testing.B) {
			for e := (trace.Exchange{MAC: mac, Request: response, Response: response}); b.Loop(); {
				e.RedactedResponse()
			}
		})
	}
}
