package explain

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
)

// Crowded reports whether there are more holders than time lines could be read for.
func (r *Report) Crowded() bool { return len(r.series) > 4 }

// WriteTimelines draws each series, and explains each of its certificates.
func (r *Report) WriteTimelines(out *screen.Screen) {
	for i, s := range r.series {
		if i > 0 {
			out.Blank()
		}
		out.Heading(s.title)
		if out.Blank(); len(s.latest().chain) > 0 {
			drawTimeline(out, s, r.now)
			out.Blank()
		}
		if len(s.entries) == 1 {
			r.writeSingle(out, s)
		} else {
			r.writeSeries(out, s)
		}
	}
}

func (r *Report) writeSingle(out *screen.Screen, s *series) {
	e := s.latest()
	field := func(style screen.Style, label string, texts ...string) {
		for _, text := range texts {
			out.Item(style, fmt.Sprintf("%-10s", label), text)
		}
	}
	if !s.object {
		field(screen.Bold, "File", strings.Join(e.Sources, ", "))
	} else {
		field(screen.Bold, "Made by", e.Sources[1:]...)
	}
	if len(e.chain) > 0 {
		field(screen.Bold, "Subject", cmp.Or(e.Subject, "(empty)")+", serial "+e.Serial)
		field(screen.Bold, "Valid", r.validity(e))
		if !e.broken {
			field(screen.Bold, "Chain", e.Verification)
		}
		field(screen.Bold, "Lifetime", e.Why+".")
		if renewal := r.renewal(e); renewal != "" {
			field(screen.Bold, "Renewal", renewal)
		}
	}
	if next := e.Next; next != nil {
		outlook := cmp.Or(string(next.Operation), "unknown") + ", through " + next.Issuer
		if len(next.Blockers) == 0 && next.Operation != "" {
			outlook += "; nothing was found that blocks it"
		}
		field(screen.Bold, "Next", outlook)
	}
	field(screen.Red, "Blocked", e.blockers()...)
	field(screen.Red, "Problem", e.Problems...)
	field(screen.Yellow, "Note", e.Notes...)
}

func (r *Report) writeSeries(out *screen.Screen, s *series) {
	indent := strings.Repeat(" ", len(fmt.Sprintf("#%d ", len(s.entries))))
	folder := filepath.Dir(s.latest().Sources[0])
	// What holds for every chain is said once.
	alikeChains := !slices.ContainsFunc(s.entries, func(e *Entry) bool { return e.broken || e.Verification != s.latest().Verification })
	for i, e := range s.entries {
		names := make([]string, len(e.Sources))
		for i, source := range e.Sources {
			names[i] = strings.TrimPrefix(source, folder+string(filepath.Separator))
		}
		out.Item(screen.Bold, screen.Fit(fmt.Sprintf("#%d", i+1), len(indent)), strings.Join(names, " = "))
		out.Item(screen.Normal, indent, r.validity(e))
		out.Item(screen.Normal, indent, e.Why+".")
		if renewal := r.renewal(e); renewal != "" {
			out.Item(screen.Normal, indent, "Renewal: "+renewal+".")
		}
		if !alikeChains && !slices.Contains(e.Problems, e.Verification) {
			out.Item(screen.Normal, indent, "Chain: "+e.Verification+".")
		}
		for _, problem := range e.Problems {
			out.Item(screen.Red, indent+"Problem: ", problem+".")
		}
	}
	if alikeChains {
		out.Blank()
		out.Item(screen.Bold, "Each chain: ", s.latest().Verification+".")
	}
	if len(s.answer.Lines) > 0 {
		s.answer.write(out, "")
	}
}

func (a *Answer) write(out *screen.Screen, prefix string) {
	out.Blank()
	out.Heading(prefix + a.Question)
	for _, line := range a.Lines {
		out.Item(screen.Normal, "- ", line)
	}
}

func (r *Report) validity(e *Entry) string {
	text := period(e.NotBefore, e.NotAfter)
	switch {
	case e.ReplacedAt.After(e.NotAfter):
		return text + ", and the next one here began " + lifetime.Approximate(e.ReplacedAt.Sub(e.NotAfter)) + " after its end"
	case !e.ReplacedAt.IsZero():
		return fmt.Sprintf("%s, replaced at %d%%", text, percentOf(e.leaf(), e.ReplacedAt))
	case r.now.After(e.NotAfter):
		return text + ", expired"
	}
	return text + ", " + lifetime.Approximate(e.NotAfter.Sub(r.now)) + " left"
}

