package v1alpha1

import (
	"cmp"
	"strings"
)

// DefaultMaxConcurrentRequests is the default of endpoint.maxConcurrentRequests.
const DefaultMaxConcurrentRequests int32 = 64

// LongestTimeout caps endpoint.timeout, so that no exchange holds a connection for longer.
const LongestTimeout Duration = "10m"

// Default fills in the settings whose default is a constant. It is idempotent.
// Defaults that follow another field are left out, because once stored they would go stale.
func (s *IssuerSpec) Default() {
	endpoint := &s.Endpoint
	fill(&endpoint.Timeout, "30s")
	fill(&endpoint.MaxResponseSize, new(int32(1<<20)))
	fill(&endpoint.MaxConcurrentRequests, new(DefaultMaxConcurrentRequests))

	protocol := &s.Protocol
	fill(&protocol.Version, new(int32(2)))
	fill(&protocol.InitialEnrollment, OperationP10CR)
	fill(&protocol.RenewalFallback, FallbackNone)
	fill(&protocol.ProofOfPossession, ProofSignature)
	fill(&protocol.RequestedValidity, ValidityOmit)
	fill(&protocol.Confirmation, ConfirmationExplicit)
	fill(&protocol.ValidationProfile, ProfileInteroperable)

	s.Protection.fillDefaults()

	s.CMPTrust.CASecretRef.fillDefaults()
	s.CMPTrust.CAConfigMapRef.fillDefaults()
	fill(&s.CMPTrust.Publish, PublishChainRoot)
	s.CMPTrust.SignerCertificatesSecretRef.fillDefaults()
	if tls := s.Transport.TLS; tls != nil {
		tls.CASecretRef.fillDefaults()
		tls.CAConfigMapRef.fillDefaults()
	}

	fill(&s.Transaction.MaximumDuration, "24h")
	fill(&s.Transaction.MinimumPollInterval, "1s")
	fill(&s.Transaction.MaximumPollInterval, "5m")
	fill(&s.Policy.GrantedModifications, ModificationsReject)
	if s.Inventory != nil {
		fill(&s.Inventory.Retention, DefaultRetention)
	}
	if s.Revocation != nil {
		fill(&s.Revocation.GracePeriod, "1h")
	}
	if window := s.Rotation.Window; window != nil {
		fill(&window.From, new(int32(70)))
		fill(&window.To, new(int32(90)))
	}
}

// Effective returns a copy with every default filled in, those that follow another field too.
// P10CRResponseCertReqID stays nil where either value is accepted.
func (s *IssuerSpec) Effective() *IssuerSpec {
	s = s.DeepCopy()
	if s.Revocation != nil {
		fill(&s.Inventory, &Inventory{})
	}
	s.Default()

	// A YAML block scalar leaves a line end after a long URL.
	for _, url := range []*string{&s.Endpoint.URL, &s.Endpoint.RenewalURL, &s.Endpoint.BackupURL} {
		*url = strings.TrimSpace(*url)
	}
	if s.Endpoint.Timeout.Value() > LongestTimeout.Value() {
		s.Endpoint.Timeout = LongestTimeout
	}
	if tls := s.Transport.TLS; tls != nil {
		tls.MaxVersion = tls.MaxVersion.canonical()
	}

	protocol := &s.Protocol
	if protocol.InitialEnrollment == OperationP10CR {
		fill(&protocol.Renewal, OperationP10CR)
	}
	fill(&protocol.Renewal, OperationKUR)
	if protocol.ValidationProfile == ProfileRFC9483 {
		fill(&protocol.P10CRResponseCertReqID, new(int32(-1)))
		fill(&protocol.MACResponseProtection, MACResponseStrict)
		fill(&protocol.KURResponseCAPubs, CAPubsRequireAbsent)
	}
	fill(&protocol.MACResponseProtection, MACResponseAllowSignature)
	fill(&protocol.KURResponseCAPubs, CAPubsAccept)

	if blocks := s.Protection.Blocks(); len(blocks) == 1 {
		fill(&s.Protection.Type, blocks[0])
	}
	return s
}

