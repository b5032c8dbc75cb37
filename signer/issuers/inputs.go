package issuers

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// source is the data of a Secret or a ConfigMap.
type source struct {
	// name is its kind, namespace and name.
	name string
	data map[string][]byte
}

// inputs are an issuer's Secrets and ConfigMaps by their role. Those that the spec does not name are nil.
type inputs struct {
	protection, anchors, listed, tlsAnchors, tlsClient *source
	anchorsKey, tlsAnchorsKey                          string
	protectionErr                                      error
}

// ReadSecret returns a Problem with this fault if the Secret is missing or forbidden, and any other error as it is.
func ReadSecret(ctx context.Context, reader client.Reader, key client.ObjectKey, fault problem.Fault) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	if err := reader.Get(ctx, key, secret); err != nil {
		return nil, readFailure(err, "Secret", key, problem.SecretNotFound, fault)
	}
	return secret, nil
}

func readFailure(err error, kind string, key client.ObjectKey, notFound problem.Reason, fault problem.Fault) error {
	switch {
	case apierrors.IsNotFound(err):
		return problem.Pending(notFound, fault, "%s %s does not exist; create it, or correct the name", kind, key)
	case apierrors.IsForbidden(err):
		return problem.Pending(problem.SecretForbidden, fault, "not allowed to read %s %s: namespace %s has no credential-reader RoleBinding; "+
			"list it in a CMPClusterIssuer's spec.credentialNamespaces or in the chart's credentialNamespaces, "+
			"or bind it by hand if the chart's credentialAccess rules it out", kind, key, key.Namespace)
	}
	return fmt.Errorf("reading %s %s: %w", kind, key, err)
}

// inputReader reads each object once, and keeps the first error.
type inputReader struct {
	client.Reader
	namespace string
	secrets   map[string]*source
	err       error
}

func (r *inputReader) secret(ctx context.Context, name string) *source {
	if r.err != nil || r.secrets[name] != nil {
		return r.secrets[name]
	}
	key := client.ObjectKey{Namespace: r.namespace, Name: name}
	var secret *corev1.Secret
	if secret, r.err = ReadSecret(ctx, r.Reader, key, problem.InIssuer); r.err == nil {
		r.secrets[name] = &source{name: "Secret " + key.String(), data: secret.Data}
	}
	return r.secrets[name]
}

// bundle reads whichever of the two is named, and returns it with its key.
func (r *inputReader) bundle(ctx context.Context, secret *v1alpha1.SecretKeyRef, configMap *v1alpha1.ConfigMapKeyRef) (*source, string) {
	if secret != nil {
		return r.secret(ctx, secret.Name), secret.Key
	}
	if configMap == nil || r.err != nil {
		return nil, ""
	}
	key, object := client.ObjectKey{Namespace: r.namespace, Name: configMap.Name}, &corev1.ConfigMap{}
	if err := r.Get(ctx, key, object); err != nil {
		r.err = readFailure(err, "ConfigMap", key, problem.ConfigMapNotFound, problem.InIssuer)
		return nil, ""
	}
	data := map[string][]byte{}
	maps.Copy(data, object.BinaryData)
	for name, text := range object.Data {
		data[name] = []byte(text)
	}
	return &source{name: "ConfigMap " + key.String(), data: data}, configMap.Key
}

func readInputs(ctx context.Context, reader client.Reader, namespace string, spec *v1alpha1.IssuerSpec) (*inputs, error) {
	r := &inputReader{Reader: reader, namespace: namespace, secrets: map[string]*source{}}
	in := &inputs{}
	if name := protectionSecret(&spec.Protection); name != "" { // With perCertificate there may be none.
		in.protection = r.secret(ctx, name)
	}
	if problem.In(r.err) != nil {
		in.protectionErr, r.err = r.err, nil
	}
	in.anchors, in.anchorsKey = r.bundle(ctx, spec.CMPTrust.CASecretRef, spec.CMPTrust.CAConfigMapRef)
	in.listed, _ = r.bundle(ctx, spec.CMPTrust.SignerCertificatesSecretRef, nil)
	if settings := spec.Transport.TLS; settings != nil {
		in.tlsAnchors, in.tlsAnchorsKey = r.bundle(ctx, settings.CASecretRef, settings.CAConfigMapRef)
		if ref := settings.ClientCertificateSecretRef; ref != nil {
			in.tlsClient = r.secret(ctx, ref.Name)
		}
	}
	return in, r.err
}

func protectionSecret(protection *v1alpha1.Protection) string {
	switch protection.Type {
	case v1alpha1.ProtectionPasswordBasedMac:
		return protection.PasswordBasedMac.SecretRef.Name
	case v1alpha1.ProtectionPBMAC1:
		return protection.PBMAC1.SecretRef.Name
	default:
		return protection.Signature.SecretRef.Name
	}
}

// digest identifies content. It stays in memory, since it is derived from secrets.
type digest [sha256.Size]byte

func digestOf(parts ...[]byte) digest {
	hash := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(hash, "%d:", len(part))
		hash.Write(part)
	}
	return digest(hash.Sum(nil))
}

// digest covers the data alone, so that a write to a Secret's metadata changes nothing.
func (in *inputs) digest() digest {
	parts := [][]byte{[]byte(problem.ReasonOf(in.protectionErr))}
	for _, source := range []*source{in.protection, in.anchors, in.listed, in.tlsAnchors, in.tlsClient} {
		if parts = append(parts, nil); source != nil {
			for _, key := range slices.Sorted(maps.Keys(source.data)) {
				parts = append(parts, []byte(key), source.data[key])
			}
		}
	}
	return digestOf(parts...)
}

// parseEntry parses one entry of a Secret or ConfigMap, and says where a fault is.
func parseEntry[T any](from *source, key string, parse func([]byte) (T, error)) (value T, err error) {
	data, ok := from.data[key]
	if !ok {
		keys := pkicmp.Plain(strings.Join(slices.Sorted(maps.Keys(from.data)), ", "), 200)
		return value, unusable(problem.InvalidCredentials, "%s has no key %q (it has: %s); add it, or name the right key in the issuer", from.name, key, keys)
	}
	if value, err = parse(data); err != nil {
		return value, unusable(problem.InvalidCredentials, "key %q of %s: %s", key, from.name, pkicmp.Plain(err.Error(), 400))
	}
	return value, nil
}
