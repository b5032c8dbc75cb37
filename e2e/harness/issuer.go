package harness

import (
	"fmt"

	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// Issuer is a CMPIssuer or a CMPClusterIssuer with its Secrets. Give a client the embedded Issuer.
type Issuer struct {
	v1alpha1.Issuer
	// Credentials has reference and secret, and also tls.crt and tls.key. Trust has ca.crt, and a
	// self-signed responder in signers.crt.
	Credentials, Trust *corev1.Secret
	// TLS has ca.crt, tls.crt and tls.key. It is nil over plain HTTP.
	TLS *corev1.Secret

	ns *Namespace
}

// SpecEdit changes an issuer's spec, which starts as P10CR under PasswordBasedMac.
type SpecEdit = func(*v1alpha1.IssuerSpec)

// IR enrolls by IR, and so renews by KUR.
func IR(spec *v1alpha1.IssuerSpec) { spec.Protocol.InitialEnrollment = v1alpha1.OperationIR }

// KUR renews by KUR.
func KUR(spec *v1alpha1.IssuerSpec) { spec.Protocol.Renewal = v1alpha1.OperationKUR }

// Implicit asks for implicit confirmation.
func Implicit(spec *v1alpha1.IssuerSpec) { spec.Protocol.Confirmation = v1alpha1.ConfirmationImplicit }

// Signature protects requests with the CA's Client certificate.
func Signature(spec *v1alpha1.IssuerSpec) {
	spec.Protection = v1alpha1.Protection{Signature: &v1alpha1.SignatureProtection{SecretRef: spec.Protection.PasswordBasedMac.SecretRef}}
}

// PBMAC1 protects requests with PBMAC1.
func PBMAC1(spec *v1alpha1.IssuerSpec) {
	spec.Protection = v1alpha1.Protection{PBMAC1: &v1alpha1.PBMAC1{SharedSecret: spec.Protection.PasswordBasedMac.SharedSecret}}
}

// Issuer creates a CMPIssuer for the CA and waits until it is Ready.
func (ns *Namespace) Issuer(ca *CA, edits ...SpecEdit) *Issuer {
	ns.T.Helper()
	return ns.NewIssuer(v1alpha1.IssuerKind, ca, edits...).Create().WaitReady()
}

// ClusterIssuer is Issuer for a CMPClusterIssuer, which lists this namespace in credentialNamespaces.
func (ns *Namespace) ClusterIssuer(ca *CA, edits ...SpecEdit) *Issuer {
	ns.T.Helper()
	return ns.NewIssuer(v1alpha1.ClusterIssuerKind, ca, edits...).Create().WaitReady()
}

// NewIssuer prepares an issuer of either kind and its Secrets, to be changed at will before Create.
func (ns *Namespace) NewIssuer(kind string, ca *CA, edits ...SpecEdit) *Issuer {
	i := &Issuer{Issuer: v1alpha1.NewIssuer(kind), ns: ns}
	ns.issuers = append(ns.issuers, i)
	spec := i.GetSpec()
	if kind == v1alpha1.ClusterIssuerKind {
		i.SetName(fmt.Sprintf("%s-%d", ns.Name, len(ns.issuers)))
		spec.CredentialNamespaces = []string{ns.Name}
	} else {
		i.SetName(fmt.Sprintf("issuer-%d", len(ns.issuers)))
		i.SetNamespace(ns.Name)
	}
	secret := func(role string, data map[string][]byte) *corev1.Secret {
		return &corev1.Secret{Data: data, ObjectMeta: metav1.ObjectMeta{
			Name: i.GetName() + "-" + role, Namespace: v1alpha1.SecretNamespace(i, sandbox.Namespace),
		}}
	}

	behavior := ca.Behavior()
	i.Credentials = secret("credentials", map[string][]byte{
		"reference": []byte(behavior.Reference), "secret": []byte(behavior.Password),
		"tls.crt": ca.Client.ChainPEM(), "tls.key": ca.Client.KeyPEM(),
	})
	i.Trust = secret("trust", map[string][]byte{"ca.crt": ca.RootsPEM()})
	spec.Endpoint.URL, spec.Protocol.Recipient = ca.Server.URL(), ca.Recipient()
	spec.Protection.PasswordBasedMac = &v1alpha1.PasswordBasedMac{}
	spec.Protection.PasswordBasedMac.SecretRef.Name = i.Credentials.Name
	spec.CMPTrust.CASecretRef = &v1alpha1.SecretKeyRef{Name: i.Trust.Name}
	if responder := behavior.Responder; responder != nil && responder.Certificate() == responder.Root {
		i.Trust.Data["signers.crt"] = responder.ChainPEM()
		spec.CMPTrust.SignerCertificatesSecretRef = &v1alpha1.SecretKeyRef{Name: i.Trust.Name, Key: "signers.crt"}
	}

	if ca.Server.Transport != testca.HTTP {
		i.TLS = secret("tls", map[string][]byte{
			"ca.crt": testca.PEM(ca.TLSRoot()), "tls.crt": ca.TLSClient().ChainPEM(), "tls.key": ca.TLSClient().KeyPEM(),
		})
		spec.Transport.TLS = &v1alpha1.TLS{CASecretRef: &v1alpha1.SecretKeyRef{Name: i.TLS.Name}}
	}
	if ca.Server.Transport == testca.MutualTLS {
		spec.Transport.TLS.ClientCertificateSecretRef = &v1alpha1.SecretRef{Name: i.TLS.Name}
	}
	for _, edit := range edits {
		edit(spec)
	}
	return i
}

// Create creates the Secrets that are not nil, and then the issuer.
func (i *Issuer) Create() *Issuer {
	i.ns.T.Helper()
	for _, secret := range []*corev1.Secret{i.Credentials, i.Trust, i.TLS} {
		if secret != nil {
			i.ns.Create(secret)
		}
	}
	i.ns.Create(i.Issuer)
	return i
}

// Edit changes the spec in the cluster.
func (i *Issuer) Edit(edit SpecEdit) {
	i.ns.T.Helper()
	i.ns.Update(i.Issuer, func() { edit(i.GetSpec()) })
}

// Ref is the issuer as an issuerRef.
func (i *Issuer) Ref() cmmeta.IssuerReference {
	return cmmeta.IssuerReference{Group: v1alpha1.Group, Kind: i.IssuerKind(), Name: i.GetName()}
}

// WaitReady waits until the current spec is Ready.
func (i *Issuer) WaitReady() *Issuer {
	i.ns.T.Helper()
	i.WaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, "")
	return i
}

// WaitCondition waits until a condition about the current spec has the status, the reason unless
// that is empty, and each of the texts in its message.
func (i *Issuer) WaitCondition(conditionType string, status metav1.ConditionStatus, reason string, texts ...string) metav1.Condition {
	i.ns.T.Helper()
	var c *metav1.Condition
	i.ns.Await(fmt.Sprintf("%s to be %s=%s with reason %q and %q", i.GetName(), conditionType, status, reason, texts), func() bool {
		i.ns.Get(i.Issuer)
		c = meta.FindStatusCondition(i.GetStatus().Conditions, conditionType)
		return c != nil && c.ObservedGeneration == i.GetGeneration() && c.Status == status && says(c.Reason, c.Message, reason, texts)
	})
	return *c
}
