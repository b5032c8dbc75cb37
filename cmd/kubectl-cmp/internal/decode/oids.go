package decode

import "cmp"

// oidName is the dotted form of an identifier that has no name here.
func oidName(id string) string { return cmp.Or(oidNames[id], id) }

var oidNames = map[string]string{
	// RFC 9810 section 5.3.19
	"1.3.6.1.5.5.7.4.1": "caProtEncCert", "1.3.6.1.5.5.7.4.2": "signKeyPairTypes", "1.3.6.1.5.5.7.4.3": "encKeyPairTypes",
	"1.3.6.1.5.5.7.4.4": "preferredSymmAlg", "1.3.6.1.5.5.7.4.5": "caKeyUpdateInfo", "1.3.6.1.5.5.7.4.6": "currentCRL",
	"1.3.6.1.5.5.7.4.7": "unsupportedOIDs", "1.3.6.1.5.5.7.4.10": "keyPairParamReq", "1.3.6.1.5.5.7.4.11": "keyPairParamRep",
	"1.3.6.1.5.5.7.4.12": "revPassphrase", "1.3.6.1.5.5.7.4.13": "implicitConfirm", "1.3.6.1.5.5.7.4.14": "confirmWaitTime",
	"1.3.6.1.5.5.7.4.15": "origPKIMessage", "1.3.6.1.5.5.7.4.16": "suppLangTags", "1.3.6.1.5.5.7.4.17": "caCerts",
	"1.3.6.1.5.5.7.4.18": "rootCaKeyUpdate", "1.3.6.1.5.5.7.4.19": "certReqTemplate", "1.3.6.1.5.5.7.4.20": "rootCaCert",
	"1.3.6.1.5.5.7.4.21": "certProfile", "1.3.6.1.5.5.7.4.22": "crlStatusList", "1.3.6.1.5.5.7.4.23": "crls",
	"1.3.6.1.5.5.7.4.24": "kemCiphertextInfo",
	// CRMF's controls and regInfo
	"1.3.6.1.5.5.7.5.1.1": "regToken", "1.3.6.1.5.5.7.5.1.2": "authenticator", "1.3.6.1.5.5.7.5.1.3": "pkiPublicationInfo",
	"1.3.6.1.5.5.7.5.1.4": "pkiArchiveOptions", "1.3.6.1.5.5.7.5.1.5": "oldCertID", "1.3.6.1.5.5.7.5.1.6": "protocolEncrKey",
	"1.3.6.1.5.5.7.5.1.11": "algId", "1.3.6.1.5.5.7.5.1.12": "rsaKeyLen", "1.3.6.1.5.5.7.5.2.1": "utf8Pairs",
	"1.3.6.1.5.5.7.5.2.2": "certReq",
	// Attributes
	"1.2.840.113549.1.9.1": "emailAddress", "1.2.840.113549.1.9.2": "unstructuredName", "1.2.840.113549.1.9.7": "challengePassword",
	"2.5.4.3": "commonName", "2.5.4.6": "countryName", "2.5.4.10": "organizationName",
	"2.5.4.11":                   "organizationalUnitName",
	"1.2.840.113549.1.9.16.2.12": "signingCertificate", "1.2.840.113549.1.9.16.2.47": "signingCertificateV2",
	// Extensions
	"2.5.29.14": "subjectKeyIdentifier", "2.5.29.15": "keyUsage", "2.5.29.17": "subjectAltName",
	"2.5.29.18": "issuerAltName", "2.5.29.19": "basicConstraints", "2.5.29.21": "reasonCode",
	"2.5.29.30": "nameConstraints", "2.5.29.31": "cRLDistributionPoints", "2.5.29.32": "certificatePolicies",
	"2.5.29.32.0": "anyPolicy", "2.5.29.35": "authorityKeyIdentifier", "2.5.29.36": "policyConstraints",
	"2.5.29.37": "extKeyUsage", "2.5.29.37.0": "anyExtendedKeyUsage", "2.5.29.54": "inhibitAnyPolicy",
	"1.3.6.1.5.5.7.1.1": "authorityInfoAccess", "1.3.6.1.5.5.7.2.1": "cps", "1.3.6.1.5.5.7.2.2": "userNotice",
	"1.3.6.1.5.5.7.48.1": "ocsp", "1.3.6.1.5.5.7.48.2": "caIssuers",
	// Extended key usages
	"1.3.6.1.5.5.7.3.1": "serverAuth", "1.3.6.1.5.5.7.3.2": "clientAuth", "1.3.6.1.5.5.7.3.3": "codeSigning",
	"1.3.6.1.5.5.7.3.4": "emailProtection", "1.3.6.1.5.5.7.3.8": "timeStamping", "1.3.6.1.5.5.7.3.9": "OCSPSigning",
	"1.3.6.1.5.5.7.3.17": "ipsecIKE", "1.3.6.1.5.5.7.3.27": "cmcCA", "1.3.6.1.5.5.7.3.28": "cmcRA",
	"1.3.6.1.5.5.7.3.32": "cmKGA",
	// Algorithms
	"1.2.840.113549.1.1.1": "rsaEncryption", "1.2.840.113549.1.1.5": "sha1WithRSAEncryption", "1.2.840.113549.1.1.8": "mgf1",
	"1.2.840.113549.1.1.10": "RSASSA-PSS", "1.2.840.113549.1.1.11": "sha256WithRSAEncryption", "1.2.840.113549.1.1.12": "sha384WithRSAEncryption",
	"1.2.840.113549.1.1.13": "sha512WithRSAEncryption", "1.2.840.113549.1.1.14": "sha224WithRSAEncryption",
	"1.2.840.10045.2.1": "ecPublicKey", "1.2.840.10045.4.1": "ecdsa-with-SHA1", "1.2.840.10045.4.3.1": "ecdsa-with-SHA224",
	"1.2.840.10045.4.3.2": "ecdsa-with-SHA256", "1.2.840.10045.4.3.3": "ecdsa-with-SHA384", "1.2.840.10045.4.3.4": "ecdsa-with-SHA512",
	"1.3.101.112": "Ed25519", "1.3.101.113": "Ed448", "1.3.14.3.2.26": "SHA-1",
	"2.16.840.1.101.3.4.2.1": "SHA-256", "2.16.840.1.101.3.4.2.2": "SHA-384", "2.16.840.1.101.3.4.2.3": "SHA-512",
	"2.16.840.1.101.3.4.2.4": "SHA-224", "2.16.840.1.101.3.4.2.12": "SHAKE256", "2.16.840.1.101.3.4.3.17": "ML-DSA-44",
	"2.16.840.1.101.3.4.3.18": "ML-DSA-65", "2.16.840.1.101.3.4.3.19": "ML-DSA-87",
	"1.2.840.113533.7.66.13": "PasswordBasedMac", "1.2.840.113533.7.66.30": "DHBasedMac", "1.2.840.113549.1.5.12": "PBKDF2",
	"1.2.840.113549.1.5.14": "PBMAC1",
}
