package controllers_test

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/controllers"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

var longText = strings.Repeat("a", 100<<10)

// inflate sets every field below the value, and makes each text and list long.
func inflate(value reflect.Value) {
	switch kind := value.Kind(); {
	case !value.CanSet():
	case kind == reflect.String:
		value.SetString(longText)
	case kind == reflect.Bool:
		value.SetBool(true)
	case kind == reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		inflate(value.Elem())
	case kind == reflect.Struct:
		for _, field := range value.Fields() {
			inflate(field)
		}
	case kind == reflect.Map:
		key, element := reflect.New(value.Type().Key()).Elem(), reflect.New(value.Type().Elem()).Elem()
		inflate(key)
		inflate(element)
		value.Set(reflect.MakeMap(value.Type()))
		value.SetMapIndex(key, element)
	case kind == reflect.Slice && value.Type().Elem().Kind() == reflect.Uint8:
		value.SetBytes([]byte(longText))
	case kind == reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		inflate(value.Index(0))
	}
}

// inflated is as large as can be in every field but those that the API server sets or bounds.
func inflated[T any, Object interface {
	*T
	client.Object
}]() Object {
	object := Object(new(T))
	value := reflect.ValueOf(object).Elem()
	inflate(value)
	value.FieldByName("TypeMeta").SetZero()
	object.SetNamespace("tenant")
	object.SetName("large")
	object.SetUID("1")
	object.SetResourceVersion("1")
	object.SetSelfLink("")
	object.SetDeletionTimestamp(nil)
	for _, name := range []string{cmapi.CertificateRequestPrivateKeyAnnotationKey, v1alpha1.CertProfileAnnotation, v1alpha1.CredentialsKey} {
		object.GetAnnotations()[name] = longText
	}
	return object
}

func TestNoFieldMakesACachedObjectLarge(t *testing.T) {
	t.Parallel()
	request, certificate := inflated[cmapi.CertificateRequest](), inflated[cmapi.Certificate]()
	foreign := request.DeepCopy()
	request.Spec.IssuerRef.Group, request.Spec.Usages = v1alpha1.Group, slices.Repeat([]cmapi.KeyUsage{cmapi.UsageAny}, 100_000)
	request.Status.Conditions[0].Type, request.Status.Conditions[0].Status = cmapi.CertificateRequestConditionApproved, cmmeta.ConditionTrue
	certificate.Spec.IssuerRef.Group, certificate.Spec.Renewal.Policy = v1alpha1.Group, cmapi.CertificateRenewalPolicyRenewBefore
	certificate.Status.Conditions[0].Type, certificate.Status.Conditions[0].Status = cmapi.CertificateConditionIssuing, cmmeta.ConditionTrue
	issuer := inflated[v1alpha1.CMPIssuer]()
	issuer.Spec, issuer.GenerateName = v1alpha1.IssuerSpec{}, "" // Admission bounds them.
	revocation := inflated[v1alpha1.CMPRevocation]()
	revocation.Spec, revocation.Status = v1alpha1.RevocationSpec{}, v1alpha1.RevocationStatus{} // And these.

	for name, c := range map[string]struct {
		object any
		limit  int
	}{
		"our request": {request, 64 << 10}, "another issuer's": {foreign, 1 << 10}, "a Certificate": {certificate, 4 << 10},
		"an issuer": {issuer, 1 << 10}, "a revocation": {revocation, 1 << 10},
	} {
		cached, err := (&controllers.Options{}).Cache().DefaultTransform(c.object)
		encoded, encodingErr := json.Marshal(cached)
		if err != nil || encodingErr != nil || len(encoded) > c.limit {
			t.Errorf("%s takes %d bytes: %v, %v: %s", name, len(encoded), err, encodingErr, strings.ReplaceAll(string(encoded), longText, "LONG"))
		}
	}
}

func TestRequestWithALongApprovalIsIssuedAndKeepsIt(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ns.Cluster.Memory.CertManager.Stop()
		ca := ns.CA(func(b *testca.Behavior) { b.DelayEnrollment = 3 })
		request := ns.Issuer(ca).Request("web")
		ns.UpdateStatus(request.CertificateRequest, func() {
			request.Status.Conditions = []cmapi.CertificateRequestCondition{{Type: cmapi.CertificateRequestConditionApproved, Status: cmmeta.ConditionTrue, Message: longText}}
		})
		request.WaitPending("queued")
		if request.WaitIssued(); request.Status.Conditions[0].Message != longText {
			t.Error("the approver's message was changed")
		}
	})
}

// client-go refuses to ask for such a name, with an error that would be retried for ever.
func TestOwnerThatNoCertificateCanBeIsNotLookedUp(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		request := ns.Issuer(ns.CA()).Request("web", func(r *harness.Request) {
			r.Annotations = map[string]string{cmapi.CertificateRequestRevisionAnnotationKey: "1"}
			r.OwnerReferences = controlledBy(&cmapi.Certificate{ObjectMeta: metav1.ObjectMeta{Name: "../other", UID: "1"}})
		})
		request.WaitPending(string(problem.Superseded))
		if calls := ns.Cluster.Memory.TakeCalls(); calls["get Certificate"] > 0 {
			t.Errorf("the calls are %v", calls)
		}
	})
}

