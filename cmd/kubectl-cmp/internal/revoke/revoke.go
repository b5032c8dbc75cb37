// Package revoke has the CA revoke the certificate in a Secret.
package revoke

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// Reasons are the CRLReasons of RFC 5280 that end a workload's certificate for good.
var Reasons = map[string]int{
	"unspecified": 0, "keyCompromise": 1, "affiliationChanged": 3, "superseded": 4, "cessationOfOperation": 5, "privilegeWithdrawn": 9,
}

// longestPolling bounds the wait for a CA that queues a revocation.
const longestPolling = 5 * time.Minute

// Options say how to revoke.
type Options struct {
	// Reason is one of Reasons.
	Reason string
	// Issuer and URL, if set, replace those that the Secret leads to.
	Issuer v1alpha1.Issuer
	URL    string
	// AsIssuer protects the request with the issuer's credentials.
	AsIssuer bool
	// Serial, if set, is the serial number that the user expects, in hexadecimal.
	Serial string
}

// Result is how a revocation ended, short of failing.
type Result string

// The results.
const (
	Revoked        Result = "Revoked"
	AlreadyRevoked Result = "AlreadyRevoked"
	Expired        Result = "Expired"
)

// Revocation is a request and, once it is sent, its outcome. Its text is safe to print.
type Revocation struct {
	Secret   string    `json:"secret"`
	Subject  string    `json:"subject"`
	Serial   string    `json:"serial"`
	NotAfter time.Time `json:"notAfter"`
	Issuer   string    `json:"issuer"`
	Reason   string    `json:"reason"`
	Result   Result    `json:"result"`
	// Next is what to do about the workload.
	Next *Advice `json:"next,omitempty"`

	options Options
	leaf    *x509.Certificate
	loaded  *issuers.Issuer
	// ownKey is nil if the issuer's credentials protect the request.
	ownKey *pkicmp.Signer
}

// Prepare reads all that revoking a Certificate's or a Secret's certificate takes, and sends nothing.
func Prepare(ctx context.Context, cluster *kube.Cluster, holder client.Object, options Options) (*Revocation, error) {
	secret, certificate, err := secretOf(ctx, cluster, holder)
	if err != nil {
		return nil, err
	}
	name := client.ObjectKeyFromObject(secret).String()
	chain, err := keyfile.Certificates(secret.Data[corev1.TLSCertKey])
	if err != nil {
		return nil, fmt.Errorf("key %s of Secret %s: %w", corev1.TLSCertKey, name, err)
	}
	if options.Issuer == nil {
		if options.Issuer, err = issuerOf(ctx, cluster, secret); err != nil {
			return nil, err
		}
	}
	leaf := chain[0]
	r := &Revocation{
		Secret: name, Subject: screen.Text(pkicmp.Name(leaf.RawSubject).String()), Serial: pkicmp.SerialOf(leaf.Raw), NotAfter: leaf.NotAfter,
		Issuer: kube.Describe(options.Issuer), Reason: options.Reason, options: options, leaf: leaf,
	}
	if options.Serial != "" && !isSerialOf(leaf, options.Serial) {
		return nil, fmt.Errorf("the certificate in Secret %s has the serial number %s, not %s", name, r.Serial, pkicmp.Quote(options.Serial))
	}
	if r.Expired(time.Now()) {
		return r, nil
	}
	if r.loaded, err = cluster.Load(ctx, options.Issuer); err != nil {
		return nil, fmt.Errorf("revoking takes the Secrets of %s: %w", r.Issuer, err)
	}
	// A request names only an issuer and a serial number, and anyone can put those of another's in a Secret.
	if _, err := r.loaded.Client.Verify(chain, time.Now()); err != nil {
		return nil, fmt.Errorf("the certificate in Secret %s is not from the CA of %s: %w", name, r.Issuer, err)
	}
	if client := r.loaded.Client; options.URL != "" {
		client.URL, client.RenewalURL, client.BackupURL = options.URL, "", ""
	}
	r.Next = advise(certificate, secret, r.loaded.Spec.Protocol)
	if options.AsIssuer {
		_, err = r.loaded.Credentials(time.Now())
		return r, cmp.Or(err, r.checkHolder(secret, chain))
	}
	if r.ownKey, err = r.ownKeyIn(secret, chain); err != nil {
		return nil, fmt.Errorf("%w\nwithout it, try --use-issuer-credentials", err)
	}
	return r, nil
}

// checkHolder keeps a tenant from having a cluster issuer's credentials revoke a certificate that
// they only copied into their Secret. A CMPIssuer's credentials are the namespace's own.
func (r *Revocation) checkHolder(secret *corev1.Secret, chain []*x509.Certificate) error {
	if r.options.Serial != "" || r.options.Issuer.GetNamespace() == secret.Namespace {
		return nil
	}
	if _, err := r.ownKeyIn(secret, chain); err != nil {
		return fmt.Errorf("%w\nso the certificate, %s, may be a copy of somebody else's; to revoke it all the same, give --serial with the number from the CA's records",
			err, pkicmp.Name(r.leaf.RawSubject).Quoted())
	}
	return nil
}

// isSerialOf takes a serial number as OpenSSL or a CA prints it.
func isSerialOf(certificate *x509.Certificate, text string) bool {
	digits := strings.NewReplacer(":", "", " ", "", "serial=", "", "0x", "").Replace(strings.ToLower(strings.TrimSpace(text)))
	serial, ok := new(big.Int).SetString(digits, 16)
	return ok && serial.Cmp(certificate.SerialNumber) == 0
}

