# Nokia NCM. See docs/cas.md.
apiVersion: cmp-issuer.io/v1alpha1
kind: CMPIssuer
metadata:
  name: ncm
spec:
  endpoint:
    url: https://ncm.example.com/pkix/
    maxConcurrentRequests: 4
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
