package testca

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"log"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
)

// Transport is how a [Server] is reached.
type Transport int

// The values of Transport.
const (
	HTTP Transport = iota
	HTTPS
	MutualTLS
)

// Server is a CA on a TCP address. A CA may have several, at once or one after another.
type Server struct {
	// Addr is the host and port that it listens on.
	Addr      string
	Transport Transport

	ca    *CA
	close func()
}

// Serve listens on the address, such as 127.0.0.1:0, until the server is closed. Its TLS
// certificate is for localhost and the loopback addresses.
func (ca *CA) Serve(address string, transport Transport) (*Server, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, err
	}
	if transport != HTTP {
		config := &tls.Config{Certificates: []tls.Certificate{ca.tls().server.TLS()}, ClientCAs: Pool(ca.TLSRoot())}
		if transport == MutualTLS {
			config.ClientAuth = tls.RequireAndVerifyClientCert
		}
		listener = tls.NewListener(listener, config)
	}
	server := &http.Server{
		Handler:  ca,
		ErrorLog: log.New(withoutHandshakes{}, "test CA: ", 0),
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
			return context.WithValue(ctx, connectionKey{}, new(atomic.Bool))
		},
	}
	go func() { _ = server.Serve(listener) }() // It ends when the server is closed.
	return &Server{Addr: listener.Addr().String(), Transport: transport, ca: ca, close: func() {
		_ = server.Close()
		_ = listener.Close() // Serve may not have started yet.
	}}, nil
}

// URL is where enrollments go.
func (s *Server) URL() string { return s.URLOf(s.ca.Behavior().Path) }

// RenewalURL is a second place for key updates.
func (s *Server) RenewalURL() string { return s.URLOf(s.ca.Behavior().RenewalPath) }

// URLOf is the URL of any path on this server.
func (s *Server) URLOf(path string) string {
	if s.Transport == HTTP {
		return "http://" + s.Addr + path
	}
	return "https://" + s.Addr + path
}

// Close frees the address and breaks every connection.
func (s *Server) Close() { s.close() }

// withoutHandshakes shows a hook's panic, but not the handshakes that tests break on purpose.
type withoutHandshakes struct{}

func (withoutHandshakes) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "TLS handshake error") {
		return len(line), nil
	}
	return log.Writer().Write(line)
}

// tlsIdentities have a root of their own, as trust in TLS is separate from trust in CMP.
type tlsIdentities struct{ server, client *Identity }

func newTLSIdentities() tlsIdentities {
	template := newTemplate("Test TLS Root", year)
	template.IsCA, template.BasicConstraintsValid, template.KeyUsage = true, true, x509.KeyUsageCertSign
	root := selfSigned(template, ECDSA.Generate())

	server, client := newTemplate("localhost", year), newTemplate("Test TLS Client", year)
	server.DNSNames, server.IPAddresses = []string{"localhost"}, []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback}
	server.ExtKeyUsage, client.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	return tlsIdentities{root.certify(server, ECDSA.Generate()), root.certify(client, ECDSA.Generate())}
}

// TLSRoot is the anchor for the servers' TLS certificate.
func (ca *CA) TLSRoot() *x509.Certificate { return ca.tls().server.Root }

// TLSClient is accepted under MutualTLS.
func (ca *CA) TLSClient() *Identity { return ca.tls().client }
