// Package v1alpha1 holds the cmp-issuer.io API: the two issuer kinds, the records of a CMP
// transaction and of a certificate, the request to revoke one, and the effective value of each setting.
//
// +kubebuilder:object:generate=true
// +groupName=cmp-issuer.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The group and kinds, as an issuerRef spells them.
const (
	Group             = "cmp-issuer.io"
	IssuerKind        = "CMPIssuer"
	ClusterIssuerKind = "CMPClusterIssuer"
)

// GroupVersion is the API version of this package's kinds.
var GroupVersion = schema.GroupVersion{Group: Group, Version: "v1alpha1"}

// AddToScheme registers this package's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&CMPIssuer{}, &CMPIssuerList{},
		&CMPClusterIssuer{}, &CMPClusterIssuerList{},
		&CMPTransaction{}, &CMPTransactionList{},
		&IssuedCertificate{}, &IssuedCertificateList{},
		&CMPRevocation{}, &CMPRevocationList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
