package pkicmp

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxQuoted bounds one piece of a peer's text in a message for people, in bytes.
const maxQuoted = 300

// Plain makes foreign text safe for a status, a log or a terminal: one line of printable
// characters, at most limit bytes long.
func Plain(text string, limit int) string {
	const ellipsis = "..."
	var out strings.Builder
	fits := 0 // the length that leaves room for the ellipsis
	for _, r := range text {
		if !unicode.IsPrint(r) {
			r = ' '
		}
		if out.Len()+utf8.RuneLen(r) > limit {
			return out.String()[:fits] + ellipsis
		}
		if out.WriteRune(r); out.Len() <= limit-len(ellipsis) {
			fits = out.Len()
		}
	}
	return out.String()
}

// Quote is Plain within quotation marks that the text cannot close.
func Quote(text string) string {
	return `"` + strings.ReplaceAll(Plain(text, maxQuoted), `"`, `'`) + `"`
}
