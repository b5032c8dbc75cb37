package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cmp-issuer/cmp-issuer/e2e/tenants/strain"
)

func (l *lab) scene() *strain.Scene {
	must(l.Controller.Start(l.ctx))
	scene, err := strain.NewScene(l.ctx, l.Cluster)
	must(err)
	return scene
}

// latencies are the times from approval to certificate of a bystander's requests.
type latencies []strain.Timing

func (s *latencies) add(took strain.Timing, err error) {
	must(err)
	*s = append(*s, took)
}

const latencyColumns = "requests\tmedian\tp99\tslowest\tslowest approval alone"

func (s *latencies) String() string {
	var issued []time.Duration
	var approved time.Duration
	for _, took := range *s {
		issued, approved = append(issued, took.Issued), max(approved, took.Approved)
	}
	slices.Sort(issued)
	at := func(percent int) int64 { return issued[(len(issued)*percent+99)/100-1].Milliseconds() }
	return fmt.Sprintf("%d\t%d ms\t%d ms\t%d ms\t%d ms", len(issued), at(50), at(99), at(100), approved.Milliseconds())
}

// behindQueue times single requests while the controller works off the first fifth of a long queue.
func behindQueue(l *lab) {
	scene, queued := l.scene(), 5**requests
	defer scene.Close()
	l.Controller.Kill()
	must(scene.Tenant.QueueOnShared(l.ctx, queued))
	started := l.awaitIssued(1)
	must(l.Controller.Start(l.ctx))
	started()
	var own, shared latencies
	for len(own) == 0 || scene.IssuedByShared() < queued/5 {
		own.add(scene.Neighbor.TimeRequest(l.ctx))
		shared.add(scene.Sharer.TimeRequest(l.ctx))
	}
	out := newTable(fmt.Sprintf("from approval, behind %d requests\t%s", queued, latencyColumns))
	out.row("on another issuer\t%s", &own)
	out.row("on the same cluster issuer\t%s", &shared)
	out.print()
}

func besideTenant(l *lab) {
	scene := l.scene()
	defer scene.Close()
	scene.Divisor = max(1, 1000 / *requests)
	out := newTable("a bystander, from approval\t" + latencyColumns)
	sample := func(when string, more func(samples int) bool) {
		var own, shared latencies
		for ; more(len(own)); time.Sleep(100 * time.Millisecond) {
			own.add(scene.Neighbor.TimeRequest(l.ctx))
			shared.add(scene.Sharer.TimeRequest(l.ctx))
		}
		out.row("%s, on another issuer\t%s", when, &own)
		out.row("%s, on the same cluster issuer\t%s", when, &shared)
	}
	sample("before", func(samples int) bool { return samples < 20 })
	done := make(chan error, 1)
	go func() { done <- scene.DoAll(l.ctx) }()
	sample("while the tenant writes", func(samples int) bool { return samples == 0 || len(done) == 0 })
	if err := <-done; errors.Is(err, context.DeadlineExceeded) {
		fmt.Printf("  The tenant has held up its own work: %v\n", err)
	} else {
		must(err)
	}
	sample("with it all in place", func(samples int) bool { return samples < 100 })
	out.print()

	out = newTable("process\tpeak memory\tof the chart's limit")
	memory, err := strain.PeakMemory(l.ctx, l.Cluster)
	must(err)
	for _, process := range memory {
		out.row("%s\t%d MiB\t%d%%", process.Component, process.Peak>>20, 100*process.Peak/process.Limit)
	}
	out.print()
}
