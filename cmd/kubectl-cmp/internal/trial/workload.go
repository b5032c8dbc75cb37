package trial

import (
	"cmp"
	"context"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/check"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
	"github.com/cmp-issuer/cmp-issuer/signer/workload"
)

// No object in a cluster can have these names, so that the signer takes them for none of the issuer's.
const (
	certificateName = "(trial)"
	currentSecret   = "(of the trial)"
	stagedSecret    = "(of the trial's next key)"
	author          = "kubectl-cmp"
)

// maxCommonName is RFC 5280's bound.
const maxCommonName = 64

// throwaway is a Certificate and its Secrets as cert-manager would keep them, in memory alone.
type throwaway struct {
	client.Reader // Only Get is called.
	certificate   *cmapi.Certificate
	subject       pkicmp.Name
	secrets       map[string]*corev1.Secret
	// key is the one that the latest request asks to have certified.
	key crypto.Signer
}

func newThrowaway(issuer v1alpha1.Issuer, options *Options) (*throwaway, error) {
	w := &throwaway{secrets: map[string]*corev1.Secret{}, certificate: &cmapi.Certificate{
		ObjectMeta: metav1.ObjectMeta{Name: certificateName, UID: certificateName},
		Spec: cmapi.CertificateSpec{
			SecretName: currentSecret, Usages: options.Usages, PrivateKey: &cmapi.CertificatePrivateKey{Algorithm: options.KeyAlgorithm},
			IssuerRef: cmmeta.IssuerReference{Group: v1alpha1.Group, Kind: issuer.IssuerKind(), Name: issuer.GetName()},
		},
		Status: cmapi.CertificateStatus{Revision: new(0), NextPrivateKeySecretName: new(stagedSecret)},
	}}
	spec := &w.certificate.Spec
	for _, name := range options.Names {
		name = strings.TrimSpace(name)
		identity, err := check.IdentityOf(name)
		if err != nil {
			return nil, fmt.Errorf("--enroll %s is not a subject: %w", pkicmp.Quote(name), err)
		}
		if identity.Subject != nil {
			w.subject = identity.Subject
			continue
		}
		kind, _, _ := strings.Cut(identity.AltNames[0], ":")
		// A name such as "Test Device" can be a common name, though no host's.
		if list := map[string]*[]string{"DNS": &spec.DNSNames, "IP": &spec.IPAddresses, "URI": &spec.URIs, "email": &spec.EmailAddresses}[kind]; !strings.Contains(name, " ") {
			*list = append(*list, name)
		}
		if kind != "URI" && len(name) <= maxCommonName {
			spec.CommonName = cmp.Or(spec.CommonName, name)
		}
	}
	if w.subject != nil {
		spec.CommonName = "replaced by the subject"
	}
	return w, nil
}

// request stages a new key, and returns the request that cert-manager would make for it.
func (w *throwaway) request(issuer v1alpha1.Issuer, namespace *policy.Namespace, options *Options) (_ *signer.Request, err error) {
	certificate := w.certificate
	if w.key, err = pki.GeneratePrivateKeyForCertificate(certificate); err != nil {
		return nil, err
	}
	template, err := pki.GenerateCSR(certificate)
	if err != nil {
		return nil, err
	}
	if w.subject != nil {
		template.RawSubject = w.subject
	}
	csr, err := pki.EncodeCSR(template, w.key)
	if err != nil {
		return nil, err
	}
	keyPEM, err := pki.EncodePKCS8PrivateKey(w.key)
	if err != nil {
		return nil, err
	}
	owner := metav1.NewControllerRef(certificate, cmapi.SchemeGroupVersion.WithKind(cmapi.CertificateKind))
	w.secrets[stagedSecret] = &corev1.Secret{Data: map[string][]byte{corev1.TLSPrivateKeyKey: keyPEM}, ObjectMeta: metav1.ObjectMeta{
		Name: stagedSecret, OwnerReferences: []metav1.OwnerReference{*owner}, Labels: map[string]string{cmapi.IsNextPrivateKeySecretLabelKey: "true"},
	}}
	request := &signer.Request{
		Request: policy.Request{
			PEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: csr}), Duration: options.Duration, CertProfile: options.CertProfile, Namespace: namespace,
		},
		Issuer: issuer, PasswordSecret: options.PasswordSecret,
		Claim: &workload.Claim{
			Owner: owner, Certificate: certificate, Revision: workload.NextRevision(certificate),
			IssuerRef: certificate.Spec.IssuerRef, StagedSecret: stagedSecret, Author: author,
		},
	}
	request.Usages.Key, request.Usages.Extended, err = pki.KeyUsagesForCertificateOrCertificateRequest(options.Usages, false)
	return request, err
}

// deliver makes a certificate for the staged key the current one.
func (w *throwaway) deliver(chain []*x509.Certificate) {
	var chainPEM []byte
	for _, certificate := range chain {
		chainPEM = append(chainPEM, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})...)
	}
	ref := w.certificate.Spec.IssuerRef
	w.secrets[currentSecret] = &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: currentSecret, CreationTimestamp: metav1.Now().Rfc3339Copy(), Annotations: map[string]string{
			cmapi.CertificateNameKey: certificateName, cmapi.IssuerNameAnnotationKey: ref.Name,
			cmapi.IssuerKindAnnotationKey: ref.Kind, cmapi.IssuerGroupAnnotationKey: ref.Group,
		}},
		Data: map[string][]byte{corev1.TLSCertKey: chainPEM, corev1.TLSPrivateKeyKey: w.secrets[stagedSecret].Data[corev1.TLSPrivateKeyKey]},
	}
	*w.certificate.Status.Revision++
}

// Get implements client.Reader.
func (w *throwaway) Get(_ context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	secret := w.secrets[key.Name]
	if secret == nil {
		return apierrors.NewNotFound(corev1.Resource("secrets"), key.Name)
	}
	secret.DeepCopyInto(object.(*corev1.Secret))
	return nil
}