// AllowsCA reports whether requests to the issuer may set isCA.
func AllowsCA(issuer Issuer) bool {
	if allow := issuer.GetSpec().Policy.AllowCA; allow != nil {
		return *allow
	}
	return issuer.IssuerKind() != ClusterIssuerKind
}

// NamesConfigMap reports whether the issuer reads a ConfigMap.
func (s *IssuerSpec) NamesConfigMap() bool {
	return s.CMPTrust.CAConfigMapRef != nil || s.Transport.TLS != nil && s.Transport.TLS.CAConfigMapRef != nil
}

// ListsNames reports whether the rule limits names. One that does not allows any.
func (r *AllowRule) ListsNames() bool {
	return len(r.DNSNames)+len(r.IPRanges)+len(r.URIs)+len(r.EmailAddresses)+len(r.Subject) > 0
}

// ReadsWorkloadKey reports whether the operation needs a workload's private key.
// The protocol must come from Effective.
func (p *Protocol) ReadsWorkloadKey(operation Operation) bool {
	return operation == OperationKUR || operation != OperationP10CR && p.ProofOfPossession == ProofSignature
}

// ReadsWorkloadSecrets reports whether enrollment or renewal needs a workload's private key or password.
func (s *IssuerSpec) ReadsWorkloadSecrets() bool {
	p := &s.Protocol
	return p.ReadsWorkloadKey(p.InitialEnrollment) || p.ReadsWorkloadKey(p.Renewal) || s.Protection.PerCertificate()
}

// Blocks lists the kinds of protection that have their block.
func (p *Protection) Blocks() []ProtectionType {
	var blocks []ProtectionType
	if p.PasswordBasedMac != nil {
		blocks = append(blocks, ProtectionPasswordBasedMac)
	}
	if p.PBMAC1 != nil {
		blocks = append(blocks, ProtectionPBMAC1)
	}
	if p.Signature != nil {
		blocks = append(blocks, ProtectionSignature)
	}
	return blocks
}

// PerCertificate reports whether each Certificate brings its own password.
func (p *Protection) PerCertificate() bool {
	return p.PasswordBasedMac != nil && p.PasswordBasedMac.PerCertificate || p.PBMAC1 != nil && p.PBMAC1.PerCertificate
}

func (p *Protection) fillDefaults() {
	const iterations = int32(1024)
	if mac := p.PasswordBasedMac; mac != nil {
		mac.fillDefaults()
		fill(&mac.Algorithm.OWF, SHA256)
		fill(&mac.Algorithm.MAC, HMACSHA256)
		fill(&mac.Algorithm.IterationCount, new(iterations))
	}
	if mac := p.PBMAC1; mac != nil {
		mac.fillDefaults()
		fill(&mac.Algorithm.PRF, HMACSHA256)
		fill(&mac.Algorithm.MAC, HMACSHA256)
		fill(&mac.Algorithm.IterationCount, new(iterations))
	}
	if signature := p.Signature; signature != nil {
		fill(&signature.PasswordKey, "password")
		if signature.PKCS12Key == "" {
			fill(&signature.CertificateKey, "tls.crt")
			fill(&signature.PrivateKeyKey, "tls.key")
		}
	}
}

func (s *SharedSecret) fillDefaults() {
	fill(&s.ReferenceKey, "reference")
	fill(&s.SecretKey, "secret")
}

func (r *SecretKeyRef) fillDefaults() {
	if r != nil {
		fill(&r.Key, "ca.crt")
	}
}

func (r *ConfigMapKeyRef) fillDefaults() {
	if r != nil {
		fill(&r.Key, "ca.crt")
	}
}

func fill[T comparable](field *T, value T) { *field = cmp.Or(*field, value) }
