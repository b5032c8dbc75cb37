---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: cmprevocations.cmp-issuer.io
spec:
  group: cmp-issuer.io
  names:
    categories:
    - cmp
    kind: CMPRevocation
    listKind: CMPRevocationList
    plural: cmprevocations
    shortNames:
    - cmprev
    singular: cmprevocation
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.serialNumber
      name: Serial
      type: string
    - jsonPath: .status.target.certificateName
      name: Certificate
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Revoked")].reason
      name: Reason
      type: string
    - jsonPath: .status.target.issuerRef.name
      name: Issuer
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Revoked")].message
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
          CMPRevocation asks the controller to have the CA revoke a certificate that has an
          IssuedCertificate and was requested in this namespace. In the namespace where cmp-issuer is
          installed, it can name any certificate of a CMPClusterIssuer. Deleting it stops further
          messages to the CA, and undoes nothing.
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
            description: Spec names one certificate for good.
            properties:
              fingerprint:
                description: |-
                  Fingerprint is the SHA-256 of the certificate, in hexadecimal. It is needed only if two
                  certificates of one issuer have this serial number.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: write the 64 hexadecimal digits that openssl x509 -noout
                    -fingerprint -sha256 prints, or remove this field
                  rule: 'self.matches(''^([0-9a-fA-F]{2}[: ]?){32}$'')'
              issuerRef:
                description: IssuerRef is needed only if the certificates of two issuers
                  have this serial number.
                properties:
                  group:
                    description: Group may be omitted.
                    enum:
                    - cmp-issuer.io
                    type: string
                  kind:
                    description: 'Kind is the issuer''s kind. Omitted: either.'
                    enum:
                    - CMPIssuer
                    - CMPClusterIssuer
                    type: string
                  name:
                    description: Name is the issuer's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              keySecretName:
                description: |-
                  KeySecretName names a Secret in this namespace whose tls.crt and tls.key are the certificate and
                  its key. It is for a CA that wants that key's signature, when the Certificate's own Secret no longer holds it.
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: 'is not a Secret''s name: use lower-case letters, digits,
                    ''-'' and ''.'', with no namespace in front'
                  rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
              reason:
                default: unspecified
                description: 'Reason is the CRLReason that is sent to the CA. Default:
                  unspecified.'
                enum:
                - unspecified
                - keyCompromise
                - affiliationChanged
                - superseded
                - cessationOfOperation
                - privilegeWithdrawn
                type: string
              serialNumber:
                description: |-
                  SerialNumber is the certificate's, in hexadecimal and in quotation marks. Case, colons, spaces,
                  0x and leading zeros make no difference.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: 'put the serial number in quotation marks: YAML has read
                    it as a number, which changes its digits'
                  rule: type(self) == string
                - message: write the serial number in hexadecimal, as openssl x509
                    -noout -serial or kubectl cmp list prints it
                  rule: type(self) != string || size(self) <= 400 && self.matches('(?i)^[\\s\\pZ\\p{Cf}]*(serial(
                    ?number)?\\s*[=:]\\s*)?(0x)?[0-9a-f][0-9a-f:\\s\\pZ\\p{Cf}]*$')
            required:
            - serialNumber
            type: object
            x-kubernetes-validations:
            - message: a CMPRevocation names one certificate for good, so its spec
                cannot change; create another under a new name
              rule: self == oldSelf
          status:
            description: Status reports what the CA said.
            properties:
              awaitsApproval:
                description: |-
                  AwaitsApproval is true if the CA granted the request, but its response to a repeat showed that
                  it had only queued it for approval.
                type: boolean
              conditions:
                description: Conditions holds Revoked, whose reason and message say
                  what the CA said or what is in the way.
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
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              phase:
                description: |-
                  Phase is Pending until the CA has revoked the certificate, the certificate has expired, or the
                  revocation has failed for good.
                enum:
                - Pending
                - Revoked
                - Expired
                - Failed
                type: string
              protection:
                description: 'Protection is that of the latest request: the certificate''s
                  own key, or the issuer''s credentials.'
                enum:
                - OwnKey
                - IssuerCredentials
                type: string
              target:
                description: Target is the certificate that the spec was found to
                  name.
                properties:
                  certificateName:
                    description: CertificateName is the cert-manager Certificate that
                      it was requested for, if there is one.
                    type: string
                  issuerRef:
                    description: IssuerRef is the issuer that got it.
                    properties:
                      group:
                        description: Group may be omitted.
                        enum:
                        - cmp-issuer.io
                        type: string
                      kind:
                        description: 'Kind is the issuer''s kind. Omitted: either.'
                        enum:
                        - CMPIssuer
                        - CMPClusterIssuer
                        type: string
                      name:
                        description: Name is the issuer's name.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  notAfter:
                    description: NotAfter is when it expires.
                    format: date-time
                    type: string
                  recordName:
                    description: RecordName is the name of its IssuedCertificate.
                    type: string
                required:
                - issuerRef
                - notAfter
                - recordName
                type: object
              transaction:
                description: |-
                  Transaction is saved while the CA has told us to wait, so that polling resumes after a restart.
                  Its fields are those of a CMPTransaction's status.
                properties:
                  answer:
                    description: |-
                      Response is the DER of a response that cmpTrust or a setting does not let us accept. It is
                      either signed, or its MAC was verified and then left out.
                    format: byte
                    type: string
                  certHash:
                    description: CertHash identifies the certificate in a certConf,
                      where chain does not hold it.
                    format: byte
                    type: string
                  certHashAlg:
                    description: CertHashAlg is the DER identifier of that hash, if
                      the certConf has to name it.
                    format: byte
                    type: string
                  certReqId:
                    description: CertReqID is the number by which the CA refers to
                      the request.
                    format: int64
                    maximum: 0
                    minimum: -1
                    type: integer
                  chain:
                    description: |-
                      Chain holds the new certificate's DER, then that of the CAs that came with it. A refused
                      certificate is not kept.
                    items:
                      format: byte
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  confirmBy:
                    description: ConfirmBy is the CA's confirmWaitTime, after which
                      it may revoke an unconfirmed certificate.
                    format: date-time
                    type: string
                  confirmCount:
                    description: |-
                      ConfirmCount counts the confirmations (certConf) that may have reached the CA. It stops growing once a
                      higher number would change nothing.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  delay:
                    description: Delay is present while the CA has told us to wait.
                    properties:
                      certReqId:
                        description: CertReqID goes into each pollReq.
                        format: int64
                        maximum: 0
                        minimum: -1
                        type: integer
                      nextPollAt:
                        description: NextPollAt is when to ask again.
                        format: date-time
                        type: string
                      requestNonce:
                        description: RequestNonce is the senderNonce of the delayed
                          message, which the final response may echo.
                        format: byte
                        type: string
                    required:
                    - certReqId
                    - nextPollAt
                    - requestNonce
                    type: object
                  idReused:
                    description: IDReused is true if the request was sent under this
                      transaction ID before, and the CA did not serve it.
                    type: boolean
                  implicitConfirm:
                    description: ImplicitConfirm is true when we asked to skip certConf
                      and the CA has not declined.
                    type: boolean
                  message:
                    description: Message explains reason.
                    type: string
                  messageTime:
                    description: |-
                      MessageTime is the time in the request's header. It is saved with salt and senderNonce so that a
                      repeated request has the same bytes.
                    format: date-time
                    type: string
                  peerName:
                    description: |-
                      PeerName is the DER name that our next message is addressed to: the request's recipient, and
                      then the verified sender of the last response.
                    format: byte
                    type: string
                  peerNonce:
                    description: PeerNonce is the senderNonce of the CA's last response.
                    format: byte
                    type: string
                  phase:
                    description: |-
                      Phase is the last step that had to be saved. A transaction that went well stays at Issued,
                      or at Sent under implicit confirmation.
                    enum:
                    - Sent
                    - TurnedAway
                    - Polling
                    - Unverified
                    - Untrusted
                    - Issued
                    - Rejecting
                    - Failed
                    type: string
                  polls:
                    description: Polls counts the polls that the CA has responded
                      to.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  reason:
                    description: Reason classifies why the transaction waits, is rejecting
                      or has failed.
                    type: string
                  receivedAt:
                    description: ReceivedAt is when the certificate arrived.
                    format: date-time
                    type: string
                  repeatAt:
                    description: RepeatAt is the earliest time at which the request
                      may be sent again.
                    format: date-time
                    type: string
                  request:
                    description: |-
                      Request is the DER of the request, in a transaction that an earlier release began.
                      It is read for its time and salt, and dropped at the next write.
                    format: byte
                    type: string
                  salt:
                    description: Salt is the random salt of the MAC.
                    format: byte
                    type: string
                  sendCount:
                    description: SendCount is how often the request was sent in a
                      way that the CA may have served. The limit is four.
                    format: int32
                    maximum: 4
                    minimum: 0
                    type: integer
                  senderNonce:
                    description: SenderNonce is the nonce of the message that is about
                      to be sent, or that awaits its response.
                    format: byte
                    type: string
                  sentAt:
                    description: |-
                      SentAt is when the CA may first have received the request. The issuer's maximumDuration counts from this
                      time.
                    format: date-time
                    type: string
                  serialNumber:
                    description: SerialNumber is the new certificate's, in hexadecimal.
                    type: string
                  signerChain:
                    description: |-
                      SignerChain holds the DER certificates of the last response's signer, where chain lacks
                      them. Later responses may leave them out.
                    items:
                      format: byte
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  transactionID:
                    description: TransactionID is the CMP transaction ID in hexadecimal,
                      as CAs log it.
                    type: string
                  unverifiedCount:
                    description: UnverifiedCount is how many responses to those confirmations
                      failed verification.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  url:
                    description: URL is the endpoint that has, or may have, the request,
                      without its query.
                    type: string
                required:
                - phase
                - transactionID
                - url
                type: object
                x-kubernetes-map-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
