package harness

import (
	"fmt"
	"strings"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Timeout bounds each wait. It is long because it only matters when a test fails.
var Timeout = 90 * time.Second

const firstPause, longestPause = 20 * time.Millisecond, 250 * time.Millisecond

// On the fake clock a wait may outlast every repeat of a request.
const fakeTimeout, longestFakePause = 20 * time.Minute, time.Second

// Eventually polls until check returns nil, and at the timeout fails the test with its last error.
func (ns *Namespace) Eventually(check func() error) {
	ns.T.Helper()
	timeout, longest := Timeout, longestPause
	if ns.Cluster.Memory != nil {
		timeout, longest = fakeTimeout, longestFakePause
	}
	deadline := time.Now().Add(timeout)
	for pause := firstPause; ; pause = min(pause*3/2, longest) {
		if ns.Cluster.Memory != nil {
			synctest.Wait()
		}
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			ns.T.Fatalf("after %s: %v", timeout, err)
		}
		time.Sleep(pause)
	}
}

// Await is Eventually for a plain condition, which what describes.
func (ns *Namespace) Await(what string, done func() bool) {
	ns.T.Helper()
	ns.Eventually(func() error {
		if !done() {
			return fmt.Errorf("still waiting for %s", what)
		}
		return nil
	})
}

// WaitEvent waits for an Event about the object that has the reason, unless that is empty, and
// each of the texts in its message.
func (ns *Namespace) WaitEvent(object metav1.Object, reason string, texts ...string) (found corev1.Event) {
	ns.T.Helper()
	ns.Await(fmt.Sprintf("an Event about %s with reason %q and %q", object.GetName(), reason, texts), func() bool {
		for _, found = range ns.Events(object) {
			if says(found.Reason, found.Message, reason, texts) {
				return true
			}
		}
		return false
	})
	return found
}

func says(reason, message, wantReason string, wantTexts []string) bool {
	for _, text := range wantTexts {
		if !strings.Contains(message, text) {
			return false
		}
	}
	return wantReason == "" || reason == wantReason
}
