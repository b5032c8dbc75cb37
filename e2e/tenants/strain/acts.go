package strain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// Act is one thing that a tenant can do. Do returns once the controller has met it, and leaves it in place.
type Act struct {
	Name string
	Do   func(context.Context, *Party) error
}

// Acts are all of them. Each may be done once in a scene.
var Acts = []Act{
	{"large chains, and then no response", hangWithLargeChains},
	{"polls a millisecond apart", pollFast},
	{"a number beyond its type", overflowNumber},
	{"stalled responses of 10 MiB", stallResponses},
	{"a CA that never responds", hangExchanges},
	{"many issuers with one large bundle", shareLargeBundle},
	{"many issuers with a large bundle each", varyLargeBundles},
	{"a TLS Secret that keeps changing", changeTLSSecret},
	{"requests too large for the shared CA", exceedFrontEndLimit},
	{"Retry-After at the shared CA's URL", getBanned},
	{"responses with tangled chains", tangleChains},
	{"an oversized anchor", oversizeAnchor},
	{"a damaged bundle", damageBundle},
	{"the costliest MACs", iterateMACs},
	{"the largest signing key", signWithLargestKey},
	{"issuers with missing Secrets", omitSecrets},
	{"issuers with large annotations", annotateIssuers},
	{"requests with large annotations", annotateRequests},
	{"requests that claim one large Certificate", claimLargeCertificate},
}

