// Package controllers connects the signer to the cluster: it reports on issuers, and serves
// cert-manager's CertificateRequests and Kubernetes' CertificateSigningRequests.
package controllers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/cmp-issuer/cmp-issuer/signer"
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
}

// Validate refuses options that cannot work, or are unsafe.
func (o *Options) Validate() error {
	if o.Workers < 1 {
		return errors.New("--workers must be at least 1")
	}
	if o.KubeletClientIssuer != "" && o.KubeletClientIssuer == o.KubeletServingIssuer {
		return errors.New("--kubelet-client-issuer must serve nothing else: give --kubelet-serving-issuer another issuer, with another CA")
	}
	return nil
}

// cluster is what the reconcilers share.
type cluster struct {
	*recorder
	// client reads from the cache, live from the API server.
	client client.Client
	live   client.Reader
	signer *signer.Signer
}

// Setup adds the controllers to a manager that was made with [Options.Cache].
func Setup(ctx context.Context, manager ctrl.Manager, options Options) error {
	events := &recorder{writer: manager.GetClient(), backlog: make(chan *event, maxEventBacklog)}
	shared := &cluster{recorder: events, client: manager.GetClient(), live: manager.GetAPIReader()}
	issuers := newIssuerReconciler(shared)
	shared.signer = signer.New(signer.Options{
		Live: shared.live, Writer: shared.client, Clock: clock.RealClock{},
		Namespace:           options.Namespace,
		CertManagerUser:     fmt.Sprintf("system:serviceaccount:%s:%s", options.CertManagerNamespace, options.CertManagerServiceAccount),
		KubeletClientIssuer: options.KubeletClientIssuer,
		// Delayed, so that a flapping endpoint costs at most a status write a second.
		OnObservation: func(issuer client.ObjectKey) { issuers.queue.AddAfter(issuer, time.Second) },
	})
	return errors.Join(
		manager.Add(events),
		metrics.Registry.Register(shared.signer),
		issuers.setup(ctx, manager),
		setupCertificateRequests(ctx, manager, shared, options),
		setupSigningRequests(ctx, manager, shared, options),
	)
}
