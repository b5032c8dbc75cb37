package harness

import (
	"crypto/x509"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/inventory"
)

// Inventory records each certificate.
func Inventory(spec *v1alpha1.IssuerSpec) { spec.Inventory = &v1alpha1.Inventory{} }

// Revoking revokes automatically in these cases, or in all three.
func Revoking(gracePeriod v1alpha1.Duration, when ...v1alpha1.RevocationCase) SpecEdit {
	if when == nil {
		when = []v1alpha1.RevocationCase{v1alpha1.CaseUndelivered, v1alpha1.CaseReplaced, v1alpha1.CaseDeleted}
	}
	return func(spec *v1alpha1.IssuerSpec) {
		spec.Revocation = &v1alpha1.AutomaticRevocation{When: when, GracePeriod: gracePeriod}
	}
}

// Records lists the IssuedCertificates of the namespace's requests, wherever they live.
func (ns *Namespace) Records() []v1alpha1.IssuedCertificate {
	ns.T.Helper()
	var list v1alpha1.IssuedCertificateList
	ns.Must(ns.Cluster.Client.List(ns.T.Context(), &list, client.MatchingLabels{v1alpha1.NamespaceLabel: ns.Name}))
	return slices.DeleteFunc(list.Items, func(record v1alpha1.IssuedCertificate) bool { return record.Spec.Namespace != ns.Name })
}

// Record returns a certificate's IssuedCertificate, and fails if it has none.
func (ns *Namespace) Record(certificate *x509.Certificate) *v1alpha1.IssuedCertificate {
	ns.T.Helper()
	for _, record := range ns.Records() {
		if record.Spec.Fingerprint == inventory.Fingerprint(certificate.Raw) {
			return &record
		}
	}
	ns.T.Fatalf("certificate %s has no record", pkicmp.SerialOf(certificate.Raw))
	return nil
}

// WantInventoryOf requires that the namespace's records are exactly the certificates in the CAs' ledgers.
// lost, if set, reports whether a response of a transaction never reached a controller that lived to write it
// down. It returns how many certificates that excuses.
func (ns *Namespace) WantInventoryOf(lost func(transactionID string) bool, cas ...*CA) (excused int) {
	ns.T.Helper()
	records := map[string]v1alpha1.IssuedCertificateSpec{}
	for _, record := range ns.Records() {
		records[record.Spec.Fingerprint] = record.Spec
	}
	for _, ca := range cas {
		for _, issued := range ca.Ledger.Certificates() {
			fingerprint, serial := inventory.Fingerprint(issued.Raw), pkicmp.SerialOf(issued.Raw)
			switch record, ok := records[fingerprint]; {
			case !ok && lost != nil && lost(issued.TransactionID):
				excused++
			case !ok:
				ns.T.Errorf("certificate %s for %q, %s in transaction %s, has no record", serial, issued.DNSNames, issued.State, issued.TransactionID)
			case record.SerialNumber != serial || record.TransactionID != issued.TransactionID || !record.NotAfter.Time.Equal(issued.NotAfter):
				ns.T.Errorf("certificate %s of transaction %s is recorded as %+v", serial, issued.TransactionID, record)
			}
			delete(records, fingerprint)
		}
	}
	for _, record := range records {
		ns.T.Errorf("no CA has issued the recorded certificate %s", record.SerialNumber)
	}
	return excused
}

// IsRevoked asks the ledger.
func (ca *CA) IsRevoked(certificate *x509.Certificate) bool {
	entry, _ := ca.Ledger.Certificate(certificate)
	return entry.Revoked
}

// Revocation is a CMPRevocation. Give a client the embedded one.
type Revocation struct {
	*v1alpha1.CMPRevocation
	ns *Namespace
}

// Revoke creates a CMPRevocation for a certificate, with the reason keyCompromise.
func (ns *Namespace) Revoke(certificate *x509.Certificate, edits ...func(*v1alpha1.CMPRevocation)) *Revocation {
	ns.T.Helper()
	revocation := &v1alpha1.CMPRevocation{
		ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, GenerateName: "revocation-"},
		Spec:       v1alpha1.RevocationSpec{SerialNumber: pkicmp.SerialOf(certificate.Raw), Reason: v1alpha1.ReasonKeyCompromise},
	}
	for _, edit := range edits {
		edit(revocation)
	}
	ns.Create(revocation)
	return &Revocation{CMPRevocation: revocation, ns: ns}
}

// Wait waits for the phase, the reason and each of the texts in the message, and returns that message.
func (r *Revocation) Wait(phase v1alpha1.RevocationPhase, reason string, texts ...string) (message string) {
	r.ns.T.Helper()
	r.ns.Eventually(func() error {
		r.ns.Get(r.CMPRevocation)
		c := meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionRevoked)
		if c == nil || r.Status.Phase != phase || !says(c.Reason, c.Message, reason, texts) {
			return fmt.Errorf("want %s with reason %s and %q; the revocation is %q: %+v", phase, reason, texts, r.Status.Phase, c)
		}
		message = c.Message
		return nil
	})
	return message
}

// WaitRevoked waits until the CA has revoked the certificate at this request.
func (r *Revocation) WaitRevoked() *Revocation {
	r.ns.T.Helper()
	r.Wait(v1alpha1.RevocationRevoked, "Revoked")
	return r
}
