package main

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/yaml"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/check"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// firstDay is a user with a CA, the smallest issuer in a file, and no cluster.
type firstDay struct {
	t       *testing.T
	ca      *testca.CA
	server  *testca.Server
	folder  string
	issuer  map[string]any
	secrets map[string]map[string]string
	runs    int
}

func newFirstDay(t *testing.T, transport testca.Transport, preset testca.Preset) *firstDay {
	t.Parallel()
	d := &firstDay{t: t, ca: testca.New(testca.Options{}), folder: t.TempDir()}
	d.ca.Imitate(preset)
	var err error
	d.server, err = d.ca.Serve("127.0.0.1:0", transport)
	must(t, err)
	t.Cleanup(d.server.Close)
	must(t, yaml.Unmarshal(fmt.Appendf(nil, `
apiVersion: cmp-issuer.io/v1alpha1
kind: CMPIssuer
metadata: {name: my-ca}
spec:
  endpoint: {url: %q}
  protocol: {recipient: %q}
  protection: {passwordBasedMac: {secretRef: {name: cmp-credentials}}}
  cmpTrust: {caSecretRef: {name: cmp-trust}}
`, d.server.URL(), pkicmp.Name(d.ca.Intermediate().Certificate().RawSubject)), &d.issuer))
	client := d.ca.NewClient("Bootstrap Client", testca.ECDSA)
	d.secrets = map[string]map[string]string{
		"cmp-credentials": {"reference": testca.Reference, "secret": testca.Password + "\n"},
		"cmp-trust":       {"ca.crt": string(d.ca.RootsPEM())},
		"cmp-signer":      {"tls.crt": string(client.ChainPEM()), "tls.key": string(client.KeyPEM())},
	}
	return d
}

func behaving(edit func(*testca.Behavior)) testca.Preset {
	return func(_ *testca.CA, b *testca.Behavior) { edit(b) }
}

var asRFC9483 = behaving(func(*testca.Behavior) {})

func (d *firstDay) set(field, value string) {
	d.t.Helper()
	var parsed any
	must(d.t, yaml.Unmarshal([]byte(value), &parsed))
	must(d.t, unstructured.SetNestedField(d.issuer, parsed, strings.Split(field, ".")...))
}

// args writes the files, and names a kubeconfig that has no cluster.
func (d *firstDay) args(more ...string) []string {
	d.t.Helper()
	var documents [][]byte
	for _, object := range append(d.secretObjects(), d.issuer) {
		document, err := yaml.Marshal(object)
		must(d.t, err)
		documents = append(documents, []byte("---\n"), document)
	}
	return append([]string{"check", save(d.t, d.folder, "issuer.yaml", documents...), "--kubeconfig", save(d.t, d.folder, "kubeconfig")}, more...)
}

func (d *firstDay) secretObjects() (objects []any) {
	for name, data := range d.secrets {
		objects = append(objects, map[string]any{"apiVersion": "v1", "kind": "Secret", "metadata": map[string]string{"name": name}, "stringData": data})
	}
	return objects
}

// enroll tries a new name each time, as after the reset of an end entity. It requires that every
// certificate at the CA is in the report, and is revoked if the report says so.
func (d *firstDay) enroll(more ...string) (report check.Report) {
	d.t.Helper()
	d.runs++
	before := len(d.ca.Ledger.Certificates())
	var stdout, stderr strings.Builder
	args := d.args(append(more, fmt.Sprintf("--enroll=test-%d.example.com", d.runs), "--key-algorithm=ecdsa", "-o=json")...)
	status := run(d.t.Context(), args, genericiooptions.IOStreams{In: strings.NewReader("y\n"), Out: &stdout, ErrOut: &stderr})
	if err := json.Unmarshal([]byte(stdout.String()), &report); err != nil {
		d.t.Fatalf("%v\n%s", err, &stderr)
	}
	d.t.Log(textOf(report))
	if (status == exitFinding) != report.Failed() || status == exitError {
		d.t.Errorf("the exit status is %d\n%s", status, &stderr)
	}
	for _, issued := range d.ca.Ledger.Certificates()[before:] {
		if !slices.ContainsFunc(report.Certificates, func(c check.Certificate) bool {
			return c.TransactionID == issued.TransactionID && (c.Serial == "" || c.Serial == pkicmp.SerialOf(issued.Raw)) && (issued.Revoked || !c.Revoked)
		}) {
			d.t.Errorf("certificate %s, revoked %t, is not reported so in %+v", pkicmp.SerialOf(issued.Raw), issued.Revoked, report.Certificates)
		}
	}
	return report
}

