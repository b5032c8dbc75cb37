package explain

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// without is a user who may not read one Secret.
type without struct {
	client.Client
	secret string
}

func (w without) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	if key.Name == w.secret {
		return apierrors.NewForbidden(corev1.Resource("secrets"), key.Name, errors.New("not yours"))
	}
	return w.Client.Get(ctx, key, object, options...)
}

func explainAs(ns *harness.Namespace, user client.Client, objects ...client.Object) []*Entry {
	ns.T.Helper()
	for _, object := range objects {
		ns.Get(object)
	}
	entries, failures := (&Objects{Cluster: &kube.Cluster{Client: user}, Now: time.Now()}).Entries(ns.T.Context(), objects)
	ns.Must(errors.Join(failures...))
	return New(&Files{}, entries, nil, Options{Now: time.Now()}).Certificates
}

func TestTheNextOperationIsNotGuessedWithoutTheIssuersAnchors(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA()
		certificate := ns.Issuer(ca).Certificate("web")
		certificate.WaitRevision(1)
		ns.Cluster.Memory.CertManager.Stop()
		next := ns.Issuer(ca, harness.IR)
		certificate.Edit(func(spec *cmapi.CertificateSpec) { spec.IssuerRef = next.Ref() })
		if e := explainAs(ns, ns.Cluster.Client, certificate.Certificate)[0]; e.Next.Operation != v1alpha1.OperationKUR {
			t.Errorf("with the anchors, the next operation is %q", e.Next.Operation)
		}
		e := explainAs(ns, without{ns.Cluster.Client, next.Trust.Name}, certificate.Certificate)[0]
		if e.Next.Operation != "" || !strings.Contains(fmt.Sprint(e.Notes), "KUR if that chains to this issuer's cmpTrust, and otherwise IR") {
			t.Errorf("without them it is %q, with the notes %q", e.Next.Operation, e.Notes)
		}
	})
}

func TestABundleIsParsedOnce(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA()
		var objects []client.Object
		for i := range 2 {
			certificate := ns.Issuer(ca).Certificate(fmt.Sprint("web-", i))
			copied := &corev1.Secret{ObjectMeta: ns.Meta(fmt.Sprint("copy-", i)), Data: certificate.WaitRevision(1).Secret.Data}
			ns.Create(copied)
			objects = append(objects, certificate.Certificate, copied)
		}
		entries := explainAs(ns, ns.Cluster.Client, objects...)
		if entries[0].trust.bundle != entries[2].trust.bundle || entries[1].trust.bundle != entries[3].trust.bundle {
			t.Error("two issuers, or two Secrets, have parsed the same bundle each for itself")
		}
		if slices.ContainsFunc(entries, func(e *Entry) bool { return !e.Verified }) {
			t.Error("a certificate is not verified")
		}
	})
}

func TestAKubernetesCSRIsExplainedInEachState(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(func(b *testca.Behavior) { b.DelayEnrollment = testca.Forever })
		issuer := ns.ClusterIssuer(ca)
		request := &certificatesv1.CertificateSigningRequest{Spec: certificatesv1.CertificateSigningRequestSpec{
			SignerName: v1alpha1.ClusterIssuerSignerPrefix + issuer.GetName(), ExpirationSeconds: new(int32(3600)),
			Request: ns.CSR(testca.ECDSA.Generate(), &x509.CertificateRequest{DNSNames: []string{"web.example.com"}}),
		}}
		request.Name = "web"
		want := func(texts ...string) {
			t.Helper()
			time.Sleep(time.Minute)
			e := explainAs(ns, installed{ns.Cluster.Client}, request)[0]
			for _, text := range texts {
				if all := fmt.Sprint(e.Problems, e.Notes, e.Verification, e.Why); !strings.Contains(all, text) {
					t.Errorf("%q is not in %s", text, all)
				}
			}
		}
		ns.Create(request)
		want("no approver has decided", "served by CMPClusterIssuer "+issuer.GetName())
		ns.UpdateStatus(request, func() {
			request.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue}}
		})
		want("it is waiting: WaitingForCA")
		ca.Configure(func(b *testca.Behavior) { b.DelayEnrollment = 1 })
		want("verified against the issuer's cmpTrust", "expirationSeconds is sent only by IR or CR")
	})
}

// installed shows the controller's Deployment, by which the plugin finds a cluster issuer's Secrets.
type installed struct{ client.Client }

func (i installed) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	switch list := list.(type) {
	case *registrationv1.ValidatingWebhookConfigurationList:
	case *appsv1.DeploymentList:
		list.Items = make([]appsv1.Deployment, 1)
		list.Items[0].Namespace = kube.UsualNamespace
		list.Items[0].Spec.Template.Spec.Containers = []corev1.Container{{Args: []string{"--cert-manager-service-account=cert-manager", "--drain-timeout=1s"}}}
	default:
		return i.Client.List(ctx, list, options...)
	}
	return nil
}

func BenchmarkSecretsThatShareABundle(b *testing.B) {
	ca := testca.New(testca.Options{})
	for range 150 {
		ca.RotateRoot(time.Hour, time.Hour)
	}
	data := map[string][]byte{corev1.TLSCertKey: ca.NewClient("web", testca.ECDSA).ChainPEM(), "ca.crt": ca.RootsPEM()}
	for _, count := range []int{1, 1000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				objects, entries := &Objects{}, make([]*Entry, count)
				for i := range entries {
					entries[i] = &Entry{Sources: []string{"Secret"}}
					if err := objects.readSecret(entries[i], &corev1.Secret{Data: data}); err != nil {
						b.Fatal(err)
					}
				}
				New(&Files{}, entries, nil, Options{Now: time.Now()})
			}
		})
	}
}
