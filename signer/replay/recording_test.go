package replay

import (
	"bytes"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
)

// exchange is a captured request and what came back.
type exchange struct {
	request *pkicmp.Message
	// status is zero if no response was captured.
	status   int
	response []byte
	at       time.Time
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// readCase returns a case's transactions in order, less those of a genm.
func readCase(dir string) (transactions [][]exchange) {
	for _, path := range must(filepath.Glob(filepath.Join(dir, "*a-*.der"))) {
		x := exchange{request: must(pkicmp.Parse(must(os.ReadFile(path))))}
		x.at = x.request.Header.Time
		for _, path := range must(filepath.Glob(filepath.Join(dir, filepath.Base(path)[:2]+"b-*"))) {
			x.status, x.response = http.StatusOK, must(os.ReadFile(path))
			if _, status, ok := strings.Cut(path, "b-http"); ok {
				must(fmt.Sscanf(status, "%d", &x.status))
			}
		}
		if x.request.Body.Type() == pkicmp.TypeGenM {
			continue
		}
		i := slices.IndexFunc(transactions, func(other []exchange) bool {
			return bytes.Equal(other[0].request.Header.TransactionID, x.request.Header.TransactionID)
		})
		if i < 0 {
			i, transactions = len(transactions), append(transactions, nil)
		}
		transactions[i] = append(transactions[i], x)
	}
	return transactions
}

func certificatesIn(exchanges []exchange) (certificates []*x509.Certificate) {
	for _, x := range exchanges {
		if response, err := pkicmp.Parse(x.response); err == nil {
			if body, ok := response.Body.(*pkicmp.CertResponses); ok && body.Responses[0].Certificate != nil {
				certificates = append(certificates, must(trust.ParseCertificate(body.Responses[0].Certificate)))
			}
		}
	}
	return certificates
}

// macOf finds the password under which a request was made, be it right or wrong.
func macOf(request *pkicmp.Message, serverDir string) *pkicmp.MAC {
	for line := range strings.Lines(string(must(os.ReadFile(filepath.Join(serverDir, "passwords.txt"))))) {
		password := []byte(strings.TrimSpace(line))
		if digits, ok := bytes.CutPrefix(password, []byte("hex:")); ok {
			password = must(hex.DecodeString(string(digits)))
		}
		if request.VerifyMAC(password) == nil {
			return &pkicmp.MAC{Suite: must(request.MACSuite()), Reference: request.Header.SenderKID, Secret: password}
		}
	}
	panic("no password of " + serverDir + " fits")
}

// server plays the CA's side of one transaction, and requires that our side is what the CA saw.
type server struct {
	t         *testing.T
	now       time.Time
	exchanges []exchange
	next      int
	// caCerts is the server's genp, if one was captured.
	caCerts []byte
	// losesFirst keeps the first response from the client.
	losesFirst bool
	// unrecorded is the message that we sent when the capture had ended.
	unrecorded *pkicmp.Message
	sends      int
}

// RoundTrip implements http.RoundTripper.
func (s *server) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodHead {
		return respond(http.StatusMethodNotAllowed, nil), nil
	}
	sent := must(pkicmp.Parse(must(io.ReadAll(request.Body))))
	if sent.Body.Type() == pkicmp.TypeGenM {
		return respond(http.StatusOK, s.caCerts), nil
	}
	s.sends++
	x := s.exchanges[min(s.next, len(s.exchanges)-1)] // A repeat of the last message gets the same again.
	if s.next == len(s.exchanges) && sent.Body.Type() != x.request.Body.Type() || x.status == 0 {
		s.unrecorded = sent
		return nil, errors.New("the capture ends here")
	}
	if got, want := gistOf(sent), gistOf(x.request); got != want {
		s.t.Errorf("message %d is\n%s, but the server saw\n%s", s.next+1, got, want)
	}
	if x.at.After(s.now) {
		s.now = x.at
	}
	if s.next = min(s.next+1, len(s.exchanges)); s.losesFirst && s.sends == 1 {
		return respond(http.StatusGatewayTimeout, nil), nil
	}
	return respond(x.status, x.response), nil
}

// nextNonce is that of the next captured request.
func (s *server) nextNonce() []byte {
	if s.next == len(s.exchanges) {
		return pkicmp.NewNonce()
	}
	return s.exchanges[s.next].request.Header.SenderNonce
}

func respond(status int, body []byte) *http.Response {
	header := http.Header{}
	if status == http.StatusOK {
		header.Set("Content-Type", "application/pkixcmp")
	}
	return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body))}
}

// gistOf is all in a message that decides how a server treats it, but for its protection.
func gistOf(m *pkicmp.Message) string {
	gist := fmt.Sprintf("%s, ID %x, nonces %x and %x", m.Body.Type(), m.Header.TransactionID, m.Header.SenderNonce, m.Header.RecipNonce)
	switch body := m.Body.(type) {
	case *pkicmp.CertConfirm:
		gist += fmt.Sprintf(", certReqId %d, hash %x, rejects: %t", body.Statuses[0].ID, body.Statuses[0].Hash, rejects(body))
	case *pkicmp.PollRequest:
		gist += fmt.Sprint(", certReqId ", body.IDs)
	}
	return gist
}

func rejects(confirmation *pkicmp.CertConfirm) bool {
	status := confirmation.Statuses[0].StatusInfo
	return status != nil && status.Status == pkicmp.Rejection
}
