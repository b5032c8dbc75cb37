package validation_test

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	mergepatch "github.com/evanphx/json-patch/v5"
	"sigs.k8s.io/yaml"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/validation"
)

const smallest = `{
	"endpoint": {"url": "https://ca.example.com/cmp"},
	"protocol": {"recipient": "CN=Issuing CA"},
	"protection": {"passwordBasedMac": {"secretRef": {"name": "credentials"}}},
	"cmpTrust": {"caSecretRef": {"name": "trust"}}}`

// edited returns the smallest issuer with a merge patch, in YAML, applied to its spec.
func edited(t *testing.T, kind, edit string) v1alpha1.Issuer {
	t.Helper()
	patch, err := yaml.YAMLToJSON([]byte("{" + edit + "}"))
	if err != nil {
		t.Fatal(err)
	}
	spec, err := mergepatch.MergePatch([]byte(smallest), patch)
	if err != nil {
		t.Fatal(err)
	}
	issuer := v1alpha1.NewIssuer(kind)
	if err := json.Unmarshal(spec, issuer.GetSpec()); err != nil {
		t.Fatal(err)
	}
	return issuer
}

func TestValidIssuers(t *testing.T) {
	for _, edit := range []string{
		``,
		`endpoint: {url: "https://ca.example.com/cmp\n"}`,
		`endpoint: {url: "HTTP://[2001:db8::1]:8080/cmp?alias=a@b", timeout: 1m30s, maxResponseSize: 1024, maxConcurrentRequests: 1024}`,
		`endpoint: {url: "http://ca/cmp", backupUrl: "https://ca/cmp"}, transport: {tls: {caSecretRef: {name: tls}}}`,
		`endpoint: {url: "http://ca/cmp"}, transport: {tls: {}}`,
		`endpoint: {renewalUrl: "https://ca/kur"}, protocol: {initialEnrollment: IR, renewalFallback: InitialEnrollment}`,
		`protocol: {renewal: KUR, requestedValidity: Duration}`,
		`protocol: {initialEnrollment: CR, renewal: P10CR, proofOfPossession: RAVerified, requestedValidity: Duration}`,
		`protocol: {renewalFallback: None, requestedValidity: Omit, proofOfPossession: Signature}`,
		`protocol: {validationProfile: RFC9483, p10crResponseCertReqId: -1, macResponseProtection: Strict, kurResponseCaPubs: RequireAbsent}`,
		`protocol: {p10crResponseCertReqId: 0, recipient: "/O=Example/CN=CA", sender: "O = Example, CN = me"}`,
		`protection: {type: PBMAC1, passwordBasedMac: null, pbmac1: {secretRef: {name: mac}, algorithm: {iterationCount: 100000}}}`,
		`protection: {passwordBasedMac: null, signature: {secretRef: {name: id}, chainKey: ca.crt}}`,
		`transaction: {maximumDuration: 30s, maximumPolls: 1}, rotation: {window: {from: 90}}`,
		`protocol: {renewal: IR, proofOfPossession: RAVerified}`,
		`protocol: {initialEnrollment: IR, renewal: CR}`,
		`protection: {passwordBasedMac: {algorithm: {owf: SHA1, mac: HMACSHA1}}}`,
		`protection: {passwordBasedMac: null, signature: {secretRef: {name: id}, pkcs12Key: id.p12, certificateKey: tls.crt}}`,
		`cmpTrust: {caSecretRef: null, caConfigMapRef: {name: bundle}, publish: AllAnchors}`,
		`transport: {tls: {caConfigMapRef: {name: bundle, key: trust.pem}, maxVersion: 1.2}}`,
		`policy: {allowCA: true, allowedExtensions: [1.3.6.1.4.1.311.20.2], certProfiles: [server], allow: [{dnsNames: [a.example], uris: []}]}`,
		`credentialNamespaces: [kubernetes, openshift, kubernetes]`,
	} {
		issuer := edited(t, v1alpha1.ClusterIssuerKind, edit)
		before := issuer.GetSpec().DeepCopy()
		if errs := validation.Issuer(issuer); len(errs) > 0 || !reflect.DeepEqual(before, issuer.GetSpec()) {
			t.Errorf("%s: refused or changed: %v", edit, errs)
		}
		issuer.GetSpec().Default()
		once := issuer.GetSpec().DeepCopy()
		issuer.GetSpec().Default()
		if errs := validation.Issuer(issuer); len(errs) > 0 || !reflect.DeepEqual(once, issuer.GetSpec()) {
			t.Errorf("%s: defaulting is not valid and idempotent: %v", edit, errs)
		}
	}
}

