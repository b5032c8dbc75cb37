package suite

import (
	"bytes"
	"crypto/x509"
	"reflect"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
	"k8s.io/utils/ptr"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

func TestNamesAndUsagesReachTheCAByteForByte(t *testing.T) {
	literal := func(subject string) func(*cmapi.CertificateSpec) {
		return func(spec *cmapi.CertificateSpec) { spec.CommonName, spec.LiteralSubject = "", subject }
	}
	harness.Each(t, &cluster, map[string]func(*cmapi.CertificateSpec){
		"several OUs in one RDN": func(spec *cmapi.CertificateSpec) {
			spec.Subject = &cmapi.X509Subject{OrganizationalUnits: []string{"West", "East"}, Countries: []string{"DE"}, SerialNumber: "42"}
		},
		"repeated OUs":     literal("CN=web.example.com,OU=West,OU=East,OU=West,DC=example,DC=com"),
		"multi-valued RDN": literal(`CN=web.example.com+UID=7,O=Example\, Inc.`),
		"unusual order":    literal("O=Example,CN=web.example.com,C=DE"),
		"non-ASCII":        literal("CN=Müller 東京 🔐,L=Łódź,O=Société Générale"),
		"empty subject":    func(spec *cmapi.CertificateSpec) { spec.CommonName = "" },
		"only an otherName": func(spec *cmapi.CertificateSpec) {
			spec.CommonName, spec.DNSNames = "", nil
			spec.OtherNames = []cmapi.OtherName{{OID: "1.3.6.1.4.1.311.20.2.3", UTF8Value: "web@example.com"}}
		},
		"every kind of SAN": func(spec *cmapi.CertificateSpec) {
			spec.DNSNames = []string{"WWW.Example.com", "*.example.com", "xn--mller-kva.example.com"}
			spec.IPAddresses = []string{"192.0.2.7", "2001:db8::7"}
			spec.URIs, spec.EmailAddresses = []string{"spiffe://example.com/ns/web"}, []string{"Web@Example.com"}
			spec.OtherNames = []cmapi.OtherName{{OID: "1.3.6.1.4.1.311.20.2.3", UTF8Value: "müller@example.com"}}
		},
		"usages": func(spec *cmapi.CertificateSpec) {
			spec.Usages = []cmapi.KeyUsage{cmapi.UsageDigitalSignature, cmapi.UsageKeyAgreement, cmapi.UsageClientAuth, cmapi.UsageServerAuth, cmapi.UsageIPsecTunnel}
		},
	}, func(t *testing.T, ns *harness.Namespace, name func(*cmapi.CertificateSpec)) {
		ca := ns.CA()
		issuer := ns.Issuer(ca, harness.IR)
		certificate := issuer.Certificate("web", func(c *cmapi.Certificate) { name(&c.Spec) })
		// WaitRevision would verify the chain, and crypto/x509 refuses a critical SAN of only an otherName.
		await := func(revision int) {
			ns.Await("the next revision", func() bool {
				ns.Get(certificate.Certificate)
				return ptr.Deref(certificate.Status.Revision, 0) == revision
			})
		}
		await(1)
		certificate.Renew()
		await(2)
		issuer.Edit(func(spec *v1alpha1.IssuerSpec) { spec.Protocol.Renewal = v1alpha1.OperationP10CR })
		issuer.WaitReady()
		certificate.Renew()
		await(3)
		ca.WantMessages("ir certConf kur certConf p10cr certConf")

		for i, message := range ca.Ledger.Enrollments() {
			csr, err := pki.DecodeX509CertificateRequestBytes(certificate.Request(i + 1).Spec.Request)
			ns.Must(err)
			if forwarded, ok := message.Request.Body.(*pkicmp.PKCS10); ok {
				if !bytes.Equal(forwarded.DER, csr.Raw) {
					t.Error("the p10cr does not hold the CSR")
				}
				continue
			}
			template := harness.CRMFOf(message).Template
			if !bytes.Equal(template.Subject, csr.RawSubject) || !bytes.Equal(template.PublicKey, csr.RawSubjectPublicKeyInfo) {
				t.Errorf("the %s has subject %x or another key, want %x", message.Type, []byte(template.Subject), csr.RawSubject)
			}
			// The exception is cert-manager's default of keyEncipherment, which an ECDSA key cannot have.
			for i, extension := range csr.Extensions {
				if extension.Id.Equal(pki.OIDExtensionKeyUsage) && len(certificate.Spec.Usages) == 0 {
					csr.Extensions[i], err = pki.MarshalKeyUsage(x509.KeyUsageDigitalSignature)
					ns.Must(err)
				}
			}
			if !reflect.DeepEqual(template.Extensions, csr.Extensions) {
				t.Errorf("the %s has the extensions %v, want %v", message.Type, template.Extensions, csr.Extensions)
			}
		}
	})
}
