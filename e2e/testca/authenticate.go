package testca

import (
	"bytes"
	"crypto/x509"
	"encoding/asn1"
	"slices"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// sha256Signatures are the DER identifiers of RSA and of ECDSA with SHA-256.
var sha256Signatures = [][]byte{
	must(asn1.Marshal(asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 1, 11})),
	must(asn1.Marshal(asn1.ObjectIdentifier{1, 2, 840, 10045, 4, 3, 2})),
}

func (x *Exchange) authenticate() (denied *refusal) {
	switch x.Request.ProtectionKind() {
	case pkicmp.MACProtected:
		denied = x.verifyMAC()
	case pkicmp.Signed:
		denied = x.verifySignature()
	default:
		denied = refuse(pkicmp.WrongIntegrity, "the request is not protected")
	}
	x.authenticated = denied == nil
	return denied
}

func (x *Exchange) verifyMAC() *refusal {
	b := &x.Behavior
	suite, err := x.Request.MACSuite()
	if err != nil {
		return refuse(pkicmp.BadAlg, err.Error())
	}
	if suite.PBMAC1 && b.NoPBMAC1 {
		return refuse(pkicmp.BadAlg, "the request cannot be processed").because(UnsupportedAlgorithm)
	}
	if b.RefuseSuite != nil {
		if failInfo := b.RefuseSuite(suite); failInfo != 0 {
			return refuse(failInfo, "the request cannot be processed").because(UnsupportedSuite)
		}
	}
	if password, ok := b.Passwords[string(x.Request.Header.SenderKID)]; ok { // The exchange has its own copy of the Behavior.
		b.Reference, b.Password = string(x.Request.Header.SenderKID), password
	}
	if string(x.Request.Header.SenderKID) != b.Reference {
		return refuse(pkicmp.BadMessageCheck, "unknown reference").because(WrongPassword)
	}
	if x.Request.VerifyMAC([]byte(b.Password)) != nil {
		return refuse(pkicmp.BadMessageCheck, "wrong shared secret").because(WrongPassword)
	}
	return nil
}

func (x *Exchange) verifySignature() *refusal {
	header := &x.Request.Header
	if x.Behavior.SHA256Only && !slices.ContainsFunc(sha256Signatures, func(id []byte) bool { return bytes.Contains(header.ProtectionAlg, id) }) {
		return refuse(pkicmp.BadAlg, "the signature algorithm is not permitted").because(UnsupportedAlgorithm)
	}
	if x.Signer = x.findSigner(); x.Signer == nil {
		return refuse(pkicmp.BadMessageCheck, "no known certificate verifies the signature")
	}
	switch {
	case !pkicmp.Name(x.Signer.RawSubject).Same(header.Sender):
		return refuse(pkicmp.BadMessageCheck, "the sender is not the signer")
	case header.SenderKID != nil && !bytes.Equal(header.SenderKID, x.Signer.SubjectKeyId):
		return refuse(pkicmp.BadMessageCheck, "senderKID is not the signer's")
	case x.Signer.KeyUsage != 0 && x.Signer.KeyUsage&x509.KeyUsageDigitalSignature == 0:
		return refuse(pkicmp.SignerNotTrusted, "the signer lacks digitalSignature")
	}
	return x.trustSigner()
}

func (x *Exchange) findSigner() *x509.Certificate {
	verifies := func(candidate *x509.Certificate) bool {
		return candidate != nil && x.Request.VerifySignature(candidate.PublicKey) == nil
	}
	for _, der := range x.Request.ExtraCerts {
		if candidate, _ := x509.ParseCertificate(der); verifies(candidate) {
			return candidate
		}
	}
	if tx := x.ca.transaction(x.TransactionID()); tx != nil && verifies(tx.signer) {
		return tx.signer
	}
	if own := x.ca.Ledger.withKeyID(x.Request.Header.SenderKID); !x.Behavior.RequireSignerInExtraCerts && verifies(own) {
		return own
	}
	return nil
}

func (x *Exchange) trustSigner() *refusal {
	// A transaction may outlast the certificate that began it.
	if tx := x.ca.transaction(x.TransactionID()); tx != nil && !IsEnrollment(x.Type()) && x.Signer.Equal(tx.signer) {
		return nil
	}
	own, isOwn := x.ca.Ledger.Certificate(x.Signer)
	switch now := time.Now(); {
	case !isOwn && x.chainsToClientRoots():
		return nil
	case !isOwn:
		return refuse(pkicmp.SignerNotTrusted, "the signer's certificate is from an unknown CA").because(UntrustedSigner)
	case own.enrolled() && x.Behavior.ListedSignersOnly:
		return refuse(pkicmp.SignerNotTrusted, "the signer is not a listed client").because(UntrustedSigner)
	case x.Type() == pkicmp.TypeRR: // The rp says what is wrong with its signer.
		return nil
	case own.Revoked || own.State == Rejected && !x.Behavior.RejectedStaysValid:
		return refuse(pkicmp.CertRevoked, "the signer's certificate is revoked").because(RevokedSigner)
	case now.Before(own.NotBefore) || now.After(own.NotAfter):
		return refuse(pkicmp.SignerNotTrusted, "the signer's certificate is not valid now")
	}
	return nil
}

func (x *Exchange) chainsToClientRoots() bool {
	if x.Behavior.ClientRoots == nil {
		return false
	}
	intermediates, _ := x509.ParseCertificates(bytes.Join(x.Request.ExtraCerts, nil))
	_, err := x.Signer.Verify(x509.VerifyOptions{
		Roots: x.Behavior.ClientRoots, Intermediates: Pool(intermediates...), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	})
	return err == nil
}

// checkHeader follows RFC 9483 section 3.5.
func (x *Exchange) checkHeader() *refusal {
	const nonceSize = 16
	b, header := &x.Behavior, &x.Request.Header
	switch {
	case header.Version != 2 && header.Version != 3:
		return refuse(pkicmp.UnsupportedVersion, "pvno must be 2 or 3")
	case len(header.TransactionID) == 0:
		return refuse(pkicmp.BadDataFormat, "transactionID is missing")
	case len(header.SenderNonce) < nonceSize:
		return refuse(pkicmp.BadSenderNonce, "senderNonce is too short")
	case b.MaxMessageAge > 0 && time.Since(header.Time).Abs() > b.MaxMessageAge:
		return refuse(pkicmp.BadTime, "messageTime is missing or too far from now").because(StaleMessage)
	case !b.IgnoreRecipient && !x.isRecipient(header.Recipient):
		return refuse(pkicmp.WrongAuthority, "unknown recipient "+header.Recipient.String()).because(WrongRecipient)
	case !b.SeparateRenewal || !IsEnrollment(x.Type()):
	case x.Type() == pkicmp.TypeKUR && x.HTTP.URL.Path != b.RenewalPath:
		return refuse(pkicmp.BadRequest, "this alias does not serve kur").because(MisplacedKUR)
	case x.Type() != pkicmp.TypeKUR && x.HTTP.URL.Path == b.RenewalPath:
		return refuse(pkicmp.BadRequest, "this alias does not serve "+x.Type().String())
	}
	return nil
}

func (x *Exchange) isRecipient(name pkicmp.Name) bool {
	for _, responder := range []*Identity{x.responder(), x.Behavior.FollowUpResponder} {
		if responder != nil && name.Matches(responder.Certificate().RawSubject) {
			return true
		}
	}
	return name.IsEmpty() || !x.Behavior.RecipientIsResponder && x.ca.hasName(name)
}
