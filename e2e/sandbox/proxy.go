package sandbox

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"

	"k8s.io/client-go/rest"
)

// Proxy stands between a client and the API server, to watch or disturb its requests.
// Clients keep their own bearer token.
type Proxy struct {
	// URL and CA, in PEM, are what a client needs to use the proxy.
	URL string
	CA  []byte

	server *httptest.Server
}

// NewProxy starts a proxy that sends every request through the middleware. Pass it to
// Replica.Start with Through. It runs until it is closed or the sandbox stops.
func (s *Sandbox) NewProxy(middleware func(next http.Handler) http.Handler) (*Proxy, error) {
	target, err := url.Parse(s.Config.Host)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(s.Config))
	if err != nil {
		return nil, err
	}
	quiet := log.New(io.Discard, "", 0) // clients are killed in mid-request on purpose
	server := httptest.NewUnstartedServer(middleware(&httputil.ReverseProxy{
		Rewrite:   func(request *httputil.ProxyRequest) { request.SetURL(target) },
		Transport: transport,
		ErrorLog:  quiet,
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, quiet
	server.StartTLS()

	proxy := &Proxy{
		URL:    server.URL,
		CA:     pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		server: server,
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.proxies = append(s.proxies, proxy)
	return proxy, nil
}

// Close stops the proxy and breaks its open watches.
func (p *Proxy) Close() { _ = p.server.Config.Close() }

// BreakConnections breaks the open watches and requests, and goes on serving.
func (p *Proxy) BreakConnections() { p.server.CloseClientConnections() }
