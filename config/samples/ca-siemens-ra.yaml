# The Siemens Lightweight CMP RA. See docs/cas.md.
apiVersion: cmp-issuer.io/v1alpha1
kind: CMPIssuer
metadata:
  name: siemens-ra
spec:
  endpoint:
    url: https://ra.example.com/lra
  protocol:
    recipient: CN=Example Issuing CA 1,O=Example
    initialEnrollment: IR
    renewal: KUR
  protection:
    passwordBasedMac:
      secretRef: {name: cmp-credentials}
  cmpTrust:
    caSecretRef: {name: cmp-trust}
    signerCertificatesSecretRef: {name: cmp-responder}
  transport:
    tls:
      caSecretRef: {name: cmp-tls}
