package sandbox

import (
	"fmt"

	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// IssuerName is the name of the sample issuer.
const IssuerName = "test-ca"

// RenewalPatch is a JSON patch for a Certificate's status that does what `cmctl renew` does.
const RenewalPatch = `[{"op":"add","path":"/status/conditions/-","value":{"type":"Issuing","status":"True","reason":"ManuallyTriggered"}}]`

// SampleSecrets is the manifest of the two Secrets that the sample issuer names.
func SampleSecrets(ca *testca.CA) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Secret
metadata:
  name: cmp-credentials
stringData:
  reference: %q
  secret: %q
---
apiVersion: v1
kind: Secret
metadata:
  name: cmp-trust
stringData:
  ca.crt: %q
`, testca.Reference, testca.Password, ca.RootsPEM())
}

// SampleIssuer is the manifest of a CMPIssuer that enrolls by P10CR and renews by KUR.
func SampleIssuer(url, recipient string) string {
	return fmt.Sprintf(`apiVersion: cmp-issuer.io/v1alpha1
kind: CMPIssuer
metadata:
  name: %s
spec:
  endpoint:
    url: %s
  protocol:
    recipient: %q
    renewal: KUR
  protection:
    passwordBasedMac:
      secretRef:
        name: cmp-credentials
  cmpTrust:
    caSecretRef:
      name: cmp-trust
`, IssuerName, url, recipient)
}

// SampleCertificate is the manifest of a Certificate from the sample issuer, for the Secret NAME-tls.
func SampleCertificate(name string) string {
	return fmt.Sprintf(`apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: %[1]s
spec:
  secretName: %[1]s-tls
  commonName: %[1]s.example.com
  dnsNames: [%[1]s.example.com]
  privateKey:
    algorithm: ECDSA
  revisionHistoryLimit: 3 # keeps earlier requests, and with them their transactions
  issuerRef:
    group: cmp-issuer.io
    kind: CMPIssuer
    name: %[2]s
`, name, IssuerName)
}
