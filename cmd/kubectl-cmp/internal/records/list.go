package records

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
	"github.com/cmp-issuer/cmp-issuer/signer/inventory"
)

// List is the result of kubectl cmp list. Its text is safe to print.
type List struct {
	Certificates []Row `json:"certificates"`
	// Notes say what the list lacks.
	Notes []string `json:"notes,omitempty"`

	allNamespaces bool
}

// Row is one certificate.
type Row struct {
	Namespace   string          `json:"namespace,omitempty"`
	Certificate string          `json:"certificate,omitempty"`
	Revision    int32           `json:"revision,omitempty"`
	Secret      string          `json:"secret,omitempty"`
	State       inventory.State `json:"state"`

	Serial      string    `json:"serial"`
	Subject     string    `json:"subject,omitempty"`
	AltNames    []string  `json:"altNames,omitempty"`
	NotBefore   time.Time `json:"notBefore"`
	NotAfter    time.Time `json:"notAfter"`
	CA          string    `json:"ca,omitempty"`
	Fingerprint string    `json:"fingerprint"`

	IssuerKind    string `json:"issuerKind"`
	Issuer        string `json:"issuer"`
	Request       string `json:"request"`
	Requester     string `json:"requester,omitempty"`
	Operation     string `json:"operation,omitempty"`
	TransactionID string `json:"transactionID,omitempty"`
	// RecordedAt is absent if the row is taken from a CertificateRequest.
	RecordedAt time.Time `json:"recordedAt,omitzero"`

	Undelivered      string    `json:"undelivered,omitempty"`
	RevokedAt        time.Time `json:"revokedAt,omitzero"`
	RevocationReason string    `json:"revocationReason,omitempty"`
	// RevokedBy is the CMPRevocation.
	RevokedBy string `json:"revokedBy,omitempty"`
}

// NewList lists the certificates of a namespace, or with none of all.
func NewList(ctx context.Context, cluster *kube.Cluster, namespace string, filter Filter, now time.Time) (*List, error) {
	found, err := Read(ctx, cluster, namespace, filter.keeps)
	if err != nil {
		return nil, err
	}
	states, notes, err := found.states(ctx, now)
	if err != nil {
		return nil, err
	}
	list := &List{Certificates: make([]Row, 0, len(states)), allNamespaces: namespace == ""}
	for n, state := range states {
		if len(filter.States) == 0 || slices.Contains(filter.States, state) {
			list.Certificates = append(list.Certificates, rowOf(found.Certificates[n], state))
		}
	}
	slices.SortFunc(list.Certificates, func(a, b Row) int {
		if order := cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.name(), b.name())); order != 0 {
			return order
		}
		return cmp.Or(a.NotBefore.Compare(b.NotBefore), cmp.Compare(a.Revision, b.Revision), strings.Compare(a.Serial, b.Serial))
	})
	if found.Hidden {
		list.Notes = append(list.Notes, "you may not read every record, so of the others this shows only those that still have a CertificateRequest in namespace "+
			cluster.Namespace+"; an administrator can list them all")
	}
	without, err := issuersWithoutInventory(ctx, cluster, namespace, filter.Issuer)
	if len(without) > 0 {
		const most = 10
		if len(without) > most {
			without = append(without[:most], fmt.Sprint(len(without)-most, " more"))
		}
		list.Notes = append(list.Notes, screen.Text("no certificates are recorded for "+screen.List(without)+"; set inventory: {} in an issuer's spec to begin"))
	}
	list.Notes = append(list.Notes, notes...)
	return list, err
}

// issuersWithoutInventory keeps an auditor from taking a short list for a whole one.
func issuersWithoutInventory(ctx context.Context, cluster *kube.Cluster, namespace string, only v1alpha1.IssuerRef) (names []string, _ error) {
	note := func(issuer v1alpha1.Issuer) {
		asked := cmp.Or(only.Name, issuer.GetName()) == issuer.GetName() && cmp.Or(only.Kind, issuer.IssuerKind()) == issuer.IssuerKind()
		if asked && !issuer.GetSpec().KeepsInventory() {
			names = append(names, kube.Describe(issuer))
		}
	}
	sharedErr := kube.EachPage(ctx, cluster, func(page *v1alpha1.CMPClusterIssuerList) {
		for n := range page.Items {
			note(&page.Items[n])
		}
	})
	ownErr := kube.EachPage(ctx, cluster, func(page *v1alpha1.CMPIssuerList) {
		for n := range page.Items {
			note(&page.Items[n])
		}
	}, client.InNamespace(namespace))
	return names, errors.Join(kube.UnlessForbidden(sharedErr), kube.UnlessForbidden(ownErr))
}

func rowOf(known Known, state inventory.State) Row {
	spec, text := &known.Spec, screen.Text
	row := Row{
		Namespace: text(spec.Namespace), State: state, Serial: text(spec.SerialNumber), Subject: text(spec.Subject),
		NotBefore: spec.NotBefore.UTC(), NotAfter: spec.NotAfter.UTC(), CA: text(spec.CA), Fingerprint: text(spec.Fingerprint),
		IssuerKind: text(spec.IssuerRef.Kind), Issuer: text(spec.IssuerRef.Name), Request: text(spec.RequestRef.Name), Requester: text(spec.Requester),
		Operation: text(string(spec.Operation)), TransactionID: text(spec.TransactionID), RecordedAt: spec.RecordedAt.UTC(),
	}
	for _, name := range spec.AltNames {
		row.AltNames = append(row.AltNames, text(name))
	}
	if ref := spec.Certificate; ref != nil {
		row.Certificate, row.Revision, row.Secret = text(ref.Name), ref.Revision, text(ref.SecretName)
	}
	if undelivered := known.Status.Undelivered; undelivered != nil {
		row.Undelivered = text(string(undelivered.Reason))
	}
	if revoked := known.Status.Revoked; revoked != nil {
		row.RevokedAt, row.RevocationReason, row.RevokedBy = revoked.Time.UTC(), text(string(revoked.Reason)), text(revoked.By)
	}
	return row
}

func (r *Row) name() string { return cmp.Or(r.Certificate, r.Request) }
