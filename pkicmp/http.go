package pkicmp

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"
)

// ContentType is CMP's media type.
const ContentType = "application/pkixcmp"

const (
	// maxRetryAfter keeps one mistaken header from stopping renewals for days.
	maxRetryAfter = time.Hour
	// ordinaryResponseSize is what any exchange may read without [Client.Reserve].
	ordinaryResponseSize = 64 << 10
)

// HTTPStatus is what the HTTP layer said.
type HTTPStatus struct {
	Code       int
	RetryAfter time.Duration
}

// Overloaded reports whether the server asks its clients to slow down.
func (s HTTPStatus) Overloaded() bool {
	return s.Code == http.StatusTooManyRequests || s.Code == http.StatusServiceUnavailable
}

// GatewayFailure reports whether a front end says that the server behind it is down.
func (s HTTPStatus) GatewayFailure() bool {
	return s.Code >= http.StatusBadGateway && s.Code <= http.StatusGatewayTimeout
}

func (s HTTPStatus) String() string {
	return fmt.Sprintf("HTTP %d %s", s.Code, http.StatusText(s.Code))
}

// NewDialer returns the dialer of [NewTransport]. A dial outlives the request that began it, so it has a timeout of its own.
func NewDialer() *net.Dialer { return &net.Dialer{Timeout: 30 * time.Second} }

// NewTransport returns a pool of HTTP/1.1 connections that honors the proxy variables.
func NewTransport(config *tls.Config) *http.Transport {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &http.Transport{
		Protocols:              &protocols,
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            NewDialer().DialContext,
		TLSClientConfig:        config,
		TLSHandshakeTimeout:    30 * time.Second,
		MaxIdleConns:           1024,
		MaxIdleConnsPerHost:    1024,
		IdleConnTimeout:        30 * time.Second,
		MaxResponseHeaderBytes: 32 << 10,
		DisableCompression:     true,
	}
}

// Client exchanges messages over HTTP (RFC 9811). It follows no redirect.
type Client struct {
	Transport       http.RoundTripper
	Timeout         time.Duration
	MaxResponseSize int64
	// Cookies, if set, are sent with each message and updated from each response.
	Cookies *Cookies
	// Reserve, if set, waits for the memory that a large response needs, before it is read.
	Reserve func(ctx context.Context, size int64) error
}

// Exchange posts a DER message and returns the response, unverified, whatever HTTP status came
// with it. Every error is an [*ExchangeError].
func (c *Client) Exchange(ctx context.Context, endpoint string, request []byte) (*Message, HTTPStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	response, err := c.send(ctx, http.MethodPost, endpoint, request)
	if err != nil {
		return nil, HTTPStatus{}, err
	}
	defer response.Body.Close()
	c.Cookies.update(endpoint, response)

	status := HTTPStatus{Code: response.StatusCode}
	if status.Code >= http.StatusBadRequest {
		status.RetryAfter = retryAfter(response.Header.Get("Retry-After"))
	}
	body, err := c.read(ctx, response)
	if err == nil {
		var message *Message
		if message, err = Parse(body); err == nil {
			return message, status, nil
		}
	}
	return nil, status, notCMP(endpoint, response, status, body, err)
}

// Probe returns the status with which an HTTP server responds at the endpoint. It sends no CMP.
// Every error is an [*ExchangeError].
func (c *Client) Probe(ctx context.Context, endpoint string) (HTTPStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	response, err := c.send(ctx, http.MethodHead, endpoint, nil)
	if err != nil {
		return HTTPStatus{}, err
	}
	defer response.Body.Close()
	return HTTPStatus{Code: response.StatusCode}, nil
}

func (c *Client) send(ctx context.Context, method, endpoint string, body []byte) (*http.Response, error) {
	// Without a connection nothing can have left. The transport asks for a second one only
	// when it wrote nothing to the first.
	var connected, reused atomic.Bool
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { connected.Store(false) },
		GotConn: func(info httptrace.GotConnInfo) { reused.Store(info.Reused); connected.Store(true) },
	})
	request, err := http.NewRequestWithContext(traced, method, endpoint, bytes.NewReader(body))
	if err != nil {
		return nil, &ExchangeError{Delivery: NotDelivered, text: "the endpoint is not a URL"}
	}
	request.Header.Set("Content-Type", ContentType)
	request.Header.Set("User-Agent", "cmp-issuer")
	request.Close = method == http.MethodHead
	c.Cookies.addTo(endpoint, request)

	response, err := c.Transport.RoundTrip(request)
	if err == nil {
		return response, nil
	}
	failure := &ExchangeError{TLS: tlsFailureOf(err)}
	switch {
	case connected.Load() && reused.Load() && closedBeforeWritten(err):
		return c.send(ctx, method, endpoint, body) // Each round rids the pool of one stale connection.
	case !connected.Load() || closedBeforeWritten(err) || failure.TLS != NoTLSFailure:
		failure.Delivery, failure.text = NotDelivered, fmt.Sprintf("cannot connect to %s: %s", DisplayURL(endpoint), c.cause(err))
	default:
		failure.text = fmt.Sprintf("no response from %s: %s", DisplayURL(endpoint), c.cause(err))
	}
	return nil, failure
}

func (c *Client) read(ctx context.Context, response *http.Response) ([]byte, error) {
	tooLarge := func() error {
		return fmt.Errorf("it is larger than the limit of %d bytes (maxResponseSize)", c.MaxResponseSize)
	}
	if response.ContentLength > c.MaxResponseSize {
		return nil, tooLarge()
	}
	var body bytes.Buffer
	limited := io.LimitReader(response.Body, c.MaxResponseSize+1)
	read, err := body.ReadFrom(io.LimitReader(limited, ordinaryResponseSize))
	if err == nil && read == ordinaryResponseSize {
		if c.Reserve != nil {
			err = c.Reserve(ctx, c.MaxResponseSize)
		}
		if err == nil {
			body.Grow(int(c.MaxResponseSize) + bytes.MinRead - body.Len() + 1) // Once, so that it stays within what was reserved.
			_, err = body.ReadFrom(limited)
		}
	}
	switch {
	case err != nil:
		return nil, errors.New(c.cause(err))
	case int64(body.Len()) > c.MaxResponseSize:
		return nil, tooLarge()
	}
	return body.Bytes(), nil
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
