package trust

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// node is a certificate, with what has been worked out about it. Searches share nodes.
type node struct {
	*x509.Certificate
	// signerKey is the digest of the public key that its signature was seen to verify with.
	signerKey atomic.Pointer[[sha256.Size]byte]
}

func (n *node) name() string { return quoted(n.RawSubject) }

func (n *node) isSelfIssued() bool { return bytes.Equal(n.RawSubject, n.RawIssuer) }

// sameCA reports whether two certificates are for one name and key, as a root and its link certificate are.
func (n *node) sameCA(other *node) bool {
	return bytes.Equal(n.RawSubjectPublicKeyInfo, other.RawSubjectPublicKeyInfo) && bytes.Equal(n.RawSubject, other.RawSubject)
}

// namesOtherKey reports whether the key identifiers say that another key than the parent's signed.
func (n *node) namesOtherKey(parent *node) bool {
	return len(n.AuthorityKeyId) > 0 && len(parent.SubjectKeyId) > 0 && !bytes.Equal(n.AuthorityKeyId, parent.SubjectKeyId)
}

// checkSignatureFrom pays only for a signature that has not verified before.
func (n *node) checkSignatureFrom(parent *node, budget *Budget) error {
	key := sha256.Sum256(parent.RawSubjectPublicKeyInfo)
	if known := n.signerKey.Load(); known != nil && *known == key {
		return nil
	}
	if !budget.SpendOn(parent.Certificate, len(n.Raw)) {
		return ErrBudget
	}
	if err := n.CheckSignatureFrom(parent.Certificate); err != nil {
		return err
	}
	n.signerKey.Store(&key)
	return nil
}

// isSelfSigned tells a root from a link certificate between two keys of one name.
func (n *node) isSelfSigned(budget *Budget) bool {
	if !n.isSelfIssued() {
		return false
	}
	if len(n.AuthorityKeyId) > 0 && len(n.SubjectKeyId) > 0 {
		return !n.namesOtherKey(n)
	}
	// Old roots are signed with algorithms that Go refuses, and no link that is could be followed.
	err := n.checkSignatureFrom(n, budget)
	_, insecure := errors.AsType[x509.InsecureAlgorithmError](err)
	return err == nil || insecure || errors.Is(err, x509.ErrUnsupportedAlgorithm) || errors.Is(err, x509.ConstraintViolationError{})
}

func (n *node) checkValidAt(at time.Time) error {
	switch {
	case at.After(n.NotAfter):
		return fmt.Errorf("%s expired at %s", n.name(), n.NotAfter.UTC().Format(time.RFC3339))
	case at.Before(n.NotBefore):
		return fmt.Errorf("%s is not valid before %s", n.name(), n.NotBefore.UTC().Format(time.RFC3339))
	}
	return nil
}

// checkMayIssue applies RFC 5280 section 6.1.4, (k), (n) and (o).
func (n *node) checkMayIssue(isAnchor bool) error {
	hasNoExtensions := isAnchor && n.Version < 3
	if !n.IsCA && !hasNoExtensions {
		return fmt.Errorf("%s may not issue certificates: its basic constraints do not say CA:TRUE", n.name())
	}
	if n.KeyUsage != 0 && n.KeyUsage&x509.KeyUsageCertSign == 0 {
		return fmt.Errorf("%s may not issue certificates: its key usage lacks keyCertSign", n.name())
	}
	for _, id := range n.UnhandledCriticalExtensions {
		if !id.Equal(oidNameConstraints) {
			return fmt.Errorf("the CA %s has the unknown critical extension %s", n.name(), pkicmp.Plain(id.String(), 64))
		}
	}
	return nil
}

// path leads from a certificate, which is first, towards an anchor.
type path []*node

func (p path) top() *node { return p[len(p)-1] }

func (p path) certificates() []*x509.Certificate {
	certificates := make([]*x509.Certificate, len(p))
	for i, n := range p {
		certificates[i] = n.Certificate
	}
	return certificates
}

// end is when the first of the CAs expires.
func (p path) end() time.Time {
	end := p.top().NotAfter
	for _, ca := range p[1:] {
		if ca.NotAfter.Before(end) {
			end = ca.NotAfter
		}
	}
	return end
}

// loopsWith reports whether the path has been through a CA already.
func (p path) loopsWith(parent *node) bool {
	return p[0].Equal(parent.Certificate) || slices.ContainsFunc(p[1:], parent.sameCA)
}
