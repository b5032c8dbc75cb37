package inprocess

import (
	"context"
	"encoding/pem"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// CertManagerUser is the author of the stand-in's requests.
const CertManagerUser = "system:serviceaccount:cert-manager:cert-manager"

// generationAnnotation is how the stand-in tells that a spec has changed.
const generationAnnotation = "test/generation"

// CertManager imitates cert-manager: it approves every request, and issues a Certificate whose Secret is
// missing, whose spec has changed, or that is renewed by hand. It renews nothing on schedule.
type CertManager struct {
	api     *API
	stopped atomic.Bool
}

// Stop leaves requests and Certificates to the test from now on.
func (m *CertManager) Stop() { m.stopped.Store(true) }

func startCertManager(ctx context.Context, api *API) *CertManager {
	m := &CertManager{api: api}
	run := func(kind client.Object, keyOf func(client.Object) string, reconcile func(context.Context, client.ObjectKey) error) {
		queue := workqueue.NewTyped[client.ObjectKey]()
		context.AfterFunc(ctx, queue.ShutDown)
		api.listen(ctx, kind, func(client.Object) {}, func(before, after client.Object) {
			if after == nil {
				after = before
			}
			if name := keyOf(after); name != "" && !m.stopped.Load() {
				queue.Add(client.ObjectKey{Namespace: after.GetNamespace(), Name: name})
			}
		})
		go func() {
			for key, closed := queue.Get(); !closed; key, closed = queue.Get() {
				if err := reconcile(ctx, key); apierrors.IsConflict(err) {
					queue.Add(key)
				}
				queue.Done(key)
			}
		}()
	}
	certificateOf := func(object client.Object) string { return object.GetAnnotations()[cmapi.CertificateNameKey] }
	turn := make(chan struct{}, 1)
	issue := func(ctx context.Context, key client.ObjectKey) error {
		turn <- struct{}{}
		defer func() { <-turn }()
		return m.issue(ctx, key)
	}
	run(&cmapi.CertificateRequest{}, client.Object.GetName, m.approve)
	run(&cmapi.Certificate{}, client.Object.GetName, issue)
	run(&cmapi.CertificateRequest{}, certificateOf, issue)
	run(&corev1.Secret{}, certificateOf, issue)
	return m
}

func (m *CertManager) approve(ctx context.Context, key client.ObjectKey) error {
	request := &cmapi.CertificateRequest{}
	if err := m.api.Get(ctx, key, request); err != nil || len(request.Status.Conditions) > 0 {
		return err
	}
	apiutil.SetCertificateRequestCondition(request, cmapi.CertificateRequestConditionApproved, cmmeta.ConditionTrue, "Test", "Approved")
	return m.api.updateStatus(request)
}

// issue takes one step. Its write brings on the next.
func (m *CertManager) issue(ctx context.Context, key client.ObjectKey) error {
	certificate := &cmapi.Certificate{}
	if err := m.api.Get(ctx, key, certificate); err != nil {
		return err
	}
	setIssuing := func(status cmmeta.ConditionStatus, reason, message string) error {
		apiutil.SetCertificateCondition(certificate, certificate.Generation, cmapi.CertificateConditionIssuing, status, reason, message)
		return m.api.updateStatus(certificate)
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: certificate.Spec.SecretName}}
	missing := m.api.Get(ctx, client.ObjectKeyFromObject(secret), secret) != nil
	issuing, ready := apiutil.GetCertificateCondition(certificate, cmapi.CertificateConditionIssuing), apiutil.GetCertificateCondition(certificate, cmapi.CertificateConditionReady)
	switch {
	case issuing != nil && issuing.Status == cmmeta.ConditionTrue:
	case issuing != nil && issuing.ObservedGeneration == certificate.Generation:
		return nil // It has failed, and backs off.
	case missing:
		return setIssuing(cmmeta.ConditionTrue, "DoesNotExist", "")
	case issuing != nil || ready != nil && ready.ObservedGeneration != certificate.Generation:
		return setIssuing(cmmeta.ConditionTrue, "RequestChanged", "")
	case ready == nil:
		showValidity(certificate, secret)
		apiutil.SetCertificateCondition(certificate, certificate.Generation, cmapi.CertificateConditionReady, cmmeta.ConditionTrue, "Ready", "")
		return m.api.updateStatus(certificate)
	default:
		return nil
	}
	if certificate.Status.NextPrivateKeySecretName == nil {
		return m.stageKey(ctx, certificate, secret)
	}

	staged, request := &corev1.Secret{}, &cmapi.CertificateRequest{}
	if err := m.api.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: *certificate.Status.NextPrivateKeySecretName}, staged); err != nil {
		return err
	}
	revision := ptr.Deref(certificate.Status.Revision, 0) + 1
	requestKey := client.ObjectKey{Namespace: key.Namespace, Name: fmt.Sprintf("%s-%d", key.Name, revision)}
	if m.api.Get(ctx, requestKey, request) != nil {
		return m.request(ctx, certificate, staged, requestKey.Name, revision)
	}
	switch outcome := apiutil.GetCertificateRequestCondition(request, cmapi.CertificateRequestConditionReady); {
	case request.Annotations[generationAnnotation] != strconv.FormatInt(certificate.Generation, 10),
		request.Status.FailureTime != nil && request.Status.FailureTime.Before(issuing.LastTransitionTime):
		return m.api.Delete(ctx, request)
	case request.Status.FailureTime != nil:
		return setIssuing(cmmeta.ConditionFalse, "Failed", outcome.Message)
	case len(request.Status.Certificate) == 0:
		return nil
	}
	return m.deliver(ctx, certificate, secret, staged, request)
}

