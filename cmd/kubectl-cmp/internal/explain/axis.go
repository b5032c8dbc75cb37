package explain

import (
	"slices"
	"strings"
	"time"
)

// axis maps times to columns. It works in seconds, since a Duration cannot reach the year 9999.
type axis struct {
	from, to time.Time
	columns  int
}

// newAxis spans the leaves, and takes in now and the CAs' dates where that leaves them room.
func newAxis(rows []*row, now time.Time, columns int) axis {
	var shown []time.Time
	for _, r := range rows {
		if r.entry != nil {
			shown = append(shown, r.certificate.NotBefore, r.certificate.NotAfter)
		}
	}
	a := axis{slices.MinFunc(shown, time.Time.Compare), slices.MaxFunc(shown, time.Time.Compare), columns}
	span := a.seconds()
	consider := func(at time.Time) bool {
		near := a.from.Unix()-span*3/2 <= at.Unix() && at.Unix() <= a.to.Unix()+span*3/2
		if near {
			shown = append(shown, at)
		}
		return near
	}
	consider(now)
	for _, r := range rows {
		// A margin shows that a CA goes on beyond its leaves.
		if !consider(r.certificate.NotBefore) {
			consider(time.Unix(a.from.Unix()-span/12, 0))
		}
		if !consider(r.certificate.NotAfter) {
			consider(time.Unix(a.to.Unix()+span/12, 0))
		}
	}
	return axis{slices.MinFunc(shown, time.Time.Compare).UTC(), slices.MaxFunc(shown, time.Time.Compare).UTC(), columns}
}

func (a axis) seconds() int64 { return max(a.to.Unix()-a.from.Unix(), 1) }

func (a axis) shows(at time.Time) bool { return !at.Before(a.from) && !at.After(a.to) }

func (a axis) column(at time.Time) int {
	return min(max(int((at.Unix()-a.from.Unix())*int64(a.columns)/a.seconds()), 0), a.columns-1)
}

// step is a distance between ticks: a fixed one, or a number of months.
type step struct {
	size   time.Duration
	months int
	layout string
}

const day = 24 * time.Hour

var steps = []step{
	{size: time.Second, layout: time.TimeOnly}, {size: 5 * time.Second, layout: time.TimeOnly}, {size: 15 * time.Second, layout: time.TimeOnly},
	{size: time.Minute, layout: "15:04"}, {size: 5 * time.Minute, layout: "15:04"}, {size: 15 * time.Minute, layout: "15:04"},
	{size: time.Hour, layout: "15:04"}, {size: 3 * time.Hour, layout: "15:04"}, {size: 6 * time.Hour, layout: "Jan 2 15:04"},
	{size: day, layout: "Jan 2"}, {size: 2 * day, layout: "Jan 2"}, {size: 7 * day, layout: "Jan 2"}, {size: 14 * day, layout: "Jan 2"},
	{months: 1, layout: "Jan 2006"}, {months: 3, layout: "Jan 2006"}, {months: 6, layout: "Jan 2006"},
	{months: 12, layout: "2006"}, {months: 60, layout: "2006"}, {months: 240, layout: "2006"}, {months: 2400, layout: "2006"}, {months: 48000, layout: "2006"},
}

// ticks are round times, as close together as their labels allow.
func (a axis) ticks() (ticks []time.Time, layout string) {
	chosen := steps[len(steps)-1]
	for _, s := range slices.Backward(steps) {
		if seconds := int64(s.size.Seconds()) + int64(s.months)*28*86400; seconds*int64(a.columns)/a.seconds() > int64(len(s.layout))+2 {
			chosen = s
		}
	}
	at := a.from.Truncate(chosen.size)
	if chosen.months > 0 {
		at = time.Date(0, time.Month((a.from.Year()*12+int(a.from.Month())-1)/chosen.months*chosen.months+1), 1, 0, 0, 0, 0, time.UTC)
	}
	for ; !at.After(a.to); at = at.Add(chosen.size).AddDate(0, chosen.months, 0) {
		if a.shows(at) {
			ticks = append(ticks, at)
		}
	}
	return ticks, chosen.layout
}

// draw returns the line of dates and the ruler beneath it.
func (a axis) draw(now time.Time) (labels, ruler string) {
	cells := slices.Repeat([]string{"─"}, a.columns)
	ticks, layout := a.ticks()
	for _, tick := range ticks {
		if column, label := a.column(tick), tick.Format(layout); column+len(label) <= a.columns && (labels == "" || column > len(labels)) {
			labels += strings.Repeat(" ", column-len(labels)) + label
			cells[column] = "┴"
		}
	}
	if a.shows(now) {
		cells[a.column(now)] = strings.NewReplacer("─", "┬", "┴", "┼").Replace(cells[a.column(now)])
	}
	return labels, strings.Join(cells, "")
}
