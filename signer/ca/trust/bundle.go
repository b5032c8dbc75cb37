// Package trust builds and checks certificate chains against an issuer's anchors.
//
// It builds paths itself, because crypto/x509 stops at the first anchor, cannot bound its work by
// key size, checks every signature anew, and knows no directoryName constraints.
package trust

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"sync"

	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
)

const (
	// maxSkipped bounds the descriptions in Bundle.Skipped.
	maxSkipped = 8
	// A bundle remembers so many offered certificates, of at most this size each.
	maxRemembered     = 16
	maxRememberedSize = 8 << 10
)

// Bundle is a parsed file of certificates. Its content never changes, so issuers share it.
type Bundle struct {
	Certificates []*x509.Certificate
	// Skipped describes the certificates of the file that cannot be used. Of many, it counts the rest.
	Skipped []string

	// unusable says, by subject, why a certificate was skipped.
	unusable map[string]error

	indexOnce sync.Once
	byDER     map[string]*node
	bySubject map[string][]*node

	mu sync.RWMutex
	// remembered holds, by DER, offered certificates that led to one of these anchors. That saves
	// parsing them and checking their signatures again, but they help only while they are offered.
	remembered map[string]*node
}

// ParseBundle reads a file that holds at least one usable certificate.
func ParseBundle(data []byte) (*Bundle, error) {
	ders, err := keyfile.RawCertificates(data)
	if err != nil {
		return nil, err
	}
	b := &Bundle{unusable: map[string]error{}}
	for _, der := range ders {
		certificate, err := ParseCertificate(der)
		if err == nil {
			b.Certificates = append(b.Certificates, certificate)
			continue
		}
		b.unusable[string(outlineOf(der).subject)] = err
		if len(b.Skipped) < maxSkipped {
			b.Skipped = append(b.Skipped, err.Error())
		}
	}
	if len(b.Certificates) == 0 {
		return nil, fmt.Errorf("it holds no usable certificate: %s", b.Skipped[0])
	}
	if more := len(ders) - len(b.Certificates) - len(b.Skipped); more > 0 {
		b.Skipped = append(b.Skipped, fmt.Sprintf("%d more cannot be used", more))
	}
	return b, nil
}

// Contains reports whether the bundle, which may be nil, holds a certificate.
func (b *Bundle) Contains(certificate *x509.Certificate) bool {
	if b == nil {
		return false
	}
	b.index()
	return b.byDER[string(certificate.Raw)] != nil
}

func (b *Bundle) index() {
	b.indexOnce.Do(func() {
		b.byDER, b.bySubject = map[string]*node{}, map[string][]*node{}
		for _, certificate := range b.Certificates {
			if b.byDER[string(certificate.Raw)] == nil {
				n, subject := &node{Certificate: certificate}, string(certificate.RawSubject)
				b.byDER[string(certificate.Raw)], b.bySubject[subject] = n, append(b.bySubject[subject], n)
			}
		}
	})
}

func (b *Bundle) recall(der []byte) *node {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.remembered[string(der)]
}

func (b *Bundle) remember(n *node) {
	if len(n.Raw) > maxRememberedSize || b.recall(n.Raw) != nil {
		return
	}
	// A parsed certificate points into its DER, which would keep the whole response in memory.
	certificate, err := x509.ParseCertificate(bytes.Clone(n.Raw))
	if err != nil {
		return
	}
	kept := &node{Certificate: certificate}
	kept.signerKey.Store(n.signerKey.Load())

	b.mu.Lock()
	defer b.mu.Unlock()
	if b.remembered == nil || len(b.remembered) == maxRemembered {
		b.remembered = map[string]*node{}
	}
	b.remembered[string(n.Raw)] = kept
}
