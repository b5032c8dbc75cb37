package v1alpha1

// IssuerSpec says which CA to ask, how, and whom to trust.
type IssuerSpec struct {
	// Endpoint is where the CA listens.
	// +required
	Endpoint Endpoint `json:"endpoint,omitzero"`
	// Protocol chooses the CMP operations and how strictly answers are read.
	// +required
	Protocol Protocol `json:"protocol,omitzero"`
	// Protection is how requests prove who sent them. A KUR is always signed with the
	// certificate that it replaces instead.
	// +required
	Protection Protection `json:"protection,omitzero"`
	// CMPTrust holds the anchors for the CA's answers and for the certificates it issues.
	// +required
	CMPTrust CMPTrust `json:"cmpTrust,omitzero"`
	// Transport configures HTTPS. It is separate from cmpTrust.
	// +optional
	Transport Transport `json:"transport,omitzero"`
	// Transaction limits how long and how often the CA is asked about one request.
	// +optional
	Transaction TransactionLimits `json:"transaction,omitzero"`
	// Policy says which certificates to accept.
	// +optional
	Policy Policy `json:"policy,omitzero"`
	// Rotation spreads the renewals of this issuer's Certificates over time.
	// +optional
	Rotation Rotation `json:"rotation,omitzero"`
	// CredentialNamespaces lists the namespaces whose workload keys the controller may read,
	// as KUR, IR and CR require. CMPClusterIssuer only. Whoever writes the issuer must be
	// allowed to get Secrets in each.
	// +optional
	// +listType=atomic
	CredentialNamespaces []string `json:"credentialNamespaces,omitempty"`
}

// Endpoint is where the CA listens.
type Endpoint struct {
	// URL is the CA's CMP address, http or https, path included.
	// +required
	URL string `json:"url,omitempty"`
	// RenewalURL receives KUR transactions when set. Everything else goes to url.
	// +optional
	RenewalURL string `json:"renewalUrl,omitempty"`
	// BackupURL stands in for url, only while the request has provably not been delivered.
	// +optional
	BackupURL string `json:"backupUrl,omitempty"`
	// Timeout bounds one HTTP exchange. Default: 30s.
	// +optional
	Timeout Duration `json:"timeout,omitempty"`
	// MaxResponseSize bounds one answer, in bytes, from 1024 to 10485760. Default: 1048576.
	// +optional
	MaxResponseSize *int32 `json:"maxResponseSize,omitempty"`
	// MaxConcurrentRequests bounds this issuer's HTTP exchanges at once, from 1 to 1024. Default: 64.
	// +optional
	MaxConcurrentRequests *int32 `json:"maxConcurrentRequests,omitempty"`
}

// Protocol chooses the CMP operations and how strictly answers are read.
type Protocol struct {
	// Version is the CMP version, which must be 2. Version 3 is used without being asked
	// for where a confirmation needs it. Default: 2.
	// +optional
	Version *int32 `json:"version,omitempty"`
	// Recipient is the distinguished name of the CA or RA, such as "CN=Issuing CA,O=Example".
	// Any form that OpenSSL prints will do, in either order.
	// +required
	Recipient string `json:"recipient,omitempty"`
	// Sender is the distinguished name on MAC-protected requests. Default: CN=<reference>.
	// A signed request always names its signer.
	// +optional
	Sender string `json:"sender,omitempty"`
	// InitialEnrollment gets a Certificate's first revision. P10CR forwards the CSR. IR and CR
	// read the workload's key, unless proofOfPossession is RAVerified. Default: P10CR.
	// +optional
	// +kubebuilder:validation:Enum=P10CR;IR;CR
	InitialEnrollment Operation `json:"initialEnrollment,omitempty"`
	// Renewal gets the later revisions. KUR is signed with the current certificate and reads
	// the workload's keys. Omitted: P10CR after P10CR, otherwise KUR.
	// +optional
	// +kubebuilder:validation:Enum=P10CR;KUR
	Renewal Operation `json:"renewal,omitempty"`
	// RenewalFallback says what to do when KUR is impossible because the current certificate
	// is missing, expired or unable to sign, or the names changed. Default: None.
	// +optional
	RenewalFallback RenewalFallback `json:"renewalFallback,omitempty"`
	// ProofOfPossession is how IR and CR prove that the requester holds the key. RAVerified
	// vouches for the CSR's signature and reads no workload key. Default: Signature.
	// +optional
	ProofOfPossession ProofOfPossession `json:"proofOfPossession,omitempty"`
	// RequestedValidity set to Duration sends the Certificate's duration in IR, CR and KUR.
	// P10CR cannot carry one. Default: Omit.
	// +optional
	RequestedValidity RequestedValidity `json:"requestedValidity,omitempty"`
	// Confirmation set to Implicit asks the CA to skip certConf. That saves a round trip, but
	// a request whose answer is lost cannot be sent again. Default: Explicit.
	// +optional
	Confirmation Confirmation `json:"confirmation,omitempty"`
	// ValidationProfile set to RFC9483 turns the three focused controls strict, and requires
	// digitalSignature on an answer's signer and a senderKID that matches it. Default: Interoperable.
	// +optional
	ValidationProfile ValidationProfile `json:"validationProfile,omitempty"`
	// P10CRResponseCertReqID is the certReqId required in the answer to a P10CR, -1 or 0.
	// Omitted: either, or -1 under RFC9483.
	// +optional
	P10CRResponseCertReqID *int32 `json:"p10crResponseCertReqId,omitempty"`
	// MACResponseProtection says whether a MAC-protected request may get a signed answer.
	// Omitted: AllowSignature, or Strict under RFC9483.
	// +optional
	MACResponseProtection MACResponseProtection `json:"macResponseProtection,omitempty"`
	// KURResponseCAPubs says whether the answer to a KUR may carry caPubs, which never extend
	// trust. Omitted: Accept, or RequireAbsent under RFC9483.
	// +optional
	KURResponseCAPubs KURResponseCAPubs `json:"kurResponseCaPubs,omitempty"`
	// SignatureDigest is the hash in RSA and ECDSA signatures. Omitted: SHA384 for P-384,
	// SHA512 for P-521, otherwise SHA256.
	// +optional
	SignatureDigest Digest `json:"signatureDigest,omitempty"`
	// CertProfile names the CA's certificate profile in each request.
	// +optional
	CertProfile string `json:"certProfile,omitempty"`
}

