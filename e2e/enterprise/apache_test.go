package enterprise

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// These are where Debian's apache2-bin puts them.
const apacheProgram, apacheModules = "/usr/sbin/apache2", "/usr/lib/apache2/modules"

const apacheConfiguration = `
ServerName localhost
Listen %s
PidFile httpd.pid
DefaultRuntimeDir .
ErrorLog error.log
User #65534
Group #65534
StartServers 1
SSLEngine on
SSLCertificateFile tls.crt
SSLCertificateKeyFile tls.key
SSLCACertificateFile clients.crt
%s
`

// apache is the real web server, with TLS, on loopback.
type apache struct {
	address string
	ca      *harness.CA
	ns      *harness.Namespace
}

// startApache runs it until the test ends. Its certificate is from the CA, whose TLS client it accepts.
func startApache(ns *harness.Namespace, ca *harness.CA, directives string) *apache {
	ns.T.Helper()
	listener, err := new(net.ListenConfig).Listen(ns.T.Context(), "tcp", "127.0.0.1:0")
	ns.Must(err)
	a := &apache{address: listener.Addr().String(), ca: ca, ns: ns}

	var configuration bytes.Buffer
	for _, module := range []string{"mpm_event", "authz_core", "ssl", "headers", "proxy", "proxy_http", "proxy_balancer", "lbmethod_byrequests", "slotmem_shm"} {
		fmt.Fprintf(&configuration, "LoadModule %s_module %s/mod_%[1]s.so\n", module, apacheModules)
	}
	fmt.Fprintf(&configuration, apacheConfiguration, a.address, directives)
	server := ca.NewClient("Front End", testca.ECDSA, func(c *x509.Certificate) {
		c.IPAddresses, c.ExtKeyUsage = []net.IP{net.IPv4(127, 0, 0, 1)}, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	})
	dir := files{
		"httpd.conf": configuration.Bytes(), "tls.crt": server.ChainPEM(), "tls.key": server.KeyPEM(), "clients.crt": testca.PEM(ca.TLSRoot()),
	}.write(ns)

	// It signals its whole process group when it stops, so it must have one of its own.
	command := exec.CommandContext(ns.T.Context(), apacheProgram, "-d", dir, "-f", "httpd.conf", "-DFOREGROUND")
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	command.Dir, command.Stderr, command.WaitDelay = dir, ns.T.Output(), 10*time.Second
	ns.Must(listener.Close())
	if err := command.Start(); err != nil {
		ns.T.Fatalf("install Debian's apache2-bin: %v", err)
	}
	ns.T.Cleanup(func() {
		_ = command.Wait() // The end of the test's context stops it.
		if log, _ := os.ReadFile(filepath.Join(dir, "error.log")); ns.T.Failed() {
			ns.T.Logf("Apache's log:\n%s", log)
		}
	})
	ns.Eventually(func() error {
		connection, err := new(net.Dialer).DialContext(ns.T.Context(), "tcp", a.address)
		if err != nil {
			return err
		}
		return connection.Close()
	})
	return a
}

// newIssuer prepares an issuer that reaches the CA through Apache. Its TLS Secret has a client certificate.
func (a *apache) newIssuer(edits ...harness.SpecEdit) *harness.Issuer {
	issuer := a.ns.NewIssuer(v1alpha1.IssuerKind, a.ca)
	issuer.TLS = &corev1.Secret{ObjectMeta: a.ns.Meta("tls"), Data: map[string][]byte{
		"ca.crt": a.ca.RootsPEM(), "tls.crt": a.ca.TLSClient().ChainPEM(), "tls.key": a.ca.TLSClient().KeyPEM(),
	}}
	spec := issuer.GetSpec()
	spec.Endpoint.URL = "https://" + a.address + "/cmp"
	spec.Transport.TLS = &v1alpha1.TLS{CASecretRef: &v1alpha1.SecretKeyRef{Name: issuer.TLS.Name}}
	for _, edit := range edits {
		edit(spec)
	}
	return issuer
}
