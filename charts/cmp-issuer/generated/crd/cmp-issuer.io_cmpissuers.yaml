---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: cmpissuers.cmp-issuer.io
spec:
  group: cmp-issuer.io
  names:
    categories:
    - cert-manager
    - cmp
    kind: CMPIssuer
    listKind: CMPIssuerList
    plural: cmpissuers
    shortNames:
    - cmpi
    singular: cmpissuer
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Reachable")].status
      name: Reachable
      type: string
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.effective.initialEnrollment
      name: Enrollment
      type: string
    - jsonPath: .status.effective.renewal
      name: Renewal
      type: string
    - jsonPath: .status.effective.protection
      name: Protection
      type: string
    - jsonPath: .spec.endpoint.url
      name: URL
      priority: 1
      type: string
    - jsonPath: .status.issuingCA.notAfter
      name: CA-Expires
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          CMPIssuer gets certificates from a CA over CMP for requests in its own namespace,
          and reads its Secrets there.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec says which CA to ask, how, and whom to trust.
            properties:
              cmpTrust:
                description: |-
                  CMPTrust holds the trust anchors, usually your root certificate. The CA's signed responses and the
                  certificates that it issues must chain to one of them.
                properties:
                  caConfigMapRef:
                    description: CAConfigMapRef names a ConfigMap that holds the trust
                      anchors, such as one that trust-manager writes.
                    properties:
                      key:
                        description: 'Key is the ConfigMap''s key. Default: ca.crt.'
                        type: string
                      name:
                        description: Name is the ConfigMap's name.
                        type: string
                    required:
                    - name
                    type: object
                  caSecretRef:
                    description: |-
                      CASecretRef names the Secret that holds the trust anchors. While one root replaces another, put both in
                      it. Set either this field or caConfigMapRef.
                    properties:
                      key:
                        description: 'Key is the Secret''s key. Default: ca.crt.'
                        type: string
                      name:
                        description: Name is the Secret's name.
                        type: string
                    required:
                    - name
                    type: object
                  publish:
                    description: |-
                      Publish says what goes into a workload's ca.crt. ChainRoot gives it the trust anchor of its own chain.
                      AllAnchors gives it all of them, so that workloads can verify each other while one root replaces
                      another. Default: ChainRoot.
                    enum:
                    - ChainRoot
                    - AllAnchors
                    type: string
                  signerCertificatesSecretRef:
                    description: |-
                      SignerCertificatesSecretRef names a Secret with further certificates that are trusted to sign the CA's
                      responses, such as a gateway's. It may also hold intermediate CAs that the server does not send. None of
                      them is a trust anchor for issued certificates.
                    properties:
                      key:
                        description: 'Key is the Secret''s key. Default: ca.crt.'
                        type: string
                      name:
                        description: Name is the Secret's name.
                        type: string
                    required:
                    - name
                    type: object
                type: object
              credentialNamespaces:
                description: |-
                  CredentialNamespaces lists the namespaces in which the controller may read the private keys of
                  Certificates, which the operations KUR, IR and CR need. Only a CMPClusterIssuer may set it. Whoever
                  creates or edits the issuer must be allowed to get Secrets in each of these namespaces.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              endpoint:
                description: Endpoint is where the CA listens.
                properties:
                  backupUrl:
                    description: |-
                      BackupURL is used in place of url when it is certain that a request did not reach url, so that two
                      servers never get the same request.
                    type: string
                  maxConcurrentRequests:
                    description: |-
                      MaxConcurrentRequests is the most HTTP exchanges that this issuer has with the CA at once, from 1 to
                      1024. Default: 64.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  maxResponseSize:
                    description: |-
                      MaxResponseSize is the largest response that is accepted, in bytes, from 1024 to 10485760. Default:
                      1048576.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  renewalUrl:
                    description: |-
                      RenewalURL is the address for key updates (KUR), if the CA takes those elsewhere. All other requests go
                      to url.
                    type: string
                  timeout:
                    description: |-
                      Timeout is the longest time that one HTTP exchange may take. A value over 10m is treated as 10m.
                      Default: 30s.
                    maxLength: 32
                    type: string
                  url:
                    description: URL is the http or https address of the CA's CMP
                      service, including its path.
                    type: string
                required:
                - url
                type: object
              inventory:
                description: |-
                  Inventory keeps an IssuedCertificate for every certificate that the CA returns. An empty
                  block turns it on.
                properties:
                  retention:
                    description: 'Retention is how long a record is kept after its
                      certificate expires. Default: 720h.'
                    maxLength: 32
                    type: string
                type: object
              policy:
                description: Policy says what may be requested, and which certificates
                  to accept.
                properties:
                  allow:
                    description: |-
                      Allow says who may request which names. A request needs one rule that covers its namespace and all of
                      its names. If it is omitted, anyone who can use the issuer may request any name.
                    items:
                      description: |-
                        AllowRule lets some namespaces request some names. A rule that lists no names allows any.
                        Otherwise whatever it does not list is refused, and the common name must be a name that it allows.
                        In a pattern, {namespace} stands for the request's namespace.
                      properties:
                        dnsNames:
                          description: |-
                            DNSNames lists patterns such as *.{namespace}.example.com, where * is one label and ** is
                            one or more.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        emailAddresses:
                          description: EmailAddresses lists patterns such as *@example.com.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        ipRanges:
                          description: IPRanges lists networks such as 192.0.2.0/24,
                            or single addresses.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        namespaceSelector:
                          description: |-
                            NamespaceSelector chooses the namespaces that the rule applies to. Select by the label
                            kubernetes.io/metadata.name, which a namespace's owner cannot change. If it is omitted, the rule applies
                            to all namespaces and to Kubernetes CertificateSigningRequests.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                        subject:
                          description: |-
                            Subject lists the attributes that a subject may have, one in each entry, such as O=Example or
                            OU=*. An entry such as CN=Build agent allows a common name that is none of the names above.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        uris:
                          description: |-
                            URIs lists patterns such as spiffe://example.com/ns/{namespace}/**, where * is one label or
                            path segment and ** is one or more.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      type: object
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                  allowCA:
                    description: |-
                      AllowCA says whether a request may set isCA, or ask for the usages cert sign, crl sign or ocsp signing.
                      If it is omitted, a CMPIssuer allows that and a CMPClusterIssuer does not.
                    type: boolean
                  allowedExtensions:
                    description: |-
                      AllowedExtensions lists, as dotted OIDs, the extensions and attributes that a CSR for a CMPClusterIssuer
                      may have besides those that cert-manager makes. A CSR with any other is refused. A CMPIssuer allows them
                      all.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  certProfiles:
                    description: |-
                      CertProfiles lists the CA's profiles that a Certificate may choose with the annotation
                      cmp-issuer.io/cert-profile.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  grantedModifications:
                    description: |-
                      GrantedModifications says whether to accept a certificate that the CA has changed. That is one that the
                      CA marks grantedWithMods, that has another common name or other subject alternative names than were
                      requested, or that rules out a requested extended key usage. Default: Reject.
                    enum:
                    - Reject
                    - Accept
                    type: string
                type: object
              protection:
                description: |-
                  Protection holds the credentials with which requests prove who sent them. A key update (KUR) does not
                  use them, because it is signed with the certificate that it replaces.
                properties:
                  passwordBasedMac:
                    description: PasswordBasedMac protects requests with a password,
                      in the form that most CAs accept.
                    properties:
                      algorithm:
                        description: |-
                          Algorithm chooses the algorithms of the MAC. The controller never falls back to weaker ones when a CA
                          refuses them.
                        properties:
                          iterationCount:
                            description: 'IterationCount is the number of hash rounds,
                              from 100 to 100000. Default: 1024.'
                            format: int32
                            maximum: 2147483647
                            minimum: -2147483648
                            type: integer
                          mac:
                            description: 'MAC is the algorithm that authenticates
                              each message with that key. Default: HMACSHA256.'
                            enum:
                            - HMACSHA1
                            - HMACSHA256
                            - HMACSHA384
                            - HMACSHA512
                            type: string
                          owf:
                            description: |-
                              OWF is the one-way function, the hash that derives a key from the password. Use SHA1 only for a CA that
                              accepts nothing else. Default: SHA256.
                            enum:
                            - SHA1
                            - SHA256
                            - SHA384
                            - SHA512
                            type: string
                        type: object
                      perCertificate:
                        description: |-
                          PerCertificate gives each Certificate its own reference and password, which suits one-time passwords.
                          The Certificate names their Secret in its annotation cmp-issuer.io/credentials. That Secret must be in
                          the Certificate's namespace, and have the label cmp-issuer.io/credentials=true.
                        type: boolean
                      referenceKey:
                        description: 'ReferenceKey is the Secret''s key for the reference.
                          Default: reference.'
                        type: string
                      secretKey:
                        description: 'SecretKey is the Secret''s key for the password.
                          Default: secret.'
                        type: string
                      secretRef:
                        description: |-
                          SecretRef names the Secret that holds the password, and the reference by which the CA knows it. It is
                          required unless perCertificate is set, in which case it is used only for revocations.
                        properties:
                          name:
                            description: Name is the Secret's name.
                            type: string
                        required:
                        - name
                        type: object
                    type: object
                  pbmac1:
                    description: PBMAC1 protects requests with a password in the newer
                      form that RFC 9481 prefers, which uses PBKDF2.
                    properties:
                      algorithm:
                        description: |-
                          Algorithm chooses the algorithms of the MAC. The controller never falls back to weaker ones when a CA
                          refuses them.
                        properties:
                          iterationCount:
                            description: 'IterationCount is the number of PBKDF2 rounds,
                              from 100 to 100000. Default: 1024.'
                            format: int32
                            maximum: 2147483647
                            minimum: -2147483648
                            type: integer
                          mac:
                            description: 'MAC is the algorithm that authenticates
                              each message with that key. Default: HMACSHA256.'
                            enum:
                            - HMACSHA1
                            - HMACSHA256
                            - HMACSHA384
                            - HMACSHA512
                            type: string
                          prf:
                            description: 'PRF is the pseudorandom function with which
                              PBKDF2 derives a key from the password. Default: HMACSHA256.'
                            enum:
                            - HMACSHA1
                            - HMACSHA256
                            - HMACSHA384
                            - HMACSHA512
                            type: string
                        type: object
                      perCertificate:
                        description: |-
                          PerCertificate gives each Certificate its own reference and password, which suits one-time passwords.
                          The Certificate names their Secret in its annotation cmp-issuer.io/credentials. That Secret must be in
                          the Certificate's namespace, and have the label cmp-issuer.io/credentials=true.
                        type: boolean
                      referenceKey:
                        description: 'ReferenceKey is the Secret''s key for the reference.
                          Default: reference.'
                        type: string
                      secretKey:
                        description: 'SecretKey is the Secret''s key for the password.
                          Default: secret.'
                        type: string
                      secretRef:
                        description: |-
                          SecretRef names the Secret that holds the password, and the reference by which the CA knows it. It is
                          required unless perCertificate is set, in which case it is used only for revocations.
                        properties:
                          name:
                            description: Name is the Secret's name.
                            type: string
                        required:
                        - name
                        type: object
                    type: object
                  signature:
                    description: Signature protects requests by signing them with
                      a certificate's private key.
                    properties:
                      certificateKey:
                        description: 'CertificateKey is the Secret''s key for the
                          certificate, with its chain in any order. Default: tls.crt.'
                        type: string
                      chainKey:
                        description: ChainKey is the Secret's key for further CA certificates
                          to send with each request.
                        type: string
                      passwordKey:
                        description: |-
                          PasswordKey is the Secret's key for the password of the PKCS #12 file or of an encrypted
                          private key. The entry may be absent when no password is needed. Default: password.
                        type: string
                      pkcs12Key:
                        description: |-
                          PKCS12Key is the Secret's key for a PKCS #12 file (.p12 or .pfx) with the certificate and its
                          private key. It replaces certificateKey and privateKeyKey.
                        type: string
                      privateKeyKey:
                        description: 'PrivateKeyKey is the Secret''s key for the private
                          key, which may be encrypted. Default: tls.key.'
                        type: string
                      secretRef:
                        description: SecretRef names the Secret that holds the signing
                          certificate and its private key.
                        properties:
                          name:
                            description: Name is the Secret's name.
                            type: string
                        required:
                        - name
                        type: object
                    required:
                    - secretRef
                    type: object
                  type:
                    description: |-
                      Type names the kind of protection. You can omit it, because it follows from which of the other fields is
                      set.
                    enum:
                    - PasswordBasedMac
                    - PBMAC1
                    - Signature
                    type: string
                type: object
              protocol:
                description: Protocol chooses the CMP operations, and how strictly
                  the CA's responses are checked.
                properties:
                  certProfile:
                    description: |-
                      CertProfile is the name of the certificate profile that each request asks the CA to use. A Certificate
                      may choose another from policy.certProfiles.
                    type: string
                  confirmation:
                    description: |-
                      Confirmation says whether each certificate is confirmed to the CA with a further message (certConf).
                      Implicit asks the CA to do without it. That saves a round trip, but a request whose response is lost
                      cannot be sent again. Default: Explicit.
                    enum:
                    - Explicit
                    - Implicit
                    type: string
                  initialEnrollment:
                    description: |-
                      InitialEnrollment is the operation that gets a Certificate's first certificate. P10CR (PKCS #10
                      certification request) sends cert-manager's CSR as it is. IR (initialization request) and CR
                      (certification request) are signed with the workload's private key, which the controller reads for this
                      purpose unless proofOfPossession is RAVerified. Default: P10CR.
                    enum:
                    - P10CR
                    - IR
                    - CR
                    type: string
                  kurResponseCaPubs:
                    description: |-
                      KURResponseCAPubs says whether the response to a KUR may carry CA certificates in its caPubs field. They
                      never become trust anchors. If it is omitted, it is Accept, or RequireAbsent when validationProfile is
                      RFC9483.
                    enum:
                    - Accept
                    - RequireAbsent
                    type: string
                  macResponseProtection:
                    description: |-
                      MACResponseProtection says how the CA may protect its response to a request that was protected by a
                      password. AllowSignature accepts a signature too, while Strict demands the same password. If it is
                      omitted, it is AllowSignature, or Strict when validationProfile is RFC9483.
                    enum:
                    - AllowSignature
                    - Strict
                    type: string
                  p10crResponseCertReqId:
                    description: |-
                      P10CRResponseCertReqID is the certReqId that the response to a P10CR must have, either -1 or 0. If it is
                      omitted, both are accepted, or only -1 when validationProfile is RFC9483.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  proofOfPossession:
                    description: |-
                      ProofOfPossession is how an IR or a CR proves that the requester holds the private key. With Signature,
                      the controller signs the request with that key. With RAVerified, it reads no key and tells the CA that
                      it has verified the CSR's signature. Default: Signature.
                    enum:
                    - Signature
                    - RAVerified
                    type: string
                  recipient:
                    description: |-
                      Recipient is the distinguished name of the CA, or of the registration authority in front of it, such as
                      "CN=Issuing CA,O=Example". You may write it in any form that OpenSSL prints, with the common name first
                      or last.
                    type: string
                  renewal:
                    description: |-
                      Renewal is the operation that gets a Certificate's later certificates. KUR (key update request) is
                      signed with the current certificate, so the controller reads the workload's current and new keys. P10CR,
                      IR and CR enroll again with the issuer's credentials. If it is omitted, an issuer that enrolls by P10CR
                      renews by P10CR, and any other by KUR.
                    enum:
                    - P10CR
                    - KUR
                    - IR
                    - CR
                    type: string
                  renewalFallback:
                    description: |-
                      RenewalFallback says what happens when a KUR is impossible, because the current certificate is missing,
                      expired, untrusted or not allowed to sign, or because the names have changed. With None, the request
                      stays Pending. With InitialEnrollment, it enrolls again with the issuer's credentials. Default: None.
                    enum:
                    - None
                    - InitialEnrollment
                    type: string
                  requestedValidity:
                    description: |-
                      RequestedValidity says whether to ask the CA for a lifetime. With Duration, an IR, a CR or a KUR carries
                      the Certificate's duration, which a P10CR cannot. With Omit, the CA decides. Default: Omit.
                    enum:
                    - Omit
                    - Duration
                    type: string
                  sender:
                    description: |-
                      Sender is the distinguished name that requests give as their sender when they are protected by a
                      password. A signed request always gives the subject of its signing certificate. Default: CN=<reference>.
                    type: string
                  signatureDigest:
                    description: |-
                      SignatureDigest is the hash in the RSA and ECDSA signatures that the controller makes. If it is omitted,
                      a P-384 key uses SHA384, a P-521 key uses SHA512, and any other uses SHA256.
                    enum:
                    - SHA256
                    - SHA384
                    - SHA512
                    type: string
                  validationProfile:
                    description: |-
                      ValidationProfile says how strictly responses are checked. RFC9483 changes the defaults of
                      p10crResponseCertReqId, macResponseProtection and kurResponseCaPubs to what that RFC demands. It also
                      requires that a response has a senderNonce, that its signer has the key usage digitalSignature, and that
                      its senderKID matches that signer. Default: Interoperable.
                    enum:
                    - Interoperable
                    - RFC9483
                    type: string
                  version:
                    description: |-
                      Version is the CMP version, and must be 2. A confirmation that has to name its hash, as for a
                      certificate signed with ML-DSA, is sent as version 3 regardless. Default: 2.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                required:
                - recipient
                type: object
              revocation:
                description: Revocation revokes certificates that are no longer used.
                  It implies inventory.
                properties:
                  gracePeriod:
                    description: 'GracePeriod is how long a case must last before
                      it is acted on. Default: 1h.'
                    maxLength: 32
                    type: string
                  when:
                    description: |-
                      When lists the cases in which a certificate is revoked: Undelivered, if it was refused or its
                      request went away; Replaced, if its Certificate has moved on to a later one; Deleted, if its
                      Certificate and Secret, or its namespace, are gone.
                    items:
                      description: RevocationCase is a case in which a certificate
                        is revoked automatically.
                      enum:
                      - Undelivered
                      - Replaced
                      - Deleted
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              rotation:
                description: Rotation spreads the renewals of this issuer's Certificates
                  over time.
                properties:
                  window:
                    description: |-
                      Window is the part of a certificate's lifetime in which it is renewed. Each Certificate that sets
                      neither renewBefore nor renewBeforePercentage gets its own fixed point in it. An empty window means from
                      70 to 90 percent.
                    properties:
                      from:
                        description: 'From is the start of the window, as a percentage
                          of the lifetime from 1 to 99. Default: 70.'
                        format: int32
                        maximum: 2147483647
                        minimum: -2147483648
                        type: integer
                      to:
                        description: 'To is the end of the window, as a percentage
                          of the lifetime from 1 to 99. Default: 90.'
                        format: int32
                        maximum: 2147483647
                        minimum: -2147483648
                        type: integer
                    type: object
                type: object
              transaction:
                description: Transaction limits how long and how often the CA is asked
                  about one request.
                properties:
                  maximumDuration:
                    description: |-
                      MaximumDuration is how long a transaction may take, counted from when the CA may first have received the
                      request. Default: 24h.
                    maxLength: 32
                    type: string
                  maximumPollInterval:
                    description: 'MaximumPollInterval is the longest time between
                      two polls, whatever the CA suggests. Default: 5m.'
                    maxLength: 32
                    type: string
                  maximumPolls:
                    description: |-
                      MaximumPolls is the most polls that one transaction may send. If it is omitted, only maximumDuration
                      limits them.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  minimumPollInterval:
                    description: |-
                      MinimumPollInterval is the shortest time between two polls of a CA that has told a request to wait,
                      whatever the CA suggests. Default: 1s.
                    maxLength: 32
                    type: string
                type: object
              transport:
                description: Transport configures HTTPS, which has its own trust anchors
                  and does not use cmpTrust.
                properties:
                  tls:
                    description: TLS configures the connections to https URLs.
                    properties:
                      caConfigMapRef:
                        description: CAConfigMapRef names a ConfigMap that holds the
                          trust anchors for the server's TLS certificate.
                        properties:
                          key:
                            description: 'Key is the ConfigMap''s key. Default: ca.crt.'
                            type: string
                          name:
                            description: Name is the ConfigMap's name.
                            type: string
                        required:
                        - name
                        type: object
                      caSecretRef:
                        description: |-
                          CASecretRef names the Secret that holds the trust anchors for the server's TLS certificate. If both it
                          and caConfigMapRef are omitted, the public roots are used.
                        properties:
                          key:
                            description: 'Key is the Secret''s key. Default: ca.crt.'
                            type: string
                          name:
                            description: Name is the Secret's name.
                            type: string
                        required:
                        - name
                        type: object
                      clientCertificateSecretRef:
                        description: ClientCertificateSecretRef names a Secret with
                          tls.crt and tls.key, for mutual TLS.
                        properties:
                          name:
                            description: Name is the Secret's name.
                            type: string
                        required:
                        - name
                        type: object
                      maxVersion:
                        description: |-
                          MaxVersion is the newest TLS version to offer, either 1.2 or 1.3. Use 1.2 for a server that asks for the
                          client certificate only after it has seen the URL's path. If it is omitted, 1.3 is offered.
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                type: object
            required:
            - cmpTrust
            - endpoint
            - protection
            - protocol
            type: object
          status:
            description: Status reports whether the issuer is usable and the settings
              in effect.
            properties:
              conditions:
                description: |-
                  Conditions report on the issuer. Ready says that the spec and the credentials are usable. Reachable says
                  that the endpoint responds, Accepted that the CA accepts the issuer's requests, and LifetimesCapped that
                  the issuing CA's own expiry cuts certificates short. The last three only inform, and hold no request
                  back.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              effective:
                description: Effective shows the values in use for the settings whose
                  default depends on another field.
                properties:
                  initialEnrollment:
                    description: InitialEnrollment is the operation that gets a Certificate's
                      first certificate.
                    type: string
                  kurResponseCaPubs:
                    description: KURResponseCAPubs says whether the response to a
                      KUR may carry caPubs.
                    enum:
                    - Accept
                    - RequireAbsent
                    type: string
                  macResponseProtection:
                    description: MACResponseProtection says whether a MAC-protected
                      request may get a signed response.
                    enum:
                    - AllowSignature
                    - Strict
                    type: string
                  p10crResponseCertReqId:
                    description: |-
                      P10CRResponseCertReqID is the certReqId that the response to a P10CR must have. If it is absent, both -1
                      and 0 are accepted.
                    format: int32
                    maximum: 0
                    minimum: -1
                    type: integer
                  protection:
                    description: Protection is the kind of protection on requests
                      other than KUR.
                    enum:
                    - PasswordBasedMac
                    - PBMAC1
                    - Signature
                    type: string
                  renewal:
                    description: Renewal is the operation that gets its later certificates.
                    type: string
                type: object
              issuingCA:
                description: IssuingCA is the CA that signed the latest certificate.
                properties:
                  notAfter:
                    description: NotAfter is when the CA's certificate expires.
                    format: date-time
                    type: string
                  subject:
                    description: Subject is the CA's name.
                    type: string
                required:
                - notAfter
                - subject
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
