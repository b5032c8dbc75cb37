package signer

import (
	"bytes"
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// responderUsages are cmcCA and cmcRA.
var responderUsages = []asn1.ObjectIdentifier{{1, 3, 6, 1, 5, 5, 7, 3, 27}, {1, 3, 6, 1, 5, 5, 7, 3, 28}}

// expectation is what ties an answer to our message.
type expectation struct {
	transactionID []byte
	// nonces are the senderNonces that the answer may echo.
	nonces [][]byte
	// sentWith protected our message.
	sentWith pkicmp.Protector
	// knownSigner is the chain of the transaction's last signer.
	knownSigner [][]byte
}

// mendableError is a genuine-looking answer that a change to the issuer could make acceptable.
type mendableError struct{ error }

func (e mendableError) Unwrap() error { return e.error }

func mendable(format string, args ...any) error { return mendableError{fmt.Errorf(format, args...)} }

// verify checks that an answer is the CA's answer to our message, RFC 9483 section 3.5.
// For a signed one it returns the signer's chain. Errors complete "the answer does not count: ".
func (a *Authority) verify(answer *pkicmp.Message, want expectation, now time.Time) ([]*x509.Certificate, error) {
	header, kind := &answer.Header, answer.ProtectionKind()
	switch {
	case kind == pkicmp.Unprotected:
		return nil, errors.New("it is not protected")
	case header.Version != 2 && header.Version != 3:
		return nil, fmt.Errorf("it has CMP version %d", header.Version)
	case !bytes.Equal(header.TransactionID, want.transactionID):
		return nil, errors.New("its transaction ID is not ours")
	case len(header.RecipNonce) == 0 || !slices.ContainsFunc(want.nonces, func(n []byte) bool { return bytes.Equal(n, header.RecipNonce) }):
		return nil, errors.New("its recipNonce is not the nonce that we sent")
	case len(header.SenderNonce) < 16 || len(header.SenderNonce) > 1024:
		return nil, errors.New("its senderNonce is not 16 to 1024 bytes long")
	}

	mac, sentMAC := want.sentWith.(*pkicmp.MAC)
	if kind == pkicmp.MACProtected {
		if !sentMAC {
			return nil, errors.New("it has a MAC, but our request was signed")
		}
		return nil, answer.VerifyMAC(mac.Secret)
	}
	chain, err := a.verifySigner(answer, want.knownSigner, now)
	// RFC 9810 section 5.3.21 has a CA sign its errors whatever the request's protection.
	if err == nil && sentMAC && a.Spec.Protocol.MACResponseProtection == v1alpha1.MACResponseStrict && answer.Body.Type() != pkicmp.TypeError {
		err = mendable("it is signed, but macResponseProtection: Strict (RFC 9483 section 3.2) requires the request's MAC; " +
			"have the CA answer with the MAC, or use validationProfile: Interoperable with macResponseProtection: AllowSignature")
	}
	return chain, err
}

func (a *Authority) verifySigner(answer *pkicmp.Message, knownSigner [][]byte, now time.Time) ([]*x509.Certificate, error) {
	var caPubs [][]byte
	if body, ok := answer.Body.(*pkicmp.CertResponses); ok {
		caPubs = body.CAPubs
	}
	offered := parseCandidates(answer.ExtraCerts, knownSigner, caPubs)
	claims := func(c *x509.Certificate) bool {
		return len(c.SubjectKeyId) > 0 && bytes.Equal(c.SubjectKeyId, answer.Header.SenderKID) || answer.Header.Sender.Matches(c.RawSubject)
	}
	// A bundle of anchors can be long, so only those that the header points to are tried.
	anchors := slices.DeleteFunc(slices.Clone(a.Anchors), func(c *x509.Certificate) bool { return len(a.Anchors) > 4 && !claims(c) })

	var refusal error
	for _, signer := range slices.Concat(offered, a.known(), anchors) {
		if err := answer.VerifySignature(signer.PublicKey); errors.Is(err, pkicmp.ErrSignatureMismatch) {
			continue
		} else if err != nil {
			return nil, err
		}
		// One key can have several certificates, so a refusal is not the end.
		chain, err := a.authorize(signer, offered, answer, now)
		if err == nil {
			return chain, nil
		}
		if refusal == nil {
			refusal = mendable("it is signed by %s, %w", subjectOf(signer), err)
		}
	}
	if refusal != nil {
		return nil, refusal
	}
	if slices.ContainsFunc(offered, claims) {
		return nil, fmt.Errorf("its signature does not match the certificate of its sender %s", answer.Header.Sender.Quoted())
	}
	return nil, mendable("it claims to be signed by %s, but %w", answer.Header.Sender.Quoted(), &missingIssuerError{name: answer.Header.Sender})
}

func (a *Authority) authorize(signer *x509.Certificate, offered []*x509.Certificate, answer *pkicmp.Message, now time.Time) ([]*x509.Certificate, error) {
	chain, err := a.Chain(signer, offered, now)
	if err != nil {
		return nil, fmt.Errorf("which does not chain to cmpTrust: %w", err)
	}
	if !signer.IsCA && a.responderMark(signer.RawSubject, signer.UnknownExtKeyUsage) == "" && !slices.ContainsFunc(a.responders, signer.Equal) {
		return nil, errors.New("which may not answer for the CA: it is no CA, is not the recipient and has no cmcRA or cmcCA usage; " +
			"if it is your RA, add its certificate to cmpTrust.signerCertificatesSecretRef")
	}
	if a.Spec.Protocol.ValidationProfile != v1alpha1.ProfileRFC9483 {
		return chain, nil
	}
	const wayOut = "which RFC 9483 section 3.5 requires; mend the CA, or use validationProfile: Interoperable"
	if !maySign(signer) {
		return nil, errors.New("whose key usage lacks digitalSignature, " + wayOut)
	}
	if kid := answer.Header.SenderKID; len(kid) > 0 && len(signer.SubjectKeyId) > 0 && !bytes.Equal(kid, signer.SubjectKeyId) {
		return nil, errors.New("but its senderKID does not identify that certificate, " + wayOut)
	}
	return chain, nil
}

// responderMark says what would let an end-entity certificate answer for the CA, or returns "".
func (a *Authority) responderMark(subject pkicmp.Name, usages []asn1.ObjectIdentifier) string {
	if !subject.IsEmpty() && subject.Matches(a.recipientName()) {
		return "the issuer's recipient as its subject"
	}
	for _, usage := range usages {
		if slices.ContainsFunc(responderUsages, usage.Equal) {
			return "the cmcRA or cmcCA usage"
		}
	}
	return ""
}

func maySign(certificate *x509.Certificate) bool {
	return certificate.KeyUsage == 0 || certificate.KeyUsage&x509.KeyUsageDigitalSignature != 0
}
