package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The conditions of an issuer.
const (
	// ConditionReady is true when the spec and the credentials are usable.
	ConditionReady = "Ready"
	// ConditionReachable reports on the endpoint, and gates nothing.
	ConditionReachable = "Reachable"
	// ConditionAccepted is false while the CA refuses the issuer's requests, and gates nothing.
	ConditionAccepted = "Accepted"
	// ConditionLifetimesCapped is true once the issuing CA's own expiry cuts certificates short.
	ConditionLifetimesCapped = "LifetimesCapped"
)

// IssuerStatus reports whether an issuer is usable and the settings in effect.
type IssuerStatus struct {
	// Conditions report on the issuer. Ready says that the spec and the credentials are usable. Reachable says
	// that the endpoint responds, Accepted that the CA accepts the issuer's requests, and LifetimesCapped that
	// the issuing CA's own expiry cuts certificates short. The last three only inform, and hold no request
	// back.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Effective shows the values in use for the settings whose default depends on another field.
	// +optional
	Effective EffectiveSettings `json:"effective,omitzero"`
	// IssuingCA is the CA that signed the latest certificate.
	// +optional
	IssuingCA *IssuingCA `json:"issuingCA,omitempty"`
}

// EffectiveSettings shows the settings whose default follows another field.
type EffectiveSettings struct {
	// InitialEnrollment is the operation that gets a Certificate's first certificate.
	// +optional
	InitialEnrollment Operation `json:"initialEnrollment,omitempty"`
	// Renewal is the operation that gets its later certificates.
	// +optional
	Renewal Operation `json:"renewal,omitempty"`
	// Protection is the kind of protection on requests other than KUR.
	// +optional
	Protection ProtectionType `json:"protection,omitempty"`
	// P10CRResponseCertReqID is the certReqId that the response to a P10CR must have. If it is absent, both -1
	// and 0 are accepted.
	// +optional
	// +kubebuilder:validation:Minimum=-1
	// +kubebuilder:validation:Maximum=0
	P10CRResponseCertReqID *int32 `json:"p10crResponseCertReqId,omitempty"`
	// MACResponseProtection says whether a MAC-protected request may get a signed response.
	// +optional
	MACResponseProtection MACResponseProtection `json:"macResponseProtection,omitempty"`
	// KURResponseCAPubs says whether the response to a KUR may carry caPubs.
	// +optional
	KURResponseCAPubs KURResponseCAPubs `json:"kurResponseCaPubs,omitempty"`
}

// IssuingCA describes a CA certificate.
type IssuingCA struct {
	// Subject is the CA's name.
	Subject string `json:"subject"`
	// NotAfter is when the CA's certificate expires.
	NotAfter metav1.Time `json:"notAfter"`
}
