package pkicmp

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// ContentType is CMP's media type.
const ContentType = "application/pkixcmp"

// maxRetryAfter keeps one mistaken header from stopping renewals for days.
const maxRetryAfter = time.Hour

// Delivery is what a failed exchange proves about the request.
type Delivery int

// What may have become of a request.
const (
	// MaybeServed means that the server may have acted on it.
	MaybeServed Delivery = iota
	// NotDelivered means that it never left.
	NotDelivered
	// TurnedAway means that an HTTP server refused it, or is no CMP server.
	TurnedAway
)

// ExchangeError is an exchange that yielded no CMP message. Its text is the same each time the
// same thing goes wrong, and holds nothing from the answer's body or the URL's query.
type ExchangeError struct {
	Delivery Delivery
	// HTTP is zero if no HTTP answer came.
	HTTP HTTPStatus
	text string
}

func (e *ExchangeError) Error() string { return e.text }

// HTTPStatus is what the HTTP layer said.
type HTTPStatus struct {
	Code       int
	RetryAfter time.Duration
}

// Overloaded reports whether the server asks its clients to slow down.
func (s HTTPStatus) Overloaded() bool {
	return s.RetryAfter > 0 || s.Code == http.StatusTooManyRequests || s.Code == http.StatusServiceUnavailable
}

// NewTransport returns a pool of HTTP/1.1 connections that honors the proxy variables.
func NewTransport(config *tls.Config) *http.Transport {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &http.Transport{
		Protocols:              &protocols,
		Proxy:                  http.ProxyFromEnvironment,
		TLSClientConfig:        config,
		TLSHandshakeTimeout:    time.Minute,
		MaxIdleConnsPerHost:    1024,
		IdleConnTimeout:        30 * time.Second,
		MaxResponseHeaderBytes: 64 << 10,
		DisableCompression:     true,
	}
}

// Client exchanges messages over HTTP (RFC 9811). It follows no redirect.
type Client struct {
	Transport       http.RoundTripper
	Timeout         time.Duration
	MaxResponseSize int64
}

// Exchange posts a DER message and returns the answer, unverified, whatever HTTP status came
// with it. Every error is an [*ExchangeError].
func (c *Client) Exchange(ctx context.Context, endpoint string, request []byte) (*Message, HTTPStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	response, err := c.send(ctx, http.MethodPost, endpoint, request)
	if err != nil {
		return nil, HTTPStatus{}, err
	}
	defer response.Body.Close()

	status := HTTPStatus{Code: response.StatusCode}
	if status.Code >= http.StatusBadRequest {
		status.RetryAfter = retryAfter(response.Header.Get("Retry-After"))
	}
	body, err := c.read(response)
	if err == nil {
		var answer *Message
		if answer, err = Parse(body); err == nil {
			return answer, status, nil
		}
	}
	return nil, status, notCMP(endpoint, response, status, body, err)
}

// Probe reports whether an HTTP server answers at the endpoint, and with which status. It sends no CMP.
func (c *Client) Probe(ctx context.Context, endpoint string) (HTTPStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	response, err := c.send(ctx, http.MethodHead, endpoint, nil)
	if err != nil {
		return HTTPStatus{}, err
	}
	return HTTPStatus{Code: response.StatusCode}, response.Body.Close()
}

func (c *Client) send(ctx context.Context, method, endpoint string, body []byte) (*http.Response, error) {
	// Without a connection nothing can have left. The transport asks for a second one only
	// when it wrote nothing to the first.
	var connected, reused atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { connected.Store(false) },
		GotConn: func(info httptrace.GotConnInfo) { connected.Store(true); reused.Store(info.Reused) },
	})
	request, err := http.NewRequestWithContext(ctx, method, endpoint, bytes.NewReader(body))
	if err != nil {
		return nil, &ExchangeError{Delivery: NotDelivered, text: "the endpoint is not a URL"}
	}
	request.Header.Set("Content-Type", ContentType)
	request.Header.Set("User-Agent", "cmp-issuer")
	request.Close = method == http.MethodHead

	response, err := c.Transport.RoundTrip(request)
	switch {
	case err == nil:
		return response, nil
	case connected.Load() && reused.Load() && closedBeforeWritten(err):
		return c.send(ctx, method, endpoint, body) // Each round rids the pool of one stale connection.
	case !connected.Load() || closedBeforeWritten(err) || !reused.Load() && refusedClientCertificate(err):
		return nil, &ExchangeError{Delivery: NotDelivered, text: fmt.Sprintf("cannot connect to %s: %s", DisplayURL(endpoint), c.cause(err))}
	}
	return nil, &ExchangeError{text: fmt.Sprintf("no answer from %s: %s", DisplayURL(endpoint), c.cause(err))}
}

// closedBeforeWritten spots a connection that ended before the whole request was in it.
func closedBeforeWritten(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op == "write" || op.Op == "readfrom"
	}
	// Only a TLS write returns the first bare, and net/http does not export the second.
	return errors.Is(err, net.ErrClosed) || strings.HasSuffix(err.Error(), "http: server closed idle connection")
}

// refusedClientCertificate spots a failed handshake that TLS 1.3 reports only after the request is written.
func refusedClientCertificate(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error" && strings.Contains(op.Err.Error(), "certificate")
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
		return "the answer is not HTTP"
	}
	text, _, _ = strings.Cut(text, ": current time ")
	return Plain(text, maxQuoted)
}

func (c *Client) read(response *http.Response) ([]byte, error) {
	if response.ContentLength <= c.MaxResponseSize {
		body, err := io.ReadAll(io.LimitReader(response.Body, c.MaxResponseSize+1))
		if err != nil {
			return nil, errors.New(c.cause(err))
		}
		if int64(len(body)) <= c.MaxResponseSize {
			return body, nil
		}
	}
	return nil, fmt.Errorf("it is larger than the limit of %d bytes (maxResponseSize)", c.MaxResponseSize)
}

func notCMP(endpoint string, response *http.Response, status HTTPStatus, body []byte, cause error) *ExchangeError {
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	claimsCMP := strings.HasPrefix(mediaType, ContentType)
	failure := &ExchangeError{HTTP: status, text: fmt.Sprintf("%s answered HTTP %d %s with content type %s",
		DisplayURL(endpoint), status.Code, http.StatusText(status.Code), Quote(mediaType))}
	if claimsCMP {
		failure.text += ", but the answer cannot be read: " + cause.Error()
	} else {
		failure.text += ", not a CMP message"
	}
	switch code := status.Code; {
	case code/100 == 3:
		failure.Delivery = TurnedAway
		failure.text += "; redirects are not followed"
	case code/100 == 4, code == http.StatusServiceUnavailable, code == http.StatusNotImplemented:
		failure.Delivery = TurnedAway
	case code/100 == 2 && mediaType == "text/html" && bytes.HasPrefix(bytes.TrimSpace(body), []byte("<")):
		failure.Delivery = TurnedAway // A web page: the path leads to no CMP server.
	}
	return failure
}

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if at, err := http.ParseTime(header); err == nil {
		return min(max(time.Until(at), 0), maxRetryAfter)
	}
	return 0
}

// DisplayURL is the URL without the parts that may hold a token.
func DisplayURL(endpoint string) string {
	parsed, err := url.Parse(endpoint)
	if err != nil {
		return "the endpoint"
	}
	return Plain((&url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path}).String(), maxQuoted)
}
