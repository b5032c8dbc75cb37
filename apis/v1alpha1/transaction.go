package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// CMPTransaction is the controller's record of one request's dealings with the CA, from which it
// resumes after a restart. It is named after the request's UID and deleted with the request. It
// holds nothing from the issuer's Secrets, and no private key. It shows the last step that had
// to be saved; the outcome is on the request.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=cmptx,categories=cmp
// +kubebuilder:printcolumn:name="Request",type=string,JSONPath=`.spec.requestRef.name`
// +kubebuilder:printcolumn:name="Issuer",type=string,JSONPath=`.spec.issuerRef.name`
// +kubebuilder:printcolumn:name="Operation",type=string,JSONPath=`.spec.operation`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Transaction-ID",type=string,JSONPath=`.status.transactionID`
// +kubebuilder:printcolumn:name="Serial",type=string,JSONPath=`.status.serialNumber`,priority=1
// +kubebuilder:printcolumn:name="URL",type=string,JSONPath=`.status.url`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type CMPTransaction struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is decided before the first send. The operation never changes.
	// +required
	Spec TransactionSpec `json:"spec"`
	// Status is the progress, saved before the next message leaves.
	// +required
	Status TransactionStatus `json:"status"`
}

// CMPTransactionList is a list of CMPTransactions.
// +kubebuilder:object:root=true
type CMPTransactionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []CMPTransaction `json:"items"`
}

// Spec and status are atomic, so that the API server spends nothing on who owns each of their fields.

// TransactionSpec is decided before the first send. The operation never changes.
// +structType=atomic
type TransactionSpec struct {
	// RequestRef is the CertificateRequest or CertificateSigningRequest being served.
	RequestRef ObjectRef `json:"requestRef"`
	// IssuerRef is the issuer that serves it.
	IssuerRef ObjectRef `json:"issuerRef"`
	// Operation is the CMP request that is sent.
	// +kubebuilder:validation:Enum=P10CR;IR;CR;KUR
	Operation Operation `json:"operation"`
	// ConfigurationDigest binds the transaction to the UIDs and key material of the workload
	// Secrets that it uses. It is empty when it uses none.
	// +optional
	ConfigurationDigest string `json:"configurationDigest,omitempty"`
}

// ObjectRef identifies an object.
type ObjectRef struct {
	// Kind is the object's kind.
	Kind string `json:"kind"`
	// Name is the object's name.
	Name string `json:"name"`
	// UID is the object's UID.
	UID types.UID `json:"uid"`
}

// Phase is the last step of a transaction that had to be saved.
// +kubebuilder:validation:Enum=Sent;TurnedAway;Polling;Unverified;Untrusted;Issued;Rejecting;Failed
type Phase string

// The phases of a transaction.
const (
	// PhaseSent is saved just before the request leaves, so the CA may have it.
	PhaseSent Phase = "Sent"
	// PhaseTurnedAway means that the CA has not served the request.
	PhaseTurnedAway Phase = "TurnedAway"
	// PhasePolling means that the CA has the request and told us to wait.
	PhasePolling Phase = "Polling"
	// PhaseUnverified keeps a response that the issuer's settings do not let us accept.
	PhaseUnverified Phase = "Unverified"
	// PhaseUntrusted keeps a certificate that does not chain to cmpTrust.
	PhaseUntrusted Phase = "Untrusted"
	// PhaseIssued keeps an accepted certificate, to be confirmed and delivered.
	PhaseIssued Phase = "Issued"
	// PhaseRejecting means that we refuse the certificate and are telling the CA.
	PhaseRejecting Phase = "Rejecting"
	// PhaseFailed is final.
	PhaseFailed Phase = "Failed"
)

