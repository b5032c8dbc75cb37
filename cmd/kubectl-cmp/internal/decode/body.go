package decode

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/crypto/cryptobyte/asn1"

	"github.com/cmp-issuer/cmp-issuer/internal/der"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

const typeNested pkicmp.BodyType = 20

// body takes from the raw value what pkicmp has no use for and passes over.
func (d *Decoder) body(body pkicmp.Body, raw der.Value) Field {
	var parts []Field
	switch body := body.(type) {
	case *pkicmp.PKCS10:
		parts = certificationRequest(body.DER)
	case *pkicmp.CertRequests:
		parts = eachOf("CertReqMsg", body.Requests, raw, certRequest)
	case *pkicmp.CertResponses:
		responses := raw.At(0)
		if responses.Tag() != asn1.SEQUENCE {
			responses = raw.At(1)
		}
		parts = slices.Concat(eachOf("response", body.Responses, responses, certResponse), each("caPubs", body.CAPubs, certificate))
	case *pkicmp.CertConfirm:
		parts = each("CertStatus", body.Statuses, certStatus)
	case *pkicmp.PollRequest:
		parts = each("certReqId", body.IDs, integer)
	case *pkicmp.PollResponse:
		parts = each("response", body.Waits, func(name string, wait pkicmp.PollWait) Field {
			return group(name, append([]Field{integer("certReqId", wait.ID), field("checkAfter", fmt.Sprintf("%d s", wait.CheckAfter))},
				each("reason", wait.Reason, freeText)...)...)
		})
	case *pkicmp.RevocationRequest:
		parts = eachOf("RevDetails", body.Revocations, raw, revocation)
	case *pkicmp.RevocationResponse:
		parts = each("result", body.Statuses, func(name string, status pkicmp.StatusInfo) Field { return group(name, statusInfo(status)...) })
		if revoked := raw.At(1); revoked.Tag() == der.Context(0) {
			parts = append(parts, each("revCerts", limited(revoked.At(0).Members()), certID)...)
		}
	case *pkicmp.General:
		parts = infos(body.Items)
	case *pkicmp.ErrorReport:
		if parts = statusInfo(body.StatusInfo); body.Code != nil {
			parts = append(parts, field("errorCode", number(raw.At(1))))
		}
		parts = append(parts, each("errorDetails", body.Details, freeText)...)
	case *pkicmp.Opaque:
		if parts = []Field{dump("content", raw)}; body.Kind == typeNested {
			parts = each("message", limited(raw.Members()), d.nested)
		}
	}
	return field("body", body.Type().String(), parts...)
}

// nested recurses no deeper than pkicmp.MaxDepth lets the outermost message nest.
func (d *Decoder) nested(name string, raw der.Value) Field {
	described, err := d.Message(name, raw)
	if err != nil {
		return field(name, "unreadable: "+err.Error())
	}
	return described
}

// eachOf is each for a parsed list and the SEQUENCE OF that it came from.
func eachOf[T any](name string, entries []T, list der.Value, describe func(name string, entry T, raw der.Value) Field) []Field {
	index := -1
	return each(name, entries, func(name string, entry T) Field {
		index++
		return describe(name, entry, list.At(index))
	})
}

func certificationRequest(raw der.Value) []Field {
	csr, err := x509.ParseCertificateRequest(raw)
	if err != nil {
		return []Field{field("error", "the CSR cannot be read: "+err.Error()), dump("content", raw)}
	}
	const extensionRequest = "1.2.840.113549.1.9.14"
	attributes := slices.DeleteFunc(raw.At(0, 3).Members(), func(attribute der.Value) bool { return attribute.At(0).OID() == extensionRequest })
	return []Field{
		field("subject", name(csr.RawSubject)), field("publicKey", publicKey(csr.RawSubjectPublicKeyInfo)),
		group("extensions", extensions(csr.Extensions)...), group("attributes", typedValues(attributes)...),
		field("signature", algorithm("", raw.At(1)).Value+", "+verdict(pkicmp.VerifyCSR(csr))),
	}
}

