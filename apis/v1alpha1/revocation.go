package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

const (
	// ConditionRevoked is true once a CMPRevocation's certificate is revoked or has expired.
	ConditionRevoked = "Revoked"
	// AutomaticLabel marks a CMPRevocation that the controller made. Its value is a RevocationCase.
	AutomaticLabel = "cmp-issuer.io/automatic"
	// SerialNumberAnnotation on a Certificate's CertificateRevoked Event is the serial number of that certificate.
	SerialNumberAnnotation = "cmp-issuer.io/serial-number"
)

// CMPRevocation asks the controller to have the CA revoke a certificate that has an
// IssuedCertificate and was requested in this namespace. In the namespace where cmp-issuer is
// installed, it can name any certificate of a CMPClusterIssuer. Deleting it stops further
// messages to the CA, and undoes nothing.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=cmprev,categories=cmp
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Serial",type=string,JSONPath=`.spec.serialNumber`
// +kubebuilder:printcolumn:name="Certificate",type=string,JSONPath=`.status.target.certificateName`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Revoked")].reason`
// +kubebuilder:printcolumn:name="Issuer",type=string,JSONPath=`.status.target.issuerRef.name`,priority=1
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Revoked")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type CMPRevocation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec names one certificate for good.
	// +required
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a CMPRevocation names one certificate for good, so its spec cannot change; create another under a new name"
	Spec RevocationSpec `json:"spec"`
	// Status reports what the CA said.
	// +optional
	Status RevocationStatus `json:"status,omitzero"`
}

// CMPRevocationList is a list of CMPRevocations.
// +kubebuilder:object:root=true
type CMPRevocationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []CMPRevocation `json:"items"`
}

// RevocationSpec names a certificate, and says why it is revoked.
type RevocationSpec struct {
	// SerialNumber is the certificate's, in hexadecimal and in quotation marks. Case, colons, spaces,
	// 0x and leading zeros make no difference.
	// +required
	// +kubebuilder:validation:Type=""
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == string",message="put the serial number in quotation marks: YAML has read it as a number, which changes its digits"
	// +kubebuilder:validation:XValidation:rule=`type(self) != string || size(self) <= 400 && self.matches('(?i)^[\\s\\pZ\\p{Cf}]*(serial( ?number)?\\s*[=:]\\s*)?(0x)?[0-9a-f][0-9a-f:\\s\\pZ\\p{Cf}]*$')`,message="write the serial number in hexadecimal, as openssl x509 -noout -serial or kubectl cmp list prints it"
	SerialNumber string `json:"serialNumber"`
	// Reason is the CRLReason that is sent to the CA. Default: unspecified.
	// +optional
	// +kubebuilder:default=unspecified
	Reason RevocationReason `json:"reason,omitempty"`
	// IssuerRef is needed only if the certificates of two issuers have this serial number.
	// +optional
	IssuerRef *IssuerRef `json:"issuerRef,omitempty"`
	// Fingerprint is the SHA-256 of the certificate, in hexadecimal. It is needed only if two
	// certificates of one issuer have this serial number.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9a-fA-F]{2}[: ]?){32}$')",message="write the 64 hexadecimal digits that openssl x509 -noout -fingerprint -sha256 prints, or remove this field"
	Fingerprint string `json:"fingerprint,omitempty"`
	// KeySecretName names a Secret in this namespace whose tls.crt and tls.key are the certificate and
	// its key. It is for a CA that wants that key's signature, when the Certificate's own Secret no longer holds it.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')",message="is not a Secret's name: use lower-case letters, digits, '-' and '.', with no namespace in front"
	KeySecretName string `json:"keySecretName,omitempty"`
}

// RevocationReason is a CRLReason of RFC 5280 that ends a certificate for good.
// +kubebuilder:validation:Enum=unspecified;keyCompromise;affiliationChanged;superseded;cessationOfOperation;privilegeWithdrawn
type RevocationReason string

// The values of RevocationReason.
const (
	ReasonUnspecified          RevocationReason = "unspecified"
	ReasonKeyCompromise        RevocationReason = "keyCompromise"
	ReasonAffiliationChanged   RevocationReason = "affiliationChanged"
	ReasonSuperseded           RevocationReason = "superseded"
	ReasonCessationOfOperation RevocationReason = "cessationOfOperation"
	ReasonPrivilegeWithdrawn   RevocationReason = "privilegeWithdrawn"
)

