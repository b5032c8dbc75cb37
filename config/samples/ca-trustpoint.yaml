# Trustpoint. See docs/cas.md.
apiVersion: cmp-issuer.io/v1alpha1
kind: CMPIssuer
metadata:
  name: trustpoint
spec:
  endpoint:
    url: https://trustpoint.example.com/.well-known/cmp/p/example/tls_server
  protocol:
    recipient: CN=Example Issuing CA 1,O=Example
    initialEnrollment: CR
    renewal: CR
  protection:
    passwordBasedMac:
      secretRef: {name: cmp-credentials}
      algorithm: {mac: HMACSHA1}
  cmpTrust:
    caSecretRef: {name: cmp-trust}
  transport:
    tls:
      caSecretRef: {name: cmp-tls}
  policy:
    grantedModifications: Accept
