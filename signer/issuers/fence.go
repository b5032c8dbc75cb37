package issuers

import (
	"errors"
	"net/http"
)

var errNotLeading = errors.New("this replica of the controller has lost its Lease")

// fence stands before every connection to a CA, so that a deposed leader sends nothing more.
type fence struct {
	next    http.RoundTripper
	leading func() bool
}

func (f fence) RoundTrip(request *http.Request) (*http.Response, error) {
	if f.leading != nil && !f.leading() {
		return nil, errNotLeading
	}
	return f.next.RoundTrip(request)
}
