package controllers

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer"
)

// cluster is what the reconcilers share.
type cluster struct {
	// client reads from the cache, live from the API server.
	client client.Client
	live   client.Reader
	events events.EventRecorder
	signer *signer.Signer
}

// tell records an Event.
func (c *cluster) tell(object runtime.Object, note signer.Note) {
	const maxNoteLength = 1024 // The API server refuses more.
	eventType := corev1.EventTypeNormal
	if note.Warning {
		eventType = corev1.EventTypeWarning
	}
	c.events.Eventf(object, nil, eventType, string(note.Reason), "Issue", "%s", pkicmp.Plain(note.Message, maxNoteLength))
}
