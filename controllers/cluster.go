package controllers

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record/util"
	"k8s.io/client-go/tools/reference"
	"k8s.io/client-go/util/retry"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer"
)

// The API server refuses an Event with more.
const maxNoteLength, maxInstanceLength = 1024, 128

// cluster is what the reconcilers share.
type cluster struct {
	// client reads from the cache, live from the API server.
	client client.Client
	live   client.Reader
	signer *signer.Signer
	// instance names this replica.
	instance string
}

// tell records an Event. client-go's recorder would keep each for six minutes, which a mass renewal
// turns into tens of megabytes, and would drop the last ones at shutdown.
func (c *cluster) tell(ctx context.Context, object client.Object, note signer.Note) {
	now := time.Now()
	event := &eventsv1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: cmp.Or(object.GetNamespace(), metav1.NamespaceDefault), Name: util.GenerateEventName(object.GetName(), now.UnixNano()),
		},
		EventTime: metav1.NewMicroTime(now), ReportingController: "cmp-issuer", ReportingInstance: pkicmp.Plain(c.instance, maxInstanceLength),
		Type: corev1.EventTypeNormal, Action: "Issue", Reason: string(note.Reason), Note: pkicmp.Plain(note.Message, maxNoteLength),
	}
	if note.Warning {
		event.Type = corev1.EventTypeWarning
	}
	regarding, err := reference.GetReference(c.client.Scheme(), object)
	if err == nil {
		event.Regarding = *regarding
		err = retry.OnError(signer.WriteBackoff, signer.Transient, func() error { return c.client.Create(ctx, event) })
	}
	if client.IgnoreAlreadyExists(err) != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot record an Event", "namespace", object.GetNamespace(), "name", object.GetName(), "reason", note.Reason)
	}
}