// RevocationReasonCodes gives each reason its number in RFC 5280 section 5.3.1.
var RevocationReasonCodes = map[RevocationReason]int{
	ReasonUnspecified: 0, ReasonKeyCompromise: 1, ReasonAffiliationChanged: 3, ReasonSuperseded: 4, ReasonCessationOfOperation: 5, ReasonPrivilegeWithdrawn: 9,
}

// RevocationPhase is where a CMPRevocation stands.
// +kubebuilder:validation:Enum=Pending;Revoked;Expired;Failed
type RevocationPhase string

// The values of RevocationPhase. All but Pending are final.
const (
	RevocationPending RevocationPhase = "Pending"
	RevocationRevoked RevocationPhase = "Revoked"
	RevocationExpired RevocationPhase = "Expired"
	RevocationFailed  RevocationPhase = "Failed"
)

// Final reports whether the controller has finished.
func (p RevocationPhase) Final() bool { return p != "" && p != RevocationPending }

// RevocationProtection is how a revocation request proves the right to revoke.
// +kubebuilder:validation:Enum=OwnKey;IssuerCredentials
type RevocationProtection string

// The values of RevocationProtection.
const (
	ProtectedByOwnKey            RevocationProtection = "OwnKey"
	ProtectedByIssuerCredentials RevocationProtection = "IssuerCredentials" //nolint:gosec // It is a name.
)

// RevocationStatus is the progress of a revocation. Only the controller may write it.
type RevocationStatus struct {
	// Phase is Pending until the CA has revoked the certificate, the certificate has expired, or the
	// revocation has failed for good.
	// +optional
	Phase RevocationPhase `json:"phase,omitempty"`
	// Conditions holds Revoked, whose reason and message say what the CA said or what is in the way.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Target is the certificate that the spec was found to name.
	// +optional
	Target *RevocationTarget `json:"target,omitempty"`
	// Protection is that of the latest request: the certificate's own key, or the issuer's credentials.
	// +optional
	Protection RevocationProtection `json:"protection,omitempty"`
	// AwaitsApproval is true if the CA granted the request, but its response to a repeat showed that
	// it had only queued it for approval.
	// +optional
	AwaitsApproval bool `json:"awaitsApproval,omitempty"`
	// Transaction is saved while the CA has told us to wait, so that polling resumes after a restart.
	// Its fields are those of a CMPTransaction's status.
	// +optional
	Transaction *TransactionStatus `json:"transaction,omitempty"`
}

// RevocationTarget is the certificate that a CMPRevocation names.
type RevocationTarget struct {
	// RecordName is the name of its IssuedCertificate.
	RecordName string `json:"recordName"`
	// IssuerRef is the issuer that got it.
	IssuerRef IssuerRef `json:"issuerRef"`
	// CertificateName is the cert-manager Certificate that it was requested for, if there is one.
	// +optional
	CertificateName string `json:"certificateName,omitempty"`
	// NotAfter is when it expires.
	NotAfter metav1.Time `json:"notAfter"`
}

// Inventory keeps an IssuedCertificate for every certificate that the CA returns.
type Inventory struct {
	// Retention is how long a record is kept after its certificate expires. Default: 720h.
	// +optional
	Retention Duration `json:"retention,omitempty"`
}

// AutomaticRevocation revokes certificates that are no longer used.
type AutomaticRevocation struct {
	// When lists the cases in which a certificate is revoked: Undelivered, if it was refused or its
	// request went away; Replaced, if its Certificate has moved on to a later one; Deleted, if its
	// Certificate and Secret, or its namespace, are gone.
	// +optional
	// +listType=atomic
	When []RevocationCase `json:"when,omitempty"`
	// GracePeriod is how long a case must last before it is acted on. Default: 1h.
	// +optional
	GracePeriod Duration `json:"gracePeriod,omitempty"`
}

// RevocationCase is a case in which a certificate is revoked automatically.
// +kubebuilder:validation:Enum=Undelivered;Replaced;Deleted
type RevocationCase string

// The values of RevocationCase.
const (
	CaseUndelivered RevocationCase = "Undelivered"
	CaseReplaced    RevocationCase = "Replaced"
	CaseDeleted     RevocationCase = "Deleted"
)

// DefaultRetention is the default of inventory.retention. It also applies once the issuer is gone.
const DefaultRetention Duration = "720h"

// KeepsInventory reports whether the issuer's certificates are recorded.
func (s *IssuerSpec) KeepsInventory() bool { return s.Inventory != nil || s.Revocation != nil }