func TestEachMistakeIsNamedOnceWithItsFix(t *testing.T) {
	const mac = "protection.passwordBasedMac"
	for _, tc := range []struct{ edit, field, fix string }{
		{`endpoint: null`, "endpoint.url", "give the CA's CMP address"},
		{`endpoint: {url: "ca.example.com/cmp"}`, "endpoint.url", "must start with https://"},
		{`endpoint: {url: "https:///cmp"}`, "endpoint.url", "names no host"},
		{`endpoint: {url: "https://ca:99999/"}`, "endpoint.url", "from 1 to 65535"},
		{`endpoint: {url: "https://ca/a b"}`, "endpoint.url", "%20"},
		{`endpoint: {backupUrl: "https://ca/#a"}`, "endpoint.backupUrl", "fragment"},
		{`endpoint: {url: "https://ca/` + strings.Repeat("a", 2048) + `"}`, "endpoint.url", "at most 2048"},
		{`endpoint: {renewalUrl: "https://ca/kur"}`, "endpoint.renewalUrl", "set spec.protocol.renewal to KUR"},
		{`endpoint: {renewalUrl: "https://ca/kur"}, protocol: {initialEnrollment: IR, renewal: P10CR}`, "endpoint.renewalUrl", "KUR"},
		{`endpoint: {timeout: "30"}`, "endpoint.timeout", "like 30s"},
		{`endpoint: {timeout: 0s}`, "endpoint.timeout", "above zero"},
		{`endpoint: {maxResponseSize: 1023}`, "endpoint.maxResponseSize", "from 1024 to 10485760"},
		{`endpoint: {maxConcurrentRequests: 0}`, "endpoint.maxConcurrentRequests", "from 1 to 1024"},
		{`protocol: {version: 3}`, "protocol.version", "use 2"},
		{`protocol: {recipient: " "}`, "protocol.recipient", "CN=Issuing CA"},
		{`protocol: {recipient: Issuing CA}`, "protocol.recipient", "TYPE=value"},
		{`protocol: {sender: "XY=me"}`, "protocol.sender", "unknown attribute type"},
		{`protocol: {initialEnrollment: KUR}`, "protocol.initialEnrollment", `"P10CR", "IR", "CR"`},
		{`protocol: {renewal: RR}`, "protocol.renewal", `"P10CR", "KUR", "IR", "CR"`},
		{`protocol: {renewalFallback: InitialEnrollment}`, "protocol.renewalFallback", "set spec.protocol.renewal to KUR"},
		{`protocol: {proofOfPossession: RAVerified}`, "protocol.proofOfPossession", "to IR or CR"},
		{`protocol: {requestedValidity: Duration}`, "protocol.requestedValidity", "to IR or CR"},
		{`protocol: {signatureDigest: SHA1}`, "protocol.signatureDigest", "SHA256"},
		{`protocol: {certProfile: ` + strings.Repeat("a", 257) + `}`, "protocol.certProfile", "at most 256"},
		{`protocol: {p10crResponseCertReqId: 1}`, "protocol.p10crResponseCertReqId", "from -1 to 0"},
		{`protocol: {validationProfile: RFC9483, p10crResponseCertReqId: 0}`, "protocol.p10crResponseCertReqId", "requires -1"},
		{`protocol: {validationProfile: RFC9483, macResponseProtection: AllowSignature}`, "protocol.macResponseProtection", "requires Strict"},
		{`protocol: {validationProfile: RFC9483, kurResponseCaPubs: Accept}`, "protocol.kurResponseCaPubs", "requires RequireAbsent"},
		{`protection: null`, "protection", "add passwordBasedMac"},
		{`protection: {type: Signature}`, "protection.signature", "add this block"},
		{`protection: {signature: {secretRef: {name: id}}}`, "protection", "has passwordBasedMac and signature: keep one"},
		{`protection: {passwordBasedMac: {secretRef: null}}`, mac + ".secretRef.name", "name the Secret"},
		{`protection: {passwordBasedMac: {secretRef: {name: team/mac}}}`, mac + ".secretRef.name", "no namespace"},
		{`protection: {passwordBasedMac: {referenceKey: secret}}`, mac + ".referenceKey", "in the clear"},
		{`protection: {passwordBasedMac: {algorithm: {iterationCount: 99}}}`, mac + ".algorithm.iterationCount", "from 100 to 100000"},
		{`protection: {passwordBasedMac: {algorithm: {mac: HMACMD5}}}`, mac + ".algorithm.mac", "HMACSHA256"},
		{`protection: {passwordBasedMac: null, pbmac1: {secretRef: {name: a}, algorithm: {prf: MD5}}}`, "protection.pbmac1.algorithm.prf", "HMACSHA256"},
		{`protection: {passwordBasedMac: null, signature: {secretRef: {name: a}, chainKey: a/b}}`, "protection.signature.chainKey", "name the entry"},
		{`cmpTrust: null`, "cmpTrust.caSecretRef.name", "root certificate"},
		{`cmpTrust: {signerCertificatesSecretRef: {key: a}}`, "cmpTrust.signerCertificatesSecretRef.name", "name the Secret"},
		{`endpoint: {url: "http://ca/"}, transport: {tls: {clientCertificateSecretRef: {name: a}}}`, "transport.tls", "change one to https"},
		{`transport: {tls: {clientCertificateSecretRef: {name: A}}}`, "transport.tls.clientCertificateSecretRef.name", "lower-case"},
		{`transaction: {maximumDuration: 2d}`, "transaction.maximumDuration", "write 48h"},
		{`transaction: {maximumPollInterval: -1s}`, "transaction.maximumPollInterval", "above zero"},
		{`transaction: {minimumPollInterval: 10m}`, "transaction.minimumPollInterval", "maximumPollInterval (5m)"},
		{`transaction: {minimumPollInterval: 1m, maximumDuration: 30s}`, "transaction.minimumPollInterval", "maximumDuration (30s)"},
		{`transaction: {maximumPolls: 0}`, "transaction.maximumPolls", "1 or more"},
		{`policy: {grantedModifications: accept}`, "policy.grantedModifications", `"Accept"`},
		{`endpoint: {renewalUrl: "https://ca/kur"}, protocol: {renewal: CR}`, "endpoint.renewalUrl", "renews by CR"},
		{`protection: {passwordBasedMac: null, signature: {secretRef: {name: a}, pkcs12Key: a, privateKeyKey: b}}`, "protection.signature.pkcs12Key", "remove certificateKey"},
		{`cmpTrust: {caConfigMapRef: {name: a}}`, "cmpTrust.caConfigMapRef", "remove the other"},
		{`cmpTrust: {caSecretRef: null, caConfigMapRef: {key: a}}`, "cmpTrust.caConfigMapRef.name", "name the ConfigMap"},
		{`cmpTrust: {publish: All}`, "cmpTrust.publish", "AllAnchors"},
		{`transport: {tls: {maxVersion: 1.1}}`, "transport.tls.maxVersion", `"1.2", "1.3"`},
		{`transport: {tls: {maxVersion: [1.2]}}`, "transport.tls.maxVersion", `"1.2", "1.3"`},
		{`policy: {allow: []}`, "policy.allow", "add a rule"},
		{`policy: {allow: [{dnsNames: []}]}`, "policy.allow[0]", "add a name"},
		{`policy: {allow: [{namespaceSelector: {matchExpressions: [{key: a, operator: In}]}}]}`, "policy.allow[0].namespaceSelector.matchExpressions[0].values", "must be specified"},
		{`policy: {allow: [{dnsNames: ["{namespace}-*.example.com"]}]}`, "policy.allow[0].dnsNames[0]", "whole labels"},
		{`policy: {allow: [{dnsNames: ["{ns}.example.com"]}]}`, "policy.allow[0].dnsNames[0]", "{namespace}"},
		{`policy: {allow: [{dnsNames: ["**.a.**"]}]}`, "policy.allow[0].dnsNames[0]", "more than once"},
		{`policy: {allow: [{dnsNames: ["192.0.2.1"]}]}`, "policy.allow[0].dnsNames[0]", "ipRanges"},
		{`policy: {allow: [{ipRanges: ["192.0.2.1/24"]}]}`, "policy.allow[0].ipRanges[0]", "write 192.0.2.0/24"},
		{`policy: {allow: [{ipRanges: ["192.0.2.*"]}]}`, "policy.allow[0].ipRanges[0]", "like 192.0.2.0/24"},
		{`policy: {allow: [{uris: ["example.com/**"]}]}`, "policy.allow[0].uris[0]", "spiffe://"},
		{`policy: {allow: [{uris: ["https://me@example.com/"]}]}`, "policy.allow[0].uris[0]", "host name"},
		{`policy: {allow: [{emailAddresses: ["example.com"]}]}`, "policy.allow[0].emailAddresses[0]", "*@example.com"},
		{`policy: {allow: [{subject: ["O=a,OU=b"]}]}`, "policy.allow[0].subject[0]", "its own entry"},
		{`policy: {allow: [{subject: ["OU=team-*"]}]}`, "policy.allow[0].subject[0]", "in full"},
		{`policy: {allow: [{subject: ["Example"]}]}`, "policy.allow[0].subject[0]", "O=Example"},
		{`protocol: {p10crResponseCertReqId: 99999999999}`, "protocol.p10crResponseCertReqId", "whole number"},
		{`endpoint: {timeout: 30}`, "endpoint.timeout", "with its unit"},
		{`policy: {allowCA: "no"}`, "policy.allowCA", "true or false"},
		{`policy: {allow: [{dnsNames: a.example}]}`, "policy.allow[0].dnsNames", "a list"},
		{`protection: {passwordBasedMac: {secretKey: 7}}`, "protection.passwordBasedMac.secretKey", "quotation marks"},
		{`policy: {allow: [` + strings.Repeat("{},", 2001) + `]}`, "policy.allow", "may have 2000"},
		{`policy: {allowedExtensions: [keyUsage]}`, "policy.allowedExtensions[0]", "with dots"},
		{`policy: {certProfiles: [""]}`, "policy.certProfiles[0]", "give the name"},
		{`policy: {certProfiles: [` + strings.Repeat("a,", 1<<16) + `]}`, "policy", "may have 262144"},
		{`rotation: {window: {to: 100}}`, "rotation.window.to", "from 1 to 99"},
		{`rotation: {window: {from: 95}}`, "rotation.window.from", "window.to (90)"},
		{`credentialNamespaces: [a, "team-*"]`, "credentialNamespaces[1]", "no wildcard"},
		{`credentialNamespaces: [kube-system]`, "credentialNamespaces[0]", "by hand"},
		{`credentialNamespaces: [openshift-config]`, "credentialNamespaces[0]", "by hand"},
	} {
		errs := validation.Issuer(edited(t, v1alpha1.ClusterIssuerKind, tc.edit))
		if len(errs) != 1 || errs[0].Field != "spec."+tc.field || !strings.Contains(errs[0].Detail, tc.fix) {
			t.Errorf("%s: want one error, at %s, saying %q; got %v", tc.edit, tc.field, tc.fix, errs)
		}
	}
}

