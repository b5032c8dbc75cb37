package pkicmp

import (
	"fmt"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

// BodyType is the number of a PKIBody alternative, RFC 9810 section 5.1.2.
type BodyType uint8

// The bodies that this package decodes. Any other becomes an [Opaque].
const (
	TypeIR       BodyType = 0
	TypeIP       BodyType = 1
	TypeCR       BodyType = 2
	TypeCP       BodyType = 3
	TypeP10CR    BodyType = 4
	TypeKUR      BodyType = 7
	TypeKUP      BodyType = 8
	TypeRR       BodyType = 11
	TypeRP       BodyType = 12
	TypePKIConf  BodyType = 19
	TypeGenM     BodyType = 21
	TypeGenP     BodyType = 22
	TypeError    BodyType = 23
	TypeCertConf BodyType = 24
	TypePollReq  BodyType = 25
	TypePollRep  BodyType = 26
)

var bodyNames = [...]string{
	"ir", "ip", "cr", "cp", "p10cr", "popdecc", "popdecr", "kur", "kup", "krr", "krp", "rr", "rp", "ccr", "ccp",
	"ckuann", "cann", "rann", "crlann", "pkiconf", "nested", "genm", "genp", "error", "certConf", "pollReq", "pollRep",
}

func (t BodyType) String() string {
	if int(t) < len(bodyNames) {
		return bodyNames[t]
	}
	return fmt.Sprintf("body %d", uint8(t))
}

// Response is the type of the regular response to a request of type t.
func (t BodyType) Response() BodyType {
	switch t {
	case TypeP10CR:
		return TypeCP
	case TypeCertConf:
		return TypePKIConf
	default:
		return t + 1
	}
}

// Body is the content of a message.
type Body interface {
	Type() BodyType
	marshal(b *cryptobyte.Builder)
}

// Opaque is a body that is carried but not decoded. A nested message is one, so parsing never recurses.
type Opaque struct {
	Kind BodyType
	DER  []byte
}

// Type implements Body.
func (o *Opaque) Type() BodyType { return o.Kind }

func (o *Opaque) marshal(b *cryptobyte.Builder) { b.AddBytes(o.DER) }

// PKCS10 is a p10cr: a certification request, untouched.
type PKCS10 struct{ DER []byte }

// Type implements Body.
func (*PKCS10) Type() BodyType { return TypeP10CR }

func (p *PKCS10) marshal(b *cryptobyte.Builder) { b.AddBytes(p.DER) }

func parseBody(input *cryptobyte.String) (Body, error) {
	var s cryptobyte.String
	var tag asn1.Tag
	if !input.ReadAnyASN1(&s, &tag) || tag&0xe0 != tagged(0) {
		return nil, malformed("body")
	}
	kind := BodyType(tag & 0x1f)
	body, err := parseContent(kind, &s)
	if err == nil && !s.Empty() {
		err = malformed("end of the body")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", kind, err)
	}
	return body, nil
}

func parseContent(kind BodyType, s *cryptobyte.String) (Body, error) {
	switch kind {
	case TypeIR, TypeCR, TypeKUR:
		requests, err := readList(s, "CertReqMessages", MaxListLength, parseCertRequest)
		return &CertRequests{Kind: kind, Requests: requests}, err
	case TypeP10CR:
		der, err := readSequence(s)
		return &PKCS10{DER: der}, err
	case TypeIP, TypeCP, TypeKUP:
		return parseCertResponses(kind, s)
	case TypeCertConf:
		statuses, err := readList(s, "CertConfirmContent", MaxListLength, parseCertStatus)
		return &CertConfirm{Statuses: statuses}, err
	case TypePKIConf:
		if !s.SkipASN1(asn1.NULL) {
			return nil, malformed("PKIConfirmContent")
		}
		return &Confirmed{}, nil
	case TypePollReq:
		ids, err := readList(s, "PollReqContent", MaxListLength, parsePollID)
		return &PollRequest{IDs: ids}, err
	case TypePollRep:
		waits, err := readList(s, "PollRepContent", MaxListLength, parsePollWait)
		return &PollResponse{Waits: waits}, err
	case TypeRR:
		revocations, err := readList(s, "RevReqContent", MaxListLength, parseRevocation)
		return &RevocationRequest{Revocations: revocations}, err
	case TypeRP:
		return parseRevocationResponse(s)
	case TypeGenM, TypeGenP:
		items, err := readList(s, "GenMsgContent", MaxListLength, parseInfo)
		return &General{Kind: kind, Items: items}, err
	case TypeError:
		return parseErrorReport(s)
	default:
		opaque := &Opaque{Kind: kind, DER: *s}
		*s = nil
		return opaque, nil
	}
}
