# Vault Enterprise. See docs/cas.md.
apiVersion: cmp-issuer.io/v1alpha1
kind: CMPIssuer
metadata:
  name: vault
spec:
  endpoint:
    url: https://vault.example.com:8200/v1/pki/cmp
  protocol:
    recipient: CN=Example Issuing CA 1,O=Example
    initialEnrollment: IR
    renewal: KUR
  protection:
    signature:
      secretRef: {name: cmp-credentials}
  cmpTrust:
    caSecretRef: {name: cmp-trust}
  transport:
    tls:
      caSecretRef: {name: cmp-tls}
      clientCertificateSecretRef: {name: cmp-credentials}
