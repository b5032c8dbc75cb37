// Package kube reads a cluster as the plugin's user, who may not be allowed to see all of it.
package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
)

// Cluster is the cluster for the length of one command. It is safe for concurrent use.
type Cluster struct {
	Client client.Client
	// Namespace is that of the flags or the kubeconfig.
	Namespace string
	// Transport, if set, stands in for the network to the CAs.
	Transport http.RoundTripper

	given    Release
	releases Memo[struct{}, Release]
	secrets  Memo[client.ObjectKey, *corev1.Secret]
	access   Memo[string, bool]
	labels   Memo[string, map[string]string]
}

// Connect sends nothing yet. What is given of the release is not looked for.
func Connect(config *rest.Config, namespace string, given Release) (*Cluster, error) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(registrationv1.AddToScheme, certificatesv1.AddToScheme,
		corev1.AddToScheme, appsv1.AddToScheme, authorizationv1.AddToScheme, cmapi.AddToScheme, v1alpha1.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, err
	}
	// These kinds are known, so discovery would only cost round trips.
	mapper := meta.NewDefaultRESTMapper(nil)
	for kind, scope := range map[schema.GroupVersionKind]meta.RESTScope{
		corev1.SchemeGroupVersion.WithKind("Namespace"):                              meta.RESTScopeRoot,
		corev1.SchemeGroupVersion.WithKind("Secret"):                                 meta.RESTScopeNamespace,
		registrationv1.SchemeGroupVersion.WithKind("ValidatingWebhookConfiguration"): meta.RESTScopeRoot,
		corev1.SchemeGroupVersion.WithKind("Event"):                                  meta.RESTScopeNamespace,
		v1alpha1.GroupVersion.WithKind("IssuedCertificate"):                          meta.RESTScopeNamespace,
		v1alpha1.GroupVersion.WithKind("CMPRevocation"):                              meta.RESTScopeNamespace,
		corev1.SchemeGroupVersion.WithKind("ConfigMap"):                              meta.RESTScopeNamespace,
		certificatesv1.SchemeGroupVersion.WithKind(SigningRequestKind):               meta.RESTScopeRoot,
		appsv1.SchemeGroupVersion.WithKind("Deployment"):                             meta.RESTScopeNamespace,
		authorizationv1.SchemeGroupVersion.WithKind("SubjectAccessReview"):           meta.RESTScopeRoot,
		cmapi.SchemeGroupVersion.WithKind(cmapi.CertificateKind):                     meta.RESTScopeNamespace,
		cmapi.SchemeGroupVersion.WithKind(cmapi.CertificateRequestKind):              meta.RESTScopeNamespace,
		v1alpha1.GroupVersion.WithKind(v1alpha1.IssuerKind):                          meta.RESTScopeNamespace,
		v1alpha1.GroupVersion.WithKind(v1alpha1.ClusterIssuerKind):                   meta.RESTScopeRoot,
	} {
		mapper.Add(kind, scope)
	}
	config = rest.CopyConfig(config)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	api, err := client.New(config, client.Options{Scheme: scheme, Mapper: mapper})
	return &Cluster{Client: api, Namespace: namespace, given: given}, err
}

// UnseenError is something that the user cannot see. It says nothing about the controller, so it
// does not wrap the API server's refusal, which the signer would take for its own.
type UnseenError struct{ text string }

func (e *UnseenError) Error() string { return e.text }

// Unseen returns the UnseenError that caused an error, or nil.
func Unseen(err error) *UnseenError {
	unseen, _ := errors.AsType[*UnseenError](err)
	return unseen
}

// MayNot turns the API server's refusal into an UnseenError, and leaves other errors as they are.
func MayNot(err error, format string, args ...any) error {
	if apierrors.IsForbidden(err) {
		return &UnseenError{"you may not " + fmt.Sprintf(format, args...)}
	}
	return err
}

// UnlessForbidden drops the API server's refusal, for what a command can do without.
func UnlessForbidden(err error) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

