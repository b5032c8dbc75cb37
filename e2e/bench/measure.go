package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
)

// awaitObjects starts watching for changes. What it returns waits until n objects have passed the
// test, and says when that was.
func awaitObjects[T client.Object](l *lab, list client.ObjectList, n int, passes func(T) bool) func() time.Time {
	must(l.Client.List(l.ctx, list, client.Limit(1)))
	ctx, cancel := context.WithTimeout(l.ctx, 15*time.Minute)
	var at time.Time
	seen, done := map[types.UID]bool{}, make(chan error, 1)
	changes := &toolscache.ListWatch{WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		return l.Client.Watch(ctx, list, &client.ListOptions{Raw: &options})
	}}
	go func() {
		defer cancel()
		_, err := watchtools.Until(ctx, list.GetResourceVersion(), changes, func(event watch.Event) (bool, error) {
			if object, ok := event.Object.(T); ok && event.Type != watch.Deleted && passes(object) {
				seen[object.GetUID()], at = true, time.Now()
			}
			return len(seen) == n, nil
		})
		done <- err
	}()
	return func() time.Time {
		if err := <-done; err != nil {
			must(fmt.Errorf("only %d of %d objects in a %T got there: %w", len(seen), n, list, err))
		}
		return at
	}
}

func (l *lab) awaitIssued(n int) func() time.Time {
	return awaitObjects(l, &cmapi.CertificateRequestList{}, n, func(request *cmapi.CertificateRequest) bool { return len(request.Status.Certificate) > 0 })
}

func (l *lab) awaitSigned(n int) func() time.Time {
	return awaitObjects(l, &certificatesv1.CertificateSigningRequestList{}, n, func(request *certificatesv1.CertificateSigningRequest) bool {
		return len(request.Status.Certificate) > 0
	})
}

func (l *lab) awaitApproved(n int) func() time.Time {
	return awaitObjects(l, &cmapi.CertificateRequestList{}, n, func(request *cmapi.CertificateRequest) bool {
		return apiutil.CertificateRequestIsApproved(request) && len(request.Status.Certificate) == 0
	})
}

// awaitNextRevision waits until n of a namespace's Certificates have a later revision than now.
func (l *lab) awaitNextRevision(n int, namespace string) func() time.Time {
	var list cmapi.CertificateList
	must(l.Client.List(l.ctx, &list, client.InNamespace(namespace)))
	revisions := map[types.UID]int{}
	for _, certificate := range list.Items {
		revisions[certificate.UID] = ptr.Deref(certificate.Status.Revision, 0)
	}
	return awaitObjects(l, &cmapi.CertificateList{}, n, func(certificate *cmapi.Certificate) bool {
		return certificate.Namespace == namespace && ptr.Deref(certificate.Status.Revision, 0) > revisions[certificate.UID]
	})
}

// result is one batch, from its first transaction to its last certificate.
type result struct {
	// rate is certificates a second, and cpu is for one.
	rate float64
	cpu  cpu
	// peakMiB is the controller's peak resident memory.
	peakMiB float64
}

// drain times how a signer, started by start, works off n queued requests.
func (l *lab) drain(n int, await func(int) func() time.Time, start func()) result {
	var before cpu
	first := awaitObjects(l, &v1alpha1.CMPTransactionList{}, 1, func(*v1alpha1.CMPTransaction) bool {
		before = cpuSoFar()
		return true
	})
	last := await(n)
	start()
	took := last().Sub(first())
	return result{rate: float64(n) / took.Seconds(), cpu: cpuSoFar().each(before, n)}
}

// product drains with the controller, and then stops it.
func (l *lab) product(n int, await func(int) func() time.Time, args ...string) result {
	profiled := func() {}
	if *profiles != "" {
		args = append(args, "--pprof-address="+pprofAddress)
	}
	r := l.drain(n, await, func() {
		must(l.Controller.Start(l.ctx, sandbox.WithArgs(args...)))
		if *profiles != "" {
			profiled = l.profile()
		}
	})
	r.peakMiB = peakMiB(l.Controller.PID())
	profiled()
	l.settle()
	l.Controller.Kill()
	return r
}

const pprofAddress = "127.0.0.1:6060"

// profile records the controller's next three seconds. What it returns waits for that.
func (l *lab) profile() func() {
	path, done := filepath.Join(*profiles, l.name("controller")+".pprof"), make(chan error, 1)
	request, err := http.NewRequestWithContext(l.ctx, http.MethodGet, "http://"+pprofAddress+"/debug/pprof/profile?seconds=3", nil)
	must(err)
	go func() {
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			done <- err
			return
		}
		defer response.Body.Close()
		data, err := io.ReadAll(response.Body)
		done <- errors.Join(err, os.WriteFile(path, data, 0o600))
	}()
	return func() { must(<-done) }
}

// settle waits for the last Events.
func (l *lab) settle() {
	for before := (writes{requests: -1}); ; time.Sleep(200 * time.Millisecond) {
		now := l.countWrites()
		if now == before {
			return
		}
		before = now
	}
}

// writes are the API server's own counts, refused writes included.
type writes struct{ transactions, requests, issuers, events, inventory float64 }

func (w writes) since(before writes) writes {
	return writes{w.transactions - before.transactions, w.requests - before.requests, w.issuers - before.issuers, w.events - before.events, w.inventory - before.inventory}
}

var callCount = regexp.MustCompile(`^apiserver_request_total\{.*[{,]resource="(\w+)".*verb="(\w+)".*\} (\S+)$`)

// eachCallCount reads the API server's counts of calls.
func (l *lab) eachCallCount(use func(resource, verb string, count float64)) {
	data, err := kubernetes.NewForConfigOrDie(l.Config).RESTClient().Get().AbsPath("/metrics").DoRaw(l.ctx)
	must(err)
	for lines := bufio.NewScanner(bytes.NewReader(data)); lines.Scan(); {
		if match := callCount.FindStringSubmatch(lines.Text()); match != nil {
			use(match[1], match[2], number(match[3]))
		}
	}
}

func (l *lab) countWrites() (counted writes) {
	l.eachCallCount(func(resource, verb string, count float64) {
		if !slices.Contains([]string{"POST", "PUT", "PATCH", "APPLY", "DELETE"}, verb) {
			return
		}
		switch resource {
		case "cmptransactions":
			counted.transactions += count
		case "certificaterequests", "certificatesigningrequests":
			counted.requests += count
		case "cmpissuers", "cmpclusterissuers":
			counted.issuers += count
		case "events":
			counted.events += count
		case "issuedcertificates", "cmprevocations":
			counted.inventory += count
		}
	})
	return counted
}

// countCalls counts reads and writes of the kinds that the controller uses for a request.
func (l *lab) countCalls() (counted float64) {
	l.eachCallCount(func(resource, verb string, count float64) {
		if verb != "WATCH" && slices.Contains([]string{"cmptransactions", "certificaterequests", "cmpissuers", "secrets", "events"}, resource) {
			counted += count
		}
	})
	return counted
}
