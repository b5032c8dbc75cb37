package controllers_test

import (
	"encoding/pem"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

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
		s.request.OwnerReferences[0].UID = uuid.NewUUID()
	}},
	"1 owner with another name": {says: "controlling owner", apply: func(s *scene) {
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
	harness.EachInProcess(t, attempts, func(t *testing.T, ns *harness.Namespace, c attempt) {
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
	harness.EachInProcess(t, map[string]control{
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
	harness.EachInProcess(t, revisions, func(_ *testing.T, ns *harness.Namespace, revision int) {
		s := stage(ns, revision, harness.IR)
		block, _ := pem.Decode(s.request.Spec.Request)
		block.Bytes[len(block.Bytes)-1] ^= 1
		s.request.Spec.Request = pem.EncodeToMemory(block)
		s.submit().WaitFailed("InvalidRequest", "CSR")
		s.wantNothingBegun()
	})
}

func TestRequestThatNoCertificateControlsGetsNoKey(t *testing.T) {
	harness.EachInProcess(t, map[string]func(*scene){
		"no owner":                    func(s *scene) { s.request.OwnerReferences = nil },
		"owner that does not control": func(s *scene) { s.request.OwnerReferences[0].Controller = nil },
		"owner of another API group":  func(s *scene) { s.request.OwnerReferences[0].APIVersion = "example.com/v1" },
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
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		s := stage(ns, 2, harness.KUR)
		s.request.OwnerReferences = nil
		s.submit().WaitFailed("Superseded", "restore")
		s.wantNothingBegun()
		if s.readWorkloadSecrets() {
			t.Error("a workload Secret was read")
		}
	})
}

func TestFailedCheckIsJudgedAgain(t *testing.T) {
	type mishap struct {
		breach string
		fix    func(*scene)
	}
	harness.EachInProcess(t, map[string]mishap{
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
		c.fix(s)
		s.wantIssuedBy(request, "kur")
	})
}

func TestUnknownCertManagerAccountIsToldAtFirstIssuance(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		s := stage(ns, 1, harness.KUR)
		s.author = lookalike
		s.wantIssuedBy(s.submit(), "p10cr")
		event := s.ns.WaitEvent(s.certificate, "KURAtRisk", lookalike, "certManager.namespace", "certManager.serviceAccountName")
		if event.Type != corev1.EventTypeWarning || s.readWorkloadSecrets() {
			t.Errorf("the Event is %s, and a workload Secret was read: %t; want a Warning and no read", event.Type, s.readWorkloadSecrets())
		}
	})
}

func anotherKey() []byte { return testca.KeyPEM(testca.ECDSA.Generate()) }

// twinOfStaged creates a Secret that differs from the staged one only in the name, which it returns.
func (s *scene) twinOfStaged() string {
	twin := s.staged.DeepCopy()
	twin.Name += "-twin"
	s.ns.Create(twin)
	return twin.Name
}
