package pkicmp

import (
	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

// CertResponses is an ip, a cp or a kup.
type CertResponses struct {
	Kind BodyType
	// CAPubs are DER certificates.
	CAPubs    [][]byte
	Responses []CertResponse
}

// CertResponse is the response to one request.
type CertResponse struct {
	ID         int64
	StatusInfo StatusInfo
	// Certificate is DER. It is empty if the CA sent none, or only an encrypted one.
	Certificate []byte
}

// Type implements Body.
func (c *CertResponses) Type() BodyType { return c.Kind }

func (c *CertResponses) marshal(b *cryptobyte.Builder) {
	b.AddASN1(asn1.SEQUENCE, func(b *cryptobyte.Builder) {
		addTaggedList(b, tagged(1), c.CAPubs, addRaw)
		addList(b, c.Responses, CertResponse.marshal)
	})
}

func parseCertResponses(kind BodyType, input *cryptobyte.String) (Body, error) {
	var s cryptobyte.String
	if !input.ReadASN1(&s, asn1.SEQUENCE) {
		return nil, malformed("CertRepMessage")
	}
	body := &CertResponses{Kind: kind}
	var err error
	if body.CAPubs, err = readTaggedList(&s, tagged(1), "caPubs", MaxCertificates, readSequence); err != nil {
		return nil, err
	}
	body.Responses, err = readList(&s, "response", MaxListLength, parseCertResponse)
	return body, err
}

func (r CertResponse) marshal(b *cryptobyte.Builder) {
	b.AddASN1(asn1.SEQUENCE, func(b *cryptobyte.Builder) {
		b.AddASN1Int64(r.ID)
		r.StatusInfo.marshal(b)
		if len(r.Certificate) > 0 {
			b.AddASN1(asn1.SEQUENCE, func(b *cryptobyte.Builder) { addContent(b, tagged(0), r.Certificate) })
		}
	})
}

func parseCertResponse(input *cryptobyte.String) (r CertResponse, err error) {
	var s, pair cryptobyte.String
	if !input.ReadASN1(&s, asn1.SEQUENCE) || !s.ReadASN1Integer(&r.ID) {
		return r, malformed("CertResponse")
	}
	if r.StatusInfo, err = parseStatusInfo(&s); err != nil {
		return r, err
	}
	// Only the first member of CertifiedKeyPair is the certificate: privateKey has the same tag.
	if !s.ReadOptionalASN1(&pair, nil, asn1.SEQUENCE) ||
		!readOptional(&pair, tagged(0), func(s *cryptobyte.String) bool { return readElement(s, &r.Certificate, asn1.SEQUENCE) }) {
		return r, malformed("certifiedKeyPair")
	}
	return r, nil
}
