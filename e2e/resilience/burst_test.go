package resilience

import (
	"fmt"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
)

func TestABurstOfCertificatesCostsOneEnrollmentEach(t *testing.T) {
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
	if stats := ca.Ledger.Stats(); stats.Certificates != n || stats.Messages != 2*n {
		t.Errorf("the CA issued %d certificates in %d messages for %d Certificates", stats.Certificates, stats.Messages, n)
	}
}
