package ca

import (
	"context"
	"slices"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/trace"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

// caCertsPeriod is the least time between two questions that refusals cause.
const caCertsPeriod = 15 * time.Minute

// askCACerts asks the CA for its certificates (RFC 9483 section 4.3.1), unless it has responded to that
// since the given time, and reports whether they are at hand. Requests that need them share one response.
//
// The response is not verified, because its signer may be the very certificate that is missing, and it
// earns no trust: only a chain to an anchor does.
func (c *Conversation) askCACerts(ctx context.Context, state *transaction.State, since time.Time) bool {
	client := c.Client
	done := c.Meter.Waiting()
	client.askingCACerts <- struct{}{}
	done()
	defer func() { <-client.askingCACerts }()
	if !client.askedCACertsAt.IsZero() && !client.askedCACertsAt.Before(since) {
		return true
	}
	protector, err := c.Order.Protector(ctx)
	if err != nil {
		return false
	}
	question := &pkicmp.Message{
		Header: c.header(pkicmp.NewNonce(), pkicmp.NewNonce()),
		Body:   &pkicmp.General{Kind: pkicmp.TypeGenM, Items: []pkicmp.Info{pkicmp.CACertsInfo()}},
	}
	sealed := c.Meter.Verifying()
	_, err = question.Seal(protector)
	if sealed(); err != nil {
		return false
	}
	exchange, release := c.exchange(ctx, state, question)
	defer release()
	response := exchange.Response
	if response == nil {
		return false
	}
	trace.From(ctx).Exchanged(exchange)
	if body, ok := response.Body.(*pkicmp.General); ok {
		listed, _ := body.CACerts() // A list that cannot be read is an empty one.
		client.learn(slices.Concat(listed, response.ExtraCerts))
	}
	client.askedCACertsAt = c.Now()
	return true
}

func (c *Client) listedByCA() [][]byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.caCerts
}

// learn keeps the newest certificates that fit in a few pages of memory, since every issuer has its own.
func (c *Client) learn(certificates [][]byte) {
	const maxSize = 48 << 10
	c.mu.Lock()
	defer c.mu.Unlock()
	var kept [][]byte
	size := 0
	for _, der := range slices.Concat(certificates, c.caCerts) {
		if size+len(der) <= maxSize && len(kept) < pkicmp.MaxCertificates && !holds(kept, der) {
			kept, size = append(kept, slices.Clone(der)), size+len(der)
		}
	}
	c.caCerts = kept
}
