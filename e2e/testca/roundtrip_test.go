package testca_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

func TestLostResponsesInMemory(t *testing.T) {
	for loss, c := range map[string]struct {
		edit   func(*testca.Behavior)
		takes  time.Duration
		issued []testca.State
	}{
		"dropped before": {func(b *testca.Behavior) { b.Before = (*testca.Exchange).Drop }, 0, nil},
		"dropped after":  {func(b *testca.Behavior) { b.After = (*testca.Exchange).Drop }, 0, []testca.State{testca.Unconfirmed}},
		"hung":           {func(b *testca.Behavior) { b.Before = (*testca.Exchange).Hang }, time.Minute, nil},
		"late":           {func(b *testca.Behavior) { b.Latency = time.Hour }, time.Minute, []testca.State{testca.Unconfirmed}},
	} {
		t.Run(loss, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, began := inMemory(t, c.edit), time.Now()
				_, err := f.dialog(testca.MAC()).Send(t.Context(), f.request(pkicmp.TypeIR))
				if failure, ok := errors.AsType[*pkicmp.ExchangeError](err); !ok || failure.Delivery != pkicmp.MaybeServed || time.Since(began) != c.takes {
					t.Errorf("got %v after %s, want a request that may have been served after %s", err, time.Since(began), c.takes)
				}
				f.wantStates(c.issued...)
			})
		})
	}
}

func TestConfirmWaitTime(t *testing.T) {
	const wait = 5 * time.Minute
	for _, c := range []struct {
		after                      time.Duration
		alwaysConfirms, staysValid bool
		want                       pkicmp.BodyType
	}{
		{wait - time.Second, false, false, pkicmp.TypePKIConf}, {wait, false, false, pkicmp.TypeError},
		{wait, true, false, pkicmp.TypePKIConf}, {wait, false, true, pkicmp.TypePKIConf},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := inMemory(t, func(b *testca.Behavior) {
				b.ConfirmWaitTime, b.AlwaysConfirms, b.UnconfirmedStaysValid = wait, c.alwaysConfirms, c.staysValid
			})
			d := f.dialog(testca.MAC())
			response := f.send(d, f.request(pkicmp.TypeIR))
			if got := time.Until(response.Header.ConfirmWaitTime()); got != wait {
				t.Errorf("confirmWaitTime is in %s", got)
			}
			time.Sleep(c.after)
			got := f.send(d, confirmation(response)).Body.Type()
			time.Sleep(wait)
			late, issued := c.after >= wait && !c.staysValid, f.Ledger.Certificates()[0]
			if got != c.want || issued.Revoked != late || issued.State.Accepted() == late {
				t.Errorf("%+v: got a %s; the certificate is %s, and revoked: %t", c, got, issued.State, issued.Revoked)
			}
		})
	}
}

func TestRevocationIsPolledFor(t *testing.T) {
	for _, omitNonce := range []bool{false, true} {
		f := inMemory(t, func(b *testca.Behavior) { b.DelayRevocation, b.RevokeUnderMAC, b.OmitSenderNonce = 2, true, omitNonce })
		leaf := f.first().Certificate()
		rr := &pkicmp.RevocationRequest{Revocations: []pkicmp.Revocation{{CertID: pkicmp.CertID{Issuer: leaf.RawIssuer, Serial: leaf.SerialNumber}}}}
		f.send(f.dialog(testca.MAC()), rr)
		if f.Ledger.Certificates()[0].Revoked {
			t.Error("an rr that nobody polled for has revoked")
		}
		if _, err := f.dialog(testca.MAC()).Ask(t.Context(), rr); err != nil || !f.Ledger.Certificates()[0].Revoked {
			t.Errorf("the polled rr has not revoked: %v", err)
		}
		f.wantRefusal(f.dialog(testca.MAC()), rr, pkicmp.CertRevoked)
		if got := fmt.Sprintf("%v", f.Ledger.Types()); got != "[ir certConf rr rr pollReq pollReq rr pollReq pollReq]" {
			t.Error(got)
		}
	}
}
