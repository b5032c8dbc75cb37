# XiPKI's CMP gateway. Run against an imitation only; see docs/cas.md.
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
    renewal: KUR
    certProfile: tls
    signatureDigest: SHA256
  protection:
    passwordBasedMac:
      secretRef: {name: cmp-credentials}
  cmpTrust:
    caSecretRef: {name: cmp-trust}
  transport:
    tls:
      caSecretRef: {name: cmp-tls}
