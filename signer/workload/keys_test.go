package workload

import (
	"crypto/sha256"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Transactions in flight hold this digest, so an upgrade that changed its recipe would fail them all.
func TestKeyDigestKeepsItsRecipe(t *testing.T) {
	staged := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{UID: "s"}, Data: map[string][]byte{"tls.key": []byte("new")}}
	current := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{UID: "c", Labels: map[string]string{"ignored": "yes"}},
		Data:       map[string][]byte{"tls.key": []byte("old"), "tls.crt": []byte("cert"), "ca.crt": []byte("ignored")},
	}
	for recipe, got := range map[string]string{"1:s3:new": keyDigest(staged, nil), "1:s3:new1:c3:old4:cert": keyDigest(staged, current)} {
		if want := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(recipe))); got != want {
			t.Errorf("got %s, want the hash of %q", got, recipe)
		}
	}
}
