package check

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/ca"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
)

func (c *checker) checkEndpoints(ctx context.Context, client *pkicmp.Client) {
	endpoint := &c.spec.Endpoint
	for _, u := range []struct{ field, url string }{{"url", endpoint.URL}, {"renewalUrl", endpoint.RenewalURL}, {"backupUrl", endpoint.BackupURL}} {
		if u.url != "" {
			c.checkEndpoint(ctx, client, "spec.endpoint."+u.field, u.url)
		}
	}
}

func (c *checker) checkEndpoint(ctx context.Context, client *pkicmp.Client, field, url string) {
	var session atomic.Pointer[tls.ConnectionState]
	status, err := client.Probe(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		TLSHandshakeDone: func(state tls.ConnectionState, _ error) { session.Store(&state) },
	}), url)

	shown, state := pkicmp.DisplayURL(url), session.Load()
	failure, _ := errors.AsType[*pkicmp.ExchangeError](err)
	switch {
	case !strings.HasPrefix(strings.ToLower(url), "https:"):
		c.add(TLS, Skip, shown+" is plain HTTP", "")
	case state == nil:
		c.add(TLS, Skip, "there is no connection to "+shown, "")
	case failure != nil && (!state.HandshakeComplete || failure.TLS != pkicmp.NoTLSFailure):
		c.add(TLS, Fail, failure.Error(), ca.TLSAdvice(cmp.Or(failure.TLS, pkicmp.HandshakeFailed)))
		c.add(Endpoint, Skip, "TLS to "+shown+" must work first", "")
		return
	default:
		server := state.PeerCertificates[0]
		c.add(TLS, Pass, fmt.Sprintf("%s to %s, whose certificate from %s is valid until %s",
			tls.VersionName(state.Version), shown, pkicmp.Name(server.RawIssuer).Quoted(), lifetime.Timestamp(server.NotAfter)), "")
	}
	if err != nil {
		c.addUnreachable(field, err.Error())
		return
	}

	// Many servers treat HEAD differently, so a bad status counts only if an empty POST gets it too.
	if statusFix(status.Code, field) != "" {
		_, status, err = client.Exchange(ctx, url, nil)
		if failure, ok := errors.AsType[*pkicmp.ExchangeError](err); ok && statusFix(failure.HTTP.Code, field) != "" {
			c.add(Endpoint, Fail, fmt.Sprintf("%s responds with HTTP %d %s", shown, status.Code, http.StatusText(status.Code)), statusFix(status.Code, field))
			return
		}
	}
	c.add(Endpoint, Pass, shown+" responds from this machine", "")
}

// addUnreachable allows for a name or a network that only the cluster has.
func (c *checker) addUnreachable(field, failure string) {
	reachable := c.condition(v1alpha1.ConditionReachable)
	if reachable != nil && reachable.Status == metav1.ConditionTrue && !strings.Contains(failure, "refused") {
		c.add(Endpoint, Warn, failure+", but the controller's last try from the cluster worked",
			"to check it afresh, run this where the CA is reachable, or set HTTPS_PROXY")
		return
	}
	c.add(Endpoint, Fail, failure, "check the host and port in "+field+", and that the CA is running")
}

// statusFix is "" for a status that a working CMP server may give to something that is not CMP.
func statusFix(code int, field string) string {
	switch {
	case code/100 == 3:
		return "redirects are not followed: put the final URL in " + field
	case code == http.StatusNotFound:
		return "check the path in " + field + ", such as the CA's alias or profile"
	case code == http.StatusUnauthorized, code == http.StatusForbidden, code == http.StatusProxyAuthRequired:
		return "have the server or its proxy let this client in; it may want spec.transport.tls.clientCertificateSecretRef"
	case code >= http.StatusBadGateway && code <= http.StatusGatewayTimeout:
		return "the CA is down or overloaded behind its gateway; ask its operators"
	}
	return ""
}
