package testca

import (
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"time"
)

// RoundTrip serves a request in memory and on the caller's goroutine, so it works in a
// testing/synctest bubble. The URL's host is ignored. If the request's context ends during Latency,
// the message is served at that moment, and the client misses the response.
func (ca *CA) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Body != nil {
		defer request.Body.Close()
	}
	ctx := request.Context()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// A client goes by its trace to tell whether a request may have been served.
	if trace := httptrace.ContextClientTrace(ctx); trace != nil && trace.GotConn != nil {
		trace.GotConn(httptrace.GotConnInfo{})
	}

	recorder := httptest.NewRecorder()
	responded := ca.handle(recorder, request, func(latency time.Duration) {
		select {
		case <-time.After(latency):
		case <-ctx.Done():
		}
	})
	if !responded || ctx.Err() != nil {
		return nil, cmp.Or(ctx.Err(), io.EOF)
	}
	response := recorder.Result()
	response.Request = request
	return response, nil
}
