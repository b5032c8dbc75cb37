package testca_test

import (
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// setUp is what a captured case had that its requests do not show.
type setUp struct {
	preset testca.Preset
	edit   func(*testca.Behavior)
	// paths has the number of each request that went elsewhere than usual: a kur to RenewalPath, all else to Path.
	paths                         map[string]string
	wrongPassword, wrongRecipient bool
}

const ejbcaKURAlias = "/ejbca/publicweb/cmp/client-kur"

// workloadKey is RSA, as in the captures whose error text names the algorithm.
var workloadKey = sync.OnceValue(testca.RSA.Generate)

func respondByMAC(b *testca.Behavior) { b.SignMACResponses = false }

// setUps are by case, or else by server. The Siemens mock CA is itself a test CA, and has no preset.
var setUps = map[string]setUp{
	"siemens-mock-ca": {},

	"ejbca-7.11.0":                      {preset: testca.EJBCARAMode},
	"ejbca-7.11.0/client-mode":          {preset: testca.EJBCAClientMode, paths: map[string]string{"09": ejbcaKURAlias, "10": ejbcaKURAlias}},
	"ejbca-7.11.0/client-mode-ir":       {preset: testca.EJBCAClientMode},
	"ejbca-7.11.0/kur-same-second":      {preset: testca.EJBCAClientMode, paths: map[string]string{"05": ejbcaKURAlias, "06": ejbcaKURAlias}},
	"ejbca-7.11.0/lost-response-client": {preset: testca.EJBCAClientMode},
	"ejbca-7.11.0/password-spent":       {preset: testca.EJBCAClientMode},
	"ejbca-7.11.0/sans-not-registered":  {preset: testca.EJBCAClientMode},
	"ejbca-7.11.0/no-end-entity":        {preset: testca.EJBCAClientMode, edit: func(b *testca.Behavior) { b.Registered = []string{"other"} }},
	"ejbca-7.11.0/pkiconf-under-other-secret": {
		preset: testca.EJBCAClientMode, edit: func(b *testca.Behavior) { b.ConfirmUnderOtherSecret = true },
	},
	"ejbca-7.11.0/signature":       {preset: testca.EJBCARAModeSigned},
	"ejbca-7.11.0/kur-at-ra-alias": {preset: testca.EJBCARAMode, paths: map[string]string{"03": "/ejbca/publicweb/cmp/ra"}},
	"ejbca-7.11.0/unknown-alias":   {preset: testca.EJBCARAMode, paths: map[string]string{"01": "/ejbca/publicweb/cmp/unknown"}},
	"ejbca-7.11.0/mac-responses":   {preset: testca.EJBCARAMode, edit: respondByMAC},
	"ejbca-7.11.0/pbmac1":          {preset: testca.EJBCARAMode, edit: respondByMAC},
	"ejbca-7.11.0/ra-verified":     {preset: testca.EJBCARAMode, edit: respondByMAC},
	"ejbca-7.11.0/strict-profile":  {preset: testca.EJBCARAMode, edit: respondByMAC},
	"ejbca-7.11.0/wrong-password":  {preset: testca.EJBCARAMode, wrongPassword: true},
	"ejbca-7.11.0/wrong-recipient": {preset: testca.EJBCARAMode, wrongRecipient: true},

	"xipki-6.7.0":                 {preset: testca.XiPKI},
	"xipki-6.7.0/wrong-password":  {preset: testca.XiPKI, wrongPassword: true},
	"xipki-6.7.0/wrong-recipient": {preset: testca.XiPKI, wrongRecipient: true},

	"siemens-ra":                    {preset: testca.SiemensRA, edit: func(b *testca.Behavior) { b.DelayEnrollment, b.DelayRevocation = 0, 0 }},
	"siemens-ra/polling":            {preset: testca.SiemensRA},
	"siemens-ra/polling-by-openssl": {preset: testca.SiemensRA},
	"siemens-ra/polling-implicit":   {preset: testca.SiemensRA},
	"siemens-ra/wrong-password":     {preset: testca.SiemensRA, wrongPassword: true},

	"trustpoint-0.6.0": {preset: testca.Trustpoint},
	"cryptlib-3.4.9.2": {preset: testca.Cryptlib},
}

// No private key was captured, so each request is made anew in the likeness of the captured one.
func TestPresetsRespondAsTheRealServersDid(t *testing.T) {
	captures := os.Getenv("CMP_CAPTURES")
	if captures == "" && os.Getenv("CI") != "true" {
		t.Skip("CMP_CAPTURES is not set")
	}
	firsts, _ := filepath.Glob(filepath.Join(captures, "*", "*", "01a-*.der"))
	if len(firsts) == 0 {
		t.Fatalf("CMP_CAPTURES is %q, which holds no captures", captures)
	}
	for _, first := range firsts {
		dir := filepath.Dir(first)
		server := filepath.Base(filepath.Dir(dir))
		name := server + "/" + filepath.Base(dir)
		set, known := setUps[name]
		if !known {
			set, known = setUps[server]
		}
		if !known {
			t.Errorf("no preset imitates %s", server)
		}
		if set.preset != nil {
			t.Run(name, func(t *testing.T) { newReenactment(t, set).run(dir) })
		}
	}
}

// reenactment plays one captured case against a preset. Its maps lead from the captured to the new.
type reenactment struct {
	setUp
	t      *testing.T
	ca     *testca.CA
	client *testca.Identity

	transactions map[string]*reenactedTransaction
	bySerial     map[string]*testca.Identity
}

type reenactedTransaction struct {
	testca.Dialog
	certResponse pkicmp.CertResponse
}

func newReenactment(t *testing.T, set setUp) *reenactment {
	ca := testca.New(testca.Options{})
	ca.Imitate(set.preset)
	if set.edit != nil {
		ca.Configure(set.edit)
	}
	return &reenactment{
		setUp: set, t: t, ca: ca, client: ca.NewClient("client", testca.ECDSA),
		transactions: map[string]*reenactedTransaction{}, bySerial: map[string]*testca.Identity{},
	}
}

func (r *reenactment) run(dir string) {
	requests, _ := filepath.Glob(filepath.Join(dir, "*a-*.der"))
	for _, path := range requests {
		number := filepath.Base(path)[:2]
		responses, _ := filepath.Glob(filepath.Join(dir, number+"b-*"))
		if len(responses) == 0 || strings.HasSuffix(responses[0], "pollRep.der") {
			continue // How often a client must poll is up to the CA behind.
		}
		request := r.read(path)
		tx, response, err := r.send(number, request)
		if failure, ok := errors.AsType[*pkicmp.ExchangeError](err); ok {
			if got := fmt.Sprintf("%sb-http%d.txt", number, failure.HTTP.Code); got != filepath.Base(responses[0]) {
				r.t.Fatalf("got %v, want %s", err, filepath.Base(responses[0]))
			}
			continue
		}
		r.must(err)
		captured := r.read(responses[0])
		if got, want := traitsOf(response), traitsOf(captured); got != want {
			r.t.Fatalf("%s:\n got %+v\nwant %+v", filepath.Base(path), got, want)
		}
		if r.wrongRecipient && response.Body.Type() == pkicmp.TypeError && !response.Header.Sender.Same(captured.Header.Sender) {
			r.t.Errorf("the error is from %s, want %s", response.Header.Sender, captured.Header.Sender)
		}
		r.note(tx, response, captured)
	}
}

func (r *reenactment) send(number string, captured *pkicmp.Message) (*reenactedTransaction, *pkicmp.Message, error) {
	tx := r.transactions[string(captured.Header.TransactionID)]
	if tx == nil {
		tx = r.begin(number, captured)
	}
	response, err := tx.Send(r.t.Context(), r.bodyLike(captured, tx))
	for err == nil && response.Body.Type() == pkicmp.TypePollRep {
		response, err = tx.Send(r.t.Context(), captured.Body)
	}
	return tx, response, err
}

func (r *reenactment) begin(number string, captured *pkicmp.Message) *reenactedTransaction {
	tx := &reenactedTransaction{}
	r.transactions[string(captured.Header.TransactionID)] = tx

	path, unusual := r.paths[number]
	if behavior := r.ca.Behavior(); !unusual && captured.Body.Type() == pkicmp.TypeKUR {
		path = behavior.RenewalPath
	} else if !unusual {
		path = behavior.Path
	}
	tx.URL, tx.Transport, tx.Protector = "http://ca.invalid"+path, r.ca, r.protectorLike(captured)
	tx.SkipProtection = true // Some captured responses do not verify either.
	tx.Header.GeneralInfo = captured.Header.GeneralInfo
	tx.Header.Recipient, _ = pkicmp.ParseName(r.ca.Recipient())
	if r.wrongRecipient {
		tx.Header.Recipient = captured.Header.Recipient
	}
	return tx
}

func (r *reenactment) protectorLike(captured *pkicmp.Message) pkicmp.Protector {
	if suite, err := captured.MACSuite(); err == nil {
		mac := testca.MAC()
		if mac.Suite = suite; r.wrongPassword {
			mac.Secret = []byte("another password")
		}
		return mac
	}
	signer, err := x509.ParseCertificate(captured.ExtraCerts[0])
	r.must(err)
	if workload := r.bySerial[signer.SerialNumber.String()]; workload != nil {
		return workload.Signer()
	}
	return r.client.Signer()
}

func (r *reenactment) bodyLike(captured *pkicmp.Message, tx *reenactedTransaction) pkicmp.Body {
	switch body := captured.Body.(type) {
	case *pkicmp.PKCS10:
		csr, err := x509.ParseCertificateRequest(body.DER)
		r.must(err)
		template := &x509.CertificateRequest{RawSubject: csr.RawSubject, ExtraExtensions: csr.Extensions}
		der, err := x509.CreateCertificateRequest(rand.Reader, template, workloadKey())
		r.must(err)
		return &pkicmp.PKCS10{DER: der}
	case *pkicmp.CertRequests:
		return testca.NewRequest(body.Kind, workloadKey(), name, func(request *pkicmp.CertRequest) {
			model := body.Requests[0]
			request.Template.Subject, request.Template.Extensions = model.Template.Subject, model.Template.Extensions
			request.RAVerified = model.RAVerified
		})
	case *pkicmp.CertConfirm:
		status := pkicmp.NewCertStatus(tx.certResponse.Certificate, tx.certResponse.ID)
		status.StatusInfo = body.Statuses[0].StatusInfo
		return &pkicmp.CertConfirm{Statuses: []pkicmp.CertStatus{status}}
	case *pkicmp.RevocationRequest:
		revocation := body.Revocations[0]
		target := r.bySerial[revocation.CertID.Serial.String()].Certificate()
		revocation.CertID = pkicmp.CertID{Issuer: target.RawIssuer, Serial: target.SerialNumber}
		return &pkicmp.RevocationRequest{Revocations: []pkicmp.Revocation{revocation}}
	}
	return captured.Body
}

// note pairs a certificate just issued with the captured one.
func (r *reenactment) note(tx *reenactedTransaction, response, captured *pkicmp.Message) {
	body, ok := response.Body.(*pkicmp.CertResponses)
	if !ok || body.Responses[0].Certificate == nil {
		return
	}
	tx.certResponse = body.Responses[0]
	issued, err := x509.ParseCertificate(tx.certResponse.Certificate)
	r.must(err)
	model, err := x509.ParseCertificate(captured.Body.(*pkicmp.CertResponses).Responses[0].Certificate)
	r.must(err)
	r.bySerial[model.SerialNumber.String()] = &testca.Identity{Key: workloadKey(), Chain: []*x509.Certificate{issued}}
	if got, want := fmt.Sprint(issued.IPAddresses), fmt.Sprint(model.IPAddresses); got != want {
		r.t.Errorf("the certificate is for the addresses %s, want %s", got, want)
	}
}

// traits are what a client can tell apart in a response, whichever keys and names it holds.
type traits struct {
	Body, Status, Suite string
	Protection          pkicmp.ProtectionKind
	SenderNonce         bool
	// The rest are of a response with a certificate.
	CertReqID                         int64
	CAPubs, Implicit, ConfirmWaitTime bool
}

func traitsOf(m *pkicmp.Message) traits {
	t := traits{Body: m.Body.Type().String(), Protection: m.ProtectionKind(), SenderNonce: len(m.Header.SenderNonce) > 0}
	if suite, err := m.MACSuite(); err == nil {
		t.Suite = suite.String()
	}
	switch body := m.Body.(type) {
	case *pkicmp.ErrorReport:
		t.Status = body.Summary().String()
	case *pkicmp.RevocationResponse:
		t.Status = body.Statuses[0].String()
	case *pkicmp.CertResponses:
		response := body.Responses[0]
		if t.Status = response.StatusInfo.String(); response.Certificate != nil {
			t.CertReqID, t.CAPubs = response.ID, len(body.CAPubs) > 0
			t.Implicit, t.ConfirmWaitTime = m.Header.ImplicitConfirm(), !m.Header.ConfirmWaitTime().IsZero()
		}
	}
	return t
}

func (r *reenactment) read(path string) *pkicmp.Message {
	der, err := os.ReadFile(path)
	r.must(err)
	message, err := pkicmp.Parse(der)
	r.must(err)
	return message
}

func (r *reenactment) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}