// Protection is how requests prove who sent them. Exactly one block must be present.
type Protection struct {
	// Type names the block in use. Omitted: the block that is present.
	// +optional
	Type ProtectionType `json:"type,omitempty"`
	// PasswordBasedMac protects requests with a shared secret, in the form that most CAs take.
	// +optional
	PasswordBasedMac *PasswordBasedMac `json:"passwordBasedMac,omitempty"`
	// PBMAC1 protects requests with a shared secret and PBKDF2, as RFC 9481 prefers.
	// +optional
	PBMAC1 *PBMAC1 `json:"pbmac1,omitempty"`
	// Signature protects requests with a certificate and its key.
	// +optional
	Signature *SignatureProtection `json:"signature,omitempty"`
}

// SharedSecret locates a password and the reference by which the CA knows it.
// A line end after either is ignored.
type SharedSecret struct {
	// SecretRef names the Secret that holds both.
	// +required
	SecretRef SecretRef `json:"secretRef,omitzero"`
	// ReferenceKey is the Secret's key for the reference. Default: reference.
	// +optional
	ReferenceKey string `json:"referenceKey,omitempty"`
	// SecretKey is the Secret's key for the password. Default: secret.
	// +optional
	SecretKey string `json:"secretKey,omitempty"`
}

// PasswordBasedMac is the MAC of RFC 9810 section 5.1.3.1.
type PasswordBasedMac struct {
	SharedSecret `json:",inline"`
	// Algorithm is the suite sent. It is never lowered to suit a server.
	// +optional
	Algorithm PasswordBasedMacAlgorithm `json:"algorithm,omitzero"`
}

// PasswordBasedMacAlgorithm is a PasswordBasedMac suite.
type PasswordBasedMacAlgorithm struct {
	// OWF is the hash that derives the key. Default: SHA256.
	// +optional
	OWF Digest `json:"owf,omitempty"`
	// MAC protects the message. Default: HMACSHA256.
	// +optional
	MAC HMAC `json:"mac,omitempty"`
	// IterationCount is the number of hash rounds, from 100 to 100000. Default: 1024.
	// +optional
	IterationCount *int32 `json:"iterationCount,omitempty"`
}

// PBMAC1 is the MAC of RFC 8018 section 7.1.
type PBMAC1 struct {
	SharedSecret `json:",inline"`
	// Algorithm is the suite sent. It is never lowered to suit a server.
	// +optional
	Algorithm PBMAC1Algorithm `json:"algorithm,omitzero"`
}

