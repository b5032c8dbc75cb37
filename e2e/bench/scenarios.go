package main

import (
	"fmt"
	"slices"
	"time"

	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// batch queues n P10CR requests and times the product on them.
func (l *lab) batch(n int, namespaces []string, args ...string) result {
	l.queueRequests(n, namespaces, testca.ECDSA)
	return l.product(n, l.awaitIssued, args...)
}

// warmUp lets the API server's caches and heap grow before anything is timed.
func (l *lab) warmUp(namespaces []string) { l.batch(*requests/2, namespaces) }

func againstFloor(l *lab) {
	const defaultLimit = 64
	ca := l.serveCA(testca.ECDSA, testca.HTTP)
	usual := l.tenants(1, ca)
	unlimited := l.tenants(1, ca, func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.MaxConcurrentRequests = new(int32(floorWorkers)) })
	l.warmUp(usual)
	out := newTable("a message\texchanges at once\tproduct\tfloor\tone worker\tof the floor\tof one worker")
	spent := newTable("CPU a certificate at 0s\tsigner\ttest CA and stopwatch\tAPI server, etcd and the rest")
	for _, row := range []struct {
		latency time.Duration
		limit   int
		tenant  []string
	}{
		{0, defaultLimit, usual}, {50 * time.Millisecond, defaultLimit, usual}, {200 * time.Millisecond, defaultLimit, usual},
		{200 * time.Millisecond, floorWorkers, unlimited},
	} {
		ca.Configure(func(b *testca.Behavior) { b.Latency = row.latency })
		pairs := compare(func() result {
			l.clear(usual, unlimited)
			return l.batch(*requests, row.tenant)
		}, func() result {
			l.clear(usual, unlimited)
			l.queueRequests(*requests, row.tenant, testca.ECDSA)
			return l.floor(*requests, ca, row.limit)
		})
		product, floor := pairs.median().subject, pairs.median().baseline
		// About five seconds' worth.
		single := l.batch(min(*requests, int(5*time.Second/(2*row.latency+10*time.Millisecond))), row.tenant, "--workers=1").rate
		out.row("%v\t%d\t%.0f/s\t%.0f/s\t%.1f/s\t%s\t%.1fx", row.latency, row.limit, product.rate, floor.rate, single, pairs, product.rate/single)
		if row.latency == 0 {
			spent.row("product\t%.1f ms\t%.1f ms\t%.1f ms", product.cpu.signer, product.cpu.bench, product.cpu.cluster)
			spent.row("floor\t%.1f ms\t%.1f ms\t%.1f ms", floor.cpu.signer, floor.cpu.bench, floor.cpu.cluster)
		}
	}
	out.print()
	spent.print()
}

// operations has cert-manager make the requests, so that the keys are where KUR and IR look for them,
// and stops it while the product is timed.
func operations(l *lab) {
	ca, n := l.serveCA(testca.ECDSA, testca.HTTP), *requests
	plain, crmf := l.tenants(1, ca), l.tenants(1, ca, harness.IR)
	l.warmUp(plain)
	timed := func(namespace string, trigger func()) result {
		approved := l.awaitApproved(n)
		must(l.CertManager.StartControllers(l.ctx))
		trigger()
		approved()
		l.settle()
		l.CertManager.StopControllers()
		r := l.product(n, l.awaitIssued)
		stored := l.awaitNextRevision(n, namespace)
		must(l.CertManager.StartControllers(l.ctx))
		stored()
		must(l.Controller.Start(l.ctx)) // cert-manager asks again for some, when its cache lags.
		l.settle()
		l.CertManager.StopControllers()
		l.Controller.Kill()
		return r
	}
	p10cr := timed(plain[0], func() { l.createCertificates(n, plain[0], issuerRef) })
	ir := timed(crmf[0], func() { l.createCertificates(n, crmf[0], issuerRef) })
	kur := timed(crmf[0], func() { l.renewCertificates(crmf[0]) })

	out := newTable("operation\trate\tof P10CR\tcontroller CPU")
	for i, r := range []result{p10cr, ir, kur} {
		out.row("%s\t%.0f/s\t%.0f%%\t%.1f ms", []string{"P10CR", "IR", "KUR"}[i], r.rate, 100*r.rate/p10cr.rate, r.cpu.signer)
	}
	out.print()
}

