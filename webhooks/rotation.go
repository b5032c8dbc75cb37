package webhooks

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"math"
	"slices"
	"strconv"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

// WindowAnnotation repeats a renewBeforePercentage that came from a rotation window, marking it as
// ours. It is no label, because ingress-shim resets those.
const WindowAnnotation = "cmp-issuer.io/renew-before-percentage"

// applyWindow sets, moves or takes back our renewBeforePercentage. The window may be nil.
func applyWindow(certificate *cmapi.Certificate, window *v1alpha1.RotationWindow, seed string) {
	spec := &certificate.Spec
	if percentage := spec.RenewBeforePercentage; percentage != nil && certificate.Annotations[WindowAnnotation] == strconv.Itoa(int(*percentage)) {
		if spec.RenewBefore == nil && slices.ContainsFunc(certificate.ManagedFields, ownsPercentage) {
			return // Someone applies our value as theirs, and would only put it back.
		}
		spec.RenewBeforePercentage = nil
	}
	delete(certificate.Annotations, WindowAnnotation)
	if window == nil || spec.RenewBefore != nil || spec.RenewBeforePercentage != nil {
		return
	}

	// cert-manager refuses a percentage that comes within five minutes of the start of the
	// duration, and so short a time before the end is too little to renew in.
	duration := max(apiutil.DefaultCertDuration(spec.Duration), cmapi.MinimumCertificateDuration)
	margin := int32(math.Ceil(100 * float64(cmapi.MinimumRenewBefore) / float64(duration)))
	from := min(max(*window.From, margin), 100-margin)
	to := min(max(*window.To, from), 100-margin)

	hash := sha256.Sum256([]byte(seed))
	point := from + int32(binary.BigEndian.Uint16(hash[:]))%(to-from+1)
	spec.RenewBeforePercentage = new(100 - point)
	metav1.SetMetaDataAnnotation(&certificate.ObjectMeta, WindowAnnotation, strconv.Itoa(int(100-point)))
}

// ownsPercentage reports whether a client wrote the field. What a webhook adds has no manager.
func ownsPercentage(entry metav1.ManagedFieldsEntry) bool {
	var owned struct {
		Spec struct {
			Percentage *struct{} `json:"f:renewBeforePercentage"`
		} `json:"f:spec"`
	}
	return entry.FieldsV1 != nil && json.Unmarshal(entry.FieldsV1.GetRawBytes(), &owned) == nil && owned.Spec.Percentage != nil
}
