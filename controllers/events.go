package controllers

import (
	"cmp"
	"context"
	"sync"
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
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

const (
	maxEventLength = 1024
	// maxEventBacklog bounds the memory of Events that wait, at a few megabytes.
	maxEventBacklog = 10_000
)

// recorder writes Events. Of client-go's two, one drops them in a mass renewal, and the other keeps
// each in memory for six minutes.
type recorder struct {
	writer client.Client

	// stopping keeps Events out of the backlog once it is being emptied for the last time.
	mu       sync.RWMutex
	stopping bool
	backlog  chan *event
}

type event struct {
	about       *corev1.ObjectReference
	detail      problem.Event
	at          time.Time
	annotations map[string]string
}

func (r *recorder) newEvent(object client.Object, detail problem.Event) *event {
	about, _ := reference.GetReference(r.writer.Scheme(), object) // Only a kind that the scheme lacks fails.
	return &event{about: about, detail: detail, at: time.Now()}
}

// record writes an Event now.
func (r *recorder) record(ctx context.Context, object client.Object, detail problem.Event) {
	r.create(ctx, r.newEvent(object, detail))
}

// recordLater is for routine Events. They are written one at a time, so that in a mass renewal they
// trail the certificates and do not take a tenth of the API server from them.
func (r *recorder) recordLater(ctx context.Context, object client.Object, detail problem.Event) {
	if event := r.newEvent(object, detail); !r.postpone(event) {
		r.create(ctx, event)
	}
}

func (r *recorder) postpone(event *event) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.stopping {
		return false
	}
	select {
	case r.backlog <- event:
		return true
	default:
		return false
	}
}

// Start implements manager.Runnable. It empties the backlog before it returns.
func (r *recorder) Start(ctx context.Context) error {
	context.AfterFunc(ctx, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.stopping = true
		close(r.backlog)
	})
	for event := range r.backlog {
		r.create(context.WithoutCancel(ctx), event)
	}
	return nil
}

func (r *recorder) create(ctx context.Context, e *event) {
	at := metav1.NewTime(e.at)
	written := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: cmp.Or(e.about.Namespace, metav1.NamespaceDefault), Name: util.GenerateEventName(e.about.Name, e.at.UnixNano()),
			Annotations: e.annotations,
		},
		InvolvedObject: *e.about, Source: corev1.EventSource{Component: "cmp-issuer"}, FirstTimestamp: at, LastTimestamp: at, Count: 1,
		Type: corev1.EventTypeNormal, Reason: string(e.detail.Reason), Message: pkicmp.Plain(e.detail.Message, maxEventLength),
	}
	if e.detail.Warning {
		written.Type = corev1.EventTypeWarning
	}
	err := retry.OnError(signer.WriteBackoff, signer.Transient, func() error { return r.writer.Create(ctx, written) })
	if client.IgnoreAlreadyExists(err) != nil {
		ctrl.Log.Error(err, "Cannot record an Event", "namespace", e.about.Namespace, "name", e.about.Name, "reason", e.detail.Reason)
	}
}
