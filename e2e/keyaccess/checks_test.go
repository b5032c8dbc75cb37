package keyaccess

import (
	"encoding/pem"
	"errors"
	"strings"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// breach breaks one condition for the use of a workload's key, and leaves the others intact.
type breach struct {
	apply func(*scene)
	says  string
	// needsSecret is set if only a Secret can show it, and kurOnly if that is the current one.
	needsSecret, kurOnly bool
}

const lookalike = "system:serviceaccount:tenant:cert-manager"

var breaches = map[string]breach{
	"1 owner with another UID": {says: "controlling owner", apply: func(s *scene) {
		s.keepOrphans()
		s.request.OwnerReferences[0].UID = uuid.NewUUID()
	}},
	"1 owner with another name": {says: "controlling owner", apply: func(s *scene) {
		s.keepOrphans()
		s.request.OwnerReferences[0].Name = s.neighbor().Name
	}},
	"2 revision skipped": {says: "revision 3", apply: func(s *scene) {
		s.request.Annotations[cmapi.CertificateRequestRevisionAnnotationKey] = "3"
	}},
	"2 revision already issued": {says: "is due revision 3", apply: func(s *scene) { s.status.Revision = new(2) }},
	"2 revision missing": {says: "revision 0", apply: func(s *scene) {
		delete(s.request.Annotations, cmapi.CertificateRequestRevisionAnnotationKey)
	}},
	"3 another issuer": {says: "issuer references", apply: func(s *scene) {
		s.ns.Update(s.certificate, func() { s.certificate.Spec.IssuerRef.Name = "another" })
	}},
	"4 another author": {says: lookalike, apply: func(s *scene) { s.author = lookalike }},
	"5 current Secret of another Certificate": {says: cmapi.CertificateNameKey, needsSecret: true, kurOnly: true, apply: func(s *scene) {
		s.current.Annotations[cmapi.CertificateNameKey] = "neighbor"
	}},
	"5 current Secret without the annotation": {says: cmapi.CertificateNameKey, needsSecret: true, kurOnly: true, apply: func(s *scene) {
		delete(s.current.Annotations, cmapi.CertificateNameKey)
	}},
	"5 current Secret controlled by another": {says: "controlled by something other", needsSecret: true, kurOnly: true, apply: func(s *scene) {
		s.current.OwnerReferences = controlledBy(s.neighbor())
	}},
	"6 request names another staged Secret": {says: "nextPrivateKeySecretName", apply: func(s *scene) {
		s.request.Annotations[cmapi.CertificateRequestPrivateKeyAnnotationKey] = s.twinOfStaged()
	}},
	"6 Certificate names another staged Secret": {says: "nextPrivateKeySecretName", apply: func(s *scene) {
		s.status.NextPrivateKeySecretName = new(s.twinOfStaged())
	}},
	"6 Certificate names no staged Secret": {says: "nextPrivateKeySecretName", apply: func(s *scene) { s.status.NextPrivateKeySecretName = nil }},
	"7 staged Secret without owner":        {says: "not controlled by", needsSecret: true, apply: func(s *scene) { s.staged.OwnerReferences = nil }},
	"7 staged Secret of another Certificate": {says: "not controlled by", needsSecret: true, apply: func(s *scene) {
		s.staged.OwnerReferences = controlledBy(s.neighbor())
	}},
	"7 staged Secret without the label": {says: cmapi.IsNextPrivateKeySecretLabelKey, needsSecret: true, apply: func(s *scene) { s.staged.Labels = nil }},
	"8 current key is another": {says: "does not match the key", needsSecret: true, kurOnly: true, apply: func(s *scene) {
		s.current.Data[corev1.TLSPrivateKeyKey] = anotherKey()
	}},
	"9 staged key is another": {says: "does not match the CSR", needsSecret: true, apply: func(s *scene) {
		s.staged.Data[corev1.TLSPrivateKeyKey] = anotherKey()
	}},
}

// revisions says at which revision an IR issuer uses each operation.
var revisions = map[string]int{"ir": 1, "kur": 2}

func TestOneBrokenCheckStopsEverything(t *testing.T) {
	type attempt struct {
		breach
		revision int
	}
	attempts := map[string]attempt{}
	for name, b := range breaches {
		for kind, revision := range revisions {
			if kind == "kur" || !b.kurOnly {
				attempts[kind+" "+name] = attempt{b, revision}
			}
		}
	}
	harness.Each(t, &cluster, attempts, func(t *testing.T, ns *harness.Namespace, c attempt) {
		s := stage(ns, c.revision, harness.IR, fallback) // A fallback is no way round a check.
		c.apply(s)
		s.submit().WaitPending("KeyAccessDenied", c.says)
		s.wantNothingBegun()
		if read := s.readWorkloadSecrets(); read != c.needsSecret {
			t.Errorf("a workload Secret was read: %t, want %t", read, c.needsSecret)
		}
	})
}

func TestPassesWithNoCheckBroken(t *testing.T) {
	type control struct {
		kind  string
		apply func(*scene)
	}
	harness.Each(t, &cluster, map[string]control{
		"ir":  {"ir", func(*scene) {}},
		"kur": {"kur", func(*scene) {}},
		"kur with the current Secret controlled by its Certificate": {"kur", func(s *scene) { s.current.OwnerReferences = controlledBy(s.certificate) }},
	}, func(_ *testing.T, ns *harness.Namespace, c control) {
		s := stage(ns, revisions[c.kind], harness.IR, fallback)
		c.apply(s)
		s.wantIssuedBy(s.submit(), c.kind)
	})
}

func TestForgedCSRFails(t *testing.T) {
	harness.Each(t, &cluster, revisions, func(_ *testing.T, ns *harness.Namespace, revision int) {
		s := stage(ns, revision, harness.IR)
		ns.AdmitAnyRequest()
		block, _ := pem.Decode(s.request.Spec.Request)
		block.Bytes[len(block.Bytes)-1] ^= 1
		s.request.Spec.Request = pem.EncodeToMemory(block)
		s.submit().WaitFailed("InvalidRequest", "CSR")
		s.wantNothingBegun()
	})
}

func TestRequestThatNoCertificateControlsGetsNoKey(t *testing.T) {
	harness.Each(t, &cluster, map[string]func(*scene){
		"no owner":                    func(s *scene) { s.request.OwnerReferences = nil },
		"owner that does not control": func(s *scene) { s.request.OwnerReferences[0].Controller = nil },
		"owner of another API group":  func(s *scene) { s.keepOrphans(); s.request.OwnerReferences[0].APIVersion = "example.com/v1" },
	}, func(t *testing.T, ns *harness.Namespace, disown func(*scene)) {
		s := stage(ns, 2, harness.IR)
		disown(s)
		delete(s.request.Annotations, cmapi.CertificateRequestRevisionAnnotationKey)
		s.submit().WaitFailed("P10CR", "RAVerified")
		s.wantNothingBegun()
		if s.readWorkloadSecrets() {
			t.Error("a workload Secret was read")
		}
	})
}

func TestRequestThatClaimsARevisionWithoutOwnerIsNeverSent(t *testing.T) {
	t.Parallel()
	s := stage(cluster.Namespace(t), 2, harness.KUR)
	s.request.OwnerReferences = nil
	s.submit().WaitFailed("Superseded", "restore")
	s.wantNothingBegun()
	if s.readWorkloadSecrets() {
		t.Error("a workload Secret was read")
	}
}

func TestFailedCheckIsJudgedAgain(t *testing.T) {
	type mishap struct {
		breach string
		mend   func(*scene)
	}
	harness.Each(t, &cluster, map[string]mishap{
		"when a Secret changes": {"8 current key is another", func(s *scene) {
			s.ns.SetKey(s.current, corev1.TLSPrivateKeyKey, s.held.KeyPEM())
		}},
		"when the Certificate changes": {"6 Certificate names no staged Secret", func(s *scene) {
			s.ns.UpdateStatus(s.certificate, func() { s.certificate.Status.NextPrivateKeySecretName = new(stagedName) })
		}},
	}, func(_ *testing.T, ns *harness.Namespace, c mishap) {
		s := stage(ns, 2, harness.KUR)
		breaches[c.breach].apply(s)
		request := s.submit()
		request.WaitPending("KeyAccessDenied")
		c.mend(s)
		s.wantIssuedBy(request, "kur")
	})
}

func TestUnknownCertManagerAccountIsToldAtFirstIssuance(t *testing.T) {
	t.Parallel()
	s := stage(cluster.Namespace(t), 1, harness.KUR)
	s.author = lookalike
	s.wantIssuedBy(s.submit(), "p10cr")
	event := s.ns.WaitEvent(s.certificate, "KURAtRisk", lookalike, "certManager.namespace", "certManager.serviceAccountName")
	if event.Type != corev1.EventTypeWarning || s.readWorkloadSecrets() {
		t.Errorf("the Event is %s, and a workload Secret was read: %t; want a Warning and no read", event.Type, s.readWorkloadSecrets())
	}
}

func anotherKey() []byte { return testca.KeyPEM(testca.ECDSA.Generate()) }

// twinOfStaged creates a Secret that differs from the staged one only in the name, which it returns.
func (s *scene) twinOfStaged() string {
	twin := s.staged.DeepCopy()
	twin.Name += "-twin"
	s.ns.Create(twin)
	return twin.Name
}

// keepOrphans stops the garbage collector from deleting a request whose owner does not exist.
// Its deletions are the ones with a precondition.
func (s *scene) keepOrphans() {
	s.ns.T.Helper()
	name, ctx := s.ns.Name, s.ns.T.Context()
	s.ns.Create(&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: name}},
			ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Delete},
				Rule:       admissionv1.Rule{APIGroups: []string{cmapi.SchemeGroupVersion.Group}, APIVersions: []string{"*"}, Resources: []string{"*"}},
			}}},
		},
		Validations: []admissionv1.Validation{{Expression: "!has(request.options.preconditions)", Message: "orphans are kept"}},
	}})
	s.ns.Create(&admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}})
	s.ns.Eventually(func() error {
		err := cluster.Client.Delete(ctx, s.certificate.DeepCopy(), client.DryRunAll, client.Preconditions{UID: &s.certificate.UID})
		if err != nil && strings.Contains(err.Error(), "orphans are kept") {
			return nil
		}
		return errors.Join(errors.New("the policy is not in force"), err)
	})
}
