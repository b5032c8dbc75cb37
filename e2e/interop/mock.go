package interop

import (
	"context"
	"crypto"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

var (
	acceptLine   = regexp.MustCompile(`ACCEPT \S*:(\d+) `)
	receivedLine = regexp.MustCompile(`CMP DEBUG: received (\w+)\n`)
)

// MockOptions configure `openssl cmp -port`.
type MockOptions struct {
	// CA lends its certificates and its intermediate's key. It serves nothing itself.
	CA *testca.CA
	// Issues is the certificate for every enrollment, as the mock signs no certificates: see [Certify].
	Issues *x509.Certificate
	// Signed takes and gives signatures, in place of a MAC under testca.Password.
	Signed bool
	// Args are further options, such as -poll_count 2.
	Args []string
}

// Mock is OpenSSL's mock server, reached through a relay on loopback. It serves one connection at a
// time, and a transaction must keep to one connection.
type Mock struct {
	URL string

	logPath string
}

// Certify makes the certificate that a mock is to issue, with name as common name and DNS name.
func Certify(t testing.TB, ca *testca.CA, key crypto.PublicKey, name string, lifetime time.Duration) *x509.Certificate {
	t.Helper()
	certificate, err := ca.Intermediate().Sign(&x509.Certificate{
		PublicKey: key, Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, KeyUsage: x509.KeyUsageDigitalSignature,
		NotBefore: time.Now(), NotAfter: time.Now().Add(lifetime),
	})
	if err != nil {
		t.Fatal(err)
	}
	return certificate
}

// StartMock runs a mock until the test ends. It would listen on every interface, so it gets a
// network namespace of its own where the system allows that.
func StartMock(t testing.TB, options MockOptions) *Mock {
	t.Helper()
	command := options.command(t)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	socket, err := listener.(*net.TCPListener).File()
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()

	mock := &Mock{URL: "http://" + listener.Addr().String() + "/pkix/", logPath: File(t, nil)}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("OpenSSL's mock at %s:\n%s", mock.URL, mock.Log())
		}
	})
	// The relay's error comes back as text.
	if err = mock.start(t, socket, command, ownNetwork()); err != nil && strings.Contains(err.Error(), errNoNamespace.Error()) {
		t.Logf("OpenSSL's mock listens on every interface: %v", err)
		err = mock.start(t, socket, command, nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	return mock
}

func (o MockOptions) command(t testing.TB) []string {
	t.Helper()
	issuer := o.CA.Intermediate()
	chain := File(t, issuer.ChainPEM())
	command := []string{OpenSSL(t), "cmp", "-port", "0", "-verbosity", "7", "-rsp_extracerts", chain}
	if o.Signed {
		command = append(command, "-srv_cert", chain, "-srv_key", File(t, issuer.KeyPEM()), "-srv_trusted", File(t, o.CA.RootsPEM()))
	} else {
		command = append(command, "-srv_ref", testca.Reference, "-srv_secret", "pass:"+testca.Password)
	}
	if o.Issues != nil {
		command = append(command, "-rsp_cert", File(t, testca.PEM(o.Issues)))
	}
	return append(command, o.Args...)
}

// start runs this same program again, as the relay, and waits until the mock listens.
func (m *Mock) start(t testing.TB, socket *os.File, command []string, isolation *syscall.SysProcAttr) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	log, err := os.OpenFile(m.logPath, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.CommandContext(context.WithoutCancel(t.Context()), self, command...)
	cmd.Env = append([]string{fmt.Sprintf("%s=%t", relayVariable, isolation != nil)}, environment...)
	cmd.ExtraFiles, cmd.Stderr, cmd.SysProcAttr = []*os.File{socket}, log, isolation
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("%w: %w", errNoNamespace, err)
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // The log says why.
		close(exited)
	}()
	t.Cleanup(func() {
		lifeline.Close()
		<-exited
	})
	for {
		if port := acceptLine.FindStringSubmatch(m.Log()); port != nil {
			_, err := fmt.Fprintln(lifeline, net.JoinHostPort("127.0.0.1", port[1]))
			return err
		}
		select {
		case <-exited:
			return fmt.Errorf("it did not start: %s", m.Log())
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// Log is what the mock has printed.
func (m *Mock) Log() string {
	log, _ := os.ReadFile(m.logPath) // It exists until the test ends.
	return string(log)
}

// Received lists the requests that the mock has seen, in OpenSSL's words, such as "IR CERTCONF".
func (m *Mock) Received() string {
	var types []string
	for _, match := range receivedLine.FindAllStringSubmatch(m.Log(), -1) {
		types = append(types, match[1])
	}
	return strings.Join(types, " ")
}
