package main

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/controllers"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// floorWorkers is the product's default.
const floorWorkers = 128

// floorArgument makes this program the floor. Its floorSettings follow.
const floorArgument = "be-the-floor"

type floorSettings struct {
	Kubeconfig string
	// URL and Recipient are the test CA's.
	URL, Recipient string
	// Exchanges is how many messages are under way at once.
	Exchanges int
}

// floor drains with a signer that makes the product's three writes, of the same size and under the same
// account, and has the same CA serve the same two messages. It checks nothing, reads no Secret and records no Event.
// Like the product, it is a process started for the batch that finds its work through an informer.
func (l *lab) floor(n int, ca *authority, exchanges int) result {
	config, err := l.ServiceAccountConfig(l.ctx, sandbox.Namespace, l.Controller.ServiceAccount())
	must(err)
	settings := floorSettings{Kubeconfig: filepath.Join(l.Dir, "floor.kubeconfig"), URL: ca.server.URL(), Recipient: ca.Recipient(), Exchanges: exchanges}
	must(sandbox.WriteKubeconfig(settings.Kubeconfig, config, sandbox.Namespace))
	encoded, err := json.Marshal(settings)
	must(err)
	self, err := os.Executable()
	must(err)

	ctx, stop := context.WithCancel(l.ctx)
	process := exec.CommandContext(ctx, self, floorArgument, string(encoded))
	process.Stderr = os.Stderr
	defer func() {
		stop()
		_ = process.Wait() // It was killed.
	}()
	return l.drain(n, l.awaitIssued, func() { must(process.Start()) })
}

// beFloor is the floor's process.
func beFloor(ctx context.Context, encoded string) error {
	var settings floorSettings
	must(json.Unmarshal([]byte(encoded), &settings))
	config, err := clientcmd.BuildConfigFromFlags("", settings.Kubeconfig)
	must(err)
	config.QPS = -1
	api, err := harness.NewClient(config)
	must(err)
	ctrl.SetLogger(logr.Discard())
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Scheme: api.Scheme(), Metrics: metricsserver.Options{BindAddress: "0"}, Cache: (&controllers.Options{}).Cache(),
	})
	must(err)

	recipient, err := pkicmp.ParseName(settings.Recipient)
	must(err)
	mac := testca.MAC()
	must(mac.KeepSalt())
	identity := testca.New(testca.Options{}).NewClient("batch-1-1.example.com", testca.ECDSA)
	p := pretender{
		api: api, inFlight: make(chan struct{}, settings.Exchanges), chainPEM: identity.ChainPEM(), rootPEM: testca.PEM(identity.Root),
		dialog: testca.Dialog{URL: settings.URL, Protector: mac, Transport: pkicmp.NewTransport(nil), Header: pkicmp.Header{Recipient: recipient}, SkipProtection: true},
	}
	open := predicate.NewPredicateFuncs(func(request client.Object) bool { return request.(*cmapi.CertificateRequest).Spec.Request != nil })
	must(ctrl.NewControllerManagedBy(manager).For(&cmapi.CertificateRequest{}, builder.WithPredicates(open)).
		WithOptions(controller.Options{MaxConcurrentReconciles: floorWorkers}).
		Complete(reconcile.AsReconciler(manager.GetClient(), p)))
	return manager.Start(ctx)
}

type pretender struct {
	api      client.Client
	dialog   testca.Dialog
	inFlight chan struct{}

	chainPEM, rootPEM []byte
}

func (p pretender) Reconcile(ctx context.Context, request *cmapi.CertificateRequest) (ctrl.Result, error) {
	return ctrl.Result{}, p.pretend(ctx, request)
}

// send limits the messages alone, so the floor's writes are not held to that limit as the product's are.
func (p *pretender) send(ctx context.Context, body pkicmp.Body) (*pkicmp.Message, error) {
	p.inFlight <- struct{}{}
	defer func() { <-p.inFlight }()
	return p.dialog.Send(ctx, body)
}

func (p pretender) pretend(ctx context.Context, request *cmapi.CertificateRequest) error {
	now := new(metav1.Now())
	transaction := &v1alpha1.CMPTransaction{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: request.Namespace, Name: string(request.UID), Labels: map[string]string{"velero.io/exclude-from-backup": "true"},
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
			Phase: v1alpha1.PhaseSent, TransactionID: hex.EncodeToString(pkicmp.NewNonce()), URL: p.dialog.URL, SentAt: now, MessageTime: now,
			Salt: pkicmp.NewNonce(), SendCount: 1, RepeatAt: new(metav1.NowMicro()), SenderNonce: pkicmp.NewNonce(), PeerName: p.dialog.Header.Recipient,
		},
	}
	if err := p.api.Create(ctx, transaction); err != nil {
		return err
	}
	csr, _ := pem.Decode(request.Spec.Request)
	response, err := p.send(ctx, &pkicmp.PKCS10{DER: csr.Bytes})
	if err != nil {
		return err
	}

	granted, status := response.Body.(*pkicmp.CertResponses).Responses[0], &transaction.Status
	status.Phase, status.PeerNonce, status.SerialNumber, status.CertReqID = v1alpha1.PhaseIssued, pkicmp.NewNonce(), status.TransactionID, granted.ID
	status.MessageTime, status.RepeatAt, status.ReceivedAt, status.ConfirmCount = nil, nil, status.RepeatAt, 1
	status.Chain = append([][]byte{granted.Certificate}, response.ExtraCerts...)
	transaction.ManagedFields = []metav1.ManagedFieldsEntry{{}}
	if err := p.api.Update(ctx, transaction); err != nil {
		return err
	}
	if _, err := p.send(ctx, &pkicmp.CertConfirm{Statuses: []pkicmp.CertStatus{pkicmp.NewCertStatus(granted.Certificate, granted.ID)}}); err != nil {
		return err
	}

	request.Status.Certificate, request.Status.CA = p.chainPEM, p.rootPEM
	apiutil.SetCertificateRequestCondition(request, cmapi.CertificateRequestConditionReady, cmmeta.ConditionTrue, cmapi.CertificateRequestReasonIssued, "Pretended")
	return p.api.Status().Update(ctx, request)
}
