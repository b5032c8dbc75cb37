# Every field that a release has stored. Add to this file; never change or remove what is in it.
apiVersion: cmp-issuer.io/v1alpha1
kind: CMPClusterIssuer
metadata: {name: all}
spec:
  endpoint: {url: "https://a", renewalUrl: "https://b", backupUrl: "https://c", timeout: 30s, maxResponseSize: 2048, maxConcurrentRequests: 4}
  protocol:
    version: 2
    recipient: CN=CA
    sender: CN=Us
    initialEnrollment: IR
    renewal: KUR
    renewalFallback: InitialEnrollment
    proofOfPossession: RAVerified
    requestedValidity: Duration
    confirmation: Implicit
    validationProfile: RFC9483
    p10crResponseCertReqId: 0
    macResponseProtection: Strict
    kurResponseCaPubs: RequireAbsent
    signatureDigest: SHA384
    certProfile: tls
  protection:
    type: PBMAC1
    passwordBasedMac: {secretRef: {name: a}, referenceKey: r, secretKey: s, algorithm: {owf: SHA512, mac: HMACSHA512, iterationCount: 500}}
    pbmac1: {secretRef: {name: a}, referenceKey: r, secretKey: s, algorithm: {prf: HMACSHA384, mac: HMACSHA256, iterationCount: 500}}
    signature: {secretRef: {name: a}, certificateKey: c, privateKeyKey: k, chainKey: h}
  cmpTrust: {caSecretRef: {name: a, key: k}, signerCertificatesSecretRef: {name: b, key: k}}
  transport: {tls: {caSecretRef: {name: a, key: k}, clientCertificateSecretRef: {name: b}}}
  transaction: {maximumDuration: 24h, minimumPollInterval: 1s, maximumPollInterval: 5m, maximumPolls: 9}
  policy: {grantedModifications: Accept}
  rotation: {window: {from: 70, to: 90}}
  credentialNamespaces: [a]
---
apiVersion: cmp-issuer.io/v1alpha1
kind: CMPTransaction
metadata: {name: all}
spec:
  requestRef: {kind: CertificateRequest, name: web-2, uid: "1"}
  issuerRef: {kind: CMPIssuer, name: ca, uid: "2"}
  operation: KUR
  configurationDigest: "sha256:00"
status:
  phase: Polling
  transactionID: "0a"
  url: https://a
  sentAt: "2027-01-02T00:00:00Z"
  request: AQ==
  implicitConfirm: true
  senderNonce: Ag==
  peerNonce: Aw==
  certReqId: -1
  signerChain: [BA==]
  delay: {certReqId: -1, requestNonce: BQ==, nextPollAt: "2027-01-02T00:00:01.000001Z"}
  polls: 1
  answer: Bg==
  chain: [Bw==]
  serialNumber: "08"
  reason: TurnedAway
  message: why
---
apiVersion: cmp-issuer.io/v1alpha1
kind: CMPTransaction
metadata: {name: counted}
spec:
  requestRef: {kind: CertificateRequest, name: web-3, uid: "1"}
  issuerRef: {kind: CMPIssuer, name: ca, uid: "2"}
  operation: CR
status:
  phase: Rejecting
  transactionID: "0a"
  idReused: true
  url: https://a
  sentAt: "2027-01-02T00:00:00Z"
  messageTime: "2027-01-02T00:00:00Z"
  salt: AQ==
  sendCount: 2
  repeatAt: "2027-01-02T00:01:00.000001Z"
  peerName: Ag==
  certHash: Aw==
  certHashAlg: BA==
  receivedAt: "2027-01-02T00:00:02.000001Z"
  confirmBy: "2027-01-02T00:05:00Z"
  confirmCount: 1
  unverifiedCount: 1
---
apiVersion: cmp-issuer.io/v1alpha1
kind: CMPClusterIssuer
metadata: {name: shared}
spec:
  endpoint: {url: "https://a"}
  protocol: {recipient: CN=CA, renewal: CR}
  protection:
    passwordBasedMac: {secretRef: {name: a}, algorithm: {owf: SHA1, mac: HMACSHA1}}
    signature: {secretRef: {name: a}, pkcs12Key: p, passwordKey: w}
  cmpTrust: {caConfigMapRef: {name: a, key: k}, publish: AllAnchors}
  transport: {tls: {caConfigMapRef: {name: a, key: k}, maxVersion: "1.2"}}
  policy:
    allow:
      - namespaceSelector: {matchLabels: {team: a}}
        dnsNames: ["*.example.com"]
        ipRanges: [192.0.2.0/24]
        uris: ["spiffe://example.com/**"]
        emailAddresses: ["*@example.com"]
        subject: [O=Example]
    allowCA: false
    allowedExtensions: [1.2.3]
    certProfiles: [tls]
---
apiVersion: cmp-issuer.io/v1alpha1
kind: CMPIssuer
metadata: {name: inventory}
spec:
  inventory: {retention: 720h}
  revocation: {when: [Undelivered, Replaced, Deleted], gracePeriod: 1h}
---
apiVersion: cmp-issuer.io/v1alpha1
kind: IssuedCertificate
metadata: {name: all}
spec:
  serialNumber: "0A"
  fingerprint: "0B"
  subject: CN=web
  altNames: ["DNS:web"]
  notBefore: "2027-01-02T00:00:00Z"
  notAfter: "2027-01-03T00:00:00Z"
  ca: CN=CA
  rawCA: AQ==
  issuerRef: {kind: CMPClusterIssuer, name: ca}
  namespace: a
  requestRef: {kind: CertificateRequest, name: web-2, uid: "1"}
  requester: someone
  certificate: {name: web, uid: "2", revision: 2, secretName: web-tls}
  operation: KUR
  transactionID: "0c"
  recordedAt: "2027-01-02T00:00:01Z"
  clusterID: "3"
status:
  undelivered: {reason: Abandoned, message: why, time: "2027-01-02T00:00:02Z"}
  shared: true
  unusedSince: "2027-01-02T00:00:03Z"
  revoked: {reason: superseded, time: "2027-01-02T00:00:04Z", already: true, by: a/b, case: Replaced}
---
apiVersion: cmp-issuer.io/v1alpha1
kind: CMPRevocation
metadata: {name: all}
spec:
  serialNumber: "0a"
  reason: keyCompromise
  issuerRef: {group: cmp-issuer.io, kind: CMPIssuer, name: ca}
  fingerprint: "0b"
  keySecretName: parked
status:
  phase: Pending
  conditions: [{type: Revoked, status: "False", reason: WaitingForCA, message: why, lastTransitionTime: "2027-01-02T00:00:00Z"}]
  target: {recordName: all, issuerRef: {kind: CMPIssuer, name: ca}, certificateName: web, notAfter: "2027-01-03T00:00:00Z"}
  protection: OwnKey
  awaitsApproval: true
  transaction: {phase: Polling, transactionID: "0c", url: "https://a"}
---
apiVersion: cmp-issuer.io/v1alpha1
kind: CMPIssuer
metadata: {name: own-passwords}
spec:
  protection:
    passwordBasedMac: {perCertificate: true}
    pbmac1: {perCertificate: true, secretRef: {name: a}}