func textOf(report check.Report) string {
	var out strings.Builder
	report.Write(screen.New(&out))
	return out.String()
}

var placeholder = regexp.MustCompile(`<[^>]*>`)

// administrator fills in what only the CA's administrator knows, or returns "" if it does not apply to this CA.
func (d *firstDay) administrator(field string) string {
	switch behavior := d.ca.Behavior(); field {
	case "spec.protocol.recipient":
		return d.ca.Recipient()
	case "spec.protocol.certProfile":
		return "tls"
	case "spec.protection":
		return "cmp-signer"
	case "spec.endpoint.renewalUrl":
		if behavior.RenewalPath != behavior.Path && behavior.SeparateRenewal {
			return d.server.RenewalURL()
		}
	}
	return ""
}

// follow applies the first remedy that the administrator can complete, and returns what it set.
func (d *firstDay) follow(finding check.Finding) string {
	d.t.Helper()
	for remedy := &finding.Remedy; remedy != nil && len(remedy.Set) == 1; remedy = remedy.Otherwise {
		field, value := remedy.Set[0].Field, remedy.Set[0].Value
		if known := d.administrator(field); known != "" || !placeholder.MatchString(value) {
			d.set(field, placeholder.ReplaceAllString(value, known))
			name := field[strings.LastIndex(field, ".")+1:]
			if strings.Contains(value, " ") {
				return name
			}
			return name + "=" + value
		}
	}
	d.t.Fatalf("there is no setting to follow in %+v", finding)
	return ""
}

// followToTheEnd returns the settings that it took, and the report of the issuer that works.
func (d *firstDay) followToTheEnd() (string, check.Report) {
	d.t.Helper()
	var taken []string
	for range 8 {
		report := d.enroll()
		i := slices.IndexFunc(report.Findings, func(f check.Finding) bool { return f.Result == check.Fail })
		if i < 0 {
			wantText(d.t, textOf(report), "PASS enroll", "PASS renew")
			return strings.Join(taken, " "), report
		}
		taken = append(taken, d.follow(report.Findings[i]))
	}
	d.t.Fatalf("the advice leads nowhere: %q", taken)
	return "", check.Report{}
}

func TestAdviceLeadsFromTheSmallestIssuerToOneThatWorks(t *testing.T) {
	t.Parallel()
	wanted := map[string]string{
		"EJBCA client mode":      "renewal=KUR renewalUrl",
		"EJBCA RA mode":          "",
		"EJBCA RA mode, signed":  "",
		"XiPKI":                  "recipient certProfile",
		"Siemens RA":             "",
		"Siemens RA, forwarding": "",
		"Trustpoint":             "initialEnrollment=IR mac=HMACSHA1 grantedModifications=Accept renewal=IR",
		"cryptlib":               "mac=HMACSHA1 owf=SHA1",
		"NCM":                    "",
		"Vault":                  "initialEnrollment=IR mac=HMACSHA1 owf=SHA1 protection",
		"Insta":                  "mac=HMACSHA1",
	}
	for _, name := range slices.Sorted(maps.Keys(testca.Presets)) {
		t.Run(name, func(t *testing.T) {
			d := newFirstDay(t, testca.HTTP, testca.Presets[name])
			d.set("spec.transaction", "{minimumPollInterval: 10ms, maximumPollInterval: 10ms}")
			taken, report := d.followToTheEnd()
			if want, known := wanted[name]; taken != want || !known {
				t.Errorf("the advice was %q, want %q", taken, want)
			}
			takesRevocations := name != "Vault" && name != "cryptlib"
			if c := report.Certificates; len(c) != 2 || c[0].Revoked != takesRevocations || c[1].Revoked != takesRevocations {
				t.Errorf("the last run left %+v", c)
			}
		})
	}
}

