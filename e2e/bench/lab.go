package main

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"golang.org/x/sync/errgroup"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// lab is a fresh sandbox in which neither our controller nor cert-manager's runs until a scenario says so.
type lab struct {
	*harness.Cluster
	ctx context.Context
	// names makes each name new.
	names   int
	servers []*testca.Server
}

// abort carries an error out of a scenario, which would otherwise be half error handling.
type abort struct{ error }

func must(err error) {
	if err != nil {
		panic(abort{err})
	}
}

func runInLab(ctx context.Context, scenario func(*lab)) (err error) {
	cluster, err := harness.Start(ctx, sandbox.Options{ControllerArgs: []string{"--leader-elect=false"}})
	if err != nil {
		return err
	}
	l := &lab{Cluster: cluster, ctx: ctx}
	defer func() {
		cluster.Stop()
		for _, server := range l.servers {
			server.Close()
		}
		if cause := recover(); cause != nil {
			aborted, ok := cause.(abort)
			if !ok {
				panic(cause)
			}
			err = aborted.error
		}
	}()
	cluster.Controller.Kill()
	cluster.CertManager.StopControllers()
	scenario(l)
	return nil
}

func (l *lab) name(prefix string) string {
	l.names++
	return fmt.Sprintf("%s-%d", prefix, l.names)
}

// each does n things, several at a time.
func (l *lab) each(n int, do func(i int) error) {
	var group errgroup.Group
	group.SetLimit(32)
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	must(group.Wait())
}

// authority is a served test CA.
type authority struct {
	*testca.CA
	server *testca.Server
	client *testca.Identity
}

func (l *lab) serveCA(key testca.KeyType, transport testca.Transport) *authority {
	ca := testca.New(testca.Options{Key: key})
	ca.Configure(func(b *testca.Behavior) { b.LeanLedger = true })
	server, err := ca.Serve("127.0.0.1:0", transport)
	must(err)
	l.servers = append(l.servers, server)
	return &authority{CA: ca, server: server, client: ca.NewClient("Bench Client", key)}
}

// tenants creates namespaces that each hold one issuer, called "ca", and waits until all are Ready.
func (l *lab) tenants(n int, ca *authority, edits ...harness.SpecEdit) []string {
	namespaces := make([]string, n)
	for i := range namespaces {
		namespaces[i] = l.name("tenant")
	}
	trust := map[string][]byte{"ca.crt": ca.RootsPEM(), "tls.crt": testca.PEM(ca.TLSRoot())}
	credentials := map[string][]byte{
		"reference": []byte(testca.Reference), "secret": []byte(testca.Password), "tls.crt": ca.client.ChainPEM(), "tls.key": ca.client.KeyPEM(),
	}
	ready := awaitObjects(l, &v1alpha1.CMPIssuerList{}, n, func(issuer *v1alpha1.CMPIssuer) bool {
		return meta.IsStatusConditionTrue(issuer.Status.Conditions, v1alpha1.ConditionReachable) && slices.Contains(namespaces, issuer.Namespace)
	})
	l.each(n, func(i int) error {
		named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespaces[i], Name: name} }
		issuer := &v1alpha1.CMPIssuer{ObjectMeta: named("ca")}
		spec := &issuer.Spec
		spec.Endpoint.URL, spec.Protocol.Recipient, spec.CMPTrust.CASecretRef = ca.server.URL(), ca.Recipient(), &v1alpha1.SecretKeyRef{Name: "trust"}
		spec.Protection.PasswordBasedMac = &v1alpha1.PasswordBasedMac{}
		spec.Protection.PasswordBasedMac.SecretRef.Name = "credentials"
		if ca.server.Transport != testca.HTTP {
			spec.Transport.TLS = &v1alpha1.TLS{CASecretRef: &v1alpha1.SecretKeyRef{Name: "trust", Key: "tls.crt"}}
		}
		for _, edit := range edits {
			edit(spec)
		}
		return errors.Join(
			l.Client.Create(l.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespaces[i]}}),
			l.Client.Create(l.ctx, &corev1.Secret{ObjectMeta: named("trust"), Data: trust}),
			l.Client.Create(l.ctx, &corev1.Secret{ObjectMeta: named("credentials"), Data: credentials}),
			l.Client.Create(l.ctx, issuer))
	})
	must(l.Controller.Start(l.ctx))
	ready()
	l.Controller.Kill()
	return namespaces
}

