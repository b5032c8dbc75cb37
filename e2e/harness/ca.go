package harness

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// CA is a test CA that is served until the test ends.
type CA struct {
	*testca.CA
	Server *testca.Server
	// Client is the certificate that issuers made from now on hold, for use with [Signature].
	Client *testca.Identity

	ns *Namespace
}

// CA serves a new test CA over HTTP.
func (ns *Namespace) CA(edits ...func(*testca.Behavior)) *CA {
	ns.T.Helper()
	ca := testca.New(testca.Options{})
	for _, edit := range edits {
		ca.Configure(edit)
	}
	return ns.Serve(ca, testca.HTTP)
}

// Serve serves any test CA, on a port of its own.
func (ns *Namespace) Serve(ca *testca.CA, transport testca.Transport) *CA {
	ns.T.Helper()
	server, err := ns.listen(ca, "", transport)
	ns.Must(err)
	served := &CA{CA: ca, Server: server, Client: ca.NewClient("Bootstrap Client", testca.ECDSA), ns: ns}
	ns.cas = append(ns.cas, served)
	return served
}

func (ns *Namespace) listen(ca *testca.CA, address string, transport testca.Transport) (*testca.Server, error) {
	switch memory := ns.Cluster.Memory; {
	case memory == nil:
		return ca.Serve(cmp.Or(address, "127.0.0.1:0"), transport)
	case transport == testca.HTTP:
		return memory.Network.Serve(ca, address), nil
	}
	return nil, errors.New("TLS needs the sandbox")
}

// Reopen serves again at the same address, after Server.Close.
func (ca *CA) Reopen() {
	ca.ns.T.Helper()
	ca.ns.Eventually(func() error { // An outgoing connection may have the port for now.
		server, err := ca.ns.listen(ca.CA, ca.Server.Addr, ca.Server.Transport)
		if err == nil {
			ca.Server = server
		}
		return err
	})
}

// WaitMessages waits until at least n requests of the given types, or of any, have arrived.
func (ca *CA) WaitMessages(n int, types ...pkicmp.BodyType) []testca.Message {
	ca.ns.T.Helper()
	ca.ns.Await(fmt.Sprintf("%d messages %v at the CA", n, types), func() bool { return len(ca.Ledger.Messages(types...)) >= n })
	return ca.Ledger.Messages(types...)
}

// WantMessages requires that the CA has seen exactly these requests, such as "ir certConf", or "" for none.
// It overlooks a last revision that cert-manager asked for on a stale cache, and a request that it replaced.
func (ca *CA) WantMessages(want string) {
	ca.ns.T.Helper()
	ca.want("the CA saw", "["+want+"]", func(overlooked []string) string {
		var types []string
		for _, message := range ca.Ledger.Messages() {
			if !slices.Contains(overlooked, message.TransactionID) {
				types = append(types, message.Type.String())
			}
		}
		return fmt.Sprint(types)
	})
}

// WantCertificates requires that the CA has issued exactly one certificate for each state, in this order.
// It overlooks what WantMessages does.
func (ca *CA) WantCertificates(want ...testca.State) {
	ca.ns.T.Helper()
	ca.want("the CA's certificates are", fmt.Sprint(want), func(overlooked []string) string {
		var states []testca.State
		for _, certificate := range ca.Ledger.Certificates() {
			if !slices.Contains(overlooked, certificate.TransactionID) {
				states = append(states, certificate.State)
			}
		}
		return fmt.Sprint(states)
	})
}

func (ca *CA) want(what, want string, list func(overlookedTransactions []string) string) {
	ca.ns.T.Helper()
	// In process there is no cache to be stale.
	if got := list(nil); got != want && (ca.ns.Cluster.Memory != nil || list(append(ca.needlessTransactions(), ca.replacedTransactions()...)) != want) {
		ca.ns.T.Errorf("%s %s, want %s", what, got, want)
	}
}