func TestAdviceLeadsBackFromASettingThatTheCARefuses(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		preset             testca.Preset
		field, value, want string
	}{
		"PBMAC1":              {testca.NCM, "spec.protection", "{pbmac1: {secretRef: {name: cmp-credentials}}}", "protection"},
		"too many iterations": {testca.EJBCARAMode, "spec.protection.passwordBasedMac.algorithm", "{iterationCount: 20000}", "iterationCount=1024"},
		"the same, unexplained": {testca.Insta, "spec.protection.passwordBasedMac.algorithm", "{iterationCount: 5000}",
			"iterationCount=1024 mac=HMACSHA1"},
		"SHA-512": {testca.XiPKI, "spec.protection.passwordBasedMac.algorithm", "{owf: SHA512, mac: HMACSHA512}", "algorithm recipient certProfile"},
		"raVerified": {testca.NCM, "spec.protocol", `{recipient: "CN=Test Issuing CA 1,O=Example", initialEnrollment: CR, renewal: CR, proofOfPossession: RAVerified}`,
			"proofOfPossession=Signature"},
		"a mistyped recipient":    {asRFC9483, "spec.protocol.recipient", "CN=Issuing CA", "recipient"},
		"KUR where none is taken": {behaving(func(b *testca.Behavior) { b.ListedSignersOnly = true }), "spec.protocol.renewal", "KUR", "renewal=P10CR"},
	} {
		t.Run(name, func(t *testing.T) {
			d := newFirstDay(t, testca.HTTP, c.preset)
			d.set(c.field, c.value)
			if taken, _ := d.followToTheEnd(); taken != c.want {
				t.Errorf("the advice was %q, want %q", taken, c.want)
			}
		})
	}
}

func TestEnrollSaysWhatTheCAChanged(t *testing.T) {
	d := newFirstDay(t, testca.HTTP, behaving(func(b *testca.Behavior) {
		b.Template = func(_ *testca.Exchange, c *x509.Certificate) {
			c.Subject.CommonName, c.Subject.Organization = "web.example.com", []string{"Example"}
			c.DNSNames, c.ExtKeyUsage = []string{"web.example.com", "added.example.com"}, []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
		}
	}))
	d.set("spec.policy.grantedModifications", "Accept")
	args := []string{"--enroll=web.example.com", "--enroll=192.0.2.1", "--usage=digital signature,serverAuth", "--duration=7d", "--yes"}
	output := plugin(t, 0, d.args(args...)...)
	t.Log(output)
	wantText(t, output, "If the password is a one-time password, this spends it",
		`WARN subject the CA changed "CN=web.example.com" to "CN=web.example.com,O=Example"`,
		"WARN sans the CA added DNS:added.example.com, and dropped IP:192.0.2.1", "WARN usages the CA added clientAuth, and dropped serverAuth",
		"WARN lifetime the CA granted 90d, as it was not told of 7d", "spec.protocol.requestedValidity: Duration spec.protocol.initialEnrollment: IR")
	if strings.Count(output, "WARN  sans") != 1 {
		t.Error("the renewal repeats what the enrollment has shown")
	}

	d.ca.Configure(func(b *testca.Behavior) { b.Template = nil })
	d.set("spec.protocol.initialEnrollment", "IR")
	d.set("spec.protocol.requestedValidity", "Duration")
	if output := plugin(t, 0, d.args(args...)...); strings.Count(output, "WARN") != strings.Count(output, "WARN  spec") {
		t.Errorf("nothing was changed, but:\n%s", output)
	} else {
		wantText(t, output, "PASS lifetime as asked: 7d", "PASS renew KUR got certificate", "(kur, kup, certConf, pkiconf)", "is revoked, with its own key")
	}
}

func TestEnrollLeavesNoCertificateUnreported(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		edit func(*testca.Behavior)
		want []string
	}{
		"the response is lost": {func(b *testca.Behavior) { b.After = (*testca.Exchange).Drop },
			[]string{"FAIL enroll the p10cr failed: no response", "may have issued, or may yet issue, a certificate in transaction"}},
		"the pkiconf is lost": {func(b *testca.Behavior) { b.After = testca.On(pkicmp.TypeCertConf, (*testca.Exchange).Drop) },
			[]string{"FAIL enroll the certConf failed", "is revoked"}},
		"the CA never decides": {func(b *testca.Behavior) { b.DelayEnrollment = testca.Forever },
			[]string{"has queued transaction", "--wait longer than 1s", "withdraw the request"}},
		"it issues a CA": {func(b *testca.Behavior) {
			b.Template = func(_ *testca.Exchange, c *x509.Certificate) { c.IsCA, c.BasicConstraintsValid = true, true }
		}, []string{"is refused: it is a CA certificate", "Fix: check the CA's profile", "PASS revoke"}},
		"it takes no revocation": {func(b *testca.Behavior) { b.Unsupported = []pkicmp.BodyType{pkicmp.TypeRR} },
			[]string{"PASS renew", "may still be valid. With the issuer's credentials, the CA refused", "With its own key"}},
		"the password is wrong": {func(b *testca.Behavior) { b.Password = "another" },
			[]string{"FAIL enroll the CA refused the p10cr", "Fix: check the reference and the password SKIP renew", "the CA issued nothing"}},
	} {
		t.Run(name, func(t *testing.T) {
			d := newFirstDay(t, testca.HTTP, behaving(c.edit))
			wait := "--wait=1m"
			if d.ca.Behavior().DelayEnrollment > 0 {
				wait = "--wait=1s"
			}
			wantText(t, textOf(d.enroll(wait)), c.want...)
			if sent := len(d.ca.Ledger.Enrollments()); sent != 1 && name != "it takes no revocation" {
				t.Errorf("%d requests were sent", sent)
			}
		})
	}
}

