package main

import (
	"cmp"
	"fmt"
	"slices"
)

// pair is two batches that ran one after the other, and so on much the same machine.
type pair struct{ subject, baseline result }

func (p pair) percent() float64 { return 100 * p.subject.rate / p.baseline.rate }

// comparison is pairs, in the order of their ratios.
type comparison []pair

// compare takes turns at going first, so that a drift in the machine's speed favors neither.
func compare(subject, baseline func() result) comparison {
	pairs := make(comparison, *rounds)
	for i := range pairs {
		if p := &pairs[i]; i%2 == 0 {
			p.subject, p.baseline = subject(), baseline()
		} else {
			p.baseline, p.subject = baseline(), subject()
		}
	}
	slices.SortFunc(pairs, func(a, b pair) int { return cmp.Compare(a.percent(), b.percent()) })
	return pairs
}

func (c comparison) median() pair { return c[len(c)/2] }

func (c comparison) String() string {
	return fmt.Sprintf("%.0f%% (%.0f to %.0f)", c.median().percent(), c[0].percent(), c[len(c)-1].percent())
}
