package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The schema bounds each number to what its Go type holds, since the API server would store a larger
// one that no client can decode. Package validation has the ranges that make sense.

// CertProfileAnnotation on a Certificate chooses one of the issuer's policy.certProfiles.
const CertProfileAnnotation = "cmp-issuer.io/cert-profile"

// CredentialsKey is an annotation on a Certificate that names the Secret with its own password. As a label
// with the value "true" on that Secret, it allows this use.
const CredentialsKey = "cmp-issuer.io/credentials" //nolint:gosec // It is a name.

// IssuerSpec says which CA to ask, how, and whom to trust.
type IssuerSpec struct {
	// Endpoint is where the CA listens.
	// +required
	Endpoint Endpoint `json:"endpoint,omitzero"`
	// Protocol chooses the CMP operations, and how strictly the CA's responses are checked.
	// +required
	Protocol Protocol `json:"protocol,omitzero"`
	// Protection holds the credentials with which requests prove who sent them. A key update (KUR) does not
	// use them, because it is signed with the certificate that it replaces.
	// +required
	Protection Protection `json:"protection,omitzero"`
	// CMPTrust holds the trust anchors, usually your root certificate. The CA's signed responses and the
	// certificates that it issues must chain to one of them.
	// +required
	CMPTrust CMPTrust `json:"cmpTrust,omitzero"`
	// Transport configures HTTPS, which has its own trust anchors and does not use cmpTrust.
	// +optional
	Transport Transport `json:"transport,omitzero"`
	// Transaction limits how long and how often the CA is asked about one request.
	// +optional
	Transaction TransactionLimits `json:"transaction,omitzero"`
	// Policy says what may be requested, and which certificates to accept.
	// +optional
	Policy Policy `json:"policy,omitzero"`
	// Inventory keeps an IssuedCertificate for every certificate that the CA returns. An empty
	// block turns it on.
	// +optional
	Inventory *Inventory `json:"inventory,omitempty"`
	// Revocation revokes certificates that are no longer used. It implies inventory.
	// +optional
	Revocation *AutomaticRevocation `json:"revocation,omitempty"`
	// Rotation spreads the renewals of this issuer's Certificates over time.
	// +optional
	Rotation Rotation `json:"rotation,omitzero"`
	// CredentialNamespaces lists the namespaces in which the controller may read the private keys of
	// Certificates, which the operations KUR, IR and CR need. Only a CMPClusterIssuer may set it. Whoever
	// creates or edits the issuer must be allowed to get Secrets in each of these namespaces.
	// +optional
	// +listType=atomic
	CredentialNamespaces []string `json:"credentialNamespaces,omitempty"`

	// Mistyped is set by decoding, and makes the spec invalid.
	Mistyped *MistypedField `json:"-"`
}

// Endpoint is where the CA listens.
type Endpoint struct {
	// URL is the http or https address of the CA's CMP service, including its path.
	// +required
	URL string `json:"url,omitempty"`
	// RenewalURL is the address for key updates (KUR), if the CA takes those elsewhere. All other requests go
	// to url.
	// +optional
	RenewalURL string `json:"renewalUrl,omitempty"`
	// BackupURL is used in place of url when it is certain that a request did not reach url, so that two
	// servers never get the same request.
	// +optional
	BackupURL string `json:"backupUrl,omitempty"`
	// Timeout is the longest time that one HTTP exchange may take. A value over 10m is treated as 10m.
	// Default: 30s.
	// +optional
	Timeout Duration `json:"timeout,omitempty"`
	// MaxResponseSize is the largest response that is accepted, in bytes, from 1024 to 10485760. Default:
	// 1048576.
	// +optional
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	MaxResponseSize *int32 `json:"maxResponseSize,omitempty"`
	// MaxConcurrentRequests is the most HTTP exchanges that this issuer has with the CA at once, from 1 to
	// 1024. Default: 64.
	// +optional
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	MaxConcurrentRequests *int32 `json:"maxConcurrentRequests,omitempty"`
}

