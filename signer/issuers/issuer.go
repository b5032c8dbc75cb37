// Package issuers turns an issuer and its Secrets into a client of its CA, and shares that among requests.
package issuers

import (
	"context"
	"crypto"
	"crypto/x509"
	"errors"
	"slices"
	"time"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/ca"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
	"github.com/cmp-issuer/cmp-issuer/validation"
)

// maxPublishedSize bounds the anchors that publish: AllAnchors copies into every request and Secret, in bytes of DER.
const maxPublishedSize = 256 << 10

// Issuer is an issuer with its Secrets parsed. It never changes, but is replaced when the spec or a Secret does.
type Issuer struct {
	// Spec is the effective one.
	Spec   *v1alpha1.IssuerSpec
	Client *ca.Client
	Rules  policy.Rules
	// TLSCertificate is our TLS client certificate, if we have one.
	TLSCertificate *x509.Certificate

	// credentialsErr is kept apart, because a KUR does not need the issuer's credentials.
	credentialsErr error
}

// Load validates an issuer and reads its Secrets, sharing nothing. What its owner can fix is a Problem.
func Load(ctx context.Context, reader client.Reader, issuer v1alpha1.Issuer, releaseNamespace string) (*Issuer, error) {
	loaded, _, err := NewRegistry(Options{Reader: reader, Namespace: releaseNamespace, Now: time.Now}).Get(ctx, issuer)
	return loaded, err
}

// Credentials returns the issuer's own, or the Problem with them.
func (i *Issuer) Credentials(now time.Time) (pkicmp.Protector, error) {
	if protectionSecret(&i.Spec.Protection) == "" {
		return nil, unusable(problem.InvalidCredentials, "the issuer has no password of its own, since each Certificate brings one; "+
			"for revocations, set secretRef beside perCertificate")
	}
	if certificate := i.ProtectionCertificate(); certificate != nil {
		if why := lifetime.NotValid(certificate, now); why != "" {
			return nil, unusable(problem.InvalidCredentials, "the certificate in Secret %s %s; replace it", i.Spec.Protection.Signature.SecretRef.Name, why)
		}
	}
	return i.Client.Credentials, i.credentialsErr
}

// CheckCredentials returns the Problem with the credentials that the spec names. With perCertificate it may name none.
func (i *Issuer) CheckCredentials(now time.Time) (err error) {
	if protectionSecret(&i.Spec.Protection) != "" {
		_, err = i.Credentials(now)
	}
	return err
}

// ProtectionCertificate returns the certificate that signs the issuer's requests, if one does.
func (i *Issuer) ProtectionCertificate() *x509.Certificate {
	if signer, ok := i.Client.Credentials.(*pkicmp.Signer); ok {
		return signer.Chain[0]
	}
	return nil
}

// Anchors are cmpTrust's CA certificates.
func (i *Issuer) Anchors() []*x509.Certificate { return i.Client.Trust.Anchors.Certificates }