func TestOversizedCurrentChainIsSentNowhere(t *testing.T) {
	harness.InProcess(t, func(_ *testing.T, ns *harness.Namespace) {
		s := stage(ns, 2, harness.KUR)
		s.hold(s.mint(s.ca, func(c *x509.Certificate) {
			c.ExtraExtensions = []pkix.Extension{{Id: asn1.ObjectIdentifier{2, 999, 1}, Value: []byte(longText)}}
		}))
		s.submit().WaitPending(string(problem.KURRefused), "more than a message may carry")
		s.wantNothingBegun()
	})
}

func TestClusterIssuerGivesAnyNameUntilItHasRules(t *testing.T) {
	harness.InProcess(t, func(_ *testing.T, ns *harness.Namespace) {
		shared := ns.ClusterIssuer(ns.CA())
		greedy := func(r *harness.Request) {
			r.Spec.Request = ns.CSR(r.Key, &x509.CertificateRequest{DNSNames: []string{"web.other.example.com", "*.example.com"}})
		}
		shared.Request("before", greedy).WaitIssued()
		shared.Edit(func(spec *v1alpha1.IssuerSpec) {
			spec.Policy.Allow = []v1alpha1.AllowRule{{DNSNames: []string{"*.{namespace}.example.com"}}}
		})
		shared.Request("after", greedy).WaitPending(string(problem.PolicyDenied))
	})
}

func TestClusterIssuerGivesNoUsageOfACAUntilAllowed(t *testing.T) {
	usages := map[string]cmapi.KeyUsage{"certificates": cmapi.UsageCertSign, "CRLs": cmapi.UsageCRLSign, "OCSP": cmapi.UsageOCSPSigning}
	harness.EachInProcess(t, usages, func(_ *testing.T, ns *harness.Namespace, usage cmapi.KeyUsage) {
		ca := ns.CA()
		shared := ns.ClusterIssuer(ca)
		request := shared.Request("web", func(r *harness.Request) { r.Spec.Usages = []cmapi.KeyUsage{usage} })
		request.WaitPending(string(usage), "policy.allowCA")
		ca.WantMessages("")
		shared.Edit(func(spec *v1alpha1.IssuerSpec) { spec.Policy.AllowCA = new(true) })
		request.WaitIssued()
	})
}

// The admission policy keeps tenants from writing a transaction, but one may be left from before it was installed.
func TestForgedTransactionGainsNothing(t *testing.T) {
	type forgery struct {
		status func(tenants *harness.CA, leaf *x509.Certificate) v1alpha1.TransactionStatus
		edit   harness.SpecEdit
	}
	polling := func(tenants *harness.CA, _ *x509.Certificate) v1alpha1.TransactionStatus {
		return v1alpha1.TransactionStatus{Phase: v1alpha1.PhasePolling, URL: tenants.Server.URL(), Delay: &v1alpha1.Delay{RequestNonce: []byte("nonce")}}
	}
	unsent := func(tenants *harness.CA, _ *x509.Certificate) v1alpha1.TransactionStatus {
		return v1alpha1.TransactionStatus{Phase: v1alpha1.PhaseTurnedAway, URL: tenants.Server.URL()}
	}
	unchanged := harness.AsIs[v1alpha1.IssuerSpec]
	harness.EachInProcess(t, map[string]forgery{
		"a repeat to the tenant's URL": {edit: unchanged, status: func(tenants *harness.CA, _ *x509.Certificate) v1alpha1.TransactionStatus {
			return v1alpha1.TransactionStatus{Phase: v1alpha1.PhaseSent, URL: tenants.Server.URL(), Request: []byte("any message")}
		}},
		"a poll to the tenant's URL": {polling, unchanged},
		"a name that the policy refuses": {unsent, func(spec *v1alpha1.IssuerSpec) {
			spec.Policy.Allow = []v1alpha1.AllowRule{{DNSNames: []string{"other.example.com"}}}
		}},
		"a certificate of the tenant's CA": {edit: unchanged, status: func(tenants *harness.CA, leaf *x509.Certificate) v1alpha1.TransactionStatus {
			return v1alpha1.TransactionStatus{
				Phase: v1alpha1.PhaseIssued, ImplicitConfirm: true, Chain: [][]byte{leaf.Raw, tenants.Intermediate().Certificate().Raw, tenants.Root().Raw},
			}
		}},
	}, func(t *testing.T, ns *harness.Namespace, c forgery) {
		ca, tenants := ns.CA(), ns.CA()
		shared := ns.ClusterIssuer(ca, c.edit)
		ns.Cluster.Memory.KillController()
		request := shared.Request("web")
		leaf, err := tenants.Intermediate().Sign(&x509.Certificate{
			Subject: pkix.Name{CommonName: host}, DNSNames: []string{host}, PublicKey: request.Key.Public(), NotBefore: time.Now(), NotAfter: time.Now().Add(time.Hour),
		})
		ns.Must(err)
		forged := &v1alpha1.CMPTransaction{ObjectMeta: ns.Meta(string(request.UID)), Status: c.status(tenants, leaf)}
		forged.Spec.Operation, forged.Status.TransactionID, forged.Status.SentAt = v1alpha1.OperationP10CR, "0123456789abcdef", new(metav1.Now())
		ns.Create(forged)
		ns.Cluster.Memory.StartController()

		time.Sleep(time.Minute)
		if ready := request.Ready(); ready.Status != cmmeta.ConditionFalse || len(request.Status.Certificate) > 0 {
			t.Errorf("the request is %+v", ready)
		}
		tenants.WantMessages("")
		ca.WantCertificates()
	})
}
