package testca

import (
	"bytes"
	"crypto/x509"
	"slices"
	"strings"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// order is what an enrollment asks for, whether in PKCS #10 or in CRMF.
type order struct {
	kind     pkicmp.BodyType
	id       int64
	template pkicmp.Template
	implicit bool
	// replaces is the certificate that a kur updates.
	replaces *x509.Certificate
}

func (o *order) response(status pkicmp.StatusInfo) *pkicmp.CertResponses {
	return &pkicmp.CertResponses{Kind: o.kind.Response(), Responses: []pkicmp.CertResponse{{ID: o.id, StatusInfo: status}}}
}

func (x *Exchange) certReqID() int64 {
	if body, ok := x.Request.Body.(*pkicmp.CertRequests); ok && len(body.Requests) > 0 {
		return body.Requests[0].ID
	}
	return x.Behavior.P10CRCertReqID
}

// requested returns the subject and the key that an enrollment asks for, without vetting it.
func requested(body pkicmp.Body) (subject pkicmp.Name, publicKey []byte) {
	switch body := body.(type) {
	case *pkicmp.PKCS10:
		if csr, err := x509.ParseCertificateRequest(body.DER); err == nil {
			return csr.RawSubject, csr.RawSubjectPublicKeyInfo
		}
	case *pkicmp.CertRequests:
		if len(body.Requests) > 0 {
			return body.Requests[0].Template.Subject, body.Requests[0].Template.PublicKey
		}
	}
	return nil, nil
}

func (x *Exchange) commonName() string {
	subject, _ := requested(x.Request.Body)
	return strings.Join(subject.Values("CN"), ",")
}

// takeOrder reads and vets the enrollment. The order is good for a response even if it is refused.
func (x *Exchange) takeOrder() (o *order, refused *refusal) {
	o = &order{kind: x.Type(), id: x.certReqID(), implicit: x.Request.Header.ImplicitConfirm()}
	switch body := x.Request.Body.(type) {
	case *pkicmp.PKCS10:
		refused = x.readPKCS10(o, body)
	case *pkicmp.CertRequests:
		refused = x.readCRMF(o, body)
	}
	switch {
	case refused != nil || o.kind == pkicmp.TypeKUR:
	case x.Behavior.RequireCommonName && x.commonName() == "":
		refused = reject(pkicmp.BadCertTemplate, "the subject has no common name").because(NoCommonName)
	case x.Behavior.Registered != nil && !slices.Contains(x.Behavior.Registered, x.commonName()):
		refused = reject(pkicmp.NotAuthorized, "the subject is not registered").because(UnregisteredSubject)
	case x.Behavior.SubjectIsSigner && x.Signer != nil && !o.template.Subject.Same(x.Signer.RawSubject):
		refused = reject(pkicmp.BadRequest, "the subject is not the one registered for this certificate")
	case x.Behavior.OneTimeSecret && !x.ca.enrollOnce(o.template.Subject):
		refused = reject(pkicmp.BadRequest, generatedText).because(SpentSecret)
	}
	return o, refused
}

func (x *Exchange) readPKCS10(o *order, body *pkicmp.PKCS10) *refusal {
	csr, err := x509.ParseCertificateRequest(body.DER)
	switch {
	case err != nil:
		return reject(pkicmp.BadDataFormat, err.Error())
	case csr.CheckSignature() != nil:
		return reject(pkicmp.BadPOP, "the CSR's signature does not verify")
	case x.Behavior.P10CRNeedsProfile && x.Request.Header.CertProfile() == "":
		return reject(pkicmp.BadCertTemplate, "no certificate profile is specified").because(NoProfileInP10CR)
	}
	o.template = pkicmp.Template{Subject: csr.RawSubject, PublicKey: csr.RawSubjectPublicKeyInfo, Extensions: csr.Extensions}
	return nil
}

func (x *Exchange) readCRMF(o *order, body *pkicmp.CertRequests) *refusal {
	if len(body.Requests) != 1 {
		return reject(pkicmp.BadRequest, "exactly one certificate may be requested")
	}
	if x.Behavior.CRMFNeedsProfile && x.Request.Header.CertProfile() == "" {
		return reject(pkicmp.BadCertTemplate, "no certificate profile is specified").because(NoProfileInCRMF)
	}
	request, rule := &body.Requests[0], x.Behavior.RAVerified
	o.template = request.Template
	if !request.RAVerified {
		if err := request.VerifyProof(); err != nil {
			return reject(pkicmp.BadPOP, err.Error())
		}
	} else if rule == RAVerifiedNever || rule == RAVerifiedIfSigned && x.Signer == nil {
		return reject(pkicmp.BadPOP, "raVerified is not allowed").because(UnwantedRAVerified)
	}
	if o.kind == pkicmp.TypeKUR {
		return x.vetKeyUpdate(o, request.OldCert)
	}
	return nil
}

// vetKeyUpdate follows RFC 9483 section 4.1.3. That the signer is valid and unrevoked is known by now.
func (x *Exchange) vetKeyUpdate(o *order, oldCert *pkicmp.CertID) *refusal {
	if x.Signer == nil {
		return reject(pkicmp.WrongIntegrity, "a kur must be signed with the certificate that it replaces")
	}
	_, isOwn := x.ca.Ledger.Certificate(x.Signer)
	oldNames, _ := pkicmp.AltNames(x.Signer.Extensions)
	names, err := pkicmp.AltNames(o.template.Extensions)
	switch {
	case !isOwn:
		return reject(pkicmp.BadCertID, "the certificate to update is from another CA")
	case oldCert == nil && x.Behavior.RequireOldCertID:
		return reject(pkicmp.BadCertID, "oldCertID is missing")
	case oldCert != nil && !identifies(*oldCert, x.Signer):
		return reject(pkicmp.BadCertID, "oldCertID is not the signer")
	case err != nil || !slices.Equal(names, oldNames) || !o.template.Subject.Same(x.Signer.RawSubject):
		return reject(pkicmp.BadCertTemplate, "a kur may change neither the subject nor the SANs")
	case x.Behavior.RefuseSameKey && bytes.Equal(o.template.PublicKey, x.Signer.RawSubjectPublicKeyInfo):
		return reject(pkicmp.BadRequest, "a kur must bring a new key")
	}
	o.replaces = x.Signer
	return nil
}

func identifies(id pkicmp.CertID, certificate *x509.Certificate) bool {
	return id.Serial != nil && id.Serial.Cmp(certificate.SerialNumber) == 0 && bytes.Equal(id.Issuer, certificate.RawIssuer)
}

func (ca *CA) enrollOnce(subject pkicmp.Name) bool {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	used := ca.enrolledSubjects[string(subject)]
	ca.enrolledSubjects[string(subject)] = true
	return !used
}
