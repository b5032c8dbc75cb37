# EJBCA in client mode. See docs/cas.md.
apiVersion: cmp-issuer.io/v1alpha1
kind: CMPIssuer
metadata:
  name: ejbca-client
spec:
  endpoint:
    url: https://ejbca.example.com/ejbca/publicweb/cmp/client
    renewalUrl: https://ejbca.example.com/ejbca/publicweb/cmp/client-kur
  protocol:
    recipient: CN=Example Issuing CA 1,O=Example
    initialEnrollment: P10CR
    renewal: KUR
  protection:
    passwordBasedMac:
      secretRef: {name: cmp-credentials}
  cmpTrust:
    caSecretRef: {name: cmp-trust}
  transport:
    tls:
      caSecretRef: {name: cmp-tls}
