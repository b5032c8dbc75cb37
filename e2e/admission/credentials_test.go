package admission

import (
	"strings"
	"testing"
)

func TestPasswordsForEachCertificateAtAdmission(t *testing.T) {
	t.Parallel()
	shared := issuer{name: newName(), protection: "passwordBasedMac: {perCertificate: true}"}
	apply(t, shared.String()).admitted("spec.credentialNamespaces: is empty", "each renewal needs the Certificate's password")
	apply(t, issuer{name: newName(), protection: "passwordBasedMac: {}"}.String()).refused("spec.protection.passwordBasedMac.secretRef.name")

	web := certificate{namespace: newNamespace(t), issuerRef: shared.ref()}.String()
	naming := func(secret string) string {
		return strings.Replace(web, "metadata: {", "metadata: {annotations: {cmp-issuer.io/credentials: "+secret+"}, ", 1)
	}
	apply(t, web, "--dry-run=server").admitted("takes a password from each Certificate")
	apply(t, naming("other/password"), "--dry-run=server").refused("give the name alone")
	apply(t, naming("password"), "--dry-run=server").admitted("P10CR needs this Certificate's password", "add it to spec.credentialNamespaces")
}
