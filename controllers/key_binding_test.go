package controllers_test

import (
	"bytes"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// course is how the CA treats the first request, which decides what the controller would send next.
type course struct {
	treat testca.Hook
	// rest is what the CA sees after that request, if the transaction goes on.
	rest string
}

var courses = map[string]course{
	"certConf": {func(*testca.Exchange) {}, "certConf"},
	"a poll":   {func(x *testca.Exchange) { x.Behavior.DelayEnrollment = 1 }, "pollReq certConf"},
	"a resend": {(*testca.Exchange).Drop, "kur certConf"},
	"a retry":  {func(x *testca.Exchange) { x.HTTPError(http.StatusServiceUnavailable, 0) }, "kur certConf"},
}

// interrupt submits the request, and calls meanwhile while the CA holds it.
func (s *scene) interrupt(treat testca.Hook, meanwhile func(*scene)) *harness.Request {
	s.ns.T.Helper()
	release := make(chan struct{})
	defer close(release)
	s.ca.Configure(harness.Before(testca.Times(1, func(x *testca.Exchange) {
		x.Wait(release)
		treat(x)
	})))
	request := s.submit()
	s.ca.WaitMessages(1)
	meanwhile(s)
	return request
}

func (s *scene) recreate(secret *corev1.Secret) {
	s.ns.Delete(secret)
	secret.UID, secret.ResourceVersion = "", ""
	s.ns.Create(secret)
}

func TestChangedKeyMaterialStopsTheTransaction(t *testing.T) {
	type change struct {
		kind, before string
		apply        func(*scene)
	}
	replaceStagedKey := func(s *scene) { s.ns.SetKey(s.staged, corev1.TLSPrivateKeyKey, anotherKey()) }
	replaceCurrentPair := func(s *scene) { s.ns.Update(s.current, func() { s.current.Data = keyPair(s.mint(s.ca)) }) }
	changes := map[string]change{
		"staged Secret made again":  {"kur", "certConf", func(s *scene) { s.recreate(s.staged) }},
		"current Secret made again": {"kur", "certConf", func(s *scene) { s.recreate(s.current) }},
		"current Secret deleted":    {"kur", "a resend", func(s *scene) { s.ns.Delete(s.current) }},
		"staged key of an IR":       {"ir", "certConf", replaceStagedKey},
	}
	for before := range courses {
		changes["staged key before "+before] = change{"kur", before, replaceStagedKey}
		changes["current pair before "+before] = change{"kur", before, replaceCurrentPair}
	}
	harness.EachInProcess(t, changes, func(_ *testing.T, ns *harness.Namespace, c change) {
		s := stage(ns, revisions[c.kind], harness.IR, fallback)
		s.interrupt(courses[c.before].treat, c.apply).WaitFailed("KeyMaterialChanged")
		s.ca.WantMessages(c.kind)
	})
}

func TestLabelsOnTheSecretsDoNotStopAKUR(t *testing.T) {
	harness.EachInProcess(t, courses, func(_ *testing.T, ns *harness.Namespace, c course) {
		s := stage(ns, 2, harness.KUR)
		s.interrupt(c.treat, func(s *scene) {
			ns.Update(s.staged, func() { s.staged.Labels["backup"] = "nightly" })
			ns.Update(s.current, func() { s.current.Labels = map[string]string{"backup": "nightly"} })
		}).WaitIssued()
		s.ca.WantMessages("kur " + c.rest)
		s.ca.WantCertificates(testca.Confirmed)
	})
}

func TestTimedOutKURNeverBecomesP10CR(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		s := stage(ns, 2, harness.KUR, fallback, func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.Timeout = "1s" })
		s.ca.Configure(harness.After((*testca.Exchange).Hang))
		request := s.submit()
		request.WaitPending("NoAnswer", "timed out")

		// A new request would now be sent as P10CR, by a process that remembers nothing.
		s.issuer.Edit(func(spec *v1alpha1.IssuerSpec) {
			spec.Protocol.Renewal, spec.Protocol.RenewalFallback = v1alpha1.OperationP10CR, v1alpha1.FallbackNone
		})
		ns.Cluster.Memory.KillController()
		s.issuer.Edit(func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.Timeout = "30s" })
		s.ca.Configure(harness.After(nil))
		ns.Cluster.Memory.StartController()

		request.WaitIssued()
		s.ca.WantCertificates(testca.Confirmed)
		sent := s.ca.Ledger.Enrollments()
		for _, message := range sent {
			if message.Type != pkicmp.TypeKUR || !bytes.Equal(message.Request.Raw, sent[0].Request.Raw) {
				t.Errorf("the CA saw a %s that is not the first kur, byte for byte", message.Type)
			}
		}
		if len(sent) < 2 {
			t.Errorf("the kur was sent %d times, want a resend", len(sent))
		}
	})
}