var issuerRef = cmmeta.IssuerReference{Group: v1alpha1.Group, Kind: v1alpha1.IssuerKind, Name: "ca"}

func newCSR(key crypto.Signer, name string) []byte {
	host := name + ".example.com"
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: host}, DNSNames: []string{host}}, key)
	must(err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})
}

func (l *lab) createRequest(namespace, name string, key crypto.Signer, ref cmmeta.IssuerReference) (*cmapi.CertificateRequest, error) {
	request := &cmapi.CertificateRequest{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       cmapi.CertificateRequestSpec{IssuerRef: ref, Request: newCSR(key, name)},
	}
	return request, l.Client.Create(l.ctx, request)
}

func (l *lab) approve(request *cmapi.CertificateRequest) error {
	apiutil.SetCertificateRequestCondition(request, cmapi.CertificateRequestConditionApproved, cmmeta.ConditionTrue, "Bench", "Approved")
	return l.Client.Status().Update(l.ctx, request)
}

// queueRequests creates approved CertificateRequests, dealt out over the namespaces.
func (l *lab) queueRequests(n int, namespaces []string, keyType testca.KeyType) {
	prefix, key := l.name("batch"), keyType.Generate()
	l.each(n, func(i int) error {
		request, err := l.createRequest(namespaces[i%len(namespaces)], fmt.Sprint(prefix, "-", i), key, issuerRef)
		if err != nil {
			return err
		}
		return l.approve(request)
	})
}

// clear deletes what earlier batches left. As that piles up, the API server's garbage collections grow
// so long that it is chance which batch pays for one.
func (l *lab) clear(tenants ...[]string) {
	kinds := []client.Object{&v1alpha1.CMPTransaction{}, &cmapi.CertificateRequest{}, &corev1.Event{}}
	for _, namespace := range slices.Concat(tenants...) {
		for _, kind := range kinds {
			must(l.Client.DeleteAllOf(l.ctx, kind, client.InNamespace(namespace)))
		}
	}
}

// queueSigningRequests creates approved Kubernetes CSRs.
func (l *lab) queueSigningRequests(n int, namespace string) {
	prefix, key := l.name("batch"), testca.ECDSA.Generate()
	l.each(n, func(i int) error {
		name := fmt.Sprint(prefix, "-", i)
		request := &certificatesv1.CertificateSigningRequest{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: certificatesv1.CertificateSigningRequestSpec{
			SignerName: "cmpissuers." + v1alpha1.Group + "/" + namespace + ".ca", Request: newCSR(key, name),
			Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature},
		}}
		if err := l.Client.Create(l.ctx, request); err != nil {
			return err
		}
		request.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue}}
		return l.Client.SubResource("approval").Update(l.ctx, request)
	})
}

func (l *lab) createCertificates(n int, namespace string, issuer cmmeta.IssuerReference) {
	l.each(n, func(i int) error {
		name := fmt.Sprint("certificate-", i)
		return l.Client.Create(l.ctx, &cmapi.Certificate{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: cmapi.CertificateSpec{
			IssuerRef: issuer, SecretName: name, CommonName: name + ".example.com", DNSNames: []string{name + ".example.com"},
			PrivateKey: &cmapi.CertificatePrivateKey{Algorithm: cmapi.ECDSAKeyAlgorithm},
		}})
	})
}

// renewCertificates does what cmctl renew does.
func (l *lab) renewCertificates(namespace string) {
	var list cmapi.CertificateList
	must(l.Client.List(l.ctx, &list, client.InNamespace(namespace)))
	l.each(len(list.Items), func(i int) error {
		certificate := &list.Items[i]
		return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			if err := l.Client.Get(l.ctx, client.ObjectKeyFromObject(certificate), certificate); err != nil {
				return err
			}
			apiutil.SetCertificateCondition(certificate, certificate.Generation, cmapi.CertificateConditionIssuing, cmmeta.ConditionTrue, "ManuallyTriggered", "Bench")
			return l.Client.Status().Update(l.ctx, certificate)
		})
	})
}