func certRequest(label string, request pkicmp.CertRequest, raw der.Value) Field {
	t := &request.Template
	proof, regInfo := "none", der.Value(nil)
	for _, member := range []der.Value{raw.At(1), raw.At(2)} {
		switch member.Tag() {
		case asn1.SEQUENCE:
			regInfo = member
		case der.Context(1):
			proof = "signature, " + algorithm("", request.ProofAlg).Value + ", " + verdict(request.VerifyProof())
		case der.Context(2):
			proof = "keyEncipherment"
		case der.Context(3):
			proof = "keyAgreement"
		case asn1.Tag(0).ContextSpecific():
			proof = "raVerified"
		default:
		}
	}
	template := group("certTemplate", field("serialNumber", serial(t.Serial)), field("issuer", name(t.Issuer)), field("subject", name(t.Subject)),
		field("validity", validity(t.NotBefore, t.NotAfter)), field("publicKey", publicKey(t.PublicKey)), group("extensions", extensions(t.Extensions)...))
	return group(label, integer("certReqId", request.ID), template, group("controls", typedValues(raw.At(0, 2).Members())...),
		field("popo", proof), group("regInfo", typedValues(regInfo.Members())...))
}

func certResponse(label string, response pkicmp.CertResponse, raw der.Value) Field {
	parts := append([]Field{integer("certReqId", response.ID)}, statusInfo(response.StatusInfo)...)
	for _, member := range []der.Value{raw.At(2), raw.At(3)} {
		if member.Tag() != asn1.SEQUENCE {
			parts = append(parts, field("rspInfo", octets(member.Content())))
			continue
		}
		if len(response.Certificate) > 0 {
			parts = append(parts, certificate("certificate", response.Certificate))
		} else {
			parts = append(parts, field("encryptedCert", hidden(member.At(0))))
		}
		if key := member.At(1); key.Tag() == der.Context(0) {
			parts = append(parts, field("privateKey", hidden(key)))
		}
	}
	return group(label, parts...)
}

func certStatus(label string, status pkicmp.CertStatus) Field {
	parts := []Field{integer("certReqId", status.ID), field("certHash", hexadecimal(status.Hash)), algorithm("hashAlg", status.HashAlg)}
	if status.StatusInfo == nil {
		return group(label, append(parts, field("status", "absent, which means accepted"))...)
	}
	return group(label, append(parts, statusInfo(*status.StatusInfo)...)...)
}

var crlReasons = []string{
	"unspecified", "keyCompromise", "cACompromise", "affiliationChanged", "superseded", "cessationOfOperation", "certificateHold",
	"unassigned", "removeFromCRL", "privilegeWithdrawn", "aACompromise",
}

func revocation(label string, r pkicmp.Revocation, raw der.Value) Field {
	reason := strconv.Itoa(r.Reason)
	if raw.At(1) == nil {
		reason = "absent"
	} else if r.Reason >= 0 && r.Reason < len(crlReasons) {
		reason = fmt.Sprintf("%s (%d)", crlReasons[r.Reason], r.Reason)
	}
	return group(label, field("issuer", name(r.CertID.Issuer)), field("serialNumber", serial(r.CertID.Serial)), field("reasonCode", reason))
}

func statusInfo(info pkicmp.StatusInfo) []Field {
	return append([]Field{field("status", fmt.Sprintf("%s (%d)", info.Status, int(info.Status))), field("failInfo", info.FailInfo.String())},
		each("statusString", info.Text, freeText)...)
}

func certID(label string, raw der.Value) Field {
	return group(label, field("issuer", generalName(raw.At(0))), field("serialNumber", serialOf(raw.At(1))))
}

func infos(items []pkicmp.Info) (fields []Field) {
	for _, item := range items {
		fields = append(fields, typedValue(item.Type.String(), item.Value))
	}
	return fields
}

func typedValues(pairs []der.Value) (fields []Field) {
	for _, pair := range limited(pairs) {
		fields = append(fields, typedValue(pair.At(0).OID(), pair.At(1)))
	}
	return fields
}

// typedValue describes an InfoTypeAndValue, a control or an attribute.
func typedValue(id string, value der.Value) Field {
	switch label := oidName(id); {
	case value == nil:
		return field(label, "no value")
	case pkicmp.IsSecretType(id):
		return field(label, hidden(value))
	case label == "implicitConfirm":
		return field(label, "set")
	case label == "oldCertID":
		return certID(label, value)
	case label == "caCerts":
		return group(label, each("certificate", limited(value.Members()), func(label string, raw der.Value) Field { return certificate(label, raw) })...)
	default:
		return dump(label, value)
	}
}
