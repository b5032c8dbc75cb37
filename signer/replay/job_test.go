package replay

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"slices"
	"strings"
	"time"

	"github.com/cert-manager/cert-manager/pkg/util/pki"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/ca"
	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

// job is a transaction that starts from a captured request, since no private key was captured to make one with.
type job struct {
	*ca.Conversation
	order  *order
	server *server
}

func (*job) Lane() signer.Lane { return signer.Enrollment }

func (j *job) Begin(context.Context) (*v1alpha1.CMPTransaction, error) {
	operation := v1alpha1.Operation(strings.ToUpper(j.order.captured.Body.Type().String()))
	return &v1alpha1.CMPTransaction{Spec: v1alpha1.TransactionSpec{Operation: operation}}, nil
}

func (*job) Resume(*v1alpha1.CMPTransaction) error { return nil }

func (j *job) Env() *transaction.Env {
	header := &j.order.captured.Header
	settings := j.Route(transaction.Settings{
		ImplicitConfirm: header.ImplicitConfirm(), RAVerified: j.Facts.RAVerified,
		MaximumDuration: 24 * time.Hour, MinimumPollInterval: time.Second, MaximumPollInterval: 5 * time.Minute,
	})
	return &transaction.Env{Settings: settings, Now: j.Now(), NewID: header.TransactionID, NewNonce: j.server.nextNonce()}
}

// order asks for what the captured request did, and judges by the real policy.
type order struct {
	captured  *pkicmp.Message
	protector pkicmp.Protector
	rules     *policy.Rules
	request   policy.Request
	csr       *policy.CSR
	// raVerified and replaces are of a CRMF request.
	raVerified bool
	replaces   *x509.Certificate
}

func newOrder(captured *pkicmp.Message, protector pkicmp.Protector, rules *policy.Rules) *order {
	o := &order{captured: captured, protector: protector, rules: rules}
	asked := &x509.CertificateRequest{}
	switch body := captured.Body.(type) {
	case *pkicmp.PKCS10:
		asked = must(x509.ParseCertificateRequest(body.DER))
	case *pkicmp.CertRequests:
		template := body.Requests[0].Template
		asked.RawSubject, asked.Extensions, asked.PublicKey = template.Subject, template.Extensions, must(x509.ParsePKIXPublicKey(template.PublicKey))
		if o.raVerified = body.Requests[0].RAVerified; body.Kind == pkicmp.TypeKUR {
			o.replaces = protector.(*pkicmp.Signer).Chain[0]
		}
	}
	o.csr = &policy.CSR{CertificateRequest: asked, Names: policy.Identity{Subject: asked.RawSubject, AltNames: must(pkicmp.AltNames(asked.Extensions))}}
	for _, extension := range asked.Extensions {
		if extension.Id.Equal(pki.OIDExtensionExtendedKeyUsage) {
			o.request.Usages.Extended, _, _ = pki.UnmarshalExtKeyUsage(extension.Value)
		}
	}
	return o
}

func (o *order) Protector(context.Context) (pkicmp.Protector, error) { return o.protector, nil }

func (o *order) Body(time.Time) (pkicmp.Body, error) { return o.captured.Body, nil }

func (o *order) Judge(certificate *x509.Certificate, status pkicmp.StatusInfo, chain *trust.Chain) error {
	grant := policy.Grant{Certificate: certificate, Status: status, Chain: chain, Replaces: o.replaces}
	return o.rules.Judge(&o.request, o.csr, grant, o.captured.Header.Time)
}

func (o *order) facts(earlier []*x509.Certificate) ca.Facts {
	facts := ca.Facts{RAVerified: o.raVerified, Renewal: len(earlier) > 0, NoCommonName: len(o.csr.Names.Subject.Values("CN")) == 0}
	facts.CertProfile = o.captured.Header.CertProfile()
	if signer, ok := o.protector.(*pkicmp.Signer); ok {
		facts.OwnKey = slices.ContainsFunc(earlier, signer.Chain[0].Equal)
	}
	return facts
}

// signerOf has the request's certificates and another key. The replayed server checks no protection.
func signerOf(request *pkicmp.Message) *pkicmp.Signer {
	return &pkicmp.Signer{Key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), Chain: trust.Parse(request.ExtraCerts)}
}

// witness keeps the certificates that the machine saw.
type witness struct{ received, undelivered []signer.Sighting }

func (w *witness) Received(seen signer.Sighting) { w.received = append(w.received, seen) }

func (w *witness) Undelivered(seen signer.Sighting, _ string) {
	w.undelivered = append(w.undelivered, seen)
}

type openGate struct{}

func (openGate) Allow(signer.Lane) *problem.Problem { return nil }
