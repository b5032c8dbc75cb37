package decode

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strings"

	"golang.org/x/crypto/cryptobyte/asn1"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cmp-issuer/cmp-issuer/internal/der"
	"github.com/cmp-issuer/cmp-issuer/signer/trace"
)

// maxSize is above the largest response that an issuer can take, also in hexadecimal. A log may be of any length.
const maxSize = 32 << 20

var errTooLarge = fmt.Errorf("it is larger than %d MiB, too large to be a CMP message", maxSize>>20)

// ErrNoMessage is an input that holds no message in any form.
var ErrNoMessage = errors.New("it holds no CMP message: give DER, PEM, base64, hexadecimal, or lines of the controller's log that have a der field")

// ErrCertificate is an input that holds one of the other things that a PKI signs.
var ErrCertificate = errors.New("it is a certificate, a CSR or a CRL, and no CMP message; for a certificate, use kubectl cmp explain")

// Read describes each message in the input as soon as it has been read, so that a log can be followed.
func (d *Decoder) Read(source string, input io.Reader) iter.Seq2[Field, error] {
	return func(yield func(Field, error) bool) {
		buffered := bufio.NewReader(input)
		if start, _ := buffered.Peek(5); !isDER(start) { // An error comes again with the next read.
			d.readText(source, transform.NewReader(buffered, unicode.BOMOverride(transform.Nop)), yield)
			return
		}
		data, err := io.ReadAll(io.LimitReader(buffered, maxSize+1))
		if len(data) > maxSize {
			err = errTooLarge
		}
		if err != nil {
			yield(Field{}, err)
			return
		}
		d.readDER(source, data, yield)
	}
}

// isDER tells the SEQUENCE at the start of a message from the digit 0, which is the same byte.
func isDER(start []byte) bool {
	return len(start) == 5 && start[0] == 0x30 && (start[1] >= 0x80 || start[2] == 0x30 && start[4] == 0x02)
}

func (d *Decoder) readDER(source string, data []byte, yield func(Field, error) bool) {
	messages, ok := der.Split(data)
	if !ok {
		messages, ok = der.Split(bytes.TrimRight(data, "\r\n"))
	}
	if !ok {
		yield(Field{}, errors.New("it is not whole DER: it may have been cut short, or changed by a transfer as text"))
		return
	}
	for i, raw := range messages {
		label := source
		if len(messages) > 1 {
			label = fmt.Sprintf("%s, message %d", source, i+1)
		}
		described, err := d.Message(label, raw)
		if err != nil && raw.At(2).Tag() == asn1.BIT_STRING { // A signature follows its algorithm.
			err = ErrCertificate
		}
		if !yield(described, err) || err != nil {
			return
		}
	}
}

func (d *Decoder) readText(source string, input io.Reader, yield func(Field, error) bool) {
	lines := bufio.NewScanner(input)
	lines.Buffer(nil, maxSize)
	var other bytes.Buffer
	isLog := false
	for number := 1; lines.Scan(); number++ {
		line, found := parseLogLine(lines.Bytes())
		if isLog = isLog || found; found && !yield(d.logLine(source, number, line)) {
			return
		}
		if !isLog && other.Len() <= maxSize {
			other.Write(lines.Bytes())
			other.WriteByte('\n')
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		yield(Field{}, errTooLarge)
	case err != nil:
		yield(Field{}, err)
	case isLog:
	default:
		if data := fromText(other.String()); len(data) >= 5 && isDER(data[:5]) {
			d.readDER(source, data, yield)
		} else {
			yield(Field{}, ErrNoMessage)
		}
	}
}

var pemBlock = regexp.MustCompile(`-----BEGIN [^-]*-----([^-]*)-----END`)

// fromText decodes PEM blocks of any type, hexadecimal or base64, or returns nil.
func fromText(text string) (data []byte) {
	for _, block := range pemBlock.FindAllStringSubmatch(text, -1) {
		data = append(data, fromText(block[1])...)
	}
	if data != nil {
		return data
	}
	text = strings.Trim(strings.Join(strings.Fields(text), ""), `"'`)
	if data, err := hex.DecodeString(strings.ReplaceAll(text, ":", "")); err == nil {
		return data
	}
	if data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "=")); err == nil {
		return data
	}
	return nil
}

// logLine is what the controller logs of a message or a change of phase.
type logLine struct {
	Time                          string `json:"ts"`
	Msg, Namespace, Name, Issuer  string
	Direction, Type, URL, Took    string
	TransactionID, From, To       string
	Reason, Failure, Verification string
	Omitted, DER                  string
	HTTPStatus, Dropped           int
}

// derField finds the message in a line that a log collector has put into a form of its own.
var derField = regexp.MustCompile(`\bder\\?"?\s*[:=]\s*\\?"?(M[A-Za-z0-9+/]{20,}=*)`)

func parseLogLine(text []byte) (line logLine, found bool) {
	// kubectl may put the pod's name and the time in front.
	if start := bytes.IndexByte(text, '{'); start >= 0 && json.Unmarshal(text[start:], &line) == nil &&
		(line.Msg == trace.MessageLine || line.Msg == trace.PhaseLine) {
		return line, true
	}
	if !bytes.Contains(text, []byte("der")) {
		return logLine{}, false
	}
	if match := derField.FindSubmatch(text); match != nil {
		return logLine{Msg: trace.MessageLine, DER: string(match[1])}, true
	}
	return logLine{}, false
}

func (d *Decoder) logLine(source string, number int, line logLine) (Field, error) {
	source = fmt.Sprintf("%s, line %d", source, number)
	count := func(n int, format string) string {
		if n == 0 {
			return ""
		}
		return fmt.Sprintf(format, n)
	}
	context := group("log", field("time", line.Time), field("request", strings.TrimPrefix(line.Namespace+"/"+line.Name, "/")), field("issuer", line.Issuer),
		field("direction", line.Direction), field("url", line.URL), field("httpStatus", count(line.HTTPStatus, "%d")), field("took", line.Took),
		field("verification", line.Verification), field("omitted", line.Omitted), field("dropped", count(line.Dropped, "%d lines before this one, by the rate limit")))
	id := field("transactionID", line.TransactionID)
	switch {
	case line.Msg == trace.PhaseLine:
		return field(source, fmt.Sprintf("phase %s, after %s", line.To, line.From), context, id, field("reason", line.Reason)), nil
	case line.Failure != "":
		return field(source, "no CMP response", context, id, field("failure", line.Failure)), nil
	case line.DER == "":
		return field(source, line.Type, context, id), nil
	}
	described, err := d.Message(source, fromText(line.DER))
	if err != nil {
		return Field{}, fmt.Errorf("line %d: %w; the line may have been cut short", number, err)
	}
	return field(described.Name, described.Value, append([]Field{context}, described.Fields...)...), nil
}
