package schedule

import (
	"slices"
	"time"
)

// claimTime is how long a ticket that was woken has to use its grant, while another namespace waits. Its
// own namespace's turns may all be taken, by a CA that hangs for minutes.
const claimTime = 500 * time.Millisecond

// offer is a grant whose ticket has not come back for it yet.
type offer struct {
	ticket *Ticket
	until  time.Time
}

func (g *gate) offer(t *Ticket, now time.Time) {
	g.offers = append(g.offers, offer{t, now.Add(claimTime)})
	t.Wake()
}

func (g *gate) closeOffer(t *Ticket) {
	g.offers = slices.DeleteFunc(g.offers, func(o offer) bool { return o.ticket == t })
}

// reclaim takes back one lapsed offer that stands in another namespace's way, and reports whether there
// was one. Its ticket joins the queue again when its turn comes.
func (g *gate) reclaim(now time.Time) bool {
	for _, o := range g.offers {
		switch {
		case !g.hasWaiting(o.ticket.Namespace):
		case now.Before(o.until):
			g.dispatchAt(o.until, now)
			return false
		default:
			g.withdraw(o.ticket)
			return true
		}
	}
	return false
}

func (g *gate) hasWaiting(exceptNamespace string) bool {
	for i := range g.lanes {
		if slices.ContainsFunc(g.lanes[i].queues, func(q *queue) bool { return q.namespace != exceptNamespace && q.waiting() > 0 }) {
			return true
		}
	}
	return false
}
