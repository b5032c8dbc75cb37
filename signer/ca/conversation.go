package ca

import (
	"context"
	"crypto/x509"
	"errors"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/signer/trace"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

// Order is what a transaction asks of the CA.
type Order interface {
	// Protector returns the credentials for the next message.
	Protector(ctx context.Context) (pkicmp.Protector, error)
	// Body returns the request. It is called after Protector, and gives the same bytes for the same time.
	Body(messageTime time.Time) (pkicmp.Body, error)
	// Judge says why a certificate is not the one that was asked for. The chain is nil if there is none yet.
	Judge(certificate *x509.Certificate, status pkicmp.StatusInfo, chain *trust.Chain) error
}

// Facts are what the header and the advice on a refusal depend on.
type Facts struct {
	CertProfile string
	// OwnKey is true if the messages are signed with a workload's certificate, as a kur is.
	OwnKey                            bool
	RAVerified, Renewal, NoCommonName bool
}

// Meter shares the process's time and memory among conversations.
type Meter interface {
	// Waiting is called as a wait for the CA begins, and done when it is over.
	Waiting() (done func())
	// Exchanged is told how long each CMP exchange took.
	Exchanged(took time.Duration)
	// Reserve waits for the memory that a large response needs.
	Reserve(ctx context.Context, size int64) (release func(), err error)
	// Verifying waits for a turn at the CPU.
	Verifying() (done func())
}

// Unmetered is the Meter of a process that has one conversation.
type Unmetered struct{}

// Waiting implements Meter.
func (Unmetered) Waiting() func() { return func() {} }

// Exchanged implements Meter.
func (Unmetered) Exchanged(time.Duration) {}

// Reserve implements Meter.
func (Unmetered) Reserve(context.Context, int64) (func(), error) { return func() {}, nil }

// Verifying implements Meter.
func (Unmetered) Verifying() func() { return func() {} }

// Conversation carries out the actions of one transaction.
type Conversation struct {
	Client *Client
	Order  Order
	Facts  Facts
	Meter  Meter
	Now    func() time.Time
	// Cookies should outlast the Conversation, for as long as the transaction does.
	Cookies *pkicmp.Cookies
	// OwnPassword, if set, takes the place of the issuer's shared secret.
	OwnPassword *pkicmp.MAC
	// Chain is the certificate's, once it has been verified.
	Chain *trust.Chain

	outgoing *pkicmp.Message
	sentWith pkicmp.Protector
}

// Route completes the issuer's settings with the URLs, the recipient and the salt.
func (c *Conversation) Route(settings transaction.Settings) transaction.Settings {
	url, backup := c.Client.route(c.Facts.OwnKey, c.Now())
	if settings.URL = pkicmp.DisplayURL(url); backup != "" {
		settings.BackupURL = pkicmp.DisplayURL(backup)
	}
	for _, named := range c.Client.urls(c.Facts.OwnKey) {
		settings.NamedURLs = append(settings.NamedURLs, pkicmp.DisplayURL(named))
	}
	settings.Recipient = c.Client.recipientName()
	if mac := c.mac(); mac != nil {
		settings.Salt = mac.Salt()
	}
	return settings
}

// mac returns the shared secret that protects this transaction, or nil.
func (c *Conversation) mac() *pkicmp.MAC {
	if c.OwnPassword != nil {
		return c.OwnPassword
	}
	if mac, ok := c.Client.Credentials.(*pkicmp.MAC); ok && !c.Facts.OwnKey {
		return mac
	}
	return nil
}

// url takes the transaction's URL from the issuer, so that a stored one can lead nowhere else.
func (c *Conversation) url(state *transaction.State) string {
	named := c.Client.urls(c.Facts.OwnKey)
	return named[max(0, slices.IndexFunc(named, func(url string) bool { return pkicmp.DisplayURL(url) == state.URL }))]
}

// Compose makes the state's outstanding message. Its error is a Problem, or the API server's.
func (c *Conversation) Compose(ctx context.Context, state *transaction.State) error {
	protector, err := c.Order.Protector(ctx)
	if err != nil {
		return err
	}
	defer c.Meter.Verifying()() // One signature by the largest key takes most of a second.
	if mac, ok := protector.(*pkicmp.MAC); ok && len(state.Salt) > 0 {
		if protector, err = mac.WithSalt(state.Salt); err != nil {
			return unprotectable(err)
		}
	}
	message := &pkicmp.Message{Header: c.header(state.ID, state.SenderNonce)}
	if state.Outstanding() == transaction.Request {
		err = c.fillRequest(message, state)
	} else {
		fillFollowUp(message, state)
	}
	if err == nil {
		_, err = message.Seal(protector)
	}
	if err != nil {
		return unprotectable(err)
	}
	if _, err := pkicmp.Parse(message.Raw); err != nil {
		return problem.Failed(problem.InvalidRequest, "the CSR cannot be sent over CMP: %v; make a simpler one", err)
	}
	c.outgoing, c.sentWith = message, protector
	return nil
}

func unprotectable(err error) *problem.Problem {
	return problem.Pending(problem.InvalidCredentials, problem.InCluster, "cannot protect the message: %s", pkicmp.Plain(err.Error(), 300))
}

// header starts a message. A signing protector replaces the sender.
func (c *Conversation) header(transactionID, senderNonce []byte) pkicmp.Header {
	sender := c.Client.Sender
	if mac := c.mac(); mac != nil && sender == nil && utf8.Valid(mac.Reference) {
		sender = pkicmp.CommonName(string(mac.Reference)) // RFC 9483 section 3.1
	}
	return pkicmp.Header{
		Version: 2, Sender: sender, Recipient: c.Client.recipientName(), Time: c.Now(),
		TransactionID: transactionID, SenderNonce: senderNonce,
	}
}

func (c *Conversation) fillRequest(message *pkicmp.Message, state *transaction.State) (err error) {
	header := &message.Header
	if header.Time = state.MessageTime; state.PeerName.Matches(header.Recipient) {
		header.Recipient = state.PeerName // As it was spelled the first time.
	}
	if state.ImplicitConfirm {
		header.GeneralInfo = append(header.GeneralInfo, pkicmp.ImplicitConfirmInfo())
	}
	if c.Facts.CertProfile != "" {
		header.GeneralInfo = append(header.GeneralInfo, pkicmp.CertProfileInfo(c.Facts.CertProfile))
	}
	message.Body, err = c.Order.Body(state.MessageTime)
	return err
}

// fillFollowUp makes a pollReq or a certConf. Its nonce is saved, so a repeat is the same message to the CA.
func fillFollowUp(message *pkicmp.Message, state *transaction.State) {
	if message.Header.RecipNonce = state.PeerNonce; state.PeerName != nil {
		message.Header.Recipient = state.PeerName
	}
	if state.Outstanding() == transaction.PollReq {
		message.Body = &pkicmp.PollRequest{IDs: []int64{state.Delay.CertReqID}}
		return
	}
	status := pkicmp.CertStatus{Hash: state.Certificate.Hash, HashAlg: state.Certificate.HashAlg, ID: state.CertReqID}
	if state.Outstanding() == transaction.RejectingConf {
		status.StatusInfo = &pkicmp.StatusInfo{Status: pkicmp.Rejection, FailInfo: pkicmp.IncorrectData, Text: []string{pkicmp.Plain(state.Message, 500)}}
	}
	confirm := &pkicmp.CertConfirm{Statuses: []pkicmp.CertStatus{status}}
	message.Header.Version, message.Body = confirm.Version(), confirm
}

// Send sends the composed message, and returns what came of it.
func (c *Conversation) Send(ctx context.Context, state *transaction.State) transaction.Event {
	exchange, release := c.exchange(ctx, state, c.outgoing)
	defer release()
	message, failure := exchange.Response, exchange.Failure
	switch {
	case failure == nil:
	case failure.Delivery == pkicmp.NotDelivered:
		return transaction.NotDelivered{Problem: describeFailure(failure, c.outgoing.Body.Type())}
	default:
		return transaction.NoResponse{Problem: describeFailure(failure, c.outgoing.Body.Type())}
	}
	response, missingIssuer := c.read(message, state, false)
	exchange.Reading = response
	trace.From(ctx).Exchanged(exchange)
	// A response that may hold a certificate is saved before anything else is sent.
	if refusal := response.Kind == transaction.Rejection || response.Kind == transaction.Error; refusal && missingIssuer &&
		c.askCACerts(ctx, state, c.Now().Add(-caCertsPeriod)) {
		response, _ = c.read(message, state, false)
	}
	return response
}

// Probe implements [transaction.Probe].
func (c *Conversation) Probe(ctx context.Context, state *transaction.State) transaction.Event {
	defer c.Meter.Waiting()()
	return transaction.Probed{Problem: c.Client.Probe(ctx, c.url(state), c.Now())}
}

// exchange holds the response's memory until release is called. The caller traces a response, once it has read it.
func (c *Conversation) exchange(ctx context.Context, state *transaction.State, message *pkicmp.Message) (e trace.Exchange, release func()) {
	release = func() {}
	client, url := c.Client.HTTP, c.url(state)
	client.Cookies = c.Cookies
	client.Reserve = func(ctx context.Context, size int64) error {
		reserved, err := c.Meter.Reserve(ctx, size)
		if err == nil {
			release = reserved
		}
		return err
	}
	e = trace.Exchange{URL: pkicmp.DisplayURL(url), Request: message, MAC: c.mac()}
	trace.From(ctx).Sending(e)
	began, done := c.Now(), c.Meter.Waiting()
	var err error
	e.Response, e.HTTP, err = client.Exchange(ctx, url, message.Raw)
	done()
	e.Took = c.Now().Sub(began)
	c.Meter.Exchanged(e.Took)
	e.Failure, _ = errors.AsType[*pkicmp.ExchangeError](err)
	c.Client.recordContact(url, contactOf(e.Failure, c.Now()))
	if e.Response != nil {
		c.Client.learnRecipient(e.Response.Header.Sender)
	} else {
		trace.From(ctx).Exchanged(e)
	}
	return e, release
}
