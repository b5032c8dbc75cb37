// Package screen writes text for people: wrapped and colored on a terminal, plain in a pipe.
package screen

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// Style is a terminal's code for a color or a weight.
type Style string

// The styles. None carries a meaning that the text does not.
const (
	Normal Style = ""
	Bold   Style = "1"
	Dim    Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// Screen is where a report goes.
type Screen struct {
	io.Writer
	// Width is zero where lines may be of any length.
	Width int
	Color bool
}

// New follows the terminal, if out is one, and the variables COLUMNS and NO_COLOR.
func New(out io.Writer) *Screen {
	s := &Screen{Writer: out}
	if file, ok := out.(*os.File); ok {
		width, _, err := term.GetSize(int(file.Fd()))
		s.Width, s.Color = max(width, 0), err == nil && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	}
	if columns, _ := strconv.Atoi(os.Getenv("COLUMNS")); columns > 0 {
		s.Width = columns
	}
	return s
}

// Text makes what came from a certificate, a file's name or a cluster safe to print.
func Text(text string) string { return pkicmp.Plain(text, 4000) }

// Paint styles text that is known to be safe.
func (s *Screen) Paint(style Style, text string) string {
	if !s.Color || style == Normal || text == "" {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}

// Heading writes a line in bold.
func (s *Screen) Heading(text string) {
	for _, line := range s.wrap(text, 0) {
		fmt.Fprintln(s, s.Paint(Bold, line))
	}
}

// Item writes a label and then text, whose further lines are indented to match.
func (s *Screen) Item(style Style, label, text string) {
	indent := runewidth.StringWidth(label)
	label = s.Paint(style, label)
	for _, line := range s.wrap(text, indent) {
		fmt.Fprintln(s, label+line)
		label = strings.Repeat(" ", indent)
	}
}

// Blank writes an empty line.
func (s *Screen) Blank() { fmt.Fprintln(s) }

func (s *Screen) wrap(text string, indent int) []string {
	const longestReadable = 120
	if text = Text(text); s.Width == 0 {
		return []string{text}
	}
	var lines []string
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && indent+runewidth.StringWidth(lines[last]+" "+word) <= min(s.Width, longestReadable) {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

// Fit pads text to a width, or cuts out its middle: names tend to differ at their ends.
func Fit(text string, width int) string {
	runes := []rune(text)
	for head, tail := len(runes)/2, len(runes)/2; runewidth.StringWidth(text) > width && (head > 0 || tail < len(runes)); {
		if head >= len(runes)-tail {
			head--
		} else {
			tail++
		}
		text = string(runes[:head]) + "…" + string(runes[tail:])
	}
	return runewidth.FillRight(text, width)
}

// List joins words as a sentence does.
func List(words []string) string {
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " and " + words[last]
	}
	return strings.Join(words, "")
}