func variants(l *lab) {
	n := *requests
	l.warmUp(l.tenants(1, l.serveCA(testca.ECDSA, testca.HTTP)))
	out := newTable("variant\trate\tof the first\tcontroller CPU\twrites\tEvents")
	var first float64
	for _, v := range []struct {
		name       string
		key        testca.KeyType
		transport  testca.Transport
		edits      []harness.SpecEdit
		kubernetes bool
	}{
		{name: "ECDSA, MAC, HTTP"},
		{name: "implicit confirmation", edits: []harness.SpecEdit{harness.Implicit}},
		{name: "HTTPS", transport: testca.HTTPS},
		{name: "PBMAC1", edits: []harness.SpecEdit{harness.PBMAC1}},
		{name: "signature", edits: []harness.SpecEdit{harness.Signature}},
		{name: "RSA", key: testca.RSA},
		{name: "RSA, signature", key: testca.RSA, edits: []harness.SpecEdit{harness.Signature}},
		{name: "Kubernetes CSRs", kubernetes: true},
	} {
		tenant, await := l.tenants(1, l.serveCA(v.key, v.transport), v.edits...), l.awaitIssued
		if v.kubernetes {
			await = l.awaitSigned
			l.queueSigningRequests(n, tenant[0])
		} else {
			l.queueRequests(n, tenant, v.key)
		}
		before := l.countWrites()
		r := l.product(n, await)
		made := l.countWrites().since(before)
		if first == 0 {
			first = r.rate
		}
		out.row("%s\t%.0f/s\t%.0f%%\t%.1f ms\t%.2f\t%.2f", v.name, r.rate, 100*r.rate/first, r.cpu.signer,
			(made.transactions+made.requests)/float64(n), made.events/float64(n))
	}
	out.print()
}

func idleLatency(l *lab) {
	const samples = 100
	tenant, key := l.tenants(1, l.serveCA(testca.ECDSA, testca.HTTP))[0], testca.ECDSA.Generate()
	must(l.Controller.Start(l.ctx))
	out := newTable("from sending the approval to seeing Ready\tmedian\tp90\tslowest")
	for _, row := range []struct {
		name    string
		pause   time.Duration
		samples int
	}{{"every 50 ms", 50 * time.Millisecond, samples}, {"every 5 s, so that the Secrets are read anew", 5 * time.Second, samples / 20}} {
		var took []float64
		for range row.samples {
			request, err := l.createRequest(tenant, l.name("single"), key, issuerRef)
			must(err)
			issued := l.awaitIssued(1)
			time.Sleep(row.pause)
			began := time.Now()
			must(l.approve(request))
			took = append(took, issued().Sub(began).Seconds()*1000)
		}
		slices.Sort(took)
		out.row("%s\t%.1f ms\t%.1f ms\t%.1f ms", row.name, took[len(took)/2], took[len(took)*9/10], slices.Max(took))
	}
	out.print()
}

func besideHungCA(l *lab) {
	hungCA := l.serveCA(testca.ECDSA, testca.HTTP)
	healthy := l.tenants(1, l.serveCA(testca.ECDSA, testca.HTTP))
	hung := l.tenants(1, hungCA)
	hungCA.Configure(func(b *testca.Behavior) { b.Before = (*testca.Exchange).Hang })
	l.warmUp(healthy)
	pairs := compare(func() result {
		l.clear(healthy, hung)
		l.queueRequests(2**requests, hung, testca.ECDSA)
		return l.batch(*requests, healthy)
	}, func() result {
		l.clear(healthy, hung)
		return l.batch(*requests, healthy)
	})
	out := newTable("alone\tbeside it\tkept\tqueued there\tmost exchanges there at once")
	out.row("%.0f/s\t%.0f/s\t%s\t%d\t%d", pairs.median().baseline.rate, pairs.median().subject.rate, pairs, 2**requests, hungCA.Ledger.Stats().PeakInFlight)
	out.print()
}

func fleet(l *lab) {
	tenants := l.tenants(500, l.serveCA(testca.ECDSA, testca.HTTP))
	l.warmUp(tenants)
	out := newTable("requests\trate\tcontroller CPU\tpeak memory")
	for _, n := range []int{*requests, 10 * *requests} {
		r := l.batch(n, tenants)
		out.row("%d\t%.0f/s\t%.1f ms\t%.0f MiB", n, r.rate, r.cpu.signer, r.peakMiB)
	}
	out.print()

	out = newTable("restarted and idle for 10 s\tpeak memory\twrites")
	idle := func(name string) {
		before := l.countWrites()
		must(l.Controller.Start(l.ctx))
		time.Sleep(10 * time.Second)
		made := l.countWrites().since(before)
		out.row("%s\t%.0f MiB\t%.0f", name, peakMiB(l.Controller.PID()), made.transactions+made.requests+made.issuers+made.events)
		l.Controller.Kill()
	}
	must(l.Controller.Start(l.ctx)) // The last batch's issuers may still owe a status write.
	time.Sleep(3 * time.Second)
	l.Controller.Kill()
	idle("after those")
	l.each(30**requests, func(i int) error {
		return l.Client.Create(l.ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: tenants[i%len(tenants)], Name: fmt.Sprint("unrelated-", i)},
			Data:       map[string][]byte{"data": make([]byte, 2048)},
		})
	})
	idle(fmt.Sprintf("and %d unrelated Secrets", 30**requests))
	key := testca.ECDSA.Generate()
	l.each(10**requests, func(i int) error {
		_, err := l.createRequest(tenants[i%len(tenants)], fmt.Sprint("foreign-", i), key, cmmeta.IssuerReference{Name: "other"})
		return err
	})
	idle(fmt.Sprintf("and %d requests for other issuers", 10**requests))
	out.print()
}
