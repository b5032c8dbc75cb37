package harness

import (
	"context"
	"maps"
	"slices"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// recordRequests keeps the last state of every request that the namespace has had since the
// resource version, until the test ends.
func (ns *Namespace) recordRequests(since string) {
	ns.T.Helper()
	open := func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		return ns.Cluster.Client.Watch(ctx, &cmapi.CertificateRequestList{}, &client.ListOptions{Namespace: ns.Name, Raw: &options})
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(ns.T.Context(), since, &cache.ListWatch{WatchFuncWithContext: open})
	ns.Must(err)
	go func() {
		for event := range watcher.ResultChan() {
			if request, ok := event.Object.(*cmapi.CertificateRequest); ok {
				ns.mu.Lock()
				ns.requests[request.UID] = *request
				if ns.onRequest != nil {
					ns.onRequest(request)
				}
				ns.mu.Unlock()
			}
		}
	}()
}

// OnRequest has hear called with each later state of each request, one at a time.
func (ns *Namespace) OnRequest(hear func(*cmapi.CertificateRequest)) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	ns.onRequest = hear
}

func (ns *Namespace) recordedRequests() []cmapi.CertificateRequest {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	return slices.Collect(maps.Values(ns.requests))
}

// RequestsByKey lists every request that the namespace has had, also those that were deleted or
// replaced, under the DER of the public key in its CSR.
func (ns *Namespace) RequestsByKey() map[string][]cmapi.CertificateRequest {
	ns.T.Helper()
	ns.Await("the record of requests to catch up", func() bool {
		var live cmapi.CertificateRequestList
		ns.Must(ns.Cluster.Client.List(ns.T.Context(), &live, client.InNamespace(ns.Name)))
		ns.mu.Lock()
		defer ns.mu.Unlock()
		return !slices.ContainsFunc(live.Items, func(request cmapi.CertificateRequest) bool {
			recorded, seen := ns.requests[request.UID]
			return !seen || len(recorded.Status.Certificate) < len(request.Status.Certificate)
		})
	})
	byKey := map[string][]cmapi.CertificateRequest{}
	for _, request := range ns.recordedRequests() {
		if csr, err := pki.DecodeX509CertificateRequestBytes(request.Spec.Request); err == nil {
			key := string(csr.RawSubjectPublicKeyInfo)
			byKey[key] = append(byKey[key], request)
		}
	}
	return byKey
}
