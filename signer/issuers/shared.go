package issuers

import (
	"crypto/x509"
	"fmt"
	"net/http"
	"sync"

	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
)

// maxNamespaceContent bounds the distinct files that one namespace's CMPIssuers can have us keep parsed, in bytes.
const maxNamespaceContent = 4 << 20

// shared holds parsed bundles, keys and transports by their content, for as long as an issuer uses them.
// An error is held too, so that a damaged file is parsed once.
type shared struct {
	mu      sync.Mutex
	entries map[digest]*sharedEntry
	// used is the size of each namespace's entries.
	used map[string]int
}

type sharedEntry struct {
	key  digest
	size int
	// users counts the leases of each namespace.
	users map[string]int

	once  sync.Once
	value any
	err   error
}

// lease is what one issuer uses of the shared entries. Its namespace is empty for a cluster issuer, which has no bound.
type lease struct {
	*shared
	namespace string
	held      []*sharedEntry
	// refused is true if the namespace had no room, which can change while the issuer does not.
	refused bool
}

// share returns the value of some content, which parse makes if no issuer uses it yet.
func share[T any](l *lease, key digest, size int, parse func() (T, error)) (value T, err error) {
	entry, err := l.hold(key, size)
	if err != nil {
		return value, err
	}
	entry.once.Do(func() { entry.value, entry.err = parse() })
	value, _ = entry.value.(T)
	return value, entry.err
}

func (l *lease) bundle(data []byte) (*trust.Bundle, error) {
	return share(l, digestOf([]byte("bundle"), data), len(data), func() (*trust.Bundle, error) { return trust.ParseBundle(data) })
}

func (l *lease) certificates(data []byte) ([]*x509.Certificate, error) {
	return share(l, digestOf([]byte("certificates"), data), len(data), func() ([]*x509.Certificate, error) { return keyfile.Certificates(data) })
}

func (l *lease) hold(key digest, size int) (*sharedEntry, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	entry := l.entries[key]
	if entry == nil {
		entry = &sharedEntry{key: key, size: size, users: map[string]int{}}
	}
	if entry.users[l.namespace] == 0 {
		if l.namespace != "" && l.used[l.namespace]+size > maxNamespaceContent {
			l.refused = true
			return nil, fmt.Errorf("this namespace's issuers name over %d bytes of different certificates and keys, which is the limit; "+
				"share one bundle among them, or keep only the roots that they need", maxNamespaceContent)
		}
		l.used[l.namespace] += size
	}
	entry.users[l.namespace]++
	l.entries[key], l.held = entry, append(l.held, entry)
	return entry, nil
}

func (l *lease) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, entry := range l.held {
		if entry.users[l.namespace]--; entry.users[l.namespace] > 0 {
			continue
		}
		delete(entry.users, l.namespace)
		if l.used[l.namespace] -= entry.size; l.used[l.namespace] == 0 {
			delete(l.used, l.namespace)
		}
		if len(entry.users) > 0 {
			continue
		}
		delete(l.entries, entry.key)
		if transport, ok := entry.value.(*http.Transport); ok {
			transport.CloseIdleConnections()
		}
	}
	l.held = nil
}
