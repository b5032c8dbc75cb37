# Enrolls by IR under a shared secret, then renews by KUR at a second URL, each Certificate at its
# own point between 70 and 90% of its lifetime.
apiVersion: cmp-issuer.io/v1alpha1
kind: CMPIssuer
metadata:
  name: key-update
spec:
  endpoint:
    url: https://ca.example.com/.well-known/cmp/p/enroll
    renewalUrl: https://ca.example.com/.well-known/cmp/p/renew
  protocol:
    recipient: CN=Issuing CA,O=Example
    initialEnrollment: IR
    renewalFallback: InitialEnrollment
    requestedValidity: Duration
  protection:
    passwordBasedMac:
      secretRef:
        name: cmp-credentials
  cmpTrust:
    caSecretRef:
      name: cmp-trust
  rotation:
    window: {}