// Protocol chooses the CMP operations and how strictly responses are read.
type Protocol struct {
	// Version is the CMP version, and must be 2. A confirmation that has to name its hash, as for a
	// certificate signed with ML-DSA, is sent as version 3 regardless. Default: 2.
	// +optional
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	Version *int32 `json:"version,omitempty"`
	// Recipient is the distinguished name of the CA, or of the registration authority in front of it, such as
	// "CN=Issuing CA,O=Example". You may write it in any form that OpenSSL prints, with the common name first
	// or last.
	// +required
	Recipient string `json:"recipient,omitempty"`
	// Sender is the distinguished name that requests give as their sender when they are protected by a
	// password. A signed request always gives the subject of its signing certificate. Default: CN=<reference>.
	// +optional
	Sender string `json:"sender,omitempty"`
	// InitialEnrollment is the operation that gets a Certificate's first certificate. P10CR (PKCS #10
	// certification request) sends cert-manager's CSR as it is. IR (initialization request) and CR
	// (certification request) are signed with the workload's private key, which the controller reads for this
	// purpose unless proofOfPossession is RAVerified. Default: P10CR.
	// +optional
	// +kubebuilder:validation:Enum=P10CR;IR;CR
	InitialEnrollment Operation `json:"initialEnrollment,omitempty"`
	// Renewal is the operation that gets a Certificate's later certificates. KUR (key update request) is
	// signed with the current certificate, so the controller reads the workload's current and new keys. P10CR,
	// IR and CR enroll again with the issuer's credentials. If it is omitted, an issuer that enrolls by P10CR
	// renews by P10CR, and any other by KUR.
	// +optional
	// +kubebuilder:validation:Enum=P10CR;KUR;IR;CR
	Renewal Operation `json:"renewal,omitempty"`
	// RenewalFallback says what happens when a KUR is impossible, because the current certificate is missing,
	// expired, untrusted or not allowed to sign, or because the names have changed. With None, the request
	// stays Pending. With InitialEnrollment, it enrolls again with the issuer's credentials. Default: None.
	// +optional
	RenewalFallback RenewalFallback `json:"renewalFallback,omitempty"`
	// ProofOfPossession is how an IR or a CR proves that the requester holds the private key. With Signature,
	// the controller signs the request with that key. With RAVerified, it reads no key and tells the CA that
	// it has verified the CSR's signature. Default: Signature.
	// +optional
	ProofOfPossession ProofOfPossession `json:"proofOfPossession,omitempty"`
	// RequestedValidity says whether to ask the CA for a lifetime. With Duration, an IR, a CR or a KUR carries
	// the Certificate's duration, which a P10CR cannot. With Omit, the CA decides. Default: Omit.
	// +optional
	RequestedValidity RequestedValidity `json:"requestedValidity,omitempty"`
	// Confirmation says whether each certificate is confirmed to the CA with a further message (certConf).
	// Implicit asks the CA to do without it. That saves a round trip, but a request whose response is lost
	// cannot be sent again. Default: Explicit.
	// +optional
	Confirmation Confirmation `json:"confirmation,omitempty"`
	// ValidationProfile says how strictly responses are checked. RFC9483 changes the defaults of
	// p10crResponseCertReqId, macResponseProtection and kurResponseCaPubs to what that RFC demands. It also
	// requires that a response has a senderNonce, that its signer has the key usage digitalSignature, and that
	// its senderKID matches that signer. Default: Interoperable.
	// +optional
	ValidationProfile ValidationProfile `json:"validationProfile,omitempty"`
	// P10CRResponseCertReqID is the certReqId that the response to a P10CR must have, either -1 or 0. If it is
	// omitted, both are accepted, or only -1 when validationProfile is RFC9483.
	// +optional
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	P10CRResponseCertReqID *int32 `json:"p10crResponseCertReqId,omitempty"`
	// MACResponseProtection says how the CA may protect its response to a request that was protected by a
	// password. AllowSignature accepts a signature too, while Strict demands the same password. If it is
	// omitted, it is AllowSignature, or Strict when validationProfile is RFC9483.
	// +optional
	MACResponseProtection MACResponseProtection `json:"macResponseProtection,omitempty"`
	// KURResponseCAPubs says whether the response to a KUR may carry CA certificates in its caPubs field. They
	// never become trust anchors. If it is omitted, it is Accept, or RequireAbsent when validationProfile is
	// RFC9483.
	// +optional
	KURResponseCAPubs KURResponseCAPubs `json:"kurResponseCaPubs,omitempty"`
	// SignatureDigest is the hash in the RSA and ECDSA signatures that the controller makes. If it is omitted,
	// a P-384 key uses SHA384, a P-521 key uses SHA512, and any other uses SHA256.
	// +optional
	// +kubebuilder:validation:Enum=SHA256;SHA384;SHA512
	SignatureDigest Digest `json:"signatureDigest,omitempty"`
	// CertProfile is the name of the certificate profile that each request asks the CA to use. A Certificate
	// may choose another from policy.certProfiles.
	// +optional
	CertProfile string `json:"certProfile,omitempty"`
}

