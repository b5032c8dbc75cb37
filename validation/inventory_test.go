package validation_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/validation"
)

func TestInventoryAndRevocationSettings(t *testing.T) {
	const ownPasswords = "protection: {passwordBasedMac: {perCertificate: true, secretRef: {name: ''}}}, "
	for edit, want := range map[string]string{
		"inventory: {}": "",
		"revocation: {when: [Replaced], gracePeriod: 1ms}":         "",
		"revocation: {when: [Deleted]}, credentialNamespaces: [a]": "",
		"inventory: {retention: 90d}":                              "write 2160h",
		"inventory: true":                                          "a block of fields",
		"revocation: {when: [Replaced], gracePeriod: 0s}":          "above zero",
		"revocation: {when: [replaced]}":                           `"Replaced"`,
		"revocation: {when: Replaced}":                             "a list",
		"revocation: {}":                                           "nothing is revoked automatically",
		"revocation: {when: [Deleted]}":                            "only when a whole namespace is deleted",
		ownPasswords + "revocation: {when: [Replaced]}":            "set secretRef beside perCertificate",
	} {
		issuer := edited(t, v1alpha1.ClusterIssuerKind, edit)
		said := fmt.Sprint(validation.Issuer(issuer), validation.Warnings(issuer))
		if speaks := strings.Contains(said, "spec.inventory") || strings.Contains(said, "spec.revocation"); speaks != (want != "") || !strings.Contains(said, want) {
			t.Errorf("%s: got %s, want %q", edit, said, want)
		}
	}
}
