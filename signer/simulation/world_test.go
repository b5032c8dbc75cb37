package simulation

import (
	"container/heap"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// fault is something that can go wrong at one point of a history.
type fault int

const (
	connectionFails fault = iota
	caIsBusy
	requestArrivesLate
	responseLost
	gatewayTimeout
	systemFailure
	nonceGarbled
	wrongCertificate
	caForgets
	writeFails
	writeUnacknowledged
	crash
	faults
)

// outage is a fault that all of an issuer's requests share, for a while.
type outage string

const (
	noOutage      outage = ""
	wrongPassword outage = "a wrong password"
	deadCA        outage = "a dead CA"
	busyCA        outage = "a CA that says systemUnavail"
	untrustedRoot outage = "an untrusted root"
	lossyCA       outage = "a CA that issues and then fails"
)

// world is one history: a clock, an issuer, its CA, the API server, and the controllers.
type world struct {
	random *rand.Rand
	bug    bug
	trace  *strings.Builder

	now    time.Time
	timers timers
	unique uint64

	// odds are those of each fault at each point where it can strike, until calmAt.
	odds   [faults]float64
	calmAt time.Time
	outage outage

	version  issuers.Version
	settings transaction.Settings
	// keepsInventory also has requests deleted, which is what makes one hard to keep.
	keepsInventory bool

	ca          authority
	requests    []*request
	controllers []*controller
	ledger      ledger
}

// request is a CertificateRequest with its stored transaction.
type request struct {
	name, namespace string
	record          *v1alpha1.CMPTransaction
	exists, closed  bool
	closedAt        time.Time
	// deletedWhenServed is istio-csr's habit.
	deleted, deletedWhenServed bool
	// delivered is the serial in its status, and failure its reason.
	delivered, failure string
}

// presets holds the habits of each server that the test CA imitates, and of none.
var presets = func() map[string]testca.Behavior {
	all := map[string]testca.Behavior{"RFC 9483": testca.New(testca.Options{}).Behavior()}
	for name, preset := range testca.Presets {
		ca := testca.New(testca.Options{})
		ca.Imitate(preset)
		all[name] = ca.Behavior()
	}
	return all
}()

var presetNames = slices.Sorted(maps.Keys(presets))

func newWorld(seed uint64, planted bug, trace *strings.Builder) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 9483)), bug: planted, trace: trace, now: epoch, version: 1}
	name := presetNames[seed%uint64(len(presetNames))]
	w.ca = newAuthority(w, presets[name])
	w.settings = transaction.Settings{
		URL: "a", NamedURLs: []string{"a"}, ImplicitConfirm: w.chance(0.25),
		MaximumDuration: pick(w, 24*time.Hour, 24*time.Hour, time.Hour), MinimumPollInterval: time.Second, MaximumPollInterval: 5 * time.Minute,
	}
	if w.chance(0.1) {
		w.settings.BackupURL, w.settings.NamedURLs = "b", []string{"a", "b"}
	}
	w.calmAt = epoch.Add(w.duration(time.Second, 3*24*time.Hour))
	for f := range faults {
		if w.chance(0.3) {
			w.odds[f] = pick(w, 0.05, 0.2, 0.6)
		}
	}
	w.odds[crash] /= 3 // It can strike at three times as many points.
	w.logf("%s, implicit confirmation %t, faults until %s", name, w.settings.ImplicitConfirm, w.calmAt.Sub(epoch))

	requests, namespaces := pick(w, 1, 1, 2, 3), pick(w, 1, 4)
	if w.chance(0.004) {
		// A crowd tests what an outage costs, so nothing else goes wrong.
		requests, w.odds = 50+w.random.IntN(250), [faults]float64{}
		w.calmAt = epoch.Add(w.duration(time.Second, time.Hour))
		w.beginOutage(0, w.calmAt.Sub(epoch))
	} else {
		w.keepsInventory = w.chance(0.3)
		w.planEvents()
	}
	for i := range requests {
		r := &request{name: fmt.Sprint("request-", i), namespace: fmt.Sprint("team-", i%namespaces)}
		w.requests = append(w.requests, r)
		w.after(w.duration(time.Millisecond, 3*time.Second), func() { w.create(r) })
		if r.deletedWhenServed = w.keepsInventory && w.chance(0.5); w.keepsInventory && w.chance(0.3) {
			w.after(w.duration(time.Second, time.Hour), func() { w.deleteRequest(r) })
		}
	}
	w.startController()
	return w
}

