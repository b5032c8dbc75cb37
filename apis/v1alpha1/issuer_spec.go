package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The schema bounds each number to what its Go type holds, since the API server would store a larger
// one that no client can decode. Package validation has the ranges that make sense.

// CertProfileAnnotation on a Certificate chooses one of the issuer's policy.certProfiles.
const CertProfileAnnotation = "cmp-issuer.io/cert-profile"

// CredentialsKey, as an annotation on a Certificate, names the Secret with its own password. As a label
// with the value "true" on that Secret, it allows this use.
const CredentialsKey = "cmp-issuer.io/credentials" //nolint:gosec // It is a name.

// IssuerSpec says which CA to ask, how, and whom to trust.
type IssuerSpec struct {
	// Endpoint is where the CA listens.
	// +required
	Endpoint Endpoint `json:"endpoint,omitzero"`
	// Protocol chooses the CMP operations and how strictly responses are read.
	// +required
	Protocol Protocol `json:"protocol,omitzero"`
	// Protection is how requests prove who sent them. A KUR is always signed with the
	// certificate that it replaces instead.
	// +required
	Protection Protection `json:"protection,omitzero"`
	// CMPTrust holds the anchors for the CA's responses and for the certificates it issues.
	// +required
	CMPTrust CMPTrust `json:"cmpTrust,omitzero"`
	// Transport configures HTTPS. It is separate from cmpTrust.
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
	// CredentialNamespaces lists the namespaces whose workload keys the controller may read,
	// as KUR, IR and CR require. CMPClusterIssuer only. Whoever writes the issuer must be
	// allowed to get Secrets in each.
	// +optional
	// +listType=atomic
	CredentialNamespaces []string `json:"credentialNamespaces,omitempty"`

	// Mistyped is set by decoding, and makes the spec invalid.
	Mistyped *MistypedField `json:"-"`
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
	// Timeout bounds one HTTP exchange. More than 10m acts as 10m. Default: 30s.
	// +optional
	Timeout Duration `json:"timeout,omitempty"`
	// MaxResponseSize bounds one response, in bytes, from 1024 to 10485760. Default: 1048576.
	// +optional
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	MaxResponseSize *int32 `json:"maxResponseSize,omitempty"`
	// MaxConcurrentRequests bounds this issuer's HTTP exchanges at once, from 1 to 1024. Default: 64.
	// +optional
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	MaxConcurrentRequests *int32 `json:"maxConcurrentRequests,omitempty"`
}

// Protocol chooses the CMP operations and how strictly responses are read.
type Protocol struct {
	// Version is the CMP version, which must be 2. Version 3 is used without being asked
	// for where a confirmation needs it. Default: 2.
	// +optional
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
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
	// the workload's keys. P10CR, IR and CR enroll again under the issuer's credentials.
	// Omitted: P10CR after P10CR, otherwise KUR.
	// +optional
	// +kubebuilder:validation:Enum=P10CR;KUR;IR;CR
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
	// a request whose response is lost cannot be sent again. Default: Explicit.
	// +optional
	Confirmation Confirmation `json:"confirmation,omitempty"`
	// ValidationProfile set to RFC9483 makes p10crResponseCertReqId, macResponseProtection and
	// kurResponseCaPubs strict. It also requires a senderNonce, digitalSignature on a response's
	// signer and a senderKID that matches it. Default: Interoperable.
	// +optional
	ValidationProfile ValidationProfile `json:"validationProfile,omitempty"`
	// P10CRResponseCertReqID is the certReqId required in the response to a P10CR, -1 or 0.
	// Omitted: either, or -1 under RFC9483.
	// +optional
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	P10CRResponseCertReqID *int32 `json:"p10crResponseCertReqId,omitempty"`
	// MACResponseProtection says whether a MAC-protected request may get a signed response.
	// Omitted: AllowSignature, or Strict under RFC9483.
	// +optional
	MACResponseProtection MACResponseProtection `json:"macResponseProtection,omitempty"`
	// KURResponseCAPubs says whether the response to a KUR may carry caPubs, which never extend
	// trust. Omitted: Accept, or RequireAbsent under RFC9483.
	// +optional
	KURResponseCAPubs KURResponseCAPubs `json:"kurResponseCaPubs,omitempty"`
	// SignatureDigest is the hash in RSA and ECDSA signatures. Omitted: SHA384 for P-384,
	// SHA512 for P-521, otherwise SHA256.
	// +optional
	// +kubebuilder:validation:Enum=SHA256;SHA384;SHA512
	SignatureDigest Digest `json:"signatureDigest,omitempty"`
	// CertProfile names the CA's certificate profile in each request, unless a Certificate
	// chooses one of policy.certProfiles.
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
	// SecretRef names the Secret that holds both. It is required without perCertificate. With it,
	// it is optional and protects only revocations.
	// +optional
	SecretRef SecretRef `json:"secretRef,omitzero"`
	// PerCertificate takes both from the Secret that each Certificate names in its annotation
	// cmp-issuer.io/credentials. That Secret is in the Certificate's namespace, and has the label
	// cmp-issuer.io/credentials=true. Use it for one-time passwords.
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
	// Algorithm is the suite sent. It is never lowered to suit a server.
	// +optional
	Algorithm PasswordBasedMacAlgorithm `json:"algorithm,omitzero"`
}

