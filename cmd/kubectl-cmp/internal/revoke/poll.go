package revoke

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// finalError ends a poll at once.
type finalError string

func (e finalError) Error() string { return string(e) }

// poll asks at least once, and ever less often. An error that may pass ends it only at the timeout.
func poll(ctx context.Context, timeout time.Duration, done func() (bool, error)) (inTime bool, err error) {
	const firstPause, longestPause = 25 * time.Millisecond, time.Second
	deadline := time.Now().Add(timeout)
	for pause := firstPause; ; pause = min(pause*3/2, longestPause) {
		inTime, err = done()
		_, final := errors.AsType[finalError](err)
		if inTime || final || apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || !time.Now().Before(deadline) {
			return inTime, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}
