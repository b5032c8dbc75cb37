package validation

import (
	"cmp"
	"crypto/fips140"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

const minIterations = 100

var blockNames = map[v1alpha1.ProtectionType]string{
	v1alpha1.ProtectionPasswordBasedMac: "passwordBasedMac",
	v1alpha1.ProtectionPBMAC1:           "pbmac1",
	v1alpha1.ProtectionSignature:        "signature",
}

func protection(path *field.Path, p *v1alpha1.Protection) field.ErrorList {
	errs := oneBlock(path, p)
	if block := blockWithSHA1(p); block != "" && fips140.Enforced() {
		errs = append(errs, field.Forbidden(path.Child(block, "algorithm"), "SHA-1 is "+pkicmp.ErrFIPS.Error()+": use SHA-256, SHA-384 or SHA-512"))
	}
	if mac := p.PasswordBasedMac; mac != nil {
		path := path.Child("passwordBasedMac")
		errs = slices.Concat(errs,
			sharedSecret(path, &mac.SharedSecret),
			oneOf(path.Child("algorithm", "owf"), mac.Algorithm.OWF, v1alpha1.SHA1, v1alpha1.SHA256, v1alpha1.SHA384, v1alpha1.SHA512),
			hmac(path.Child("algorithm", "mac"), mac.Algorithm.MAC),
			between(path.Child("algorithm", "iterationCount"), mac.Algorithm.IterationCount, minIterations, pkicmp.MaxIterations))
	}
	if mac := p.PBMAC1; mac != nil {
		path := path.Child("pbmac1")
		errs = slices.Concat(errs,
			sharedSecret(path, &mac.SharedSecret),
			hmac(path.Child("algorithm", "prf"), mac.Algorithm.PRF),
			hmac(path.Child("algorithm", "mac"), mac.Algorithm.MAC),
			between(path.Child("algorithm", "iterationCount"), mac.Algorithm.IterationCount, minIterations, pkicmp.MaxIterations))
	}
	if signature := p.Signature; signature != nil {
		path := path.Child("signature")
		errs = slices.Concat(errs,
			secretName(path.Child("secretRef"), signature.SecretRef.Name, "the certificate and key that sign requests"),
			secretKey(path.Child("certificateKey"), signature.CertificateKey),
			secretKey(path.Child("privateKeyKey"), signature.PrivateKeyKey),
			secretKey(path.Child("chainKey"), signature.ChainKey),
			secretKey(path.Child("passwordKey"), signature.PasswordKey),
			pkcs12(path.Child("pkcs12Key"), signature))
	}
	return errs
}

func pkcs12(path *field.Path, signature *v1alpha1.SignatureProtection) field.ErrorList {
	// The defaults may have been stored before pkcs12Key was added.
	chosen := cmp.Or(signature.CertificateKey, corev1.TLSCertKey) != corev1.TLSCertKey ||
		cmp.Or(signature.PrivateKeyKey, corev1.TLSPrivateKeyKey) != corev1.TLSPrivateKeyKey
	if signature.PKCS12Key != "" && chosen {
		return field.ErrorList{field.Forbidden(path,
			"the PKCS #12 file holds the certificate and its key: remove certificateKey and privateKeyKey, or remove this field")}
	}
	return secretKey(path, signature.PKCS12Key)
}

func oneBlock(path *field.Path, p *v1alpha1.Protection) field.ErrorList {
	errs := oneOf(path.Child("type"), p.Type, v1alpha1.ProtectionPasswordBasedMac, v1alpha1.ProtectionPBMAC1, v1alpha1.ProtectionSignature)
	var present []string
	for _, block := range p.Blocks() {
		present = append(present, blockNames[block])
	}
	switch wanted := blockNames[p.Type]; {
	case wanted != "" && !slices.Contains(present, wanted):
		errs = append(errs, field.Required(path.Child(wanted),
			fmt.Sprintf("spec.protection.type is %s: add this block, or remove type to use the block that is present", p.Type)))
	case len(present) == 0:
		errs = append(errs, field.Required(path,
			"add passwordBasedMac or pbmac1 for a shared secret, or signature for a certificate, with its secretRef.name"))
	}
	if len(present) > 1 {
		errs = append(errs, field.Forbidden(path, "has "+strings.Join(present, " and ")+": keep one block, and remove the rest"))
	}
	return errs
}

func sharedSecret(path *field.Path, secret *v1alpha1.SharedSecret) field.ErrorList {
	var errs field.ErrorList
	if !secret.PerCertificate || secret.SecretRef.Name != "" {
		errs = secretName(path.Child("secretRef"), secret.SecretRef.Name, "the reference and the password")
	}
	errs = slices.Concat(errs,
		secretKey(path.Child("referenceKey"), secret.ReferenceKey),
		secretKey(path.Child("secretKey"), secret.SecretKey))
	if secret.ReferenceKey == secret.SecretKey {
		errs = append(errs, field.Invalid(path.Child("referenceKey"), shown(secret.ReferenceKey),
			"is also secretKey, so the password would be sent in the clear as the reference: keep them under two keys"))
	}
	return errs
}
