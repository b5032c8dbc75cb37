package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// NamespaceLabel on an IssuedCertificate repeats its spec.namespace, so that one namespace's can be listed.
const NamespaceLabel = "cmp-issuer.io/namespace"

// IssuedCertificate is the record of one certificate that a CA returned to an issuer with an
// inventory. The controller writes it before the certificate is delivered, in the namespace of the
// issuer's Secrets, and deletes it inventory.retention after the certificate expires.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=cmpcert,categories=cmp
// +kubebuilder:printcolumn:name="For-Namespace",type=string,JSONPath=`.spec.namespace`
// +kubebuilder:printcolumn:name="Certificate",type=string,JSONPath=`.spec.certificate.name`
// +kubebuilder:printcolumn:name="Revision",type=integer,JSONPath=`.spec.certificate.revision`
// +kubebuilder:printcolumn:name="Issuer",type=string,JSONPath=`.spec.issuerRef.name`
// +kubebuilder:printcolumn:name="Expires",type=string,JSONPath=`.spec.notAfter`
// +kubebuilder:printcolumn:name="Undelivered",type=string,JSONPath=`.status.undelivered.reason`
// +kubebuilder:printcolumn:name="Revoked",type=string,JSONPath=`.status.revoked.reason`
// +kubebuilder:printcolumn:name="Serial",type=string,JSONPath=`.spec.serialNumber`,priority=1
// +kubebuilder:printcolumn:name="Subject",type=string,JSONPath=`.spec.subject`,priority=1
// +kubebuilder:printcolumn:name="Requester",type=string,JSONPath=`.spec.requester`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type IssuedCertificate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec identifies the certificate, and who requested it. It never changes.
	// +required
	Spec IssuedCertificateSpec `json:"spec"`
	// Status is empty for a certificate that was delivered and is not revoked. It is no
	// subresource, so a backup restores it with the record.
	// +optional
	Status IssuedCertificateStatus `json:"status,omitzero"`
}

// IssuedCertificateList is a list of IssuedCertificates.
// +kubebuilder:object:root=true
type IssuedCertificateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []IssuedCertificate `json:"items"`
}

// IssuedCertificateSpec identifies a certificate, and who requested it.
// Being atomic, it takes one line of managedFields and not one for each field.
//
// +structType=atomic
type IssuedCertificateSpec struct {
	// SerialNumber is in hexadecimal, as OpenSSL prints it.
	SerialNumber string `json:"serialNumber"`
	// Fingerprint is the SHA-256 of the certificate's DER, in hexadecimal.
	Fingerprint string `json:"fingerprint"`
	// Subject is the certificate's subject, as text.
	// +optional
	Subject string `json:"subject,omitempty"`
	// AltNames lists the subject alternative names. After the first 4 KiB, one more entry counts the rest.
	// +optional
	// +listType=atomic
	AltNames []string `json:"altNames,omitempty"`
	// NotBefore is the start of the certificate's validity.
	NotBefore metav1.Time `json:"notBefore"`
	// NotAfter is the end of the certificate's validity.
	NotAfter metav1.Time `json:"notAfter"`
	// CA is the name of the CA that signed the certificate, as text.
	// +optional
	CA string `json:"ca,omitempty"`
	// RawCA is the DER of that name, which a revocation request repeats. It is empty if the
	// certificate cannot be parsed, and so are the names; the validity is then recordedAt.
	// +optional
	RawCA []byte `json:"rawCA,omitempty"`
	// IssuerRef is the issuer that got the certificate.
	IssuerRef IssuerRef `json:"issuerRef"`
	// Namespace is that of the request. For a CertificateSigningRequest it is that of the CMPIssuer, or empty.
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// RequestRef is the CertificateRequest or CertificateSigningRequest.
	RequestRef ObjectRef `json:"requestRef"`
	// Requester is the user who made the request.
	// +optional
	Requester string `json:"requester,omitempty"`
	// Certificate is the cert-manager Certificate that the request was for, if there is one.
	// +optional
	Certificate *CertificateRef `json:"certificate,omitempty"`
	// Operation is the CMP request that was sent.
	// +optional
	Operation Operation `json:"operation,omitempty"`
	// TransactionID is the CMP transaction ID in hexadecimal, as CAs log it.
	TransactionID string `json:"transactionID"`
	// RecordedAt is when the controller made this record. Unlike creationTimestamp, it survives a restore.
	RecordedAt metav1.Time `json:"recordedAt"`
	// ClusterID is the UID of the namespace kube-system in the cluster that made this record. Only that
	// cluster revokes the certificate automatically.
	// +optional
	ClusterID types.UID `json:"clusterID,omitempty"`
}

