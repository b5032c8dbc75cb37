package decode

import (
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"strings"

	"github.com/cert-manager/cert-manager/pkg/util/pki"
	"golang.org/x/crypto/cryptobyte/asn1"

	"github.com/cmp-issuer/cmp-issuer/internal/der"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

func certificate(label string, raw []byte) Field {
	id := certificateID{fmt.Sprintf("%x", sha256.Sum256(raw)), pkicmp.SerialOf(raw)}
	c, err := x509.ParseCertificate(raw)
	if err != nil {
		described := field(label, "unreadable: "+err.Error(), field("serialNumber", id.serial), dump("content", raw))
		described.certificate = id
		return described
	}
	issuer := name(c.RawIssuer)
	if string(c.RawIssuer) == string(c.RawSubject) {
		issuer = "itself"
	}
	described := field(label, name(c.RawSubject),
		field("issuer", issuer), field("serialNumber", id.serial), field("validity", validity(c.NotBefore, c.NotAfter)),
		field("publicKey", publicKey(c.RawSubjectPublicKeyInfo)), algorithm("signature", der.Value(raw).At(1)),
		field("fingerprint", "SHA-256 "+id.fingerprint), group("extensions", extensions(c.Extensions)...))
	described.certificate = id
	return described
}

// publicKey ends with the start of the key's hash, so that a certificate can be matched with its request.
func publicKey(info der.Value) string {
	if len(info) == 0 {
		return ""
	}
	kind := oidName(info.At(0, 0).OID())
	if key, err := x509.ParsePKIXPublicKey(info); err == nil {
		switch key := key.(type) {
		case *rsa.PublicKey:
			kind = fmt.Sprintf("RSA %d", key.N.BitLen())
		case *ecdsa.PublicKey:
			kind = "ECDSA " + key.Params().Name
		}
	}
	hash := sha256.Sum256(info)
	return fmt.Sprintf("%s, SHA-256 %x...", kind, hash[:8])
}

func extensions(list []pkix.Extension) (fields []Field) {
	for _, e := range limited(list) {
		described := extension(e)
		if e.Critical {
			described.Value = strings.TrimSpace(described.Value + " (critical)")
		}
		fields = append(fields, described)
	}
	return fields
}

func extension(e pkix.Extension) Field {
	label, value := oidName(e.Id.String()), der.Value(e.Value)
	var words []string
	switch label {
	case "subjectAltName":
		words, _ = pkicmp.AltNames([]pkix.Extension{e})
	case "keyUsage":
		usage, _ := pki.UnmarshalKeyUsage(e.Value)
		words = KeyUsages(usage)
	case "extKeyUsage":
		words = ExtKeyUsages([]pkix.Extension{e})
	case "basicConstraints":
		if isCA, pathLength, err := pki.UnmarshalBasicConstraints(e.Value); err == nil {
			if words = []string{fmt.Sprintf("cA %t", isCA)}; pathLength != nil {
				words = append(words, fmt.Sprintf("pathLenConstraint %d", *pathLength))
			}
		}
	case "authorityKeyIdentifier":
		if id := value.At(0); id.Tag() == asn1.Tag(0).ContextSpecific() {
			words = []string{hexadecimal(id.Content())}
		}
	case "cRLDistributionPoints", "authorityInfoAccess", "certificatePolicies":
		words = leaves(value, pkicmp.MaxDepth)
	}
	if len(words) == 0 {
		return typedValue(e.Id.String(), value)
	}
	return field(label, strings.Join(words, ", "))
}

// leaves lists the primitive values, for an extension whose structure says little.
func leaves(value der.Value, depth int) (words []string) {
	members := limited(value.Members())
	if len(members) == 0 || depth == 0 {
		return []string{primitive(value)}
	}
	for _, member := range members {
		words = append(words, leaves(member, depth-1)...)
	}
	return limited(words)
}

// KeyUsages names the bits of a key usage as RFC 5280 does.
func KeyUsages(usage x509.KeyUsage) (names []string) {
	for bit, name := range []string{
		"digitalSignature", "nonRepudiation", "keyEncipherment", "dataEncipherment", "keyAgreement", "keyCertSign", "cRLSign", "encipherOnly", "decipherOnly",
	} {
		if usage&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// ExtKeyUsages names the extended key usages among the extensions.
func ExtKeyUsages(extensions []pkix.Extension) (names []string) {
	for _, e := range extensions {
		if e.Id.Equal(pki.OIDExtensionExtendedKeyUsage) {
			for _, usage := range limited(der.Value(e.Value).Members()) {
				names = append(names, oidName(usage.OID()))
			}
		}
	}
	return names
}
