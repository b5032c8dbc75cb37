package main

import (
	"context"
	"encoding/hex"
	"time"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// floorWorkers is the product's default.
const floorWorkers = 128

// floor drains with a signer that makes the product's three writes, of the same size and under the same
// account, and waits out two messages, so many at once. It speaks no CMP, reads no Secret and records no Event.
func (l *lab) floor(n int, namespace string, ca *authority, latency time.Duration, exchanges int) float64 {
	config, err := l.ServiceAccountConfig(l.ctx, sandbox.Namespace, l.Controller.ServiceAccount())
	must(err)
	api, err := harness.NewClient(config)
	must(err)
	var list cmapi.CertificateRequestList
	must(api.List(l.ctx, &list, client.InNamespace(namespace)))
	// Any controller hears of its own writes.
	echo := l.awaitIssued(n)

	line := make(chan struct{}, exchanges)
	exchange := func() {
		line <- struct{}{}
		time.Sleep(latency)
		<-line
	}
	var workers errgroup.Group
	workers.SetLimit(floorWorkers)
	rate := l.drain(n, l.awaitIssued, func() {
		for i := range list.Items {
			if request := &list.Items[i]; len(request.Status.Certificate) == 0 {
				workers.Go(func() error { return pretend(l.ctx, api, request, ca, exchange) })
			}
		}
		must(workers.Wait())
	})
	echo()
	return rate
}

func pretend(ctx context.Context, api client.Client, request *cmapi.CertificateRequest, ca *authority, exchange func()) error {
	transaction := &v1alpha1.CMPTransaction{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: request.Namespace, Name: string(request.UID),
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: cmapi.SchemeGroupVersion.String(), Kind: cmapi.CertificateRequestKind, Name: request.Name, UID: request.UID, Controller: new(true),
			}},
		},
		Spec: v1alpha1.TransactionSpec{
			RequestRef: v1alpha1.ObjectRef{Kind: cmapi.CertificateRequestKind, Name: request.Name, UID: request.UID},
			IssuerRef:  v1alpha1.ObjectRef{Kind: issuerRef.Kind, Name: issuerRef.Name, UID: request.UID},
			Operation:  v1alpha1.OperationP10CR,
		},
		Status: v1alpha1.TransactionStatus{
			Phase: v1alpha1.PhaseSent, TransactionID: hex.EncodeToString(pkicmp.NewNonce()), URL: ca.server.URL(),
			SentAt: new(metav1.Now()), SenderNonce: pkicmp.NewNonce(), Request: request.Spec.Request,
		},
	}
	if err := api.Create(ctx, transaction); err != nil {
		return err
	}
	exchange()

	status, chain := &transaction.Status, ca.client.Chain
	status.Phase, status.Request, status.PeerNonce, status.SerialNumber = v1alpha1.PhaseIssued, nil, pkicmp.NewNonce(), status.TransactionID
	status.Chain = [][]byte{chain[0].Raw, chain[1].Raw, ca.client.Root.Raw}
	transaction.ManagedFields = []metav1.ManagedFieldsEntry{{}}
	if err := api.Update(ctx, transaction); err != nil {
		return err
	}
	exchange()

	request.ManagedFields = nil
	request.Status.Certificate, request.Status.CA = ca.client.ChainPEM(), testca.PEM(ca.client.Root)
	apiutil.SetCertificateRequestCondition(request, cmapi.CertificateRequestConditionReady, cmmeta.ConditionTrue, cmapi.CertificateRequestReasonIssued, "Pretended")
	return api.Status().Update(ctx, request)
}
