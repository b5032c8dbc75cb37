package trial

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/check"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/signer/trace"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

// maxReceived bounds the certificates that one response can have us report and revoke. It should hold one.
const maxReceived = 4

// step watches one transaction.
type step struct {
	*Trial
	area check.Area

	// messages are the types of those sent and received, and last is the latest exchange of the transaction.
	messages []string
	last     trace.Exchange
	// served is true while the CA may have taken the request.
	served bool
	// certificate is the latest that the CA has sent, or nil.
	certificate *received
	// granted is the status that it came with, and refusal why it is not the one that was asked for.
	granted pkicmp.StatusInfo
	refusal string
	events  []problem.Event
}

// received is a certificate that the CA has sent.
type received struct {
	der           []byte
	transactionID string
	// parsed is nil if it cannot be read, and key if it is not for ours.
	parsed *x509.Certificate
	key    crypto.Signer
	// verified is true if it came in a response that is.
	verified bool
	// chain is nil unless it was accepted.
	chain []*x509.Certificate
}

// Sending implements trace.Watcher.
func (s *step) Sending(e trace.Exchange) {
	s.archive.saveRequest(e.Request)
	if len(s.messages) == 0 {
		body, isCRMF := e.Request.Body.(*pkicmp.CertRequests)
		s.sentValidity = isCRMF && !body.Requests[0].Template.NotAfter.IsZero()
	}
	s.messages = append(s.messages, e.Request.Body.Type().String())
}

// Exchanged implements trace.Watcher.
func (s *step) Exchanged(e trace.Exchange) {
	if e.Request.Body.Type() != pkicmp.TypeGenM {
		s.last = e
	}
	if e.Response == nil {
		return
	}
	s.archive.saveResponse(e.Response)
	s.messages = append(s.messages, e.Response.Body.Type().String())
	certificates := e.Certificates()
	for _, der := range certificates[:min(len(certificates), maxReceived)] {
		s.receive(der, &e)
	}
	if len(certificates) > 0 && e.Reading != nil {
		s.granted, s.refusal = e.Response.Body.(*pkicmp.CertResponses).Responses[0].StatusInfo, e.Reading.Verdict.Refusal
	}
}

func (s *step) receive(der []byte, e *trace.Exchange) {
	if i := slices.IndexFunc(s.received, func(r *received) bool { return bytes.Equal(r.der, der) }); i >= 0 {
		s.certificate = s.received[i]
		return
	}
	r := &received{
		der: bytes.Clone(der), transactionID: hex.EncodeToString(e.Request.Header.TransactionID),
		verified: e.Reading != nil && e.Reading.Verification == transaction.Verified,
	}
	if r.parsed, _ = x509.ParseCertificate(r.der); r.parsed != nil && keyfile.SameKey(s.workload.key.Public(), r.parsed.PublicKey) {
		r.key = s.workload.key
	}
	s.received, s.certificate = append(s.received, r), r
	s.archive.saveCertificate(r.der)
	s.progress.Item(screen.Dim, "", fmt.Sprintf("The CA issued certificate %s in transaction %s.", pkicmp.SerialOf(der), r.transactionID))
}

// PhaseChanged implements trace.Watcher.
func (s *step) PhaseChanged(_ transaction.Phase, state *transaction.State) {
	s.served = state.MayBeServed() && state.Reason != problem.RejectedByCA
}

// mayHaveIssued reports whether the CA may have a certificate that we have not seen.
func (s *step) mayHaveIssued() bool { return s.served && s.certificate == nil }

// conversation lists the messages, with a run of polls as one.
func (s *step) conversation() string {
	const poll = "pollReq, pollRep, "
	all := strings.Join(s.messages, ", ")
	for strings.Contains(all, poll+poll) {
		all = strings.ReplaceAll(all, poll+poll, poll)
	}
	return all
}
