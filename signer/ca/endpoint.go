package ca

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

const (
	probeTimeout = 10 * time.Second
	// failoverPeriod is how long new requests go straight to the backup after the primary could not be reached.
	failoverPeriod = 30 * time.Second
)

// contact is the last try of one URL.
type contact struct {
	at time.Time
	// failure is empty if an HTTP server responded.
	failure string
}

// Reachability is what the last try of the endpoint showed.
type Reachability struct {
	// TriedAt is zero until there has been one.
	TriedAt time.Time
	// Failure is empty if an HTTP server responded.
	Failure string
}

// Reachability reports on the endpoint's url.
func (c *Client) Reachability() Reachability {
	c.mu.Lock()
	defer c.mu.Unlock()
	return Reachability{TriedAt: c.contacts[c.URL].at, Failure: c.contacts[c.URL].failure}
}

// contactOf counts any HTTP response but a gateway's failure as reachable.
func contactOf(failure *pkicmp.ExchangeError, now time.Time) contact {
	if failure != nil && (failure.HTTP.Code == 0 || failure.HTTP.GatewayFailure()) {
		return contact{at: now, failure: failure.Error()}
	}
	return contact{at: now}
}

func (c *Client) recordContact(url string, latest contact) {
	c.mu.Lock()
	before, tried := c.contacts[url]
	c.contacts[url] = latest
	c.mu.Unlock()
	if url == c.URL && (!tried || before.failure != latest.failure) && c.OnReachability != nil {
		c.OnReachability()
	}
}

// Probe tries a URL without CMP, and returns a Problem if the server is down.
func (c *Client) Probe(ctx context.Context, url string, now time.Time) *problem.Problem {
	prober := c.HTTP
	prober.Timeout = min(prober.Timeout, probeTimeout)
	var failure string
	if status, err := prober.Probe(ctx, url); err != nil {
		failure = err.Error()
	} else if status.GatewayFailure() {
		failure = fmt.Sprintf("%s sent %s", pkicmp.DisplayURL(url), status)
	}
	if c.recordContact(url, contact{at: now, failure: failure}); failure == "" {
		return nil
	}
	return &problem.Problem{Reason: problem.Unreachable, Fault: problem.InConnection, Message: failure, Summary: failure}
}

// urls lists where a transaction's messages may go, in order of preference.
// ownKey is true if they are signed with a workload's certificate.
func (c *Client) urls(ownKey bool) []string {
	all := []string{c.URL, c.BackupURL, c.RenewalURL}
	if ownKey {
		all = []string{c.RenewalURL, c.URL, c.BackupURL}
	}
	return slices.DeleteFunc(all, func(url string) bool { return url == "" })
}

// URLFor is where a new request usually goes.
func (c *Client) URLFor(ownKey bool) string { return c.urls(ownKey)[0] }

// route returns the URL for a new request, and the one that stands in for it or "".
func (c *Client) route(ownKey bool, now time.Time) (url, backup string) {
	if url = c.URLFor(ownKey); url != c.URL || c.BackupURL == "" {
		return url, ""
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if primary := c.contacts[url]; primary.failure != "" && now.Sub(primary.at) < failoverPeriod && c.contacts[c.BackupURL].failure == "" {
		url = c.BackupURL
	}
	return url, c.BackupURL
}

// describeFailure says what an exchange without a CMP response points to. request is the message's type.
func describeFailure(failure *pkicmp.ExchangeError, request pkicmp.BodyType) *problem.Problem {
	described, advice := classifyFailure(failure, request)
	if described.Message = failure.Error(); advice != "" {
		described.Message = fmt.Sprintf("%v; %s", failure, advice)
	}
	described.Summary = described.Message
	return described
}

func classifyFailure(failure *pkicmp.ExchangeError, request pkicmp.BodyType) (described *problem.Problem, advice string) {
	described = &problem.Problem{Reason: problem.HTTPError, Fault: problem.InServer, RetryAfter: failure.HTTP.RetryAfter}
	switch code := failure.HTTP.Code; {
	case failure.Delivery == pkicmp.MaybeServed:
		described.Reason = problem.NoResponse
		if code == http.StatusInternalServerError {
			advice = unsupportedAdvice(request)
		}
	case code == 0:
		described.Reason, described.Fault, advice = problem.Unreachable, problem.InConnection, TLSAdvice(failure.TLS)
	case failure.HTTP.Overloaded():
		described.Reason, advice = problem.Overloaded, "requests to it are slowed down"
	case code == http.StatusRequestEntityTooLarge:
		described.Fault, advice = problem.InRequest, "ask for fewer names, or have the server's limit raised"
	case code == http.StatusUnauthorized, code == http.StatusForbidden, code == http.StatusProxyAuthRequired:
		described.Fault = problem.InCredentials
		advice = "check the URL, and whether the server wants a TLS client certificate; one that asks for it on this path alone " +
			"may need transport.tls.maxVersion: \"1.2\""
	default:
		advice = "check the URL's path and the CA's alias"
	}
	return described, advice
}

// FailureAdvice names the setting that an exchange without a CMP response points to, or returns "".
func FailureAdvice(failure *pkicmp.ExchangeError, request pkicmp.BodyType) string {
	_, advice := classifyFailure(failure, request)
	return advice
}

// TLSAdvice names the setting that a failed handshake points to, or returns "".
func TLSAdvice(failure pkicmp.TLSFailure) string {
	switch failure {
	case pkicmp.ServerUntrusted:
		return "put the root of the server's TLS certificate in transport.tls.caSecretRef or caConfigMapRef, as cmpTrust is not used for TLS"
	case pkicmp.ServerExpired:
		return "have the server's TLS certificate renewed, or check the clocks"
	case pkicmp.ServerMisnamed:
		return "use a host name that the server's TLS certificate is for"
	case pkicmp.ClientRefused:
		return "name a client certificate that the server accepts in transport.tls.clientCertificateSecretRef"
	case pkicmp.HandshakeFailed:
		return "check the URL's scheme and port, and that the server offers TLS 1.2 or later, within transport.tls.maxVersion"
	default:
		return ""
	}
}
