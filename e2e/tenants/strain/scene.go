// Package strain has one tenant do, within their own namespace and against servers of the sandbox's
// own, all that could cost other tenants. The tenants suite and the benchmarks share it.
package strain

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilrand "k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

const (
	// frontEndLimit is the largest request that the shared CA's front end lets through.
	frontEndLimit = 4 << 10
	// bannedReference gets HTTP 403 from that front end, with a Retry-After of an hour.
	bannedReference = "banned"
	patience        = 2 * time.Minute
)

var requestKey = testca.ECDSA.Generate()

// Scene is a cluster issuer, a tenant who strains the controller, and two bystanders. It approves
// requests itself, so cert-manager's controllers must be stopped.
type Scene struct {
	// Tenant has the edit role in their namespace, and nothing else.
	Tenant *Party
	// Neighbor has an issuer of their own, and Sharer uses the same cluster issuer as Tenant.
	Neighbor, Sharer *Party
	// Divisor divides the numbers of objects that only add volume. The benchmarks leave it at 1.
	Divisor int

	admin    client.WithWatch
	shared   v1alpha1.Issuer
	sharedCA *authority

	mu      sync.Mutex
	closers []func()
}

// Party is a user with a namespace.
type Party struct {
	Namespace string
	Client    client.Client
	issuer    cmmeta.IssuerReference
	scene     *Scene
}

type authority struct {
	*testca.CA
	url string
}

// NewScene returns once both bystanders have had a certificate. The caller closes it.
func NewScene(ctx context.Context, cluster *harness.Cluster) (s *Scene, err error) {
	s = &Scene{admin: cluster.Client, Divisor: 1}
	if s.sharedCA, err = s.serveCA(testca.HTTP, func(b *testca.Behavior) { b.Before = frontEnd }); err != nil {
		return nil, err
	}
	operator := &Party{Namespace: sandbox.Namespace, Client: cluster.Client, scene: s}
	name := "shared-" + utilrand.String(5)
	s.shared = &v1alpha1.CMPClusterIssuer{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: specFor(name, s.sharedCA)}
	if err := errors.Join(operator.createSecret(ctx, name, secretFor(s.sharedCA)), s.admin.Create(ctx, s.shared)); err != nil {
		return nil, err
	}
	for role, party := range map[string]**Party{"tenant": &s.Tenant, "neighbor": &s.Neighbor, "sharer": &s.Sharer} {
		if *party, err = s.newParty(ctx, cluster, role); err != nil {
			return nil, err
		}
	}
	own, err := s.serveCA(testca.HTTP)
	if err != nil {
		return nil, err
	}
	if s.Neighbor.issuer, err = s.Neighbor.createIssuer(ctx, "own", own); err != nil {
		return nil, err
	}
	_, neighborErr := s.Neighbor.TimeRequest(ctx)
	_, sharerErr := s.Sharer.TimeRequest(ctx)
	return s, errors.Join(neighborErr, sharerErr)
}

func frontEnd(x *testca.Exchange) {
	switch {
	case len(x.Request.Raw) > frontEndLimit:
		x.HTTPError(http.StatusRequestEntityTooLarge, 0)
	case string(x.Request.Header.SenderKID) == bannedReference:
		x.HTTPError(http.StatusForbidden, time.Hour)
	}
}

func (s *Scene) newParty(ctx context.Context, cluster *harness.Cluster, role string) (*Party, error) {
	name := role + "-" + utilrand.String(5)
	user, err := harness.NewClient(cluster.Impersonate(name))
	if err != nil {
		return nil, err
	}
	p := &Party{Namespace: name, Client: user, scene: s, issuer: refTo(s.shared)}
	if err := errors.Join(
		s.admin.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}),
		s.admin.Create(ctx, &rbacv1.RoleBinding{
			ObjectMeta: p.meta("edit"), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "edit"},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: name}},
		})); err != nil {
		return nil, err
	}
	return p, until(ctx, "the edit role to take effect", func() bool {
		here := client.InNamespace(name)
		return user.List(ctx, &v1alpha1.CMPIssuerList{}, here) == nil && user.List(ctx, &cmapi.CertificateRequestList{}, here) == nil
	})
}

// Clear has the tenant delete their requests, Certificates and issuers.
func (s *Scene) Clear(ctx context.Context) error {
	here := client.InNamespace(s.Tenant.Namespace)
	return errors.Join(
		s.Tenant.Client.DeleteAllOf(ctx, &cmapi.CertificateRequest{}, here),
		s.Tenant.Client.DeleteAllOf(ctx, &cmapi.Certificate{}, here),
		s.Tenant.Client.DeleteAllOf(ctx, &v1alpha1.CMPIssuer{}, here))
}

// Close stops the scene's servers.
func (s *Scene) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, stop := range s.closers {
		stop()
	}
}

func (s *Scene) onClose(stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closers = append(s.closers, stop)
}

func (s *Scene) serveCA(transport testca.Transport, edits ...func(*testca.Behavior)) (*authority, error) {
	ca := testca.New(testca.Options{})
	for _, edit := range append(edits, func(b *testca.Behavior) { b.LeanLedger = true }) {
		ca.Configure(edit)
	}
	server, err := ca.Serve("127.0.0.1:0", transport)
	if err != nil {
		return nil, err
	}
	s.onClose(server.Close)
	return &authority{CA: ca, url: server.URL()}, nil
}

func (p *Party) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: p.Namespace, Name: name}
}

func secretFor(ca *authority) map[string][]byte {
	return map[string][]byte{"reference": []byte(testca.Reference), "secret": []byte(testca.Password), "ca.crt": ca.RootsPEM()}
}

