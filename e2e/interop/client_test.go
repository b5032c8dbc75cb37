package interop_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/e2e/interop"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// client is OpenSSL's client, pointed at a test CA.
type client struct {
	t    *testing.T
	ca   *testca.CA
	args []string
}

var byMAC = []string{"-ref", testca.Reference, "-secret", "pass:" + testca.Password}

func newClient(t *testing.T, keyType testca.KeyType, transport testca.Transport) client {
	t.Helper()
	ca := testca.New(testca.Options{Key: keyType})
	server, err := ca.Serve("127.0.0.1:0", transport)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	roots := interop.File(t, ca.RootsPEM())
	return client{t, ca, []string{"-server", server.URL(), "-trusted", roots, "-out_trusted", roots, "-recipient", "/O=Example/CN=Test Issuing CA 1"}}
}

func (c client) run(args ...[]string) {
	c.t.Helper()
	if output, err := interop.Client(c.t, slices.Concat(c.args, slices.Concat(args...))...); err != nil {
		c.t.Fatalf("%v: %s", err, output)
	}
}

// enroll returns the options with which the new certificate signs a request.
func (c client) enroll(command string, keyType testca.KeyType, args ...[]string) []string {
	c.t.Helper()
	key, certificate := keyType.Generate(), interop.File(c.t, nil)
	keyFile := interop.File(c.t, testca.KeyPEM(key))
	request := []string{"-newkey", keyFile}
	switch command {
	case "p10cr":
		request = []string{"-csr", interop.File(c.t, testca.NewRequest(pkicmp.TypeP10CR, key, name).(*pkicmp.PKCS10).DER)}
	case "ir", "cr":
		request = append(request, "-subject", "/CN="+name, "-sans", name, "-days", "3")
	}
	c.run([]string{"-cmd", command, "-certout", certificate}, request, slices.Concat(args...))

	saved, _ := os.ReadFile(certificate)
	if issued := c.ca.Ledger.CertificatesFor(key.Public()); len(issued) != 1 || !issued[0].State.Accepted() ||
		string(saved) != string(testca.PEM(issued[0].Certificate)) || !slices.Equal(issued[0].DNSNames, []string{name}) {
		c.t.Fatalf("%s: OpenSSL saved %s, and the ledger has %+v", command, saved, issued)
	}
	return []string{"-cert", certificate, "-key", keyFile}
}

func (c client) wantMessages(want string) {
	c.t.Helper()
	if got := fmt.Sprintf("%v", c.ca.Ledger.Types()); got != "["+want+"]" {
		c.t.Errorf("the CA saw %s, want %s", got, want)
	}
}

func TestOpenSSLEnrollsAtTheTestCA(t *testing.T) {
	for _, keyType := range keyTypes {
		t.Run(keyType.String(), func(t *testing.T) {
			c := newClient(t, keyType, testca.HTTP)
			signed := c.enroll("p10cr", keyType, byMAC)
			c.enroll("ir", keyType, byMAC)
			c.enroll("cr", keyType, signed)
			renewed := c.enroll("kur", keyType, signed)
			c.run([]string{"-cmd", "rr", "-revreason", "4", "-oldcert", renewed[1]}, renewed)
			c.wantMessages("p10cr certConf ir certConf cr certConf kur certConf rr")
			if last := c.ca.Ledger.Certificates()[3]; !last.Revoked || last.RevocationReason != 4 {
				t.Errorf("revoked: %t, for reason %d", last.Revoked, last.RevocationReason)
			}
			output, err := interop.Client(t, slices.Concat(c.args, renewed, []string{"-cmd", "kur", "-certout", os.DevNull})...)
			if err == nil || !strings.Contains(output, "certRevoked") {
				t.Errorf("a revoked certificate's kur: %v: %s", err, output)
			}
		})
	}
}

func TestOpenSSLPollsAtTheTestCA(t *testing.T) {
	for _, command := range []string{"p10cr", "ir"} {
		for _, echoRequest := range []bool{false, true} {
			t.Run(fmt.Sprint(command, "/", echoRequest), func(t *testing.T) {
				c := newClient(t, testca.ECDSA, testca.HTTP)
				c.ca.Configure(func(b *testca.Behavior) {
					b.DelayEnrollment, b.DelayConfirmation, b.CheckAfter, b.FinalEchoesRequest = 2, 1, 0, echoRequest
				})
				c.enroll(command, testca.ECDSA, byMAC)
				c.wantMessages(command + " pollReq pollReq certConf pollReq")
			})
		}
	}
}

func TestOpenSSLConfirmsImplicitlyOverMutualTLS(t *testing.T) {
	c := newClient(t, testca.ECDSA, testca.MutualTLS)
	c.enroll("ir", testca.ECDSA, byMAC, []string{
		"-implicit_confirm", "-tls_used", "-tls_trusted", interop.File(t, testca.PEM(c.ca.TLSRoot())),
		"-tls_cert", interop.File(t, c.ca.TLSClient().ChainPEM()), "-tls_key", interop.File(t, c.ca.TLSClient().KeyPEM()),
	})
	c.wantMessages("ir")
}

func TestOpenSSLGetsCACertificates(t *testing.T) {
	c := newClient(t, testca.ECDSA, testca.HTTP)
	saved := interop.File(t, nil)
	c.run([]string{"-cmd", "genm", "-infotype", "caCerts", "-cacertsout", saved}, byMAC)
	if got, _ := os.ReadFile(saved); string(got) != string(c.ca.Intermediate().ChainPEM()) {
		t.Errorf("got %s", got)
	}
}