// secretOf also returns the Certificate, if there is one.
func secretOf(ctx context.Context, cluster *kube.Cluster, holder client.Object) (*corev1.Secret, *cmapi.Certificate, error) {
	if secret, ok := holder.(*corev1.Secret); ok {
		return secret, cluster.CertificateOf(ctx, secret), nil
	}
	certificate := holder.(*cmapi.Certificate)
	secret, err := cluster.Secret(ctx, client.ObjectKey{Namespace: certificate.Namespace, Name: certificate.Spec.SecretName})
	if err != nil {
		return nil, nil, fmt.Errorf("revoking takes the Secret of Certificate %s: %w", certificate.Name, err)
	}
	return secret, certificate, nil
}

// issuerOf goes by the Secret, since its Certificate may have moved to another issuer.
func issuerOf(ctx context.Context, cluster *kube.Cluster, secret *corev1.Secret) (v1alpha1.Issuer, error) {
	if secret.Annotations[cmapi.IssuerGroupAnnotationKey] != v1alpha1.Group {
		return nil, fmt.Errorf("the annotations of Secret %s name no CMP issuer; name one with --issuer", secret.Name)
	}
	return cluster.Issuer(ctx, secret.Namespace, cmmeta.IssuerReference{
		Kind: secret.Annotations[cmapi.IssuerKindAnnotationKey], Name: secret.Annotations[cmapi.IssuerNameAnnotationKey],
	})
}

func (r *Revocation) ownKeyIn(secret *corev1.Secret, chain []*x509.Certificate) (*pkicmp.Signer, error) {
	key, err := keyfile.PrivateKey(secret.Data[corev1.TLSPrivateKeyKey])
	if err == nil && !keyfile.SameKey(key.Public(), r.leaf.PublicKey) {
		err = errors.New("it is not the certificate's key")
	}
	if err != nil {
		return nil, fmt.Errorf("key %s of Secret %s: %w", corev1.TLSPrivateKeyKey, r.Secret, err)
	}
	return &pkicmp.Signer{Key: key, Chain: chain[:min(len(chain), pkicmp.MaxCertificates)], Digest: r.loaded.Client.Digest}, nil
}

// Expired reports whether there is nothing left to revoke.
func (r *Revocation) Expired(now time.Time) bool { return now.After(r.NotAfter) }

// Send asks the CA, unless the certificate has expired, and sets the result.
func (r *Revocation) Send(ctx context.Context) error {
	if r.Expired(time.Now()) {
		r.Result, r.Next = Expired, nil
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, longestPolling)
	defer cancel()
	already, err := signer.Revoke(ctx, signer.Revocation{
		Issuer: r.loaded, Certificate: pkicmp.CertID{Issuer: r.leaf.RawIssuer, Serial: r.leaf.SerialNumber}, Reason: Reasons[r.Reason], OwnKey: r.ownKey,
	})
	switch cause := problem.In(err); {
	case cause == nil:
	case cause.Reason == problem.WaitingForCA:
		return fmt.Errorf("%s\nthe certificate is not revoked yet; run this again later to see whether it is", cause.Message)
	case cause.Reason == problem.NoResponse, cause.Reason == problem.UnverifiedResponse, cause.Reason == problem.OutcomeUnknown:
		return fmt.Errorf("%s\nthe CA may have revoked it all the same; run this again to find out", cmp.Or(cause.Summary, cause.Message))
	case cause.Reason == problem.Unreachable, cause.Reason == problem.HTTPError:
		return fmt.Errorf("%s\nthe request goes from this machine; if the CA is reached in another way from here, set --url or HTTPS_PROXY", cause.Message)
	case !r.options.AsIssuer:
		return fmt.Errorf("%s\nif this CA takes revocations only from an RA, add --use-issuer-credentials", cause.Message)
	default:
		return errors.New(cause.Message)
	}
	if r.Result = Revoked; already {
		r.Result = AlreadyRevoked
	}
	return err
}

// WritePlan shows what is about to be revoked.
func (r *Revocation) WritePlan(out *screen.Screen) {
	protection := "the certificate's own key"
	if r.options.AsIssuer {
		protection = "the issuer's credentials"
	}
	altNames, _ := pkicmp.AltNames(r.leaf.Extensions) // The subject and the serial number identify it too.
	for _, field := range slices.DeleteFunc([][2]string{
		{"Secret", r.Secret}, {"Subject", r.Subject}, {"Names", strings.Join(altNames, ", ")}, {"Serial", r.Serial},
		{"Expires", r.NotAfter.UTC().Format(time.RFC3339)}, {"Reason", r.Reason},
		{"CA", r.Issuer + ", at " + pkicmp.DisplayURL(r.loaded.Client.URLFor(r.ownKey != nil))}, {"Using", protection},
	}, func(field [2]string) bool { return field[1] == "" }) {
		out.Item(screen.Bold, fmt.Sprintf("%-9s", field[0]), field[1])
	}
}

// WriteOutcome says what happened, and what to do next.
func (r *Revocation) WriteOutcome(out *screen.Screen) {
	out.Heading(fmt.Sprintf("Certificate %s in Secret %s %s.", r.Serial, r.Secret, map[Result]string{
		Revoked: "is revoked, for the reason " + r.Reason, AlreadyRevoked: "was already revoked", Expired: "has expired, so there is nothing to revoke",
	}[r.Result]))
	if r.Next != nil {
		out.Item(screen.Normal, "", r.Next.Text)
		for _, command := range r.Next.Commands {
			fmt.Fprintln(out, "  "+command) // Never wrapped, so that it can be pasted.
		}
	}
}
