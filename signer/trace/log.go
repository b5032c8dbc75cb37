package trace

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"strings"
	"time"

	"github.com/go-logr/logr"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

// The msg of the lines that a Log writes. kubectl cmp decode reads them.
const (
	MessageLine = "CMP message"
	PhaseLine   = "Transaction phase"
)

// lineSize is about what a line takes without its DER, in bytes.
const lineSize = 600

// Log is a Watcher that writes one line for each message and each change of phase.
type Log struct {
	Logger logr.Logger
	// Admit is asked before any work whether a line of about this size may be written, and says how many before it were not.
	Admit func(size int) (dropped int, ok bool)
}

// Sending implements Watcher.
func (l Log) Sending(e Exchange) {
	if logger, ok := l.admit(e.Request); ok {
		withMessage(e.describe(logger, "sent"), e.Request, e.RedactedRequest).Info(MessageLine)
	}
}

// Exchanged implements Watcher.
func (l Log) Exchanged(e Exchange) {
	logger, ok := l.admit(e.Response)
	if !ok {
		return
	}
	logger = e.describe(logger, "received").WithValues("took", e.Took.Round(time.Millisecond).String())
	if e.HTTP.Code != 0 {
		logger = logger.WithValues("httpStatus", e.HTTP.Code)
	}
	if e.Failure != nil {
		logger.Info(MessageLine, "failure", e.Failure.Error())
		return
	}
	if e.Reading != nil {
		logger = logger.WithValues("verification", pkicmp.Plain(cmp.Or(e.Reading.VerifyErr, "passed"), 500))
	}
	withMessage(logger, e.Response, e.RedactedResponse).Info(MessageLine)
}

// PhaseChanged implements Watcher.
func (l Log) PhaseChanged(from transaction.Phase, state *transaction.State) {
	logger, ok := l.admit(nil)
	if !ok {
		return
	}
	if state.Reason != "" {
		logger = logger.WithValues("reason", string(state.Reason))
	}
	logger.Info(PhaseLine, "transactionID", hex.EncodeToString(state.ID), "from", cmp.Or(string(from), "New"), "to", string(state.Phase))
}

func (l Log) admit(message *pkicmp.Message) (logr.Logger, bool) {
	size := lineSize
	if message != nil {
		size += base64.StdEncoding.EncodedLen(min(len(message.Raw), maxLogged))
	}
	dropped, ok := l.Admit(size)
	if ok && dropped > 0 {
		return l.Logger.WithValues("dropped", dropped), true
	}
	return l.Logger, ok
}

func (e *Exchange) describe(logger logr.Logger, direction string) logr.Logger {
	return logger.WithValues("transactionID", hex.EncodeToString(e.Request.Header.TransactionID), "direction", direction, "url", e.URL)
}

func withMessage(logger logr.Logger, message *pkicmp.Message, redact func() ([]byte, []string)) logr.Logger {
	der, omitted := redact()
	if logger = logger.WithValues("type", message.Body.Type().String()); len(omitted) > 0 {
		logger = logger.WithValues("omitted", strings.Join(omitted, "; "))
	}
	if len(der) == 0 {
		return logger
	}
	return logger.WithValues("der", base64.StdEncoding.EncodeToString(der))
}