// LastAnchor is the one that expires last. An old root is expected to run out beside its successor.
func (i *Issuer) LastAnchor() *x509.Certificate {
	return slices.MaxFunc(i.Anchors(), func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
}

// Skipped describes the certificates in the issuer's bundles that cannot be used.
func (i *Issuer) Skipped() []string {
	if listed := i.Client.Trust.Listed; listed != nil {
		return slices.Concat(i.Client.Trust.Anchors.Skipped, listed.Skipped)
	}
	return i.Client.Trust.Anchors.Skipped
}

// Settings are the spec's part of a transaction's settings.
func (i *Issuer) Settings() transaction.Settings {
	limits := &i.Spec.Transaction
	return transaction.Settings{
		ImplicitConfirm:     i.Spec.Protocol.Confirmation == v1alpha1.ConfirmationImplicit,
		MaximumDuration:     limits.MaximumDuration.Value(),
		MinimumPollInterval: limits.MinimumPollInterval.Value(),
		MaximumPollInterval: limits.MaximumPollInterval.Value(),
		MaximumPolls:        ptr.Deref(limits.MaximumPolls, 0),
	}
}

// reservedAs implements [policy.Rules.ReservedAs].
func (i *Issuer) reservedAs(subject pkicmp.Name) string {
	if subject.IsEmpty() {
		return ""
	}
	folded := subject.Folded()
	named := func(certificate *x509.Certificate) bool {
		return certificate != nil && pkicmp.Name(certificate.RawSubject).Folded() == folded
	}
	switch listed := i.Client.Trust.Listed; {
	case folded == i.Client.Recipient.Folded():
		return "the issuer's recipient"
	case listed != nil && slices.ContainsFunc(listed.Certificates, named):
		return "a responder that the issuer lists"
	case named(i.ProtectionCertificate()), named(i.TLSCertificate):
		return policy.OwnCredential
	}
	return ""
}

func (r *Registry) effectiveSpec(issuer v1alpha1.Issuer) (*v1alpha1.IssuerSpec, error) {
	if errs := validation.Issuer(issuer); len(errs) > 0 {
		return nil, unusable(problem.InvalidSpec, "%s", pkicmp.Plain(errs.ToAggregate().Error(), 4000))
	}
	spec := issuer.GetSpec().Effective()
	for _, url := range []string{spec.Endpoint.URL, spec.Endpoint.RenewalURL, spec.Endpoint.BackupURL} {
		if url == "" || issuer.IssuerKind() == v1alpha1.ClusterIssuerKind {
			continue
		}
		if err := r.Reach.CheckURL(url); err != nil {
			return nil, unusable(problem.InvalidSpec, "spec.endpoint: %v", err)
		}
	}
	return spec, nil
}

// build parses the inputs. The lease holds on to what is shared with other issuers.
func (r *Registry) build(object v1alpha1.Issuer, spec *v1alpha1.IssuerSpec, in *inputs, lease *lease) (*Issuer, error) {
	protocol, key := &spec.Protocol, client.ObjectKeyFromObject(object)
	issuer := &Issuer{Spec: spec}
	config := ca.Config{
		URL: spec.Endpoint.URL, RenewalURL: spec.Endpoint.RenewalURL, BackupURL: spec.Endpoint.BackupURL,
		HTTP:   pkicmp.Client{Timeout: spec.Endpoint.Timeout.Value(), MaxResponseSize: int64(*spec.Endpoint.MaxResponseSize)},
		Digest: hashOf(protocol.SignatureDigest),
		Validation: ca.Validation{
			RFC9483:        protocol.ValidationProfile == v1alpha1.ProfileRFC9483,
			P10CRCertReqID: protocol.P10CRResponseCertReqID,
			MACResponses:   protocol.MACResponseProtection == v1alpha1.MACResponseStrict,
			NoKUPCAPubs:    protocol.KURResponseCAPubs == v1alpha1.CAPubsRequireAbsent,
		},
		OnReachability: func() { r.OnReachability(key) },
	}
	var err, senderErr error
	if config.Trust, err = in.trust(spec, lease); err != nil {
		return nil, err
	}
	if config.HTTP.Transport, issuer.TLSCertificate, err = r.transport(object, spec, in, lease); err != nil {
		return nil, err
	}
	if issuer.credentialsErr = in.protectionErr; in.protection != nil {
		config.Credentials, issuer.credentialsErr = in.credentials(&spec.Protection, config.Digest, lease)
	}
	if protocol.Sender != "" {
		config.Sender, senderErr = pkicmp.ParseName(protocol.Sender)
	}
	if config.Recipient, err = pkicmp.ParseName(protocol.Recipient); errors.Join(err, senderErr) != nil {
		return nil, errors.Join(err, senderErr) // Validation has parsed both.
	}
	issuer.Client = ca.New(config)
	issuer.Rules = policy.Rules{
		Policy: spec.Policy, Shared: key.Namespace == "", AllowsCA: v1alpha1.AllowsCA(object), ReservedAs: issuer.reservedAs,
		GuardSystemNames: r.KubeletClientIssuer != "",
	}
	switch key {
	case client.ObjectKey{Name: r.KubeletClientIssuer}:
		issuer.Rules.Kubelet = policy.KubeletClient
	case client.ObjectKey{Name: r.KubeletServingIssuer}:
		issuer.Rules.Kubelet = policy.KubeletServing
	}
	return issuer, nil
}

// hashOf returns zero for no choice.
func hashOf[Choice v1alpha1.Digest | v1alpha1.HMAC](choice Choice) crypto.Hash {
	switch string(choice) {
	case string(v1alpha1.SHA1), string(v1alpha1.HMACSHA1):
		return crypto.SHA1
	case string(v1alpha1.SHA256), string(v1alpha1.HMACSHA256):
		return crypto.SHA256
	case string(v1alpha1.SHA384), string(v1alpha1.HMACSHA384):
		return crypto.SHA384
	case string(v1alpha1.SHA512), string(v1alpha1.HMACSHA512):
		return crypto.SHA512
	}
	return 0
}
