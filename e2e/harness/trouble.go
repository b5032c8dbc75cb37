package harness

import (
	"net/http"

	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// LostResponses are the ways in which a CA issues a certificate and then keeps it from us. Use each as an After hook.
var LostResponses = map[string]testca.Hook{
	"dropped connection": (*testca.Exchange).Drop,
	"HTTP 504":           func(x *testca.Exchange) { x.HTTPError(http.StatusGatewayTimeout, 0) },
	"systemFailure":      func(x *testca.Exchange) { x.Fail(pkicmp.SystemFailure, "the CA timed out") },
	"garbled nonce":      func(x *testca.Exchange) { x.Response.Header.RecipNonce = pkicmp.NewNonce() },
}

// IssuingAgain makes a CA serve a repeated request with a second certificate, as EJBCA and XiPKI do.
func IssuingAgain(b *testca.Behavior) { b.RepeatedRequest = testca.IssueAgain }

// A SharedFault makes every request of an issuer that is not created yet fail, and returns the fix.
type SharedFault func(ca *CA, issuer *Issuer) (fix func())

// WrongPassword is a SharedFault.
func WrongPassword(ca *CA, issuer *Issuer) (fix func()) {
	issuer.Credentials.Data["secret"] = []byte("another password")
	return func() { ca.ns.SetKey(issuer.Credentials, "secret", []byte(testca.Password)) }
}

// SystemUnavail is a SharedFault.
func SystemUnavail(ca *CA, _ *Issuer) (fix func()) {
	ca.Configure(Before(func(x *testca.Exchange) { x.Fail(pkicmp.SystemUnavail, "down for maintenance") }))
	return func() { ca.Configure(Before(nil)) }
}

// DeadCA is a SharedFault.
func DeadCA(ca *CA, _ *Issuer) (fix func()) {
	ca.Server.Close()
	return ca.Reopen
}

// UntrustedRoot is a SharedFault.
func UntrustedRoot(ca *CA, issuer *Issuer) (fix func()) {
	issuer.Trust.Data["ca.crt"] = testca.New(testca.Options{Name: "Stranger"}).RootsPEM()
	return func() { ca.ns.SetKey(issuer.Trust, "ca.crt", ca.RootsPEM()) }
}
