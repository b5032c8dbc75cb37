package pkicmp

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestPlain(t *testing.T) {
	for input, want := range map[string]string{
		"exactly 10":      "exactly 10",
		"a little longer": "a littl...",
		"東京東京東京":          "東京...",
		"a\r\n\x1b[2Jb":   "a   [2Jb",
		"a\u202eb\xff":    "a b\ufffd",
	} {
		if got := Plain(input, 10); got != want {
			t.Errorf("%q: got %q, want %q", input, got, want)
		}
	}
	for seed := range uint64(1000) {
		g := newGenerator(seed)
		limit := 3 + g.IntN(100)
		got := Plain(g.text()+string(g.bytes()), limit)
		if len(got) > limit || !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Fatalf("seed %d: %q for a limit of %d", seed, got, limit)
		}
	}
}

func TestStatusText(t *testing.T) {
	report := ErrorReport{StatusInfo: StatusInfo{Status: Rejection, FailInfo: BadAlg | DuplicateCertReq, Text: []string{`say "no"`}}, Details: []string{"a\nb"}}
	if got := report.Summary().String(); got != `status rejection, failInfo badAlg+duplicateCertReq: "say 'no'; a b"` {
		t.Error(got)
	}
	if got := (StatusInfo{Status: -1, Text: []string{strings.Repeat("x", 1<<20)}}).String(); len(got) > maxQuoted+30 {
		t.Errorf("%d bytes", len(got))
	}
}
