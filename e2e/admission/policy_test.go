package admission

import (
	"fmt"
	"strings"
	"testing"
)

func TestCertificateIsHeldToTheIssuersPolicy(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t)
	shared := issuer{name: newName()}
	old := certificate{namespace: namespace, name: "old", dnsName: "old.example.com", issuerRef: shared.ref()}
	apply(t, shared.String()+"---"+old.String()).admitted()

	shared.spec = `policy: {certProfiles: [server], allow: [{dnsNames: ["*.{namespace}.example.com", web.example.com]}]}`
	apply(t, shared.String()).admitted()
	web := certificate{namespace: namespace, dnsName: "api.example.com", issuerRef: shared.ref()}
	eventually(t, func() error {
		return apply(t, web.String(), "--dry-run=server").check(false, `"DNS:api.example.com"`, "permits dnsNames [*."+namespace+".example.com, ")
	})
	web.dnsName = "web." + namespace + ".example.com"
	apply(t, web.String()).admitted().without("Warning")

	authority, renamed := web, web
	authority.spec, renamed.dnsName = "isCA: true", "web.other.example.com"
	apply(t, authority.String()).refused("remove isCA", "policy.allowCA")
	apply(t, renamed.String()).refused(renamed.dnsName)
	kubectl(t, "label", "certificate", "old", "team=a", "--namespace", namespace).admitted("will not be issued or renewed")

	annotate := func(profile string) reply {
		return kubectl(t, "annotate", "certificate", "web", "cmp-issuer.io/cert-profile="+profile, "--dry-run=server", "--namespace", namespace)
	}
	annotate("server").admitted().without("Warning")
	annotate("subca").admitted(`is "subca"`, `policy.certProfiles lists "server"`)
}

func TestRuleAppliesToTheRestOfItsFile(t *testing.T) {
	t.Parallel()
	shared := issuer{name: newName()}
	for range 5 {
		web := certificate{namespace: newName(), issuerRef: shared.ref(), spec: "isCA: true"}
		shared.spec = fmt.Sprintf("policy: {allowCA: true, allow: [{namespaceSelector: {matchLabels: {team: %s}}}]}", web.namespace)
		namespace := fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s, labels: {team: %[1]s}}}\n", web.namespace)
		apply(t, "---\n"+namespace+"---"+shared.String()+"---"+web.String()).admitted(`can set its label "team"`)
	}
}

func TestNumberBeyondItsTypeIsRefused(t *testing.T) {
	t.Parallel()
	own := issuer{namespace: newNamespace(t), protocol: "p10crResponseCertReqId: 0"}
	apply(t, own.String()).admitted()
	kubectl(t, "patch", "cmpissuer", "ca", "--namespace", own.namespace, "--type=merge",
		"--patch", `{"spec": {"protocol": {"p10crResponseCertReqId": 99999999999}}}`).refused("p10crResponseCertReqId", "whole number")
	own.spec = "policy: {allow: [" + strings.Repeat("{},", 10000) + "]}"
	apply(t, own.String()).refused("a CMPIssuer may have 16384")
}
