package testca

import (
	"cmp"
	"crypto/fips140"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

const maxRequestSize = 1 << 20

// ServeHTTP serves CMP. Anything but a POST of a CMP message reaches neither the ledger nor the hooks.
func (ca *CA) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if responded := ca.handle(w, r, time.Sleep); !responded {
		panic(http.ErrAbortHandler)
	}
}

// handle exempts the CA from a FIPS 140-only mode that is meant for its client in the same process.
func (ca *CA) handle(w http.ResponseWriter, r *http.Request, sleep func(time.Duration)) (responded bool) {
	fips140.WithoutEnforcement(func() { responded = ca.respond(w, r, sleep) })
	return responded
}

func (ca *CA) respond(w http.ResponseWriter, r *http.Request, sleep func(time.Duration)) (responded bool) {
	x := &Exchange{HTTP: r, Behavior: ca.Behavior(), ca: ca, issuer: ca.Intermediate()}
	if status := x.read(); status != http.StatusOK {
		if !x.onKnownPath() {
			status = http.StatusNotFound
		}
		writePage(w, status)
		return true
	}
	denied := x.authenticate()
	entry := ca.Ledger.begin(x)
	func() {
		// The exchange ends before the response leaves, or a prompt client would seem to have two at once.
		defer ca.Ledger.end(entry, x)
		x.run(denied, sleep)
	}()
	if !x.dropped {
		x.write(w)
	}
	return !x.dropped
}

func (x *Exchange) read() int {
	if x.HTTP.Method != http.MethodPost {
		return http.StatusMethodNotAllowed
	}
	if x.HTTP.Header.Get("Content-Type") != pkicmp.ContentType {
		return http.StatusUnsupportedMediaType
	}
	body, err := io.ReadAll(io.LimitReader(x.HTTP.Body, maxRequestSize))
	if err == nil {
		x.Request, err = pkicmp.Parse(body)
	}
	if err != nil {
		return http.StatusBadRequest
	}
	return http.StatusOK
}

func (x *Exchange) onKnownPath() bool {
	return x.HTTP.URL.Path == x.Behavior.Path || x.HTTP.URL.Path == x.Behavior.RenewalPath
}

func (x *Exchange) run(denied *refusal, sleep func(time.Duration)) {
	b := &x.Behavior
	if !x.onKnownPath() {
		x.HTTPError(http.StatusNotFound, 0)
		return
	}
	if b.RateLimit > 0 && !x.ca.withinRate(b.RateLimit) {
		x.HTTPError(http.StatusServiceUnavailable, 0)
		return
	}
	if b.Before != nil {
		b.Before(x)
	}
	sleep(b.Latency)
	if !x.settled() {
		x.serve(denied)
	}
	if b.After != nil && x.Response != nil {
		// The transaction keeps the body for a replay, so the hook gets a copy.
		x.Response.Body = must(pkicmp.Parse(must((&pkicmp.Message{Body: x.Response.Body}).Seal(nil)))).Body
		b.After(x)
	}
}

func (x *Exchange) serve(denied *refusal) {
	unprotected := x.Behavior.UnprotectedAuthErrors
	if slices.Contains(x.Behavior.Unsupported, x.Type()) {
		denied = refuse(pkicmp.BadRequest, "cannot handle a message of type "+x.Type().String()).because(UnsupportedRequest)
		unprotected = true
	}
	refused := cmp.Or(denied, x.checkHeader())
	if refused == nil {
		x.dispatch()
		return
	}
	x.refuse(refused)
	if unprotected && x.Response != nil {
		x.Protect(nil)
		x.Response.ExtraCerts = nil
		if x.Behavior.EchoRecipientInErrors {
			x.Response.Header.Sender = x.Request.Header.Recipient
		}
	}
}

func (x *Exchange) dispatch() {
	switch kind := x.Type(); {
	case IsEnrollment(kind):
		x.enroll()
	case kind == pkicmp.TypePollReq, kind == pkicmp.TypeCertConf:
		x.followUp()
	case kind == pkicmp.TypeGenM:
		x.inform()
	case kind == pkicmp.TypeRR:
		x.revoke()
	default:
		x.Fail(pkicmp.BadRequest, kind.String()+" is not a request")
	}
}

func (x *Exchange) write(w http.ResponseWriter) {
	if x.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int((x.RetryAfter+time.Second-1)/time.Second)))
	}
	if x.bare {
		writePage(w, x.Status)
		return
	}
	if x.Raw == nil {
		x.Raw = must(x.seal())
	}
	w.Header().Set("Content-Type", pkicmp.ContentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(x.Raw)))
	w.WriteHeader(cmp.Or(x.Status, http.StatusOK))
	_, _ = w.Write(x.Raw) // A client that has left is the client's business.
}

func writePage(w http.ResponseWriter, status int) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	fmt.Fprintf(w, "<html><body><h1>%s</h1></body></html>\n", http.StatusText(status))
}

func (ca *CA) withinRate(limit int) bool {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	if time.Since(ca.rateWindow) >= time.Second {
		ca.rateWindow, ca.rateUsed = time.Now(), 0
	}
	ca.rateUsed++
	return ca.rateUsed <= limit
}
