package schedule

import (
	"context"
	"crypto/tls"
	"net/http/httptrace"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestStalledResponsesOfOneNamespaceLeaveMemoryForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budgets := NewBudgets()
		reserves := func(namespace string) bool {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_, err := budgets.Reserve(ctx, namespace, namespaceResponseBytes)
			return err == nil
		}
		for i, c := range []struct {
			namespace string
			want      bool
		}{{"a", true}, {"a", false}, {"b", true}, {"c", true}, {"d", true}, {"e", false}} {
			if got := reserves(c.namespace); got != c.want {
				t.Errorf("reservation %d, for %s: %t", i, c.namespace, got)
			}
		}
	})
}

func TestHandshakesOfOneNamespaceTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budgets := NewBudgets()
		var begun atomic.Int32
		begin := func(namespace string) *httptrace.ClientTrace {
			trace := httptrace.ContextClientTrace(budgets.WithHandshakes(t.Context(), namespace))
			go func() {
				trace.TLSHandshakeStart()
				begun.Add(1)
			}()
			synctest.Wait()
			return trace
		}
		want := func(n int32, when string) {
			t.Helper()
			if synctest.Wait(); begun.Load() != n {
				t.Errorf("%s, %d handshakes have begun, want %d", when, begun.Load(), n)
			}
		}
		first := begin("tenant")
		for range handshakesAtOnce + 1 {
			begin("tenant")
		}
		want(handshakesAtOnce, "at first")
		begin("other")
		want(handshakesAtOnce+1, "with another namespace's")
		first.TLSHandshakeDone(tls.ConnectionState{}, nil)
		want(handshakesAtOnce+2, "when one has ended")
		time.Sleep(longestHandshake)
		want(handshakesAtOnce+3, "when the rest have stalled")
	})
}