func TestOnlyAClusterIssuerListsNamespaces(t *testing.T) {
	errs := validation.Issuer(edited(t, v1alpha1.IssuerKind, `credentialNamespaces: [a]`))
	if len(errs) != 1 || !strings.Contains(errs[0].Detail, "use a CMPClusterIssuer") {
		t.Errorf("got %v", errs)
	}
}

func TestNoMessageRepeatsAPassword(t *testing.T) {
	for _, edit := range []string{
		`endpoint: {url: "https://me:hunter2@ca/cmp"}`,
		`endpoint: {url: "http://hunter2@ca/cmp"}`,
		`endpoint: {url: "me:hunter2@ca/cmp"}`,
		`endpoint: {url: "https://me:hunter2/x@ca/cmp"}`,
		`endpoint: {backupUrl: "https://me:hunter2%@ca/cmp"}`,
		`endpoint: {renewalUrl: "https://me:hunter2@ca/cmp"}`,
		`protection: {passwordBasedMac: {secretKey: "hunter2!"}}`,
	} {
		issuer := edited(t, v1alpha1.IssuerKind, edit)
		errs := validation.Issuer(issuer)
		if len(errs) == 0 || strings.Contains(errs.ToAggregate().Error()+strings.Join(validation.Warnings(issuer), ""), "hunter2") {
			t.Errorf("%s: got %v", edit, errs)
		}
	}
}

