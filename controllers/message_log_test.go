package controllers_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/trace"
)

type tracedLine struct {
	Msg, Namespace, Direction, Type, To, Omitted, Failure string
	DER                                                   []byte
	Dropped                                               int
	size                                                  int
}

func tracedLines(ns *harness.Namespace) (lines []tracedLine) {
	synctest.Wait()
	for _, text := range ns.Cluster.Memory.Log() {
		line := tracedLine{size: len(text)}
		if ns.Must(json.Unmarshal([]byte(text), &line)); line.Namespace == ns.Name && (line.Msg == trace.MessageLine || line.Msg == trace.PhaseLine) {
			lines = append(lines, line)
		}
	}
	return lines
}

func storyOf(lines []tracedLine) string {
	var words []string
	for _, line := range lines {
		words = append(words, line.Type+line.To)
	}
	return strings.Join(words, " ")
}

func logMessages(ns *harness.Namespace, issuer *harness.Issuer, value string) {
	ns.Update(issuer.Issuer, func() { issuer.SetAnnotations(map[string]string{v1alpha1.LogMessagesAnnotation: value}) })
}

func TestAnAnnotationLogsOneIssuersMessagesWithoutItsSecrets(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(func(b *testca.Behavior) { b.DelayEnrollment = 1 })
		issuer := ns.Issuer(ca)
		logMessages(ns, issuer, "true")
		ns.Issuer(ns.CA()).Request("other").WaitIssued()
		issuer.Request("web").WaitIssued()
		lines := tracedLines(ns)
		if got, want := storyOf(lines), "Sent p10cr cp Polling pollReq cp Issued certConf pkiconf"; got != want {
			t.Fatalf("the log has %q, want %q", got, want)
		}
		secrets := [][]byte{[]byte(testca.Password), []byte(testca.Reference)}
		for _, message := range ca.Ledger.Messages() {
			secrets = append(secrets, message.Request.Protection)
		}
		for _, line := range lines {
			if line.Msg != trace.MessageLine {
				continue
			}
			if message, err := pkicmp.Parse(line.DER); err != nil || message.Protection != nil || !strings.Contains(line.Omitted, "the MAC") {
				t.Errorf("the %s cannot be read, or has its MAC: %v", line.Type, err)
			}
			for _, secret := range secrets {
				if bytes.Contains(line.DER, secret) {
					t.Errorf("the %s holds %q", line.Type, secret)
				}
			}
		}
		logMessages(ns, issuer, "false")
		issuer.Request("later").WaitIssued()
		if more := tracedLines(ns)[len(lines):]; len(more) > 0 {
			t.Errorf("the log goes on with %q", storyOf(more))
		}
	})
}

func TestDebugLevelLogsEveryIssuersMessages(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ns.Cluster.Memory.Verbosity = 1
		ns.Cluster.Memory.RestartController()
		ca := ns.CA(func(b *testca.Behavior) { b.Before = testca.Times(1, func(x *testca.Exchange) { x.HTTPError(503, 0) }) })
		ns.Issuer(ca, harness.Signature).Request("web").WaitIssued()
		lines := tracedLines(ns)
		if got, want := storyOf(lines), "Sent p10cr  TurnedAway Sent p10cr cp Issued certConf pkiconf"; got != want || !strings.Contains(lines[2].Failure, "503") {
			t.Fatalf("the log has %q, want %q", got, want)
		}
		if !bytes.Equal(lines[5].DER, ca.Ledger.Messages(pkicmp.TypeP10CR)[1].Request.Raw) {
			t.Error("a signed request is not logged as it was sent")
		}
	})
}

func TestTenantsCannotFloodTheLog(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		wordy := func(b *testca.Behavior) {
			b.DelayEnrollment, b.LeanLedger = testca.Forever, true
			b.After = func(x *testca.Exchange) { x.Response.Header.FreeText = []string{strings.Repeat("x", 40<<10)} }
		}
		var tenants []*harness.Namespace
		for range 8 {
			tenant := ns.Cluster.Namespace(t)
			issuer := tenant.Issuer(tenant.CA(wordy))
			logMessages(tenant, issuer, "yes")
			for i := range 3 {
				issuer.Request(fmt.Sprint("web-", i))
			}
			tenants = append(tenants, tenant)
		}
		began := time.Now()
		time.Sleep(2 * time.Minute)
		shared := ns.ClusterIssuer(ns.CA())
		logMessages(ns, shared, "true")
		shared.Request("web").WaitIssued()
		if got, want := storyOf(tracedLines(ns)), "Sent p10cr cp Issued certConf pkiconf"; got != want {
			t.Errorf("the administrator's issuer logs %q, want %q", got, want)
		}

		seconds, total, dropped := int(time.Since(began).Seconds())+1, 0, 0
		for _, tenant := range tenants {
			own := 0
			for _, line := range tracedLines(tenant) {
				own, dropped = own+line.size, dropped+line.Dropped
			}
			if total += own; own > (512+seconds)<<10 {
				t.Errorf("one namespace has logged %d bytes", own)
			}
		}
		if total > (2048+4*seconds)<<10 || dropped == 0 {
			t.Errorf("the tenants have logged %d bytes, and %d lines are said to be dropped", total, dropped)
		}
	})
}