// PBMAC1Algorithm is a PBMAC1 suite.
type PBMAC1Algorithm struct {
	// PRF is PBKDF2's pseudorandom function. Default: HMACSHA256.
	// +optional
	PRF HMAC `json:"prf,omitempty"`
	// MAC protects the message. Default: HMACSHA256.
	// +optional
	MAC HMAC `json:"mac,omitempty"`
	// IterationCount is the number of PBKDF2 rounds, from 100 to 100000. Default: 1024.
	// +optional
	IterationCount *int32 `json:"iterationCount,omitempty"`
}

// SignatureProtection locates a certificate and its key, in PEM or DER.
type SignatureProtection struct {
	// SecretRef names the Secret that holds them.
	// +required
	SecretRef SecretRef `json:"secretRef,omitzero"`
	// CertificateKey is the Secret's key for the certificate, with its chain in any order. Default: tls.crt.
	// +optional
	CertificateKey string `json:"certificateKey,omitempty"`
	// PrivateKeyKey is the Secret's key for the unencrypted private key. Default: tls.key.
	// +optional
	PrivateKeyKey string `json:"privateKeyKey,omitempty"`
	// ChainKey is the Secret's key for further certificates to send along.
	// +optional
	ChainKey string `json:"chainKey,omitempty"`
}

// CMPTrust holds the anchors for the CA's answers and for the certificates it issues.
type CMPTrust struct {
	// CASecretRef locates the trust anchors. List both roots while one replaces the other.
	// +required
	CASecretRef SecretKeyRef `json:"caSecretRef,omitzero"`
	// SignerCertificatesSecretRef locates responders and intermediates that the server leaves
	// out of its answers. They may sign answers, but must chain to an anchor themselves.
	// +optional
	SignerCertificatesSecretRef *SecretKeyRef `json:"signerCertificatesSecretRef,omitempty"`
}

// Transport configures the connection to the CA.
type Transport struct {
	// TLS applies to https URLs.
	// +optional
	TLS *TLS `json:"tls,omitempty"`
}

// TLS applies to https URLs.
type TLS struct {
	// CASecretRef locates the anchors for the server's TLS certificate. Omitted: the public roots.
	// +optional
	CASecretRef *SecretKeyRef `json:"caSecretRef,omitempty"`
	// ClientCertificateSecretRef names a Secret with tls.crt and tls.key, for mutual TLS.
	// +optional
	ClientCertificateSecretRef *SecretRef `json:"clientCertificateSecretRef,omitempty"`
}

// TransactionLimits bound how long and how often the CA is asked about one request.
type TransactionLimits struct {
	// MaximumDuration runs from when the CA may have taken the request. Default: 24h.
	// +optional
	MaximumDuration Duration `json:"maximumDuration,omitempty"`
	// MinimumPollInterval is the least wait between polls, whatever the CA suggests. Default: 1s.
	// +optional
	MinimumPollInterval Duration `json:"minimumPollInterval,omitempty"`
	// MaximumPollInterval is the longest wait between polls, whatever the CA suggests. Default: 5m.
	// +optional
	MaximumPollInterval Duration `json:"maximumPollInterval,omitempty"`
	// MaximumPolls bounds the polls of one transaction. Omitted: only maximumDuration does.
	// +optional
	MaximumPolls *int32 `json:"maximumPolls,omitempty"`
}

// Policy says which certificates to accept.
type Policy struct {
	// GrantedModifications set to Accept takes a certificate marked grantedWithMods, or with
	// another common name or other SANs than requested. Default: Reject.
	// +optional
	GrantedModifications GrantedModifications `json:"grantedModifications,omitempty"`
}

// Rotation spreads renewals over time.
type Rotation struct {
	// Window gives each Certificate that sets neither renewBefore nor renewBeforePercentage a
	// fixed point in this part of its lifetime to renew at. An empty window means 70 to 90.
	// +optional
	Window *RotationWindow `json:"window,omitempty"`
}

// RotationWindow is a part of a certificate's lifetime, in percent.
type RotationWindow struct {
	// From is the earliest renewal, from 1 to 99. Default: 70.
	// +optional
	From *int32 `json:"from,omitempty"`
	// To is the latest renewal, from 1 to 99. Default: 90.
	// +optional
	To *int32 `json:"to,omitempty"`
}

// SecretRef names a Secret: in a CMPIssuer's namespace, or for a CMPClusterIssuer in the
// namespace where cmp-issuer is installed.
type SecretRef struct {
	// Name is the Secret's name.
	// +required
	Name string `json:"name,omitempty"`
}

// SecretKeyRef locates certificates, in PEM or DER, in a Secret.
type SecretKeyRef struct {
	// Name is the Secret's name.
	// +required
	Name string `json:"name,omitempty"`
	// Key is the Secret's key. Default: ca.crt.
	// +optional
	Key string `json:"key,omitempty"`
}
