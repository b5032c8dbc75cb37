package signer

import (
	"container/list"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

func TestSlotsWakeInTurnAndSkipThoseWhoLeft(t *testing.T) {
	s := slots{limit: 1, places: map[types.UID]*list.Element{}}
	var woken []types.UID
	take := func(uid types.UID) bool { return s.take(uid, func() { woken = append(woken, uid) }) }
	if !take("a") || take("b") || take("c") || take("b") || take("d") {
		t.Fatal("one slot was not given to exactly the first")
	}
	s.leave("c")
	if len(woken) > 0 {
		t.Fatalf("%v were woken with no slot free", woken)
	}
	s.release()
	s.wakeNext()
	s.leave("b") // Woken, but deleted before it came back.
	if want := []types.UID{"b", "d"}; !slices.Equal(woken, want) {
		t.Errorf("woke %v, want %v", woken, want)
	}
}

func TestPauses(t *testing.T) {
	const url = "http://ca"
	ours, theirs, start := &Authority{version: "ours"}, &Authority{version: "theirs"}, time.Now()
	trouble := pending(ReasonUnreachable, "down")
	newPauses := func() *pauses { return &pauses{byEndpoint: map[endpoint]*pause{}} }

	t.Run("one issuer's timeouts do not pause another", func(t *testing.T) {
		p := newPauses()
		p.failed(endpoint{url, ours.version}, trouble, start, start, 0)
		if p.pass(ours, url, start) == nil || p.pass(theirs, url, start) != nil {
			t.Error("want only our issuer paused")
		}
	})
	t.Run("Retry-After pauses every issuer, whatever succeeded meanwhile", func(t *testing.T) {
		p := newPauses()
		p.failed(endpoint{url: url}, trouble, start, start.Add(time.Second), time.Minute)
		p.answered(ours, url, start)
		if p.pass(theirs, url, start.Add(time.Minute)) == nil || p.pass(theirs, url, start.Add(62*time.Second)) != nil {
			t.Error("want a pause of one minute")
		}
	})
	t.Run("one request tries, and its success frees the rest", func(t *testing.T) {
		p, later := newPauses(), start.Add(time.Second)
		for range 64 { // Failing together counts once, so a second is enough.
			p.failed(endpoint{url, ours.version}, trouble, start.Add(-time.Second), start, 0)
		}
		if p.pass(ours, url, later) != nil || p.pass(ours, url, later) == nil {
			t.Fatal("want exactly one let through")
		}
		if p.answered(ours, url, later); p.pass(ours, url, later) != nil {
			t.Error("still paused after a success")
		}
	})
}

func TestBackoffDoublesWithJitterUpToItsLimit(t *testing.T) {
	for failures, most := range map[int]time.Duration{1: firstBackoff, 4: 8 * firstBackoff, 20: time.Minute, 1000: time.Minute} {
		seen := map[time.Duration]bool{}
		for range 50 {
			wait := backoff(failures, time.Minute)
			if seen[wait] = true; wait < most*4/5 || wait > most {
				t.Errorf("failure %d waits %v, want 80 to 100%% of %v", failures, wait, most)
			}
		}
		if len(seen) == 1 {
			t.Errorf("failure %d has no jitter", failures)
		}
	}
}
