// Package records reads the inventory as far as the user may see it, and lists it.
package records

import (
	"cmp"
	"context"
	"crypto/x509"
	"slices"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
	"github.com/cmp-issuer/cmp-issuer/signer/inventory"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
	"github.com/cmp-issuer/cmp-issuer/signer/workload"
)

// Known is a certificate that the cluster knows of.
type Known struct {
	*v1alpha1.IssuedCertificate
	// Recorded is false if the record is not the controller's, but made up from what the user can see.
	Recorded bool
	// Chain starts with the certificate. A record alone has none.
	Chain []*x509.Certificate
}

// Describe makes up a record for the first certificate of a chain.
func Describe(namespace string, chain []*x509.Certificate) Known {
	return Known{Chain: chain, IssuedCertificate: inventory.NewRecord(namespace, v1alpha1.IssuedCertificateSpec{Namespace: namespace}, chain[0].Raw, time.Time{})}
}

// CertificateName is empty if no Certificate is known to have asked for it.
func (k Known) CertificateName() string {
	if k.Spec.Certificate == nil {
		return ""
	}
	return k.Spec.Certificate.Name
}

// Holder names what asked for the certificate: its Certificate, or else its request.
func (k Known) Holder() string { return cmp.Or(k.CertificateName(), k.Spec.RequestRef.Name) }

// IsFrom reports whether the certificate is an issuer's. A reference without a kind names either.
func (k Known) IsFrom(issuer v1alpha1.IssuerRef) bool {
	ref := k.Spec.IssuerRef
	return ref.Name == issuer.Name && cmp.Or(issuer.Kind, ref.Kind) == ref.Kind
}

// Inventory is the certificates that were requested in one namespace, or in all.
type Inventory struct {
	Certificates []Known
	// Hidden is true if the user may not read all the records. CertificateRequests then stand in for the rest.
	Hidden bool

	cluster   *kube.Cluster
	namespace string
}

// Read reads the records that keep accepts. An empty namespace means all.
func Read(ctx context.Context, cluster *kube.Cluster, namespace string, keep func(Known) bool) (*Inventory, error) {
	i := &Inventory{cluster: cluster, namespace: namespace}
	err := i.readRecords(ctx, metav1.NamespaceAll, keep)
	if !apierrors.IsForbidden(err) {
		return i, err
	}
	i.Hidden = namespace == ""
	for _, home := range homes(ctx, cluster) {
		if err := i.readRecords(ctx, home, keep); apierrors.IsForbidden(err) {
			i.Hidden = true
		} else if err != nil {
			return nil, err
		}
	}
	if !i.Hidden {
		return i, nil
	}
	return i, i.addRequests(ctx, keep)
}

// homes are where the namespace's records may be: a CMPIssuer's in it, and a cluster issuer's in the release's.
func homes(ctx context.Context, cluster *kube.Cluster) []string {
	return slices.Compact([]string{cluster.Namespace, cluster.ReleaseNamespace(ctx)})
}

// Find returns a certificate's record, if there is one that the namespace may revoke. Otherwise hidden
// tells whether there may be one that the user cannot read.
func Find(ctx context.Context, cluster *kube.Cluster, certificate Known) (record *v1alpha1.IssuedCertificate, hidden bool, _ error) {
	spec := &certificate.Spec
	for _, home := range homes(ctx, cluster) {
		record = &v1alpha1.IssuedCertificate{}
		switch err := cluster.Client.Get(ctx, client.ObjectKey{Namespace: home, Name: inventory.Name(spec.SerialNumber, spec.Fingerprint)}, record); {
		case apierrors.IsForbidden(err):
			hidden = true
		case client.IgnoreNotFound(err) != nil:
			return nil, false, err
		case record.Spec.Fingerprint == spec.Fingerprint && (home == cluster.Namespace || record.Spec.Namespace == cluster.Namespace):
			return record, false, nil
		}
	}
	return nil, hidden, nil
}

func (i *Inventory) readRecords(ctx context.Context, home string, keep func(Known) bool) error {
	options := []client.ListOption{client.InNamespace(home)}
	if i.namespace != "" {
		options = append(options, client.MatchingLabels{v1alpha1.NamespaceLabel: i.namespace})
	}
	err := kube.EachPage(ctx, i.cluster, func(page *v1alpha1.IssuedCertificateList) {
		for _, record := range page.Items {
			record.ObjectMeta = metav1.ObjectMeta{Namespace: record.Namespace, Name: record.Name}
			if known := (Known{IssuedCertificate: &record, Recorded: true}); cmp.Or(i.namespace, record.Spec.Namespace) == record.Spec.Namespace && keep(known) {
				i.Certificates = append(i.Certificates, known)
			}
		}
	}, options...)
	return client.IgnoreNotFound(err) // A release without this kind has no records.
}

// addRequests gives a tenant, who may not read a cluster issuer's records, what their own namespace shows.
func (i *Inventory) addRequests(ctx context.Context, keep func(Known) bool) error {
	listed := map[string]bool{}
	for _, known := range i.Certificates {
		listed[known.Spec.Fingerprint] = true
	}
	namespace := cmp.Or(i.namespace, i.cluster.Namespace)
	revocations, err := ReadRevocations(ctx, i.cluster, namespace)
	if err != nil {
		return err
	}
	return kube.UnlessForbidden(kube.EachPage(ctx, i.cluster, func(page *cmapi.CertificateRequestList) {
		for _, request := range page.Items {
			if known, ok := describeRequest(&request); ok && !listed[known.Spec.Fingerprint] && keep(known) {
				known.Status.Revoked = revocations.Of(known, known.CertificateName())
				i.Certificates, listed[known.Spec.Fingerprint] = append(i.Certificates, known), true
			}
		}
	}, client.InNamespace(namespace)))
}

func describeRequest(request *cmapi.CertificateRequest) (known Known, issued bool) {
	chain, err := keyfile.Certificates(request.Status.Certificate)
	if err != nil || request.Spec.IssuerRef.Group != v1alpha1.Group {
		return known, false
	}
	known = Describe(request.Namespace, chain)
	spec := &known.Spec
	spec.IssuerRef = v1alpha1.IssuerRef{Kind: request.Spec.IssuerRef.Kind, Name: request.Spec.IssuerRef.Name}
	spec.RequestRef, spec.Requester = v1alpha1.ObjectRef{Kind: cmapi.CertificateRequestKind, Name: request.Name}, request.Spec.Username
	if claim := workload.ClaimOf(request); claim.Owner != nil {
		spec.Certificate = &v1alpha1.CertificateRef{Name: claim.Owner.Name, UID: claim.Owner.UID, Revision: int32(claim.Revision)} //nolint:gosec // It is only shown.
	}
	return known, true
}
