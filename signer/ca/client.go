// Package ca is one CA as a client. It protects and sends messages, verifies responses, and builds
// chains. What to send, and when, is package transaction's decision.
package ca

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"slices"
	"sync"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
)

// Config is all that it takes to talk to a CA.
type Config struct {
	// URL gets every message but those signed with a workload's certificate, which go to RenewalURL if it is set.
	URL, RenewalURL, BackupURL string
	HTTP                       pkicmp.Client

	// Recipient is the name as it was typed. Sender, if set, goes on MAC-protected messages.
	Recipient, Sender pkicmp.Name
	// Credentials are the issuer's own. They are nil if they cannot be read, which a KUR can do without.
	Credentials pkicmp.Protector
	// Digest is the hash for signatures, or zero to follow the key.
	Digest crypto.Hash

	Trust      trust.Store
	Validation Validation

	// OnReachability, if set, is called when the result of [Client.Reachability] changes.
	OnReachability func()
}

// Validation is how strictly responses are read. The zero value takes what real servers send.
type Validation struct {
	// RFC9483 demands a senderNonce, digitalSignature on the signer, and a senderKID that matches it.
	RFC9483 bool
	// P10CRCertReqID, if set, is the only certReqId that the response to a p10cr may have.
	P10CRCertReqID *int32
	// MACResponses forbids a signed response to a MAC-protected request.
	MACResponses bool
	// NoKUPCAPubs forbids caPubs in a kup.
	NoKUPCAPubs bool
}

// Client is shared by all of an issuer's requests.
type Client struct {
	Config

	mu        sync.Mutex
	recipient pkicmp.Name
	contacts  map[string]contact
	// caCerts are DER certificates that the CA has listed. They are candidates for chains, never anchors.
	caCerts [][]byte

	askingCACerts  chan struct{} // Held across the exchange.
	askedCACertsAt time.Time
}

// New returns a Client.
func New(config Config) *Client {
	known := config.Trust.Anchors.Certificates
	if signer, ok := config.Credentials.(*pkicmp.Signer); ok {
		known = slices.Concat(known, signer.Chain)
	}
	c := &Client{Config: config, contacts: map[string]contact{}, askingCACerts: make(chan struct{}, 1)}
	c.recipient = spellRecipient(config.Recipient, slices.Concat(known, c.listed()))
	return c
}

func (c *Client) listed() []*x509.Certificate {
	if c.Trust.Listed == nil {
		return nil
	}
	return c.Trust.Listed.Certificates
}

func (c *Client) recipientName() pkicmp.Name {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.recipient
}

// learnRecipient takes over the order and string types with which the CA spells its own name.
func (c *Client) learnRecipient(name pkicmp.Name) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !bytes.Equal(c.recipient, name) && len(name) <= maxNameSize && c.recipient.Matches(name) {
		c.recipient = bytes.Clone(name)
	}
}

// spellRecipient settles what a name typed as text leaves open. Servers compare bytes, so a known
// certificate's spelling wins. Otherwise the common name goes to the end where the anchor has it.
func spellRecipient(typed pkicmp.Name, known []*x509.Certificate) pkicmp.Name {
	folded := typed.Folded()
	for _, certificate := range known {
		for _, name := range []pkicmp.Name{certificate.RawSubject, certificate.RawIssuer} {
			if name.Folded() == folded {
				return name
			}
		}
	}
	if end := commonNameEnd(typed); end != 0 && end == -commonNameEnd(known[0].RawSubject) {
		return typed.Reversed()
	}
	return typed
}

// commonNameEnd is -1 if the common name comes before the other attributes, 1 if after, and otherwise 0.
func commonNameEnd(name pkicmp.Name) int {
	attributes := slices.DeleteFunc(name.Attributes(), func(a pkicmp.Attribute) bool { return a.Type == "emailAddress" })
	switch {
	case len(attributes) < 2:
		return 0
	case attributes[len(attributes)-1].Type == "CN":
		return 1
	case attributes[0].Type == "CN":
		return -1
	}
	return 0
}