// Protection is how requests prove who sent them. Exactly one block must be present.
type Protection struct {
	// Type names the kind of protection. You can omit it, because it follows from which of the other fields is
	// set.
	// +optional
	Type ProtectionType `json:"type,omitempty"`
	// PasswordBasedMac protects requests with a password, in the form that most CAs accept.
	// +optional
	PasswordBasedMac *PasswordBasedMac `json:"passwordBasedMac,omitempty"`
	// PBMAC1 protects requests with a password in the newer form that RFC 9481 prefers, which uses PBKDF2.
	// +optional
	PBMAC1 *PBMAC1 `json:"pbmac1,omitempty"`
	// Signature protects requests by signing them with a certificate's private key.
	// +optional
	Signature *SignatureProtection `json:"signature,omitempty"`
}

// SharedSecret locates a password and the reference by which the CA knows it.
// A line end after either is ignored.
type SharedSecret struct {
	// SecretRef names the Secret that holds the password, and the reference by which the CA knows it. It is
	// required unless perCertificate is set, in which case it is used only for revocations.
	// +optional
	SecretRef SecretRef `json:"secretRef,omitzero"`
	// PerCertificate gives each Certificate its own reference and password, which suits one-time passwords.
	// The Certificate names their Secret in its annotation cmp-issuer.io/credentials. That Secret must be in
	// the Certificate's namespace, and have the label cmp-issuer.io/credentials=true.
	// +optional
	PerCertificate bool `json:"perCertificate,omitempty"`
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
	// Algorithm chooses the algorithms of the MAC. The controller never falls back to weaker ones when a CA
	// refuses them.
	// +optional
	Algorithm PasswordBasedMacAlgorithm `json:"algorithm,omitzero"`
}

// PasswordBasedMacAlgorithm is a PasswordBasedMac suite.
type PasswordBasedMacAlgorithm struct {
	// OWF is the one-way function, the hash that derives a key from the password. Use SHA1 only for a CA that
	// accepts nothing else. Default: SHA256.
	// +optional
	// +kubebuilder:validation:Enum=SHA1;SHA256;SHA384;SHA512
	OWF Digest `json:"owf,omitempty"`
	// MAC is the algorithm that authenticates each message with that key. Default: HMACSHA256.
	// +optional
	MAC HMAC `json:"mac,omitempty"`
	// IterationCount is the number of hash rounds, from 100 to 100000. Default: 1024.
	// +optional
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	IterationCount *int32 `json:"iterationCount,omitempty"`
}

// PBMAC1 is the MAC of RFC 8018 section 7.1.
type PBMAC1 struct {
	SharedSecret `json:",inline"`
	// Algorithm chooses the algorithms of the MAC. The controller never falls back to weaker ones when a CA
	// refuses them.
	// +optional
	Algorithm PBMAC1Algorithm `json:"algorithm,omitzero"`
}

// PBMAC1Algorithm is a PBMAC1 suite.
type PBMAC1Algorithm struct {
	// PRF is the pseudorandom function with which PBKDF2 derives a key from the password. Default: HMACSHA256.
	// +optional
	PRF HMAC `json:"prf,omitempty"`
	// MAC is the algorithm that authenticates each message with that key. Default: HMACSHA256.
	// +optional
	MAC HMAC `json:"mac,omitempty"`
	// IterationCount is the number of PBKDF2 rounds, from 100 to 100000. Default: 1024.
	// +optional
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	IterationCount *int32 `json:"iterationCount,omitempty"`
}

