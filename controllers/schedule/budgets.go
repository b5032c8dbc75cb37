package schedule

import (
	"context"
	"runtime"

	"golang.org/x/sync/semaphore"

	"github.com/cmp-issuer/cmp-issuer/internal/fair"
)

// The bytes of large responses that may be in memory at once. Each holds one of the largest maxResponseSize.
const (
	namespaceResponseBytes = 10 << 20
	processResponseBytes   = 40 << 20
)

// Budgets share memory and CPU among namespaces.
type Budgets struct {
	process          *semaphore.Weighted
	bytes, verifying *fair.Semaphores
}

// NewBudgets returns Budgets under which one namespace's signature checks get half of the cores at most.
func NewBudgets() *Budgets {
	return &Budgets{
		process: semaphore.NewWeighted(processResponseBytes), bytes: fair.NewSemaphores(namespaceResponseBytes),
		verifying: fair.NewSemaphores(int64(max(runtime.GOMAXPROCS(0)/2, 1))),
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
