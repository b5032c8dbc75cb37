package controllers

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record/util"
	"k8s.io/client-go/tools/reference"
	"k8s.io/client-go/util/retry"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer"
)

const maxEventLength = 1024

// cluster is what the reconcilers share.
type cluster struct {
	// client reads from the cache, live from the API server.
	client client.Client
	live   client.Reader
	signer *signer.Signer
}

// tell records an Event. client-go's recorder would keep each for six minutes, which a mass renewal
// turns into tens of megabytes, and would drop the last ones at shutdown.
func (c *cluster) tell(ctx context.Context, object client.Object, note signer.Note) {
	now := time.Now()
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: cmp.Or(object.GetNamespace(), metav1.NamespaceDefault), Name: util.GenerateEventName(object.GetName(), now.UnixNano()),
		},
		Source: corev1.EventSource{Component: "cmp-issuer"}, FirstTimestamp: metav1.NewTime(now), LastTimestamp: metav1.NewTime(now), Count: 1,
		Type: corev1.EventTypeNormal, Reason: string(note.Reason), Message: pkicmp.Plain(note.Message, maxEventLength),
	}
	if note.Warning {
		event.Type = corev1.EventTypeWarning
	}
	regarding, err := reference.GetReference(c.client.Scheme(), object)
	if err == nil {
		event.InvolvedObject = *regarding
		err = retry.OnError(signer.WriteBackoff, signer.Transient, func() error { return c.client.Create(ctx, event) })
	}
	if client.IgnoreAlreadyExists(err) != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot record an Event", "namespace", object.GetNamespace(), "name", object.GetName(), "reason", note.Reason)
	}
}
