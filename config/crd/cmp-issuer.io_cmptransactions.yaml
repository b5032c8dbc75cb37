---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: cmptransactions.cmp-issuer.io
spec:
  group: cmp-issuer.io
  names:
    categories:
    - cmp
    kind: CMPTransaction
    listKind: CMPTransactionList
    plural: cmptransactions
    shortNames:
    - cmptx
    singular: cmptransaction
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.requestRef.name
      name: Request
      type: string
    - jsonPath: .spec.issuerRef.name
      name: Issuer
      type: string
    - jsonPath: .spec.operation
      name: Operation
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.transactionID
      name: Transaction-ID
      type: string
    - jsonPath: .status.serialNumber
      name: Serial
      priority: 1
      type: string
    - jsonPath: .status.url
      name: URL
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          CMPTransaction is the controller's record of one request's dealings with the CA, from which it
          resumes after a restart. It is named after the request's UID and deleted with the request. It
          holds nothing from the issuer's Secrets, and no private key. It shows the last step that had
          to be saved; the outcome is on the request.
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
            description: Spec is decided before the first send. The operation never
              changes.
            properties:
              configurationDigest:
                description: |-
                  ConfigurationDigest binds the transaction to the UIDs and key material of the workload
                  Secrets that it uses. It is empty when it uses none.
                type: string
              issuerRef:
                description: IssuerRef is the issuer that serves it.
                properties:
                  kind:
                    description: Kind is the object's kind.
                    type: string
                  name:
                    description: Name is the object's name.
                    type: string
                  uid:
                    description: UID is the object's UID.
                    type: string
                required:
                - kind
                - name
                - uid
                type: object
              operation:
                description: Operation is the CMP request that is sent.
                enum:
                - P10CR
                - IR
                - CR
                - KUR
                type: string
              requestRef:
                description: RequestRef is the CertificateRequest or CertificateSigningRequest
                  being served.
                properties:
                  kind:
                    description: Kind is the object's kind.
                    type: string
                  name:
                    description: Name is the object's name.
                    type: string
                  uid:
                    description: UID is the object's UID.
                    type: string
                required:
                - kind
                - name
                - uid
                type: object
            required:
            - issuerRef
            - operation
            - requestRef
            type: object
            x-kubernetes-map-type: atomic
          status:
            description: Status is the progress, saved before the next message leaves.
            properties:
              answer:
                description: |-
                  Response is the DER of a response that cmpTrust or a setting does not let us accept. It is
                  either signed, or its MAC was verified and then left out.
                format: byte
                type: string
              certHash:
                description: CertHash identifies the certificate in a certConf, where
                  chain does not hold it.
                format: byte
                type: string
              certHashAlg:
                description: CertHashAlg is the DER identifier of that hash, if the
                  certConf has to name it.
                format: byte
                type: string
              certReqId:
                description: CertReqID is the number by which the CA refers to the
                  request.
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
                description: ConfirmBy is the CA's confirmWaitTime, after which it
                  may revoke an unconfirmed certificate.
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
                    description: RequestNonce is the senderNonce of the delayed message,
                      which the final response may echo.
                    format: byte
                    type: string
                required:
                - certReqId
                - nextPollAt
                - requestNonce
                type: object
              idReused:
                description: IDReused is true if the request was sent under this transaction
                  ID before, and the CA did not serve it.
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
                description: Polls counts the polls that the CA has responded to.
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
                description: RepeatAt is the earliest time at which the request may
                  be sent again.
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
                description: SendCount is how often the request was sent in a way
                  that the CA may have served. The limit is four.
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
        required:
        - spec
        - status
        type: object
    served: true
    storage: true
    subresources: {}
