package pkicmp

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var pkiconf = sealed(&Confirmed{})

func responding(status int, contentType string, body []byte, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
		_, _ = w.Write(body)
	}
}

func newServer(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(server.Close)
	return server
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := newServer(t, handler)
	server.Start()
	return server.URL
}

func newClient(config *tls.Config) *Client {
	return &Client{Transport: NewTransport(config), Timeout: time.Minute, MaxResponseSize: 1024}
}

func wantFailure(t *testing.T, client *Client, url string, delivery Delivery, text string) ExchangeError {
	t.Helper()
	_, _, err := client.Exchange(t.Context(), url+"/cmp?token=hidden", pkiconf)
	failure, ok := errors.AsType[*ExchangeError](err)
	if !ok || failure.Delivery != delivery || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), "hidden") {
		t.Fatalf("got %#v, want delivery %d and %q", err, delivery, text)
	}
	return *failure
}

func TestCMPBodyCountsUnderAnyStatus(t *testing.T) {
	for status, contentType := range map[int]string{200: ContentType, 400: ContentType + "-poll", 500: "application/octet-stream", 503: ContentType} {
		url := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodPost || r.Header.Get("Content-Type") != ContentType || r.ContentLength != int64(len(pkiconf)) {
				t.Errorf("got %+v", r)
			}
			responding(status, contentType, must(io.ReadAll(r.Body)))(w, r)
		})
		response, got, err := newClient(nil).Exchange(t.Context(), url, pkiconf)
		if err != nil || !bytes.Equal(response.Raw, pkiconf) || got.Code != status || got.Overloaded() != (status == 503) {
			t.Errorf("HTTP %d: %+v, %v", status, got, err)
		}
	}
}

func TestResponsesThatAreNotCMP(t *testing.T) {
	page := []byte("\n<html>hidden</html>")
	raw := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, text)
			conn.Close()
		}
	}
	endless := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", ContentType)
		for err := error(nil); err == nil; {
			_, err = w.Write(page)
		}
	}
	for name, test := range map[string]struct {
		handler  http.HandlerFunc
		delivery Delivery
		text     string
	}{
		"wrong alias":      {responding(404, "text/html; charset=utf-8", page), NotDelivered, `/cmp sent HTTP 404 Not Found with content type "text/html"`},
		"login":            {responding(401, "text/plain", page), NotDelivered, "401"},
		"rate limit":       {responding(429, "text/html", page), NotDelivered, "429"},
		"unavailable":      {responding(503, "text/html", page), NotDelivered, "503"},
		"web page":         {responding(200, "text/html", page), NotDelivered, "not a CMP message"},
		"redirect":         {responding(307, "text/html", page, "Location", "/hidden"), NotDelivered, "redirects are not followed"},
		"server error":     {responding(500, "text/html", page), MaybeServed, "500"},
		"bad gateway":      {responding(502, "text/html", page), MaybeServed, "502"},
		"gateway timeout":  {responding(504, "text/html", page), MaybeServed, "504"},
		"empty":            {responding(200, ContentType, nil), MaybeServed, "cannot be read"},
		"cut off":          {responding(200, ContentType, pkiconf[:5], "Content-Length", "99"), MaybeServed, "the connection broke"},
		"announced as big": {responding(200, ContentType, nil, "Content-Length", "1025"), MaybeServed, "limit of 1024 bytes"},
		"endless":          {endless, MaybeServed, "limit of 1024 bytes"},
		"dropped":          {raw(""), MaybeServed, "the connection broke"},
		"another protocol": {raw("SSH-2.0-hidden\r\n"), MaybeServed, "not HTTP"},
		"broken length":    {raw("HTTP/1.1 200 OK\r\nContent-Length: hidden\r\n\r\n"), MaybeServed, "not HTTP"},
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int32
			url := serve(t, func(w http.ResponseWriter, r *http.Request) {
				requests.Add(1)
				test.handler(w, r)
			})
			client := newClient(nil)
			first, second := wantFailure(t, client, url, test.delivery, test.text), wantFailure(t, client, url, test.delivery, test.text)
			if first != second || requests.Load() != 2 {
				t.Errorf("%d requests gave %q and %q", requests.Load(), first.text, second.text)
			}
		})
	}
}

func TestTimeoutMayHaveBeenServed(t *testing.T) {
	client := newClient(nil)
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if _, _ = io.Copy(io.Discard, r.Body); r.URL.RawQuery != "" {
			<-r.Context().Done()
		}
		_, _ = w.Write(pkiconf)
	})
	if _, _, err := client.Exchange(t.Context(), url, pkiconf); err != nil { // So that connecting is not what times out.
		t.Fatal(err)
	}
	client.Timeout = 500 * time.Millisecond
	wantFailure(t, client, url, MaybeServed, "timed out after 500ms")
}

