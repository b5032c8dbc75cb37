package kube

import "sync"

// Memo asks each question once, however many goroutines have it. The zero value is ready to use.
type Memo[K comparable, V any] struct{ answers sync.Map }

// Get returns the first answer for the key.
func (m *Memo[K, V]) Get(key K, ask func() (V, error)) (V, error) {
	answer, _ := m.answers.LoadOrStore(key, sync.OnceValues(ask))
	return answer.(func() (V, error))()
}