func TestEnrollFailsIfTheIssuerReliesOnRevocationsThatTheCARefuses(t *testing.T) {
	d := newFirstDay(t, testca.HTTP, behaving(func(b *testca.Behavior) { b.Unsupported = []pkicmp.BodyType{pkicmp.TypeRR} }))
	d.set("spec.revocation", "{when: [Replaced]}")
	wantText(t, textOf(d.enroll()), "PASS renew", "FAIL revoke", "For spec.revocation to work")
}

func TestEnrollNamesTheRootThatIsMissing(t *testing.T) {
	d := newFirstDay(t, testca.HTTPS, asRFC9483)
	wantText(t, plugin(t, 1, d.args("--enroll=web.example.com", "-y")...), "FAIL tls", "transport.tls.caSecretRef", "SKIP enroll")
	d.secrets["cmp-tls"] = map[string]string{"ca.crt": string(testca.PEM(d.ca.TLSRoot()))}
	d.set("spec.transport.tls.caSecretRef.name", "cmp-tls")
	d.set("spec.cmpTrust.caSecretRef.name", "cmp-tls")
	wantText(t, textOf(d.enroll()), "PASS tls", "FAIL enroll the certificate does not chain to cmpTrust", "Test Root CA 1")
	d.set("spec.cmpTrust.caSecretRef.name", "cmp-trust")
	wantText(t, textOf(d.enroll()), "PASS renew")
}

// An rr under the issuer's credentials would revoke whatever serial number the response names.
func TestEnrollRevokesNoCertificateOfAnotherKey(t *testing.T) {
	d := newFirstDay(t, testca.HTTP, behaving(func(b *testca.Behavior) { b.RevokeUnderMAC = true }))
	other := d.ca.NewClient("test-1.example.com", testca.ECDSA).Certificate()
	d.ca.Configure(func(b *testca.Behavior) {
		b.After = testca.On(pkicmp.TypeP10CR, func(x *testca.Exchange) {
			x.Response.Body.(*pkicmp.CertResponses).Responses[0].Certificate = other.Raw
		})
	})
	wantText(t, plugin(t, 1, d.args("--enroll=test-1.example.com", "-y")...), "it certifies another key", pkicmp.SerialOf(other.Raw)+" of transaction", "nothing was asked")
	if sent := d.ca.Ledger.Messages(pkicmp.TypeRR); len(sent) > 0 {
		t.Error("an rr was sent")
	}
}

func TestEnrollStillRevokesWhenItIsInterrupted(t *testing.T) {
	d := newFirstDay(t, testca.HTTP, asRFC9483)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	d.ca.Configure(func(b *testca.Behavior) {
		b.Before = testca.On(pkicmp.TypeP10CR, func(*testca.Exchange) { interrupt() })
	})
	var out strings.Builder
	status := run(ctx, d.args("--enroll=web.example.com", "-y"), genericiooptions.IOStreams{Out: &out, ErrOut: &out})
	wantText(t, out.String(), "PASS enroll", "FAIL renew not tried", "is revoked")
	if issued := d.ca.Ledger.Certificates(); status != exitFinding || len(issued) != 1 || !issued[0].Revoked {
		t.Errorf("the exit status is %d, and the CA has %d certificates", status, len(issued))
	}
}

