package pkicmp

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"
)

// Delivery is what a failed exchange proves about the request.
type Delivery int

// What may have become of a request.
const (
	// MaybeServed means that the server may have acted on it.
	MaybeServed Delivery = iota
	// NotDelivered means that no CMP server got it: it never left, or an HTTP server refused it.
	NotDelivered
)

// TLSFailure is why a TLS handshake failed.
type TLSFailure int

// The values of TLSFailure.
const (
	NoTLSFailure TLSFailure = iota
	ServerUntrusted
	ServerExpired
	ServerMisnamed
	ClientRefused
	HandshakeFailed
)

// ExchangeError is an exchange that yielded no CMP message. Its text is the same each time the
// same thing goes wrong, and holds nothing from the response's body or the URL's query.
type ExchangeError struct {
	Delivery Delivery
	TLS      TLSFailure
	// HTTP is zero if no HTTP response came.
	HTTP HTTPStatus
	text string
}

func (e *ExchangeError) Error() string { return e.text }

// The alerts of RFC 8446 section 6 that only a handshake causes. One may arrive after the request is
// written: TLS 1.3 judges the client late, and a front end renegotiates once it has seen the path.
var (
	clientCertificateAlerts = []tls.AlertError{40, 42, 43, 44, 45, 46, 48, 49, 51, 100, 116}
	otherHandshakeAlerts    = []tls.AlertError{70, 71, 112, 120}
)

func tlsFailureOf(err error) TLSFailure {
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return ServerMisnamed
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return ServerExpired
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return ServerUntrusted
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && (op.Op == "remote error" || op.Op == "local error") {
		// crypto/tls wraps its own alert type, which prints as the exported one does.
		sent := func(alert tls.AlertError) bool { return op.Err.Error() == alert.Error() }
		switch {
		case slices.ContainsFunc(clientCertificateAlerts, sent):
			return ClientRefused
		case slices.ContainsFunc(otherHandshakeAlerts, sent):
			return HandshakeFailed
		}
	}
	if header, ok := errors.AsType[tls.RecordHeaderError](err); ok && header.Conn != nil { // Conn is set only for the first record.
		return HandshakeFailed
	}
	return NoTLSFailure
}

// closedBeforeWritten spots a connection that ended before the whole request was in it.
func closedBeforeWritten(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op == "write" || op.Op == "readfrom"
	}
	// Only a TLS write returns the first bare, and net/http does not export the second.
	return errors.Is(err, net.ErrClosed) || strings.HasSuffix(err.Error(), "http: server closed idle connection")
}

// cause leaves out port numbers and the like, which would make each failure look new.
func (c *Client) cause(err error) string {
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return "timed out after " + c.Timeout.String()
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, net.ErrClosed) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
		return "the connection broke"
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		if dns.IsNotFound {
			return "no such host"
		}
		return "the DNS lookup failed"
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op != "proxyconnect" {
		err = op.Err
	}
	text := err.Error()
	// The transport quotes what it could not read as HTTP, and any service may be behind a tenant's URL.
	if strings.Contains(text, "malformed") || strings.Contains(text, "transport connection broken") {
		return "the response is not HTTP"
	}
	text, _, _ = strings.Cut(text, ": current time ")
	return Plain(text, maxQuoted)
}

func notCMP(endpoint string, response *http.Response, status HTTPStatus, body []byte, cause error) *ExchangeError {
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	failure := &ExchangeError{HTTP: status, text: fmt.Sprintf("%s sent %s with content type %s", DisplayURL(endpoint), status, Quote(mediaType))}
	if strings.HasPrefix(mediaType, ContentType) {
		failure.text += ", but the response cannot be read: " + cause.Error()
	} else {
		failure.text += ", not a CMP message"
	}
	switch code := status.Code; {
	case code/100 == 3:
		failure.Delivery = NotDelivered
		failure.text += "; redirects are not followed"
	case code/100 == 4, code == http.StatusServiceUnavailable, code == http.StatusNotImplemented:
		failure.Delivery = NotDelivered
	case code/100 == 2 && mediaType == "text/html" && bytes.HasPrefix(bytes.TrimSpace(body), []byte("<")):
		failure.Delivery = NotDelivered // A web page: the path leads to no CMP server.
	}
	return failure
}
