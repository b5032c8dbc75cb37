package signer

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
)

// judge says why a certificate is not the one requested. Whether it chains is another question.
// replaced is the certificate that a KUR updates, or nil.
func (r *run) judge(leaf, replaced *x509.Certificate, status pkicmp.StatusInfo) error {
	now := r.now()
	certified, err := identityOf(leaf)
	switch {
	case err != nil:
		return fmt.Errorf("its SANs cannot be read: %w", err)
	case !keyfile.SameKey(r.csr.PublicKey, leaf.PublicKey):
		return errors.New("it certifies another key")
	case now.After(leaf.NotAfter) || leaf.NotBefore.After(now.Add(maxClockSkew)):
		return fmt.Errorf("it %s; check the CA's clock and the expiry of its own certificate", notValid(leaf, now))
	case leaf.IsCA && !r.request.wantsCA():
		return errors.New("it is a CA certificate, which was not asked for; check the CA's profile")
	case replaced != nil && leaf.NotBefore.Equal(replaced.NotBefore) && leaf.NotAfter.Equal(replaced.NotAfter):
		return errors.New("its validity is that of the certificate that it replaces; let the CA's profile set a new validity " +
			"on key update, or set requestedValidity: Duration")
	}
	if mark := r.authority.responderMark(certified.subject, leaf.UnknownExtKeyUsage); mark != "" && !leaf.IsCA {
		return fmt.Errorf("it has %s, which would let its holder answer in the CA's place; check the CA's profile", mark)
	}
	if rules := r.request.kubeletRules(); rules != nil {
		return rules.checkCertificate(r.csr.identity, certified, leaf)
	}
	if name := r.systemName(certified.subject); name != "" {
		return fmt.Errorf("its subject has %s, which is reserved for Kubernetes", name)
	}
	if change := r.modification(certified, status); change != "" && r.authority.Spec.Policy.GrantedModifications != v1alpha1.ModificationsAccept {
		return fmt.Errorf("%s; change the request or the CA's profile, or set policy.grantedModifications: Accept", change)
	}
	return nil
}

// modification names a change that grantedModifications governs, or returns "".
func (r *run) modification(certified identity, status pkicmp.StatusInfo) string {
	if asked, got := r.csr.subject.Values("CN"), certified.subject.Values("CN"); !slices.Equal(slices.Sorted(slices.Values(asked)), slices.Sorted(slices.Values(got))) {
		return fmt.Sprintf("its common name changed: the subject is %s, not %s", certified.subject.Quoted(), r.csr.subject.Quoted())
	}
	if changes := r.csr.altNameChanges(certified, "lack", "add"); changes != "" {
		return "its SANs " + changes
	}
	if status.Status == pkicmp.GrantedWithMods {
		return "the CA granted it with " + status.String()
	}
	return ""
}

// remarks lists what is worth knowing about an accepted certificate.
func (r *run) remarks(chain []*x509.Certificate) []Note {
	var notes []Note
	leaf := chain[0]
	var blocksKUR error
	if r.request.Certificate != nil && r.authority.Spec.Protocol.Renewal == v1alpha1.OperationKUR {
		blocksKUR = checkKUR(leaf, r.csr.identity, leaf.NotAfter)
	}
	problem, atRisk := errors.AsType[*Problem](blocksKUR)
	if !r.csr.subject.Same(leaf.RawSubject) {
		note := warning(ReasonSubjectChanged, "The CA changed the subject from %s to %s", r.csr.subject.Quoted(), subjectOf(leaf))
		if atRisk {
			note.Message += "; this will block renewal by KUR until the Certificate asks for the same subject"
		}
		notes = append(notes, note)
	} else if atRisk {
		notes = append(notes, warning(ReasonKURAtRisk, "The next renewal will be refused; %s", problem.Message))
	}

	explanation := lifetime.Explain(chain, r.request.duration())
	if explanation.Cause != lifetime.AsAsked {
		notes = append(notes, Note{Reason: Reason(explanation.Cause), Message: explanation.String(), Warning: explanation.Cause != lifetime.CappedByPolicy})
	}
	r.issuer.sawIssued(chain, explanation)
	return append(notes, r.storms.record(r.request, leaf, r.now())...)
}
