# XiPKI's CMP gateway. See docs/cas.md.
apiVersion: cmp-issuer.io/v1alpha1
kind: CMPIssuer
metadata:
  name: xipki
spec:
  endpoint:
    url: https://xipki.example.com/gw/cmp/myca
  protocol:
    recipient: CN=XiPKI Gateway,O=Example
    initialEnrollment: P10CR
    renewal: P10CR
    certProfile: tls
    signatureDigest: SHA256
  protection:
    passwordBasedMac:
      secretRef: {name: cmp-credentials}
  cmpTrust:
    caSecretRef: {name: cmp-trust}
    signerCertificatesSecretRef: {name: cmp-responder}
  transport:
    tls:
      caSecretRef: {name: cmp-tls}
