package inventory

import (
	"crypto/x509"
	"encoding/json"
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

func TestWhateverACASendsMakesASmallRecord(t *testing.T) {
	ca := testca.New(testca.Options{})
	mint := func(edit func(*x509.Certificate)) []byte {
		return ca.NewClient("web", testca.ECDSA, edit).Certificate().Raw
	}
	for name, c := range map[string]struct {
		der       []byte
		revocable bool
	}{
		"3,000 names": {mint(func(c *x509.Certificate) {
			for i := range 3000 {
				c.DNSNames = append(c.DNSNames, fmt.Sprintf("host-%d.example.com", i))
			}
		}), true},
		"a long subject":   {mint(func(c *x509.Certificate) { c.Subject.CommonName = strings.Repeat("\x1b[2J", 9000) }), true},
		"a serial of zero": {mint(func(c *x509.Certificate) { c.SerialNumber = new(big.Int) }), true},
		"a long serial":    {mint(func(c *x509.Certificate) { c.SerialNumber = new(big.Int).Lsh(big.NewInt(1), 4000) }), false},
		"no certificate":   {[]byte{0x30, 0}, false},
	} {
		record := NewRecord("a", v1alpha1.IssuedCertificateSpec{}, c.der, time.Now())
		encoded, err := json.Marshal(record)
		if err != nil || len(encoded) > 8<<10 || strings.Contains(record.Spec.Subject, "\x1b") || len(validation.IsDNS1123Subdomain(record.Name)) > 0 {
			t.Errorf("%s: the record %q takes %d bytes: %v", name, record.Name, len(encoded), err)
		}
		if _, ok := CertID(record); ok != c.revocable {
			t.Errorf("%s: a request can name it: %t", name, ok)
		}
	}
}