func (r *Report) renewal(e *Entry) string {
	switch {
	case !e.RenewalTime.IsZero():
		text := fmt.Sprintf("%s UTC (%s), at %d%% of the lifetime", e.RenewalTime.Format(time.DateTime), r.relative(e.RenewalTime), percentOf(e.leaf(), e.RenewalTime))
		if e.Window != nil {
			text += fmt.Sprintf(", within the issuer's window of %d to %d%%", e.Window.From, e.Window.To)
		}
		return text
	case e.Window != nil && e.ReplacedAt.IsZero():
		return fmt.Sprintf("at %d to %d%% of the lifetime, which is %s",
			e.Window.From, e.Window.To, period(pointOf(e.leaf(), e.Window.From), pointOf(e.leaf(), e.Window.To)))
	}
	return ""
}

func period(from, to time.Time) string {
	layout := "2006-01-02 15:04"
	if to.Sub(from) < time.Hour {
		layout = time.DateTime
	}
	return from.UTC().Format(layout) + " to " + to.UTC().Format(layout) + " UTC"
}

func (r *Report) relative(at time.Time) string {
	switch {
	case at.IsZero():
		return "-"
	case at.Before(r.now):
		return lifetime.Approximate(r.now.Sub(at)) + " ago"
	}
	return "in " + lifetime.Approximate(at.Sub(r.now))
}

var causeWords = map[lifetime.Cause]string{
	lifetime.AsAsked: "not cut short", lifetime.CappedByCA: "ends with its CA", lifetime.CappedByPolicy: "CA's policy",
	lifetime.OutlivesCA: "outlives its CA", lifetime.LongerThanAsked: "longer than asked", causeUnknown: "CA not given", "": "-",
}

// WriteTable gives each certificate one line, and then lists what needs attention.
func (r *Report) WriteTable(out *screen.Screen) {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "SOURCE\tLIFETIME\tWHY\tEXPIRES\tRENEWS\tNEXT\tSTATUS")
	for _, e := range r.Certificates {
		granted, renews, next := "-", e.RenewalTime, "-"
		if len(e.chain) > 0 {
			granted = lifetime.Approximate(lifetimeOf(e.leaf()))
		}
		if renews.IsZero() && e.Window != nil && e.ReplacedAt.IsZero() {
			renews = pointOf(e.leaf(), e.Window.From)
		}
		if e.Next != nil {
			next = cmp.Or(string(e.Next.Operation), "unknown")
		}
		fmt.Fprintln(table, strings.Join([]string{
			strings.TrimPrefix(e.Sources[0], "Certificate "), granted, causeWords[e.Cause], r.relative(e.NotAfter), r.relative(renews), next, e.status(),
		}, "\t"))
	}
	_ = table.Flush() // The command's own writer reports a failure.

	if len(r.Answers) > 0 {
		r.Answers[0].write(out, r.Answers[0].Holder+": ")
	}
	if others := len(r.Answers) - 1; others > 0 {
		out.Item(screen.Normal, "", fmt.Sprintf("For %d more like this, use -o timeline.", others))
	}
	r.writeFindings(out, screen.Red, "Blocked   ", (*Entry).blockers)
	r.writeFindings(out, screen.Red, "Problem   ", func(e *Entry) []string { return e.Problems })
	r.writeFindings(out, screen.Yellow, "Note      ", func(e *Entry) []string { return e.Notes })
}

func (e *Entry) status() string {
	switch {
	case e.Revoked:
		return "revoked"
	case len(e.blockers()) > 0:
		return "blocked"
	case len(e.Problems) > 0:
		return "problem"
	case !e.ReplacedAt.IsZero():
		return "replaced"
	case !e.Verified:
		return "unverified"
	}
	return "ok"
}

// writeFindings says once what many certificates share.
func (r *Report) writeFindings(out *screen.Screen, style screen.Style, label string, of func(*Entry) []string) {
	var texts []string
	sources := map[string][]string{}
	for _, e := range r.Certificates {
		for _, text := range of(e) {
			if sources[text] == nil {
				texts = append(texts, text)
			}
			sources[text] = append(sources[text], e.Sources[0])
		}
	}
	if len(texts) > 0 {
		out.Blank()
	}
	for _, text := range texts {
		who := sources[text][0]
		if others := len(sources[text]) - 1; others > 0 {
			who += fmt.Sprintf(" and %d more", others)
		}
		out.Item(style, label, who+": "+text)
	}
}
