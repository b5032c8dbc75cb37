package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// Issuer is a CMPIssuer or a CMPClusterIssuer.
// +kubebuilder:object:generate=false
type Issuer interface {
	metav1.Object
	runtime.Object
	IssuerKind() string
	GetSpec() *IssuerSpec
	GetStatus() *IssuerStatus
}

// NewIssuer returns an empty issuer of the kind, or nil if the kind is not ours.
func NewIssuer(kind string) Issuer {
	switch kind {
	case IssuerKind:
		return &CMPIssuer{}
	case ClusterIssuerKind:
		return &CMPClusterIssuer{}
	}
	return nil
}

// IssuerKey names the issuer that a reference in a namespace points to. A cluster issuer has no namespace.
func IssuerKey(kind, namespace, name string) types.NamespacedName {
	if kind == ClusterIssuerKind {
		namespace = ""
	}
	return types.NamespacedName{Namespace: namespace, Name: name}
}

// SecretNamespace is where the issuer's Secrets live.
func SecretNamespace(issuer Issuer, releaseNamespace string) string {
	if issuer.IssuerKind() == ClusterIssuerKind {
		return releaseNamespace
	}
	return issuer.GetNamespace()
}

// CMPIssuer gets certificates from a CA over CMP for requests in its own namespace,
// and reads its Secrets there.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=cmpi,categories=cert-manager;cmp
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Reachable",type=string,JSONPath=`.status.conditions[?(@.type=="Reachable")].status`
// +kubebuilder:printcolumn:name="Accepted",type=string,JSONPath=`.status.conditions[?(@.type=="Accepted")].status`
// +kubebuilder:printcolumn:name="Enrollment",type=string,JSONPath=`.status.effective.initialEnrollment`
// +kubebuilder:printcolumn:name="Renewal",type=string,JSONPath=`.status.effective.renewal`
// +kubebuilder:printcolumn:name="Protection",type=string,JSONPath=`.status.effective.protection`
// +kubebuilder:printcolumn:name="URL",type=string,JSONPath=`.spec.endpoint.url`,priority=1
// +kubebuilder:printcolumn:name="CA-Expires",type=string,JSONPath=`.status.issuingCA.notAfter`,priority=1
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type CMPIssuer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says which CA to ask, how, and whom to trust.
	// +required
	Spec IssuerSpec `json:"spec"`
	// Status reports whether the issuer is usable and the settings in effect.
	// +optional
	Status IssuerStatus `json:"status,omitzero"`
}

// CMPClusterIssuer gets certificates from a CA over CMP for requests in any namespace.
// It reads its Secrets in the namespace where cmp-issuer is installed.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=cmpci,categories=cert-manager;cmp
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Reachable",type=string,JSONPath=`.status.conditions[?(@.type=="Reachable")].status`
// +kubebuilder:printcolumn:name="Accepted",type=string,JSONPath=`.status.conditions[?(@.type=="Accepted")].status`
// +kubebuilder:printcolumn:name="Enrollment",type=string,JSONPath=`.status.effective.initialEnrollment`
// +kubebuilder:printcolumn:name="Renewal",type=string,JSONPath=`.status.effective.renewal`
// +kubebuilder:printcolumn:name="Protection",type=string,JSONPath=`.status.effective.protection`
// +kubebuilder:printcolumn:name="URL",type=string,JSONPath=`.spec.endpoint.url`,priority=1
// +kubebuilder:printcolumn:name="CA-Expires",type=string,JSONPath=`.status.issuingCA.notAfter`,priority=1
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type CMPClusterIssuer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says which CA to ask, how, and whom to trust.
	// +required
	Spec IssuerSpec `json:"spec"`
	// Status reports whether the issuer is usable and the settings in effect.
	// +optional
	Status IssuerStatus `json:"status,omitzero"`
}

// CMPIssuerList is a list of CMPIssuers.
// +kubebuilder:object:root=true
type CMPIssuerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []CMPIssuer `json:"items"`
}

// IssuerKind implements Issuer.
func (*CMPIssuer) IssuerKind() string { return IssuerKind }

// GetSpec implements Issuer.
func (i *CMPIssuer) GetSpec() *IssuerSpec { return &i.Spec }

// GetStatus implements Issuer.
func (i *CMPIssuer) GetStatus() *IssuerStatus { return &i.Status }

// CMPClusterIssuerList is a list of CMPClusterIssuers.
// +kubebuilder:object:root=true
type CMPClusterIssuerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []CMPClusterIssuer `json:"items"`
}

// IssuerKind implements Issuer.
func (*CMPClusterIssuer) IssuerKind() string { return ClusterIssuerKind }

// GetSpec implements Issuer.
func (i *CMPClusterIssuer) GetSpec() *IssuerSpec { return &i.Spec }

// GetStatus implements Issuer.
func (i *CMPClusterIssuer) GetStatus() *IssuerStatus { return &i.Status }
