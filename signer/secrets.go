package signer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

const (
	// RecheckInterval is how often Secrets are read again while something waits on them, since they cannot be watched.
	RecheckInterval = 5 * time.Second
	// secretReuse is how long an issuer's Secret is reused. It is shorter, so that each recheck reads anew.
	secretReuse = 4 * time.Second
	// bindingDelay is how long a new issuer may wait for its RoleBinding before that is worth telling.
	bindingDelay = 3 * time.Second
	// refusalReuse is short because a Secret or its binding often comes just after the issuer.
	refusalReuse = 200 * time.Millisecond
)

// readSecret returns a Problem if the Secret is missing or forbidden, and any other error as it is.
func readSecret(ctx context.Context, reader client.Reader, key client.ObjectKey) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	switch err := reader.Get(ctx, key, secret); {
	case apierrors.IsNotFound(err):
		return nil, blocked(ReasonSecretNotFound, "Secret %s does not exist; create it, or correct the name", key)
	case apierrors.IsForbidden(err):
		return nil, blocked(ReasonSecretForbidden, "not allowed to read Secret %s: namespace %s has no credential-reader RoleBinding; "+
			"list it in a CMPClusterIssuer's spec.credentialNamespaces or in the chart's credentialNamespaces, "+
			"or bind it by hand if the chart's credentialAccess rules it out", key, key.Namespace)
	case err != nil:
		return nil, fmt.Errorf("reading Secret %s: %w", key, err)
	}
	return secret, nil
}

// parseEntry parses one entry of a Secret, and says where a fault is.
func parseEntry[T any](secret *corev1.Secret, key string, parse func([]byte) (T, error)) (value T, err error) {
	data, ok := secret.Data[key]
	if !ok {
		keys := pkicmp.Plain(strings.Join(slices.Sorted(maps.Keys(secret.Data)), ", "), 200)
		return value, blocked(ReasonInvalidCredentials, "Secret %s has no key %q (it has: %s); add it, or name the right key in the issuer",
			client.ObjectKeyFromObject(secret), key, keys)
	}
	if value, err = parse(data); err != nil {
		return value, blocked(ReasonInvalidCredentials, "key %q of Secret %s: %s", key, client.ObjectKeyFromObject(secret), pkicmp.Plain(err.Error(), 400))
	}
	return value, nil
}

// sharedSecrets lets concurrent requests and issuers share one read. Workload keys never pass through it.
type sharedSecrets struct {
	reader client.Reader

	mu    sync.Mutex
	reads map[client.ObjectKey]func() (*corev1.Secret, error)
}

func (s *sharedSecrets) get(ctx context.Context, key client.ObjectKey) (*corev1.Secret, error) {
	s.mu.Lock()
	read, ok := s.reads[key]
	if !ok {
		read = sync.OnceValues(func() (*corev1.Secret, error) {
			secret, err := readSecret(ctx, s.reader, key)
			reuse := secretReuse
			if err != nil {
				reuse = refusalReuse
			}
			time.AfterFunc(reuse, func() {
				s.mu.Lock()
				defer s.mu.Unlock()
				delete(s.reads, key)
			})
			return secret, err
		})
		s.reads[key] = read
	}
	s.mu.Unlock()
	return read()
}
