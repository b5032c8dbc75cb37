# The smallest issuer: P10CR under a shared secret. It never reads a workload's key.
#   kubectl create secret generic cmp-credentials --from-literal=reference=REFERENCE --from-file=secret=PASSWORD_FILE
#   kubectl create secret generic cmp-trust --from-file=ca.crt=ROOT_CERTIFICATE_FILE
apiVersion: cmp-issuer.io/v1alpha1
kind: CMPIssuer
metadata:
  name: shared-secret
spec:
  endpoint:
    url: https://ca.example.com/.well-known/cmp
  protocol:
    recipient: CN=Issuing CA,O=Example
  protection:
    passwordBasedMac:
      secretRef:
        name: cmp-credentials
  cmpTrust:
    caSecretRef:
      name: cmp-trust
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: web
spec:
  secretName: web-tls
  commonName: web.example.com
  dnsNames: [web.example.com]
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Always
  issuerRef:
    group: cmp-issuer.io
    kind: CMPIssuer
    name: shared-secret
