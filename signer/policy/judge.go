package policy

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/cert-manager/cert-manager/pkg/util/pki"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// maxClockSkew is how far ahead of ours the CA's clock may be.
const maxClockSkew = 10 * time.Minute

// Grant is what the CA returned.
type Grant struct {
	Certificate *x509.Certificate
	Status      pkicmp.StatusInfo
	// Chain is nil while the certificate does not chain to cmpTrust.
	Chain *trust.Chain
	// Replaces is the certificate that a KUR updates, or nil.
	Replaces *x509.Certificate
}

// Judge says why a certificate is not the one that was asked for. Whether it chains is another question.
func (r *Rules) Judge(request *Request, csr *CSR, grant Grant, now time.Time) error {
	leaf, replaced := grant.Certificate, grant.Replaces
	certified, err := IdentityOf(leaf)
	switch {
	case err != nil:
		return fmt.Errorf("its SANs cannot be read: %w", err)
	case !keyfile.SameKey(csr.PublicKey, leaf.PublicKey):
		return errors.New("it certifies another key")
	case now.After(leaf.NotAfter) || leaf.NotBefore.After(now.Add(maxClockSkew)):
		return fmt.Errorf("it %s; check the CA's clock and the expiry of its own certificate", lifetime.NotValid(leaf, now))
	case leaf.IsCA && !request.IsCA:
		return errors.New("it is a CA certificate, which was not asked for; check the CA's profile")
	case !leaf.IsCA && request.IsCA:
		return errors.New("it is no CA certificate, though isCA was set; use a profile at the CA that issues those, " +
			"or enroll by IR or CR, since a P10CR asks for no more than its CSR does")
	case !keepsNameConstraints(csr, leaf):
		return errors.New("it lacks the name constraints that were asked for; use a profile at the CA that takes them from the request")
	case replaced != nil && leaf.NotBefore.Equal(replaced.NotBefore) && leaf.NotAfter.Equal(replaced.NotAfter):
		return errors.New("its validity is that of the certificate that it replaces; let the CA's profile set a new validity " +
			"on key update, or set requestedValidity: Duration")
	}
	if err := checkRoomForSubCA(grant); err != nil {
		return err
	}
	if err := r.judgePrivileges(request, certified, leaf); err != nil {
		return err
	}
	if request.Kubelet != NoKubelet {
		return request.Kubelet.checkCertificate(csr.Names, certified, leaf)
	}
	if change := modification(request, csr, grant, certified); change != "" && r.GrantedModifications != v1alpha1.ModificationsAccept {
		return fmt.Errorf("%s; change the request or the CA's profile, or set policy.grantedModifications: Accept", change)
	}
	return nil
}

// checkRoomForSubCA refuses a CA certificate that verifies, but under which nothing would.
func checkRoomForSubCA(grant Grant) error {
	if !grant.Certificate.IsCA || grant.Chain == nil {
		return nil
	}
	if ca := grant.Chain.ForbidsSubCA(); ca != nil {
		return fmt.Errorf("the path length constraint of %s allows no further CA, so nothing that this one issues would verify; "+
			"have a CA higher up issue it", pkicmp.Name(ca.RawSubject).Quoted())
	}
	return nil
}

// judgePrivileges refuses what no request may ask for, should the CA add it by itself.
func (r *Rules) judgePrivileges(request *Request, certified Identity, leaf *x509.Certificate) error {
	if err := request.judgeCredential(leaf); err != nil {
		return err
	}
	if err := judgeResponderUsages(leaf.UnknownExtKeyUsage, request.keptUsages(certified.Subject)); err != nil && !leaf.IsCA {
		return err
	}
	if whose := r.reservedAs(request, certified.Subject); whose != "" {
		return fmt.Errorf("its subject is that of %s; check the CA's profile", whose)
	}
	if name := r.systemName(request, certified.Subject); name != "" {
		return fmt.Errorf("its subject has %s, which is reserved for Kubernetes", name)
	}
	return nil
}

// modification names a change that grantedModifications governs, or returns "".
func modification(request *Request, csr *CSR, grant Grant, certified Identity) string {
	changed := compare(csr.Names, certified)
	if changed.commonName {
		return fmt.Sprintf("its common name changed: the subject is %s, not %s", certified.Subject.Quoted(), csr.Names.Subject.Quoted())
	}
	if changes := changed.altNameChanges("lack", "add"); changes != "" {
		return "its SANs " + changes
	}
	for _, usage := range request.Usages.Extended {
		if why := forbids(grant, usage); why != "" {
			return why + ", which was asked for"
		}
	}
	if grant.Status.Status == pkicmp.GrantedWithMods {
		return "the CA granted it with " + grant.Status.String()
	}
	return ""
}