// SignatureProtection locates a certificate and its key, in PEM, DER or PKCS #12.
type SignatureProtection struct {
	// SecretRef names the Secret that holds the signing certificate and its private key.
	// +required
	SecretRef SecretRef `json:"secretRef,omitzero"`
	// CertificateKey is the Secret's key for the certificate, with its chain in any order. Default: tls.crt.
	// +optional
	CertificateKey string `json:"certificateKey,omitempty"`
	// PrivateKeyKey is the Secret's key for the private key, which may be encrypted. Default: tls.key.
	// +optional
	PrivateKeyKey string `json:"privateKeyKey,omitempty"`
	// ChainKey is the Secret's key for further CA certificates to send with each request.
	// +optional
	ChainKey string `json:"chainKey,omitempty"`
	// PKCS12Key is the Secret's key for a PKCS #12 file (.p12 or .pfx) with the certificate and its
	// private key. It replaces certificateKey and privateKeyKey.
	// +optional
	PKCS12Key string `json:"pkcs12Key,omitempty"`
	// PasswordKey is the Secret's key for the password of the PKCS #12 file or of an encrypted
	// private key. The entry may be absent when no password is needed. Default: password.
	// +optional
	PasswordKey string `json:"passwordKey,omitempty"`
}

// CMPTrust holds the anchors for the CA's responses and for the certificates it issues.
type CMPTrust struct {
	// CASecretRef names the Secret that holds the trust anchors. While one root replaces another, put both in
	// it. Set either this field or caConfigMapRef.
	// +optional
	CASecretRef *SecretKeyRef `json:"caSecretRef,omitempty"`
	// CAConfigMapRef names a ConfigMap that holds the trust anchors, such as one that trust-manager writes.
	// +optional
	CAConfigMapRef *ConfigMapKeyRef `json:"caConfigMapRef,omitempty"`
	// SignerCertificatesSecretRef names a Secret with further certificates that are trusted to sign the CA's
	// responses, such as a gateway's. It may also hold intermediate CAs that the server does not send. None of
	// them is a trust anchor for issued certificates.
	// +optional
	SignerCertificatesSecretRef *SecretKeyRef `json:"signerCertificatesSecretRef,omitempty"`
	// Publish says what goes into a workload's ca.crt. ChainRoot gives it the trust anchor of its own chain.
	// AllAnchors gives it all of them, so that workloads can verify each other while one root replaces
	// another. Default: ChainRoot.
	// +optional
	Publish Publish `json:"publish,omitempty"`
}

// Transport configures the connection to the CA.
type Transport struct {
	// TLS configures the connections to https URLs.
	// +optional
	TLS *TLS `json:"tls,omitempty"`
}

// TLS applies to https URLs.
type TLS struct {
	// CASecretRef names the Secret that holds the trust anchors for the server's TLS certificate. If both it
	// and caConfigMapRef are omitted, the public roots are used.
	// +optional
	CASecretRef *SecretKeyRef `json:"caSecretRef,omitempty"`
	// CAConfigMapRef names a ConfigMap that holds the trust anchors for the server's TLS certificate.
	// +optional
	CAConfigMapRef *ConfigMapKeyRef `json:"caConfigMapRef,omitempty"`
	// ClientCertificateSecretRef names a Secret with tls.crt and tls.key, for mutual TLS.
	// +optional
	ClientCertificateSecretRef *SecretRef `json:"clientCertificateSecretRef,omitempty"`
	// MaxVersion is the newest TLS version to offer, either 1.2 or 1.3. Use 1.2 for a server that asks for the
	// client certificate only after it has seen the URL's path. If it is omitted, 1.3 is offered.
	// +optional
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	MaxVersion TLSVersion `json:"maxVersion,omitempty"`
}

// TransactionLimits bound how long and how often the CA is asked about one request.
type TransactionLimits struct {
	// MaximumDuration is how long a transaction may take, counted from when the CA may first have received the
	// request. Default: 24h.
	// +optional
	MaximumDuration Duration `json:"maximumDuration,omitempty"`
	// MinimumPollInterval is the shortest time between two polls of a CA that has told a request to wait,
	// whatever the CA suggests. Default: 1s.
	// +optional
	MinimumPollInterval Duration `json:"minimumPollInterval,omitempty"`
	// MaximumPollInterval is the longest time between two polls, whatever the CA suggests. Default: 5m.
	// +optional
	MaximumPollInterval Duration `json:"maximumPollInterval,omitempty"`
	// MaximumPolls is the most polls that one transaction may send. If it is omitted, only maximumDuration
	// limits them.
	// +optional
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	MaximumPolls *int32 `json:"maximumPolls,omitempty"`
}

