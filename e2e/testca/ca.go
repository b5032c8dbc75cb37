// Package testca is a CMP server for tests, the demo and the benchmarks. It really signs and really
// verifies, keeps a [Ledger] of what it saw, and can be told to misbehave.
//
//	ca := testca.New(testca.Options{})
//	server, err := ca.Serve("127.0.0.1:0", testca.HTTP)
//	// A client needs server.URL(), ca.Recipient(), ca.RootsPEM(), and Reference and Password.
//	ca.Configure(func(b *testca.Behavior) {
//		b.After = testca.On(pkicmp.TypeCertConf, testca.Times(1, (*testca.Exchange).Drop))
//	})
package testca

import (
	"cmp"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// The shared secret that a new CA accepts.
const (
	Reference = "test-client"
	Password  = "correct-horse-battery-staple"
)

const year = 365 * 24 * time.Hour

// Options shape the CA's own certificates. The zero value is a long-lived ECDSA hierarchy.
type Options struct {
	// Name starts each common name, as in "Test Root CA 1" and "Test Issuing CA 1".
	Name                               string
	Key                                KeyType
	RootLifetime, IntermediateLifetime time.Duration
	// NoDigitalSignature leaves that key usage out of the intermediates, which sign responses all the same.
	NoDigitalSignature bool
}

// CA is a root, an intermediate and the CMP server in front of them. It is safe for concurrent use.
type CA struct {
	Ledger *Ledger

	options Options
	tls     func() tlsIdentities

	configuring sync.Mutex // Held across an edit, which may itself call the CA.

	mu                   sync.Mutex
	behavior             Behavior
	roots, intermediates []*Identity // The current one is last.
	transactions         map[string]*transaction
	macs                 map[macSettings]*pkicmp.MAC
	enrolledSubjects     map[string]bool
	rateWindow           time.Time
	rateUsed             int
}

// New returns a CA that follows RFC 9483 until it is configured otherwise.
func New(options Options) *CA {
	options.Name = cmp.Or(options.Name, "Test")
	ca := &CA{
		Ledger:       newLedger(),
		options:      options,
		tls:          sync.OnceValue(newTLSIdentities),
		behavior:     defaultBehavior(),
		transactions: map[string]*transaction{}, macs: map[macSettings]*pkicmp.MAC{},
		enrolledSubjects: map[string]bool{},
	}
	ca.RotateRoot(cmp.Or(options.RootLifetime, 10*year), cmp.Or(options.IntermediateLifetime, 5*year))
	return ca
}

// Configure changes the behavior for the messages that arrive from now on.
func (ca *CA) Configure(edit func(*Behavior)) {
	ca.configuring.Lock()
	defer ca.configuring.Unlock()
	behavior := ca.Behavior()
	edit(&behavior)
	ca.mu.Lock()
	defer ca.mu.Unlock()
	ca.behavior = behavior
}

// Behavior returns a copy of the current behavior.
func (ca *CA) Behavior() Behavior {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	return ca.behavior
}

// ForgetTransactions loses all transaction state, as a restarted server may. The ledger stays.
func (ca *CA) ForgetTransactions() {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	clear(ca.transactions)
}

// RotateRoot moves to a new root and a new intermediate, each under a new name. What the former
// ones issued stays good for a key update, and their names stay good as recipient.
func (ca *CA) RotateRoot(rootLifetime, intermediateLifetime time.Duration) {
	ca.PrepareRoot(rootLifetime)
	ca.RotateIntermediate(intermediateLifetime)
}

// PrepareRoot makes a new root, to which the CA moves at the next RotateIntermediate.
func (ca *CA) PrepareRoot(lifetime time.Duration) *x509.Certificate {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	root := selfSigned(ca.authorityTemplate("Root", len(ca.roots)+1, lifetime), ca.options.Key.Generate())
	ca.roots = append(ca.roots, root)
	return root.Certificate()
}

// RotateIntermediate is RotateRoot for the intermediate alone. It ends with its root at the latest.
func (ca *CA) RotateIntermediate(lifetime time.Duration) {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	root := ca.roots[len(ca.roots)-1]
	template := ca.authorityTemplate("Issuing", len(ca.intermediates)+1, lifetime)
	template.NotAfter = earlier(template.NotAfter, root.Certificate().NotAfter)
	if !ca.options.NoDigitalSignature {
		template.KeyUsage |= x509.KeyUsageDigitalSignature
	}
	ca.intermediates = append(ca.intermediates, root.certify(template, ca.options.Key.Generate()))
}

func (ca *CA) authorityTemplate(role string, number int, lifetime time.Duration) *x509.Certificate {
	template := newTemplate(fmt.Sprintf("%s %s CA %d", ca.options.Name, role, number), lifetime)
	template.IsCA, template.BasicConstraintsValid = true, true
	template.KeyUsage = x509.KeyUsageCertSign | x509.KeyUsageCRLSign
	return template
}

// Intermediate is the CA that issues now.
func (ca *CA) Intermediate() *Identity {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	return ca.intermediates[len(ca.intermediates)-1]
}

// Root is the current root.
func (ca *CA) Root() *x509.Certificate { return ca.Intermediate().Root }

// Roots lists every root so far, oldest first.
func (ca *CA) Roots() []*x509.Certificate {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	return certificatesOf(ca.roots)
}

// Intermediates lists every intermediate so far, oldest first.
func (ca *CA) Intermediates() []*x509.Certificate {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	return certificatesOf(ca.intermediates)
}

// RootsPEM is what a client should trust.
func (ca *CA) RootsPEM() []byte { return PEM(ca.Roots()...) }

// Recipient is the name that a client should address: the responder's, or else the intermediate's.
func (ca *CA) Recipient() string {
	return pkicmp.Name(cmp.Or(ca.Behavior().Responder, ca.Intermediate()).Certificate().RawSubject).String()
}

func (ca *CA) hasName(name pkicmp.Name) bool {
	return slices.ContainsFunc(slices.Concat(ca.Intermediates(), ca.Roots()), func(authority *x509.Certificate) bool {
		return name.Matches(authority.RawSubject)
	})
}

// NewClient mints a certificate, outside CMP and the ledger's list, that may sign requests. It is
// good for a year, whatever becomes of the intermediate.
func (ca *CA) NewClient(commonName string, key KeyType, edits ...func(*x509.Certificate)) *Identity {
	template := newTemplate(commonName, year)
	template.KeyUsage = x509.KeyUsageDigitalSignature
	for _, edit := range edits {
		edit(template)
	}
	client := ca.Intermediate().certify(template, key.Generate())
	ca.Ledger.know(client.Certificate())
	return client
}

// NewResponder mints an RA's certificate, with the cmcRA usage, for [Behavior.Responder].
func (ca *CA) NewResponder(commonName string, key KeyType, edits ...func(*x509.Certificate)) *Identity {
	asRA := func(template *x509.Certificate) {
		template.UnknownExtKeyUsage = append(template.UnknownExtKeyUsage, oidCMCRA)
	}
	return ca.NewClient(commonName, key, append([]func(*x509.Certificate){asRA}, edits...)...)
}

func newTemplate(commonName string, lifetime time.Duration) *x509.Certificate {
	now := time.Now().Truncate(time.Second)
	return &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"Example"}, CommonName: commonName},
		NotBefore: now,
		NotAfter:  now.Add(lifetime),
	}
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
