package signer

import (
	"context"
	"encoding/hex"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// patience is how long a request keeps its worker while the CA says nothing.
const patience = 500 * time.Millisecond

// protector returns the credentials for the transaction's next message.
func (r *run) protector(ctx context.Context) (pkicmp.Protector, error) {
	if err := r.bindKeys(ctx); err != nil {
		return nil, err
	}
	if r.transaction.Spec.Operation == v1alpha1.OperationKUR {
		return r.keys.current, nil
	}
	return r.authority.Protector(r.now())
}

// pass returns a Problem while the endpoint is paused.
func (r *run) pass(url string) error {
	if problem := r.pauses.pass(r.authority, url, r.now()); problem != nil {
		r.pausedAt = url
		return problem
	}
	return nil
}

// exchange sends a message to the transaction's endpoint. Without an answer it returns a Problem,
// and what that proves about delivery.
func (r *run) exchange(ctx context.Context, der []byte) (*pkicmp.Message, pkicmp.Delivery, *Problem) {
	url, began := r.status().URL, r.now()
	slow := time.AfterFunc(patience, r.request.Yield)
	answer, status, err := r.authority.Client.Exchange(ctx, url, der)
	slow.Stop()
	now := r.now()
	r.metrics.latency.WithLabelValues(IssuerLabel(r.issuer.key)).Observe(now.Sub(began).Seconds())
	if url == r.authority.Spec.Endpoint.URL {
		r.issuer.sawContact(r.authority, err, now)
	}

	failure, _ := errors.AsType[*pkicmp.ExchangeError](err)
	var problem *Problem
	if failure != nil {
		problem = r.describe(failure)
	}
	switch {
	case status.Overloaded():
		slowDown := pending(ReasonOverloaded, "%s answered HTTP %d %s, so all requests to it are slowed down",
			pkicmp.DisplayURL(url), status.Code, http.StatusText(status.Code))
		r.pauses.failed(endpoint{url: url}, slowDown, began, now, status.RetryAfter)
		if failure != nil {
			return nil, failure.Delivery, slowDown
		}
	case failure != nil:
		r.pauses.failed(endpoint{url, r.authority.version}, problem, began, now, 0)
		return nil, failure.Delivery, problem
	default:
		r.pauses.answered(r.authority, url, began)
	}
	r.authority.learnRecipient(answer.Header.Sender)
	return answer, pkicmp.MaybeServed, nil
}

func (r *run) describe(failure *pkicmp.ExchangeError) *Problem {
	switch code := failure.HTTP.Code; {
	case failure.Delivery == pkicmp.MaybeServed:
		return pending(ReasonNoAnswer, "%v", failure)
	case failure.Delivery == pkicmp.NotDelivered && strings.Contains(failure.Error(), "x509: "):
		return pending(ReasonUnreachable, "%v; check the host name and transport.tls.caSecretRef", failure)
	case failure.Delivery == pkicmp.NotDelivered && strings.Contains(failure.Error(), "certificate"):
		return pending(ReasonUnreachable, "%v; check transport.tls.clientCertificateSecretRef", failure)
	case failure.Delivery == pkicmp.NotDelivered:
		return pending(ReasonUnreachable, "%v", failure)
	case code == http.StatusUnauthorized || code == http.StatusForbidden || code == http.StatusProxyAuthRequired:
		return pending(ReasonHTTPError, "%v; check the URL, and whether the server wants a TLS client certificate", failure)
	}
	return pending(ReasonHTTPError, "%v; check the URL's path and the CA's alias", failure)
}

func transactionID(status *v1alpha1.TransactionStatus) []byte {
	id, _ := hex.DecodeString(status.TransactionID)
	return id
}

// reply is an answer, with what is needed to judge it.
type reply struct {
	*pkicmp.Message
	sentWith pkicmp.Protector
	// repeated is true if the CA may have seen our message before.
	repeated bool
}

// send sends the transaction's outstanding message. Its keys are read again for the next one.
func (r *run) send(ctx context.Context, der []byte, sentWith pkicmp.Protector) (*reply, pkicmp.Delivery, *Problem) {
	repeated := !r.unsent
	answer, delivery, problem := r.exchange(ctx, der)
	r.unsent = r.unsent && delivery != pkicmp.MaybeServed
	r.keys = nil
	if problem != nil {
		return nil, delivery, problem
	}
	return &reply{Message: answer, sentWith: sentWith, repeated: repeated}, delivery, nil
}

// followUp sends a pollReq or a certConf. Its nonce was saved beforehand, so a repeat is the same message to the CA.
func (r *run) followUp(ctx context.Context, body pkicmp.Body) (*reply, error) {
	status := r.status()
	if err := r.pass(status.URL); err != nil {
		return nil, err
	}
	protector, err := r.protector(ctx)
	if err != nil {
		return nil, err
	}
	message := pkicmp.Message{Header: r.authority.header(transactionID(status), status.SenderNonce, r.now()), Body: body}
	message.Header.RecipNonce = status.PeerNonce
	if confirm, ok := body.(*pkicmp.CertConfirm); ok {
		message.Header.Version = confirm.Version()
	}
	der, err := message.Seal(protector)
	if err != nil {
		return nil, unsealable(err)
	}
	answer, _, problem := r.send(ctx, der, protector)
	if problem != nil {
		return nil, problem
	}
	return answer, nil
}

func unsealable(err error) *Problem {
	return blocked(ReasonInvalidCredentials, "cannot protect the message: %s", pkicmp.Plain(err.Error(), 300))
}

// authenticate verifies an answer to the outstanding message, and remembers who signed it.
func (r *run) authenticate(ctx context.Context, answer *reply) error {
	status := r.status()
	want := expectation{transactionID: transactionID(status), nonces: [][]byte{status.SenderNonce}, sentWith: answer.sentWith, knownSigner: status.SignerChain}
	if status.Delay != nil {
		want.nonces = append(want.nonces, status.Delay.RequestNonce)
	}
	signer, err := r.authority.verify(answer.Message, want, r.now())
	// An answer that may hold a certificate is saved before anything else is sent.
	if _, refusal := answer.refusal(); (refusal || status.Phase == v1alpha1.PhaseUnverified) && r.completeChains(ctx, err) {
		signer, err = r.authority.verify(answer.Message, want, r.now())
	}
	if err == nil && signer != nil {
		status.SignerChain = rawOf(signer[:max(len(signer)-1, 1)])
	}
	return err
}

// advance notes an answer that counts, and prepares our next message.
func (r *run) advance(answer *reply) {
	status := r.status()
	status.PeerNonce, status.SenderNonce = answer.Header.SenderNonce, pkicmp.NewNonce()
	status.Request, status.Answer, status.Reason, status.Message = nil, nil, "", ""
	r.unsent, r.failures, r.fruitless = true, 0, 0
}