func (w *world) planEvents() {
	faulty := w.calmAt.Sub(epoch)
	sometime := func() time.Duration { return w.duration(time.Millisecond, faulty) }
	if w.chance(0.4) {
		// Most are short, since an unreachable CA is probed every 30 s.
		start := pick(w, 0, sometime())
		w.beginOutage(start, w.duration(time.Millisecond, min(faulty-start+time.Millisecond, pick(w, time.Hour, time.Hour, time.Hour, faulty))))
	}
	if w.chance(0.25) {
		w.after(pick(w, 0, sometime()), w.startController)
	}
	for range pick(w, 0, 0, 0, 1, 3) {
		w.after(sometime(), w.editIssuer)
	}
}

func (w *world) beginOutage(start, length time.Duration) {
	kind := pick(w, wrongPassword, deadCA, busyCA, untrustedRoot, lossyCA)
	w.after(start, func() {
		w.logf("outage: %s", kind)
		w.outage, w.ledger.outage, w.ledger.outageBegan = kind, kind, w.now
	})
	w.after(start+length, func() {
		w.logf("the outage is over")
		w.outage, w.ledger.outageEnded = noOutage, w.now
		if kind == untrustedRoot || kind == wrongPassword && w.chance(0.5) {
			w.newVersion()
		}
	})
}

func (w *world) editIssuer() {
	switch w.random.IntN(3) {
	case 0:
		w.settings.URL = pick(w, "a", "c")
		w.settings.BackupURL, w.settings.NamedURLs = "", []string{w.settings.URL}
	case 1:
		w.settings.ImplicitConfirm = !w.settings.ImplicitConfirm
	}
	w.logf("the issuer is edited: URL %s, implicit confirmation %t", w.settings.URL, w.settings.ImplicitConfirm)
	w.ledger.disturbances++
	w.newVersion()
}

func (w *world) newVersion() {
	w.version++
	w.ledger.freshStarts++
	for _, c := range w.controllers {
		c.scheduler.Reset(issuer, w.version)
	}
}

func (w *world) create(r *request) {
	r.exists = true
	for _, c := range w.controllers {
		c.watch(r, false)
	}
}

// run plays the history until nothing is left to happen, or it is clear that something never ends.
func (w *world) run() {
	end := w.calmAt.Add(3 * 24 * time.Hour)
	for len(w.timers) > 0 && w.now.Before(end) {
		next := heap.Pop(&w.timers).(timer)
		w.now = later(w.now, next.at)
		next.do()
	}
	for _, c := range w.controllers {
		c.stop()
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func (w *world) strikes(f fault) bool {
	struck := w.odds[f] > 0 && w.now.Before(w.calmAt) && w.ledger.disturbances < 200 && w.chance(w.odds[f])
	if struck {
		w.ledger.disturbances++
	}
	return struck
}

func (w *world) chance(odds float64) bool { return w.random.Float64() < odds }

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

// duration is as likely to be of any order of magnitude between the two.
func (w *world) duration(least, most time.Duration) time.Duration {
	return time.Duration(float64(least) * math.Pow(float64(most)/float64(least), w.random.Float64())).Truncate(time.Microsecond)
}

func (w *world) nonce() []byte {
	w.unique++
	return binary.BigEndian.AppendUint32(nil, uint32(w.unique))
}

func (w *world) logf(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%14s  %s\n", w.now.Sub(epoch).Round(time.Millisecond), fmt.Sprintf(format, args...))
	}
}

func (w *world) after(wait time.Duration, do func()) {
	w.unique++
	heap.Push(&w.timers, timer{at: w.now.Add(wait), order: w.unique, do: do})
}

type timer struct {
	at    time.Time
	order uint64
	do    func()
}

type timers []timer

func (t timers) Len() int      { return len(t) }
func (t timers) Swap(i, j int) { t[i], t[j] = t[j], t[i] }
func (t timers) Less(i, j int) bool {
	return t[i].at.Before(t[j].at) || t[i].at.Equal(t[j].at) && t[i].order < t[j].order
}
func (t *timers) Push(next any) { *t = append(*t, next.(timer)) }
func (t *timers) Pop() any {
	last := (*t)[len(*t)-1]
	*t = (*t)[:len(*t)-1]
	return last
}
