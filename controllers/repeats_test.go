package controllers_test

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

func TestLostResponseIsAskedForThreeMoreTimesInADay(t *testing.T) {
	harness.EachInProcess(t, harness.LostResponses, func(t *testing.T, ns *harness.Namespace, lose testca.Hook) {
		ca := ns.CA(harness.IssuingAgain, harness.After(testca.OnEnrollment(lose)))
		request := ns.Issuer(ca).Request("web")
		time.Sleep(30 * time.Second)
		ns.Cluster.Memory.RestartController() // The count is stored.
		time.Sleep(24 * time.Hour)

		sends := ca.Ledger.Enrollments()
		request.WaitFailed("OutcomeUnknown", sends[0].TransactionID, "four times")
		var gaps []time.Duration
		for i, send := range sends[1:] {
			gaps = append(gaps, send.At.Sub(sends[i].At).Round(time.Second))
			if send.TransactionID != sends[0].TransactionID {
				t.Error("a repeat has another transaction ID")
			}
		}
		if want := []time.Duration{2 * time.Second, time.Minute, 15 * time.Minute}; !slices.Equal(gaps, want) {
			t.Fatalf("repeated after %v, want %v", gaps, want)
		}
		if !bytes.Equal(sends[0].Request.Raw, sends[2].Request.Raw) {
			t.Error("an early repeat is not the same bytes as the request")
		}
		if last := sends[3]; last.At.Sub(last.Request.Header.Time) > time.Second {
			t.Error("the last repeat has a stale messageTime")
		}
	})
}

func TestLostResponseIsNotAskedForAgainUnderImplicitConfirmation(t *testing.T) {
	harness.EachInProcess(t, harness.LostResponses, func(_ *testing.T, ns *harness.Namespace, lose testca.Hook) {
		ca := ns.CA(harness.IssuingAgain, harness.After(lose))
		ns.Issuer(ca, harness.Implicit).Request("web").WaitFailed("OutcomeUnknown", "implicit confirmation")
		time.Sleep(time.Hour)
		ca.WantMessages("p10cr")
	})
}

func TestNoRepeatIsSpentWhileTheServerIsDown(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(harness.After(testca.Times(1, (*testca.Exchange).Drop)))
		request := ns.Issuer(ca).Request("web")
		request.WaitPending("may have reached")
		ca.Server.Close()
		time.Sleep(12 * time.Hour)
		if count := request.Transaction().Status.SendCount; count != 1 {
			t.Errorf("%d sends are counted", count)
		}
		ca.Reopen()
		request.WaitIssued()
		ca.WantMessages("p10cr p10cr certConf")
	})
}

func TestEditOfTheURLMovesPollsButNoRequestThatMayHaveBeenServed(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(func(b *testca.Behavior) { b.DelayEnrollment = testca.Forever })
		issuer := ns.Issuer(ca)
		queued := issuer.Request("queued")
		queued.WaitPhase(v1alpha1.PhasePolling)
		ca.Configure(harness.After(testca.OnEnrollment((*testca.Exchange).Drop)))
		lost := issuer.Request("lost")
		lost.WaitPending("may have reached")

		moved := ns.Serve(ca.CA, testca.HTTP)
		issuer.Edit(harness.SendTo(moved.Server.URL()))
		lost.WaitFailed("OutcomeUnknown", "no longer names that URL")
		ca.Server.Close()
		ca.Configure(func(b *testca.Behavior) { b.DelayEnrollment = 0 })
		queued.WaitIssued()
		if sends := len(ca.Ledger.Enrollments()); sends != 2 {
			t.Errorf("two requests were sent %d times", sends)
		}
	})
}
