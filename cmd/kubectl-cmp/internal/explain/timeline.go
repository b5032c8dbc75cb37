package explain

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
)

const narrowest, pipedWidth, widest = 40, 100, 160

// mark is one cell of the time line.
type mark struct {
	glyph   string
	style   screen.Style
	meaning string
}

var (
	markCA       = mark{"═", screen.Cyan, "CA"}
	markInUse    = mark{"█", screen.Green, "certificate"}
	markWindow   = mark{"▒", screen.Yellow, "rotation window"}
	markOverdue  = mark{"░", screen.Dim, "past the window"}
	markRotation = mark{"◆", screen.Bold, "renewal"}
	markCut      = mark{"┫", screen.Red, "cut off by its CA"}
	markEarlier  = mark{"◀", screen.Cyan, ""}
	markLater    = mark{"▶", screen.Cyan, ""}
	markNow      = mark{"┊", screen.Dim, ""}
	markNothing  = mark{" ", screen.Normal, ""}
	legendOrder  = []mark{markCA, markInUse, markWindow, markOverdue, markRotation, markCut}
)

// row is a certificate in the tree of who signed whom.
type row struct {
	certificate *x509.Certificate
	label       string
	// entry is nil for a CA.
	entry    *Entry
	children []*row
}

// rowsOf lists each CA once, above what it signed.
func rowsOf(s *series) []*row {
	top := &row{}
	for i, entry := range s.entries {
		parent := top
		for _, ca := range slices.Backward(entry.chain[1:]) {
			at := slices.IndexFunc(parent.children, func(r *row) bool { return r.certificate.Equal(ca) })
			if at < 0 {
				at, parent.children = len(parent.children), append(parent.children, &row{certificate: ca, label: nameOf(ca)})
			}
			parent = parent.children[at]
		}
		label := nameOf(entry.leaf())
		if len(s.entries) > 1 {
			label = fmt.Sprintf("#%d", i+1)
		}
		parent.children = append(parent.children, &row{certificate: entry.leaf(), label: label, entry: entry})
	}
	var rows []*row
	var descend func(parent *row, indent string)
	descend = func(parent *row, indent string) {
		for i, child := range parent.children {
			branch, below := "├ ", "│ "
			if parent == top {
				branch, below = "", ""
			} else if i == len(parent.children)-1 {
				branch, below = "└ ", "  "
			}
			child.label, rows = indent+branch+child.label, append(rows, child)
			descend(child, indent+below)
		}
	}
	descend(top, "")
	return rows
}

func drawTimeline(out *screen.Screen, s *series, now time.Time) {
	rows := rowsOf(s)
	width := min(max(cmp.Or(out.Width, pipedWidth), narrowest), widest)
	labelWidth := 0
	for _, r := range rows {
		labelWidth = max(labelWidth, runewidth.StringWidth(r.label))
	}
	labelWidth = min(labelWidth, width/3)
	const lifetimeColumn = " %5s "
	margin := strings.Repeat(" ", labelWidth+len(fmt.Sprintf(lifetimeColumn, "")))
	axis := newAxis(rows, now, width-len(margin))

	labels, ruler := axis.draw(now)
	fmt.Fprintln(out, margin+labels)
	fmt.Fprintln(out, margin+out.Paint(screen.Dim, ruler))
	used := map[mark]bool{}
	for _, r := range rows {
		fmt.Fprintf(out, "%s"+lifetimeColumn, screen.Fit(r.label, labelWidth), lifetime.Approximate(lifetimeOf(r.certificate)))
		for cells := r.cells(axis, now); len(cells) > 0; {
			run := 1
			for run < len(cells) && cells[run] == cells[0] {
				run++
			}
			if cells[0] != markNothing || run < len(cells) {
				fmt.Fprint(out, out.Paint(cells[0].style, strings.Repeat(cells[0].glyph, run)))
			}
			used[cells[0]], cells = true, cells[run:]
		}
		out.Blank()
	}
	if axis.shows(now) {
		fmt.Fprintln(out, margin+strings.Repeat(" ", min(max(axis.column(now)-1, 0), axis.columns-len("now")))+"now")
	} else {
		out.Blank()
	}
	drawLegend(out, used, width)
}

func drawLegend(out *screen.Screen, used map[mark]bool, width int) {
	separator, filled := "", 0
	for _, m := range legendOrder {
		if !used[m] {
			continue
		}
		if filled += len("  x ") + len(m.meaning); filled > width+len("  ") {
			separator, filled = "\n", len("  x ")+len(m.meaning)
		}
		fmt.Fprint(out, separator, out.Paint(m.style, m.glyph), " ", m.meaning)
		separator = "  "
	}
	out.Blank()
}

func (r *row) cells(a axis, now time.Time) []mark {
	cells := slices.Repeat([]mark{markNothing}, a.columns)
	if a.shows(now) {
		cells[a.column(now)] = markNow
	}
	start, end := r.certificate.NotBefore, r.certificate.NotAfter
	fillFrom := func(from time.Time, with mark) {
		for column := a.column(from); column <= a.column(end); column++ {
			cells[column] = with
		}
	}
	e := r.entry
	if e == nil {
		if fillFrom(start, markCA); start.Before(a.from) {
			cells[0] = markEarlier
		}
		if end.After(a.to) {
			cells[a.columns-1] = markLater
		}
		return cells
	}

	fillFrom(start, markInUse)
	if e.Window != nil {
		fillFrom(pointOf(r.certificate, e.Window.From), markWindow)
		for column := a.column(pointOf(r.certificate, e.Window.To)) + 1; column <= a.column(end); column++ {
			cells[column] = markOverdue
		}
	}
	if renewal := cmp.Or(e.RenewalTime, e.ReplacedAt); !renewal.IsZero() && !renewal.After(end) && a.column(end) > a.column(start)+1 {
		cells[a.column(renewal)] = markRotation
	}
	if e.Cause == lifetime.CappedByCA {
		cells[a.column(end)] = markCut
	}
	return cells
}
