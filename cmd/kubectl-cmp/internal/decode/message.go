// Package decode describes CMP messages field by field, in the words of RFC 9810 and RFC 4211.
// It shows no MAC and no password, since its output gets pasted into tickets.
package decode

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cmp-issuer/cmp-issuer/internal/der"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
)

// Decoder describes the messages of one input after another.
type Decoder struct {
	// Password, if set, verifies MACs.
	Password []byte

	// earlier are the latest certificates seen, since a follow-up often leaves its signer out.
	earlier [][]byte
}

// Message describes one DER PKIMessage.
func (d *Decoder) Message(source string, raw []byte) (Field, error) {
	m, err := pkicmp.Parse(raw)
	if err != nil {
		return Field{}, err
	}
	header, body := der.Value(raw).At(0), der.Value(raw).At(1, 0)
	parts := slices.Concat([]Field{describeHeader(m, header), d.body(m.Body, body), d.protection(m)}, each("extraCerts", m.ExtraCerts, certificate))
	const remembered = 2 * pkicmp.MaxCertificates
	for _, extra := range m.ExtraCerts {
		if !slices.ContainsFunc(d.earlier, func(known []byte) bool { return bytes.Equal(known, extra) }) && len(extra) <= trust.MaxCertificateSize {
			d.earlier = append([][]byte{bytes.Clone(extra)}, d.earlier[:min(len(d.earlier), remembered-1)]...)
		}
	}
	return field(source, fmt.Sprintf("%s, %d bytes", headline(m.Body), len(raw)), parts...), nil
}

// headline is the body's type, with the status if it has just one.
func headline(body pkicmp.Body) string {
	var statuses []pkicmp.StatusInfo
	switch body := body.(type) {
	case *pkicmp.ErrorReport:
		statuses = append(statuses, body.StatusInfo)
	case *pkicmp.RevocationResponse:
		statuses = body.Statuses
	case *pkicmp.CertResponses:
		for _, response := range body.Responses {
			statuses = append(statuses, response.StatusInfo)
		}
	}
	if len(statuses) != 1 {
		return body.Type().String()
	}
	return fmt.Sprintf("%s (%s)", body.Type(), strings.TrimSpace(statuses[0].Status.String()+" "+statuses[0].FailInfo.String()))
}

func describeHeader(m *pkicmp.Message, raw der.Value) Field {
	h := &m.Header
	return group("header", slices.Concat([]Field{
		field("pvno", strconv.Itoa(h.Version)),
		field("sender", generalName(raw.At(1))),
		field("recipient", generalName(raw.At(2))),
		field("messageTime", timestamp(h.Time)),
		protectionAlg(m),
		field("senderKID", octets(h.SenderKID)),
		field("recipKID", octets(h.RecipKID)),
		field("transactionID", hexadecimal(h.TransactionID)),
		field("senderNonce", hexadecimal(h.SenderNonce)),
		field("recipNonce", hexadecimal(h.RecipNonce)),
	}, each("freeText", h.FreeText, freeText), []Field{group("generalInfo", infos(h.GeneralInfo)...)})...)
}

func protectionAlg(m *pkicmp.Message) Field {
	suite, err := m.MACSuite()
	if err != nil {
		return algorithm("protectionAlg", m.Header.ProtectionAlg)
	}
	salt, rounds := field("salt", hexadecimal(m.MACSalt())), field("iterationCount", strconv.Itoa(suite.Iterations))
	mac := field("mac", "HMAC-"+suite.HMAC.String())
	if !suite.PBMAC1 {
		return field("protectionAlg", "PasswordBasedMac", salt, field("owf", suite.Derivation.String()), rounds, mac)
	}
	length := field("keyLength", "")
	if suite.KeyLength > 0 {
		length.Value = strconv.Itoa(suite.KeyLength)
	}
	return field("protectionAlg", "PBMAC1 with PBKDF2", salt, rounds, length, field("prf", "HMAC-"+suite.Derivation.String()), mac)
}

func (d *Decoder) protection(m *pkicmp.Message) Field {
	size := fmt.Sprintf("%d bytes, ", len(m.Protection))
	switch kind := m.ProtectionKind(); {
	case kind == pkicmp.Unprotected && len(m.Header.ProtectionAlg) > 0:
		return field("protection", "absent, though the header names an algorithm")
	case kind == pkicmp.Unprotected:
		return field("protection", "none")
	case kind == pkicmp.Signed:
		return field("protection", "a signature of "+size+d.verifySignature(m))
	case d.Password == nil:
		return field("protection", "a MAC of "+size+"not checked without --password-file")
	}
	if err := m.VerifyMAC(d.Password); err != nil {
		return field("protection", "a MAC of "+size+"NOT valid: "+err.Error())
	}
	return field("protection", "a MAC of "+size+"valid under the password")
}

// verifySignature says who signed. Whether to trust them is another question.
func (d *Decoder) verifySignature(m *pkicmp.Message) string {
	verdict := "not checked, as the signer's certificate is not at hand"
	for i, raw := range slices.Concat(m.ExtraCerts, d.earlier) {
		signer, err := trust.ParseCertificate(raw)
		if err != nil {
			continue
		}
		where, named := fmt.Sprintf("extraCerts[%d]", i), bytes.Equal(signer.RawSubject, m.Header.Sender)
		if i >= len(m.ExtraCerts) {
			if where = "an earlier message"; !named {
				continue
			}
		}
		who := fmt.Sprintf("%s in %s", pkicmp.Name(signer.RawSubject).Quoted(), where)
		switch err := m.VerifySignature(signer.PublicKey); {
		case err == nil:
			return "valid under the key of " + who
		case !errors.Is(err, pkicmp.ErrSignatureMismatch):
			verdict = "not checked: " + err.Error()
		case named && i < len(m.ExtraCerts):
			verdict = "NOT valid under the key of its sender, " + who
		}
	}
	return verdict
}

func verdict(err error) string {
	if err != nil {
		return "NOT valid: " + err.Error()
	}
	return "valid"
}