// TransactionStatus is the progress of a transaction.
// +structType=atomic
type TransactionStatus struct {
	// Phase is the last step that had to be saved. A transaction that went well stays at Issued,
	// or at Sent under implicit confirmation.
	Phase Phase `json:"phase"`
	// TransactionID is the CMP transaction ID in hexadecimal, as CAs log it.
	TransactionID string `json:"transactionID"`
	// IDReused is true if the request was sent under this transaction ID before, and the CA did not serve it.
	// +optional
	IDReused bool `json:"idReused,omitempty"`
	// URL is the endpoint that has, or may have, the request, without its query.
	URL string `json:"url"`
	// SentAt is when the CA may first have received the request. The issuer's maximumDuration counts from this
	// time.
	// +optional
	SentAt *metav1.Time `json:"sentAt,omitempty"`
	// MessageTime is the time in the request's header. It is saved with salt and senderNonce so that a
	// repeated request has the same bytes.
	// +optional
	MessageTime *metav1.Time `json:"messageTime,omitempty"`
	// Salt is the random salt of the MAC.
	// +optional
	Salt []byte `json:"salt,omitempty"`
	// SendCount is how often the request was sent in a way that the CA may have served. The limit is four.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4
	SendCount int32 `json:"sendCount,omitempty"`
	// RepeatAt is the earliest time at which the request may be sent again.
	// +optional
	RepeatAt *metav1.MicroTime `json:"repeatAt,omitempty"`
	// Request is the DER of the request, in a transaction that an earlier release began.
	// It is read for its time and salt, and dropped at the next write.
	// +optional
	Request []byte `json:"request,omitempty"`
	// ImplicitConfirm is true when we asked to skip certConf and the CA has not declined.
	// +optional
	ImplicitConfirm bool `json:"implicitConfirm,omitempty"`
	// SenderNonce is the nonce of the message that is about to be sent, or that awaits its response.
	// +optional
	SenderNonce []byte `json:"senderNonce,omitempty"`
	// PeerNonce is the senderNonce of the CA's last response.
	// +optional
	PeerNonce []byte `json:"peerNonce,omitempty"`
	// PeerName is the DER name that our next message is addressed to: the request's recipient, and
	// then the verified sender of the last response.
	// +optional
	PeerName []byte `json:"peerName,omitempty"`
	// CertReqID is the number by which the CA refers to the request.
	// +optional
	// +kubebuilder:validation:Minimum=-1
	// +kubebuilder:validation:Maximum=0
	CertReqID int64 `json:"certReqId,omitempty"`
	// SignerChain holds the DER certificates of the last response's signer, where chain lacks
	// them. Later responses may leave them out.
	// +optional
	// +listType=atomic
	SignerChain [][]byte `json:"signerChain,omitempty"`
	// Delay is present while the CA has told us to wait.
	// +optional
	Delay *Delay `json:"delay,omitempty"`
	// Polls counts the polls that the CA has responded to.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	Polls int32 `json:"polls,omitempty"`
	// Response is the DER of a response that cmpTrust or a setting does not let us accept. It is
	// either signed, or its MAC was verified and then left out.
	// +optional
	Response []byte `json:"answer,omitempty"`
	// Chain holds the new certificate's DER, then that of the CAs that came with it. A refused
	// certificate is not kept.
	// +optional
	// +listType=atomic
	Chain [][]byte `json:"chain,omitempty"`
	// SerialNumber is the new certificate's, in hexadecimal.
	// +optional
	SerialNumber string `json:"serialNumber,omitempty"`
	// CertHash identifies the certificate in a certConf, where chain does not hold it.
	// +optional
	CertHash []byte `json:"certHash,omitempty"`
	// CertHashAlg is the DER identifier of that hash, if the certConf has to name it.
	// +optional
	CertHashAlg []byte `json:"certHashAlg,omitempty"`
	// ReceivedAt is when the certificate arrived.
	// +optional
	ReceivedAt *metav1.MicroTime `json:"receivedAt,omitempty"`
	// ConfirmBy is the CA's confirmWaitTime, after which it may revoke an unconfirmed certificate.
	// +optional
	ConfirmBy *metav1.Time `json:"confirmBy,omitempty"`
	// ConfirmCount counts the confirmations (certConf) that may have reached the CA. It stops growing once a
	// higher number would change nothing.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	ConfirmCount int32 `json:"confirmCount,omitempty"`
	// UnverifiedCount is how many responses to those confirmations failed verification.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	UnverifiedCount int32 `json:"unverifiedCount,omitempty"`
	// Reason classifies why the transaction waits, is rejecting or has failed.
	// +optional
	Reason string `json:"reason,omitempty"`
	// Message explains reason.
	// +optional
	Message string `json:"message,omitempty"`
}

// Delay is the state of polling, for a certificate or for its confirmation.
type Delay struct {
	// CertReqID goes into each pollReq.
	// +kubebuilder:validation:Minimum=-1
	// +kubebuilder:validation:Maximum=0
	CertReqID int64 `json:"certReqId"`
	// RequestNonce is the senderNonce of the delayed message, which the final response may echo.
	RequestNonce []byte `json:"requestNonce"`
	// NextPollAt is when to ask again.
	NextPollAt metav1.MicroTime `json:"nextPollAt"`
}
