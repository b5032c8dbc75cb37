package records

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// WriteTable writes the columns that people scan.
func (l *List) WriteTable(out io.Writer) {
	table, first := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0), 1
	if l.allNamespaces {
		first = 0
	}
	write := func(cells ...string) { fmt.Fprintln(table, strings.Join(cells[first:], "\t")) }
	write("NAMESPACE", "NAME", "REVISION", "STATE", "SERIAL", "EXPIRES", "ISSUER", "NAMES")
	for _, row := range l.Certificates {
		write(cmp.Or(row.Namespace, "-"), row.name(), cmp.Or(row.revision(), "-"), string(row.State), row.Serial, timestamp(row.NotAfter), row.Issuer, row.names())
	}
	_ = table.Flush() // The command's own writer reports a failure.
}

func (r *Row) names() string {
	const longest = 100
	if len(r.AltNames) == 0 {
		return cmp.Or(pkicmp.Plain(r.Subject, longest), "-")
	}
	first := pkicmp.Plain(strings.TrimPrefix(r.AltNames[0], "DNS:"), longest)
	if more := len(r.AltNames) - 1; more > 0 {
		return fmt.Sprintf("%s and %d more", first, more)
	}
	return first
}

func (r *Row) revision() string {
	if r.Revision == 0 {
		return ""
	}
	return strconv.Itoa(int(r.Revision))
}

func timestamp(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.Format(time.RFC3339)
}

// columns are named as in JSON.
var columns = []struct {
	name string
	cell func(*Row) string
}{
	{"namespace", func(r *Row) string { return asText(r.Namespace) }},
	{"certificate", func(r *Row) string { return asText(r.Certificate) }},
	{"revision", (*Row).revision},
	{"secret", func(r *Row) string { return asText(r.Secret) }},
	{"state", func(r *Row) string { return string(r.State) }},
	// Without the 0x, a spreadsheet would round some and drop leading zeros.
	{"serial", func(r *Row) string { return asText("0x" + r.Serial) }},
	{"subject", func(r *Row) string { return asText(r.Subject) }},
	{"altNames", func(r *Row) string { return asText(strings.Join(r.AltNames, " ")) }},
	{"notBefore", func(r *Row) string { return timestamp(r.NotBefore) }},
	{"notAfter", func(r *Row) string { return timestamp(r.NotAfter) }},
	{"ca", func(r *Row) string { return asText(r.CA) }},
	{"fingerprint", func(r *Row) string { return asText(r.Fingerprint) }},
	{"issuerKind", func(r *Row) string { return asText(r.IssuerKind) }},
	{"issuer", func(r *Row) string { return asText(r.Issuer) }},
	{"request", func(r *Row) string { return asText(r.Request) }},
	{"requester", func(r *Row) string { return asText(r.Requester) }},
	{"operation", func(r *Row) string { return asText(r.Operation) }},
	{"transactionID", func(r *Row) string { return asText(r.TransactionID) }},
	{"recordedAt", func(r *Row) string { return timestamp(r.RecordedAt) }},
	{"undelivered", func(r *Row) string { return asText(r.Undelivered) }},
	{"revokedAt", func(r *Row) string { return timestamp(r.RevokedAt) }},
	{"revocationReason", func(r *Row) string { return asText(r.RevocationReason) }},
	{"revokedBy", func(r *Row) string { return asText(r.RevokedBy) }},
}

// WriteCSV writes every column.
func (l *List) WriteCSV(out io.Writer) {
	writer, cells := csv.NewWriter(out), make([]string, len(columns))
	defer writer.Flush()
	for n, column := range columns {
		cells[n] = column.name
	}
	_ = writer.Write(cells) // The command's own writer reports a failure.
	for i := range l.Certificates {
		for n, column := range columns {
			cells[n] = column.cell(&l.Certificates[i])
		}
		_ = writer.Write(cells)
	}
}

const month = `(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?)`

// value matches a name such as 007, 1e5, 1-2, dec-1 or true, which would become a number, a date or a truth value.
var value = regexp.MustCompile(`^(?i:[0-9][-0-9.,:/e ]*|[0-9]+[-. ]?` + month + `[-0-9. ]*|` + month + `[-. ]?[0-9][-0-9. ]*|true|false)$`)

// mayBeValue spares most cells the regular expression, which is slow on a long list.
func mayBeValue(cell string) bool {
	const longestDate = len("30-september-2026")
	return len(cell) <= longestDate || strings.Trim(cell, "-0123456789.,:/eE ") == ""
}

// isFormula also knows the wide signs, which begin one in East Asian locales.
func isFormula(cell string) bool {
	first, _ := utf8.DecodeRuneInString(strings.TrimLeft(cell, ` "`))
	return strings.ContainsRune("=+-@＝＋－＠", first)
}

// asText puts an apostrophe before whatever a spreadsheet would compute or convert.
func asText(cell string) string {
	if mayBeValue(cell) && value.MatchString(cell) {
		return "'" + cell
	}
	// Where the decimal sign is a comma, each semicolon begins a new cell.
	parts := strings.Split(cell, ";")
	for n, part := range parts {
		if isFormula(part) {
			parts[n] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}