// PasswordBasedMacAlgorithm is a PasswordBasedMac suite.
type PasswordBasedMacAlgorithm struct {
	// OWF is the hash that derives the key. Use SHA1 only for a CA that takes nothing else. Default: SHA256.
	// +optional
	// +kubebuilder:validation:Enum=SHA1;SHA256;SHA384;SHA512
	OWF Digest `json:"owf,omitempty"`
	// MAC protects the message. Default: HMACSHA256.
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
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	IterationCount *int32 `json:"iterationCount,omitempty"`
}

// SignatureProtection locates a certificate and its key, in PEM, DER or PKCS #12.
type SignatureProtection struct {
	// SecretRef names the Secret that holds them.
	// +required
	SecretRef SecretRef `json:"secretRef,omitzero"`
	// CertificateKey is the Secret's key for the certificate, with its chain in any order. Default: tls.crt.
	// +optional
	CertificateKey string `json:"certificateKey,omitempty"`
	// PrivateKeyKey is the Secret's key for the private key, which may be encrypted. Default: tls.key.
	// +optional
	PrivateKeyKey string `json:"privateKeyKey,omitempty"`
	// ChainKey is the Secret's key for further certificates to send along.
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
	// CASecretRef locates the trust anchors. List both roots while one replaces the other.
	// Set either this field or caConfigMapRef.
	// +optional
	CASecretRef *SecretKeyRef `json:"caSecretRef,omitempty"`
	// CAConfigMapRef locates the trust anchors in a ConfigMap, such as one that trust-manager writes.
	// +optional
	CAConfigMapRef *ConfigMapKeyRef `json:"caConfigMapRef,omitempty"`
	// SignerCertificatesSecretRef locates responders, which are then trusted to sign responses, and
	// intermediates that the server leaves out. None of them is an anchor for issued certificates.
	// +optional
	SignerCertificatesSecretRef *SecretKeyRef `json:"signerCertificatesSecretRef,omitempty"`
	// Publish says what a certificate's ca.crt holds: the root of its own chain, or all the anchors,
	// which lets peers verify each other while one root replaces another. Default: ChainRoot.
	// +optional
	Publish Publish `json:"publish,omitempty"`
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
	// CAConfigMapRef locates those anchors in a ConfigMap instead.
	// +optional
	CAConfigMapRef *ConfigMapKeyRef `json:"caConfigMapRef,omitempty"`
	// ClientCertificateSecretRef names a Secret with tls.crt and tls.key, for mutual TLS.
	// +optional
	ClientCertificateSecretRef *SecretRef `json:"clientCertificateSecretRef,omitempty"`
	// MaxVersion is the newest TLS version to offer, 1.2 or 1.3. Use 1.2 for a front end that asks
	// for the client certificate only after it has seen the path. Omitted: 1.3.
	// +optional
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	MaxVersion TLSVersion `json:"maxVersion,omitempty"`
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
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	MaximumPolls *int32 `json:"maximumPolls,omitempty"`
}

// Policy says what may be requested, and which certificates to accept.
type Policy struct {
	// GrantedModifications set to Accept takes a certificate marked grantedWithMods, or with
	// another common name or other SANs than requested. Default: Reject.
	// +optional
	GrantedModifications GrantedModifications `json:"grantedModifications,omitempty"`
	// Allow says who may request which names. A request needs one rule that covers its namespace
	// and all of its names. Omitted: anyone may request any name.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	Allow []AllowRule `json:"allow,omitempty"`
	// AllowCA says whether a request may set isCA, or ask for the usage cert sign, crl sign or ocsp signing.
	// Omitted: false on a CMPClusterIssuer, true on a CMPIssuer.
	// +optional
	AllowCA *bool `json:"allowCA,omitempty"`
	// AllowedExtensions lists, as dotted OIDs, the extensions and attributes that a CMPClusterIssuer
	// forwards in a CSR besides those that cert-manager makes. A CMPIssuer forwards all.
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
	// NamespaceSelector chooses the namespaces. Select by the label kubernetes.io/metadata.name,
	// which a namespace's owner cannot set. Omitted: all namespaces, and Kubernetes CSRs.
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
	// Window gives each Certificate that sets neither renewBefore nor renewBeforePercentage a
	// fixed point in this part of its lifetime to renew at. An empty window means 70 to 90.
	// +optional
	Window *RotationWindow `json:"window,omitempty"`
}

// RotationWindow is a part of a certificate's lifetime, in percent.
type RotationWindow struct {
	// From is the earliest renewal, from 1 to 99. Default: 70.
	// +optional
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	From *int32 `json:"from,omitempty"`
	// To is the latest renewal, from 1 to 99. Default: 90.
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
