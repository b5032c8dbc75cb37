// Package lease adapts Kubernetes' leader election to a leader that holds certificates in memory.
//
// client-go ends a leader that cannot renew its Lease, and until then lets it act. Here a leader
// that is cut off stops acting and stays alive, and ends as soon as it sees that it has a successor.
package lease

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

const (
	// Duration is how long a standby waits for a silent leader. It outlasts a minute without the
	// API server, and a renewal that hangs at the end of that minute.
	Duration = 90 * time.Second
	// validity is how long a renewal lets the leader act. The rest of Duration is for clock drift.
	validity = 75 * time.Second
	// CallTimeout bounds each call to the API server.
	CallTimeout = 10 * time.Second
)

// The elector's settings. It gives up only after a day, as [Lock.Held] stops a leader long before.
const (
	RetryPeriod   = 2 * time.Second
	RenewDeadline = 24 * time.Hour
	// ElectorDuration only has to exceed RenewDeadline. The Lock writes Duration in its place.
	ElectorDuration = RenewDeadline + time.Second
)

// ErrDeposed ends a leader that has a successor.
var ErrDeposed = errors.New("another replica has taken the Lease")

// Lock is a lock for an elector, which knows whether its holder may still act.
type Lock struct {
	resourcelock.Interface
	deposed chan struct{}
	depose  func()

	mu sync.Mutex
	// renewedAt is when the last successful renewal was sent. It is zero unless this replica leads.
	renewedAt time.Time
}

// Guard wraps a Lease's lock.
func Guard(lock resourcelock.Interface) *Lock {
	deposed := make(chan struct{})
	return &Lock{Interface: lock, deposed: deposed, depose: sync.OnceFunc(func() { close(deposed) })}
}

// Held reports whether this replica leads, and no standby can yet have seen its Lease run out.
func (l *Lock) Held() bool {
	renewedAt := l.lastRenewal()
	// The monotonic clock stands still while a machine is suspended, so the wall clock is asked too.
	return time.Since(renewedAt) < validity && time.Since(renewedAt.Round(0)) < validity
}

// Start implements manager.Runnable. It returns ErrDeposed once there is a successor.
func (l *Lock) Start(ctx context.Context) error {
	select {
	case <-l.deposed:
		return ErrDeposed
	case <-ctx.Done():
		return nil
	}
}

// Get implements resourcelock.Interface.
func (l *Lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	if err == nil && record.HolderIdentity != l.Identity() && !l.lastRenewal().IsZero() {
		l.setLastRenewal(time.Time{})
		l.depose()
	}
	return record, raw, err
}

// Create implements resourcelock.Interface.
func (l *Lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Create)
}

// Update implements resourcelock.Interface.
func (l *Lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Update)
}

func (l *Lock) write(ctx context.Context, record resourcelock.LeaderElectionRecord, do func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	select {
	case <-l.deposed: // It must neither lead again on what it remembers, nor release its successor's Lease.
		return ErrDeposed
	default:
	}
	if record.HolderIdentity != l.Identity() { // A release.
		l.setLastRenewal(time.Time{})
		return do(ctx, record)
	}
	record.LeaseDurationSeconds = int(Duration / time.Second)
	sentAt := time.Now()
	err := do(ctx, record)
	if err == nil {
		l.setLastRenewal(sentAt)
	}
	return err
}

func (l *Lock) lastRenewal() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.renewedAt
}

func (l *Lock) setLastRenewal(at time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.renewedAt = at
}
