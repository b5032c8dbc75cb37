# One issuer for the cluster: signed requests over mutual TLS, with responses held to RFC 9483.
# Its Secrets live in the namespace where cmp-issuer is installed.
apiVersion: cmp-issuer.io/v1alpha1
kind: CMPClusterIssuer
metadata:
  name: cluster-signature
spec:
  endpoint:
    url: https://ca.example.com/.well-known/cmp
  protocol:
    recipient: CN=Issuing CA,O=Example
    initialEnrollment: IR
    validationProfile: RFC9483
  protection:
    signature:
      secretRef:
        name: cmp-identity
  cmpTrust:
    caSecretRef:
      name: cmp-trust
  transport:
    tls:
      caSecretRef:
        name: cmp-tls-trust
      clientCertificateSecretRef:
        name: cmp-tls-client
  # IR and KUR read each workload's key.
  credentialNamespaces: [payments, storefront]
  # Without these rules, any namespace could request any name.
  policy:
    allow:
      - dnsNames: ["*.{namespace}.example.com"]
