// Package fair gives each namespace its own share of something scarce.
package fair

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// Semaphores holds a weighted semaphore for each namespace, while one is in use.
type Semaphores struct {
	size int64

	mu    sync.Mutex
	inUse map[string]*counted
}

type counted struct {
	*semaphore.Weighted
	users int
}

// NewSemaphores returns semaphores of this size.
func NewSemaphores(size int64) *Semaphores {
	return &Semaphores{size: size, inUse: map[string]*counted{}}
}

// Acquire waits for part of a namespace's share.
func (s *Semaphores) Acquire(ctx context.Context, namespace string, weight int64) (release func(), err error) {
	s.mu.Lock()
	share := s.inUse[namespace]
	if share == nil {
		share = &counted{Weighted: semaphore.NewWeighted(s.size)}
		s.inUse[namespace] = share
	}
	share.users++
	s.mu.Unlock()

	leave := func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if share.users--; share.users == 0 {
			delete(s.inUse, namespace)
		}
	}
	if err := share.Acquire(ctx, weight); err != nil {
		leave()
		return nil, err
	}
	return func() {
		share.Release(weight)
		leave()
	}, nil
}
