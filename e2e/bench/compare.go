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

func compare(subject, baseline func() result) comparison {
	subjects, baselines := alternate(subject, baseline)
	return pairUp(subjects, baselines)
}

// alternate takes turns at going first, so that a drift in the machine's speed favors neither.
func alternate[T any](subject, baseline func() T) (subjects, baselines []T) {
	for i := range *rounds {
		if i%2 == 0 {
			subjects, baselines = append(subjects, subject()), append(baselines, baseline())
		} else {
			baselines, subjects = append(baselines, baseline()), append(subjects, subject())
		}
	}
	return subjects, baselines
}

func pairUp(subjects, baselines []result) (pairs comparison) {
	for i := range subjects {
		pairs = append(pairs, pair{subjects[i], baselines[i]})
	}
	slices.SortFunc(pairs, func(a, b pair) int { return cmp.Compare(a.percent(), b.percent()) })
	return pairs
}

func (c comparison) median() pair { return c[len(c)/2] }

func (c comparison) String() string {
	return fmt.Sprintf("%.0f%% (%.0f to %.0f)", c.median().percent(), c[0].percent(), c[len(c)-1].percent())
}
