package ca

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

const interoperable = "fix the CA, or use validationProfile: Interoperable"

// verification is one response being checked, RFC 9483 section 3.5.
type verification struct {
	*Conversation
	message *pkicmp.Message
	state   *transaction.State
	budget  trust.Budget
	// offered are the DER certificates that the CA has sent.
	offered [][]byte
	// signerChain is the signer and the CAs above it, once the signer is authorized.
	signerChain []*x509.Certificate
}

// verify returns how far the response can be believed, and why no further. macVerified is true
// for a kept response whose MAC was checked and then removed.
func (v *verification) verify(macVerified bool) (transaction.Verification, error) {
	header, kind, mac := &v.message.Header, v.message.ProtectionKind(), v.mac()
	switch {
	case len(header.TransactionID) > 0 && !bytes.Equal(header.TransactionID, v.state.ID):
		return transaction.Foreign, errors.New("its transaction ID is not ours")
	case len(header.RecipNonce) > 0 && !v.echoesOurNonce():
		return transaction.Foreign, errors.New("its recipNonce is not the nonce that we sent")
	case kind == pkicmp.Unprotected && !macVerified:
		return transaction.Unauthenticated, errors.New("it is not protected")
	case len(header.TransactionID) == 0:
		return transaction.Unauthenticated, errors.New("it has no transaction ID")
	case len(header.RecipNonce) == 0:
		return transaction.Unauthenticated, errors.New("it has no recipNonce")
	case header.Version != 2 && header.Version != 3:
		return transaction.Unauthenticated, fmt.Errorf("it has CMP version %d", header.Version)
	case len(header.SenderNonce) > maxNonceSize:
		return transaction.Unauthenticated, fmt.Errorf("its senderNonce is over %d bytes long", maxNonceSize)
	case kind == pkicmp.MACProtected && mac == nil:
		return transaction.Unauthenticated, errors.New("it has a MAC, but our request was signed")
	case kind == pkicmp.MACProtected:
		if err := v.message.VerifyMAC(mac.Secret); err != nil {
			return transaction.Unauthenticated, err
		}
	case kind == pkicmp.Signed:
		if level, err := v.verifySigner(); err != nil {
			return level, err
		}
	}
	if err := v.checkSettings(); err != nil {
		return transaction.Unauthorized, err
	}
	return transaction.Verified, nil
}

func (v *verification) echoesOurNonce() bool {
	echoed, delay := v.message.Header.RecipNonce, v.state.Delay
	return bytes.Equal(echoed, v.state.SenderNonce) || delay != nil && bytes.Equal(echoed, delay.RequestNonce)
}

func (v *verification) verifySigner() (transaction.Verification, error) {
	header := &v.message.Header
	claimed := func(c *x509.Certificate) bool {
		return len(c.SubjectKeyId) > 0 && bytes.Equal(c.SubjectKeyId, header.SenderKID) || bytes.Equal(c.RawSubject, header.Sender)
	}
	offered := trust.Parse(v.offered)
	var refusal error
	for _, signer := range likelySigners(claimed, offered, v.Client.listed(), v.Client.Trust.Anchors.Certificates) {
		if !v.budget.SpendOn(signer, len(v.message.Raw)) {
			return transaction.Unauthenticated, trust.ErrBudget
		}
		if err := v.message.VerifySignature(signer.PublicKey); errors.Is(err, pkicmp.ErrSignatureMismatch) {
			continue
		} else if err != nil {
			return transaction.Unauthenticated, err
		}
		// One key can have several certificates, so a refusal is not the end.
		err := v.authorize(signer)
		if err == nil {
			return transaction.Verified, nil
		}
		if refusal == nil {
			refusal = fmt.Errorf("it is signed by %s, %w", pkicmp.Name(signer.RawSubject).Quoted(), err)
		}
	}
	switch {
	case refusal != nil:
		return transaction.Unauthorized, refusal
	case slices.ContainsFunc(offered, claimed):
		return transaction.Unauthenticated, fmt.Errorf("its signature does not match the certificate of its sender %s", header.Sender.Quoted())
	}
	cause := cmp.Or[error](trust.WhyUnusable(v.offered, header.Sender), &trust.MissingIssuerError{Name: header.Sender})
	return transaction.Unauthorized, fmt.Errorf("it claims to be signed by %s, but %w", header.Sender.Quoted(), cause)
}

