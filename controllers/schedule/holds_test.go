package schedule_test

import (
	"crypto/x509"
	"slices"
	"strings"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/controllers/schedule"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// cert-manager's reasons for the Issuing condition.
const secretDeleted, secretOverwritten, renewalDue, renewedByHand = "DoesNotExist", "SecretMismatch", "Renewing", "ManuallyTriggered"

// issuance plays cert-manager and the controller for one Certificate.
type issuance struct {
	holds       schedule.Holds
	certificate cmapi.Certificate
	lifetime    time.Duration
	now         time.Time
}

func firstIssuance(lifetime time.Duration, spec cmapi.CertificateSpec) *issuance {
	i := &issuance{lifetime: lifetime, now: time.Date(2027, time.March, 1, 0, 0, 0, 0, time.UTC)}
	i.certificate.UID, i.certificate.Generation, i.certificate.Status.Revision = "web", 1, new(0)
	i.certificate.Spec, i.certificate.Spec.SecretName = spec, "web-tls"
	i.issue(secretDeleted)
	return i
}

func (i *issuance) ask(reason string) *problem.Problem {
	i.certificate.Status.Conditions = []cmapi.CertificateCondition{{Type: cmapi.CertificateConditionIssuing, Reason: reason}}
	return i.holds.Check(&i.certificate, *i.certificate.Status.Revision+1, i.now)
}

// issue delivers the next revision as soon as it may, and returns how long that took.
func (i *issuance) issue(reason string) (held time.Duration) {
	if hold := i.ask(reason); hold != nil {
		held, i.now = hold.Until.Sub(i.now), hold.Until
	}
	i.holds.Record(&i.certificate, &x509.Certificate{NotBefore: i.now, NotAfter: i.now.Add(i.lifetime)}, i.now)
	*i.certificate.Status.Revision++
	return held
}

// run issues after each pause, and returns the holds in seconds.
func (i *issuance) run(reason string, pause time.Duration, count int) (holds []int) {
	for range count {
		i.now = i.now.Add(pause)
		holds = append(holds, int(i.issue(reason).Seconds()))
	}
	return holds
}

const quarter = 90 * 24 * time.Hour

func TestHoldsOfARun(t *testing.T) {
	doubling, none := []int{0, 0, 15, 30, 60}, []int{0, 0, 0, 0, 0}
	stormy := cmapi.CertificateSpec{RenewBefore: &metav1.Duration{Duration: quarter - time.Second}}
	windowed := *stormy.DeepCopy()
	windowed.Renewal = &cmapi.CertificateRenewal{Policy: cmapi.CertificateRenewalPolicyRenewBefore, Windows: []cmapi.CertificateRenewalWindows{
		{Timezone: "Europe/Helsinki", Cron: "0 * * * *", WindowDuration: &metav1.Duration{Duration: time.Hour}},
	}}
	for name, c := range map[string]struct {
		spec            cmapi.CertificateSpec
		reason          string
		lifetime, pause time.Duration
		want            []int
	}{
		"the Secret is deleted":               {cmapi.CertificateSpec{}, secretDeleted, quarter, 0, doubling},
		"the Secret is overwritten":           {cmapi.CertificateSpec{}, secretOverwritten, quarter, 0, doubling},
		"an old certificate is put back":      {cmapi.CertificateSpec{}, renewalDue, quarter, 0, doubling},
		"never past half of the lifetime":     {cmapi.CertificateSpec{}, secretDeleted, 40 * time.Second, 0, []int{0, 0, 15, 20, 20}},
		"deleted once an hour":                {cmapi.CertificateSpec{}, secretDeleted, quarter, time.Hour, none},
		"renewed by hand":                     {cmapi.CertificateSpec{}, renewedByHand, quarter, 0, none},
		"short certificates, renewed on time": {cmapi.CertificateSpec{}, renewalDue, 30 * time.Second, 20 * time.Second, none},
		"the same, by a clock a little ahead": {cmapi.CertificateSpec{}, renewalDue, 30 * time.Second, 18 * time.Second, none},
		"due on arrival":                      {stormy, renewalDue, quarter, 0, []int{15, 30, 60, 120, 240}},
		"due on arrival, in a zone's window":  {windowed, renewalDue, quarter, 0, []int{15, 30, 60, 120, 240}},
	} {
		if got := firstIssuance(c.lifetime, c.spec).run(c.reason, c.pause, len(c.want)); !slices.Equal(got, c.want) {
			t.Errorf("%s: held for %v seconds, want %v", name, got, c.want)
		}
	}
}

func TestHoldIsAtMostADay(t *testing.T) {
	if holds := firstIssuance(quarter, cmapi.CertificateSpec{}).run(secretDeleted, 0, 80); slices.Max(holds) != 86400 || holds[79] != 86400 {
		t.Errorf("held for %v seconds", holds)
	}
}

func TestWhatEndsAHold(t *testing.T) {
	for name, end := range map[string]func(*issuance) (reason string){
		"cmctl renew":      func(*issuance) string { return renewedByHand },
		"a change of spec": func(i *issuance) string { i.certificate.Generation++; return secretDeleted },
		"time":             func(i *issuance) string { i.now = i.now.Add(time.Hour); return secretDeleted },
		"deletion":         func(i *issuance) string { i.holds.Forget(i.certificate.UID); return secretDeleted },
	} {
		i := firstIssuance(quarter, cmapi.CertificateSpec{})
		i.run(secretDeleted, 0, 5)
		if hold := i.ask(secretDeleted); hold == nil || hold.Reason != problem.RenewalHeld || !strings.Contains(hold.Message, "Secret web-tls") {
			t.Fatalf("got %v, want a hold that names the Secret", hold)
		}
		if held := i.issue(end(i)); held > 0 {
			t.Errorf("%s: still held for %s", name, held)
		}
		if holds := i.run(secretDeleted, 0, 3); !slices.Equal(holds, []int{0, 0, 15}) {
			t.Errorf("%s: the next run is held for %v seconds", name, holds)
		}
	}
}
