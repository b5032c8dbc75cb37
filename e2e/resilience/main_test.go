// Package resilience kills, restarts and overloads the controller. Its tests disturb the whole
// sandbox, so they run one after another.
package resilience

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/signer/inventory"
)

var cluster harness.Cluster

func TestMain(m *testing.M) {
	harness.Timeout = 5 * time.Minute
	// Without a Lease, a killed controller's successor need not wait for it to run out.
	harness.Main(m, &cluster, sandbox.Options{ControllerArgs: []string{"--leader-elect=false"}})
}

type middleware = func(http.Handler) http.Handler

// restartThrough puts the middleware between the controller and the API server until the test ends.
func restartThrough(ns *harness.Namespace, through middleware, args ...string) (options []sandbox.StartOption) {
	proxy, err := cluster.NewProxy(through)
	ns.Must(err)
	options = []sandbox.StartOption{sandbox.Through(proxy), sandbox.WithArgs(args...)}
	ns.Must(cluster.Controller.Restart(ns.T.Context(), options...))
	ns.T.Cleanup(func() {
		cluster.Controller.Kill()
		proxy.Close()
		ns.Must(cluster.Controller.Start(context.WithoutCancel(ns.T.Context())))
	})
	return options
}

// A write is one of the controller's writes for a request.
type write string

const (
	saveTransaction write = "save"
	saveRecord      write = "record"
	reportPending   write = "pending"
	reportOutcome   write = "outcome"
)

// writeIn says which write an API request is, and for which CertificateRequest. It is "" for any other.
func writeIn(r *http.Request) (kind write, request string) {
	if r.Method == http.MethodGet {
		return "", ""
	}
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	var transaction v1alpha1.CMPTransaction
	var record v1alpha1.IssuedCertificate
	var cr cmapi.CertificateRequest
	switch {
	case strings.Contains(r.URL.Path, "/issuedcertificates") && json.Unmarshal(body, &record) == nil:
		return saveRecord, record.Spec.RequestRef.Name
	case strings.Contains(r.URL.Path, "/cmptransactions") && json.Unmarshal(body, &transaction) == nil:
		return saveTransaction, transaction.Spec.RequestRef.Name
	case !strings.Contains(r.URL.Path, "/certificaterequests/") || json.Unmarshal(body, &cr) != nil:
		return "", ""
	case isFinal(&cr):
		return reportOutcome, cr.Name
	}
	return reportPending, cr.Name
}

// applyUnheard lets the API server act on a request whose response the controller will not get.
func applyUnheard(next http.Handler, r *http.Request) {
	next.ServeHTTP(httptest.NewRecorder(), r.WithContext(context.WithoutCancel(r.Context())))
}

func readyOf(request *cmapi.CertificateRequest) cmapi.CertificateRequestCondition {
	if ready := apiutil.GetCertificateRequestCondition(request, cmapi.CertificateRequestConditionReady); ready != nil {
		return *ready
	}
	return cmapi.CertificateRequestCondition{}
}

func isFinal(request *cmapi.CertificateRequest) bool {
	reason := readyOf(request).Reason
	return reason != "" && reason != cmapi.CertificateRequestReasonPending
}

func isUnknown(request *cmapi.CertificateRequest) bool {
	return strings.HasPrefix(readyOf(request).Message, "OutcomeUnknown: outcome unknown")
}

// awaitFinal waits until the namespace has n requests, all issued or failed, and returns them by name.
func awaitFinal(ns *harness.Namespace, n int) map[string]*cmapi.CertificateRequest {
	ns.T.Helper()
	requests := map[string]*cmapi.CertificateRequest{}
	ns.Eventually(func() error {
		var list cmapi.CertificateRequestList
		ns.Must(cluster.Client.List(ns.T.Context(), &list, client.InNamespace(ns.Name)))
		var open []string
		for i := range list.Items {
			request := &list.Items[i]
			if requests[request.Name] = request; !isFinal(request) {
				open = append(open, request.Name+": "+readyOf(request).Message)
			}
		}
		if len(open) == 0 && len(requests) == n {
			return nil
		}
		time.Sleep(time.Duration(n) * time.Millisecond) // A long list is costly.
		return &stuckError{seen: len(requests), want: n, open: open}
	})
	return requests
}

