---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: cmpclusterissuers.cmp-issuer.io
spec:
  group: cmp-issuer.io
  names:
    categories:
    - cert-manager
    - cmp
    kind: CMPClusterIssuer
    listKind: CMPClusterIssuerList
    plural: cmpclusterissuers
    shortNames:
    - cmpci
    singular: cmpclusterissuer
  scope: Cluster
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
          CMPClusterIssuer gets certificates from a CA over CMP for requests in any namespace.
          It reads its Secrets in the namespace where cmp-issuer is installed.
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
                description: CMPTrust holds the anchors for the CA's responses and
                  for the certificates it issues.
                properties:
                  caConfigMapRef:
                    description: CAConfigMapRef locates the trust anchors in a ConfigMap,
                      such as one that trust-manager writes.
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
                      CASecretRef locates the trust anchors. List both roots while one replaces the other.
                      Set either this field or caConfigMapRef.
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
                      Publish says what a certificate's ca.crt holds: the root of its own chain, or all the anchors,
                      which lets peers verify each other while one root replaces another. Default: ChainRoot.
                    enum:
                    - ChainRoot
                    - AllAnchors
                    type: string
                  signerCertificatesSecretRef:
                    description: |-
                      SignerCertificatesSecretRef locates responders, which are then trusted to sign responses, and
                      intermediates that the server leaves out. None of them is an anchor for issued certificates.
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
                  CredentialNamespaces lists the namespaces whose workload keys the controller may read,
                  as KUR, IR and CR require. CMPClusterIssuer only. Whoever writes the issuer must be
                  allowed to get Secrets in each.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              endpoint:
                description: Endpoint is where the CA listens.
                properties:
                  backupUrl:
                    description: BackupURL stands in for url, only while the request
                      has provably not been delivered.
                    type: string
                  maxConcurrentRequests:
                    description: 'MaxConcurrentRequests bounds this issuer''s HTTP
                      exchanges at once, from 1 to 1024. Default: 64.'
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  maxResponseSize:
                    description: 'MaxResponseSize bounds one response, in bytes, from
                      1024 to 10485760. Default: 1048576.'
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  renewalUrl:
                    description: RenewalURL receives KUR transactions when set. Everything
                      else goes to url.
                    type: string
                  timeout:
                    description: 'Timeout bounds one HTTP exchange. More than 10m
                      acts as 10m. Default: 30s.'
                    maxLength: 32
                    type: string
                  url:
                    description: URL is the CA's CMP address, http or https, path
                      included.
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
                      Allow says who may request which names. A request needs one rule that covers its namespace
                      and all of its names. Omitted: anyone may request any name.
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
                            NamespaceSelector chooses the namespaces. Select by the label kubernetes.io/metadata.name,
                            which a namespace's owner cannot set. Omitted: all namespaces, and Kubernetes CSRs.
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
                      AllowCA says whether a request may set isCA, or ask for the usage cert sign, crl sign or ocsp signing.
                      Omitted: false on a CMPClusterIssuer, true on a CMPIssuer.
                    type: boolean
                  allowedExtensions:
                    description: |-
                      AllowedExtensions lists, as dotted OIDs, the extensions and attributes that a CMPClusterIssuer
                      forwards in a CSR besides those that cert-manager makes. A CMPIssuer forwards all.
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
                      GrantedModifications set to Accept takes a certificate marked grantedWithMods, or with
                      another common name or other SANs than requested. Default: Reject.
                    enum:
                    - Reject
                    - Accept
                    type: string
                type: object
              protection:
                description: |-
                  Protection is how requests prove who sent them. A KUR is always signed with the
                  certificate that it replaces instead.
                properties:
                  passwordBasedMac:
                    description: PasswordBasedMac protects requests with a shared
                      secret, in the form that most CAs take.
                    properties:
                      algorithm:
                        description: Algorithm is the suite sent. It is never lowered
                          to suit a server.
                        properties:
                          iterationCount:
                            description: 'IterationCount is the number of hash rounds,
                              from 100 to 100000. Default: 1024.'
                            format: int32
                            maximum: 2147483647
                            minimum: -2147483648
                            type: integer
                          mac:
                            description: 'MAC protects the message. Default: HMACSHA256.'
                            enum:
                            - HMACSHA1
                            - HMACSHA256
                            - HMACSHA384
                            - HMACSHA512
                            type: string
                          owf:
                            description: 'OWF is the hash that derives the key. Use
                              SHA1 only for a CA that takes nothing else. Default:
                              SHA256.'
                            enum:
                            - SHA1
                            - SHA256
                            - SHA384
                            - SHA512
                            type: string
                        type: object
                      perCertificate:
                        description: |-
                          PerCertificate takes both from the Secret that each Certificate names in its annotation
                          cmp-issuer.io/credentials. That Secret is in the Certificate's namespace, and has the label
                          cmp-issuer.io/credentials=true. Use it for one-time passwords.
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
                          SecretRef names the Secret that holds both. It is required without perCertificate. With it,
                          it is optional and protects only revocations.
                        properties:
                          name:
                            description: Name is the Secret's name.
                            type: string
                        required:
                        - name
                        type: object
                    type: object
                  pbmac1:
                    description: PBMAC1 protects requests with a shared secret and
                      PBKDF2, as RFC 9481 prefers.
                    properties:
                      algorithm:
                        description: Algorithm is the suite sent. It is never lowered
                          to suit a server.
                        properties:
                          iterationCount:
                            description: 'IterationCount is the number of PBKDF2 rounds,
                              from 100 to 100000. Default: 1024.'
                            format: int32
                            maximum: 2147483647
                            minimum: -2147483648
                            type: integer
                          mac:
                            description: 'MAC protects the message. Default: HMACSHA256.'
                            enum:
                            - HMACSHA1
                            - HMACSHA256
                            - HMACSHA384
                            - HMACSHA512
                            type: string
                          prf:
                            description: 'PRF is PBKDF2''s pseudorandom function.
                              Default: HMACSHA256.'
                            enum:
                            - HMACSHA1
                            - HMACSHA256
                            - HMACSHA384
                            - HMACSHA512
                            type: string
                        type: object
                      perCertificate:
                        description: |-
                          PerCertificate takes both from the Secret that each Certificate names in its annotation
                          cmp-issuer.io/credentials. That Secret is in the Certificate's namespace, and has the label
                          cmp-issuer.io/credentials=true. Use it for one-time passwords.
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
                          SecretRef names the Secret that holds both. It is required without perCertificate. With it,
                          it is optional and protects only revocations.
                        properties:
                          name:
                            description: Name is the Secret's name.
                            type: string
                        required:
                        - name
                        type: object
                    type: object
                  signature:
                    description: Signature protects requests with a certificate and
                      its key.
                    properties:
                      certificateKey:
                        description: 'CertificateKey is the Secret''s key for the
                          certificate, with its chain in any order. Default: tls.crt.'
                        type: string
                      chainKey:
                        description: ChainKey is the Secret's key for further certificates
                          to send along.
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
                        description: SecretRef names the Secret that holds them.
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
                    description: 'Type names the block in use. Omitted: the block
                      that is present.'
                    enum:
                    - PasswordBasedMac
                    - PBMAC1
                    - Signature
                    type: string
                type: object
              protocol:
                description: Protocol chooses the CMP operations and how strictly
                  responses are read.
                properties:
                  certProfile:
                    description: |-
                      CertProfile names the CA's certificate profile in each request, unless a Certificate
                      chooses one of policy.certProfiles.
                    type: string
                  confirmation:
                    description: |-
                      Confirmation set to Implicit asks the CA to skip certConf. That saves a round trip, but
                      a request whose response is lost cannot be sent again. Default: Explicit.
                    enum:
                    - Explicit
                    - Implicit
                    type: string
                  initialEnrollment:
                    description: |-
                      InitialEnrollment gets a Certificate's first revision. P10CR forwards the CSR. IR and CR
                      read the workload's key, unless proofOfPossession is RAVerified. Default: P10CR.
                    enum:
                    - P10CR
                    - IR
                    - CR
                    type: string
                  kurResponseCaPubs:
                    description: |-
                      KURResponseCAPubs says whether the response to a KUR may carry caPubs, which never extend
                      trust. Omitted: Accept, or RequireAbsent under RFC9483.
                    enum:
                    - Accept
                    - RequireAbsent
                    type: string
                  macResponseProtection:
                    description: |-
                      MACResponseProtection says whether a MAC-protected request may get a signed response.
                      Omitted: AllowSignature, or Strict under RFC9483.
                    enum:
                    - AllowSignature
                    - Strict
                    type: string
                  p10crResponseCertReqId:
                    description: |-
                      P10CRResponseCertReqID is the certReqId required in the response to a P10CR, -1 or 0.
                      Omitted: either, or -1 under RFC9483.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  proofOfPossession:
                    description: |-
                      ProofOfPossession is how IR and CR prove that the requester holds the key. RAVerified
                      vouches for the CSR's signature and reads no workload key. Default: Signature.
                    enum:
                    - Signature
                    - RAVerified
                    type: string
                  recipient:
                    description: |-
                      Recipient is the distinguished name of the CA or RA, such as "CN=Issuing CA,O=Example".
                      Any form that OpenSSL prints will do, in either order.
                    type: string
                  renewal:
                    description: |-
                      Renewal gets the later revisions. KUR is signed with the current certificate and reads
                      the workload's keys. P10CR, IR and CR enroll again under the issuer's credentials.
                      Omitted: P10CR after P10CR, otherwise KUR.
                    enum:
                    - P10CR
                    - KUR
                    - IR
                    - CR
                    type: string
                  renewalFallback:
                    description: |-
                      RenewalFallback says what to do when KUR is impossible because the current certificate
                      is missing, expired or unable to sign, or the names changed. Default: None.
                    enum:
                    - None
                    - InitialEnrollment
                    type: string
                  requestedValidity:
                    description: |-
                      RequestedValidity set to Duration sends the Certificate's duration in IR, CR and KUR.
                      P10CR cannot carry one. Default: Omit.
                    enum:
                    - Omit
                    - Duration
                    type: string
                  sender:
                    description: |-
                      Sender is the distinguished name on MAC-protected requests. Default: CN=<reference>.
                      A signed request always names its signer.
                    type: string
                  signatureDigest:
                    description: |-
                      SignatureDigest is the hash in RSA and ECDSA signatures. Omitted: SHA384 for P-384,
                      SHA512 for P-521, otherwise SHA256.
                    enum:
                    - SHA256
                    - SHA384
                    - SHA512
                    type: string
                  validationProfile:
                    description: |-
                      ValidationProfile set to RFC9483 makes p10crResponseCertReqId, macResponseProtection and
                      kurResponseCaPubs strict. It also requires a senderNonce, digitalSignature on a response's
                      signer and a senderKID that matches it. Default: Interoperable.
                    enum:
                    - Interoperable
                    - RFC9483
                    type: string
                  version:
                    description: |-
                      Version is the CMP version, which must be 2. Version 3 is used without being asked
                      for where a confirmation needs it. Default: 2.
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
                      Window gives each Certificate that sets neither renewBefore nor renewBeforePercentage a
                      fixed point in this part of its lifetime to renew at. An empty window means 70 to 90.
                    properties:
                      from:
                        description: 'From is the earliest renewal, from 1 to 99.
                          Default: 70.'
                        format: int32
                        maximum: 2147483647
                        minimum: -2147483648
                        type: integer
                      to:
                        description: 'To is the latest renewal, from 1 to 99. Default:
                          90.'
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
                    description: 'MaximumDuration runs from when the CA may have taken
                      the request. Default: 24h.'
                    maxLength: 32
                    type: string
                  maximumPollInterval:
                    description: 'MaximumPollInterval is the longest wait between
                      polls, whatever the CA suggests. Default: 5m.'
                    maxLength: 32
                    type: string
                  maximumPolls:
                    description: 'MaximumPolls bounds the polls of one transaction.
                      Omitted: only maximumDuration does.'
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  minimumPollInterval:
                    description: 'MinimumPollInterval is the least wait between polls,
                      whatever the CA suggests. Default: 1s.'
                    maxLength: 32
                    type: string
                type: object
              transport:
                description: Transport configures HTTPS. It is separate from cmpTrust.
                properties:
                  tls:
                    description: TLS applies to https URLs.
                    properties:
                      caConfigMapRef:
                        description: CAConfigMapRef locates those anchors in a ConfigMap
                          instead.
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
                        description: 'CASecretRef locates the anchors for the server''s
                          TLS certificate. Omitted: the public roots.'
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
                          MaxVersion is the newest TLS version to offer, 1.2 or 1.3. Use 1.2 for a front end that asks
                          for the client certificate only after it has seen the path. Omitted: 1.3.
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
                  Conditions are Ready (spec and credentials are usable), Reachable (the endpoint responds),
                  Accepted (the CA takes the issuer's requests) and LifetimesCapped (the issuing CA's expiry cuts
                  certificates short). The last three gate nothing.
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
                description: Effective shows the settings whose default follows another
                  field.
                properties:
                  initialEnrollment:
                    description: InitialEnrollment is the operation for a first revision.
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
                    description: 'P10CRResponseCertReqID is the certReqId required
                      in the response to a P10CR. Absent: -1 or 0.'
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
                    description: Renewal is the operation for later revisions.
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
