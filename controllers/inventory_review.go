package controllers

import (
	"context"
	"slices"
	"strings"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/controllers/records"
	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/inventory"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

const (
	// warnInterval keeps a Warning on the Certificate, since Kubernetes drops an Event after an hour.
	warnInterval = 30 * time.Minute
	// saveUnusedAfter is how much of a grace period a restart may begin again.
	saveUnusedAfter = time.Hour
	// A Secret cannot be watched, so a record whose case turns on one is reviewed at gaps that grow from the first to the second.
	shortestReviewGap, longestReviewGap = 2 * time.Second, 6 * time.Hour
	// reviewSpacing is what each record under review adds to those gaps, so that together they cost five reviews a second.
	reviewSpacing = 200 * time.Millisecond
)

// review is what earlier reviews of a record have found.
type review struct {
	// when is the case that it has been in, without a break, since then. It is empty while a Secret leaves that in doubt.
	when     v1alpha1.RevocationCase
	since    time.Time
	warnedAt time.Time
}

func (r *inventoryReconciler) isUnderReview(key records.Key) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, ok := r.reviews[key]
	return ok
}

// needsReview judges by the caches whether a record is worth reading.
func (r *inventoryReconciler) needsReview(ctx context.Context, e *records.Entry) bool {
	settings := r.settingsOf(e.Scope().Issuer)
	switch {
	case time.Now().After(e.NotAfter()):
		return false
	case e.Revoked:
	case e.Unused:
		return true
	case e.Shared, e.Unverified:
		return false
	case e.Undelivered:
		return settings.undelivered
	case !settings.replaced && !settings.deleted:
		return false
	}
	if e.Certificate == "" {
		return false
	}
	key, certificate := client.ObjectKey{Namespace: e.Scope().Tenant, Name: e.Certificate}, &cmapi.Certificate{}
	if r.client.Get(ctx, key, certificate, client.UnsafeDisableDeepCopy) != nil {
		return !e.Revoked && settings.deleted
	}
	status := &certificate.Status
	hasItsValidity := status.NotBefore != nil && status.NotAfter != nil && status.NotBefore.Time.Equal(e.NotBefore()) && status.NotAfter.Time.Equal(e.NotAfter())
	revisionsSince := ptr.Deref(status.Revision, 0) - int(e.Revision)
	switch ours := certificate.Spec.IssuerRef.Group == v1alpha1.Group; {
	case e.Revoked:
		return hasItsValidity
	case !settings.replaced, ours && e.IsOf(certificate.UID) && revisionsSince < 0:
		return false
	}
	return !hasItsValidity || revisionsSince > 0 || slices.ContainsFunc(r.OfCertificate(key), func(other *records.Entry) bool {
		return other != e && !other.Undelivered && !other.RecordedAt().Before(e.RecordedAt())
	})
}

