package signer

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"fmt"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
)

// Authority is an issuer's CA as we can talk to it: the effective spec with its Secrets parsed.
// It is shared between requests and replaced when the spec or a Secret changes.
type Authority struct {
	Spec   *v1alpha1.IssuerSpec
	Client *pkicmp.Client
	// Anchors are cmpTrust's CA certificates.
	Anchors []*x509.Certificate
	// TLSCertificate is our TLS client certificate, if we have one.
	TLSCertificate *x509.Certificate

	// version changes with the spec and with each Secret.
	version string
	roots   *x509.CertPool
	// responders are the certificates of signerCertificatesSecretRef.
	responders []*x509.Certificate
	sender     pkicmp.Name
	// A fault in these credentials is kept apart, because KUR does not need them.
	protector    pkicmp.Protector
	protectorErr error

	mu        sync.Mutex
	recipient pkicmp.Name
	// learned came from the CA in answer to caCerts. They are candidates for chains, never anchors.
	learned []*x509.Certificate

	asking  sync.Mutex
	askedAt time.Time
}

// Protector returns the issuer's own credentials, or the Problem with them.
func (a *Authority) Protector(now time.Time) (pkicmp.Protector, error) {
	if signer, ok := a.protector.(*pkicmp.Signer); ok {
		if why := notValid(signer.Chain[0], now); why != "" {
			return nil, blocked(ReasonInvalidCredentials, "the certificate in Secret %s %s; replace it",
				a.Spec.Protection.Signature.SecretRef.Name, why)
		}
	}
	return a.protector, a.protectorErr
}

// ProtectionCertificate returns the certificate that signs the issuer's requests, if one does.
func (a *Authority) ProtectionCertificate() *x509.Certificate {
	if signer, ok := a.protector.(*pkicmp.Signer); ok {
		return signer.Chain[0]
	}
	return nil
}

// URL is where an operation goes.
func (a *Authority) URL(operation v1alpha1.Operation) string {
	if operation == v1alpha1.OperationKUR && a.Spec.Endpoint.RenewalURL != "" {
		return a.Spec.Endpoint.RenewalURL
	}
	return a.Spec.Endpoint.URL
}

// Digest is the hash for signatures, or zero to follow the key.
func (a *Authority) Digest() crypto.Hash { return hashOf(a.Spec.Protocol.SignatureDigest) }

// hashOf returns zero for no choice.
func hashOf[Choice v1alpha1.Digest | v1alpha1.HMAC](choice Choice) crypto.Hash {
	switch string(choice) {
	case string(v1alpha1.SHA256), string(v1alpha1.HMACSHA256):
		return crypto.SHA256
	case string(v1alpha1.SHA384), string(v1alpha1.HMACSHA384):
		return crypto.SHA384
	case string(v1alpha1.SHA512), string(v1alpha1.HMACSHA512):
		return crypto.SHA512
	}
	return 0
}

// header starts a message. A signing protector replaces the sender.
func (a *Authority) header(transactionID, senderNonce []byte, now time.Time) pkicmp.Header {
	sender := a.sender
	if mac, ok := a.protector.(*pkicmp.MAC); ok && sender == nil && utf8.Valid(mac.Reference) {
		sender = pkicmp.CommonName(string(mac.Reference)) // RFC 9483 section 3.1
	}
	return pkicmp.Header{
		Version: 2, Sender: sender, Recipient: a.recipientName(), Time: now,
		TransactionID: transactionID, SenderNonce: senderNonce,
	}
}

func (a *Authority) recipientName() pkicmp.Name {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.recipient
}

// learnRecipient takes over the order and string types with which the CA spells its own name.
func (a *Authority) learnRecipient(name pkicmp.Name) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !bytes.Equal(a.recipient, name) && a.recipient.Matches(name) {
		a.recipient = bytes.Clone(name)
	}
}

// spellRecipient settles what a name typed as text leaves open. Servers compare bytes, so a known
// certificate's spelling wins. Otherwise the common name goes to the end where the anchor has it.
func spellRecipient(typed pkicmp.Name, known []*x509.Certificate) pkicmp.Name {
	for _, certificate := range known {
		for _, name := range []pkicmp.Name{certificate.RawSubject, certificate.RawIssuer} {
			if typed.Matches(name) {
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

// notValid says how a certificate is outside its validity, or returns "".
func notValid(certificate *x509.Certificate, now time.Time) string {
	switch {
	case now.After(certificate.NotAfter):
		return "expired at " + lifetime.Timestamp(certificate.NotAfter)
	case now.Before(certificate.NotBefore):
		return "is not valid before " + lifetime.Timestamp(certificate.NotBefore)
	}
	return ""
}

func subjectOf(certificate *x509.Certificate) string {
	return pkicmp.Name(certificate.RawSubject).Quoted()
}

// Serial is a certificate's serial number as OpenSSL prints it.
func Serial(certificate *x509.Certificate) string {
	return pkicmp.Plain(fmt.Sprintf("%X", certificate.SerialNumber.Bytes()), 128)
}
