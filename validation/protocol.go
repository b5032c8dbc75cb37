package validation

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

const (
	exampleName          = `"CN=Issuing CA,O=Example"`
	maxCertProfileLength = 256
)

func protocol(path *field.Path, p *v1alpha1.Protocol) field.ErrorList {
	var errs field.ErrorList
	if *p.Version != 2 {
		errs = append(errs, field.Invalid(path.Child("version"), *p.Version,
			"use 2, or remove this field: version 3 is used by itself where a message needs it"))
	}
	if strings.TrimSpace(p.Recipient) == "" {
		errs = append(errs, field.Required(path.Child("recipient"), "give the CA's distinguished name, like "+exampleName))
	} else {
		errs = append(errs, distinguishedName(path.Child("recipient"), p.Recipient)...)
	}
	if p.Sender != "" {
		errs = append(errs, distinguishedName(path.Child("sender"), p.Sender)...)
	}
	if p.CertProfile != "" {
		errs = append(errs, certProfile(path.Child("certProfile"), p.CertProfile)...)
	}
	return slices.Concat(errs,
		operations(path, p),
		oneOf(path.Child("confirmation"), p.Confirmation, v1alpha1.ConfirmationExplicit, v1alpha1.ConfirmationImplicit),
		oneOf(path.Child("signatureDigest"), p.SignatureDigest, v1alpha1.SHA256, v1alpha1.SHA384, v1alpha1.SHA512),
		validationProfile(path, p),
	)
}

func certProfile(path *field.Path, name string) field.ErrorList {
	if name != "" && len(name) <= maxCertProfileLength {
		return nil
	}
	return field.ErrorList{field.Invalid(path, shown(name),
		fmt.Sprintf("give the name of the CA's profile, in at most %d bytes", maxCertProfileLength))}
}

func distinguishedName(path *field.Path, text string) field.ErrorList {
	if _, err := pkicmp.ParseName(text); err != nil {
		return field.ErrorList{field.Invalid(path, shown(text), fmt.Sprintf("is not a distinguished name like %s: %v", exampleName, err))}
	}
	return nil
}

func operations(path *field.Path, p *v1alpha1.Protocol) field.ErrorList {
	errs := slices.Concat(
		oneOf(path.Child("initialEnrollment"), p.InitialEnrollment, v1alpha1.OperationP10CR, v1alpha1.OperationIR, v1alpha1.OperationCR),
		oneOf(path.Child("renewal"), p.Renewal, v1alpha1.OperationP10CR, v1alpha1.OperationKUR, v1alpha1.OperationIR, v1alpha1.OperationCR),
		oneOf(path.Child("renewalFallback"), p.RenewalFallback, v1alpha1.FallbackNone, v1alpha1.FallbackInitialEnrollment),
		oneOf(path.Child("proofOfPossession"), p.ProofOfPossession, v1alpha1.ProofSignature, v1alpha1.ProofRAVerified),
		oneOf(path.Child("requestedValidity"), p.RequestedValidity, v1alpha1.ValidityOmit, v1alpha1.ValidityDuration),
	)
	if p.RenewalFallback == v1alpha1.FallbackInitialEnrollment {
		errs = append(errs, onlyWithKUR(path.Child("renewalFallback"), p)...)
	}
	if p.InitialEnrollment != v1alpha1.OperationP10CR || p.Renewal != v1alpha1.OperationP10CR {
		return errs
	}
	if p.ProofOfPossession == v1alpha1.ProofRAVerified {
		errs = append(errs, field.Forbidden(path.Child("proofOfPossession"),
			"this issuer sends only P10CR, which cannot be RAVerified: set spec.protocol.initialEnrollment to IR or CR, or remove this field"))
	}
	if p.RequestedValidity == v1alpha1.ValidityDuration {
		errs = append(errs, field.Forbidden(path.Child("requestedValidity"),
			"this issuer sends only P10CR, which cannot carry a validity: set spec.protocol.initialEnrollment to IR or CR, or remove this field"))
	}
	return errs
}

func onlyWithKUR(path *field.Path, p *v1alpha1.Protocol) field.ErrorList {
	if p.Renewal == v1alpha1.OperationKUR {
		return nil
	}
	return field.ErrorList{field.Forbidden(path,
		"only KUR uses it, and this issuer renews by "+shown(string(p.Renewal))+": set spec.protocol.renewal to KUR, or remove this field")}
}

func validationProfile(path *field.Path, p *v1alpha1.Protocol) field.ErrorList {
	idPath, macPath, caPubsPath := path.Child("p10crResponseCertReqId"), path.Child("macResponseProtection"), path.Child("kurResponseCaPubs")
	errs := slices.Concat(
		oneOf(path.Child("validationProfile"), p.ValidationProfile, v1alpha1.ProfileInteroperable, v1alpha1.ProfileRFC9483),
		between(idPath, p.P10CRResponseCertReqID, -1, 0),
		oneOf(macPath, p.MACResponseProtection, v1alpha1.MACResponseAllowSignature, v1alpha1.MACResponseStrict),
		oneOf(caPubsPath, p.KURResponseCAPubs, v1alpha1.CAPubsAccept, v1alpha1.CAPubsRequireAbsent),
	)
	if p.ValidationProfile != v1alpha1.ProfileRFC9483 {
		return errs
	}
	contradicts := func(path *field.Path, required string) {
		errs = append(errs, field.Forbidden(path, "validationProfile RFC9483 requires "+required+
			": remove this field, or set spec.protocol.validationProfile to Interoperable"))
	}
	if *p.P10CRResponseCertReqID == 0 {
		contradicts(idPath, "-1")
	}
	if p.MACResponseProtection == v1alpha1.MACResponseAllowSignature {
		contradicts(macPath, string(v1alpha1.MACResponseStrict))
	}
	if p.KURResponseCAPubs == v1alpha1.CAPubsAccept {
		contradicts(caPubsPath, string(v1alpha1.CAPubsRequireAbsent))
	}
	return errs
}
