package problem

// Reason is the class of a Problem or an Event. Users match it in conditions, Events and metrics.
type Reason string

// Reasons that concern the issuer.
const (
	IssuerNotFound     Reason = "IssuerNotFound"
	InvalidSpec        Reason = "InvalidSpec"
	SecretNotFound     Reason = "SecretNotFound"
	ConfigMapNotFound  Reason = "ConfigMapNotFound"
	SecretForbidden    Reason = "SecretForbidden"
	InvalidCredentials Reason = "InvalidCredentials"
)

// Reasons that arise before anything is sent.
const (
	WaitingForApproval Reason = "WaitingForApproval"
	InvalidRequest     Reason = "InvalidRequest"
	NotPermitted       Reason = "NotPermitted"
	PolicyDenied       Reason = "PolicyDenied"
	Superseded         Reason = "Superseded"
	KeyAccessDenied    Reason = "KeyAccessDenied"
	KURRefused         Reason = "KURRefused"
	RenewalHeld        Reason = "RenewalHeld"
	TransactionDenied  Reason = "TransactionDenied"
	Queued             Reason = "Queued"
	Paused             Reason = "Paused"
	InternalError      Reason = "InternalError"
)

// Reasons that arise from the exchange with the CA.
const (
	Unreachable          Reason = "Unreachable"
	HTTPError            Reason = "HTTPError"
	Overloaded           Reason = "Overloaded"
	NoResponse           Reason = "NoAnswer"
	UnauthenticatedError Reason = "UnauthenticatedError"
	TurnedAway           Reason = "TurnedAway"
	WaitingForCA         Reason = "WaitingForCA"
	UnverifiedResponse   Reason = "UnverifiedAnswer"
	UntrustedCertificate Reason = "UntrustedCertificate"
	RejectedByCA         Reason = "RejectedByCA"
	CertificateRefused   Reason = "CertificateRefused"
	KeyMaterialChanged   Reason = "KeyMaterialChanged"
	TimedOut             Reason = "TimedOut"
	OutcomeUnknown       Reason = "OutcomeUnknown"
)

// Reasons of Events.
const (
	Issued          Reason = "Issued"
	RenewalFallback Reason = "RenewalFallback"
	KURAtRisk       Reason = "KURAtRisk"
	SubjectChanged  Reason = "SubjectChanged"
	SubjectKept     Reason = "SubjectKept"
	NotForTLS       Reason = "NotForTLS"
	Unconfirmed     Reason = "Unconfirmed"
	DueOnArrival    Reason = "DueOnArrival"
)
