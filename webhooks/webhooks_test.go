package webhooks

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestConnectionsAreKeptOnlyUntilToldToStop(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	server := httptest.NewServer(hangUpAfter(ctx, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	defer server.Close()

	for _, stopping := range []bool{false, true} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL, nil)
		if err != nil {
			t.Fatal(err)
		}
		response, err := server.Client().Do(request)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if response.StatusCode != http.StatusOK || response.Close != stopping {
			t.Errorf("stopping: %t, but got status %d and close: %t", stopping, response.StatusCode, response.Close)
		}
		stop()
	}
}

func TestReviewUnderWayOutlivesTheManager(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	stop()
	err := errors.New("the handler did not run")
	hangUpAfter(ctx, http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) { err = request.Context().Err() })).
		ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPost, "/", nil))
	if err != nil {
		t.Error(err)
	}
}

func TestSmallReviewsPassLargeOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var entered atomic.Int32
		handler := make(largeReviews, maxLargeReviews).limit(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
			entered.Add(1)
			<-request.Context().Done()
		}))
		for _, size := range []int{1 << 20, 1 << 20, 1 << 20, 1 << 20, 1 << 10} {
			go handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", bytes.NewReader(make([]byte, size))))
			synctest.Wait()
		}
		if got := entered.Load(); got != maxLargeReviews+1 {
			t.Errorf("%d reviews are under way", got)
		}
	})
}
