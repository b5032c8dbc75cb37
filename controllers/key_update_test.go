package controllers_test

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"net"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
)

// impossibility makes a key update impossible.
type impossibility struct {
	apply func(*scene)
	says  string
}

func holding(edit func(*x509.Certificate)) func(*scene) {
	return func(s *scene) { s.hold(s.mint(s.ca, edit)) }
}

func asking(csr *x509.CertificateRequest) func(*scene) { return func(s *scene) { s.ask(csr) } }

var impossibilities = map[string]impossibility{
	"no Secret":      {func(s *scene) { s.current = nil }, "does not exist"},
	"no certificate": {func(s *scene) { delete(s.current.Data, corev1.TLSCertKey) }, "no current certificate"},
	"expired":        {holding(func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }), "expired at"},
	"not yet valid":  {holding(func(c *x509.Certificate) { c.NotBefore = time.Now().Add(time.Hour) }), "not valid before"},
	"cannot sign":    {holding(func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageKeyAgreement }), "digitalSignature"},
	"new subject": {asking(&x509.CertificateRequest{
		Subject: pkix.Name{Organization: []string{"Elsewhere"}, CommonName: host}, DNSNames: []string{host, otherHost},
	}), "O=Elsewhere"},
	"added SAN": {asking(&x509.CertificateRequest{
		Subject: subject, DNSNames: []string{host, otherHost}, IPAddresses: []net.IP{net.IPv4(192, 0, 2, 7)},
	}), `gain "IP:192.0.2.7"`},
	"removed SAN": {asking(&x509.CertificateRequest{Subject: subject, DNSNames: []string{host}}), `lose "DNS:` + otherHost},
}

func TestImpossibleKURIsRefusedLocally(t *testing.T) {
	harness.EachInProcess(t, impossibilities, func(_ *testing.T, ns *harness.Namespace, c impossibility) {
		s := stage(ns, 2, harness.KUR)
		c.apply(s)
		request := s.submit()
		request.WaitPending("KURRefused", c.says, "renewalFallback")
		s.wantNothingBegun()

		s.issuer.Edit(fallback)
		s.wantIssuedBy(request, "p10cr")
	})
}

func TestImpossibleKURFallsBack(t *testing.T) {
	harness.EachInProcess(t, impossibilities, func(t *testing.T, ns *harness.Namespace, c impossibility) {
		s := stage(ns, 2, harness.IR, fallback)
		c.apply(s)
		request := s.submit()
		s.wantIssuedBy(request, "ir")
		ns.WaitEvent(s.certificate, "RenewalFallback", "IR", c.says)
		if operation := request.Transaction().Spec.Operation; operation != v1alpha1.OperationIR {
			t.Errorf("the transaction records %s, want IR", operation)
		}
	})
}

func TestKURGoesAheadDespiteHarmlessDifferences(t *testing.T) {
	utf8 := func(oid int, text string) pkix.RelativeDistinguishedNameSET {
		return pkix.RelativeDistinguishedNameSET{{Type: asn1.ObjectIdentifier{2, 5, 4, oid}, Value: asn1.RawValue{Tag: asn1.TagUTF8String, Bytes: []byte(text)}}}
	}
	respelled, err := asn1.Marshal(pkix.RDNSequence{utf8(3, host), utf8(10, "Example")})
	if err != nil {
		t.Fatal(err)
	}
	harness.EachInProcess(t, map[string]func(*scene){
		"order of the SANs":                    asking(&x509.CertificateRequest{Subject: subject, DNSNames: []string{otherHost, host}}),
		"order and string type of the subject": asking(&x509.CertificateRequest{RawSubject: respelled, DNSNames: []string{host, otherHost}}),
		"common name copied into the SANs":     asking(&x509.CertificateRequest{Subject: subject, DNSNames: []string{otherHost}}),
		"no key usage at all":                  holding(func(c *x509.Certificate) { c.KeyUsage = 0 }),
	}, func(_ *testing.T, ns *harness.Namespace, differ func(*scene)) {
		s := stage(ns, 2, harness.KUR)
		differ(s)
		s.wantIssuedBy(s.submit(), "kur")
	})
}

func TestRevisionOneUpdatesOnlyAQualifiedSecret(t *testing.T) {
	type found struct {
		apply func(*scene)
		want  string
	}
	harness.EachInProcess(t, map[string]found{
		"restored":               {func(*scene) {}, "kur"},
		"expired":                {impossibilities["expired"].apply, "ir"},
		"for other names":        {impossibilities["added SAN"].apply, "ir"},
		"of another Certificate": {breaches["5 current Secret of another Certificate"].apply, "ir"},
		"with the wrong key":     {breaches["8 current key is another"].apply, "ir"},
		"from another CA":        {func(s *scene) { s.hold(s.mint(s.ns.CA())) }, "ir"},
		"temporary": {func(s *scene) {
			s.hold(s.mint(s.ns.CA()))
			s.current.Annotations = map[string]string{cmapi.CertificateNameKey: s.certificate.Name}
		}, "ir"},
	}, func(_ *testing.T, ns *harness.Namespace, c found) {
		s := stage(ns, 1, harness.IR)
		s.hold(s.mint(s.ca))
		c.apply(s)
		s.wantIssuedBy(s.submit(), c.want)
	})
}

func TestWithoutAccessToWorkloadSecrets(t *testing.T) {
	type attempt struct {
		revision int
		edit     harness.SpecEdit
		// want is the enrollment, or "" if the request must wait for access.
		want string
		// triesToRead is set where a read is attempted, and refused.
		triesToRead bool
	}
	raVerified := func(spec *v1alpha1.IssuerSpec) {
		spec.Protocol.InitialEnrollment, spec.Protocol.ProofOfPossession = v1alpha1.OperationCR, v1alpha1.ProofRAVerified
		spec.Protocol.Renewal = v1alpha1.OperationP10CR
	}
	harness.EachInProcess(t, map[string]attempt{
		"P10CR enrolls":                    {1, func(*v1alpha1.IssuerSpec) {}, "p10cr", false},
		"P10CR renews":                     {2, func(*v1alpha1.IssuerSpec) {}, "p10cr", false},
		"RAVerified enrolls":               {1, raVerified, "cr", false},
		"a KUR issuer enrolls by P10CR":    {1, harness.KUR, "p10cr", true},
		"IR waits":                         {1, harness.IR, "", true},
		"KUR waits and does not fall back": {2, func(spec *v1alpha1.IssuerSpec) { harness.KUR(spec); fallback(spec) }, "", true},
	}, func(t *testing.T, ns *harness.Namespace, c attempt) {
		ca := ns.CA()
		s := stageUnder(ns, ca, ns.ClusterIssuer(ca, c.edit, func(spec *v1alpha1.IssuerSpec) { spec.CredentialNamespaces = nil }), c.revision)
		s.forbidden = true
		s.hold(s.mint(ca))
		if request := s.submit(); c.want != "" {
			s.wantIssuedBy(request, c.want)
		} else {
			request.WaitPending("SecretForbidden", "credentialNamespaces")
			s.wantNothingBegun()
		}
		if tried := s.readWorkloadSecrets(); tried != c.triesToRead {
			t.Errorf("tried to read a workload Secret: %t, want %t", tried, c.triesToRead)
		}
	})
}
