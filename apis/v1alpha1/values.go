package v1alpha1

import (
	"encoding/json"
	"regexp"
	"time"
)

// Duration is a length of time such as 30s, 5m or 24h.
// +kubebuilder:validation:MaxLength=32
type Duration string

// Parse returns the length of time. Duration is kept as text so that one stored mistake cannot
// stop every issuer from being decoded, and so that 24h is not rewritten as 24h0m0s.
func (d Duration) Parse() (time.Duration, error) { return time.ParseDuration(string(d)) }

// Value is Parse for a spec that has been validated.
func (d Duration) Value() time.Duration {
	value, _ := d.Parse()
	return value
}

// Operation is a CMP request that asks for a certificate.
type Operation string

// The values of Operation.
const (
	OperationP10CR Operation = "P10CR"
	OperationIR    Operation = "IR"
	OperationCR    Operation = "CR"
	OperationKUR   Operation = "KUR"
)

// RenewalFallback says what replaces an impossible KUR.
// +kubebuilder:validation:Enum=None;InitialEnrollment
type RenewalFallback string

// The values of RenewalFallback.
const (
	FallbackNone              RenewalFallback = "None"
	FallbackInitialEnrollment RenewalFallback = "InitialEnrollment"
)

// ProofOfPossession is how a CRMF request proves that the requester holds the key.
// +kubebuilder:validation:Enum=Signature;RAVerified
type ProofOfPossession string

// The values of ProofOfPossession.
const (
	ProofSignature  ProofOfPossession = "Signature"
	ProofRAVerified ProofOfPossession = "RAVerified"
)

// RequestedValidity says whether a CRMF request carries a validity.
// +kubebuilder:validation:Enum=Omit;Duration
type RequestedValidity string

// The values of RequestedValidity.
const (
	ValidityOmit     RequestedValidity = "Omit"
	ValidityDuration RequestedValidity = "Duration"
)

// Confirmation says whether a certificate is confirmed with certConf.
// +kubebuilder:validation:Enum=Explicit;Implicit
type Confirmation string

// The values of Confirmation.
const (
	ConfirmationExplicit Confirmation = "Explicit"
	ConfirmationImplicit Confirmation = "Implicit"
)

// ValidationProfile is how strictly responses are read.
// +kubebuilder:validation:Enum=Interoperable;RFC9483
type ValidationProfile string

// The values of ValidationProfile.
const (
	ProfileInteroperable ValidationProfile = "Interoperable"
	ProfileRFC9483       ValidationProfile = "RFC9483"
)

// MACResponseProtection says whether a MAC-protected request may get a signed response.
// +kubebuilder:validation:Enum=AllowSignature;Strict
type MACResponseProtection string

// The values of MACResponseProtection.
const (
	MACResponseAllowSignature MACResponseProtection = "AllowSignature"
	MACResponseStrict         MACResponseProtection = "Strict"
)

// KURResponseCAPubs says whether the response to a KUR may carry caPubs.
// +kubebuilder:validation:Enum=Accept;RequireAbsent
type KURResponseCAPubs string

// The values of KURResponseCAPubs.
const (
	CAPubsAccept        KURResponseCAPubs = "Accept"
	CAPubsRequireAbsent KURResponseCAPubs = "RequireAbsent"
)

// Digest is a hash function.
type Digest string

// The values of Digest.
const (
	SHA1   Digest = "SHA1" // only as the one-way function of a MAC
	SHA256 Digest = "SHA256"
	SHA384 Digest = "SHA384"
	SHA512 Digest = "SHA512"
)

// HMAC is an HMAC function.
// +kubebuilder:validation:Enum=HMACSHA1;HMACSHA256;HMACSHA384;HMACSHA512
type HMAC string

// The values of HMAC.
const (
	HMACSHA1   HMAC = "HMACSHA1"
	HMACSHA256 HMAC = "HMACSHA256"
	HMACSHA384 HMAC = "HMACSHA384"
	HMACSHA512 HMAC = "HMACSHA512"
)

// ProtectionType is a kind of message protection.
// +kubebuilder:validation:Enum=PasswordBasedMac;PBMAC1;Signature
type ProtectionType string

// The values of ProtectionType.
const (
	ProtectionPasswordBasedMac ProtectionType = "PasswordBasedMac"
	ProtectionPBMAC1           ProtectionType = "PBMAC1"
	ProtectionSignature        ProtectionType = "Signature"
)

// GrantedModifications says whether the CA may change what was requested.
// +kubebuilder:validation:Enum=Reject;Accept
type GrantedModifications string

// The values of GrantedModifications.
const (
	ModificationsReject GrantedModifications = "Reject"
	ModificationsAccept GrantedModifications = "Accept"
)

// Publish says which anchors a certificate's ca.crt holds.
// +kubebuilder:validation:Enum=ChainRoot;AllAnchors
type Publish string

// The values of Publish.
const (
	PublishChainRoot  Publish = "ChainRoot"
	PublishAllAnchors Publish = "AllAnchors"
)

// TLSVersion is a version of TLS. Effective turns spellings such as TLSv1.2 and VersionTLS12 into
// the constants.
type TLSVersion string

// The values of TLSVersion.
const (
	TLSVersion12 TLSVersion = "1.2"
	TLSVersion13 TLSVersion = "1.3"
)

var tlsVersionSpelling = regexp.MustCompile(`(?i)^\s*(?:version)?(?:tls)?[ _-]?v?1[._]?([23])\s*$`)

// UnmarshalJSON also takes a number, which is what YAML makes of an unquoted 1.2. Any other value
// is kept as text, for validation to refuse.
func (v *TLSVersion) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*string)(v)) != nil {
		*v = TLSVersion(data)
	}
	return nil
}

func (v TLSVersion) canonical() TLSVersion {
	return TLSVersion(tlsVersionSpelling.ReplaceAllString(string(v), "1.$1"))
}
