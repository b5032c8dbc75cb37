package resilience

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// A flow is every API write and CMP message of an undisturbed request, in order.
type flow struct {
	name             string
	implicit, polled bool
	steps            []string
}

var flows = []flow{
	{"explicit", false, false, strings.Fields("save request record save certConf outcome")},
	{"implicit", true, false, strings.Fields("save request record outcome")},
	{"polled", false, true, strings.Fields("save request save pollReq save pending pollReq record save certConf save pollReq outcome")},
	{"polled-implicit", true, true, strings.Fields("save request save pollReq save pending pollReq record outcome")},
}

func isMessage(step string) bool { return step == "request" || step == "pollReq" || step == "certConf" }

// A temper is how a CA treats a message that it has served before.
type temper struct {
	name                   string
	request, poll, confirm testca.Repeat
}

var (
	replaying = temper{"replaying", testca.Replay, testca.Replay, testca.Replay}
	reissuing = temper{"reissuing", testca.IssueAgain, testca.Replay, testca.CertConfirmed}
	strict    = temper{"strict", testca.TransactionIDInUse, testca.BadRecipientNonce, testca.Forgotten}
)

func (t temper) apply(b *testca.Behavior) {
	b.RepeatedRequest, b.RepeatedPoll, b.RepeatedConfirm = t.request, t.poll, t.confirm
}

type fault string

const (
	noFault    fault = "none"
	killBefore fault = "kill-before"
	killAfter  fault = "kill-after"
	dropAnswer fault = "drop"
)

// A crash is one request that meets one fault at one step.
type crash struct {
	operation v1alpha1.Operation
	temper    temper
	flow      flow
	step      int
	fault     fault

	ca          *harness.CA
	certificate *harness.Certificate

	mu    sync.Mutex
	armed bool
	trace []string
	// struck is set once the request has come to its fault.
	struck bool
}

func (c *crash) name() string {
	return strings.ToLower(fmt.Sprintf("%s-%s-%s-%s-%d-%s", c.operation, c.temper.name, c.flow.name, c.fault, c.step, c.flow.steps[c.step]))
}

func (c *crash) requestName() string {
	if c.operation == v1alpha1.OperationKUR {
		return c.name() + "-2"
	}
	return c.name() + "-1"
}

// at notes that a step is about to happen, and returns the fault that it is to meet.
func (c *crash) at(step string) fault {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.armed || c.struck {
		return noFault
	}
	c.trace = append(c.trace, step)
	if c.fault == noFault || step != c.flow.steps[c.step] || count(c.trace, step) != count(c.flow.steps[:c.step+1], step) {
		return noFault
	}
	return c.fault
}

func count(steps []string, step string) int {
	return len(slices.DeleteFunc(slices.Clone(steps), func(other string) bool { return other != step }))
}

func (c *crash) strike() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.struck = true
}

func (c *crash) state() (struck bool, trace []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.struck, slices.Clone(c.trace)
}