// ReleaseNamespace is the usual one if the user cannot find the release.
func (c *Cluster) ReleaseNamespace(ctx context.Context) string {
	release, _ := c.Release(ctx)
	return cmp.Or(release.Namespace, UsualNamespace)
}

// Issuer reads the issuer that a reference in a namespace names. A missing one is a [problem.Problem].
func (c *Cluster) Issuer(ctx context.Context, namespace string, ref cmmeta.IssuerReference) (v1alpha1.Issuer, error) {
	issuer := v1alpha1.NewIssuer(ref.Kind)
	if issuer == nil {
		return nil, issuers.UnknownKind(ref.Kind)
	}
	key := v1alpha1.IssuerKey(ref.Kind, namespace, ref.Name)
	err := c.Client.Get(ctx, key, issuer)
	if apierrors.IsNotFound(err) {
		return nil, issuers.NotFound(ref.Kind, key)
	}
	return issuer, MayNot(err, "read %s %s", ref.Kind, issuers.Label(key))
}

// Describe names an issuer with its kind.
func Describe(issuer v1alpha1.Issuer) string {
	return issuer.IssuerKind() + " " + issuers.Label(client.ObjectKeyFromObject(issuer))
}

// SecretNamespace is where an issuer's Secrets live.
func (c *Cluster) SecretNamespace(ctx context.Context, issuer v1alpha1.Issuer) (string, error) {
	if namespace := v1alpha1.SecretNamespace(issuer, c.given.Namespace); namespace != "" {
		return namespace, nil
	}
	release, err := c.Release(ctx)
	return release.Namespace, err
}

// Load loads an issuer as the controller does, but with the user's rights.
func (c *Cluster) Load(ctx context.Context, issuer v1alpha1.Issuer) (*issuers.Issuer, error) {
	namespace, err := c.SecretNamespace(ctx, issuer)
	if err != nil {
		return nil, err
	}
	registry := issuers.NewRegistry(issuers.Options{Reader: c.SecretReader(), Namespace: namespace, Now: time.Now, Transport: c.Transport})
	loaded, _, err := registry.Get(ctx, issuer)
	return loaded, err
}

// SigningRequestKind is the kind of a Kubernetes CSR.
const SigningRequestKind = "CertificateSigningRequest"

// Kind returns the kind that a word names as kubectl would take it, such as "certs", or "".
func Kind(word string) string {
	resource, group, _ := strings.Cut(strings.ToLower(word), ".")
	known := []string{cmapi.SchemeGroupVersion.Group, v1alpha1.Group, certificatesv1.GroupName}
	if group != "" && !slices.ContainsFunc(known, func(suffix string) bool { return strings.HasSuffix(group, suffix) }) {
		return "" // A name, such as cert.example.com.
	}
	switch strings.TrimSuffix(resource, "s") {
	case "certificate", "cert":
		return cmapi.CertificateKind
	case "certificatesigningrequest", "csr":
		return SigningRequestKind
	case "secret":
		return SecretKind
	case "cmpissuer", "cmpi":
		return v1alpha1.IssuerKind
	case "cmpclusterissuer", "cmpci":
		return v1alpha1.ClusterIssuerKind
	}
	return ""
}

// LacksNamespace reports whether a namespace is known not to exist.
func (c *Cluster) LacksNamespace(ctx context.Context, name string) bool {
	return apierrors.IsNotFound(c.Client.Get(ctx, client.ObjectKey{Name: name}, &corev1.Namespace{}))
}

// LabelsFor returns a namespace's labels, if a rule of the issuer's policy.allow selects namespaces.
func (c *Cluster) LabelsFor(ctx context.Context, issuer v1alpha1.Issuer, namespace string) (map[string]string, error) {
	if !slices.ContainsFunc(issuer.GetSpec().Policy.Allow, func(rule v1alpha1.AllowRule) bool { return rule.NamespaceSelector != nil }) {
		return nil, nil
	}
	return c.labels.Get(namespace, func() (map[string]string, error) {
		var object corev1.Namespace
		err := c.Client.Get(ctx, client.ObjectKey{Name: namespace}, &object)
		return object.Labels, MayNot(err, "read the labels of namespace %s", namespace)
	})
}
