package validation

import (
	"slices"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

// Warnings lists what is allowed in the issuer's spec but probably not meant.
func Warnings(issuer v1alpha1.Issuer) []string {
	spec := issuer.GetSpec().Effective()
	protocol := &spec.Protocol

	var warnings []string
	for _, u := range urlsOf(&spec.Endpoint) {
		if u.plainHTTP() {
			warnings = append(warnings, "spec.endpoint."+u.field+": plain http lets others read the messages, "+
				"and guess a weak shared secret offline: use https if the CA offers it")
		}
	}
	if issuer.GetSpec().Endpoint.Timeout.Value() > v1alpha1.LongestTimeout.Value() {
		warnings = append(warnings, "spec.endpoint.timeout: acts as "+string(v1alpha1.LongestTimeout)+", the longest that an exchange may take: lower it")
	}
	if protocol.Sender != "" && spec.Protection.Type == v1alpha1.ProtectionSignature {
		warnings = append(warnings, "spec.protocol.sender: has no effect, as a signed request names its signer: remove this field")
	}
	if protocol.ProofOfPossession == v1alpha1.ProofRAVerified &&
		protocol.InitialEnrollment == v1alpha1.OperationP10CR && protocol.Renewal == v1alpha1.OperationKUR {
		warnings = append(warnings, "spec.protocol.proofOfPossession: RAVerified has no effect on P10CR or KUR: "+
			"set spec.protocol.initialEnrollment to IR or CR, or remove this field")
	}
	if spec.Protection.PerCertificate() && protocol.Renewal != v1alpha1.OperationKUR {
		warnings = append(warnings, "spec.protocol.renewal: is "+string(protocol.Renewal)+", so each renewal needs the Certificate's password again: "+
			"if the passwords work only once, set it to KUR")
	}
	if issuer.IssuerKind() == v1alpha1.ClusterIssuerKind && spec.ReadsWorkloadSecrets() && len(spec.CredentialNamespaces) == 0 {
		warnings = append(warnings, "spec.credentialNamespaces: is empty, but KUR, IR, CR and perCertificate read each workload's own Secrets: "+
			"list the namespaces of this issuer's Certificates, unless they are bound in another way")
	}
	return slices.Concat(warnings, sha1Warning(&spec.Protection), revocationWarnings(issuer, spec), policyWarnings(&spec.Policy, issuer.IssuerKind()))
}

func sha1Warning(p *v1alpha1.Protection) []string {
	if block := blockWithSHA1(p); block != "" {
		return []string{"spec.protection." + block + ".algorithm: SHA-1 is deprecated: use SHA-256 if the CA accepts it"}
	}
	return nil
}

// blockWithSHA1 names the block whose algorithm uses SHA-1, or returns "".
func blockWithSHA1(p *v1alpha1.Protection) string {
	if mac := p.PasswordBasedMac; mac != nil && (mac.Algorithm.OWF == v1alpha1.SHA1 || mac.Algorithm.MAC == v1alpha1.HMACSHA1) {
		return blockNames[v1alpha1.ProtectionPasswordBasedMac]
	}
	if mac := p.PBMAC1; mac != nil && (mac.Algorithm.PRF == v1alpha1.HMACSHA1 || mac.Algorithm.MAC == v1alpha1.HMACSHA1) {
		return blockNames[v1alpha1.ProtectionPBMAC1]
	}
	return ""
}
