// Package simulation plays seeded histories against the product's state machine, its loop and its scheduler,
// on a fake clock, and checks after each the four promises of docs/retries.md, and as 5 and 6 the two of
// docs/inventory.md. The CA, the network and the API server are models, without cryptography, so that a history of days takes a fraction of a millisecond.
package simulation

import (
	"flag"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

const histories = 50_000

var (
	firstSeed = flag.Uint64("seed", 0, "the first history to play")
	count     = flag.Uint64("histories", histories, "how many to play")
)

// bug is a fault planted around the product, to show that the checks can fail.
type bug string

const (
	noBug                          bug = ""
	implicitConfirmForgotten       bug = "implicit confirmation is not read back"
	sendCountForgotten             bug = "the count of sends is not read back"
	unverifiedCertificateUncounted bug = "a certificate in an unverified response is not counted"
	noCircuitBreaker               bug = "every request is let through"
	refusedCertificateUnrecorded   bug = "only a certificate that can be delivered is recorded"
	goneTakenForAbandoned          bug = "a request that is gone is taken not to have got its certificate"
)

func (b bug) spoil(status *v1alpha1.TransactionStatus) {
	switch b {
	case implicitConfirmForgotten:
		status.ImplicitConfirm = false
	case sendCountForgotten:
		status.SendCount = min(status.SendCount, 1)
	default:
	}
}

func play(seed uint64, planted bug, trace *strings.Builder) (*world, []string) {
	w := newWorld(seed, planted, trace)
	w.run()
	return w, w.check()
}

// describe plays a history again, and tells it.
func describe(seed uint64) string {
	const first, last = 100, 30
	var trace strings.Builder
	_, violations := play(seed, noBug, &trace)
	lines := strings.SplitAfter(trace.String(), "\n")
	if len(lines) > first+last {
		lines = slices.Replace(lines, first, len(lines)-last, "...\n")
	}
	return fmt.Sprintf("%s\nto play it again: go test ./signer/simulation -seed %d -histories 1\n%s", strings.Join(violations, "\n"), seed, strings.Join(lines, ""))
}

func TestPromisesHoldInEveryHistory(t *testing.T) {
	if testing.Short() {
		*count = min(*count, 2000)
	}
	var mu sync.Mutex
	var failed []uint64
	endings := map[string]int{}
	var players sync.WaitGroup
	threads := uint64(runtime.GOMAXPROCS(0))
	for thread := range threads {
		players.Go(func() {
			for seed := *firstSeed + thread; seed < *firstSeed+*count; seed += threads {
				w, violations := play(seed, noBug, nil)
				mu.Lock()
				if len(violations) > 0 {
					failed = append(failed, seed)
				}
				for _, r := range w.requests {
					endings[r.failure]++
				}
				mu.Unlock()
			}
		})
	}
	players.Wait()
	if len(failed) > 0 {
		slices.Sort(failed)
		t.Fatalf("%d of %d histories fail, among them %v:\n%s", len(failed), *count, failed[:min(len(failed), 10)], describe(failed[0]))
	}
	t.Logf("%d histories: %d requests issued, and failed: %v", *count, endings[""], endings)
	for _, ending := range []string{"", "OutcomeUnknown", "CertificateRefused", "RejectedByCA", "TimedOut", deletedOpen} {
		if *count >= histories && endings[ending] == 0 {
			t.Errorf("no request ended as %q, so the histories are too tame", ending)
		}
	}
}

func TestPlantedBugsAreCaught(t *testing.T) {
	for promise, planted := range map[string]bug{
		"promise 1": implicitConfirmForgotten, "promise 2": sendCountForgotten, "promise 3": unverifiedCertificateUncounted, "promise 4": noCircuitBreaker,
		"promise 5": refusedCertificateUnrecorded, "promise 6": goneTakenForAbandoned,
	} {
		caught := func(seed uint64) bool {
			_, violations := play(seed, planted, nil)
			return slices.ContainsFunc(violations, func(violation string) bool { return strings.HasPrefix(violation, promise) })
		}
		seed := uint64(0)
		for seed < histories && !caught(seed) {
			seed++
		}
		if seed == histories {
			t.Errorf("no history shows that %s is broken when %s", promise, planted)
		}
	}
}
