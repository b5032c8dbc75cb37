package testca

import (
	"crypto"
	"crypto/x509"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// Message is a request that reached the CA, whether or not it was served.
type Message struct {
	At   time.Time
	Path string
	Type pkicmp.BodyType
	// TransactionID is in hexadecimal.
	TransactionID string
	Protection    pkicmp.ProtectionKind
	// Signer is the certificate whose key signed the request.
	Signer *x509.Certificate
	// Authenticated means that the protection verified, under credentials that the CA accepts.
	Authenticated bool
	// Request has the bytes received in Raw. It is nil under LeanLedger.
	Request *pkicmp.Message

	// HTTPStatus is zero while the exchange lasts, and if it was dropped.
	HTTPStatus int
	// Response is the body that the CA made, if any, even if it never left.
	Response pkicmp.Body
}

// Status is the first status in the response. A response that has none counts as accepted.
func (m Message) Status() pkicmp.StatusInfo { return statusOf(m.Response) }

// RequestedKey is the DER of the public key in an enrollment. It is nil otherwise, and under LeanLedger.
func (m Message) RequestedKey() (key []byte) {
	if m.Request != nil {
		_, key = requested(m.Request.Body)
	}
	return key
}

// State is what the client made of a certificate.
type State int

// The values of State.
const (
	Unconfirmed State = iota
	Confirmed
	Implicit
	Rejected
)

func (s State) String() string {
	return [...]string{"unconfirmed", "confirmed", "implicit", "rejected"}[s]
}

// Accepted reports whether the certificate was confirmed, explicitly or not.
func (s State) Accepted() bool { return s == Confirmed || s == Implicit }

// Certificate is one that the CA issued.
type Certificate struct {
	*x509.Certificate
	TransactionID string
	Operation     pkicmp.BodyType
	// Replaces is the certificate that a kur updated.
	Replaces *x509.Certificate
	State    State
	// Rejection is what the rejecting certConf said.
	Rejection        pkicmp.StatusInfo
	Revoked          bool
	RevocationReason int
	// AwaitsApproval is true once its revocation has been queued for a person.
	AwaitsApproval bool
}

// enrolled reports whether it was issued over CMP, and not minted by NewClient.
func (c Certificate) enrolled() bool { return c.TransactionID != "" }

// Stats are the ledger's totals.
type Stats struct {
	Messages, Certificates int
	// InFlight exchanges are under way now; PeakInFlight is the most there ever were.
	InFlight, PeakInFlight int
	// Connections counts those that carried a CMP message to a [Server].
	Connections int
}

// Ledger is all that a CA saw and issued. Each query returns copies, oldest first.
type Ledger struct {
	mu            sync.Mutex
	stats         Stats
	messages      []*Message
	byTransaction map[string][]*Message
	certificates  []*Certificate
	byKey         map[string][]*Certificate
	// These two also hold what was minted outside CMP.
	bySerial, byKeyID map[string]*Certificate
}

func newLedger() *Ledger {
	return &Ledger{
		byTransaction: map[string][]*Message{},
		byKey:         map[string][]*Certificate{},
		bySerial:      map[string]*Certificate{},
		byKeyID:       map[string]*Certificate{},
	}
}

// Stats returns the totals.
func (l *Ledger) Stats() Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	stats := l.stats
	stats.Messages, stats.Certificates = len(l.messages), len(l.certificates)
	return stats
}

// Messages lists the requests of the given types, or all.
func (l *Ledger) Messages(types ...pkicmp.BodyType) []Message {
	l.mu.Lock()
	defer l.mu.Unlock()
	var found []Message
	for _, message := range l.messages {
		if len(types) == 0 || slices.Contains(types, message.Type) {
			found = append(found, *message)
		}
	}
	return found
}

// Enrollments lists each p10cr, ir, cr and kur.
func (l *Ledger) Enrollments() []Message {
	return l.Messages(pkicmp.TypeP10CR, pkicmp.TypeIR, pkicmp.TypeCR, pkicmp.TypeKUR)
}

// Types lists the type of each request.
func (l *Ledger) Types() []pkicmp.BodyType {
	var types []pkicmp.BodyType
	for _, message := range l.Messages() {
		types = append(types, message.Type)
	}
	return types
}

// Transaction lists the requests with this hexadecimal transaction ID.
func (l *Ledger) Transaction(id string) []Message {
	l.mu.Lock()
	defer l.mu.Unlock()
	return copies(l.byTransaction[id])
}

