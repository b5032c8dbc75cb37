package issuers

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
)

func parsedReach(t *testing.T, blocked, allowed string) Reach {
	t.Helper()
	reach, err := ParseReach(strings.Fields(blocked), strings.Fields(allowed))
	if err != nil {
		t.Fatal(err)
	}
	return reach
}

const localNetworks = "127.0.0.0/8 ::1 169.254.0.0/16 fe80::/10 0.0.0.0/8 ::"

// These addresses are only data: nothing is dialed.
func TestReachJudgesAddresses(t *testing.T) {
	reach := parsedReach(t, localNetworks, "")
	for host, blocked := range map[string]bool{
		"127.0.0.1": true, "127.255.0.9": true, "::1": true, "0.0.0.0": true, "::": true, "169.254.1.1": true,
		"::ffff:127.0.0.1": true, "::ffff:a9fe:101": true, "fe80::1%eth0": true, "::1%lo": true, "64:ff9b::a9fe:101": true,
		"192.0.2.1": false, "10.0.0.1": false, "2001:db8::1": false, "64:ff9b::c000:201": false,
	} {
		address := net.JoinHostPort(host, "80")
		atDial, inURL := reach.Control("tcp", address, nil), reach.CheckURL((&url.URL{Scheme: "http", Host: address}).String())
		if errors.Is(atDial, ErrOutOfReach) != blocked || errors.Is(inURL, ErrOutOfReach) != blocked {
			t.Errorf("%s: want blocked %t, got %v and %v", host, blocked, atDial, inURL)
		}
		if err := errors.Join(Reach{}.Control("tcp", address, nil), Reach{}.CheckURL("http://"+strings.Replace(address, "%", "%25", 1))); err != nil {
			t.Errorf("with no limits: %v", err)
		}
	}
}

func TestReachAllowsOnlyListedHosts(t *testing.T) {
	reach := parsedReach(t, "192.0.2.9", "ca.example.com **.pki.example.com 192.0.2.0/24")
	for endpoint, allowed := range map[string]bool{
		"https://CA.example.com.:8443/cmp": true, "http://a.b.pki.example.com": true, "http://192.0.2.1/": true,
		"http://192.0.2.9/": false, "http://198.51.100.1/": false, "https://ca.example.com.other.test/": false,
		"https://ca.example.com@other.test/": false, "https://other.test/ca.example.com": false, "https://pki.example.com": false, "://": false,
	} {
		if err := reach.CheckURL(endpoint); (err == nil) != allowed {
			t.Errorf("%s: want allowed %t, got %v", endpoint, allowed, err)
		}
	}
	if _, err := ParseReach([]string{"loopback"}, nil); err == nil {
		t.Error("a word was taken for a network")
	}
	if _, err := ParseReach(nil, []string{"https://ca.example.com"}); err == nil {
		t.Error("a URL was taken for a host")
	}
}

func countingListener(t *testing.T) (*url.URL, *atomic.Int32) {
	t.Helper()
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	t.Cleanup(server.Close)
	return &url.URL{Scheme: "http", Host: server.Listener.Addr().String()}, &requests
}

func getThrough(t *testing.T, transport *http.Transport, endpoint string) error {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, endpoint, nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Close = true
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func TestGuardChecksTheAddressThatANameResolvesTo(t *testing.T) {
	listener, requests := countingListener(t)
	var guarded, open http.Transport
	parsedReach(t, localNetworks, "").Guard(&guarded)
	parsedReach(t, "192.0.2.0/24", "").Guard(&open)
	if err := getThrough(t, &guarded, "http://localhost:"+listener.Port()); !errors.Is(err, ErrOutOfReach) || requests.Load() != 0 {
		t.Errorf("got %v after %d requests", err, requests.Load())
	}
	if err := getThrough(t, &open, listener.String()); err != nil || requests.Load() != 1 {
		t.Errorf("outside the blocked networks: %v", err)
	}
}

// The proxy is the test's own listener, and forwards nothing.
func TestProxyIsNeitherBlockedNorAWayRound(t *testing.T) {
	proxy, requests := countingListener(t)
	guard := newReachGuard(parsedReach(t, localNetworks+" 198.51.100.0/24", ""), http.ProxyURL(proxy))
	guard.lookUp = func(_ context.Context, _, host string) ([]netip.Addr, error) {
		if host == "inside.example" {
			return []netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("198.51.100.1")}, nil
		}
		return nil, &net.DNSError{IsNotFound: true}
	}
	transport := &http.Transport{Proxy: guard.proxy, DialContext: guard.dial}
	for _, host := range []string{"inside.example", "198.51.100.1", "3325256705", "0xc6336401", "198.51.25601", "a.localhost", proxy.Host} {
		if err := getThrough(t, transport, "http://"+host); !errors.Is(err, ErrOutOfReach) || requests.Load() != 0 {
			t.Errorf("%s: got %v after %d requests", host, err, requests.Load())
		}
	}
	if err := getThrough(t, transport, "http://outside.example"); err != nil || requests.Load() != 1 {
		t.Errorf("through the proxy: %v", err)
	}

	named := newReachGuard(parsedReach(t, localNetworks, ""), http.ProxyURL(&url.URL{Scheme: "http", Host: "proxy.example"}))
	if _, err := named.proxy(&http.Request{URL: &url.URL{Scheme: "http", Host: "PROXY.example:80"}}); !errors.Is(err, ErrOutOfReach) {
		t.Errorf("the proxy as an endpoint: got %v", err)
	}
}
