package pkicmp

import (
	encasn1 "encoding/asn1"
	"time"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

var (
	oidImplicitConfirm = encasn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 4, 13}
	oidConfirmWaitTime = encasn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 4, 14}
	oidCACerts         = encasn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 4, 17}
	oidCertProfile     = encasn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 4, 21}
)

// Info is an InfoTypeAndValue. Value is DER, or empty.
type Info struct {
	Type  encasn1.ObjectIdentifier
	Value []byte
}

// ImplicitConfirmInfo asks for, or grants, implicit confirmation.
func ImplicitConfirmInfo() Info {
	return Info{Type: oidImplicitConfirm, Value: encasn1.NullBytes}
}

// ConfirmWaitTimeInfo says until when the CA waits for a certConf before it revokes the certificate.
func ConfirmWaitTimeInfo(until time.Time) Info {
	return Info{Type: oidConfirmWaitTime, Value: encode(func(b *cryptobyte.Builder) { b.AddASN1GeneralizedTime(until.UTC()) })}
}

// CertProfileInfo names the certificate profile of a request.
func CertProfileInfo(name string) Info {
	return Info{Type: oidCertProfile, Value: encode(func(b *cryptobyte.Builder) { addFreeText(b, []string{name}) })}
}

// CACertsInfo asks for the CA's certificates or, given some, supplies them.
func CACertsInfo(certificates ...[]byte) Info {
	info := Info{Type: oidCACerts}
	if len(certificates) > 0 {
		info.Value = encode(func(b *cryptobyte.Builder) { addList(b, certificates, addRaw) })
	}
	return info
}

func (i Info) marshal(b *cryptobyte.Builder) {
	b.AddASN1(asn1.SEQUENCE, func(b *cryptobyte.Builder) {
		b.AddASN1ObjectIdentifier(i.Type)
		b.AddBytes(i.Value)
	})
}

func parseInfo(input *cryptobyte.String) (info Info, err error) {
	var s cryptobyte.String
	if !input.ReadASN1(&s, asn1.SEQUENCE) || !s.ReadASN1ObjectIdentifier(&info.Type) ||
		!s.Empty() && !readAnyElement(&s, &info.Value) || !s.Empty() {
		return info, malformed("type and value")
	}
	return info, nil
}

// General is a genm or a genp.
type General struct {
	Kind  BodyType
	Items []Info
}

// Type implements Body.
func (g *General) Type() BodyType { return g.Kind }

func (g *General) marshal(b *cryptobyte.Builder) { addList(b, g.Items, Info.marshal) }

// CACerts returns the DER certificates of the caCerts item, if there are any.
func (g *General) CACerts() ([][]byte, error) {
	for _, item := range g.Items {
		if value := cryptobyte.String(item.Value); item.Type.Equal(oidCACerts) && !value.Empty() {
			return readList(&value, "caCerts", MaxCertificates, readSequence)
		}
	}
	return nil, nil
}
