package controllers_test

import (
	"crypto"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/inprocess"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

const (
	host        = "web.example.com"
	otherHost   = "www.example.com"
	currentName = "web-tls"
	stagedName  = "web-next"
)

var subject = pkix.Name{Organization: []string{"Example"}, CommonName: host}

// scene is what cert-manager would have made for a Certificate's next revision. Only the
// Certificate exists until submit, so a test can change any of the rest.
type scene struct {
	ns     *harness.Namespace
	ca     *harness.CA
	issuer *harness.Issuer

	certificate *cmapi.Certificate
	status      cmapi.CertificateStatus
	// current is nil if there is no such Secret. held is what it holds.
	current *corev1.Secret
	held    *testca.Identity
	staged  *corev1.Secret
	key     crypto.Signer
	request *cmapi.CertificateRequest
	author  string

	// read is set once the controller has tried to read a workload Secret, which forbidden keeps it from.
	read      atomic.Bool
	forbidden bool
}

func fallback(spec *v1alpha1.IssuerSpec) {
	spec.Protocol.RenewalFallback = v1alpha1.FallbackInitialEnrollment
}

// stage prepares a revision under a new CMPIssuer. Those after the first have a current Secret.
func stage(ns *harness.Namespace, revision int, edits ...harness.SpecEdit) *scene {
	ns.T.Helper()
	ca := ns.CA()
	return stageUnder(ns, ca, ns.Issuer(ca, edits...), revision)
}

func stageUnder(ns *harness.Namespace, ca *harness.CA, issuer *harness.Issuer, revision int) *scene {
	ns.T.Helper()
	ns.Cluster.Memory.CertManager.Stop() // It would repair what these tests break.
	s := &scene{ns: ns, ca: ca, issuer: issuer, key: testca.ECDSA.Generate(), author: harness.CertManagerUser}
	ns.Cluster.Memory.Intercept(func(call inprocess.Call, do func() error) error {
		if name := call.Object.GetName(); call.Kind == "Secret" && (name == currentName || name == stagedName) {
			if s.read.Store(true); s.forbidden {
				return apierrors.NewForbidden(corev1.Resource("secrets"), name, errors.New("no binding"))
			}
		}
		return do()
	})
	s.certificate = issuer.Certificate("web").Certificate
	s.status.NextPrivateKeySecretName = new(stagedName)
	if revision > 1 {
		s.status.Revision = new(revision - 1)
		s.hold(s.mint(ca))
	}
	s.staged = &corev1.Secret{ObjectMeta: ns.Meta(stagedName), Data: map[string][]byte{corev1.TLSPrivateKeyKey: testca.KeyPEM(s.key)}}
	s.staged.Labels = map[string]string{cmapi.IsNextPrivateKeySecretLabelKey: "true"}
	s.staged.OwnerReferences = controlledBy(s.certificate)

	s.request = &cmapi.CertificateRequest{ObjectMeta: ns.Meta("web-request"), Spec: cmapi.CertificateRequestSpec{IssuerRef: issuer.Ref()}}
	s.request.OwnerReferences = controlledBy(s.certificate)
	s.request.Annotations = map[string]string{
		cmapi.CertificateNameKey:                        s.certificate.Name,
		cmapi.CertificateRequestRevisionAnnotationKey:   strconv.Itoa(revision),
		cmapi.CertificateRequestPrivateKeyAnnotationKey: stagedName,
	}
	s.ask(&x509.CertificateRequest{Subject: subject, DNSNames: []string{host, otherHost}})
	return s
}

func controlledBy(certificate *cmapi.Certificate) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(certificate, cmapi.SchemeGroupVersion.WithKind(cmapi.CertificateKind))}
}

// mint returns a certificate that the scene's request could update.
func (s *scene) mint(ca *harness.CA, edits ...func(*x509.Certificate)) *testca.Identity {
	return ca.NewClient(host, testca.ECDSA, append([]func(*x509.Certificate){func(c *x509.Certificate) {
		c.DNSNames, c.NotBefore = []string{host, otherHost}, time.Now().Add(-time.Hour)
	}}, edits...)...)
}

// hold makes the current Secret, as the scene's issuer would have left it.
func (s *scene) hold(identity *testca.Identity) {
	ref := s.issuer.Ref()
	s.held, s.current = identity, &corev1.Secret{ObjectMeta: s.ns.Meta(currentName), Data: keyPair(identity)}
	s.current.Annotations = map[string]string{
		cmapi.CertificateNameKey:      s.certificate.Name,
		cmapi.IssuerNameAnnotationKey: ref.Name, cmapi.IssuerKindAnnotationKey: ref.Kind, cmapi.IssuerGroupAnnotationKey: ref.Group,
	}
}

func keyPair(identity *testca.Identity) map[string][]byte {
	return map[string][]byte{corev1.TLSCertKey: identity.ChainPEM(), corev1.TLSPrivateKeyKey: identity.KeyPEM()}
}

func (s *scene) ask(csr *x509.CertificateRequest) { s.request.Spec.Request = s.ns.CSR(s.key, csr) }

// neighbor is another Certificate of the namespace.
func (s *scene) neighbor() *cmapi.Certificate { return s.issuer.Certificate("neighbor").Certificate }

// submit creates the Secrets and the request, and approves it.
func (s *scene) submit() *harness.Request {
	s.ns.T.Helper()
	s.ns.UpdateStatus(s.certificate, func() { s.certificate.Status = s.status })
	if s.current != nil {
		s.ns.Create(s.current)
	}
	s.ns.Create(s.staged)
	request := s.ns.RequestAs(s.author, s.request)
	request.Decide(cmapi.CertificateRequestConditionApproved)
	return request
}

// wantNothingBegun requires that the CA has seen nothing and that there is no transaction.
func (s *scene) wantNothingBegun() {
	s.ns.T.Helper()
	s.ca.WantMessages("")
	if transactions := s.ns.Transactions(); len(transactions) > 0 {
		s.ns.T.Errorf("a transaction was created: %+v", transactions[0].Spec)
	}
}

// wantIssuedBy requires one confirmed enrollment of this kind, such as "kur", for the staged key.
func (s *scene) wantIssuedBy(request *harness.Request, kind string) {
	s.ns.T.Helper()
	request.WaitIssued()
	s.ca.WantMessages(kind + " certConf")
	s.ca.WantCertificates(testca.Confirmed)
	if len(s.ca.Ledger.CertificatesFor(s.key.Public())) != 1 {
		s.ns.T.Error("the certificate is not for the staged key")
	}
	if signer := s.ca.Ledger.Enrollments()[0].Signer; kind == "kur" && !signer.Equal(s.held.Certificate()) {
		s.ns.T.Error("the kur was not signed with the current certificate")
	}
}

func (s *scene) readWorkloadSecrets() bool { return s.read.Load() }