// Policy says what may be requested, and which certificates to accept.
type Policy struct {
	// GrantedModifications says whether to accept a certificate that the CA has changed. That is one that the
	// CA marks grantedWithMods, that has another common name or other subject alternative names than were
	// requested, or that rules out a requested extended key usage. Default: Reject.
	// +optional
	GrantedModifications GrantedModifications `json:"grantedModifications,omitempty"`
	// Allow says who may request which names. A request needs one rule that covers its namespace and all of
	// its names. If it is omitted, anyone who can use the issuer may request any name.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	Allow []AllowRule `json:"allow,omitempty"`
	// AllowCA says whether a request may set isCA, or ask for the usages cert sign, crl sign or ocsp signing.
	// If it is omitted, a CMPIssuer allows that and a CMPClusterIssuer does not.
	// +optional
	AllowCA *bool `json:"allowCA,omitempty"`
	// AllowedExtensions lists, as dotted OIDs, the extensions and attributes that a CSR for a CMPClusterIssuer
	// may have besides those that cert-manager makes. A CSR with any other is refused. A CMPIssuer allows them
	// all.
	// +optional
	// +listType=atomic
	AllowedExtensions []string `json:"allowedExtensions,omitempty"`
	// CertProfiles lists the CA's profiles that a Certificate may choose with the annotation
	// cmp-issuer.io/cert-profile.
	// +optional
	// +listType=atomic
	CertProfiles []string `json:"certProfiles,omitempty"`
}

// AllowRule lets some namespaces request some names. A rule that lists no names allows any.
// Otherwise whatever it does not list is refused, and the common name must be a name that it allows.
// In a pattern, {namespace} stands for the request's namespace.
type AllowRule struct {
	// NamespaceSelector chooses the namespaces that the rule applies to. Select by the label
	// kubernetes.io/metadata.name, which a namespace's owner cannot change. If it is omitted, the rule applies
	// to all namespaces and to Kubernetes CertificateSigningRequests.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
	// DNSNames lists patterns such as *.{namespace}.example.com, where * is one label and ** is
	// one or more.
	// +optional
	// +listType=atomic
	DNSNames []string `json:"dnsNames,omitempty"`
	// IPRanges lists networks such as 192.0.2.0/24, or single addresses.
	// +optional
	// +listType=atomic
	IPRanges []string `json:"ipRanges,omitempty"`
	// URIs lists patterns such as spiffe://example.com/ns/{namespace}/**, where * is one label or
	// path segment and ** is one or more.
	// +optional
	// +listType=atomic
	URIs []string `json:"uris,omitempty"`
	// EmailAddresses lists patterns such as *@example.com.
	// +optional
	// +listType=atomic
	EmailAddresses []string `json:"emailAddresses,omitempty"`
	// Subject lists the attributes that a subject may have, one in each entry, such as O=Example or
	// OU=*. An entry such as CN=Build agent allows a common name that is none of the names above.
	// +optional
	// +listType=atomic
	Subject []string `json:"subject,omitempty"`
}

// Rotation spreads renewals over time.
type Rotation struct {
	// Window is the part of a certificate's lifetime in which it is renewed. Each Certificate that sets
	// neither renewBefore nor renewBeforePercentage gets its own fixed point in it. An empty window means from
	// 70 to 90 percent.
	// +optional
	Window *RotationWindow `json:"window,omitempty"`
}

// RotationWindow is a part of a certificate's lifetime, in percent.
type RotationWindow struct {
	// From is the start of the window, as a percentage of the lifetime from 1 to 99. Default: 70.
	// +optional
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	From *int32 `json:"from,omitempty"`
	// To is the end of the window, as a percentage of the lifetime from 1 to 99. Default: 90.
	// +optional
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	To *int32 `json:"to,omitempty"`
}

// SecretRef names a Secret: in a CMPIssuer's namespace, or for a CMPClusterIssuer in the
// namespace where cmp-issuer is installed.
type SecretRef struct {
	// Name is the Secret's name.
	// +required
	Name string `json:"name,omitempty"`
}

// SecretKeyRef locates certificates, in PEM, DER or PKCS #7, in a Secret.
type SecretKeyRef struct {
	// Name is the Secret's name.
	// +required
	Name string `json:"name,omitempty"`
	// Key is the Secret's key. Default: ca.crt.
	// +optional
	Key string `json:"key,omitempty"`
}

// ConfigMapKeyRef locates certificates in a ConfigMap, in the namespace of the issuer's Secrets.
type ConfigMapKeyRef struct {
	// Name is the ConfigMap's name.
	// +required
	Name string `json:"name,omitempty"`
	// Key is the ConfigMap's key. Default: ca.crt.
	// +optional
	Key string `json:"key,omitempty"`
}