// arm sets the CA up for the flow, and has it hold or drop the crash's message.
func (c *crash) arm() {
	var after sync.Map // of *testca.Exchange
	c.ca.Configure(func(b *testca.Behavior) {
		c.temper.apply(b)
		if c.flow.polled {
			b.DelayEnrollment, b.DelayConfirmation = 2, 1
			b.FinalEchoesRequest = c.operation == v1alpha1.OperationIR // Either final nonce must survive a restart.
		}
		b.Before = func(x *testca.Exchange) {
			step := x.Type().String()
			if testca.IsEnrollment(x.Type()) {
				step = "request"
			}
			if fault := c.at(step); fault == killBefore {
				c.strike()
				x.Hang()
			} else if fault != noFault {
				after.Store(x, nil)
			}
		}
		b.After = func(x *testca.Exchange) {
			if _, due := after.Load(x); !due {
				return
			}
			if c.strike(); c.fault == dropAnswer {
				x.Drop()
			} else {
				x.Hang()
			}
		}
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.armed = true
}

// lostStep is the message whose response dies with the fault before it has led to a write of the request's own, or -1.
func (c *crash) lostStep() int {
	steps, last := c.flow.steps, c.step
	if c.fault == killBefore {
		last--
	}
	if last >= 0 && steps[last] == string(saveRecord) {
		last--
	}
	if c.fault == noFault || last < 0 || !isMessage(steps[last]) {
		return -1
	}
	return last
}

// losesRecord reports whether the fault comes between the CA's issuing and the record.
func (c *crash) losesRecord() bool {
	record := slices.Index(c.flow.steps, string(saveRecord))
	return c.lostStep() == record-1 && (c.step < record || c.step == record && c.fault == killBefore)
}

// outcomeIsUnknown reports whether the fault leaves no way to learn what the CA did.
func (c *crash) outcomeIsUnknown() bool {
	steps, lost := c.flow.steps, c.lostStep()
	if c.fault == noFault {
		return false
	}
	aboutToSend := c.step == 0 && c.fault == killAfter || c.step == 1 && c.fault == killBefore
	if c.flow.implicit && (aboutToSend || lost == 1) {
		return true
	}
	certificateSaved := slices.Contains(steps[:lost+1], "certConf")
	return c.temper == strict && lost >= 0 && !certificateSaved
}

func crashMatrix() (crashes []*crash) {
	for _, row := range []struct {
		operation v1alpha1.Operation
		temper    temper
	}{
		{v1alpha1.OperationP10CR, replaying}, {v1alpha1.OperationIR, replaying}, {v1alpha1.OperationKUR, replaying},
		{v1alpha1.OperationP10CR, strict}, {v1alpha1.OperationKUR, reissuing},
	} {
		for _, flow := range flows {
			add := func(step int, fault fault) {
				crashes = append(crashes, &crash{operation: row.operation, temper: row.temper, flow: flow, step: step, fault: fault})
			}
			add(0, noFault)
			for step, name := range flow.steps {
				add(step, killBefore)
				if add(step, killAfter); isMessage(name) {
					add(step, dropAnswer)
				}
			}
		}
	}
	return crashes
}

// TestCrashMatrix brings one request to each point before and after each API write and CMP message,
// holds them all there, and kills the controller. Others lose one response each and are not killed.
func TestCrashMatrix(t *testing.T) {
	ns := cluster.Namespace(t)
	crashes := crashMatrix()
	byRequest := map[string]*crash{}
	for _, c := range crashes {
		byRequest[c.requestName()] = c
	}
	// A held API write keeps its worker.
	start := restartThrough(ns, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			kind, request := writeIn(r)
			c, fault := byRequest[request], noFault
			if c != nil {
				fault = c.at(string(kind))
			}
			if fault == noFault {
				next.ServeHTTP(w, r)
				return
			}
			if fault == killAfter {
				applyUnheard(next, r)
			}
			c.strike()
			<-r.Context().Done()
		})
	}, "--workers=1000")

	unkilled := slices.DeleteFunc(slices.Clone(crashes), func(c *crash) bool { return c.fault == killBefore || c.fault == killAfter })
	killed := slices.DeleteFunc(slices.Clone(crashes), func(c *crash) bool { return slices.Contains(unkilled, c) })
	made := launch(ns, unkilled)
	awaitFinal(ns, made)
	made += launch(ns, killed)
	for _, c := range killed {
		ns.Eventually(func() error {
			if struck, trace := c.state(); !struck {
				return fmt.Errorf("%s has only come to %q", c.name(), trace)
			}
			return nil
		})
	}
	cluster.Controller.Kill()
	ns.Must(cluster.Controller.Start(t.Context(), start...))
	requests := awaitFinal(ns, made)

	unknown, lost := 0, map[string]bool{}
	var cas []*harness.CA
	for _, c := range crashes {
		sent := c.ca.Ledger.Enrollments()
		if cas = append(cas, c.ca); c.losesRecord() {
			lost[sent[len(sent)-1].TransactionID] = true
		}
		request := requests[c.requestName()]
		audit(ns, c.ca, request)
		c.check(t)
		if isUnknown(request) != c.outcomeIsUnknown() {
			t.Errorf("%s: want an unknown outcome: %t; got %s", c.name(), c.outcomeIsUnknown(), readyOf(request).Message)
		}
		if isUnknown(request) {
			unknown++
		}
	}
	auditInventory(ns, func(id string) bool { return lost[id] }, cas...)
	t.Logf("%d requests, %d of them killed; %d outcomes unknown", len(crashes), len(killed), unknown)
}

// launch starts the crashes' requests, and returns how many requests that makes.
func launch(ns *harness.Namespace, crashes []*crash) (made int) {
	for _, c := range crashes {
		c.ca = ns.CA()
		issuer := ns.NewIssuer(v1alpha1.IssuerKind, c.ca, harness.Inventory, func(spec *v1alpha1.IssuerSpec) {
			spec.Endpoint.Timeout = "10m"
			// Long enough that the controller has to report Pending, however busy the machine.
			spec.Transaction.MinimumPollInterval = "8s"
			if c.operation != v1alpha1.OperationP10CR {
				harness.IR(spec)
			}
			if c.flow.implicit {
				harness.Implicit(spec)
			}
		}).Create()
		if made == 0 {
			issuer.WaitReady() // The namespace has its binding.
		}
		if made++; c.operation != v1alpha1.OperationKUR {
			c.arm()
		}
		c.certificate = issuer.Certificate(c.name(), func(certificate *cmapi.Certificate) { certificate.Spec.CommonName = "" })
	}
	for _, c := range crashes {
		if c.operation == v1alpha1.OperationKUR {
			c.certificate.WaitRevision(1)
			c.arm()
			renew(ns, c.certificate)
			made++
		}
	}
	return made
}

// check requires that the flow is the whole truth, and that a repeated request is the same request.
func (c *crash) check(t *testing.T) {
	struck, trace := c.state()
	if c.fault == noFault && !slices.Equal(trace, c.flow.steps) {
		t.Errorf("%s took the steps %q, want %q", c.name(), trace, c.flow.steps)
	}
	if c.fault != noFault && !struck {
		t.Errorf("%s never met its fault", c.name())
	}
	sent := c.ca.Ledger.Enrollments()
	if c.operation == v1alpha1.OperationKUR {
		sent = sent[1:] // Revision 1 came undisturbed.
	}
	if c.flow.implicit && len(sent) > 1 {
		t.Errorf("%s was sent %d times under implicit confirmation", c.name(), len(sent))
	}
	for _, again := range sent {
		if !strings.EqualFold(again.Type.String(), string(c.operation)) || !slices.Equal(again.Request.Raw, sent[0].Request.Raw) {
			t.Errorf("%s sent a %s that is not its first %s, byte for byte", c.name(), again.Type, c.operation)
		}
	}
}
