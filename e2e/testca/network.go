package testca

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"sync"
	"syscall"
)

// Network serves CAs in memory, for tests on a fake clock. The zero value has none.
type Network struct {
	mu     sync.Mutex
	hosts  map[string]http.RoundTripper
	opened int
}

// Serve serves a CA over HTTP at the address, or at a new one if that is empty, until the server is closed.
func (n *Network) Serve(ca *CA, address string) *Server {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.opened++; n.hosts == nil {
		n.hosts = map[string]http.RoundTripper{}
	}
	address = cmp.Or(address, fmt.Sprintf("ca-%d.test", n.opened))
	n.hosts[address] = ca
	return &Server{Addr: address, ca: ca, close: func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.hosts, address)
	}}
}

// RoundTrip implements http.RoundTripper.
func (n *Network) RoundTrip(request *http.Request) (*http.Response, error) {
	n.mu.Lock()
	server := n.hosts[request.URL.Host]
	n.mu.Unlock()
	if server == nil {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}
	return server.RoundTrip(request)
}
