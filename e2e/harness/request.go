package harness

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// Request is a CertificateRequest. Give a client the embedded CertificateRequest.
type Request struct {
	*cmapi.CertificateRequest
	// Key is nil for a request that cert-manager made.
	Key crypto.Signer

	ns *Namespace
}

// CSR is a PEM request for the key.
func (ns *Namespace) CSR(key crypto.Signer, template *x509.CertificateRequest) []byte {
	ns.T.Helper()
	der, err := x509.CreateCertificateRequest(rand.Reader, template, key)
	ns.Must(err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})
}

// Request creates a request that no Certificate owns, for NAME.example.com and a fresh ECDSA key.
// cert-manager approves it.
func (i *Issuer) Request(name string, edits ...func(*Request)) *Request {
	i.ns.T.Helper()
	key, host := testca.ECDSA.Generate(), name+".example.com"
	r := &Request{Key: key, ns: i.ns, CertificateRequest: &cmapi.CertificateRequest{
		ObjectMeta: i.ns.Meta(name),
		Spec: cmapi.CertificateRequestSpec{
			IssuerRef: i.Ref(),
			Request:   i.ns.CSR(key, &x509.CertificateRequest{Subject: pkix.Name{CommonName: host}, DNSNames: []string{host}}),
		},
	}}
	for _, edit := range edits {
		edit(r)
	}
	i.ns.Create(r.CertificateRequest)
	return r
}

// Decide sets the condition Approved or Denied. It comes too late while cert-manager's approver runs.
func (r *Request) Decide(decision cmapi.CertificateRequestConditionType) {
	r.ns.T.Helper()
	r.ns.UpdateStatus(r.CertificateRequest, func() {
		apiutil.SetCertificateRequestCondition(r.CertificateRequest, decision, cmmeta.ConditionTrue, "Test", "Decided by a test")
	})
}

// Ready reads the request again and returns its Ready condition, which is zero while there is none.
func (r *Request) Ready() cmapi.CertificateRequestCondition {
	r.ns.T.Helper()
	r.ns.Get(r.CertificateRequest)
	return r.readyAsRead()
}

func (r *Request) readyAsRead() cmapi.CertificateRequestCondition {
	if ready := apiutil.GetCertificateRequestCondition(r.CertificateRequest, cmapi.CertificateRequestConditionReady); ready != nil {
		return *ready
	}
	return cmapi.CertificateRequestCondition{}
}

// Wait waits until the Ready condition has the reason and each of the texts in its message, and
// returns that message. It fails at once if the request ends in another way.
func (r *Request) Wait(reason string, texts ...string) string {
	r.ns.T.Helper()
	var ready cmapi.CertificateRequestCondition
	r.ns.Eventually(func() error {
		// cert-manager replaces a request, under the same name, when it finds that it has staged a new key.
		if err := r.ns.TryGet(r.CertificateRequest); err != nil {
			return err
		}
		if ready = r.readyAsRead(); says(ready.Reason, ready.Message, reason, texts) {
			return nil
		}
		err := fmt.Errorf("request %s is %q: %s; want %q with %q", r.Name, ready.Reason, ready.Message, reason, texts)
		if ready.Reason != "" && ready.Reason != cmapi.CertificateRequestReasonPending {
			r.ns.T.Fatal(err)
		}
		return err
	})
	return ready.Message
}

// WaitPending is Wait for the reason Pending.
func (r *Request) WaitPending(texts ...string) string {
	r.ns.T.Helper()
	return r.Wait(cmapi.CertificateRequestReasonPending, texts...)
}

// WaitFailed is Wait for the reason Failed, which must come with a failureTime and no certificate.
func (r *Request) WaitFailed(texts ...string) string {
	r.ns.T.Helper()
	message := r.Wait(cmapi.CertificateRequestReasonFailed, texts...)
	if r.Status.FailureTime == nil || len(r.Status.Certificate) > 0 {
		r.ns.T.Errorf("request %s failed without a failureTime, or with a certificate", r.Name)
	}
	return message
}

// WaitIssued waits for the certificate, and verifies it as [Certificate.TLS] does.
func (r *Request) WaitIssued() *testca.Identity {
	r.ns.T.Helper()
	r.Wait(cmapi.CertificateRequestReasonIssued)
	identity, err := r.ns.verify(deliveryOf(r.CertificateRequest))
	r.ns.Must(err)
	identity.Key = r.Key
	return &identity
}

// Transaction reads the request's CMPTransaction, and is nil if there is none.
func (r *Request) Transaction() *v1alpha1.CMPTransaction {
	r.ns.T.Helper()
	tx := &v1alpha1.CMPTransaction{ObjectMeta: r.ns.Meta(string(r.UID))}
	err := r.ns.TryGet(tx)
	if apierrors.IsNotFound(err) {
		return nil
	}
	r.ns.Must(err)
	return tx
}

// WaitPhase waits until the request's CMPTransaction is in the phase.
func (r *Request) WaitPhase(phase v1alpha1.Phase) (tx *v1alpha1.CMPTransaction) {
	r.ns.T.Helper()
	r.ns.Await(fmt.Sprintf("the transaction of %s to be %s", r.Name, phase), func() bool {
		tx = r.Transaction()
		return tx != nil && tx.Status.Phase == phase
	})
	return tx
}