func TestEnrollSendsNothingUnconfirmedOrAgainstPolicy(t *testing.T) {
	d := newFirstDay(t, testca.HTTP, asRFC9483)
	wantText(t, plugin(t, 0, d.args()...), "CMPIssuer default/my-ca, from ", "PASS endpoint")
	wantText(t, plugin(t, 1, d.args("--enroll=web.example.com")...), "Enroll? [y/N]", "not confirmed")
	wantText(t, plugin(t, 2, d.args("--enroll", "--yes")...), "--enroll takes the name")
	wantText(t, plugin(t, 2, d.args("--save=x")...), "--save goes with --enroll")
	d.set("spec.policy.allow", `[{dnsNames: ["*.{namespace}.example.com"]}]`)
	wantText(t, plugin(t, 1, d.args("--enroll=web.example.com", "-y")...), "FAIL enroll nothing was sent", "*.default.example.com")
	if sent := d.ca.Ledger.Messages(); len(sent) > 0 {
		t.Errorf("%d messages were sent", len(sent))
	}
	plugin(t, 0, d.args("--enroll=web.shop.example.com", "-n=shop", "-y")...)
}

func TestEnrollWithAPasswordOfItsOwn(t *testing.T) {
	d := newFirstDay(t, testca.HTTP, asRFC9483)
	d.set("spec.protection", "{passwordBasedMac: {perCertificate: true}}")
	d.set("spec.protocol.renewal", "KUR")
	wantText(t, plugin(t, 2, d.args("--enroll=web.example.com", "-y")...), "name a Secret with one for this name in --credentials")
	password := save(t, d.folder, "password.yaml", fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "Secret",
		"metadata": {"name": "own", "labels": {"cmp-issuer.io/credentials": "true"}}, "stringData": {"reference": %q, "secret": %q}}`, testca.Reference, testca.Password))
	wantText(t, textOf(d.enroll("-f", password, "--credentials=own")), "PASS renew KUR", "is revoked")
}

func TestSaveKeepsTheBytes(t *testing.T) {
	d := newFirstDay(t, testca.HTTP, asRFC9483)
	folder := filepath.Join(d.folder, "exchange")
	wantText(t, textOf(d.enroll("--save", folder)), "let the password be guessed")
	d.enroll("--save", folder)
	for i, message := range d.ca.Ledger.Messages() {
		path := filepath.Join(folder, fmt.Sprintf("%03da-%s.der", i+1, message.Type))
		saved, err := os.ReadFile(path)
		must(t, err)
		if info, _ := os.Stat(path); string(saved) != string(message.Request.Raw) || info.Mode().Perm() != 0o600 {
			t.Errorf("%s is not what the CA got, or others may read it", path)
		}
	}
	output := plugin(t, 0, "decode", folder, "--password-file", save(t, d.folder, "password.txt", []byte(testca.Password+"\r\n")))
	if got, want := strings.Count(output, " bytes\n  header"), 2*len(d.ca.Ledger.Messages()); got != want || strings.Contains(output, "NOT valid") {
		t.Errorf("decode prints %d messages, want %d, all valid:\n%s", got, want, output)
	}
}

func TestCheckSaysWhatIsWrongWithAManifest(t *testing.T) {
	d := newFirstDay(t, testca.HTTP, asRFC9483)
	args := d.args()
	original, err := os.ReadFile(args[1])
	must(t, err)
	for _, c := range []struct {
		old, edited string
		status      int
		want        string
	}{
		{"recipient:", "reciepient:", 1, `FAIL spec unknown field "spec.protocol.reciepient"`},
		{"  endpoint:\n", "  endpoint:\n    timeout: 30\n", 1, "spec.endpoint.timeout: Invalid value: write a number with its unit"},
		{"      name: cmp-trust", "      name: nowhere", 1, "Secret default/nowhere does not exist Fix: correct the name, or add it to the files"},
		{"cmp-issuer.io/v1alpha1", "certmanager.example.com/v1alpha1", 2, "CMPIssuer my-ca: write apiVersion: cmp-issuer.io/v1alpha1"},
		{"kind: CMPIssuer", "kind: Issuer", 2, "the files hold no CMPIssuer"},
		{"stringData:", "data:", 2, "each value under data must be base64"},
		{"kind: CMPIssuer", "kind: CMPClusterIssuer", 0, "CMPClusterIssuer my-ca, from"},
		{"\n", "\r\n", 0, "PASS endpoint"},
	} {
		save(t, d.folder, "issuer.yaml", []byte("\xef\xbb\xbf# A comment.\n"+strings.ReplaceAll(string(original), c.old, c.edited)))
		wantText(t, plugin(t, c.status, args...), c.want)
	}
	wantText(t, plugin(t, 2, append(d.args(), "other-ca")...), "name just one of the issuers in the files: cmpissuer/my-ca")
}
