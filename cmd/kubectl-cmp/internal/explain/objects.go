package explain

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"strconv"
	"time"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
	"golang.org/x/sync/errgroup"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/records"
	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/signer/workload"
)

const concurrentReads = 16

// Objects turns Certificates and Secrets into entries. What many of them share is read once.
type Objects struct {
	Cluster *kube.Cluster
	Now     time.Time

	issuers     kube.Memo[client.ObjectKey, *issuerView]
	requests    kube.Memo[string, map[revisionKey]*cmapi.CertificateRequest]
	revocations kube.Memo[string, *records.Revocations]
	// registries share what issuers have in common. They go by the release's namespace, which a CMPIssuer can do without.
	registries kube.Memo[string, *issuers.Registry]
	// bundles go by their content's hash.
	bundles kube.Memo[[sha256.Size]byte, *trust.Bundle]
}

type revisionKey struct {
	certificate types.UID
	revision    string
}

// Entries takes Certificates, Secrets and Kubernetes CSRs. Those that cannot be read are left out, with an error each.
func (o *Objects) Entries(ctx context.Context, objects []client.Object) (entries []*Entry, failures []error) {
	all, errs := make([]*Entry, len(objects)), make([]error, len(objects))
	var reading errgroup.Group
	reading.SetLimit(concurrentReads)
	for i, object := range objects {
		reading.Go(func() error {
			switch object := object.(type) {
			case *cmapi.Certificate:
				all[i], errs[i] = o.certificate(ctx, object)
			case *corev1.Secret:
				all[i], errs[i] = o.secret(ctx, object)
			case *certificatesv1.CertificateSigningRequest:
				all[i], errs[i] = o.signingRequest(ctx, object)
			}
			return nil
		})
	}
	_ = reading.Wait() // One failure does not stop the others.
	for i, err := range errs {
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", client.ObjectKeyFromObject(objects[i]), err))
		} else {
			entries = append(entries, all[i])
		}
	}
	return entries, failures
}

// secret is explained as its Certificate, if it has one that the user can see.
func (o *Objects) secret(ctx context.Context, secret *corev1.Secret) (*Entry, error) {
	source := "Secret " + client.ObjectKeyFromObject(secret).String()
	if certificate := o.Cluster.CertificateOf(ctx, secret); certificate != nil {
		e, err := o.certificate(ctx, certificate)
		e.Sources = append([]string{source}, e.Sources...)
		return e, err
	}
	e := &Entry{Sources: []string{source}}
	if err := o.readSecret(e, secret); err != nil {
		return e, err
	}
	return e, o.checkRevoked(ctx, e, client.ObjectKeyFromObject(secret), "")
}

func (o *Objects) readSecret(e *Entry, secret *corev1.Secret) error {
	if err := o.readPEM(e, secret.Data[corev1.TLSCertKey], secret.Data[cmmeta.TLSCAKey], "the Secret's ca.crt"); err != nil {
		return fmt.Errorf("key %s of Secret %s: %w", corev1.TLSCertKey, secret.Name, err)
	}
	e.Revoked = workload.MarkedRevoked(secret, e.leaf())
	if key, err := keyfile.PrivateKey(secret.Data[corev1.TLSPrivateKeyKey]); err == nil && !keyfile.SameKey(key.Public(), e.leaf().PublicKey) {
		e.problem("the first certificate in %s is not for the key in %s", corev1.TLSCertKey, corev1.TLSPrivateKeyKey)
	}
	return nil
}

func (o *Objects) readPEM(e *Entry, chainPEM, anchorsPEM []byte, anchorsName string) error {
	chain, err := keyfile.Certificates(chainPEM)
	if err != nil {
		return err
	}
	e.chain, e.bundled = []*x509.Certificate{chain[0]}, chain[1:]
	if anchors, err := o.bundles.Get(sha256.Sum256(anchorsPEM), func() (*trust.Bundle, error) { return trust.ParseBundle(anchorsPEM) }); err == nil {
		e.bundled, e.trust = append(e.bundled, anchors.Certificates...), &Trust{name: anchorsName, bundle: anchors}
	}
	return nil
}

