package suite

import (
	"crypto/x509"
	"encoding/asn1"
	"fmt"
	"slices"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

var cmcRA = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 3, 28}

func withRAUsage(c *x509.Certificate) { c.UnknownExtKeyUsage = []asn1.ObjectIdentifier{cmcRA} }

func TestCertManagerRenewsTheRACredentialUnderLoad(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA()
	ca.Client = ca.NewClient("Cluster RA", testca.ECDSA, withRAUsage)
	issuer := ns.Issuer(ca, harness.IR, harness.Signature)
	credential := issuer.Certificate("ra", func(c *cmapi.Certificate) {
		c.Spec.SecretName, c.Spec.CommonName, c.Spec.DNSNames = issuer.Credentials.Name, "", nil
		c.Spec.LiteralSubject = ca.Client.Certificate().Subject.String()
	})
	var load []*harness.Certificate
	for revision := 1; revision <= 2; revision++ {
		credential.Renew()
		for range 4 {
			load = append(load, issuer.Certificate(fmt.Sprint("load-", len(load))))
		}
		if renewed := credential.WaitRevision(revision).Certificate(); !slices.ContainsFunc(renewed.UnknownExtKeyUsage, cmcRA.Equal) {
			t.Fatalf("revision %d lacks the RA usage", revision)
		}
	}
	for _, certificate := range load {
		certificate.WaitRevision(1)
	}
	for _, message := range ca.Ledger.Messages() {
		if message.Status().Status == pkicmp.Rejection {
			t.Errorf("the CA refused a %s: %s", message.Type, message.Status())
		}
	}
}

func TestCredentialsPage(t *testing.T) {
	t.Parallel()
	page := newTaskPage(t, "docs/credentials.md")
	ra := page.CA.NewClient("Cluster RA", testca.ECDSA, withRAUsage)
	page.File("ra.crt", ra.ChainPEM())
	page.File("ra.key", ra.KeyPEM())
	page.Run()
}
