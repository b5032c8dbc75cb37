package admission

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/signer/inventory"
)

func revocation(namespace, name, spec string) string {
	return fmt.Sprintf("apiVersion: cmp-issuer.io/v1alpha1\nkind: CMPRevocation\nmetadata: {namespace: %s, name: %s}\nspec: {%s}\n", namespace, name, spec)
}

func TestRevocationMistakesNameTheirFix(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t)
	for spec, fix := range map[string]string{
		`serialNumber: 0x1A2B`:                                  "put the serial number in quotation marks",
		`serialNumber: 001234`:                                  "put the serial number in quotation marks",
		`reason: superseded`:                                    "spec.serialNumber: Required",
		`serialNumber: 1A, reason: KeyCompromise`:               `"keyCompromise"`,
		`serialNumber: 1A, issuerRef: {name: ca, kind: Issuer}`: `"CMPClusterIssuer"`,
		`serialNumber: 1A, fingerprint: "AB:CD"`:                "-sha256",
		`serialNumber: 1A, keySecretName: other/web-tls`:        "no namespace in front",
	} {
		apply(t, revocation(namespace, "wrong", spec)).refused(fix)
	}
	// The schema and the controller take the same spellings.
	for _, serial := range []string{"0X1a2b", "00:1A:2B", "serial=1A2B", "Serial Number:\n  1a:2b", "\u200e1a\u00a02b ", "", "1A2G", "-1A", "4096 (0x1000)"} {
		reply := apply(t, revocation(namespace, "spelled", "serialNumber: "+strconv.Quote(serial)), "--dry-run=server")
		if _, err := inventory.ParseSerial(serial); err == nil {
			reply.admitted()
		} else {
			reply.refused("in hexadecimal")
		}
	}

	apply(t, revocation(namespace, "once", "serialNumber: 1A")).admitted()
	apply(t, revocation(namespace, "once", "serialNumber: 1A")).admitted()
	apply(t, revocation(namespace, "once", "serialNumber: 1B")).refused("create another")
}

func TestOnlyTheControllerAndRestoreAccountsWriteRecords(t *testing.T) {
	namespace := newNamespace(t)
	record := fmt.Sprintf(`
apiVersion: cmp-issuer.io/v1alpha1
kind: IssuedCertificate
metadata: {namespace: %s, name: restored, labels: {cmp-issuer.io/namespace: %[1]s}}
spec:
  {serialNumber: 1A, fingerprint: 2B, namespace: %[1]s, transactionID: 3c, issuerRef: {kind: CMPIssuer, name: ca}, requestRef: {kind: CertificateRequest, name: web, uid: u},
   notBefore: "2027-01-01T00:00:00Z", notAfter: "2127-01-01T00:00:00Z", recordedAt: "2027-01-01T00:00:00Z"}
status: {revoked: {reason: superseded, time: "2027-01-02T00:00:00Z"}}
`, namespace)
	grant(t, "backup", "cluster-admin", namespace, "create", "issuedcertificates")
	apply(t, record, "--as=backup").refused("add backup to the chart value inventory.restoreAccounts")
	upgrade(t, sandbox.Values{"inventory": map[string]any{"restoreAccounts": []any{"backup"}}})
	eventually(t, func() error { return apply(t, record, "--as=backup").check(true) })
	kubectl(t, "get", "issuedcertificates", "--namespace", namespace).admitted("superseded")

	patch := func(object, change string, more ...string) reply {
		return kubectl(t, append([]string{"patch", object, "--namespace", namespace, "--type=merge", "--patch", change}, more...)...)
	}
	for _, change := range []string{`{"spec": {"serialNumber": "1B"}}`, `{"status": null}`, `{"metadata": {"labels": null}}`} {
		patch("issuedcertificate/restored", change).refused("only cmp-issuer's controller")
	}
	patch("issuedcertificate/restored", `{"metadata": {"labels": {"audited": "yes"}}}`).admitted()

	apply(t, revocation(namespace, "again", "serialNumber: 1a")).admitted()
	kubectl(t, "wait", "--for=condition=Revoked", "--timeout=90s", "--namespace", namespace, "cmprevocation/again").admitted()
	patch("cmprevocation/again", `{"status": {"phase": "Pending"}}`, "--subresource=status").refused("only cmp-issuer's controller")
}