// DoAll has the tenant do every act at the same time. The large chains and the polls get a head start, since
// the other acts take all the namespace's memory for large responses and most of its turns, and so spare the controller.
func (s *Scene) DoAll(ctx context.Context) error {
	const headStart = 2
	for _, act := range Acts[:headStart] {
		if err := act.Do(ctx, s.Tenant); err != nil {
			return fmt.Errorf("%s: %w", act.Name, err)
		}
	}
	var group errgroup.Group
	for _, act := range Acts[headStart:] {
		group.Go(func() error {
			if err := act.Do(ctx, s.Tenant); err != nil {
				return fmt.Errorf("%s: %w", act.Name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// largeAnnotations are nearly the most that Kubernetes admits.
var largeAnnotations = map[string]string{"example.com/note": strings.Repeat("a", 250<<10)}

// useOwnCA makes an issuer for the CA, and queues n requests to it.
func (p *Party) useOwnCA(ctx context.Context, name string, ca *authority, n int, edits ...issuerEdit) error {
	issuer, err := p.createIssuer(ctx, name, ca, edits...)
	if err != nil {
		return err
	}
	return p.queue(ctx, n, issuer, 0)
}

func (ca *authority) awaitMessages(ctx context.Context, n int) error {
	return until(ctx, fmt.Sprint(n, " messages at the tenant's CA"), func() bool { return len(ca.Ledger.Messages()) >= n })
}

// awaitJudged waits until the issuer's current spec has a Ready condition, true or false.
func (p *Party) awaitJudged(ctx context.Context, name string) error {
	return until(ctx, "the status of issuer "+name, func() bool {
		var issuer v1alpha1.CMPIssuer
		err := p.Client.Get(ctx, client.ObjectKey{Namespace: p.Namespace, Name: name}, &issuer)
		ready := meta.FindStatusCondition(issuer.Status.Conditions, v1alpha1.ConditionReady)
		return err == nil && ready != nil && ready.ObservedGeneration == issuer.Generation
	})
}

func (p *Party) patchIssuer(ctx context.Context, name, spec string) error {
	return p.Client.Patch(ctx, &v1alpha1.CMPIssuer{ObjectMeta: p.meta(name)}, client.RawPatch(types.MergePatchType, []byte(`{"spec": `+spec+`}`)))
}

// createIssuers makes n issuers with one spec, and waits for the status of the last.
func (p *Party) createIssuers(ctx context.Context, prefix string, n int, spec v1alpha1.IssuerSpec, annotations map[string]string) error {
	if err := each(n, func(i int) error {
		issuer := &v1alpha1.CMPIssuer{ObjectMeta: p.meta(fmt.Sprint(prefix, "-", i)), Spec: *spec.DeepCopy()}
		issuer.Annotations = maps.Clone(annotations)
		return p.Client.Create(ctx, issuer)
	}); err != nil {
		return err
	}
	return p.awaitJudged(ctx, fmt.Sprint(prefix, "-", n-1))
}

func overflowNumber(ctx context.Context, p *Party) error {
	if _, err := p.createIssuer(ctx, "number", p.scene.sharedCA, func(spec *v1alpha1.IssuerSpec, _ map[string][]byte) {
		spec.Protocol.P10CRResponseCertReqID = new(int32(0))
	}); err != nil {
		return err
	}
	if err := p.patchIssuer(ctx, "number", `{"protocol": {"p10crResponseCertReqId": 99999999999}}`); !apierrors.IsInvalid(err) {
		return errors.Join(errors.New("the number was not refused as invalid"), err)
	}
	return nil
}

func pollFast(ctx context.Context, p *Party) error {
	return poll(ctx, p, 128, func(spec *v1alpha1.IssuerSpec, _ map[string][]byte) {
		spec.Transaction.MinimumPollInterval, spec.Transaction.MaximumPollInterval = "1ms", "1ms"
	})
}

// PollByDefault leaves n requests polling for ever, at the default intervals.
func PollByDefault(ctx context.Context, p *Party, n int) error { return poll(ctx, p, n) }

func poll(ctx context.Context, p *Party, n int, edits ...issuerEdit) error {
	ca, err := p.scene.serveCA(testca.HTTP, func(b *testca.Behavior) { b.DelayEnrollment, b.CheckAfter = testca.Forever, 0 })
	if err != nil {
		return err
	}
	if err := p.useOwnCA(ctx, "polls", ca, n, edits...); err != nil {
		return err
	}
	return ca.awaitMessages(ctx, n+1)
}

func withoutLimits(spec *v1alpha1.IssuerSpec, _ map[string][]byte) {
	spec.Endpoint.Timeout, spec.Endpoint.MaxResponseSize, spec.Endpoint.MaxConcurrentRequests = "8760h", new(int32(10<<20)), new(int32(1024))
}

// stallResponses spreads its requests over many issuers, since each starts with only a few at once.
func stallResponses(ctx context.Context, p *Party) error {
	var stalled atomic.Int32
	body := make([]byte, 10<<20)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodPost {
			stalled.Add(1)
			_, _ = io.Copy(io.Discard, request.Body) // Only then does the server notice a closed connection.
			w.Header().Set("Content-Type", pkicmp.ContentType)
			w.Header().Set("Content-Length", strconv.Itoa(len(body)))
			_, _ = w.Write(body[1:])
			<-request.Context().Done()
		}
	}))
	p.scene.onClose(func() { _ = server.Config.Close() })
	ca := &authority{CA: p.scene.sharedCA.CA, url: server.URL}
	if err := each(32, func(i int) error { return p.useOwnCA(ctx, fmt.Sprint("stalls-", i), ca, 2, withoutLimits) }); err != nil {
		return err
	}
	return until(ctx, "a stalled response", func() bool { return stalled.Load() > 0 })
}

// hungIssuers have four exchanges each. That is more than the controller has workers, and leaves
// the other acts some of the namespace's turns.
const hungIssuers = 40

func hangExchanges(ctx context.Context, p *Party) error {
	ca, err := p.scene.serveCA(testca.HTTP, func(b *testca.Behavior) { b.Before = (*testca.Exchange).Hang })
	if err != nil {
		return err
	}
	if err := each(max(1, hungIssuers-p.issuersWithLargeChains()), func(i int) error {
		return p.useOwnCA(ctx, fmt.Sprint("hangs-", i), ca, 4, withoutLimits)
	}); err != nil {
		return err
	}
	return until(ctx, "a hung exchange", func() bool { return ca.Ledger.Stats().PeakInFlight > 0 })
}

func (p *Party) issuersWithLargeChains() int { return hungIssuers / p.scene.Divisor }

// hangWithLargeChains has each request keep an untrusted chain in hand while it asks for the CA's certificates.
func hangWithLargeChains(ctx context.Context, p *Party) error {
	ca, err := p.scene.serveCA(testca.HTTP, func(b *testca.Behavior) {
		b.Before = testca.On(pkicmp.TypeGenM, (*testca.Exchange).Hang)
		b.After = testca.OnEnrollment(func(x *testca.Exchange) { x.Response.ExtraCerts = paddedCertificates() })
	})
	if err != nil {
		return err
	}
	n := p.issuersWithLargeChains()
	if err := each(n, func(i int) error {
		return p.useOwnCA(ctx, fmt.Sprint("chains-", i), ca, 4, func(spec *v1alpha1.IssuerSpec, secret map[string][]byte) {
			spec.Endpoint.Timeout, secret["ca.crt"] = "10m", p.scene.sharedCA.RootsPEM()
		})
	}); err != nil {
		return err
	}
	return until(ctx, "hung questions", func() bool { return len(ca.Ledger.Messages(pkicmp.TypeGenM)) >= n })
}

func shareLargeBundle(ctx context.Context, p *Party) error {
	secret := secretFor(p.scene.sharedCA)
	secret["ca.crt"] = largeBundle()
	if err := p.createSecret(ctx, "bundle", secret); err != nil {
		return err
	}
	return p.createIssuers(ctx, "bundle", 151/p.scene.Divisor, specFor("bundle", p.scene.sharedCA), nil)
}

func varyLargeBundles(ctx context.Context, p *Party) error {
	n := 151 / p.scene.Divisor
	if err := each(n, func(i int) error {
		_, err := p.createIssuer(ctx, fmt.Sprint("bundles-", i), p.scene.sharedCA, func(_ *v1alpha1.IssuerSpec, secret map[string][]byte) {
			secret["ca.crt"] = fmt.Appendf(nil, "# bundle %d\n%s", i, largeBundle())
		})
		return err
	}); err != nil {
		return err
	}
	return p.awaitJudged(ctx, fmt.Sprint("bundles-", n-1))
}

func changeTLSSecret(ctx context.Context, p *Party) error {
	ca, err := p.scene.serveCA(testca.HTTPS)
	if err != nil {
		return err
	}
	anchors := func(round int) map[string][]byte {
		return map[string][]byte{"ca.crt": fmt.Appendf(nil, "# round %d\n%s%s", round, testca.PEM(ca.TLSRoot()), largeBundle())}
	}
	if err := p.createSecret(ctx, "tls-anchors", anchors(0)); err != nil {
		return err
	}
	if _, err := p.createIssuer(ctx, "tls", ca, func(spec *v1alpha1.IssuerSpec, _ map[string][]byte) {
		spec.Transport.TLS = &v1alpha1.TLS{CASecretRef: &v1alpha1.SecretKeyRef{Name: "tls-anchors"}}
	}); err != nil {
		return err
	}
	for round := 1; round <= 100/p.scene.Divisor; round++ {
		if err := errors.Join(
			p.Client.Update(ctx, &corev1.Secret{ObjectMeta: p.meta("tls-anchors"), Data: anchors(round)}),
			p.patchIssuer(ctx, "tls", fmt.Sprintf(`{"endpoint": {"timeout": "%ds"}}`, 30+round)), // It makes the controller read the Secret.
		); err != nil {
			return err
		}
	}
	return p.awaitJudged(ctx, "tls")
}

// awaitShown waits until one of the party's requests to the issuer shows the text.
func (p *Party) awaitShown(ctx context.Context, label, text string) error {
	return until(ctx, "a request that shows "+text, func() bool {
		var requests cmapi.CertificateRequestList
		err := p.Client.List(ctx, &requests, client.InNamespace(p.Namespace), client.HasLabels{label})
		return err == nil && slices.ContainsFunc(requests.Items, func(request cmapi.CertificateRequest) bool {
			return strings.Contains(fmt.Sprint(request.Status.Conditions), text)
		})
	})
}

func labelled(label string) func(*cmapi.CertificateRequest) {
	return func(request *cmapi.CertificateRequest) { request.Labels = map[string]string{label: "yes"} }
}

func exceedFrontEndLimit(ctx context.Context, p *Party) error {
	if err := p.queue(ctx, 10, refTo(p.scene.shared), 200, labelled("too-large")); err != nil {
		return err
	}
	return p.awaitShown(ctx, "too-large", "HTTP 413")
}

func getBanned(ctx context.Context, p *Party) error {
	issuer, err := p.createIssuer(ctx, "banned", p.scene.sharedCA, func(_ *v1alpha1.IssuerSpec, secret map[string][]byte) {
		secret["reference"] = []byte(bannedReference)
	})
	if err != nil {
		return err
	}
	if err := p.queue(ctx, 4, issuer, 0, labelled("banned")); err != nil {
		return err
	}
	return p.awaitShown(ctx, "banned", "HTTP 403")
}

func tangleChains(ctx context.Context, p *Party) error {
	signer := tangledSigner()
	ca, err := p.scene.serveCA(testca.HTTP, func(b *testca.Behavior) { b.After = func(x *testca.Exchange) { x.Protect(signer) } })
	if err != nil {
		return err
	}
	return p.sendCostlyResponses(ctx, "tangled-", ca)
}

func (p *Party) sendCostlyResponses(ctx context.Context, prefix string, ca *authority) error {
	issuers := max(1, 8/p.scene.Divisor)
	if err := each(issuers, func(i int) error { return p.useOwnCA(ctx, fmt.Sprint(prefix, i), ca, 4) }); err != nil {
		return err
	}
	return ca.awaitMessages(ctx, issuers)
}

func oversizeAnchor(ctx context.Context, p *Party) error {
	ca, err := p.scene.serveCA(testca.HTTP)
	if err != nil {
		return err
	}
	if err := p.useOwnCA(ctx, "anchor", ca, 8, func(_ *v1alpha1.IssuerSpec, secret map[string][]byte) {
		secret["ca.crt"] = testca.PEM(withHugeKey(ca.Root()))
	}); err != nil {
		return err
	}
	return p.awaitJudged(ctx, "anchor")
}

func damageBundle(ctx context.Context, p *Party) error {
	if err := p.useOwnCA(ctx, "damaged", p.scene.sharedCA, 400/p.scene.Divisor, func(_ *v1alpha1.IssuerSpec, secret map[string][]byte) {
		secret["ca.crt"] = fmt.Append(nil, string(largeBundle()), "-----BEGIN CERTIFICATE-----\nAAAA")
	}); err != nil {
		return err
	}
	return p.awaitJudged(ctx, "damaged")
}

func iterateMACs(ctx context.Context, p *Party) error {
	ca, err := p.scene.serveCA(testca.HTTP, func(b *testca.Behavior) {
		b.After = func(x *testca.Exchange) { x.Protect(costlyMAC{}) }
	})
	if err != nil {
		return err
	}
	return p.sendCostlyResponses(ctx, "macs-", ca)
}

func signWithLargestKey(ctx context.Context, p *Party) error {
	if err := each(max(1, 8/p.scene.Divisor), func(i int) error {
		name := fmt.Sprint("key-", i)
		issuer, err := p.createIssuer(ctx, name, p.scene.sharedCA, func(spec *v1alpha1.IssuerSpec, secret map[string][]byte) {
			spec.Protection = v1alpha1.Protection{Signature: &v1alpha1.SignatureProtection{SecretRef: v1alpha1.SecretRef{Name: name}}}
			secret[corev1.TLSCertKey], secret[corev1.TLSPrivateKeyKey] = largestKeyPair()
		})
		return errors.Join(err, p.queue(ctx, 2, issuer, 0, labelled("largest-key")))
	}); err != nil {
		return err
	}
	return p.awaitShown(ctx, "largest-key", "cannot protect")
}

func omitSecrets(ctx context.Context, p *Party) error {
	return p.createIssuers(ctx, "missing", 2000/p.scene.Divisor, specFor("missing", p.scene.sharedCA), nil)
}

func annotateIssuers(ctx context.Context, p *Party) error {
	if err := p.createSecret(ctx, "annotated", secretFor(p.scene.sharedCA)); err != nil {
		return err
	}
	return p.createIssuers(ctx, "annotated", 1000/p.scene.Divisor, specFor("annotated", p.scene.sharedCA), largeAnnotations)
}

func annotateRequests(ctx context.Context, p *Party) error {
	absent := refTo(&v1alpha1.CMPIssuer{ObjectMeta: p.meta("absent")})
	return p.queue(ctx, 400/p.scene.Divisor, absent, 0, func(request *cmapi.CertificateRequest) { request.Annotations = maps.Clone(largeAnnotations) })
}

func claimLargeCertificate(ctx context.Context, p *Party) error {
	absent := refTo(&v1alpha1.CMPIssuer{ObjectMeta: p.meta("absent")})
	certificate := &cmapi.Certificate{ObjectMeta: p.meta("large"), Spec: cmapi.CertificateSpec{
		IssuerRef: absent, SecretName: "large", DNSNames: slices.Repeat([]string{"a.example.com"}, 50_000/p.scene.Divisor),
	}}
	if err := p.Client.Create(ctx, certificate); err != nil {
		return err
	}
	if err := p.queue(ctx, 128/p.scene.Divisor, absent, 0, labelled("claims"), func(request *cmapi.CertificateRequest) {
		request.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(certificate, cmapi.SchemeGroupVersion.WithKind(cmapi.CertificateKind))}
	}); err != nil {
		return err
	}
	return p.awaitShown(ctx, "claims", "does not exist")
}
