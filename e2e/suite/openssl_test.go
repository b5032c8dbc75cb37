package suite

import (
	"crypto"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/interop"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// opensslPeer is a workload whose key is known beforehand, so that OpenSSL's mock can have its certificates ready.
type opensslPeer struct {
	ns  *harness.Namespace
	ca  *harness.CA // It lends its hierarchy; nothing is sent to it.
	key crypto.Signer
}

func newOpenSSLPeer(t *testing.T) opensslPeer {
	t.Helper()
	interop.OpenSSL(t)
	ns := cluster.Namespace(t)
	p := opensslPeer{ns: ns, ca: ns.CA(), key: testca.ECDSA.Generate()}
	ns.Create(&corev1.Secret{ObjectMeta: ns.Meta("web-tls"), Data: map[string][]byte{corev1.TLSPrivateKeyKey: testca.KeyPEM(p.key)}})
	return p
}

func (p opensslPeer) options(lifetime time.Duration, args ...string) interop.MockOptions {
	return interop.MockOptions{CA: p.ca.CA, Issues: interop.Certify(p.ns.T, p.ca.CA, p.key.Public(), "web.example.com", lifetime), Args: args}
}

func (p opensslPeer) certificate(mock *interop.Mock, edits ...harness.SpecEdit) *harness.Certificate {
	p.ns.T.Helper()
	issuer := p.ns.Issuer(p.ca, append(edits, func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.URL = mock.URL })...)
	// The mock serves one connection at a time, so the probe should be over first.
	issuer.WaitCondition(v1alpha1.ConditionReachable, metav1.ConditionTrue, "")
	return issuer.Certificate("web", harness.Rotation(cmapi.RotationPolicyNever))
}

func (p opensslPeer) want(tls *harness.TLS, options interop.MockOptions, mock *interop.Mock, received string) {
	p.ns.T.Helper()
	if !tls.Certificate().Equal(options.Issues) {
		p.ns.T.Error("the Secret does not hold the mock's certificate")
	}
	if got := mock.Received(); got != received {
		p.ns.T.Errorf("the mock received %s, want %s", got, received)
	}
}

func TestOpenSSLServerIssues(t *testing.T) {
	t.Parallel()
	const polled = " POLLREQ POLLREQ CERTCONF POLLREQ POLLREQ"
	polling := []string{"-poll_count", "2", "-check_after", "1"}
	for name, test := range map[string]struct {
		edits    []harness.SpecEdit
		signed   bool
		args     []string
		received string
	}{
		"P10CR":             {received: "P10CR CERTCONF"},
		"IR":                {edits: []harness.SpecEdit{harness.IR}, received: "IR CERTCONF"},
		"signed P10CR":      {signed: true, received: "P10CR CERTCONF"},
		"signed IR":         {edits: []harness.SpecEdit{harness.IR}, signed: true, received: "IR CERTCONF"},
		"polled P10CR":      {args: polling, received: "P10CR" + polled},
		"polled, signed IR": {edits: []harness.SpecEdit{harness.IR}, signed: true, args: polling, received: "IR" + polled},
		"implicit":          {edits: []harness.SpecEdit{harness.Implicit}, args: []string{"-grant_implicitconf"}, received: "P10CR"},
		"implicit declined": {edits: []harness.SpecEdit{harness.Implicit}, received: "P10CR CERTCONF"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newOpenSSLPeer(t)
			options := p.options(24*time.Hour, test.args...)
			if options.Signed = test.signed; test.signed {
				test.edits = append(test.edits, harness.Signature)
			}
			mock := interop.StartMock(t, options)
			p.want(p.certificate(mock, test.edits...).WaitRevision(1), options, mock, test.received)
		})
	}
}

func TestOpenSSLServerUpdatesKey(t *testing.T) {
	t.Parallel()
	p := newOpenSSLPeer(t)
	first, second := p.options(24*time.Hour), p.options(48*time.Hour)
	second.Signed = true
	enrolling, updating := interop.StartMock(t, first), interop.StartMock(t, second)
	certificate := p.certificate(enrolling, harness.IR, func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.RenewalURL = updating.URL })
	p.want(certificate.WaitRevision(1), first, enrolling, "IR CERTCONF")
	certificate.Renew()
	p.want(certificate.WaitRevision(2), second, updating, "KUR CERTCONF")
}

func TestOpenSSLServerRejects(t *testing.T) {
	t.Parallel()
	p := newOpenSSLPeer(t)
	mock := interop.StartMock(t, p.options(24*time.Hour, "-pkistatus", "2", "-failure", "19", "-statusstring", "not this name"))
	request := p.certificate(mock).Request(1)
	says := []string{"rejection", "badCertTemplate", "not this name"}
	request.WaitFailed(says...)
	p.ns.WaitEvent(request, "RejectedByCA", says...)
	if got := mock.Received(); got != "P10CR" {
		t.Errorf("the mock received %s", got)
	}
}