// Certificates lists all that were issued over CMP.
func (l *Ledger) Certificates() []Certificate {
	l.mu.Lock()
	defer l.mu.Unlock()
	return copies(l.certificates)
}

// CertificatesFor lists those for one public key.
func (l *Ledger) CertificatesFor(key crypto.PublicKey) []Certificate {
	der := must(x509.MarshalPKIXPublicKey(key))
	l.mu.Lock()
	defer l.mu.Unlock()
	return copies(l.byKey[string(der)])
}

// Certificate looks up a certificate, and reports whether it is this CA's.
func (l *Ledger) Certificate(certificate *x509.Certificate) (Certificate, bool) {
	entry, ok := l.withID(pkicmp.CertID{Issuer: certificate.RawIssuer, Serial: certificate.SerialNumber})
	return entry, ok && entry.Equal(certificate)
}

// Revoke revokes a certificate of this CA, and reports whether that is news.
func (l *Ledger) Revoke(certificate *x509.Certificate, reason int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	entry := l.bySerial[string(certificate.SerialNumber.Bytes())]
	if entry == nil || entry.Revoked {
		return false
	}
	entry.Revoked, entry.RevocationReason = true, reason
	return true
}

// queueRevocation reports whether that is news.
func (l *Ledger) queueRevocation(certificate *x509.Certificate) (news bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	entry := l.bySerial[string(certificate.SerialNumber.Bytes())]
	news, entry.AwaitsApproval = !entry.AwaitsApproval, true
	return news
}

func (l *Ledger) withID(id pkicmp.CertID) (Certificate, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if id.Serial != nil {
		if entry := l.bySerial[string(id.Serial.Bytes())]; entry != nil && identifies(id, entry.Certificate) {
			return *entry, true
		}
	}
	return Certificate{}, false
}

// withKeyID returns the newest certificate with that key identifier, or nil.
func (l *Ledger) withKeyID(keyID []byte) *x509.Certificate {
	l.mu.Lock()
	defer l.mu.Unlock()
	if entry := l.byKeyID[string(keyID)]; entry != nil {
		return entry.Certificate
	}
	return nil
}

func (l *Ledger) know(certificate *x509.Certificate) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.index(&Certificate{Certificate: certificate, State: Implicit})
}

func (l *Ledger) add(entry *Certificate) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.index(entry)
	l.certificates = append(l.certificates, entry)
	key := string(entry.RawSubjectPublicKeyInfo)
	l.byKey[key] = append(l.byKey[key], entry)
}

func (l *Ledger) index(entry *Certificate) {
	l.bySerial[string(entry.SerialNumber.Bytes())] = entry
	l.byKeyID[string(entry.SubjectKeyId)] = entry
}

func (l *Ledger) settle(entry *Certificate, state State, why pkicmp.StatusInfo) {
	l.mu.Lock()
	defer l.mu.Unlock()
	entry.State, entry.Rejection = state, why
}

func (l *Ledger) revokeIfUnconfirmed(entry *Certificate) {
	const cessationOfOperation = 5
	l.mu.Lock()
	defer l.mu.Unlock()
	if entry.State == Unconfirmed && !entry.Revoked {
		entry.Revoked, entry.RevocationReason = true, cessationOfOperation
	}
}

// connectionKey finds, in a request's context, whether its connection has been counted.
type connectionKey struct{}

func (l *Ledger) begin(x *Exchange) *Message {
	entry := &Message{
		At: time.Now(), Path: x.HTTP.URL.Path, Type: x.Type(), TransactionID: x.TransactionID(),
		Protection: x.Request.ProtectionKind(), Signer: x.Signer, Authenticated: x.authenticated,
	}
	if !x.Behavior.LeanLedger {
		entry.Request = x.Request
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.messages = append(l.messages, entry)
	l.byTransaction[entry.TransactionID] = append(l.byTransaction[entry.TransactionID], entry)
	l.stats.InFlight++
	l.stats.PeakInFlight = max(l.stats.PeakInFlight, l.stats.InFlight)
	if counted, ok := x.HTTP.Context().Value(connectionKey{}).(*atomic.Bool); ok && !counted.Swap(true) {
		l.stats.Connections++
	}
	return entry
}

func (l *Ledger) end(entry *Message, x *Exchange) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stats.InFlight--
	if x.Response != nil {
		entry.Response = x.Response.Body
	}
	if !x.dropped {
		entry.HTTPStatus = max(x.Status, http.StatusOK)
	}
}

func copies[T any](entries []*T) []T {
	values := make([]T, len(entries))
	for i, entry := range entries {
		values[i] = *entry
	}
	return values
}
