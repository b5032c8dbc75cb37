package pkicmp

import (
	"net/http"
	"slices"
	"strings"
)

const (
	maxCookies    = 8
	maxCookieSize = 1024
)

// Cookies keep one transaction with one server behind a balancer. Unlike a cookie jar, they are bounded.
type Cookies struct {
	endpoint string
	cookies  []*http.Cookie
}

func (c *Cookies) addTo(endpoint string, request *http.Request) {
	if c == nil || c.endpoint != endpoint {
		return
	}
	for _, cookie := range c.cookies {
		request.AddCookie(cookie)
	}
}

func (c *Cookies) update(endpoint string, response *http.Response) {
	if c == nil {
		return
	}
	if c.endpoint != endpoint {
		*c = Cookies{endpoint: endpoint}
	}
	for _, set := range response.Cookies() {
		c.cookies = slices.DeleteFunc(c.cookies, func(old *http.Cookie) bool { return old.Name == set.Name })
		if set.MaxAge >= 0 && len(set.Name)+len(set.Value) <= maxCookieSize && len(c.cookies) < maxCookies {
			c.cookies = append(c.cookies, &http.Cookie{Name: strings.Clone(set.Name), Value: strings.Clone(set.Value), Quoted: set.Quoted}) //nolint:gosec // A request's cookies have no attributes.
		}
	}
}
