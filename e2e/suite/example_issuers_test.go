package suite

import (
	"net/url"
	"strings"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// exampleIssuer is an issuer of docs/cas.md, with what the page says of it.
type exampleIssuer struct {
	sample    string
	imitation testca.Preset
	// messages are those of an enrollment and a renewal.
	messages string
	// afterLoss are the CA's certificates once a response was lost.
	afterLoss []testca.State
}

var exampleIssuers = map[string]exampleIssuer{
	"EJBCA client mode": {"ca-ejbca-client.yaml", testca.EJBCAClientMode, "p10cr certConf kur certConf", []testca.State{testca.Unconfirmed}},
	"EJBCA RA mode":     {"ca-ejbca-ra.yaml", testca.EJBCARAMode, "p10cr certConf p10cr certConf", []testca.State{testca.Unconfirmed, testca.Confirmed}},
	"NCM":               {"ca-ncm.yaml", testca.NCM, "ir certConf kur certConf", []testca.State{testca.Unconfirmed}},
	"Vault":             {"ca-vault.yaml", testca.Vault, "ir certConf kur certConf", nil},
	"XiPKI":             {"ca-xipki.yaml", testca.XiPKI, "p10cr genm certConf p10cr certConf", []testca.State{testca.Unconfirmed, testca.Confirmed}},
	"Siemens RA":        {"ca-siemens-ra.yaml", testca.SiemensRA, "ir pollReq pollReq certConf kur pollReq pollReq certConf", nil},
	"Trustpoint":        {"ca-trustpoint.yaml", testca.Trustpoint, "cr certConf cr certConf", nil},
}

// apply creates the issuer as the page has it, changing only the host.
func (e exampleIssuer) apply(t *testing.T, ns *harness.Namespace) (*harness.CA, *harness.Issuer) {
	t.Helper()
	_, manifest, _ := strings.Cut(contentOf(t, root+"config/samples/"+e.sample), "\n") // The first line is a comment.
	if !strings.Contains(contentOf(t, root+"docs/cas.md"), "```yaml\n"+manifest+"```") {
		t.Fatalf("docs/cas.md and %s differ", e.sample)
	}
	var sample v1alpha1.CMPIssuer
	ns.Must(yaml.UnmarshalStrict([]byte(manifest), &sample))

	imitation, transport := testca.New(testca.Options{Name: "Example"}), testca.HTTPS
	imitation.Imitate(e.imitation)
	if sample.Spec.Transport.TLS.ClientCertificateSecretRef != nil {
		transport = testca.MutualTLS
	}
	ca := ns.Serve(imitation, transport)
	if transport == testca.MutualTLS { // One certificate serves TLS and CMP.
		ca.Client = ca.TLSClient()
		ca.Configure(func(b *testca.Behavior) { b.ClientRoots = testca.Pool(ca.TLSRoot()) })
	}
	for _, address := range []*string{&sample.Spec.Endpoint.URL, &sample.Spec.Endpoint.RenewalURL} {
		parsed, err := url.Parse(*address)
		if ns.Must(err); *address != "" {
			parsed.Host = ca.Server.Addr
			*address = parsed.String()
		}
	}
	if responder := ca.Behavior().Responder; responder != nil {
		ns.Create(&corev1.Secret{ObjectMeta: ns.Meta("cmp-responder"), Data: map[string][]byte{"ca.crt": testca.PEM(responder.Certificate())}})
	}
	issuer := ns.NewIssuer(v1alpha1.IssuerKind, ca, func(spec *v1alpha1.IssuerSpec) { *spec = sample.Spec })
	issuer.Credentials.Name, issuer.Trust.Name, issuer.TLS.Name = "cmp-credentials", "cmp-trust", "cmp-tls"
	return ca, issuer.Create().WaitReady()
}

func TestExampleIssuerEnrollsAndRenewsAtItsImitation(t *testing.T) {
	if samples := glob(t, "config/samples/ca-*.yaml"); len(samples) != len(exampleIssuers) {
		t.Errorf("there are %d samples, and %d are tested", len(samples), len(exampleIssuers))
	}
	if blocks := strings.Count(contentOf(t, root+"docs/cas.md"), "```yaml"); blocks != len(exampleIssuers) {
		t.Errorf("docs/cas.md has %d issuers, and %d are tested", blocks, len(exampleIssuers))
	}
	harness.Each(t, &cluster, exampleIssuers, func(t *testing.T, ns *harness.Namespace, e exampleIssuer) {
		ca, issuer := e.apply(t, ns)
		harness.IssueAndRenew(issuer, func(c *cmapi.Certificate) { c.Spec.PrivateKey.Size = 384 })
		ca.WantMessages(e.messages)
		ca.WantCertificates(testca.Confirmed, testca.Confirmed)
	})
}

func TestExampleIssuerLosesAResponseAsThePageSays(t *testing.T) {
	described := map[string]exampleIssuer{}
	for name, e := range exampleIssuers {
		if e.afterLoss != nil {
			described[name] = e
		}
	}
	harness.Each(t, &cluster, described, func(t *testing.T, ns *harness.Namespace, e exampleIssuer) {
		ca, issuer := e.apply(t, ns)
		ca.Configure(harness.After(testca.Times(1, (*testca.Exchange).Drop)))
		if request := issuer.Certificate("web").Request(1); e.afterLoss[len(e.afterLoss)-1].Accepted() {
			request.WaitIssued()
		} else {
			request.WaitFailed("OutcomeUnknown", ca.WaitMessages(1)[0].TransactionID)
		}
		ca.WantCertificates(e.afterLoss...)
	})
}

func TestNCMsRateLimitFailsNoRequest(t *testing.T) {
	t.Parallel()
	ca, issuer := exampleIssuers["NCM"].apply(t, cluster.Namespace(t))
	ca.Configure(func(b *testca.Behavior) { b.RateLimit = 2 })
	for _, certificate := range []*harness.Certificate{issuer.Certificate("a"), issuer.Certificate("b"), issuer.Certificate("c")} {
		certificate.WaitRevision(1)
	}
	ca.WantCertificates(testca.Confirmed, testca.Confirmed, testca.Confirmed)
}

// It has the fields and defaults of misiektoja/cmp-issuer, as kubectl would export them, under our group.
func TestMigratedIssuerWorks(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA()
	issuer := ns.NewIssuer(v1alpha1.IssuerKind, ca)
	issuer.Credentials.Name, issuer.Trust.Name = "credentials", "trust"
	ns.Must(yaml.UnmarshalStrict([]byte(`
endpoint: {url: "`+ca.Server.URL()+`", renewalUrl: "`+ca.Server.RenewalURL()+`", timeout: 30s, maxResponseSize: 1048576}
protocol:
  {version: 2, recipient: "`+ca.Recipient()+`", sender: CN=Client, initialEnrollment: IR, renewal: KUR, requestedValidity: Omit,
   confirmation: Explicit, validationProfile: Interoperable, macResponseProtection: AllowSignature, kurResponseCaPubs: Accept,
   p10crResponseCertReqId: 0}
protection:
  type: PasswordBasedMac
  passwordBasedMac:
    {secretRef: {name: credentials}, referenceKey: reference, secretKey: secret, algorithm: {owf: SHA256, mac: HMACSHA256, iterationCount: 1024}}
cmpTrust: {caSecretRef: {name: trust, key: ca.crt}}
transport: {}
transaction: {maximumDuration: 10m0s, minimumPollInterval: 1s, maximumPollInterval: 5m0s, maximumPolls: 60}
policy: {grantedModifications: Reject}`), issuer.GetSpec()))
	harness.IssueAndRenew(issuer.Create())
	ca.WantMessages("ir certConf kur certConf")
}
