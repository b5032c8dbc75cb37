package pkicmp

import (
	"slices"
	"time"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

// Header is a PKIHeader, RFC 9810 section 5.1.1.
type Header struct {
	Version int
	// Sender and Recipient are directory names. Empty means the NULL-DN, and is also what
	// a GeneralName of another kind parses to.
	Sender, Recipient Name
	Time              time.Time
	// ProtectionAlg is the DER of an AlgorithmIdentifier.
	ProtectionAlg           []byte
	SenderKID, RecipKID     []byte
	TransactionID           []byte
	SenderNonce, RecipNonce []byte
	FreeText                []string
	GeneralInfo             []Info
}

// octetFields lists the OCTET STRING fields in the order of their tags, from [2].
func (h *Header) octetFields() []*[]byte {
	return []*[]byte{&h.SenderKID, &h.RecipKID, &h.TransactionID, &h.SenderNonce, &h.RecipNonce}
}

func (h *Header) marshal(b *cryptobyte.Builder) {
	b.AddASN1(asn1.SEQUENCE, func(b *cryptobyte.Builder) {
		b.AddASN1Int64(int64(h.Version))
		addDirectoryName(b, h.Sender)
		addDirectoryName(b, h.Recipient)
		if !h.Time.IsZero() {
			b.AddASN1(tagged(0), func(b *cryptobyte.Builder) { b.AddASN1GeneralizedTime(h.Time.UTC()) })
		}
		addOptional(b, tagged(1), h.ProtectionAlg)
		tag := tagged(2)
		for _, field := range h.octetFields() {
			if len(*field) > 0 {
				b.AddASN1(tag, func(b *cryptobyte.Builder) { b.AddASN1OctetString(*field) })
			}
			tag++
		}
		addTaggedList(b, tagged(7), h.FreeText, addUTF8)
		addTaggedList(b, tagged(8), h.GeneralInfo, Info.marshal)
	})
}

func parseHeader(input *cryptobyte.String) (h Header, err error) {
	var s cryptobyte.String
	switch {
	case !input.ReadASN1(&s, asn1.SEQUENCE) || !s.ReadASN1Integer(&h.Version):
		return h, malformed("header")
	case !readGeneralName(&s, &h.Sender):
		return h, malformed("sender")
	case !readGeneralName(&s, &h.Recipient):
		return h, malformed("recipient")
	case !readOptional(&s, tagged(0), func(s *cryptobyte.String) bool { return readTime(s, &h.Time) }):
		return h, malformed("messageTime")
	case !readOptional(&s, tagged(1), func(s *cryptobyte.String) bool { return readElement(s, &h.ProtectionAlg, asn1.SEQUENCE) }):
		return h, malformed("protectionAlg")
	}
	tag := tagged(2)
	for _, field := range h.octetFields() {
		if !s.ReadOptionalASN1OctetString(field, nil, tag) {
			return h, malformed("key identifier, transactionID or nonce")
		}
		tag++
	}
	if h.FreeText, err = readTaggedList(&s, tagged(7), "freeText", MaxListLength, readUTF8); err != nil {
		return h, err
	}
	if h.GeneralInfo, err = readTaggedList(&s, tagged(8), "generalInfo", MaxListLength, parseInfo); err != nil {
		return h, err
	}
	if !s.Empty() {
		return h, malformed("end of the header")
	}
	return h, nil
}

// ImplicitConfirm reports whether the header asks for, or grants, implicit confirmation.
func (h *Header) ImplicitConfirm() bool {
	return slices.ContainsFunc(h.GeneralInfo, func(info Info) bool { return info.Type.Equal(oidImplicitConfirm) })
}

// ConfirmWaitTime returns the CA's deadline for the certConf, or zero if it names none.
func (h *Header) ConfirmWaitTime() (until time.Time) {
	for _, info := range h.GeneralInfo {
		if value := cryptobyte.String(info.Value); info.Type.Equal(oidConfirmWaitTime) && readTime(&value, &until) {
			return until
		}
	}
	return time.Time{}
}

// CertProfile returns the first certificate profile that the header names.
func (h *Header) CertProfile() string {
	for _, info := range h.GeneralInfo {
		if info.Type.Equal(oidCertProfile) {
			value := cryptobyte.String(info.Value)
			// Early implementations send the name bare.
			if value.PeekASN1Tag(asn1.SEQUENCE) {
				value.ReadASN1(&value, asn1.SEQUENCE)
			}
			name, _ := readUTF8(&value)
			return name
		}
	}
	return ""
}

func addDirectoryName(b *cryptobyte.Builder, name Name) { addContent(b, tagged(4), name.der()) }

func readGeneralName(s *cryptobyte.String, name *Name) bool {
	var content cryptobyte.String
	var tag asn1.Tag
	return s.ReadAnyASN1(&content, &tag) && (tag != tagged(4) || readName(&content, name) && content.Empty())
}

func readName(s *cryptobyte.String, name *Name) bool {
	return readElement(s, (*[]byte)(name), asn1.SEQUENCE)
}

// readTime reads a UTCTime or a GeneralizedTime, which some servers give fractions of a second.
func readTime(s *cryptobyte.String, out *time.Time) bool {
	if s.PeekASN1Tag(asn1.UTCTime) {
		return s.ReadASN1UTCTime(out)
	}
	var text []byte
	if !s.ReadASN1Bytes(&text, asn1.GeneralizedTime) {
		return false
	}
	parsed, err := time.Parse("20060102150405Z0700", string(text))
	*out = parsed
	return err == nil
}
