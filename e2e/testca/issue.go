package testca

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"net"
	"slices"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

var (
	oidKeyUsage         = asn1.ObjectIdentifier{2, 5, 29, 15}
	oidSubjectAltName   = asn1.ObjectIdentifier{2, 5, 29, 17}
	oidBasicConstraints = asn1.ObjectIdentifier{2, 5, 29, 19}
	oidExtKeyUsage      = asn1.ObjectIdentifier{2, 5, 29, 37}
)

// deliver issues the transaction's certificate.
func (x *Exchange) deliver(tx *transaction) (step, *refusal) {
	b, o := &x.Behavior, tx.order
	certificate, refused := x.issue(o)
	if refused != nil {
		tx.done = true
		return step{}, refused
	}
	tx.issued = &Certificate{Certificate: certificate, TransactionID: x.TransactionID(), Operation: o.kind, Replaces: o.replaces}
	if tx.done = o.implicit && !b.DeclineImplicit; tx.done {
		tx.issued.State = Implicit
	}
	x.ca.Ledger.add(tx.issued)
	var announced time.Time
	if !tx.done && b.ConfirmWaitTime > 0 {
		announced = time.Now().Add(b.ConfirmWaitTime)
	}
	if !announced.IsZero() && !b.UnconfirmedStaysValid {
		ledger, issued := x.ca.Ledger, tx.issued
		tx.confirmBy = announced
		time.AfterFunc(b.ConfirmWaitTime, func() { ledger.revokeIfUnconfirmed(issued) })
	}

	response := o.response(pkicmp.StatusInfo{Status: pkicmp.Accepted})
	response.Responses[0].Certificate = certificate.Raw
	if b.ValidityGetsMods && !o.template.NotAfter.IsZero() {
		response.Responses[0].StatusInfo.Status = pkicmp.GrantedWithMods
	}
	if slices.Contains(b.CAPubs, response.Kind) {
		response.CAPubs = [][]byte{x.issuer.Root.Raw}
	}
	o.template = pkicmp.Template{} // It holds on to the whole request.
	return step{response: response, implicit: tx.done, confirmBy: announced}, nil
}

func (x *Exchange) issue(o *order) (*x509.Certificate, *refusal) {
	key, err := x509.ParsePKIXPublicKey(o.template.PublicKey)
	if err != nil {
		return nil, reject(pkicmp.BadCertTemplate, err.Error())
	}
	if time.Now().After(x.issuer.Certificate().NotAfter) {
		return nil, reject(pkicmp.SystemUnavail, "the issuing CA has expired")
	}
	template := &x509.Certificate{RawSubject: o.template.Subject, PublicKey: key, ExtraExtensions: slices.Clone(o.template.Extensions)}
	template.NotBefore, template.NotAfter = x.validity(o)
	if !slices.ContainsFunc(template.ExtraExtensions, isExtension(oidKeyUsage)) {
		template.KeyUsage = x509.KeyUsageDigitalSignature
	}
	if !slices.ContainsFunc(template.ExtraExtensions, isExtension(oidExtKeyUsage)) {
		template.ExtKeyUsage = x.Behavior.DefaultExtKeyUsage
	}
	if err := addIPs(template, x.Behavior.AddedIPs); err != nil {
		return nil, reject(pkicmp.BadCertTemplate, err.Error())
	}
	if x.Behavior.Template != nil {
		x.Behavior.Template(x, template)
		preferFields(template)
	}
	certificate, err := x.issuer.Sign(template)
	if err != nil {
		return nil, reject(pkicmp.BadCertTemplate, err.Error())
	}
	return certificate, nil
}

func (x *Exchange) validity(o *order) (notBefore, notAfter time.Time) {
	b := &x.Behavior
	if b.KeepValidityOnKUR && o.replaces != nil {
		return o.replaces.NotBefore, o.replaces.NotAfter
	}
	notBefore = time.Now().Truncate(time.Second)
	notAfter = notBefore.Add(b.DefaultLifetime)
	if asked := o.template; !b.IgnoreValidity && !asked.NotAfter.IsZero() {
		notAfter = asked.NotAfter
		if !asked.NotBefore.IsZero() {
			notBefore = asked.NotBefore
		}
	}
	if b.MaxLifetime > 0 {
		notAfter = earlier(notAfter, notBefore.Add(b.MaxLifetime))
	}
	return notBefore.Add(-b.Backdate), earlier(notAfter, x.issuer.Certificate().NotAfter)
}