func TestWarnings(t *testing.T) {
	for edit, want := range map[string][]string{
		``:                                    nil,
		`endpoint: {backupUrl: "http://ca/"}`: {"spec.endpoint.backupUrl"},
		`endpoint: {timeout: 8760h}`:          {"spec.endpoint.timeout"},
		`policy: {allow: [{}]}`:               {"spec.policy.allow[0]"},
		`policy: {allow: [{namespaceSelector: {matchLabels: {team: a}}}]}`:                        {"spec.policy.allow[0].namespaceSelector"},
		`policy: {allow: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: a}}}]}`: nil,
		`protection: {passwordBasedMac: {algorithm: {owf: SHA1}}}`:                                {"spec.protection.passwordBasedMac.algorithm"},
		`protocol: {sender: CN=me}`:         nil,
		`protocol: {initialEnrollment: IR}`: {"spec.credentialNamespaces"},
		`protocol: {initialEnrollment: IR, renewal: P10CR, proofOfPossession: RAVerified}`:                   nil,
		`protocol: {renewal: KUR, proofOfPossession: RAVerified}, credentialNamespaces: [a]`:                 {"spec.protocol.proofOfPossession"},
		`protocol: {sender: CN=me}, protection: {passwordBasedMac: null, signature: {secretRef: {name: a}}}`: {"spec.protocol.sender"},
	} {
		var got []string
		for _, warning := range validation.Warnings(edited(t, v1alpha1.ClusterIssuerKind, edit)) {
			path, _, _ := strings.Cut(warning, ":")
			got = append(got, path)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: warned of %v, want %v", edit, got, want)
		}
	}
}

