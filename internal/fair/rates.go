package fair

import (
	"maps"
	"sync"
	"time"
)

// sweepInterval is how often the keys whose allowance is whole again are dropped.
const sweepInterval = 10 * time.Minute

// Rates holds a token bucket for each key, while that is in use.
type Rates[Key comparable] struct {
	// Burst is a bucket's size, and PerSecond how fast it fills.
	Burst, PerSecond float64

	mu      sync.Mutex
	buckets map[Key]*bucket
	sweptAt time.Time
}

type bucket struct {
	tokens  float64
	at      time.Time
	refused int
}

// Take spends from a key's allowance, if that suffices and alsoNeeds, which may be nil, agrees.
// It then says how often the key was refused since it last succeeded.
func (r *Rates[Key]) Take(key Key, tokens int, alsoNeeds func() bool) (refused int, ok bool) {
	now := time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	b := r.buckets[key]
	if b == nil {
		r.sweep(now)
		b = &bucket{tokens: r.Burst, at: now}
		r.buckets[key] = b
	}
	if b.tokens, b.at = r.tokensIn(b, now), now; b.tokens < float64(tokens) || alsoNeeds != nil && !alsoNeeds() {
		b.refused++
		return 0, false
	}
	refused, b.refused, b.tokens = b.refused, 0, b.tokens-float64(tokens)
	return refused, true
}

func (r *Rates[Key]) tokensIn(b *bucket, now time.Time) float64 {
	return min(r.Burst, b.tokens+now.Sub(b.at).Seconds()*r.PerSecond)
}

func (r *Rates[Key]) sweep(now time.Time) {
	if r.buckets == nil {
		r.buckets = map[Key]*bucket{}
	}
	if now.Sub(r.sweptAt) >= sweepInterval {
		r.sweptAt = now
		maps.DeleteFunc(r.buckets, func(_ Key, b *bucket) bool { return r.tokensIn(b, now) == r.Burst })
	}
}
