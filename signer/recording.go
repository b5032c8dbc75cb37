package signer

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/hex"
	"math"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/inventory"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

// Inventory keeps the IssuedCertificates. An error is a Problem, or the API server's.
type Inventory interface {
	// ClusterID tells this cluster's records from those of another's backup.
	ClusterID(ctx context.Context) types.UID
	// Reserve makes room for the record of a namespace's request.
	Reserve(ctx context.Context, namespace string, request types.UID) error
	// Keep writes a record, unless it has. After an error it keeps trying by itself.
	Keep(ctx context.Context, record *v1alpha1.IssuedCertificate) error
}

// Recorder puts a certificate in the inventory. undelivered is nil for one that may be delivered.
type Recorder func(ctx context.Context, certificate Sighting, undelivered *v1alpha1.Undelivered) error

// keepRecord records the certificate in a response before anything else is written, so that no crash
// leaves one saved but unrecorded. An error holds back its confirmation and its delivery, and nothing else.
func (m *Machine) keepRecord(ctx context.Context, event transaction.Event, before *transaction.State, action transaction.Action) error {
	if m.Recorder == nil {
		return nil
	}
	var err error
	if response, ok := event.(*transaction.Response); ok && response.CertificateDER != nil {
		err = m.recordAs(ctx, Sighting{Serial: response.Certificate.Serial, TransactionID: before.ID, DER: response.CertificateDER}, whyUndelivered(response))
	} else if !ok && m.lacksRecord(before) {
		err = m.recordHeld(ctx, before) // An earlier process may have failed to.
	}
	_, sends := action.(transaction.Send)
	_, delivers := action.(transaction.Deliver)
	switch {
	case !sends && !delivers, m.state.Phase != transaction.Issued, !m.lacksRecord(&m.state):
		return nil
	case err != nil:
		return err
	}
	return m.recordHeld(ctx, &m.state)
}

func (m *Machine) lacksRecord(state *transaction.State) bool {
	chain := state.Certificate.Chain
	return len(chain) > 0 && !bytes.Equal(m.recorded, chain[0])
}

func (m *Machine) recordHeld(ctx context.Context, state *transaction.State) error {
	return m.recordAs(ctx, Sighting{Serial: state.Certificate.Serial, TransactionID: state.ID, DER: state.Certificate.Chain[0]}, nil)
}

func (m *Machine) recordAs(ctx context.Context, certificate Sighting, undelivered *v1alpha1.Undelivered) error {
	err := m.Recorder(ctx, certificate, undelivered)
	if err == nil && undelivered == nil {
		m.recorded = certificate.DER
	}
	return err
}

func whyUndelivered(response *transaction.Response) *v1alpha1.Undelivered {
	switch {
	case response.Verification != transaction.Verified || response.Kind != transaction.Granted:
		return &v1alpha1.Undelivered{Reason: v1alpha1.UndeliveredUnverified, Message: "the response failed verification"}
	case response.Verdict.Refusal != "":
		return &v1alpha1.Undelivered{Reason: v1alpha1.UndeliveredRefused, Message: pkicmp.Plain(response.Verdict.Refusal, 500)}
	}
	return nil
}

// Tenant is the namespace that the request's record counts towards. It is empty for a Kubernetes CSR to a cluster issuer.
func (r *Request) Tenant() string {
	if r.Namespace != nil {
		return r.Namespace.Name
	}
	return r.Issuer.GetNamespace()
}

func (o *order) keepsInventory() bool {
	return o.signer.Inventory != nil && o.issuer.Spec.KeepsInventory()
}

func (o *order) reserveRecord(ctx context.Context) error {
	if !o.keepsInventory() {
		return nil
	}
	return o.signer.Inventory.Reserve(ctx, o.request.Tenant(), o.request.Owner.UID)
}

// recorder returns nil for an issuer without an inventory.
func (o *order) recorder() Recorder {
	if !o.keepsInventory() {
		return nil
	}
	return func(ctx context.Context, certificate Sighting, undelivered *v1alpha1.Undelivered) error {
		request, now := o.request, o.signer.Now()
		record := inventory.NewRecord(v1alpha1.SecretNamespace(request.Issuer, o.signer.Issuers.Namespace), v1alpha1.IssuedCertificateSpec{
			IssuerRef: v1alpha1.IssuerRef{Kind: request.Issuer.IssuerKind(), Name: request.Issuer.GetName()},
			Namespace: request.Tenant(), RequestRef: o.spec.RequestRef, Requester: request.Requester, Certificate: o.certificateRef(),
			Operation: o.spec.Operation, TransactionID: hex.EncodeToString(certificate.TransactionID), ClusterID: o.signer.Inventory.ClusterID(ctx),
		}, certificate.DER, now)
		if record.Status.Undelivered = undelivered; undelivered != nil {
			undelivered.Time = metav1.NewTime(now)
		}
		if inventory.Unverified(record) && !o.certifiesOurKey(certificate.DER) {
			return nil // Nothing ties it to this request. The log has its serial number.
		}
		return o.signer.Inventory.Keep(ctx, record)
	}
}

func (o *order) certificateRef() *v1alpha1.CertificateRef {
	claim := o.request.Claim
	if claim == nil || claim.Certificate == nil || claim.Certificate.UID != claim.Owner.UID || claim.Revision < 1 || claim.Revision > math.MaxInt32 {
		return nil
	}
	const longest = 253 // No Secret has a longer name.
	return &v1alpha1.CertificateRef{
		Name: claim.Owner.Name, UID: claim.Owner.UID, Revision: int32(claim.Revision), SecretName: pkicmp.Plain(claim.Certificate.Spec.SecretName, longest),
	}
}

func (o *order) certifiesOurKey(der []byte) bool {
	certificate, err := x509.ParseCertificate(der)
	return err == nil && o.csr != nil && keyfile.SameKey(o.csr.PublicKey, certificate.PublicKey)
}
