package webhooks

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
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
