package resilience

import (
	"fmt"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
)

func TestABurstOfCertificatesCostsOneEnrollmentForEachRequest(t *testing.T) {
	const n = 100
	ns := cluster.Namespace(t)
	ca := ns.CA()
	issuer := ns.Issuer(ca)
	var certificates []*harness.Certificate
	for i := range n {
		certificates = append(certificates, issuer.Certificate(fmt.Sprint("web-", i)))
	}
	for _, certificate := range certificates {
		certificate.WaitRevision(1)
	}
	ca.WantOneCertificateForEachRequest()

	enrollments := map[string]int{}
	for _, enrollment := range ca.Ledger.Enrollments() {
		enrollments[string(enrollment.RequestedKey())]++
		if messages := len(ca.Ledger.Transaction(enrollment.TransactionID)); messages > 2 {
			t.Errorf("transaction %s took %d messages", enrollment.TransactionID, messages)
		}
	}
	requests := ns.RequestsByKey()
	for key, sent := range enrollments {
		if sent > len(requests[key]) {
			t.Errorf("one key was enrolled %d times for %d requests", sent, len(requests[key]))
		}
	}
}