func addIPs(template *x509.Certificate, addresses []net.IP) error {
	const ipAddressTag = 7
	if len(addresses) == 0 {
		return nil
	}
	var names []asn1.RawValue
	if i := slices.IndexFunc(template.ExtraExtensions, pkicmp.IsAltNames); i >= 0 {
		if _, err := asn1.Unmarshal(template.ExtraExtensions[i].Value, &names); err != nil {
			return err
		}
		template.ExtraExtensions = slices.Delete(template.ExtraExtensions, i, i+1)
	}
	for _, address := range addresses {
		if short := address.To4(); short != nil {
			address = short
		}
		names = append(names, asn1.RawValue{Class: asn1.ClassContextSpecific, Tag: ipAddressTag, Bytes: address})
	}
	template.ExtraExtensions = append(template.ExtraExtensions, pkix.Extension{Id: oidSubjectAltName, Value: must(asn1.Marshal(names))})
	return nil
}

// preferFields lets what a hook has set win over the raw request, which crypto/x509 would prefer.
func preferFields(t *x509.Certificate) {
	replace := func(id asn1.ObjectIdentifier, set bool) {
		if set {
			t.ExtraExtensions = slices.DeleteFunc(t.ExtraExtensions, isExtension(id))
		}
	}
	replace(oidSubjectAltName, t.DNSNames != nil || t.IPAddresses != nil || t.URIs != nil || t.EmailAddresses != nil)
	replace(oidKeyUsage, t.KeyUsage != 0)
	replace(oidExtKeyUsage, t.ExtKeyUsage != nil || t.UnknownExtKeyUsage != nil)
	replace(oidBasicConstraints, t.IsCA || t.BasicConstraintsValid)
	t.BasicConstraintsValid = t.BasicConstraintsValid || t.IsCA
	if len(t.Subject.ToRDNSequence()) > 0 {
		t.RawSubject = nil
	}
}

func isExtension(id asn1.ObjectIdentifier) func(pkix.Extension) bool {
	return func(extension pkix.Extension) bool { return extension.Id.Equal(id) }
}

// namedHashes are the values of hashAlg that a certConf may have.
var namedHashes = map[string]crypto.Hash{
	"2.16.840.1.101.3.4.2.1": crypto.SHA256, "2.16.840.1.101.3.4.2.2": crypto.SHA384, "2.16.840.1.101.3.4.2.3": crypto.SHA512,
}

// hashMatches applies RFC 9810 section 5.3.18 apart from pkicmp, whose result it checks.
func hashMatches(status pkicmp.CertStatus, version int, certificate *x509.Certificate) bool {
	hash := crypto.SHA256
	switch certificate.SignatureAlgorithm {
	case x509.SHA384WithRSA, x509.SHA384WithRSAPSS, x509.ECDSAWithSHA384:
		hash = crypto.SHA384
	case x509.SHA512WithRSA, x509.SHA512WithRSAPSS, x509.ECDSAWithSHA512, x509.PureEd25519:
		hash = crypto.SHA512
	case x509.MLDSA44, x509.MLDSA65, x509.MLDSA87:
		hash = 0 // These imply none.
	default:
	}
	if status.HashAlg != nil {
		var algorithm pkix.AlgorithmIdentifier
		if _, err := asn1.Unmarshal(status.HashAlg, &algorithm); err != nil || version != 3 {
			return false
		}
		hash = namedHashes[algorithm.Algorithm.String()]
	}
	if hash == 0 {
		return false
	}
	h := hash.New()
	h.Write(certificate.Raw)
	return bytes.Equal(status.Hash, h.Sum(nil))
}
