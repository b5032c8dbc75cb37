package pkicmp

import (
	"crypto"
	"crypto/sha3"
	encasn1 "encoding/asn1"
	"slices"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

var oidEd448 = encasn1.ObjectIdentifier{1, 3, 101, 113}

// CertConfirm is a certConf.
type CertConfirm struct{ Statuses []CertStatus }

// CertStatus accepts or rejects one certificate.
type CertStatus struct {
	Hash []byte
	ID   int64
	// StatusInfo is nil for a plain acceptance.
	StatusInfo *StatusInfo
	// HashAlg is the DER of an AlgorithmIdentifier. It needs version 3.
	HashAlg []byte
}

// NewCertStatus identifies a DER certificate by the hash that its signature algorithm implies
// (RFC 9481 section 3.3), or else, as for ML-DSA, by SHA-256 and says so in HashAlg. That is the choice of
// OpenSSL, whose server does not read HashAlg.
func NewCertStatus(certificate []byte, id int64) CertStatus {
	s := cryptobyte.String(certificate)
	var identifier []byte
	_ = s.ReadASN1(&s, asn1.SEQUENCE) && s.SkipASN1(asn1.SEQUENCE) && readElement(&s, &identifier, asn1.SEQUENCE)
	if scheme, err := parseSignatureScheme(identifier); err == nil && scheme.hash != 0 && !fipsForbids(scheme.hash) {
		return CertStatus{ID: id, Hash: sum(scheme.hash, certificate)}
	}
	if algorithm, err := parseAlgorithm(identifier); err == nil && algorithm.oid.Equal(oidEd448) {
		return CertStatus{ID: id, Hash: sha3.SumSHAKE256(certificate, 64)}
	}
	return CertStatus{ID: id, Hash: sum(crypto.SHA256, certificate), HashAlg: hashIdentifier(crypto.SHA256)}
}

// Version is the lowest CMP version that can carry the confirmation.
func (c *CertConfirm) Version() int {
	if slices.ContainsFunc(c.Statuses, func(s CertStatus) bool { return s.HashAlg != nil }) {
		return 3
	}
	return 2
}

// Type implements Body.
func (*CertConfirm) Type() BodyType { return TypeCertConf }

func (c *CertConfirm) marshal(b *cryptobyte.Builder) { addList(b, c.Statuses, CertStatus.marshal) }

func (c CertStatus) marshal(b *cryptobyte.Builder) {
	b.AddASN1(asn1.SEQUENCE, func(b *cryptobyte.Builder) {
		b.AddASN1OctetString(c.Hash)
		b.AddASN1Int64(c.ID)
		if c.StatusInfo != nil {
			c.StatusInfo.marshal(b)
		}
		addOptional(b, tagged(0), c.HashAlg)
	})
}

func parseCertStatus(input *cryptobyte.String) (c CertStatus, err error) {
	var s cryptobyte.String
	if !input.ReadASN1(&s, asn1.SEQUENCE) || !s.ReadASN1Bytes(&c.Hash, asn1.OCTET_STRING) || !s.ReadASN1Integer(&c.ID) {
		return c, malformed("CertStatus")
	}
	if s.PeekASN1Tag(asn1.SEQUENCE) {
		info, err := parseStatusInfo(&s)
		if err != nil {
			return c, err
		}
		c.StatusInfo = &info
	}
	if !readOptional(&s, tagged(0), func(s *cryptobyte.String) bool { return readElement(s, &c.HashAlg, asn1.SEQUENCE) }) {
		return c, malformed("hashAlg")
	}
	return c, nil
}

// Confirmed is a pkiconf.
type Confirmed struct{}

// Type implements Body.
func (*Confirmed) Type() BodyType { return TypePKIConf }

func (*Confirmed) marshal(b *cryptobyte.Builder) { b.AddASN1NULL() }