// IssuerRef names an issuer, as a Certificate does.
type IssuerRef struct {
	// Name is the issuer's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// Kind is the issuer's kind. Omitted: either.
	// +optional
	// +kubebuilder:validation:Enum=CMPIssuer;CMPClusterIssuer
	Kind string `json:"kind,omitempty"`
	// Group may be omitted.
	// +optional
	// +kubebuilder:validation:Enum=cmp-issuer.io
	Group string `json:"group,omitempty"`
}

// CertificateRef is a cert-manager Certificate, as it was when it made a request.
type CertificateRef struct {
	// Name is the Certificate's name.
	Name string `json:"name"`
	// UID is the Certificate's UID.
	UID types.UID `json:"uid"`
	// Revision is the one that was requested.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	Revision int32 `json:"revision"`
	// SecretName is the Secret that the certificate was meant for.
	SecretName string `json:"secretName"`
}

// IssuedCertificateStatus holds what has happened to a certificate out of the ordinary.
type IssuedCertificateStatus struct {
	// Undelivered is present if the request is known not to have got the certificate.
	// +optional
	Undelivered *Undelivered `json:"undelivered,omitempty"`
	// Shared is true if the CA also returned the certificate to another request, which got it. It is
	// then never revoked automatically.
	// +optional
	Shared bool `json:"shared,omitempty"`
	// UnusedSince is when the certificate was first seen replaced or deleted. It is saved only an
	// hour into a longer revocation.gracePeriod, so that a restart does not begin that again.
	// +optional
	UnusedSince *metav1.Time `json:"unusedSince,omitempty"`
	// Revoked is present once the CA has revoked the certificate at the controller's request.
	// +optional
	Revoked *Revoked `json:"revoked,omitempty"`
}

// UndeliveredReason says why a request did not get a certificate.
// +kubebuilder:validation:Enum=Refused;Abandoned;Unverified
type UndeliveredReason string

// The values of UndeliveredReason.
const (
	// UndeliveredRefused is a certificate that is not the one requested, or whose request failed.
	UndeliveredRefused UndeliveredReason = "Refused"
	// UndeliveredAbandoned is a certificate whose request was deleted, or got another.
	UndeliveredAbandoned UndeliveredReason = "Abandoned"
	// UndeliveredUnverified is a certificate from a response that failed verification, which anyone may have sent.
	UndeliveredUnverified UndeliveredReason = "Unverified"
)

// Undelivered says why a request did not get a certificate.
type Undelivered struct {
	// Reason is Refused if the certificate is not the one requested or the request failed, Abandoned
	// if the request was deleted or got another, and Unverified if the response failed verification.
	Reason UndeliveredReason `json:"reason"`
	// Message explains reason.
	// +optional
	Message string `json:"message,omitempty"`
	// Time is when that became known.
	Time metav1.Time `json:"time"`
}

// Revoked says when and why a certificate was revoked.
type Revoked struct {
	// Reason is the one that was sent to the CA.
	Reason RevocationReason `json:"reason"`
	// Time is when the CA responded.
	Time metav1.Time `json:"time"`
	// Already is true if the CA had revoked the certificate before, perhaps for another reason.
	// +optional
	Already bool `json:"already,omitempty"`
	// By is the CMPRevocation, as namespace/name.
	// +optional
	By string `json:"by,omitempty"`
	// Case is the entry of revocation.when that caused it, if one did.
	// +optional
	Case RevocationCase `json:"case,omitempty"`
}

// Issuer names the record's issuer. A cluster issuer has no namespace.
func (c *IssuedCertificate) Issuer() types.NamespacedName {
	return IssuerKey(c.Spec.IssuerRef.Kind, c.Namespace, c.Spec.IssuerRef.Name)
}
