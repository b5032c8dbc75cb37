// Package controllers connects the signer to the cluster: it reports on issuers, serves cert-manager's
// CertificateRequests and Kubernetes' CertificateSigningRequests, keeps the inventory, and revokes.
package controllers

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/cmp-issuer/cmp-issuer/controllers/schedule"
	"github.com/cmp-issuer/cmp-issuer/internal/fair"
	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/workload"
)

// Options configure the controllers.
type Options struct {
	// Namespace is where cmp-issuer is installed.
	Namespace string
	// CertManagerNamespace and CertManagerServiceAccount identify the only author of requests
	// for which workload keys are read.
	CertManagerNamespace, CertManagerServiceAccount string
	// Workers bounds the requests of each kind that are worked on at once. One that waits for a slow CA does not count.
	Workers int
	// KubeletServingIssuer and KubeletClientIssuer name the CMPClusterIssuers of the kubelet signers, or are empty.
	KubeletServingIssuer, KubeletClientIssuer string
	// MaxRecords bounds the IssuedCertificates of one namespace's requests.
	MaxRecords int
	// Records lists and watches the IssuedCertificates, past the manager's cache.
	Records client.WithWatch
	// Reach limits where CMPIssuers connect.
	Reach issuers.Reach
	// Transport, if set, stands in for the network.
	Transport http.RoundTripper
	// Leading, if set, reports whether this replica may send to CAs.
	Leading func() bool
	// Metrics is where the metrics are registered.
	Metrics prometheus.Registerer
}

// Validate refuses options that cannot work, or are unsafe.
func (o *Options) Validate() error {
	if o.Workers < 1 {
		return errors.New("--workers must be at least 1")
	}
	if o.MaxRecords < 1 {
		return errors.New("--max-records-per-namespace must be at least 1")
	}
	if o.KubeletClientIssuer != "" && o.KubeletClientIssuer == o.KubeletServingIssuer {
		return errors.New("--kubelet-client-issuer must serve nothing else: give --kubelet-serving-issuer another issuer, with another CA")
	}
	return nil
}

// Host is what the controllers need of a manager that was made with [Options.Cache].
type Host interface {
	Add(manager.Runnable) error
	GetCache() cache.Cache
	GetClient() client.Client
	GetAPIReader() client.Reader
	GetLogger() logr.Logger
}

// cluster is what the reconcilers share.
type cluster struct {
	options Options
	// client reads from the cache, live from the API server.
	client client.Client
	live   client.Reader
	logger logr.Logger

	signer       *signer.Signer
	inventory    *inventoryReconciler
	scheduler    *schedule.Scheduler
	budgets      *schedule.Budgets
	holds        schedule.Holds
	observations observations
	events       *recorder
	secondEvents *fair.Rates[client.ObjectKey]
	messages     *messageLog
	metrics      *metrics
}

// Setup adds the controllers to a manager.
func Setup(ctx context.Context, host Host, options Options) error {
	scheduler := schedule.New(time.Now, func(after time.Duration, do func()) { time.AfterFunc(after, do) })
	shared := &cluster{
		options: options, client: host.GetClient(), live: host.GetAPIReader(), logger: host.GetLogger(),
		scheduler: scheduler, budgets: schedule.NewBudgets(), metrics: newMetrics(scheduler),
		events:       &recorder{writer: host.GetClient(), backlog: make(chan *event, maxEventBacklog)},
		secondEvents: newSecondEvents(), messages: newMessageLog(),
	}
	reconciler := newIssuerReconciler(shared)
	// Delayed, so that a flapping endpoint costs at most a status write a second.
	refreshSoon := func(issuer client.ObjectKey) { reconciler.queue.AddAfter(issuer, time.Second) }
	shared.observations = observations{changed: refreshSoon, troubled: reconciler.recheckSoon, byIssuer: map[client.ObjectKey]observation{}}
	shared.inventory = newInventoryReconciler(shared)
	shared.signer = &signer.Signer{
		Reader: budgetedReader{shared.live, shared.budgets}, Writer: budgetedWriter{shared.client, shared.budgets},
		Inventory: shared.inventory, Now: time.Now,
		Workload: workload.Access{Reader: shared.live, CertManagerUser: serviceaccount.MakeUsername(options.CertManagerNamespace, options.CertManagerServiceAccount)},
		Issuers: issuers.NewRegistry(issuers.Options{
			Reader: shared.live, Now: time.Now, Namespace: options.Namespace, Reach: options.Reach, Transport: options.Transport, Leading: options.Leading,
			KubeletServingIssuer: options.KubeletServingIssuer, KubeletClientIssuer: options.KubeletClientIssuer,
			OnReachability: refreshSoon,
			OnVersion: func(issuer client.ObjectKey, version issuers.Version) {
				scheduler.Reset(issuer, version)
				refreshSoon(issuer)
			},
		}),
	}
	_, namespacesErr := host.GetCache().GetInformer(ctx, emptyNamespace())
	return errors.Join(
		namespacesErr,
		host.Add(shared.events),
		host.Add(shared.metrics),
		reconciler.setup(ctx, host),
		setupCertificateRequests(ctx, host, shared),
		setupSigningRequests(ctx, host, shared),
		setupRevocations(ctx, host, shared),
		options.Metrics.Register(shared.metrics),
		reconciler.gauges.register(options.Metrics),
	)
}