// forbids says how the certificate or its chain rules out an extended key usage, or returns "".
func forbids(grant Grant, usage x509.ExtKeyUsage) string {
	leaf := grant.Certificate
	if len(leaf.ExtKeyUsage)+len(leaf.UnknownExtKeyUsage) > 0 && !slices.Contains(leaf.ExtKeyUsage, usage) && !slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageAny) {
		return fmt.Sprintf("its extended key usage lacks %s", usage)
	}
	if grant.Chain == nil {
		return ""
	}
	if ca := grant.Chain.Forbids(usage); ca != nil {
		return fmt.Sprintf("its CA %s does not allow %s", pkicmp.Name(ca.RawSubject).Quoted(), usage)
	}
	return ""
}

// keepsNameConstraints reports whether the certificate is constrained at least as the CSR asks.
func keepsNameConstraints(csr *CSR, leaf *x509.Certificate) bool {
	wanted := findExtension(csr.Extensions, pki.OIDExtensionNameConstraints)
	granted := findExtension(leaf.Extensions, pki.OIDExtensionNameConstraints)
	if wanted == nil || granted != nil && bytes.Equal(wanted.Value, granted.Value) {
		return true
	}
	asked, err := pki.UnmarshalNameConstraints(wanted.Value)
	if err != nil || granted == nil {
		return false
	}
	keeps := func(askedPermitted, permitted, askedExcluded, excluded []string) bool {
		return len(without(askedExcluded, excluded)) == 0 && (len(askedPermitted) == 0 || len(permitted) > 0 && len(without(permitted, askedPermitted)) == 0)
	}
	texts := func(ranges []*net.IPNet) (list []string) {
		for _, network := range ranges {
			list = append(list, network.String())
		}
		return list
	}
	lower := func(hosts []string) (list []string) {
		for _, host := range hosts {
			list = append(list, strings.ToLower(host))
		}
		return list
	}
	return keeps(lower(asked.PermittedDNSDomains), lower(leaf.PermittedDNSDomains), lower(asked.ExcludedDNSDomains), lower(leaf.ExcludedDNSDomains)) &&
		keeps(asked.PermittedEmailAddresses, leaf.PermittedEmailAddresses, asked.ExcludedEmailAddresses, leaf.ExcludedEmailAddresses) &&
		keeps(lower(asked.PermittedURIDomains), lower(leaf.PermittedURIDomains), lower(asked.ExcludedURIDomains), lower(leaf.ExcludedURIDomains)) &&
		keeps(texts(asked.PermittedIPRanges), texts(leaf.PermittedIPRanges), texts(asked.ExcludedIPRanges), texts(leaf.ExcludedIPRanges))
}

// Remarks lists what is worth knowing about an accepted certificate. renewsByKUR is true if its renewal will be one.
func Remarks(request *Request, csr *CSR, chain *trust.Chain, renewsByKUR bool) (events []problem.Event) {
	leaf := chain.Path[0]
	certified, _ := IdentityOf(leaf) // Judge has read it.
	if changed := compare(csr.Names, certified); changed.commonName || len(changed.missingAttributes)+len(changed.addedAttributes) > 0 {
		events = append(events, problem.Warning(problem.SubjectChanged, "The CA changed the subject from %s to %s",
			csr.Names.Subject.Quoted(), certified.Subject.Quoted()))
	}
	if renewsByKUR {
		if err := CheckKeyUpdate(leaf, csr.Names, leaf.NotAfter); err != nil {
			events = append(events, problem.Warning(problem.KURAtRisk, "The next renewal will be refused; %s", problem.In(err).Message))
		}
	}
	if len(request.Usages.Extended) == 0 && !leaf.IsCA && slices.ContainsFunc(certified.AltNames, isHost) {
		if why := forbids(Grant{Certificate: leaf, Chain: chain}, x509.ExtKeyUsageServerAuth); why != "" {
			events = append(events, problem.Warning(problem.NotForTLS, "The certificate has host names, but cannot serve TLS: %s. "+
				"If it is meant to, use a profile at the CA that allows that", why))
		}
	}
	return events
}

// LifetimeRemark explains a lifetime that is not the one asked for. sent is false if the CA was not told of the request's duration.
func LifetimeRemark(request *Request, chain *trust.Chain, sent bool) (lifetime.Explanation, []problem.Event) {
	explanation := lifetime.Explain(chain.Path, request.Duration)
	if !sent && explanation.Cause != lifetime.AsAsked && explanation.Cause != lifetime.LongerThanAsked {
		explanation = lifetime.Explain(chain.Path, 0)
	}
	if explanation.Cause == lifetime.AsAsked {
		return explanation, nil
	}
	message := explanation.String()
	if !sent && explanation.Cause == lifetime.LongerThanAsked {
		message = fmt.Sprintf("Granted %s, though the request's duration is %s: the CA's profile decides, because a duration is sent only by "+
			"IR, CR or KUR with protocol.requestedValidity: Duration", lifetime.Format(explanation.Granted), lifetime.Format(request.Duration))
	}
	return explanation, []problem.Event{{Reason: problem.Reason(explanation.Cause), Message: message, Warning: explanation.Cause.IsWarning()}}
}