// specFor has all of its credentials in one Secret.
func specFor(secret string, ca *authority) (spec v1alpha1.IssuerSpec) {
	spec.Endpoint.URL, spec.Protocol.Recipient = ca.url, ca.Recipient()
	spec.Protection.PasswordBasedMac = &v1alpha1.PasswordBasedMac{}
	spec.Protection.PasswordBasedMac.SecretRef.Name = secret
	spec.CMPTrust.CASecretRef = &v1alpha1.SecretKeyRef{Name: secret}
	return spec
}

func refTo(issuer v1alpha1.Issuer) cmmeta.IssuerReference {
	return cmmeta.IssuerReference{Group: v1alpha1.Group, Kind: issuer.IssuerKind(), Name: issuer.GetName()}
}

func (p *Party) createSecret(ctx context.Context, name string, data map[string][]byte) error {
	return p.Client.Create(ctx, &corev1.Secret{ObjectMeta: p.meta(name), Data: data})
}

// issuerEdit changes an issuer and the data of its Secret before they are created.
type issuerEdit = func(spec *v1alpha1.IssuerSpec, secret map[string][]byte)

func (p *Party) createIssuer(ctx context.Context, name string, ca *authority, edits ...issuerEdit) (cmmeta.IssuerReference, error) {
	issuer, secret := &v1alpha1.CMPIssuer{ObjectMeta: p.meta(name), Spec: specFor(name, ca)}, secretFor(ca)
	for _, edit := range edits {
		edit(&issuer.Spec, secret)
	}
	return refTo(issuer), errors.Join(p.createSecret(ctx, name, secret), p.Client.Create(ctx, issuer))
}

func (p *Party) newRequest(issuer cmmeta.IssuerReference, extraNames int) (*cmapi.CertificateRequest, error) {
	name := issuer.Name + "-" + utilrand.String(10)
	template := &x509.CertificateRequest{Subject: pkix.Name{CommonName: name}}
	for i := range 1 + extraNames {
		template.DNSNames = append(template.DNSNames, fmt.Sprintf("host-%d.%s.example.com", i, p.Namespace))
	}
	der, err := x509.CreateCertificateRequest(rand.Reader, template, requestKey)
	return &cmapi.CertificateRequest{ObjectMeta: p.meta(name), Spec: cmapi.CertificateRequestSpec{
		IssuerRef: issuer, Request: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}),
	}}, err
}

// approve stands in for cert-manager's approver, whose own queue is not what is measured.
func (s *Scene) approve(ctx context.Context, request *cmapi.CertificateRequest) error {
	approved := &cmapi.CertificateRequest{}
	apiutil.SetCertificateRequestCondition(approved, cmapi.CertificateRequestConditionApproved, cmmeta.ConditionTrue, "Scene", "Approved")
	patch, err := client.MergeFrom(&cmapi.CertificateRequest{}).Data(approved)
	if err != nil {
		return err
	}
	return s.admin.Status().Patch(ctx, request, client.RawPatch(types.MergePatchType, patch))
}

// queue creates n approved requests, each with extraNames further SANs.
func (p *Party) queue(ctx context.Context, n int, issuer cmmeta.IssuerReference, extraNames int, edits ...func(*cmapi.CertificateRequest)) error {
	return each(n, func(int) error {
		request, err := p.newRequest(issuer, extraNames)
		if err != nil {
			return err
		}
		for _, edit := range edits {
			edit(request)
		}
		if err := p.Client.Create(ctx, request); err != nil {
			return err
		}
		return p.scene.approve(ctx, request)
	})
}

// QueueOnShared creates n approved requests to the cluster issuer.
func (p *Party) QueueOnShared(ctx context.Context, n int) error {
	return p.queue(ctx, n, refTo(p.scene.shared), 0)
}

// Timing is how long after sending an approval a watch showed it, and then the certificate. The
// controller has no part in the first.
type Timing struct{ Approved, Issued time.Duration }

// TimeRequest makes one request. It is an error if that is ever shown an HTTP error, which can only be somebody else's.
func (p *Party) TimeRequest(ctx context.Context) (took Timing, _ error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	request, err := p.newRequest(p.issuer, 0)
	if err == nil {
		err = p.Client.Create(ctx, request)
	}
	if err != nil {
		return took, err
	}
	changes, err := p.scene.admin.Watch(ctx, &cmapi.CertificateRequestList{}, client.InNamespace(p.Namespace),
		client.MatchingFields{metav1.ObjectNameField: request.Name}, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: request.ResourceVersion}})
	if err != nil {
		return took, err
	}
	defer changes.Stop()
	began := time.Now()
	if err := p.scene.approve(ctx, request); err != nil {
		return took, err
	}
	for change := range changes.ResultChan() {
		if changed, ok := change.Object.(*cmapi.CertificateRequest); ok {
			request = changed
		}
		if took.Approved == 0 {
			took.Approved = time.Since(began)
		}
		if len(request.Status.Certificate) > 0 {
			took.Issued = time.Since(began)
			return took, nil
		}
		if status := fmt.Append(nil, request.Status.Conditions); bytes.Contains(status, []byte("HTTP 4")) {
			break
		}
	}
	return took, fmt.Errorf("request %s/%s has no certificate: %+v", p.Namespace, request.Name, request.Status.Conditions)
}

// each does n things, a few at a time.
func each(n int, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(4)
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

func until(ctx context.Context, what string, done func() bool) error {
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, patience, true, func(context.Context) (bool, error) { return done(), nil })
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}

// IssuedByShared counts the certificates from the cluster issuer's CA.
func (s *Scene) IssuedByShared() int { return len(s.sharedCA.Ledger.Certificates()) }
