package ca

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

// Identify gives a DER certificate's identifiers, also if it cannot be parsed.
func Identify(der []byte) transaction.Certificate {
	status := pkicmp.NewCertStatus(der, 0)
	return transaction.Certificate{Serial: pkicmp.SerialOf(der), Hash: status.Hash, HashAlg: status.HashAlg}
}

// Judge implements [transaction.Judge].
func (c *Conversation) Judge(ctx context.Context, state *transaction.State) transaction.Event {
	event, missingIssuer := c.judgeSaved(state)
	if missingIssuer && c.askCACerts(ctx, state, state.ReceivedAt) {
		event, _ = c.judgeSaved(state)
	}
	return event
}

func (c *Conversation) judgeSaved(state *transaction.State) (event transaction.Event, missingIssuer bool) {
	if state.Phase == transaction.Unverified {
		message, macVerified, err := c.restore(state.Response)
		if err != nil {
			return &transaction.Response{VerifyErr: "it cannot be read: " + err.Error()}, false
		}
		return c.read(message, state, macVerified)
	}
	saved := state.Certificate.Chain
	if len(saved) == 0 {
		return transaction.Judged{Verdict: transaction.Verdict{Refusal: "it was not saved"}}, false
	}
	defer c.Meter.Verifying()()
	verdict, _, missingIssuer := c.judge(saved[0], pkicmp.StatusInfo{}, slices.Concat(saved[1:], state.SignerChain, c.Client.listedByCA()), &trust.Budget{})
	return transaction.Judged{Verdict: verdict}, missingIssuer
}

// judge also returns those of the offered certificates that are worth saving.
func (c *Conversation) judge(der []byte, status pkicmp.StatusInfo, offered [][]byte, budget *trust.Budget) (
	verdict transaction.Verdict, candidates [][]byte, missingIssuer bool,
) {
	certificate, err := parseGranted(der, status)
	if err != nil {
		return transaction.Verdict{Refusal: err.Error()}, nil, false
	}
	at := c.Now()
	if certificate.NotBefore.After(at) {
		at = certificate.NotBefore
	}
	chain, chainErr := c.Client.Trust.Verify(certificate, offered, at, budget)
	if chainErr != nil {
		chain = nil
	}
	if err := c.Order.Judge(certificate, status, chain); err != nil {
		return transaction.Verdict{Refusal: err.Error()}, nil, false
	}
	if _, broken := errors.AsType[*trust.ConstraintError](chainErr); broken {
		return transaction.Verdict{Refusal: chainErr.Error()}, nil, false
	}
	verdict.NotAfter = certificate.NotAfter
	if c.Chain = chain; chainErr != nil {
		_, missingIssuer = errors.AsType[*trust.MissingIssuerError](chainErr)
		verdict.Untrusted = chainErr.Error()
		return verdict, offered, missingIssuer
	}
	return verdict, sentAmong(chain.Certificates[1:], offered), false
}

func parseGranted(der []byte, status pkicmp.StatusInfo) (*x509.Certificate, error) {
	if status.Status != pkicmp.Accepted && status.Status != pkicmp.GrantedWithMods {
		return nil, fmt.Errorf("it came with %s", status)
	}
	return trust.ParseCertificate(slices.Clone(der))
}

// sentAmong returns those of the certificates that came from the CA. The others are from the issuer's
// Secrets, of which a transaction holds nothing.
func sentAmong(certificates []*x509.Certificate, offered [][]byte) [][]byte {
	return slices.DeleteFunc(pkicmp.RawCertificates(certificates), func(der []byte) bool { return !holds(offered, der) })
}

// Verify builds the chain of a certificate that is held with its CAs, as in a Secret.
func (c *Client) Verify(held []*x509.Certificate, at time.Time) (*trust.Chain, error) {
	return c.Trust.Verify(held[0], slices.Concat(pkicmp.RawCertificates(held[1:]), c.listedByCA()), at, &trust.Budget{})
}
