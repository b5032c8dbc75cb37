package signer

import (
	"container/list"
	"sync"

	"k8s.io/apimachinery/pkg/types"
)

// slots bounds an issuer's exchanges. A request that finds none free holds no worker: it leaves a way
// to be woken, in its turn.
type slots struct {
	mu           sync.Mutex
	limit, taken int
	line         list.List // of waiter
	places       map[types.UID]*list.Element
}

type waiter struct {
	uid  types.UID
	wake func()
}

func (s *slots) setLimit(limit int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limit = limit
}

// take takes a slot, or puts the request in line unless wake is nil.
func (s *slots) take(uid types.UID, wake func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.taken < s.limit {
		s.taken++
		s.remove(uid)
		s.wakeOne()
		return true
	}
	if wake != nil && s.places[uid] == nil {
		s.places[uid] = s.line.PushBack(waiter{uid, wake})
	}
	return false
}

// release frees a slot. Call wakeNext after it.
func (s *slots) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken--
}

func (s *slots) wakeNext() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wakeOne()
}

func (s *slots) leave(uid types.UID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remove(uid)
	s.wakeOne()
}

func (s *slots) usage() (taken, waiting int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.taken, s.line.Len()
}

func (s *slots) wakeOne() {
	if front := s.line.Front(); front != nil && s.taken < s.limit {
		next := front.Value.(waiter)
		s.remove(next.uid)
		next.wake()
	}
}

func (s *slots) remove(uid types.UID) {
	if place := s.places[uid]; place != nil {
		s.line.Remove(place)
		delete(s.places, uid)
	}
}
