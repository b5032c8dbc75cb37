package cluster_test

import (
	"encoding/base64"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

// The API server is reached without the proxy, which serves nothing but the test CA.
func TestAProxyGetsItsPasswordFromASecret(t *testing.T) {
	const username, password = `EXAMPLE\pki`, "p@ss/w#rd:%"
	var forwarded atomic.Int64
	proxy := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(username+":"+password)) || r.Host != caServer.Addr {
			t.Errorf("the proxy got %s %s with %q", r.Method, r.Host, r.Header.Get("Proxy-Authorization"))
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		if r.Method == http.MethodPost {
			forwarded.Add(1)
		}
		ca.ServeHTTP(w, r)
	}))
	check(t, proxy.Listener.Close())
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", net.JoinHostPort(*caHostFlag, "0"))
	check(t, err)
	proxy.Listener = listener
	proxy.Start()
	t.Cleanup(proxy.Close)

	tenant, release := newTenant(t), newRelease(t, helm4, "123", "true") // Names that YAML takes for a number and a truth value.
	kubectl(t, "", "create", "secret", "generic", "proxy", "--namespace", release.namespace,
		"--from-literal=username="+username, "--from-literal=password="+password+"\n")
	check(t, release.deploy(t.Context(), "install", "--set", "proxy.credentialsSecretName=proxy,proxy.httpProxy="+proxy.URL+",proxy.httpsProxy="+proxy.URL))
	tenant.applySamples(t)
	tenant.await(t, "web", 1)
	if forwarded.Load() < 2 {
		t.Errorf("the proxy saw %d messages, want the request and its confirmation", forwarded.Load())
	}
}
