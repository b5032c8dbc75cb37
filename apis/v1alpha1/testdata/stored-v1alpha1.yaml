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
