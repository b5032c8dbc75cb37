package webhooks

import (
	"net/http"
	"time"
)

const (
	// largeReview is the size, in bytes, above which a request waits its turn. An ordinary issuer or
	// Certificate is well below it, and so never waits behind another tenant's.
	largeReview     = 32 << 10
	maxLargeReviews = 2
	// longestRead keeps a sender that stalls from holding its turn.
	longestRead = 5 * time.Second
)

// largeReviews limits how many large requests are in memory at once. It has one element for each.
type largeReviews chan struct{}

func (l largeReviews) limit(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.ContentLength < 0 || request.ContentLength > largeReview {
			select {
			case l <- struct{}{}:
				defer func() { <-l }()
			case <-request.Context().Done():
				http.Error(w, "too many large objects are being reviewed; try again", http.StatusTooManyRequests)
				return
			}
		}
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(longestRead)) // Only test recorders lack it.
		next.ServeHTTP(w, request)
	})
}
