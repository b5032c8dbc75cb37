package explain

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
)

// Answer says why the certificates of a series differ in lifetime.
type Answer struct {
	Holder   string   `json:"holder"`
	Question string   `json:"question"`
	Lines    []string `json:"lines"`
}

// explainSeries has no lines for a single certificate, or if all last alike.
func (s *series) explainSeries() Answer {
	answer, longest := Answer{Holder: s.title}, s.longest()
	capped := s.count(lifetime.CappedByCA)
	if len(s.entries) < 2 || capped == 0 && !slices.ContainsFunc(s.entries, func(e *Entry) bool { return !alike(lifetimeOf(e.leaf()), longest) }) {
		return answer
	}
	answer.Question = "Why they last " + s.lifetimes()
	signers, roots := s.authorities()
	issuing, wanted := cadenceOf(signers), cmp.Or(s.latest().asked, longest)
	answer.Lines = slices.DeleteFunc([]string{
		s.aboutCuts(capped, wanted),
		aboutCAs(capped, issuing, cadenceOf(roots)),
		s.aboutMissingCAs(),
		s.aboutRotation(capped),
		s.aboutFirst(),
		aboutRemedy(capped, issuing, wanted),
	}, func(line string) bool { return line == "" })
	return answer
}

func (s *series) count(cause lifetime.Cause) (n int) {
	for _, entry := range s.entries {
		if entry.Cause == cause {
			n++
		}
	}
	return n
}

func (s *series) lifetimes() string {
	const mostListed = 12
	var all []time.Duration
	for _, entry := range s.entries {
		all = append(all, lifetimeOf(entry.leaf()))
	}
	if len(all) > mostListed {
		return "from " + lifetime.Approximate(slices.Min(all)) + " to " + lifetime.Approximate(slices.Max(all))
	}
	words := make([]string, len(all))
	for i, granted := range all {
		words[i] = lifetime.Approximate(granted)
	}
	list := screen.List(words)
	if !slices.ContainsFunc(words, func(word string) bool { return !strings.HasSuffix(word, "d") }) {
		for i := range words {
			words[i] = strings.TrimSuffix(words[i], "d")
		}
		list = screen.List(words) + " days"
	}
	return list
}

func (s *series) aboutCuts(capped int, wanted time.Duration) string {
	if capped == 0 {
		if s.count(causeUnknown) > 0 {
			return ""
		}
		return "None of them ends with its CA, so what was asked for or the CA's policy differed."
	}
	line := fmt.Sprintf("A CA cuts each certificate off at its own expiry, and %d of these %d end with their CA", capped, len(s.entries))
	if s.latest().asked > 0 {
		return line + ", although " + lifetime.Approximate(wanted) + " were asked for."
	}
	return line + ", however much was asked for."
}

// cadence is how long the CAs at one level last, and how often a new one starts. Zero is unknown.
type cadence struct{ lasts, refresh time.Duration }

// authorities lists the CAs that signed the certificates, and the roots above those, each once.
func (s *series) authorities() (signers, roots []*x509.Certificate) {
	for _, entry := range s.entries {
		chain := entry.chain
		if len(chain) > 1 && !slices.ContainsFunc(signers, chain[1].Equal) {
			signers = append(signers, chain[1])
		}
		if top := chain[len(chain)-1]; len(chain) > 2 && isSelfIssued(top) && !slices.ContainsFunc(roots, top.Equal) {
			roots = append(roots, top)
		}
	}
	return signers, roots
}

// cadenceOf goes by the most common lifetime, which leaves out a new cluster's first CA. It takes
// the shortest gap between such CAs, because a certificate that lasts long can skip one.
func cadenceOf(authorities []*x509.Certificate) (c cadence) {
	var starts []time.Time
	for _, model := range authorities {
		var like []time.Time
		for _, ca := range authorities {
			if alike(lifetimeOf(ca), lifetimeOf(model)) {
				like = append(like, ca.NotBefore)
			}
		}
		if len(like) >= len(starts) {
			starts, c.lasts = like, lifetimeOf(model)
		}
	}
	if gaps := gapsBetween(starts); len(gaps) > 0 && slices.Min(gaps) < c.lasts {
		c.refresh = slices.Min(gaps)
	}
	return c
}