func TestNotDelivered(t *testing.T) {
	unreached := func(http.ResponseWriter, *http.Request) { t.Error("the request was delivered") }
	closed := newServer(t, unreached)
	closed.Start()
	closed.Close()
	wantFailure(t, newClient(nil), closed.URL, NotDelivered, "connection refused")
	wantFailure(t, newClient(nil), "http://[", NotDelivered, "not a URL")
	wantFailure(t, newClient(nil), "https"+strings.TrimPrefix(serve(t, unreached), "http"), NotDelivered, "TLS")

	key := testKeys()["P-256"]
	stranger := &tls.Certificate{Certificate: [][]byte{selfSigned(key, 0).Raw}, PrivateKey: key}
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		server := newServer(t, unreached)
		server.TLS = &tls.Config{MaxVersion: version, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
		server.StartTLS()
		roots := x509.NewCertPool()
		wantFailure(t, newClient(&tls.Config{RootCAs: roots.Clone()}), server.URL, NotDelivered, "unknown authority")
		roots.AddCert(server.Certificate())
		// Under TLS 1.3 the refusal races with the request, which a large one sends in several writes.
		for _, certificate := range []*tls.Certificate{{}, stranger} {
			client := newClient(&tls.Config{
				RootCAs: roots, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate, nil },
			})
			for size := 1 << 10; size <= 32<<10; size += 1 << 10 {
				_, _, err := client.Exchange(t.Context(), server.URL, make([]byte, size))
				if failure, _ := errors.AsType[*ExchangeError](err); failure.Delivery != NotDelivered {
					t.Fatalf("TLS %x, %d bytes: %v", version, size, err)
				}
			}
		}
	}
}

func TestRetryAfter(t *testing.T) {
	for header, want := range map[string]time.Duration{
		"7": 7 * time.Second, "86400": time.Hour, "99999999999999999999": time.Hour, "Fri, 31 Dec 2999 23:59:59 GMT": time.Hour,
		"Fri, 31 Dec 1999 23:59:59 GMT": 0, "-1": 0, "soon": 0, "": 0,
	} {
		url := serve(t, responding(429, "text/plain", nil, "Retry-After", header))
		if got := wantFailure(t, newClient(nil), url, NotDelivered, "429").HTTP; got.RetryAfter != want || !got.Overloaded() {
			t.Errorf("%q: got %+v", header, got)
		}
	}
}

func TestConnectionsArePooled(t *testing.T) {
	const clients = 8
	var connections atomic.Int32
	var arrived sync.WaitGroup
	server := newServer(t, func(w http.ResponseWriter, _ *http.Request) {
		arrived.Done()
		arrived.Wait()
		_, _ = w.Write(pkiconf)
	})
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	client := newClient(nil)
	for range 3 {
		var round sync.WaitGroup
		arrived.Add(clients)
		for range clients {
			round.Go(func() {
				if _, _, err := client.Exchange(t.Context(), server.URL, pkiconf); err != nil {
					t.Error(err)
				}
			})
		}
		round.Wait()
	}
	if got := connections.Load(); got >= 2*clients {
		t.Errorf("%d connections for three rounds of %d", got, clients)
	}
}

type watchedConn struct {
	net.Conn
	closed func()
}

func (c watchedConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}

// A server may close an idle connection just as it is taken from the pool.
func TestStaleConnectionCostsNothing(t *testing.T) {
	server := newServer(t, responding(200, ContentType, pkiconf))
	server.Start()
	for range 20 {
		client, closed := newClient(nil), make(chan struct{})
		signal := sync.OnceFunc(func() { close(closed) })
		client.Transport.(*http.Transport).DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			return watchedConn{conn, signal}, err
		}
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
			if info.Reused {
				server.CloseClientConnections()
				<-closed
			}
		}})
		for range 2 {
			if _, _, err := client.Exchange(ctx, server.URL, pkiconf); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestProbeSendsNoCMP(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodHead || r.ContentLength != 0 {
			t.Errorf("got %+v", r)
		}
		w.WriteHeader(http.StatusMethodNotAllowed)
	})
	if status, err := newClient(nil).Probe(t.Context(), url); err != nil || status.Code != http.StatusMethodNotAllowed {
		t.Errorf("got %+v, %v", status, err)
	}
}

func TestDisplayURL(t *testing.T) {
	if got := DisplayURL("https://user:password@ca.example:8443/cmp/alias?token=x#y"); got != "https://ca.example:8443/cmp/alias" {
		t.Error(got)
	}
}

func TestCookiesGoBackToTheirEndpointOnly(t *testing.T) {
	var got []string
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		got = append(got, r.Header.Get("Cookie"))
		http.SetCookie(w, &http.Cookie{Name: "huge", Value: strings.Repeat("x", 2*maxCookieSize)})
		http.SetCookie(w, &http.Cookie{Name: "route", Value: strconv.Itoa(len(got))})
		_, _ = w.Write(pkiconf)
	})
	client := newClient(nil)
	client.Cookies = &Cookies{}
	for _, path := range []string{"/a", "/a", "/a", "/b"} {
		if _, _, err := client.Exchange(t.Context(), url+path, pkiconf); err != nil {
			t.Fatal(err)
		}
	}
	if want := []string{"", "route=1", "route=2", ""}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyALargeResponseNeedsAReservation(t *testing.T) {
	client := newClient(nil)
	client.MaxResponseSize = 1 << 20
	client.Reserve = func(context.Context, int64) error { return errors.New("no room") }
	if _, _, err := client.Exchange(t.Context(), serve(t, responding(200, ContentType, pkiconf)), pkiconf); err != nil {
		t.Error(err)
	}
	large := sealed(&ErrorReport{Details: []string{strings.Repeat("x", 2*ordinaryResponseSize)}})
	url := serve(t, responding(200, ContentType, large))
	wantFailure(t, client, url, MaybeServed, "no room")
	client.Reserve = func(context.Context, int64) error { return nil }
	if response, _, err := client.Exchange(t.Context(), url, pkiconf); err != nil || !bytes.Equal(response.Raw, large) {
		t.Error(err)
	}
}
