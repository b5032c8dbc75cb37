---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: issuedcertificates.cmp-issuer.io
spec:
  group: cmp-issuer.io
  names:
    categories:
    - cmp
    kind: IssuedCertificate
    listKind: IssuedCertificateList
    plural: issuedcertificates
    shortNames:
    - cmpcert
    singular: issuedcertificate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.namespace
      name: For-Namespace
      type: string
    - jsonPath: .spec.certificate.name
      name: Certificate
      type: string
    - jsonPath: .spec.certificate.revision
      name: Revision
      type: integer
    - jsonPath: .spec.issuerRef.name
      name: Issuer
      type: string
    - jsonPath: .spec.notAfter
      name: Expires
      type: string
    - jsonPath: .status.undelivered.reason
      name: Undelivered
      type: string
    - jsonPath: .status.revoked.reason
      name: Revoked
      type: string
    - jsonPath: .spec.serialNumber
      name: Serial
      priority: 1
      type: string
    - jsonPath: .spec.subject
      name: Subject
      priority: 1
      type: string
    - jsonPath: .spec.requester
      name: Requester
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          IssuedCertificate is the record of one certificate that a CA returned to an issuer with an
          inventory. The controller writes it before the certificate is delivered, in the namespace of the
          issuer's Secrets, and deletes it inventory.retention after the certificate expires.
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
            description: Spec identifies the certificate, and who requested it. It
              never changes.
            properties:
              altNames:
                description: AltNames lists the subject alternative names. After the
                  first 4 KiB, one more entry counts the rest.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              ca:
                description: CA is the name of the CA that signed the certificate,
                  as text.
                type: string
              certificate:
                description: Certificate is the cert-manager Certificate that the
                  request was for, if there is one.
                properties:
                  name:
                    description: Name is the Certificate's name.
                    type: string
                  revision:
                    description: Revision is the one that was requested.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  secretName:
                    description: SecretName is the Secret that the certificate was
                      meant for.
                    type: string
                  uid:
                    description: UID is the Certificate's UID.
                    type: string
                required:
                - name
                - revision
                - secretName
                - uid
                type: object
              clusterID:
                description: |-
                  ClusterID is the UID of the namespace kube-system in the cluster that made this record. Only that
                  cluster revokes the certificate automatically.
                type: string
              fingerprint:
                description: Fingerprint is the SHA-256 of the certificate's DER,
                  in hexadecimal.
                type: string
              issuerRef:
                description: IssuerRef is the issuer that got the certificate.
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
              namespace:
                description: Namespace is that of the request. For a CertificateSigningRequest
                  it is that of the CMPIssuer, or empty.
                type: string
              notAfter:
                description: NotAfter is the end of the certificate's validity.
                format: date-time
                type: string
              notBefore:
                description: NotBefore is the start of the certificate's validity.
                format: date-time
                type: string
              operation:
                description: Operation is the CMP request that was sent.
                type: string
              rawCA:
                description: |-
                  RawCA is the DER of that name, which a revocation request repeats. It is empty if the
                  certificate cannot be parsed, and so are the names; the validity is then recordedAt.
                format: byte
                type: string
              recordedAt:
                description: RecordedAt is when the controller made this record. Unlike
                  creationTimestamp, it survives a restore.
                format: date-time
                type: string
              requestRef:
                description: RequestRef is the CertificateRequest or CertificateSigningRequest.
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
              requester:
                description: Requester is the user who made the request.
                type: string
              serialNumber:
                description: SerialNumber is in hexadecimal, as OpenSSL prints it.
                type: string
              subject:
                description: Subject is the certificate's subject, as text.
                type: string
              transactionID:
                description: TransactionID is the CMP transaction ID in hexadecimal,
                  as CAs log it.
                type: string
            required:
            - fingerprint
            - issuerRef
            - notAfter
            - notBefore
            - recordedAt
            - requestRef
            - serialNumber
            - transactionID
            type: object
            x-kubernetes-map-type: atomic
          status:
            description: |-
              Status is empty for a certificate that was delivered and is not revoked. It is no
              subresource, so a backup restores it with the record.
            properties:
              revoked:
                description: Revoked is present once the CA has revoked the certificate
                  at the controller's request.
                properties:
                  already:
                    description: Already is true if the CA had revoked the certificate
                      before, perhaps for another reason.
                    type: boolean
                  by:
                    description: By is the CMPRevocation, as namespace/name.
                    type: string
                  case:
                    description: Case is the entry of revocation.when that caused
                      it, if one did.
                    enum:
                    - Undelivered
                    - Replaced
                    - Deleted
                    type: string
                  reason:
                    description: Reason is the one that was sent to the CA.
                    enum:
                    - unspecified
                    - keyCompromise
                    - affiliationChanged
                    - superseded
                    - cessationOfOperation
                    - privilegeWithdrawn
                    type: string
                  time:
                    description: Time is when the CA responded.
                    format: date-time
                    type: string
                required:
                - reason
                - time
                type: object
              shared:
                description: |-
                  Shared is true if the CA also returned the certificate to another request, which got it. It is
                  then never revoked automatically.
                type: boolean
              undelivered:
                description: Undelivered is present if the request is known not to
                  have got the certificate.
                properties:
                  message:
                    description: Message explains reason.
                    type: string
                  reason:
                    description: |-
                      Reason is Refused if the certificate is not the one requested or the request failed, Abandoned
                      if the request was deleted or got another, and Unverified if the response failed verification.
                    enum:
                    - Refused
                    - Abandoned
                    - Unverified
                    type: string
                  time:
                    description: Time is when that became known.
                    format: date-time
                    type: string
                required:
                - reason
                - time
                type: object
              unusedSince:
                description: |-
                  UnusedSince is when the certificate was first seen replaced or deleted. It is saved only an
                  hour into a longer revocation.gracePeriod, so that a restart does not begin that again.
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