func gapsBetween(times []time.Time) (gaps []time.Duration) {
	slices.SortFunc(times, time.Time.Compare)
	times = slices.CompactFunc(times, time.Time.Equal)
	for i := 1; i < len(times); i++ {
		gaps = append(gaps, times[i].Sub(times[i-1]))
	}
	return gaps
}

func (c cadence) String() string {
	if c.refresh == 0 {
		return "lasts " + lifetime.Approximate(c.lasts)
	}
	return fmt.Sprintf("lasts %s and is refreshed after %s", lifetime.Approximate(c.lasts), lifetime.Approximate(c.refresh))
}

func aboutCAs(capped int, issuing, root cadence) string {
	if capped == 0 {
		return ""
	}
	line := "The issuing CA " + issuing.String()
	if root.lasts > 0 {
		line = fmt.Sprintf("The root CA %s. Its intermediate %s", root, issuing)
	}
	if issuing.refresh == 0 {
		return line + ", so the later it signs, the less it has left to give."
	}
	return fmt.Sprintf("%s, so it has between %s and %s left to give whenever it signs.",
		line, lifetime.Approximate(issuing.lasts-issuing.refresh), lifetime.Approximate(issuing.lasts))
}

// aboutMissingCAs looks for the mark that CAs leave on leaves: ends that keep a beat, though the starts keep none.
func (s *series) aboutMissingCAs() string {
	var ends []time.Time
	for i, entry := range s.entries {
		if entry.Cause == causeUnknown && (i > 0 || !s.startsShort()) {
			ends = append(ends, entry.NotAfter)
		}
	}
	if s.count(causeUnknown) == 0 {
		return ""
	}
	const hint = " Give the CAs' certificates with --ca to be sure."
	gaps := gapsBetween(ends)
	if len(gaps) < 2 || slices.ContainsFunc(gaps, func(gap time.Duration) bool { return !alike(gap, gap.Round(slices.Min(gaps))) }) {
		return "A CA cuts each certificate off at its own expiry, which is the usual cause." + hint
	}
	return fmt.Sprintf("Whenever they start, they end on a beat of %[1]s. That is the mark of an issuing CA which is refreshed after %[1]s, "+
		"and which cuts each certificate off at its own expiry.%[2]s", lifetime.Approximate(slices.Min(gaps)), hint)
}

func (s *series) aboutRotation(capped int) string {
	if !isKubelets(s.latest().leaf()) {
		return ""
	}
	var points []int32
	for _, entry := range s.entries[:len(s.entries)-1] {
		points = append(points, percentOf(entry.leaf(), entry.ReplacedAt))
	}
	seen := fmt.Sprintf("%d%%", slices.Max(points))
	if slices.Min(points) < slices.Max(points) {
		seen = fmt.Sprintf("%d to %s", slices.Min(points), seen)
	}
	line := fmt.Sprintf("The kubelet rotates at a random %d to %d%% of the lifetime that it actually got (here at %s), so that nodes do not all rotate at once.",
		kubeletWindow.From, kubeletWindow.To, seen)
	if capped > 0 {
		line += " Each request therefore meets the CA at another age."
	}
	return line
}

func (s *series) startsShort() bool {
	return lifetimeOf(s.entries[0].leaf()) < s.longest()/10
}

func (s *series) aboutFirst() string {
	first := s.entries[0]
	if !s.startsShort() || !isKubelets(first.leaf()) {
		return ""
	}
	line := "The first lasted only " + lifetime.Approximate(lifetimeOf(first.leaf())) + ", as is usual for the first certificate of a new cluster"
	if first.Cause == lifetime.CappedByCA {
		line += ": it ended with a CA that lasted " + lifetime.Approximate(lifetimeOf(lifetime.Explain(first.chain, 0).CA))
	}
	return line + "."
}

func aboutRemedy(capped int, issuing cadence, wanted time.Duration) string {
	if capped == 0 || issuing.refresh == 0 || issuing.lasts >= wanted+issuing.refresh {
		return ""
	}
	return fmt.Sprintf("For a full %s each time, the issuing CA and those above it must always have that much left: let it last %s or more.",
		lifetime.Approximate(wanted), lifetime.Approximate(wanted+issuing.refresh))
}