func (o *Objects) certificate(ctx context.Context, certificate *cmapi.Certificate) (*Entry, error) {
	e, spec := &Entry{Sources: []string{"Certificate " + client.ObjectKeyFromObject(certificate).String()}}, &certificate.Spec
	if err := o.readCurrent(ctx, e, certificate); err != nil {
		return e, err
	}
	if spec.Duration != nil {
		e.asked = spec.Duration.Duration
	}
	if len(e.chain) > 0 {
		leaf := e.leaf()
		// With an error there is still a time if cert-manager would use one.
		if renewal, _ := pki.RenewalTime(leaf.NotBefore, leaf.NotAfter, spec.RenewBefore, spec.RenewBeforePercentage, spec.Renewal); renewal != nil {
			e.RenewalTime = renewal.UTC()
		}
		if why := lifetime.DueOnArrival(&cmapi.Certificate{Spec: *spec}, leaf, leaf.NotBefore); why != "" {
			e.problem("it was due for renewal on arrival: %s", why)
		}
	}
	if err := o.checkRevoked(ctx, e, client.ObjectKey{Namespace: certificate.Namespace, Name: spec.SecretName}, certificate.Name); err != nil {
		return e, err
	}
	if spec.IssuerRef.Group != v1alpha1.Group {
		e.note("its issuerRef.group is not %s, so it is not renewed over CMP", v1alpha1.Group)
		return e, nil
	}
	return e, o.forecast(ctx, e, certificate)
}

// readCurrent falls back on the request, which holds the same certificate and no key.
func (o *Objects) readCurrent(ctx context.Context, e *Entry, certificate *cmapi.Certificate) error {
	secret, err := o.Cluster.Secret(ctx, client.ObjectKey{Namespace: certificate.Namespace, Name: certificate.Spec.SecretName})
	switch {
	case apierrors.IsNotFound(err):
		e.problem("there is no certificate: Secret %s does not exist", certificate.Spec.SecretName)
	case kube.Unseen(err) != nil:
		request, _ := o.request(ctx, certificate, 0)
		if request != nil && o.readPEM(e, request.Status.Certificate, request.Status.CA, "the request's status.ca") == nil {
			e.note("%v, so this is the certificate in CertificateRequest %s", err, request.Name)
		} else {
			e.note("%v, so the certificate is not shown", err)
		}
	case err != nil:
		return err
	default:
		if err := o.readSecret(e, secret); err != nil {
			e.problem("there is no certificate: %v", err)
		}
	}
	return nil
}

// request returns the request for the current revision plus ahead, or nil.
func (o *Objects) request(ctx context.Context, certificate *cmapi.Certificate, ahead int) (*cmapi.CertificateRequest, error) {
	requests, err := o.requests.Get(certificate.Namespace, func() (map[revisionKey]*cmapi.CertificateRequest, error) {
		var list cmapi.CertificateRequestList
		err := o.Cluster.Client.List(ctx, &list, client.InNamespace(certificate.Namespace))
		requests := map[revisionKey]*cmapi.CertificateRequest{}
		for i := range list.Items {
			if request := &list.Items[i]; workload.OwnerOf(request) != nil {
				requests[revisionKey{workload.OwnerOf(request).UID, request.Annotations[cmapi.CertificateRequestRevisionAnnotationKey]}] = request
			}
		}
		return requests, kube.MayNot(err, "list CertificateRequests in %s", certificate.Namespace)
	})
	return requests[revisionKey{certificate.UID, strconv.Itoa(ptr.Deref(certificate.Status.Revision, 0) + ahead)}], err
}

// underWay tells of an issuance that has begun and is stuck, or has failed.
func (o *Objects) underWay(ctx context.Context, certificate *cmapi.Certificate) error {
	issuing := apiutil.GetCertificateCondition(certificate, cmapi.CertificateConditionIssuing)
	if issuing == nil {
		return nil
	}
	if issuing.Status != cmmeta.ConditionTrue {
		return &problem.Problem{Reason: "LastAttemptFailed", Message: issuing.Message + "; cert-manager backs off for an hour or more; once the cause is fixed, cmctl renew tries at once"}
	}
	request, err := o.request(ctx, certificate, 1)
	if request == nil {
		return err
	}
	if ready := apiutil.GetCertificateRequestCondition(request, cmapi.CertificateRequestConditionReady); ready != nil && ready.Status != cmmeta.ConditionTrue {
		return problem.Parse(ready.Message)
	}
	if !apiutil.CertificateRequestIsApproved(request) {
		return &problem.Problem{Reason: "NotApproved", Message: "CertificateRequest " + request.Name + " awaits an approver"}
	}
	return nil
}
