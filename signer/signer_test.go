package signer

import (
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

// An issuer's fault is one Problem that all its requests share, at every attempt.
func TestRequestsBackOffFromAFaultThatTheyShare(t *testing.T) {
	clock := clocktesting.NewFakePassiveClock(time.Now())
	s := New(Options{Clock: clock, OnObservation: func(client.ObjectKey) {}})
	request := &Request{CertificateRequest: &cmapi.CertificateRequest{}, Issuer: &v1alpha1.CMPIssuer{}}
	calls := 0
	for end := clock.Now().Add(time.Minute); clock.Now().Before(end); calls++ {
		outcome, err := s.Sign(t.Context(), request)
		if err != nil || outcome.Problem.Reason != ReasonInvalidSpec {
			t.Fatalf("got %v and %v", outcome.Problem, err)
		}
		clock.SetTime(clock.Now().Add(outcome.RetryAfter))
	}
	if least := int(time.Minute / RecheckInterval); calls < least || calls > 2*least {
		t.Errorf("looked %d times in a minute, want about every %v", calls, RecheckInterval)
	}
}
