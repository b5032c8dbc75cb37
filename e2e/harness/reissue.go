package harness

import (
	"bytes"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// On a busy machine cert-manager can act on a cache that lacks the Secret it has just written, and
// ask for a further revision, often for the same key, and may then replace that request. This is not
// the issuer's doing, so tests count certificates for each request, and not for each Certificate.

// staleCacheEvents are cert-manager's reasons for such a revision. The issuer writes no Secret, so it can cause neither.
var staleCacheEvents = []string{"Secret does not exist", "private key that does not match the current CertificateRequest"}

// WantOneCertificateForEachRequest requires that each request that this CA has served holds a confirmed
// certificate of its own, and that no key has more confirmed certificates than requests.
func (ca *CA) WantOneCertificateForEachRequest() {
	t := ca.ns.T
	t.Helper()
	confirmed := map[string]int{}
	for _, certificate := range ca.Ledger.Certificates() {
		if certificate.State.Accepted() {
			confirmed[string(certificate.RawSubjectPublicKeyInfo)]++
		}
	}
	requests := ca.ns.RequestsByKey() // After the ledger, so that no request is missing for being new.
	for key, n := range confirmed {
		if n > len(requests[key]) {
			t.Errorf("one key has %d confirmed certificates and %d requests", n, len(requests[key]))
		}
	}
	holders := map[string]string{}
	for _, sharing := range requests {
		for _, request := range sharing {
			certificate, ours := ca.certificateOf(&request)
			if !ours {
				continue
			}
			if other, shared := holders[string(certificate.Raw)]; shared {
				t.Errorf("requests %s and %s hold the same certificate", request.Name, other)
			}
			if holders[string(certificate.Raw)] = request.Name; !certificate.State.Accepted() {
				t.Errorf("request %s holds a certificate that is %s", request.Name, certificate.State)
			}
		}
	}
	if len(holders) == 0 {
		t.Error("no request holds a certificate of this CA")
	}
}

func (ca *CA) certificateOf(request *cmapi.CertificateRequest) (certificate testca.Certificate, ours bool) {
	leaf, err := pki.DecodeX509CertificateBytes(request.Status.Certificate)
	if err != nil {
		return certificate, false
	}
	return ca.Ledger.Certificate(leaf)
}

// needlessTransactions returns the IDs of those for a revision that cert-manager asked for on a stale
// cache, beyond the last one that the test has waited for.
func (ca *CA) needlessTransactions() (ids []string) {
	enrollments, requests := ca.Ledger.Enrollments(), ca.ns.RequestsByKey()
	for _, c := range ca.ns.certificates {
		var awaited testca.Certificate
		var laterKeys [][]byte
		last := c.awaited
		for key, sharing := range requests {
			for _, request := range sharing {
				switch revision := c.revisionOf(&request); {
				case revision == c.awaited && len(request.Status.Certificate) > 0:
					awaited, _ = ca.certificateOf(&request)
				case revision > c.awaited:
					laterKeys, last = append(laterKeys, []byte(key)), max(last, revision)
				}
			}
		}
		if awaited.Certificate == nil || len(laterKeys) == 0 || !c.wasReissuedOnAStaleCache(last-c.awaited) {
			continue
		}
		began := ca.Ledger.Transaction(awaited.TransactionID)[0].At
		for _, m := range enrollments {
			isLaterKey := slices.ContainsFunc(laterKeys, func(key []byte) bool { return bytes.Equal(key, m.RequestedKey()) })
			if isLaterKey && m.At.After(began) && m.TransactionID != awaited.TransactionID {
				ids = append(ids, m.TransactionID)
			}
		}
	}
	return ids
}

// replacedTransactions returns the IDs of those for a key that cert-manager replaced within one revision,
// which it does when its cache lacks the key that it has just staged.
func (ca *CA) replacedTransactions() (ids []string) {
	requests := ca.ns.RequestsByKey()
	for _, c := range ca.ns.certificates {
		live := map[int]string{}
		for key, sharing := range requests {
			for _, request := range sharing {
				if stored := request.DeepCopy(); ca.ns.TryGet(stored) == nil && stored.UID == request.UID {
					live[c.revisionOf(&request)] = key
				}
			}
		}
		delete(live, -1)
		for _, m := range ca.Ledger.Enrollments() {
			key := string(m.RequestedKey())
			isCurrent := func(request cmapi.CertificateRequest) bool {
				kept, known := live[c.revisionOf(&request)]
				return !known || kept == key
			}
			if len(requests[key]) > 0 && !slices.ContainsFunc(requests[key], isCurrent) {
				ids = append(ids, m.TransactionID)
			}
		}
	}
	return ids
}

// revisionOf is -1 for a request that is not this Certificate's.
func (c *Certificate) revisionOf(request *cmapi.CertificateRequest) int {
	revision, err := strconv.Atoi(request.Annotations[cmapi.CertificateRequestRevisionAnnotationKey])
	if err != nil || !metav1.IsControlledBy(request, c) {
		return -1
	}
	return revision
}

func (c *Certificate) wasReissuedOnAStaleCache(times int) bool {
	const eventDelay = 5 * time.Second
	err := wait.PollUntilContextTimeout(c.ns.T.Context(), longestPause, eventDelay, true, func(context.Context) (bool, error) {
		reissues := -1 // The first issuance also finds no Secret.
		for _, event := range c.ns.Events(c) {
			if slices.ContainsFunc(staleCacheEvents, func(text string) bool { return strings.Contains(event.Message, text) }) {
				reissues += int(event.Count)
			}
		}
		return reissues >= times, nil
	})
	return err == nil
}
