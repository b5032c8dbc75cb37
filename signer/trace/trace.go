// Package trace lets a caller watch a transaction's messages and phases. As in net/http/httptrace,
// the Watcher travels in the context.
package trace

import (
	"context"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

// Watcher is called on the transaction's goroutine. What it is given holds secrets.
type Watcher interface {
	// Sending is called before a request leaves, and Exchanged with what came of it.
	Sending(Exchange)
	Exchanged(Exchange)
	// PhaseChanged is given a state that it must not change.
	PhaseChanged(from transaction.Phase, state *transaction.State)
}

// Exchange is one request, and its response or the lack of one.
type Exchange struct {
	// URL has no query.
	URL     string
	Request *pkicmp.Message
	// MAC is the shared secret that protects the request, or nil.
	MAC *pkicmp.MAC

	Took time.Duration
	HTTP pkicmp.HTTPStatus
	// Either Response or Failure is set once the exchange is over.
	Response *pkicmp.Message
	Failure  *pkicmp.ExchangeError
	// Reading is what we make of the Response. It is nil for a genp, which is not verified.
	Reading *transaction.Response
}

type watcherKey struct{}

// With returns a context whose transactions are watched.
func With(ctx context.Context, watcher Watcher) context.Context {
	return context.WithValue(ctx, watcherKey{}, watcher)
}

// From returns the context's Watcher, or one that does nothing.
func From(ctx context.Context) Watcher {
	if watcher, ok := ctx.Value(watcherKey{}).(Watcher); ok {
		return watcher
	}
	return unwatched{}
}

type unwatched struct{}

func (unwatched) Sending(Exchange)                                   {}
func (unwatched) Exchanged(Exchange)                                 {}
func (unwatched) PhaseChanged(transaction.Phase, *transaction.State) {}

// Certificates returns the DER of those that the response grants.
func (e *Exchange) Certificates() (certificates [][]byte) {
	if e.Response == nil {
		return nil
	}
	if body, ok := e.Response.Body.(*pkicmp.CertResponses); ok {
		for _, response := range body.Responses {
			if len(response.Certificate) > 0 {
				certificates = append(certificates, response.Certificate)
			}
		}
	}
	return certificates
}
