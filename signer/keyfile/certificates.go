package keyfile

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

var errNoCertificate = errors.New("it holds no certificate; expected a -----BEGIN CERTIFICATE----- block")

// Certificates reads at least one certificate from PEM, DER or a PKCS #7 bundle. Other PEM blocks are skipped.
func Certificates(data []byte) ([]*x509.Certificate, error) {
	ders, err := RawCertificates(data)
	if err != nil {
		return nil, err
	}
	certificates := make([]*x509.Certificate, len(ders))
	for i, der := range ders {
		if certificates[i], err = x509.ParseCertificate(der); err != nil {
			return nil, fmt.Errorf("certificate %d cannot be read: %s", i+1, pkicmp.Plain(err.Error(), 300))
		}
	}
	return certificates, nil
}

// RawCertificates is Certificates without the parsing, for a caller that can do without some of them.
func RawCertificates(data []byte) ([][]byte, error) {
	blocks, err := decode(data, "CERTIFICATE")
	if err != nil {
		return nil, err
	}
	var ders [][]byte
	for _, block := range blocks {
		switch block.Type {
		case "TRUSTED CERTIFICATE": // OpenSSL's trust settings follow the certificate.
			ders = append(ders, splitDER(block.Bytes)[0])
		case "CERTIFICATE", "X509 CERTIFICATE", "PKCS7", "CMS", "PKCS #7 SIGNED DATA":
			// The label says little: Microsoft's CA calls a PKCS #7 bundle CERTIFICATE.
			found, err := certificatesIn(block.Bytes)
			if err != nil {
				return nil, err
			}
			ders = append(ders, found...)
		}
	}
	if len(ders) == 0 {
		return nil, errNoCertificate
	}
	return ders, nil
}

func certificatesIn(data []byte) ([][]byte, error) {
	switch formatOf(data) {
	case pkcs7Format:
		return pkcs7Certificates(data)
	case pkcs12Format:
		return nil, ErrPKCS12
	case encryptedKeyFormat:
		return nil, errNoCertificate
	default:
		return splitDER(data), nil
	}
}

// splitDER splits values that follow one another. What is left over is one more, for its parser to refuse.
func splitDER(s cryptobyte.String) (values [][]byte) {
	var value cryptobyte.String
	for rest := s; rest.ReadASN1Element(&value, asn1.SEQUENCE); s = rest {
		values = append(values, value)
	}
	if !s.Empty() || len(values) == 0 {
		values = append(values, s)
	}
	return values
}

// pkcs7Certificates reads the certificates of a SignedData (RFC 5652 section 5.1). The libraries
// for PKCS #7 refuse a whole bundle for one certificate that Go cannot parse.
func pkcs7Certificates(data []byte) ([][]byte, error) {
	var contentInfo, content, signedData, certificates cryptobyte.String
	der, ok := toDER(data)
	ok = ok && der.ReadASN1(&contentInfo, asn1.SEQUENCE) && contentInfo.SkipASN1(asn1.OBJECT_IDENTIFIER) &&
		contentInfo.ReadASN1(&content, tag0) && content.ReadASN1(&signedData, asn1.SEQUENCE) &&
		signedData.SkipASN1(asn1.INTEGER) && // version
		signedData.SkipASN1(asn1.SET) && // digestAlgorithms
		signedData.SkipASN1(asn1.SEQUENCE) && // encapContentInfo
		signedData.ReadOptionalASN1(&certificates, nil, tag0)
	if !ok {
		return nil, errors.New("its PKCS #7 bundle is damaged or cut short, or is no bundle of certificates; copy it again")
	}
	if certificates.Empty() {
		return nil, nil
	}
	return splitDER(certificates), nil
}

// ChainOf returns the key's certificate, then its issuers in order, then whatever else there is.
// Where a renewed certificate lies beside the old one, the one that lasts longer comes first.
func ChainOf(key crypto.Signer, certificates []*x509.Certificate) ([]*x509.Certificate, error) {
	var chain []*x509.Certificate
	rest := slices.SortedStableFunc(slices.Values(certificates), func(a, b *x509.Certificate) int { return b.NotAfter.Compare(a.NotAfter) })
	next := slices.IndexFunc(rest, func(c *x509.Certificate) bool { return SameKey(key.Public(), c.PublicKey) })
	if next < 0 {
		return nil, errors.New("no certificate matches the private key")
	}
	for next >= 0 {
		last := rest[next]
		chain, rest = append(chain, last), slices.DeleteFunc(rest, last.Equal)
		next = slices.IndexFunc(rest, func(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, last.RawIssuer) })
	}
	return append(chain, rest...), nil
}

// Pool holds the certificates, for verification.
func Pool(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}
