package pkicmp

import (
	"crypto/x509/pkix"
	encasn1 "encoding/asn1"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

var oidReasonCode = encasn1.ObjectIdentifier{2, 5, 29, 21}

// RevocationRequest is an rr.
type RevocationRequest struct{ Revocations []Revocation }

// Revocation asks to revoke one certificate.
type Revocation struct {
	CertID CertID
	// Reason is a CRLReason of RFC 5280 section 5.3.1.
	Reason int
}

// Type implements Body.
func (*RevocationRequest) Type() BodyType { return TypeRR }

func (r *RevocationRequest) marshal(b *cryptobyte.Builder) {
	addList(b, r.Revocations, func(revocation Revocation, b *cryptobyte.Builder) {
		template := Template{Issuer: revocation.CertID.Issuer, Serial: revocation.CertID.Serial}
		reason := encode(func(b *cryptobyte.Builder) { b.AddASN1Enum(int64(revocation.Reason)) })
		b.AddASN1(asn1.SEQUENCE, func(b *cryptobyte.Builder) {
			template.marshal(b)
			addList(b, []pkix.Extension{{Id: oidReasonCode, Value: reason}}, addExtension)
		})
	})
}

func parseRevocation(input *cryptobyte.String) (r Revocation, err error) {
	var s cryptobyte.String
	if !input.ReadASN1(&s, asn1.SEQUENCE) {
		return r, malformed("RevDetails")
	}
	template, err := parseTemplate(&s)
	r.CertID = CertID{Issuer: template.Issuer, Serial: template.Serial}
	if err != nil || s.Empty() {
		return r, err
	}
	extensions, err := readList(&s, "crlEntryDetails", MaxListLength, parseExtension)
	for _, extension := range extensions {
		if value := cryptobyte.String(extension.Value); extension.Id.Equal(oidReasonCode) && !value.ReadASN1Enum(&r.Reason) {
			return r, malformed("reasonCode")
		}
	}
	return r, err
}

// RevocationResponse is an rp. Its optional certificate IDs and CRLs are not kept.
type RevocationResponse struct{ Statuses []StatusInfo }

// Type implements Body.
func (*RevocationResponse) Type() BodyType { return TypeRP }

func (r *RevocationResponse) marshal(b *cryptobyte.Builder) {
	b.AddASN1(asn1.SEQUENCE, func(b *cryptobyte.Builder) { addList(b, r.Statuses, StatusInfo.marshal) })
}

func parseRevocationResponse(input *cryptobyte.String) (Body, error) {
	var s cryptobyte.String
	if !input.ReadASN1(&s, asn1.SEQUENCE) {
		return nil, malformed("RevRepContent")
	}
	statuses, err := readList(&s, "status", MaxListLength, parseStatusInfo)
	return &RevocationResponse{Statuses: statuses}, err
}