func (r *inventoryReconciler) reconcile(ctx context.Context, key types.NamespacedName, _ func()) (time.Duration, error) {
	if home, name, elsewhere := strings.Cut(key.Name, "/"); elsewhere {
		key = records.Key{Namespace: home, Name: name}
	}
	if err := r.Flush(ctx, key); err != nil {
		return 0, err
	}
	r.mu.Lock()
	found := r.reviews[key]
	r.mu.Unlock()

	var after time.Duration
	var err error
	switch e := r.Get(key); {
	case e == nil:
	case time.Now().After(e.NotAfter()):
		err = r.expire(ctx, e)
	case r.needsReview(ctx, e):
		after, err = r.review(ctx, key, &found)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.reviews[key] = found; after == 0 && (err == nil || apierrors.IsNotFound(err)) {
		delete(r.reviews, key)
	}
	return after, client.IgnoreNotFound(err)
}

// review reads a record and what surrounds it. It returns when to look again, or zero for when something changes.
func (r *inventoryReconciler) review(ctx context.Context, key records.Key, found *review) (time.Duration, error) {
	r.pace.Accept()
	record, err := r.Read(ctx, key)
	if err != nil {
		return 0, err
	}
	evidence, err := r.gather(ctx, record)
	if err != nil {
		return 0, err
	}
	if record.Status.Revoked != nil {
		return r.warnIfHeld(ctx, record, evidence.Holder, found), nil
	}

	settings, err := r.currentSettings(ctx, record.Issuer())
	if err != nil {
		return 0, err
	}
	now := time.Now()
	when := inventory.CaseOf(record, evidence, now)
	if !settings.revokes(when) {
		when = ""
	}
	if when != found.when || found.since.IsZero() {
		found.when, found.since = when, now
	}
	if when == "" {
		return r.nextReviewInDoubt(record, evidence, found.since), r.setUnusedSince(ctx, record, nil)
	}
	since := found.since
	if undelivered := record.Status.Undelivered; undelivered != nil {
		since = undelivered.Time.Time
	} else if saved := record.Status.UnusedSince; saved != nil {
		since = saved.Time
	}
	switch left, lasted := settings.gracePeriod-now.Sub(since), now.Sub(since); {
	case left <= 0:
		return 0, r.requestRevocation(ctx, record, when)
	case when == v1alpha1.CaseUndelivered, record.Status.UnusedSince != nil:
		return left, nil
	case lasted < saveUnusedAfter:
		return min(left, saveUnusedAfter-lasted), nil
	default:
		return left, r.setUnusedSince(ctx, record, new(metav1.NewTime(since)))
	}
}

// nextReviewInDoubt is zero if only a change to the Certificate or its namespace can put the record in a case.
func (r *inventoryReconciler) nextReviewInDoubt(record *v1alpha1.IssuedCertificate, evidence inventory.Evidence, since time.Time) time.Duration {
	ref := record.Spec.Certificate
	if ref == nil || record.Spec.ClusterID != evidence.ClusterID || evidence.Certificate != nil && evidence.Certificate.Spec.SecretName == ref.SecretName {
		return 0
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return min(max(time.Since(since)/2, shortestReviewGap, time.Duration(len(r.reviews))*reviewSpacing), longestReviewGap)
}

func (r *inventoryReconciler) setUnusedSince(ctx context.Context, record *v1alpha1.IssuedCertificate, since *metav1.Time) error {
	if since == nil && record.Status.UnusedSince == nil {
		return nil
	}
	return r.Amend(ctx, records.KeyOf(record), func(stored *v1alpha1.IssuedCertificate) bool {
		stored.Status.UnusedSince = since
		return true
	})
}

// gather reads from the API server what became of a record's Certificate, Secret and namespace.
func (r *inventoryReconciler) gather(ctx context.Context, record *v1alpha1.IssuedCertificate) (evidence inventory.Evidence, err error) {
	evidence.ClusterID = r.ClusterID(ctx)
	ref, tenant := record.Spec.Certificate, record.Spec.Namespace
	if ref == nil {
		return evidence, nil
	}
	// The Certificate first: cert-manager writes the Secret before the revision, so that is then at least as new.
	certificate := &cmapi.Certificate{}
	if err := r.live.Get(ctx, client.ObjectKey{Namespace: tenant, Name: ref.Name}, certificate); err == nil {
		evidence.Certificate = certificate
	} else if !apierrors.IsNotFound(err) {
		return evidence, err
	}
	if evidence.Secret, err = r.signer.Workload.SecretState(ctx, record); err != nil || evidence.Certificate != nil {
		return evidence, err
	}

	err = r.live.Get(ctx, client.ObjectKey{Name: tenant}, emptyNamespace())
	if evidence.NamespaceGone = apierrors.IsNotFound(err); err != nil || !evidence.Secret.Lacks() {
		return evidence, client.IgnoreNotFound(err)
	}
	crd := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"}}
	if err = r.live.Get(ctx, client.ObjectKey{Name: CertificateCRD}, crd); err == nil && crd.DeletionTimestamp == nil {
		evidence.CertificatesServedSince = crd.CreationTimestamp.Time
	}
	return evidence, client.IgnoreNotFound(err)
}

// CertificateCRD is the name of the CustomResourceDefinition of cert-manager's Certificates.
const CertificateCRD = "certificates.cert-manager.io"

// requestRevocation leaves the rest to a CMPRevocation, which shows what the CA says and is deleted once it has revoked.
func (r *inventoryReconciler) requestRevocation(ctx context.Context, record *v1alpha1.IssuedCertificate, when v1alpha1.RevocationCase) error {
	if _, ok := inventory.CertID(record); !ok {
		return nil
	}
	revocation := &v1alpha1.CMPRevocation{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: record.Namespace, Name: record.Name,
			Labels:          map[string]string{v1alpha1.AutomaticLabel: string(when), v1alpha1.NamespaceLabel: record.Spec.Namespace, signer.ExcludeFromBackup: "true"},
			OwnerReferences: []metav1.OwnerReference{ownerReference(record, v1alpha1.GroupVersion.WithKind("IssuedCertificate"))},
		},
		Spec: v1alpha1.RevocationSpec{
			SerialNumber: record.Spec.SerialNumber, Fingerprint: record.Spec.Fingerprint, IssuerRef: &record.Spec.IssuerRef, Reason: inventory.ReasonFor(when),
		},
	}
	if r.client.Get(ctx, records.KeyOf(record), &v1alpha1.CMPRevocation{}, client.UnsafeDisableDeepCopy) == nil {
		return nil
	}
	return client.IgnoreAlreadyExists(r.client.Create(ctx, revocation))
}

func (r *inventoryReconciler) warnIfHeld(ctx context.Context, record *v1alpha1.IssuedCertificate, holder inventory.Holder, found *review) time.Duration {
	certificate, revoked := holder.Certificate, record.Status.Revoked
	if certificate == nil || !holder.Holds(record) {
		return 0
	}
	if wait := warnInterval - time.Since(found.warnedAt); wait > 0 {
		return wait
	}
	found.warnedAt = time.Now()
	warning := r.events.newEvent(certificate, problem.Warning(problem.CertificateRevoked,
		"Certificate %s was revoked at %s, for the reason %s, but Secret %s still holds it. To replace it, run: kubectl cmp revoke -n %s %s --replace",
		record.Spec.SerialNumber, lifetime.Timestamp(revoked.Time.Time), revoked.Reason, record.Spec.Certificate.SecretName, certificate.Namespace, certificate.Name))
	warning.annotations = map[string]string{v1alpha1.SerialNumberAnnotation: record.Spec.SerialNumber}
	r.events.create(ctx, warning)
	return warnInterval
}
