package lifetime

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

const day = 24 * time.Hour

var now = time.Date(2026, time.March, 1, 0, 0, 0, 0, time.UTC)

func valid(name string, from, to time.Duration) *x509.Certificate {
	return &x509.Certificate{RawSubject: pkicmp.CommonName(name), NotBefore: now.Add(from), NotAfter: now.Add(to)}
}

func TestExplain(t *testing.T) {
	const (
		intermediate = `its CA "CN=Issuing", which expires at 2026-03-25T00:00:00Z`
		capped       = ": the certificate ends with " + intermediate
	)
	cas := []*x509.Certificate{valid("Issuing", -6*day, 24*day), valid("Root", -6*day, 54*day)}
	for name, test := range map[string]struct {
		from, to, asked time.Duration
		cas             []*x509.Certificate
		cause           Cause
		sentence        string
	}{
		"cut at the intermediate's end": {0, 24 * day, 30 * day, cas, CappedByCA, "Asked for 30d, granted 24d" + capped},
		"with nothing asked":            {0, 24 * day, 0, cas, CappedByCA, "Granted 24d" + capped},
		"with a margin before the end":  {0, 24*day - time.Minute, 30 * day, cas, CappedByCA, "Asked for 30d, granted 23d 23h 59m" + capped},
		"cut at the root's end": {0, day, 30 * day, []*x509.Certificate{cas[0], valid("Root", -day, day)}, CappedByCA,
			`Asked for 30d, granted 1d: the certificate ends with its CA "CN=Root", which expires at 2026-03-02T00:00:00Z`},
		"just fits":            {0, 24 * day, 24 * day, cas, AsAsked, "Asked for 24d, granted 24d"},
		"a second less":        {0, day - time.Second, day, cas, AsAsked, "Asked for 1d, granted 23h 59m 59s"},
		"policy":               {0, 7 * day, 30 * day, cas, CappedByPolicy, "Asked for 30d, granted 7d: the CA's own policy or profile shortened it"},
		"policy with no chain": {0, 7 * day, 30 * day, nil, CappedByPolicy, "Asked for 30d, granted 7d: the CA's own policy or profile shortened it"},
		"far longer": {0, 20 * day, time.Hour, cas, LongerThanAsked,
			"Asked for 1h, granted 20d: the CA's profile sets the lifetime, so the certificate is renewed later and its key stays valid for longer than was meant"},
		"backdated by hours":       {-12 * time.Hour, time.Hour, time.Hour, cas, AsAsked, "Asked for 1h, granted 13h"},
		"somewhat longer":          {0, 20 * day, 14 * day, cas, AsAsked, "Asked for 14d, granted 20d"},
		"long, with nothing asked": {0, 20 * day, 0, cas, AsAsked, "Granted 20d"},
		"outlives":                 {0, 30 * day, 30 * day, cas, OutlivesCA, "Asked for 30d, granted 30d, but the certificate stops verifying earlier, with " + intermediate},
	} {
		got := Explain(append([]*x509.Certificate{valid("leaf", test.from, test.to)}, test.cas...), test.asked)
		if got.Cause != test.cause || got.String() != test.sentence {
			t.Errorf("%s: got %s: %s\nwant %s: %s", name, got.Cause, got, test.cause, test.sentence)
		}
	}
}

func TestWarnings(t *testing.T) {
	for cause, want := range map[Cause]bool{AsAsked: false, CappedByPolicy: false, CappedByCA: true, OutlivesCA: true, LongerThanAsked: true} {
		if cause.IsWarning() != want {
			t.Errorf("%s: want IsWarning to be %t", cause, want)
		}
	}
}

func TestDueOnArrival(t *testing.T) {
	before := func(d time.Duration) cmapi.CertificateSpec {
		return cmapi.CertificateSpec{RenewBefore: &metav1.Duration{Duration: d}}
	}
	replacing := func(end time.Duration, reason string) cmapi.CertificateStatus {
		return cmapi.CertificateStatus{
			NotAfter:   new(metav1.NewTime(now.Add(end))),
			Conditions: []cmapi.CertificateCondition{{Type: cmapi.CertificateConditionIssuing, Reason: reason}},
		}
	}
	for name, test := range map[string]struct {
		certificate cmapi.Certificate
		from, to    time.Duration
		want        string
	}{
		"the default schedule":         {cmapi.Certificate{}, 0, 30 * day, ""},
		"barely more than renewBefore": {cmapi.Certificate{Spec: before(3601 * time.Second)}, 0, 3602 * time.Second, "renews 1h 1s before the end"},
		"less than renewBefore":        {cmapi.Certificate{Spec: before(2 * day)}, 0, day, ""}, // cert-manager then takes two thirds.
		"within the first 5%":          {cmapi.Certificate{Spec: before(96 * day)}, 0, 100 * day, "renews 96d before"},
		"just after the first 5%":      {cmapi.Certificate{Spec: before(94 * day)}, 0, 100 * day, ""},
		"a high percentage":            {cmapi.Certificate{Spec: cmapi.CertificateSpec{RenewBeforePercentage: new(int32(99))}}, 0, 100 * day, "renews 99d before"},
		"backdated":                    {cmapi.Certificate{}, -time.Hour, 10 * time.Minute, "counting from a notBefore 1h ago"},
		"backdated harmlessly":         {cmapi.Certificate{}, -time.Hour, day, ""},
		"no lifetime gained":           {cmapi.Certificate{Status: replacing(day, "Renewing")}, 0, day, "no later than the one it replaces"},
		"some gained":                  {cmapi.Certificate{Status: replacing(day, "Renewing")}, 0, 2 * day, ""},
		"none gained, but by hand":     {cmapi.Certificate{Status: replacing(day, "ManuallyTriggered")}, 0, day, ""},
	} {
		got := DueOnArrival(&test.certificate, valid("leaf", test.from, test.to), now)
		if !strings.Contains(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestDurations(t *testing.T) {
	for d, want := range map[time.Duration][2]string{
		0:                                 {"0s", "0s"},
		-90 * time.Second:                 {"1m 30s", "90s"},
		3602 * time.Second:                {"1h 2s", "1h"},
		45*time.Minute + time.Millisecond: {"45m", "45m"},
		day - 5*time.Minute:               {"23h 55m", "1d"},
		36 * time.Hour:                    {"1d 12h", "1.5d"},
		21*day + 14*time.Hour:             {"21d 14h", "22d"},
		3653 * day:                        {"3653d", "10y"},
	} {
		if got := [2]string{Format(d), Approximate(d)}; got != want {
			t.Errorf("%s is %q, want %q", d, got, want)
		}
	}
}
