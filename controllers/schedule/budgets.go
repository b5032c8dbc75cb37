package schedule

import (
	"context"
	"crypto/tls"
	"net/http/httptrace"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/cmp-issuer/cmp-issuer/internal/fair"
)

// The bytes of large responses that may be in memory at once. Each holds one of the largest maxResponseSize.
const (
	namespaceResponseBytes = 10 << 20
	processResponseBytes   = 40 << 20
)

const (
	// readsAtOnce bounds the objects that one namespace's requests have read past the cache. Each may be megabytes.
	readsAtOnce = 4
	// writesAtOnce keeps the API server busy, and another namespace's write from queueing there behind hundreds.
	// One that takes over longestWrite stops counting, so that a slow API server is not used even less.
	writesAtOnce = 16
	longestWrite = 500 * time.Millisecond
	// handshakesAtOnce bounds one namespace's TLS handshakes, whose work the server chooses. One that
	// takes over longestHandshake stops counting, so that a stalled server holds up no other.
	handshakesAtOnce = 8
	longestHandshake = time.Second
)

// Budgets share memory and CPU among namespaces.
type Budgets struct {
	process                                     *semaphore.Weighted
	bytes, verifying, reads, writes, handshakes *fair.Semaphores
}

// NewBudgets returns Budgets under which one namespace's signatures and their checks get half of the cores at most.
func NewBudgets() *Budgets {
	return &Budgets{
		process: semaphore.NewWeighted(processResponseBytes), bytes: fair.NewSemaphores(namespaceResponseBytes),
		verifying: fair.NewSemaphores(int64(max(runtime.GOMAXPROCS(0)/2, 1))),
		reads:     fair.NewSemaphores(readsAtOnce), writes: fair.NewSemaphores(writesAtOnce), handshakes: fair.NewSemaphores(handshakesAtOnce),
	}
}

// Reserve waits for the memory that a large response needs.
func (b *Budgets) Reserve(ctx context.Context, namespace string, size int64) (release func(), err error) {
	releaseShare, err := b.bytes.Acquire(ctx, namespace, size)
	if err != nil {
		return nil, err
	}
	if err := b.process.Acquire(ctx, size); err != nil {
		releaseShare()
		return nil, err
	}
	return func() {
		b.process.Release(size)
		releaseShare()
	}, nil
}

// Verifying waits for the namespace's turn at the CPU.
func (b *Budgets) Verifying(namespace string) (done func()) {
	done, _ = b.verifying.Acquire(context.Background(), namespace, 1) // It fails only with its context.
	return done
}

// Reading waits for the namespace's turn to read an object from the API server.
func (b *Budgets) Reading(namespace string) (done func()) {
	done, _ = b.reads.Acquire(context.Background(), namespace, 1)
	return done
}

// Writing waits for the namespace's turn to write an object.
func (b *Budgets) Writing(namespace string) (done func()) {
	release, _ := b.writes.Acquire(context.Background(), namespace, 1)
	overdue := time.AfterFunc(longestWrite, release)
	return func() {
		if overdue.Stop() {
			release()
		}
	}
}

// WithHandshakes returns a context whose TLS handshakes wait for the namespace's turn.
func (b *Budgets) WithHandshakes(ctx context.Context, namespace string) context.Context {
	var latest atomic.Pointer[func()]
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		TLSHandshakeStart: func() {
			if release, err := b.handshakes.Acquire(ctx, namespace, 1); err == nil {
				release = sync.OnceFunc(release)
				latest.Store(&release)
				time.AfterFunc(longestHandshake, release)
			}
		},
		TLSHandshakeDone: func(tls.ConnectionState, error) {
			if release := latest.Load(); release != nil {
				(*release)()
			}
		},
	})
}
