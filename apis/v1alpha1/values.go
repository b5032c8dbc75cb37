package v1alpha1

import "time"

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

// ValidationProfile is how strictly answers are read.
// +kubebuilder:validation:Enum=Interoperable;RFC9483
type ValidationProfile string

// The values of ValidationProfile.
const (
	ProfileInteroperable ValidationProfile = "Interoperable"
	ProfileRFC9483       ValidationProfile = "RFC9483"
)

// MACResponseProtection says whether a MAC-protected request may get a signed answer.
// +kubebuilder:validation:Enum=AllowSignature;Strict
type MACResponseProtection string

// The values of MACResponseProtection.
const (
	MACResponseAllowSignature MACResponseProtection = "AllowSignature"
	MACResponseStrict         MACResponseProtection = "Strict"
)

// KURResponseCAPubs says whether the answer to a KUR may carry caPubs.
// +kubebuilder:validation:Enum=Accept;RequireAbsent
type KURResponseCAPubs string

// The values of KURResponseCAPubs.
const (
	CAPubsAccept        KURResponseCAPubs = "Accept"
	CAPubsRequireAbsent KURResponseCAPubs = "RequireAbsent"
)

// Digest is a hash function.
// +kubebuilder:validation:Enum=SHA256;SHA384;SHA512
type Digest string

// The values of Digest.
const (
	SHA256 Digest = "SHA256"
	SHA384 Digest = "SHA384"
	SHA512 Digest = "SHA512"
)

// HMAC is an HMAC function.
// +kubebuilder:validation:Enum=HMACSHA256;HMACSHA384;HMACSHA512
type HMAC string

// The values of HMAC.
const (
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