func TestTLSVersionsAsPeopleWriteThem(t *testing.T) {
	for _, written := range []string{`1.2`, `"1.2"`, `TLS1.2`, `TLSv1.2`, `TLS 1.2`, `tls12`, `VersionTLS12`, `TLSv1_2`} {
		spec := edited(t, v1alpha1.IssuerKind, `transport: {tls: {maxVersion: `+written+`}}`).GetSpec().Effective()
		if got := spec.Transport.TLS.MaxVersion; got != v1alpha1.TLSVersion12 {
			t.Errorf("%s was read as %q", written, got)
		}
	}
}

func TestLongTimeoutIsCapped(t *testing.T) {
	if got := edited(t, v1alpha1.IssuerKind, `endpoint: {timeout: 8760h}`).GetSpec().Effective().Endpoint.Timeout; got != "10m" {
		t.Errorf("got %s", got)
	}
}

func TestPaddingCannotMakeAnIssuerLarge(t *testing.T) {
	errs := validation.Issuer(edited(t, v1alpha1.IssuerKind, `endpoint: {url: "https://ca/`+strings.Repeat(" ", 16<<10)+`"}`))
	if len(errs) != 1 || !strings.Contains(errs[0].Detail, "a CMPIssuer may have 16384") {
		t.Errorf("got %v", errs)
	}
}
