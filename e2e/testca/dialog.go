package testca

import (
	"bytes"
	"context"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// Dialog is the client's side of one transaction, for tests that speak CMP without the controller.
type Dialog struct {
	URL       string
	Protector pkicmp.Protector
	// Transport defaults to http.DefaultTransport.
	Transport http.RoundTripper
	// Header goes on the next message. Send fills in what is missing and keeps the nonces going.
	Header pkicmp.Header
	// Responders may have signed a response, as may any certificate that a response has carried.
	Responders []*x509.Certificate
	// SkipProtection takes a response whatever its protection.
	SkipProtection bool

	// Responses holds each response so far.
	Responses []*pkicmp.Message

	last   *pkicmp.Message
	nonces [][]byte
}

// MAC is the usual PasswordBasedMac under Reference and Password.
func MAC() *pkicmp.MAC {
	suite := pkicmp.MACSuite{Derivation: crypto.SHA256, HMAC: crypto.SHA256, Iterations: 1024}
	return &pkicmp.MAC{Suite: suite, Reference: []byte(Reference), Secret: []byte(Password)}
}

// NewRequest asks for the key to be certified under a name that is both common name and DNS name.
func NewRequest(kind pkicmp.BodyType, key crypto.Signer, name string, edits ...func(*pkicmp.CertRequest)) pkicmp.Body {
	template := &x509.CertificateRequest{Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}}
	csr := must(x509.ParseCertificateRequest(must(x509.CreateCertificateRequest(rand.Reader, template, key))))
	if kind == pkicmp.TypeP10CR {
		return &pkicmp.PKCS10{DER: csr.Raw}
	}
	request := pkicmp.CertRequest{Template: pkicmp.Template{Subject: csr.RawSubject, PublicKey: csr.RawSubjectPublicKeyInfo, Extensions: csr.Extensions}}
	for _, edit := range edits {
		edit(&request)
	}
	if !request.RAVerified {
		if err := request.Prove(key, 0); err != nil {
			panic(err)
		}
	}
	return &pkicmp.CertRequests{Kind: kind, Requests: []pkicmp.CertRequest{request}}
}

// Send sends the next message. A response is returned only if its transaction ID, its nonce and any
// protection that it has verify.
func (d *Dialog) Send(ctx context.Context, body pkicmp.Body) (*pkicmp.Message, error) {
	if d.Header.TransactionID == nil {
		d.Header.TransactionID = pkicmp.NewNonce()
	}
	d.last = &pkicmp.Message{Header: d.Header, Body: body}
	d.last.Header.Version, d.last.Header.Time, d.last.Header.SenderNonce = 2, time.Now(), pkicmp.NewNonce()
	if _, err := d.last.Seal(d.Protector); err != nil {
		return nil, err
	}
	d.Header.GeneralInfo = nil
	if body.Type() != pkicmp.TypePollReq {
		d.nonces = nil
	}
	d.nonces = append(d.nonces[:min(len(d.nonces), 1)], d.last.Header.SenderNonce)
	return d.Resend(ctx)
}

// Resend sends the last message again, byte for byte.
func (d *Dialog) Resend(ctx context.Context) (*pkicmp.Message, error) {
	client := pkicmp.Client{Transport: d.Transport, Timeout: time.Minute, MaxResponseSize: 1 << 20}
	if client.Transport == nil {
		client.Transport = http.DefaultTransport
	}
	response, _, err := client.Exchange(ctx, d.URL, d.last.Raw)
	if err != nil {
		return nil, err
	}
	if err := d.verify(response); err != nil {
		return nil, fmt.Errorf("the %s: %w", response.Body.Type(), err)
	}
	d.Header.RecipNonce = response.Header.SenderNonce
	d.Responses = append(d.Responses, response)
	return response, nil
}

func (d *Dialog) verify(response *pkicmp.Message) error {
	if !bytes.Equal(response.Header.TransactionID, d.Header.TransactionID) {
		return errors.New("wrong transaction ID")
	}
	if !slices.ContainsFunc(d.nonces, func(nonce []byte) bool { return bytes.Equal(nonce, response.Header.RecipNonce) }) {
		return errors.New("wrong recipNonce")
	}
	carried, err := x509.ParseCertificates(bytes.Join(response.ExtraCerts, nil))
	if err != nil {
		return err
	}
	d.Responders = append(d.Responders, carried...)
	mac, _ := d.Protector.(*pkicmp.MAC)
	switch kind := response.ProtectionKind(); {
	case d.SkipProtection:
		return nil
	case kind == pkicmp.MACProtected && mac != nil:
		return response.VerifyMAC(mac.Secret)
	case kind == pkicmp.Unprotected && response.Body.Type() == pkicmp.TypeError,
		slices.ContainsFunc(d.Responders, func(c *x509.Certificate) bool { return response.VerifySignature(c.PublicKey) == nil }):
		return nil
	}
	return errors.New("its protection does not verify")
}

// RefusedError is a response with status rejection.
type RefusedError struct{ pkicmp.StatusInfo }

func (e *RefusedError) Error() string { return e.String() }

// Ask is Send and then, without pause, as many polls as it takes. A rejection is a [*RefusedError].
func (d *Dialog) Ask(ctx context.Context, body pkicmp.Body) (*pkicmp.Message, error) {
	response, err := d.Send(ctx, body)
	poll := &pkicmp.PollRequest{IDs: []int64{-1}}
	for err == nil && (statusOf(response.Body).Status == pkicmp.Waiting || response.Body.Type() == pkicmp.TypePollRep) {
		if waiting, ok := response.Body.(*pkicmp.CertResponses); ok {
			poll.IDs[0] = waiting.Responses[0].ID
		}
		response, err = d.Send(ctx, poll)
	}
	switch {
	case err != nil:
		return nil, err
	case statusOf(response.Body).Status == pkicmp.Rejection:
		return nil, &RefusedError{statusOf(response.Body)}
	case response.Body.Type() != body.Type().Response():
		return nil, fmt.Errorf("a %s got a %s", body.Type(), response.Body.Type())
	}
	return response, nil
}

// Enroll runs a whole transaction, confirmation included.
func (d *Dialog) Enroll(ctx context.Context, request pkicmp.Body) (*x509.Certificate, error) {
	response, err := d.Ask(ctx, request)
	if err != nil {
		return nil, err
	}
	responses := response.Body.(*pkicmp.CertResponses).Responses
	if len(responses) != 1 {
		return nil, fmt.Errorf("the response holds %d responses", len(responses))
	}
	if !response.Header.ImplicitConfirm() {
		status := pkicmp.NewCertStatus(responses[0].Certificate, responses[0].ID)
		if _, err := d.Ask(ctx, &pkicmp.CertConfirm{Statuses: []pkicmp.CertStatus{status}}); err != nil {
			return nil, err
		}
	}
	return x509.ParseCertificate(responses[0].Certificate)
}