func showValidity(certificate *cmapi.Certificate, secret *corev1.Secret) {
	if leaf, err := pki.DecodeX509CertificateBytes(secret.Data[corev1.TLSCertKey]); err == nil {
		certificate.Status.NotBefore, certificate.Status.NotAfter = new(metav1.NewTime(leaf.NotBefore)), new(metav1.NewTime(leaf.NotAfter))
	}
}

func ownedBy(certificate *cmapi.Certificate, object metav1.ObjectMeta) metav1.ObjectMeta {
	object.Namespace = certificate.Namespace
	object.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(certificate, cmapi.SchemeGroupVersion.WithKind(cmapi.CertificateKind))}
	return object
}

func (m *CertManager) stageKey(ctx context.Context, certificate *cmapi.Certificate, current *corev1.Secret) error {
	keyPEM := current.Data[corev1.TLSPrivateKeyKey]
	if keyPEM == nil || certificate.Spec.PrivateKey.RotationPolicy != cmapi.RotationPolicyNever {
		key, err := pki.GeneratePrivateKeyForCertificate(certificate)
		if err != nil {
			return err
		}
		keyPEM = testca.KeyPEM(key)
	}
	staged := &corev1.Secret{Data: map[string][]byte{corev1.TLSPrivateKeyKey: keyPEM}, ObjectMeta: ownedBy(certificate,
		metav1.ObjectMeta{GenerateName: certificate.Name + "-", Labels: map[string]string{cmapi.IsNextPrivateKeySecretLabelKey: "true"}})}
	if err := m.api.Create(ctx, staged); err != nil {
		return err
	}
	certificate.Status.NextPrivateKeySecretName = &staged.Name
	return m.api.updateStatus(certificate)
}

func (m *CertManager) request(ctx context.Context, certificate *cmapi.Certificate, staged *corev1.Secret, name string, revision int) error {
	key, err := pki.DecodePrivateKeyBytes(staged.Data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return err
	}
	template, err := pki.GenerateCSR(certificate, pki.WithUseLiteralSubject(true), pki.WithOtherNames(true), pki.WithNameConstraints(true))
	if err != nil {
		return err
	}
	csr, err := pki.EncodeCSR(template, key)
	if err != nil {
		return err
	}
	annotations := map[string]string{
		cmapi.CertificateNameKey: certificate.Name, generationAnnotation: strconv.FormatInt(certificate.Generation, 10),
		cmapi.CertificateRequestRevisionAnnotationKey: strconv.Itoa(revision), cmapi.CertificateRequestPrivateKeyAnnotationKey: staged.Name,
	}
	maps.Copy(annotations, certificate.Annotations)
	spec := &certificate.Spec
	return m.api.Create(ctx, &cmapi.CertificateRequest{
		ObjectMeta: ownedBy(certificate, metav1.ObjectMeta{Name: name, Annotations: annotations}),
		Spec: cmapi.CertificateRequestSpec{
			IssuerRef: spec.IssuerRef, IsCA: spec.IsCA, Usages: spec.Usages, Duration: spec.Duration, Username: CertManagerUser,
			Request: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: csr}),
		},
	})
}

func (m *CertManager) deliver(ctx context.Context, certificate *cmapi.Certificate, secret, staged *corev1.Secret, request *cmapi.CertificateRequest) (err error) {
	ref := certificate.Spec.IssuerRef
	secret.Annotations = map[string]string{
		cmapi.CertificateNameKey:      certificate.Name,
		cmapi.IssuerNameAnnotationKey: ref.Name, cmapi.IssuerKindAnnotationKey: ref.Kind, cmapi.IssuerGroupAnnotationKey: ref.Group,
	}
	secret.Data = map[string][]byte{
		corev1.TLSPrivateKeyKey: staged.Data[corev1.TLSPrivateKeyKey], corev1.TLSCertKey: request.Status.Certificate, cmmeta.TLSCAKey: request.Status.CA,
	}
	if secret.UID == "" {
		err = m.api.Create(ctx, secret)
	} else {
		err = m.api.Update(ctx, secret)
	}
	if err != nil {
		return err
	}
	status := &certificate.Status
	showValidity(certificate, secret)
	status.Revision, status.NextPrivateKeySecretName = new(ptr.Deref(status.Revision, 0)+1), nil
	if leaf, err := pki.DecodeX509CertificateBytes(request.Status.Certificate); err == nil {
		status.NotBefore, status.NotAfter = new(metav1.NewTime(leaf.NotBefore)), new(metav1.NewTime(leaf.NotAfter))
	}
	status.Conditions = slices.DeleteFunc(status.Conditions, func(c cmapi.CertificateCondition) bool { return c.Type == cmapi.CertificateConditionIssuing })
	apiutil.SetCertificateCondition(certificate, certificate.Generation, cmapi.CertificateConditionReady, cmmeta.ConditionTrue, "Ready", "")
	if err := m.api.updateStatus(certificate); err != nil {
		return err
	}
	return m.api.Delete(ctx, staged)
}
