# EJBCA in RA mode. See docs/cas.md.
apiVersion: cmp-issuer.io/v1alpha1
kind: CMPIssuer
metadata:
  name: ejbca-ra
spec:
  endpoint:
    url: https://ejbca.example.com/ejbca/publicweb/cmp/ra
  protocol:
    recipient: CN=Example Issuing CA 1,O=Example
    initialEnrollment: P10CR
    renewal: P10CR
  protection:
    passwordBasedMac:
      secretRef: {name: cmp-credentials}
  cmpTrust:
    caSecretRef: {name: cmp-trust}
  transport:
    tls:
      caSecretRef: {name: cmp-tls}