type stuckError struct {
	seen, want int
	open       []string
}

func (e *stuckError) Error() string {
	return fmt.Sprintf("%d of %d requests exist, and %d are open: %q", e.seen, e.want, len(e.open), e.open[:min(len(e.open), 10)])
}

// renew does what cmctl renew does, without the harness's pause.
func renew(ns *harness.Namespace, certificate *harness.Certificate) {
	ns.UpdateStatus(certificate.Certificate, func() {
		apiutil.SetCertificateCondition(certificate.Certificate, certificate.Generation, cmapi.CertificateConditionIssuing,
			cmmeta.ConditionTrue, "ManuallyTriggered", "by a test")
	})
}

// audit holds a finished request against the CA's ledger and its transaction.
func audit(ns *harness.Namespace, ca *harness.CA, request *cmapi.CertificateRequest) {
	t := ns.T
	t.Helper()
	csr, err := pki.DecodeX509CertificateRequestBytes(request.Spec.Request)
	ns.Must(err)
	var accepted []testca.Certificate
	for _, certificate := range ca.Ledger.CertificatesFor(csr.PublicKey) {
		if certificate.State.Accepted() {
			accepted = append(accepted, certificate)
		}
	}
	if len(accepted) > 1 {
		t.Errorf("%s has %d confirmed certificates", request.Name, len(accepted))
	}
	transaction := &v1alpha1.CMPTransaction{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: string(request.UID)}}
	ns.Get(transaction)
	saved := transaction.Status.Chain
	if len(transaction.Status.Request) > 0 {
		t.Errorf("%s is finished, but its transaction still holds a request that could be replayed", request.Name)
	}

	if ready := readyOf(request); ready.Status != cmmeta.ConditionTrue {
		if len(saved) > 0 {
			t.Errorf("%s lost its saved certificate: %s", request.Name, ready.Message)
		}
		if !isUnknown(request) || !strings.Contains(ready.Message, transaction.Status.TransactionID) || request.Status.FailureTime == nil {
			t.Errorf("%s failed, and not as an unknown outcome with its transaction ID and failureTime: %s", request.Name, ready.Message)
		}
		return
	}
	leaf, err := pki.DecodeX509CertificateBytes(request.Status.Certificate)
	ns.Must(err)
	if len(saved) > 0 && !bytes.Equal(saved[0], leaf.Raw) {
		t.Errorf("%s got another certificate than the saved one", request.Name)
	}
	if len(accepted) == 0 {
		ns.WaitEvent(request, "Unconfirmed")
	} else if !accepted[0].Equal(leaf) {
		t.Errorf("%s got another certificate than the confirmed one", request.Name)
	}
}

// auditInventory holds the records against the CAs' ledgers. A certificate may lack one only if it was
// neither confirmed by us nor delivered, lost says that its response was, and a transaction has its ID.
func auditInventory(ns *harness.Namespace, lost func(transactionID string) bool, cas ...*harness.CA) {
	ns.T.Helper()
	known, confirmed := map[string]bool{}, map[string]bool{}
	for _, transaction := range ns.Transactions() {
		known[transaction.Status.TransactionID] = true
	}
	excused := ns.WantInventoryOf(func(id string) bool { return known[id] && lost(id) }, cas...)
	for _, ca := range cas {
		for _, issued := range ca.Ledger.Certificates() {
			if issued.State == testca.Confirmed {
				confirmed[inventory.Fingerprint(issued.Raw)] = true
			}
		}
	}
	var requests cmapi.CertificateRequestList
	ns.Must(cluster.Client.List(ns.T.Context(), &requests, client.InNamespace(ns.Name)))
	for _, request := range requests.Items {
		if leaf, err := pki.DecodeX509CertificateBytes(request.Status.Certificate); err == nil {
			confirmed[inventory.Fingerprint(leaf.Raw)] = true
		}
	}
	records := ns.Records()
	for _, record := range records {
		if record.Status.Undelivered == nil {
			delete(confirmed, record.Spec.Fingerprint)
		}
	}
	if len(confirmed) > 0 {
		ns.T.Errorf("%d confirmed or delivered certificates have no record, or one that calls them undelivered", len(confirmed))
	}
	ns.T.Logf("%d records; %d certificates have none, because their response was lost", len(records), excused)
}
