package controllers_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcoordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/inprocess"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/internal/lease"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// link is a replica's way to the API server.
type link struct {
	down atomic.Bool
	// hangs is true if a call that is not served runs into its timeout.
	hangs bool
}

func (l *link) call(do func() error) error {
	if !l.down.Load() {
		return do()
	}
	if l.hangs {
		time.Sleep(lease.CallTimeout)
	}
	return errors.New("the API server is away")
}

// leases serves client-go's lock from the API in memory.
type leases struct {
	typedcoordination.LeaseInterface
	ns   *harness.Namespace
	link *link
}

func (l leases) Leases(string) typedcoordination.LeaseInterface { return l }

func (l leases) Get(ctx context.Context, name string, _ metav1.GetOptions) (*coordinationv1.Lease, error) {
	found := &coordinationv1.Lease{}
	return found, l.link.call(func() error {
		return l.ns.Cluster.Client.Get(ctx, client.ObjectKey{Namespace: l.ns.Name, Name: name}, found)
	})
}

func (l leases) Create(ctx context.Context, object *coordinationv1.Lease, _ metav1.CreateOptions) (*coordinationv1.Lease, error) {
	return object, l.link.call(func() error { return l.ns.Cluster.Client.Create(ctx, object) })
}

func (l leases) Update(ctx context.Context, object *coordinationv1.Lease, _ metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	return object, l.link.call(func() error { return l.ns.Cluster.Client.Update(ctx, object) })
}

// candidate is client-go's elector with the program's settings.
type candidate struct {
	*lease.Lock
	stop    context.CancelFunc
	deposed atomic.Bool
}

func stand(ns *harness.Namespace, name string, through *link) *candidate {
	ctx, stop := context.WithCancel(logr.NewContext(ns.T.Context(), logr.Discard()))
	c := &candidate{stop: stop, Lock: lease.Guard(&resourcelock.LeaseLock{
		LeaseMeta: ns.Meta("lease"), Client: leases{ns: ns, link: through}, LockConfig: resourcelock.ResourceLockConfig{Identity: name},
	})}
	go leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
		Lock: c.Lock, LeaseDuration: lease.ElectorDuration, RenewDeadline: lease.RenewDeadline, RetryPeriod: lease.RetryPeriod, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(ctx context.Context) { c.deposed.Store(errors.Is(c.Start(ctx), lease.ErrDeposed)) },
			OnStoppedLeading: func() {},
		},
	})
	return c
}

// lead restarts the controller under a Lease. Unlike the program, it keeps running when it is deposed.
func lead(ns *harness.Namespace, through *link) *candidate {
	leader, memory := stand(ns, "leader", through), ns.Cluster.Memory
	ns.Await("the Lease", leader.Held)
	memory.Options.Leading = leader.Held
	memory.RestartController()
	return leader
}

func TestAnOutageOfTheAPIServerLosesNoCertificate(t *testing.T) {
	type outage struct {
		lasts                     time.Duration
		hangs, standby, inventory bool
	}
	harness.EachInProcess(t, map[string]outage{
		"a minute of refusals, with a standby":    {lasts: time.Minute, standby: true},
		"a minute of silence, with a standby":     {lasts: time.Minute, standby: true, hangs: true},
		"a minute of refusals, with an inventory": {lasts: time.Minute, inventory: true},
		"an hour, with one replica":               {lasts: time.Hour},
	}, func(t *testing.T, ns *harness.Namespace, c outage) {
		const burst = 100
		api := &link{hangs: c.hangs}
		leader := lead(ns, api)
		if c.standby {
			stand(ns, "standby", api)
		}
		ns.Cluster.Memory.Intercept(func(_ inprocess.Call, do func() error) error { return api.call(do) })
		ca := ns.CA(func(b *testca.Behavior) { b.Latency = time.Second })
		edits := []harness.SpecEdit{harness.Implicit}
		if c.inventory {
			edits = append(edits, harness.Inventory)
		}
		issuer := ns.Issuer(ca, edits...)
		var requests []*harness.Request
		for i := range burst {
			requests = append(requests, issuer.Request(fmt.Sprint("request-", i)))
		}

		ca.WaitMessages(burst / 4)
		api.down.Store(true)
		time.Sleep(c.lasts)
		inMemoryAlone := len(ca.Ledger.Certificates())
		for _, request := range requests {
			if request.Ready().Reason == "Issued" {
				inMemoryAlone--
			}
		}
		if inMemoryAlone == 0 {
			t.Fatal("the outage caught no certificate on its way")
		}
		api.down.Store(false)

		for _, request := range requests {
			request.WaitIssued()
		}
		if issued := len(ca.Ledger.Certificates()); issued != burst {
			t.Errorf("the CA issued %d certificates for %d requests", issued, burst)
		}
		if c.inventory {
			ns.WantInventoryOf(nil, ca)
		}
		if time.Sleep(lease.Duration); !leader.Held() {
			t.Error("the leader lost its Lease")
		}
	})
}

func TestADeposedLeaderSendsNothingMore(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		// Only its renewals fail, so nothing but the Lease keeps it from its work.
		renewals := &link{}
		leader, standby := lead(ns, renewals), stand(ns, "standby", &link{})
		respond := make(chan struct{})
		ca := ns.CA(harness.After(testca.OnEnrollment(func(x *testca.Exchange) { x.Wait(respond) })))
		issuer := ns.Issuer(ca, func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.Timeout = "10m" })
		underWay := issuer.Request("under-way")
		ca.WaitMessages(1)

		renewals.down.Store(true)
		ns.Await("the standby to take over", func() bool {
			if leader.Held() && standby.Held() {
				t.Fatal("both lead")
			}
			return standby.Held()
		})
		close(respond)
		later := issuer.Request("later")
		time.Sleep(time.Minute)
		renewals.down.Store(false)
		ns.Await("the leader to learn of its successor", leader.deposed.Load)
		leader.stop()
		time.Sleep(time.Minute)

		ca.WantMessages("p10cr")
		if transactions := ns.Transactions(); len(transactions) != 1 {
			t.Errorf("there are %d transactions, want only that of the request under way", len(transactions))
		}
		if !standby.Held() || standby.deposed.Load() {
			t.Fatal("the former leader disturbed its successor's Lease")
		}
		ns.Cluster.Memory.Options.Leading = standby.Held
		ns.Cluster.Memory.RestartController()
		underWay.WaitIssued()
		later.WaitIssued()
		if confirmations := len(ca.Ledger.Messages(pkicmp.TypeCertConf)); confirmations != 2 {
			t.Errorf("the CA got %d confirmations for two requests", confirmations)
		}
		ca.WantCertificates(testca.Confirmed, testca.Confirmed)
	})
}

func TestHowLongASuccessorWaits(t *testing.T) {
	type succession struct {
		name    string
		crashes bool
		within  time.Duration
	}
	harness.EachInProcess(t, map[string]succession{
		"after a shutdown":                   {name: "other", within: 5 * time.Second},
		"after a crash, in the same pod":     {name: "leader", crashes: true, within: time.Second},
		"after the loss of the leader's pod": {name: "other", crashes: true, within: 95 * time.Second},
	}, func(t *testing.T, ns *harness.Namespace, c succession) {
		api := &link{}
		leader := lead(ns, api)
		api.down.Store(c.crashes)
		successor := stand(ns, c.name, &link{})
		leader.stop()
		if time.Sleep(c.within); !successor.Held() {
			t.Errorf("the successor does not lead after %s", c.within)
		}
	})
}