// likelySigners lists the certificates that the header points to, and then a few others of each list.
func likelySigners(claimed func(*x509.Certificate) bool, lists ...[]*x509.Certificate) []*x509.Certificate {
	const guesses = 4
	var likely, others []*x509.Certificate
	for _, list := range lists {
		for i, certificate := range list {
			if claimed(certificate) {
				likely = append(likely, certificate)
			} else if i < guesses {
				others = append(others, certificate)
			}
		}
	}
	return append(likely, others...)
}

// authorize decides whether a signer may respond for the CA. Its error completes a sentence about the signer.
func (v *verification) authorize(signer *x509.Certificate) error {
	path := []*x509.Certificate{signer}
	if v.Client.Trust.Listed.Contains(signer) {
		if why := lifetime.NotValid(signer, v.Now()); why != "" {
			return fmt.Errorf("which is listed in cmpTrust.signerCertificatesSecretRef but %s", why)
		}
	} else {
		chain, err := v.Client.Trust.Verify(signer, v.offered, v.Now(), &v.budget)
		if err != nil && !signer.IsCA && bytes.Equal(signer.RawSubject, signer.RawIssuer) {
			return errors.New("whose certificate is self-signed; if that is your CA's gateway, add it to cmpTrust.signerCertificatesSecretRef")
		}
		if err != nil {
			return fmt.Errorf("which is not listed in cmpTrust.signerCertificatesSecretRef, and does not chain to cmpTrust: %w", err)
		}
		if !signer.IsCA && !v.Client.IsRecipient(signer.RawSubject) && !slices.ContainsFunc(signer.UnknownExtKeyUsage, pkicmp.IsResponderUsage) {
			return errors.New("which may not respond for the CA: it is no CA, is not the recipient and has no cmcRA or cmcCA usage; " +
				"if it is your RA, add its certificate to cmpTrust.signerCertificatesSecretRef")
		}
		path = chain.Certificates
	}
	switch kid := v.message.Header.SenderKID; {
	case !v.Client.Validation.RFC9483:
	case !pkicmp.MaySign(signer):
		return errors.New("whose key usage lacks digitalSignature, which RFC 9483 section 3.5 requires; " + interoperable)
	case len(kid) > 0 && len(signer.SubjectKeyId) > 0 && !bytes.Equal(kid, signer.SubjectKeyId):
		return errors.New("but its senderKID does not identify that certificate, which RFC 9483 section 3.5 requires; " + interoperable)
	}
	v.signerChain = path
	return nil
}

// IsRecipient reports whether the name is the one that the issuer addresses.
func (c *Client) IsRecipient(name pkicmp.Name) bool {
	return !name.IsEmpty() && name.Matches(c.recipientName())
}

// checkSettings applies the rules that the issuer can switch off.
func (v *verification) checkSettings() error {
	const minNonceSize = 16
	rules, body := &v.Client.Validation, v.message.Body
	if rules.RFC9483 && len(v.message.Header.SenderNonce) < minNonceSize {
		return errors.New("it has no senderNonce of 128 bits, which RFC 9483 section 3.5 requires; " + interoperable)
	}
	// RFC 9810 section 5.3.21 has a CA sign its errors whatever the request's protection.
	if rules.MACResponses && v.mac() != nil && v.message.ProtectionKind() == pkicmp.Signed && body.Type() != pkicmp.TypeError {
		return errors.New("it is signed, but macResponseProtection: Strict (RFC 9483 section 3.2) requires the request's MAC; " +
			interoperable + " with macResponseProtection: AllowSignature")
	}
	responses, ok := body.(*pkicmp.CertResponses)
	if !ok || len(responses.Responses) != 1 || responses.Responses[0].StatusInfo.Status == pkicmp.Rejection {
		return nil
	}
	if id, want := responses.Responses[0].ID, rules.P10CRCertReqID; v.state.Request == pkicmp.TypeP10CR && want != nil && id != int64(*want) {
		return fmt.Errorf("its certReqId is %d, but p10crResponseCertReqId is %d (RFC 9483 section 4.1.4 requires -1); "+
			"use validationProfile: Interoperable and leave p10crResponseCertReqId out", id, *want)
	}
	if rules.NoKUPCAPubs && responses.Kind == pkicmp.TypeKUP && len(responses.CAPubs) > 0 {
		return errors.New("it has caPubs, which kurResponseCaPubs: RequireAbsent (RFC 9483 section 4.1.3) forbids; " +
			interoperable + " with kurResponseCaPubs: Accept")
	}
	return nil
}
