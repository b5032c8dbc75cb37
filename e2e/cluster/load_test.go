package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

const (
	loadInterval = 250 * time.Millisecond
	// Longer than loadInterval, so that some exchange is always in flight when a pod stops.
	loadLatency = 400 * time.Millisecond
)

// underLoad keeps creating Certificates and editing their issuer while the disruption lasts.
// No API call or request may fail, and each request must cost the CA exactly one certificate.
func underLoad(t *testing.T, disrupt func()) {
	t.Helper()
	tenant := newTenant(t)
	tenant.applySamples(t)
	tenant.await(t, "web", 1)
	ca.Configure(func(b *testca.Behavior) { b.Latency = loadLatency })
	defer ca.Configure(func(b *testca.Behavior) { b.Latency = 0 })

	var (
		names    []string
		failures []error
	)
	disruption, end := context.WithCancel(t.Context())
	defer end()
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		for tick := time.Tick(loadInterval); disruption.Err() == nil; <-tick {
			name := fmt.Sprint("load-", len(names))
			names = append(names, name)
			failures = append(failures, tenant.createCertificate(t.Context(), name), tenant.setTimeout(t.Context(), 30+len(names)%2))
		}
	}()
	disrupt()
	end()
	<-finished
	check(t, errors.Join(failures...))

	for _, name := range names {
		tenant.await(t, name, 1)
	}
	var requests cmapi.CertificateRequestList
	check(t, kube.List(t.Context(), &requests, client.InNamespace(string(tenant))))
	for _, request := range requests.Items {
		if request.Status.FailureTime != nil {
			t.Errorf("request %s failed: %+v", request.Name, request.Status.Conditions)
		}
	}
	// Each request has a key of its own.
	certified := map[string]bool{}
	for _, certificate := range ca.Ledger.Certificates() {
		key := string(certificate.RawSubjectPublicKeyInfo)
		if certified[key] {
			t.Errorf("the CA issued twice for one request of %s", certificate.Subject.CommonName)
		}
		certified[key] = true
	}
	t.Logf("%d certificates and as many issuer edits during the disruption", len(names))
}

// setTimeout is a harmless change of spec, which only a live webhook can admit.
func (n tenant) setTimeout(ctx context.Context, seconds int) error {
	issuer := &v1alpha1.CMPIssuer{}
	issuer.Namespace, issuer.Name = string(n), sandbox.IssuerName
	patch := fmt.Appendf(nil, `{"spec":{"endpoint":{"timeout":"%ds"}}}`, seconds)
	return kube.Patch(ctx, issuer, client.RawPatch(types.MergePatchType, patch))
}
